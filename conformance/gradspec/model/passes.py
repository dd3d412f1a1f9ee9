"""The code of each derivative, which a run executes and a reproduction prints.

It finds the program's tensors and its vectors defined, and leaves its results in `grads`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from gradspec.model import functional
from gradspec.model.derivatives import Derivative, tuple_of
from gradspec.model.facts import Aspect, Fact, Phase
from gradspec.model.modes import REENTRANT
from gradspec.model.parts import Parts
from gradspec.model.program import Program

_OF_INPUTS = {
    Phase.BACKWARD: Aspect.GRADIENT,
    Phase.RECORDED_BACKWARD: Aspect.RECORDED_GRADIENT,
    Phase.SECOND_BACKWARD: Aspect.SECOND_GRADIENT,
    Phase.THIRD_BACKWARD: Aspect.THIRD_GRADIENT,
    Phase.FORWARD_OVER_REVERSE: Aspect.GRADIENT_TANGENT,
    Phase.BATCHED_BACKWARD: Aspect.BATCHED_GRADIENT,
    Phase.PER_SAMPLE: Aspect.SAMPLE_GRADIENT,
}
_OF_OUTPUTS = {
    Phase.SECOND_BACKWARD: (Aspect.COTANGENT_GRADIENT,),
    Phase.TANGENTS: (Aspect.TANGENT, Aspect.PRIMAL),
    Phase.FORWARD_OVER_FORWARD: (Aspect.SECOND_TANGENT, Aspect.TANGENT, Aspect.PRIMAL),
    Phase.PER_SAMPLE: (Aspect.PRIMAL,),
}


def facts_of(program: Program, phase: Phase) -> list[Fact]:
    """What each entry of `grads` is."""
    if phase is Phase.ACCUMULATION:
        return [Fact(Aspect.ACCUMULATED_GRADIENT, name) for name in Parts(program).accumulated]
    if phase is Phase.PARTIAL_BACKWARD:
        return [Fact(Aspect.PARTIAL_GRADIENT, name) for name in Parts(program).by]
    return list(_facts(phase, program.tracked, tuple(program.cotangents)))


@lru_cache(maxsize=256)
def _facts(phase: Phase, tracked: tuple[str, ...], outputs: tuple[str, ...]) -> list[Fact]:
    facts = [Fact(_OF_INPUTS[phase], name) for name in tracked if phase in _OF_INPUTS]
    return facts + [Fact(each, name) for each in _OF_OUTPUTS.get(phase, ()) for name in outputs]


def lines_of(program: Program, derivative: Derivative) -> list[str]:
    phase, tracked = derivative.phase, tuple_of(program.tracked)
    if phase in functional.WRITERS:
        return functional.WRITERS[phase](program, derivative)
    outputs, by, vectors = tuple_of(list(program.cotangents)), tracked, "cotangents"
    lines: list[str] = []
    match phase:
        case Phase.BACKWARD if program.way.variant == REENTRANT:  # It does not allow `grad`.
            lines = _backward(outputs, vectors, "", derivative)
            return [*lines, f"grads = [each.grad for each in {tracked}]"]
        case Phase.ACCUMULATION:
            return _accumulating(program, derivative)
        case Phase.RECORDED_BACKWARD:
            lines = ["cotangents = tuple(v.requires_grad_() for v in cotangents)"]
        case Phase.SECOND_BACKWARD:
            outputs, by, vectors = "grads", f"{tracked} + cotangents", "directions"
        case Phase.THIRD_BACKWARD:
            outputs, vectors = "grads", "other_directions + other_cotangents"
        case Phase.PARTIAL_BACKWARD:
            parts = Parts(program)
            outputs, by = tuple_of(parts.outputs), tuple_of(parts.by)
            vectors = _among("cotangents", program, parts.outputs)
    options = "allow_unused=True" + ", retain_graph=True" * derivative.retain_graph
    options += ", create_graph=True" * derivative.create_graph
    if not derivative.skips_constants:
        return [*lines, f"grads = torch.autograd.grad({outputs}, {by}, {vectors}, {options})"]
    return [
        *lines,
        _pairs(outputs, vectors),
        f"grads = [None] * {len(facts_of(program, phase))}",
        "if pairs:",
        "    ys, vs = zip(*pairs)",
        f"    grads = torch.autograd.grad(ys, {by}, vs, {options})",
    ]


def _pairs(outputs: str, vectors: str) -> str:
    both = f"zip({outputs}, {vectors})"
    return f"pairs = [(y, v) for y, v in {both} if y is not None and y.requires_grad]"


def _among(variable: str, program: Program, outputs: Sequence[str]) -> str:
    places = [list(program.cotangents).index(name) for name in outputs]
    is_all = len(places) == len(program.cotangents)
    return variable if is_all else tuple_of([f"{variable}[{at}]" for at in places])


def _backward(outputs: str, vectors: str, options: str, derivative: Derivative) -> list[str]:
    if not derivative.skips_constants:
        return [f"torch.autograd.backward({outputs}, {vectors}{options})"]
    call = f"    torch.autograd.backward(*zip(*pairs){options})"
    return [_pairs(outputs, vectors), "if pairs:", call]


def _accumulating(program: Program, derivative: Derivative) -> list[str]:
    parts, lines = Parts(program), []
    for outputs, variable, options in (
        (parts.all_outputs, "cotangents", ""),
        (parts.outputs, "other_cotangents", f", inputs={tuple_of(parts.accumulated_twice)}"),
    ):
        # A `.grad` may take over the memory of a cotangent (GRAPH-14).
        vectors = f"[v.clone() for v in {_among(variable, program, outputs)}]"
        lines += _backward(tuple_of(outputs), vectors, f", retain_graph=True{options}", derivative)
    return [*lines, f"grads = [each.grad for each in {tuple_of(parts.accumulated)}]"]
