"""The derivatives that a program asks for. `passes.py` has the code that takes each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gradspec.model.facts import OF_HIGHER_ORDER, Phase
from gradspec.model.modes import REENTRANT, Mode, Way

# What the code of the passes and of the calls assigns, so that no tensor may be called so.
VARIABLES = (
    "cotangents", "directions", "grads", "pairs", "ys", "vs", "other_cotangents", "primals",
    "other_directions", "batched_cotangents", "buffers", "samples", "function", "differentiated",
    "tangents", "gradients", "backward", "outputs", "region", "earlier", "given", "mode",
)  # fmt: skip


def tuple_of(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


@dataclass(frozen=True)
class Derivative:
    phase: Phase
    retain_graph: bool = False
    # The cotangents then require grad, so that even a linear backward has a derivative.
    create_graph: bool = False
    # Whether what does not require grad is left out, as having a zero derivative.
    skips_constants: bool = False
    # For one that calls the body again: the function that it calls,
    function: str = "program"
    # and the code that compiles `{}`, where a compiler must go around the derivative as well.
    compiler: str | None = None


_BACKWARD = Derivative(Phase.BACKWARD, retain_graph=True)
_RECORDED = Derivative(Phase.RECORDED_BACKWARD, create_graph=True)
_SECOND = Derivative(Phase.SECOND_BACKWARD, skips_constants=True)
_THIRD = Derivative(Phase.THIRD_BACKWARD, skips_constants=True)
_BY_MODE = {
    Mode.JVP: (Derivative(Phase.TANGENTS),),
    Mode.JVP_JVP: (Derivative(Phase.FORWARD_OVER_FORWARD),),
    Mode.JVP_VJP: (Derivative(Phase.FORWARD_OVER_REVERSE),),
    Mode.THIRD: (_BACKWARD, _RECORDED, replace(_SECOND, create_graph=True), _THIRD),
    Mode.VMAP: (Derivative(Phase.BATCHED_BACKWARD), Derivative(Phase.PER_SAMPLE)),
    Mode.PARTIAL: (
        Derivative(Phase.ACCUMULATION, retain_graph=True),
        Derivative(Phase.PARTIAL_BACKWARD),
    ),
    Mode.SECOND_CALL: (Derivative(Phase.BACKWARD),),
}


def schedule(way: Way, *, has_directions: bool) -> tuple[Derivative, ...]:
    """For a program with cotangents."""
    if way.variant == REENTRANT:
        return (Derivative(Phase.BACKWARD),)
    return _BY_MODE.get(way.mode, (_BACKWARD, _RECORDED, _SECOND)[: 2 + has_directions])


def first_order(derivatives: Sequence[Derivative]) -> tuple[Derivative, ...]:
    kept = [each for each in derivatives if each.phase not in OF_HIGHER_ORDER]
    return (*kept[:-1], *(replace(each, retain_graph=False) for each in kept[-1:]))
