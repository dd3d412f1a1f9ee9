"""The ways to differentiate that `--mode` names."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum

from gradspec.model.errors import UsageError, unknown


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


def modes_named(given: str | Iterable[str]) -> tuple[Mode, ...]:
    """Names may have commas between them. The modes come in the order above, each once."""
    texts = list(given) if isinstance(given, list | tuple) else [given]
    if not texts or not all(isinstance(each, str) for each in texts):
        raise UsageError(f"mode must be a name or a list of names, not {given!r}")
    names = [name.strip() for each in texts for name in each.split(",")]
    known = [*(each.value for each in Mode), "all"]
    for name in names:
        if name not in known:
            raise unknown("mode", name, known, f"choose from {', '.join(known)}")
    return tuple(each for each in Mode if each.value in names or "all" in names)
