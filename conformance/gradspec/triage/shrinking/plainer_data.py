"""Candidates with fewer options, smaller shapes or shorter numbers than a program has."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.cases.values.layouts import lay_out
from gradspec.model.arrays import Array, is_complex, is_floating, wide
from gradspec.model.program import Program, Ref, Step
from gradspec.triage.shrinking.editing import pruned, with_input, with_step
from gradspec.triage.shrinking.tape import Tape
from refgrad.registry import OPERATORS

# Larger tensors are simplified only as a whole.
_MOST_SINGLE_EDITS = 12
# With more elements, a trial is so slow that cropping has to come before all other edits.
_LARGE = 100_000
_TENSORS = frozenset({"Tensor", "Fixed", "Indices", "Weights", "None"})


def candidates(program: Program) -> Iterator[Program]:
    for name in program.tracked:
        yield replace(program, tracked=tuple(each for each in program.tracked if each != name))
    for position, step in enumerate(program.body):
        for plainer in () if step.is_inseparable else _plainer_calls(step):
            yield pruned(with_step(program, position, plainer))
    # Invariants hold only for the shapes and values that they were written for.
    if not any(step.is_inseparable for step in program.body):
        yield from _smaller_shapes(program)
        yield from _shorter_numbers(program)


def much_smaller(program: Program) -> Iterator[Program]:
    if program.size[1] > _LARGE and not any(step.is_inseparable for step in program.body):
        for old in _sizes(program):
            for new in filter(None, (old // 8, old // 2)):
                yield from _resized(program, old, new)


def _sizes(program: Program) -> list[int]:
    return sorted({size for each in program.buffers.values() for size in each.shape}, reverse=True)


def _resized(program: Program, old: int, new: int) -> Iterator[Program]:
    cropped = {name: _cropped(each, old, new) for name, each in program.buffers.items()}
    yield _with_buffers(program, cropped)
    yield _with_buffers(_with_size(program, old, new), cropped)


def _plainer_calls(step: Step) -> Iterator[Step]:
    yield replace(step, no_grad=False)
    for option in step.kwargs.keys() - {"out", "inplace"}:
        yield replace(
            step, kwargs={name: each for name, each in step.kwargs.items() if name != option}
        )
    if len(step.args) > 1 and step.is_call:
        yield replace(step, args=step.args[:-1])
    for position, argument in enumerate(step.args):
        is_replaceable = position and isinstance(argument, Ref | float | complex)
        if is_replaceable and not _needs_a_tensor(step, position):
            yield replace(step, args=(*step.args[:position], 2, *step.args[position + 1 :]))


def _needs_a_tensor(step: Step, position: int) -> bool:
    """Running the call need not tell, since it may be refused before it gets to that argument."""
    definition = OPERATORS[step.op].definition if step.op in OPERATORS else None
    parameters = list(inspect.signature(definition).parameters.values()) if definition else []
    kinds = [str(each.annotation).split(" | ") for each in parameters[position : position + 1]]
    return any(_TENSORS.issuperset(each) for each in kinds)


def _smaller_shapes(program: Program) -> Iterator[Program]:
    for old in _sizes(program):
        for new in _below(old):
            yield from _resized(program, old, new)
    yield from _cropped_views(program)
    for name, values in program.buffers.items():
        for axis, old in enumerate(values.shape):
            for new in _below(old):
                for kept in (range(new), range(old - new, old)):
                    yield _with_buffers(program, {name: values.take(kept, axis)})
            if old == 1:
                yield _with_buffers(program, {name: values.squeeze(axis)})


def _cropped_views(program: Program) -> Iterator[Program]:
    """Crops inputs that have gaps, which cropping their buffers would not do."""
    inputs = Tape(program).inputs
    sizes = {size for each in inputs.values() for size in each.values.shape}
    for old, new in [(size, kept) for size in sizes for kept in [*_below(size), size]]:
        smaller = program
        for name, each in inputs.items():
            layout = None if each.geometry.is_dense else "strided"
            laid_out = lay_out(_cropped(each.values, old, new), layout)
            smaller = with_input(smaller, name, laid_out, tracked=each.tracked)
        yield pruned(smaller)


def _cropped(values: Array, old: int, new: int) -> Array:
    return np.array(values[tuple(slice(new if size == old else size) for size in values.shape)])


def _below(size: int) -> list[int]:
    return sorted(each for each in {1, 2, size // 2, size - 1} if 0 < each < size)


def _with_size(program: Program, old: int, new: int) -> Program:
    def change(argument: Any) -> Any:
        return new if type(argument) is int and argument == old else argument

    return replace(program, body=tuple(step.with_arguments(change) for step in program.body))


def _with_buffers(program: Program, changed: dict[str, Array]) -> Program:
    arrays = {name: np.array(each) for name, each in changed.items()}
    return replace(program, buffers={**program.buffers, **arrays})


def _shorter_numbers(program: Program) -> Iterator[Program]:
    # Rounding keeps a matrix symmetric or triangular, which other values would not.
    only_round = any(OPERATORS[op].family == "linalg" for op in program.ops)
    parts = {part: getattr(program, part) for part in ("cotangents", "directions", "buffers")}
    for part, arrays in parts.items():
        for name, values in arrays.items():
            for shorter in _shorter(values, only_round=only_round and part != "cotangents"):
                new = parts | {part: {**arrays, name: shorter.astype(values.dtype)}}
                edited = replace(program, buffers=new["buffers"])
                yield edited.with_vectors(new["cotangents"], new["directions"])


def _shorter(values: Array, *, only_round: bool) -> Iterator[Array]:
    if not is_floating(values):
        yield from [] if only_round else [np.zeros_like(values)]
        return
    with np.errstate(over="ignore"):
        rounded = [np.asarray(wide(values).round(digits) + 0.0) for digits in range(3)]
    places, imaginary = (
        np.arange(1, values.size + 1).reshape(values.shape),
        1j if is_complex(values) else 0,
    )
    ones, counting = np.full(values.shape, imaginary or 1.0), places + imaginary
    yield from rounded if only_round else [ones, counting, *rounded]
    if values.size <= _MOST_SINGLE_EDITS and not only_round:
        for place in range(values.size):
            for each in (ones, *rounded):
                yield np.asarray(np.where(places == place + 1, each, values))
