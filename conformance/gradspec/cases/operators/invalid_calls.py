"""Mistakes in a valid call. One becomes a case only if the reference refuses it (OP-6)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from gradspec.cases.operators.description import Call, Operand, Structure
from gradspec.cases.operators.options import is_amount
from gradspec.cases.operators.recipe import OPERAND_NAMES
from gradspec.cases.values import domains
from gradspec.model.arrays import Array
from refgrad.geometry import Shape
from refgrad.registry import Declaration

_DIMENSIONS = ("dim", "dims", "dim0", "dim2", "dimension", "end_dim", "destination")
_POSITIONS = ("index", "k", "start", "padding_idx")
_FAR = 99
_MOST_OPERANDS = 5


def further_mistakes(operator: Declaration, calls: list[Call]) -> Iterator[tuple[Call, str, Call]]:
    """Kernels skip checks for no elements, and for no dimensions. Each has its valid call."""
    if operator.family == "recurrent":
        return  # PyTorch checks no shape of theirs, and would crash on some runs and not on others.
    for name, mistaken in _near_misses(operator, calls[0]):
        yield calls[0], f"near-{name}", mistaken
    yield from _in_other_arguments(operator, calls)
    yield from _in_one_matrix(calls)
    yield from _beyond_a_domain(calls[0])
    empty = (each for each in calls if any(0 in operand.shape for operand in each.operands))
    scalar = (each for each in calls[1:] if not each.operands[0].shape)
    for kind, call in {"empty": next(empty, None), "0d": next(scalar, None)}.items():
        for name, mistaken in mistakes(operator, call) if call else ():
            assert call
            yield call, f"{kind}-{name}", mistaken


def _beyond_a_domain(call: Call) -> Iterator[tuple[Call, str, Call]]:
    for name, operand in zip(OPERAND_NAMES, call.operands, strict=False):
        for side, limit, step in zip(
            ("below", "above"), operand.domain.limits, (-1, 1), strict=True
        ):
            if math.isfinite(limit) and not (operand.structure or operand.dtype):
                make = partial(_ending_in, limit + step / 4, operand.domain)
                changed = replace(operand, structure=Structure("t", make))
                yield call, f"other-{name}-{side}-its-domain", _with_operand(call, operand, changed)


def _ending_in(last: float, domain: domains.Domain, seed: str, shape: Shape) -> Array:
    values = domains.ordinary(seed, shape, domain).copy()
    values.flat[-1:] = last
    return values


def _in_one_matrix(calls: list[Call]) -> Iterator[tuple[Call, str, Call]]:
    """A matrix of zeros, at either end of a batch. It is singular, and not positive definite."""
    batches = ((c, e) for c in calls for e in c.operands if e.structure and e.shape == (2, 3, 3))
    for call, operand in itertools.islice(batches, 1):
        structure = operand.structure
        assert structure
        for name, at in {"first": 0, "last": -1}.items():
            zeroed = structure._replace(make=partial(_with_zeros_at, at, structure))
            mistaken = _with_operand(call, operand, replace(operand, structure=zeroed))
            yield call, f"other-{name}-matrix-zero", mistaken


def _with_zeros_at(at: int, structure: Structure, seed: str, shape: Shape) -> Array:
    matrices = structure.make(seed, shape).copy()
    matrices[at] = 0
    return matrices


def _in_other_arguments(
    operator: Declaration, calls: list[Call]
) -> Iterator[tuple[Call, str, Call]]:
    """Of each kind of argument that the first call lacks, in the first call that has it."""
    first, seen = calls[0].by_name(operator), set()
    for call in (each for each in calls if each.departures < 2 and not each.only_operator):
        for name, given in call.by_name(operator).items():
            if (name, type(given)) in seen:
                continue
            seen.add((name, type(given)))
            wrong: dict[str, Any] = {}
            if isinstance(given, Operand) and not isinstance(first[name], Operand):
                shapes = _nearby_shapes(given.shape) if not given.structure else {}
                wrong = {mistake: replace(given, shape=each) for each, mistake in shapes.items()}
            elif name in _DIMENSIONS and isinstance(given, tuple) and given:
                wrong = {"twice": (given[-1], *given)} if not isinstance(first[name], tuple) else {}
            elif is_amount(name, given):
                wrong = {"negative": type(given)(-1), "zero": type(given)(0)}
            for mistake, value in wrong.items():
                yield call, f"other-{name}-{mistake}", call.with_argument(operator, name, value)


def _with_operand(call: Call, old: Operand, new: Operand) -> Call:
    return call.with_operands([new if each is old else each for each in call.operands])


def _nearby_shapes(shape: Shape) -> dict[Shape, str]:
    shapes = {"leading-1": (1, *shape)}
    if shape:
        shapes |= {"first-1": (1, *shape[1:]), "last-1": (*shape[:-1], 1)}
        shapes |= {"fewer-dims": shape[1:], "first-longer": (shape[0] + 1, *shape[1:])}
        shapes |= {"last-shorter": (*shape[:-1], shape[-1] - 1), "reversed": shape[::-1]}
    for dim, step in itertools.product(range(len(shape)), (1, -1)):
        changed_size = (*shape[:dim], shape[dim] + step, *shape[dim + 1 :])
        shapes[f"dim{dim}-{'longer' if step > 0 else 'shorter'}"] = changed_size
    return {each: name for name, each in reversed(shapes.items()) if each != shape}


def _near_misses(operator: Declaration, call: Call) -> Iterator[tuple[str, Call]]:
    """Shapes that would broadcast, or are off by one, and numbers just out of their range."""
    for name, operand in zip(OPERAND_NAMES, call.operands[:_MOST_OPERANDS], strict=False):
        for other, mistake in _nearby_shapes(operand.shape).items():
            changed = replace(operand, structure=None, shape=other)
            if not (operand.structure and operand.dtype):  # Pivots and labels need theirs.
                yield f"{name}-{mistake}", _with_operand(call, operand, changed)
    if any(operand.indices for operand in call.operands):
        yield "index-below-range", call
    for name, given in call.by_name(operator).items():
        if name in _DIMENSIONS and isinstance(given, tuple):
            yield f"{name}-twice", call.with_argument(operator, name, (given[-1], *given))


def mistakes(operator: Declaration, call: Call) -> Iterator[tuple[str, Call]]:
    for name, operand in zip(OPERAND_NAMES, call.operands, strict=False):
        shape, plain = operand.shape, replace(operand, structure=None)
        wrong = {
            f"{name}-rank-0": replace(plain, shape=()),
            f"{name}-rank-6": replace(plain, shape=(2, 1, 1, 1, 1, 1)[: 6 - len(shape)] + shape),
            f"{name}-size": replace(plain, shape=(*shape[:-1], (shape or (1,))[-1] + 3)),
        }
        if operand.dtype:
            wrong[f"{name}-dtype"] = replace(plain, dtype="float32", indices=None)
        for mistake, changed in wrong.items():
            yield mistake, _with_operand(call, operand, changed)
    if any(operand.indices for operand in call.operands):
        yield "index-out-of-range", call
    rank = max(len(call.operands[0].shape), 1)
    for name, given in call.by_name(operator).items():
        if name in _DIMENSIONS:
            for dim in (rank, rank + 1, -rank - 1):
                value = (*given[:-1], dim) if isinstance(given, tuple) else dim
                yield f"{name}={dim}", call.with_argument(operator, name, value)
        elif name in _POSITIONS and isinstance(given, int | None):
            yield f"{name}={_FAR}", call.with_argument(operator, name, _FAR)
