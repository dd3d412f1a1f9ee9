"""Turns a reply into an observation. Raises `Malformed` if it does not fit its request."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from gradspec.backends.protocol.encoding import decoded
from gradspec.backends.protocol.messages import Error, Malformed, Reply, Tensor
from gradspec.model.arrays import name_of
from gradspec.model.facts import Aspect, Fact, Stage
from gradspec.model.observation import ErrorKind, Exchange, Observation, Raised
from gradspec.model.program import Program

_KINDS = {each.value: each for each in ErrorKind} | {"raised": ErrorKind.ORDINARY}


def stages_of(program: Program, exchange: Exchange) -> list[Stage]:
    """As `stage` counts them."""
    return [*program.stages, *(Stage(each.phase) for each in exchange.passes)]


def raised_at(stages: Sequence[Stage], error: Error) -> Raised:
    if error.stage >= len(stages):
        raise Malformed(f"`$.error.stage` is {error.stage}, and the last is {len(stages) - 1}")
    return Raised(stages[error.stage], ("Error",), error.message, _KINDS[error.kind])


def observation_of(reply: Reply, program: Program, exchange: Exchange) -> Observation:
    if source := reply.javascript:
        ran = dict(enumerate(source.passes))
        passes = [each._replace(lines=ran.get(at, [])) for at, each in enumerate(exchange.passes)]
        exchange = replace(exchange, passes=passes, forward=source.forward)
    seen, steps = Observation(translation=exchange), len(program.steps)
    if reply.error:
        seen.raised = raised_at(stages_of(program, exchange), reply.error)
    # All that comes before an error is owed.
    reached = reply.error.stage if reply.error else steps + len(exchange.passes)
    if reached >= steps - len(program.after):
        _note_values(seen, Aspect.VALUE, exchange.read, reply.values, "$.values")
    if program.after and reached >= steps:
        _note_values(seen, Aspect.READBACK, exchange.read, reply.values_after, "$.values_after")
    if reached >= steps and _fit(seen, exchange, has_after=bool(program.after)):
        _require_length("$.passes", reply.passes, reached - steps)
        for at, tensors in enumerate(reply.passes):
            _note_derivatives(seen, exchange.passes[at].facts, tensors, f"$.passes[{at}]")
    elif reached >= steps:  # No cotangent fits such a result, which is a finding of its own.
        seen.raised = None
    return seen


def _require_length(field: str, given: Sized | None, length: int) -> None:
    if given is None:
        raise Malformed(f"`{field}` is missing")
    if len(given) != length:
        raise Malformed(f"`{field}` has {len(given)} entries, and must have {length}")


def _note_values(
    seen: Observation,
    aspect: Aspect,
    names: Sequence[str],
    tensors: Sequence[Tensor | None] | None,
    field: str,
) -> None:
    _require_length(field, tensors, len(names))
    for at, (name, tensor) in enumerate(zip(names, tensors or (), strict=True)):
        if tensor:
            seen.facts[Fact(aspect, name)] = decoded(tensor, f"{field}[{at}]")


def _fit(seen: Observation, exchange: Exchange, *, has_after: bool) -> bool:
    """Whether each differentiable result has the shape and the dtype of its cotangent."""
    aspect = Aspect.READBACK if has_after else Aspect.VALUE
    found = {name: seen.facts.get(Fact(aspect, name)) for name in exchange.results}
    return all(
        isinstance(each, np.ndarray) and (each.shape, name_of(each.dtype)) == exchange.results[name]
        for name, each in found.items()
    )


def _note_derivatives(
    seen: Observation, facts: Sequence[Fact], tensors: Sequence[Tensor | None], field: str
) -> None:
    _require_length(field, tensors, len(facts))
    for at, (fact, tensor) in enumerate(zip(facts, tensors, strict=True)):
        if tensor:
            seen.facts[fact] = decoded(tensor, f"{field}[{at}]")
        elif (like := seen.value_like(fact)) is not None:
            seen.facts[fact] = np.zeros_like(like)
