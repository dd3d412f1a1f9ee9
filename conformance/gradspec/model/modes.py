"""The ways to differentiate that `--mode` names."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

from gradspec.model.errors import UsageError, unknown
from gradspec.model.hashing import Choice, pick


class Mode(str, Enum):
    VJP = "vjp"
    JVP = "jvp"
    JVP_JVP = "jvp-jvp"
    JVP_VJP = "jvp-vjp"
    THIRD = "third"
    VMAP = "vmap"
    CHECKPOINT = "checkpoint"
    PARTIAL = "partial"
    SECOND_CALL = "second-call"

    @property
    def order(self) -> int:
        """The least that a backend must have."""
        return {Mode.JVP_JVP: 2, Mode.JVP_VJP: 2, Mode.THIRD: 3}.get(self, 1)

    @property
    def is_forward(self) -> bool:
        return self in (Mode.JVP, Mode.JVP_JVP, Mode.JVP_VJP)

    @property
    def is_functional(self) -> bool:
        """Whether it is taken through `torch.func`."""
        return self in (Mode.JVP_JVP, Mode.JVP_VJP, Mode.VMAP)

    @property
    def calls_the_body(self) -> bool:
        """Whether the body runs as one function from the start."""
        return self in (Mode.CHECKPOINT, Mode.SECOND_CALL)


FORWARD = tuple(each for each in Mode if each.is_forward)
# Variants: tangents beside a recorded graph, the old kind of checkpoint, and an earlier call in
# other sizes, before which a compiler is not told to expect them, or is.
RECORDED, REENTRANT, SIZES, DYNAMIC = "recorded", "reentrant", "sizes", "dynamic"
# The cotangents do not move. At a kink, the two terms of a sum could each take another side.
STILL = "still"


class Way(NamedTuple):
    """How one program is differentiated."""

    mode: Mode = Mode.VJP
    variant: str = ""
    seed: int = 0

    def pick(self, purpose: str, choices: Sequence[Choice]) -> Choice:
        return pick(f"{self.seed}/{purpose}", choices)


def modes_named(given: str | Sequence[str]) -> tuple[Mode, ...]:
    """Names may have commas between them. The modes come in the order above, each once."""
    texts: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not texts or not all(isinstance(each, str) for each in texts):
        raise UsageError(f"mode must be a name or a list of names, not {given!r}")
    names = [name.strip() for each in texts for name in each.split(",")]
    known = [*(each.value for each in Mode), "all"]
    for name in names:
        if name not in known:
            raise unknown("mode", name, known, f"choose from {', '.join(known)}")
    return tuple(each for each in Mode if each.value in names or "all" in names)


def up_to_order(order: int | None, modes: tuple[Mode, ...]) -> tuple[Mode, ...]:
    """At order 1, `all` leaves out the modes of higher order, and to name one is an error."""
    kept = tuple(each for each in modes if order not in (0, 1) or each.order == 1)
    if kept != modes != tuple(Mode):
        higher = next(each for each in modes if each not in kept)
        raise UsageError(f"mode {higher.value} is of a higher order than {order}")
    return kept
