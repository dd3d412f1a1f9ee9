"""The code of the derivatives that take a function: forward mode, and those under `vmap`.

All but one call the body again, on inputs of their own. The first call has shown that it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gradspec.model.dataflow import written
from gradspec.model.derivatives import Derivative, tuple_of
from gradspec.model.facts import Phase
from gradspec.model.modes import RECORDED
from gradspec.model.program import Program, Step, indented
from gradspec.model.vectors import Batch

_FORWARD_AD = "torch.autograd.forward_ad"


def _lines(steps: Sequence[Step]) -> list[str]:
    return [line for step in steps for line in step.lines()]


def _called(program: Program, derivative: Derivative) -> list[str]:
    """An input that is returned stays the caller's tensor, whatever a transform gives for it."""
    results = tuple_of(["_" if each in program.inputs else each for each in program.returned])
    call = f"{results} = {derivative.function}({', '.join(program.inputs)})"
    return [call, *_lines(program.after)]


def _tangents(program: Program, derivative: Derivative) -> list[str]:
    detach = ".detach()" * (program.way.variant != RECORDED or derivative.function != "program")
    duals = [
        f"{name} = {_FORWARD_AD}.make_dual({name}{detach}, directions[{at}])"
        for at, name in enumerate(program.tracked)
    ]
    inside = [
        f"{tuple_of(program.inputs)} = inputs(device)",
        *duals,
        *_called(program, derivative),
        f"pairs = [{_FORWARD_AD}.unpack_dual(y) for y in {tuple_of(list(program.cotangents))}]",
        "grads = [each.tangent for each in pairs] + [each.primal for each in pairs]",
    ]
    return [f"with {_FORWARD_AD}.dual_level():", *indented(inside)]


def _differentiated(
    program: Program, derivative: Derivative, parameters: str, rest: list[str]
) -> list[str]:
    """Defines a function of the buffers, in which `function` is the body, by its `primals`."""
    changed, tracked = written(program), ", ".join(program.tracked)
    views = [each for each in program.setup if each.operands]
    # A transform lets its function write only to what that has made itself.
    own = [f"{n} = buffers[{at}].clone()" for at, n in enumerate(program.buffers) if n in changed]
    own += _lines([each for each in views if changed.intersection(each.results)])
    own += [*_called(program, derivative), f"return {tuple_of(list(program.cotangents))}"]
    inside = [
        f"{tuple_of(list(program.buffers))} = buffers",
        *_lines(views),
        f"primals = {tuple_of(program.tracked)}",
        f"def function({tracked}):",
        *indented(own),
        *rest,
    ]
    return [f"def differentiated(buffers, {parameters}):", *indented(inside)]


def _compiled(derivative: Derivative, function: str) -> str:
    return (derivative.compiler or "{}").format(function)


def _expanded(program: Program, like: str = "outputs") -> str:
    if all(each.ndim for each in program.cotangents.values()):
        return "cotangents"
    return f"tuple(v.expand(y.shape) for v, y in zip(cotangents, {like}))"


def _forward_over_forward(program: Program, derivative: Derivative) -> list[str]:
    vectors = "directions, other_directions"
    rest = [
        "def tangents(*primals):",
        "    return torch.func.jvp(function, primals, directions)",
        "pairs = torch.func.jvp(tangents, primals, other_directions)",
        "return (*pairs[1][1], *pairs[0][1], *pairs[0][0])",
    ]
    call = f"grads = {_compiled(derivative, 'differentiated')}(buffers, {vectors})"
    return [*_differentiated(program, derivative, vectors, rest), call]


def _forward_over_reverse(program: Program, derivative: Derivative) -> list[str]:
    vectors = "cotangents, directions, other_cotangents"
    rest = [
        "def gradients(primals, cotangents):",
        "    outputs, backward = torch.func.vjp(function, *primals)",
        f"    return backward({_expanded(program)})",
        "tangents = (directions, other_cotangents)",
        "return torch.func.jvp(gradients, (primals, cotangents), tangents)[1]",
    ]
    call = f"grads = {_compiled(derivative, 'differentiated')}(buffers, {vectors})"
    return [*_differentiated(program, derivative, vectors, rest), call]


def _batched_backward(program: Program, derivative: Derivative) -> list[str]:
    batch, tracked = Batch(program), tuple_of(program.tracked)
    dims = (tuple(batch.cotangent_dims.values()),)
    arguments = f"outputs, {tracked}, {_expanded(program)}, allow_unused=True, retain_graph=True"
    return [
        f"outputs = {tuple_of(list(program.cotangents))}",
        "def gradients(cotangents):",
        f"    grads = torch.autograd.grad({arguments})",
        f"    return [torch.zeros_like(x) if g is None else g for g, x in zip(grads, {tracked})]",
        f"grads = torch.func.vmap(gradients, {dims})(batched_cotangents)",
        f"grads = [each[{batch.position}] for each in grads]",
    ]


def _per_sample(program: Program, derivative: Derivative) -> list[str]:
    batch = Batch(program)
    rest = [
        "outputs, backward = torch.func.vjp(function, *primals)",
        f"return (*backward({_expanded(program, 'alone')}), *outputs)",
    ]
    dims = tuple(batch.dims.values()), tuple(batch.cotangent_dims.values())
    randomness = ", randomness='different'" * program.is_random
    batched = _compiled(derivative, f"torch.func.vmap(differentiated, {dims}{randomness})")
    # A result that `vmap` misshapes is then refused, whatever kind of cotangent it has.
    alone = [f"alone = {tuple_of(list(program.cotangents))}"]
    return [
        *alone * (_expanded(program) != "cotangents"),
        *_differentiated(program, derivative, "cotangents", rest),
        f"grads = {batched}(samples, batched_cotangents)",
        f"grads = [each[{batch.position}] for each in grads]",
    ]


WRITERS: dict[Phase, Callable[[Program, Derivative], list[str]]] = {
    Phase.TANGENTS: _tangents,
    Phase.FORWARD_OVER_FORWARD: _forward_over_forward,
    Phase.FORWARD_OVER_REVERSE: _forward_over_reverse,
    Phase.BATCHED_BACKWARD: _batched_backward,
    Phase.PER_SAMPLE: _per_sample,
}
