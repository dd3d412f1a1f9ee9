"""Calls of the reductions, and of the operators that choose elements by rank."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    EXACT,
    INTEGERS,
    Call,
    Operand,
    call,
    describes,
    dims_of,
    over_shapes,
    pairs,
    tensor,
)
from gradspec.cases.operators.families.matrices import GENERAL
from gradspec.cases.operators.invariants import Outputs, Symbol, Tensors, function
from gradspec.cases.values.domains import POSITIVE, Domain
from gradspec.cases.values.edges import ARITHMETIC, FINITE, NOT_FINITE, ZEROS
from gradspec.model.program import Constant
from refgrad.geometry import Shape

CUBOID = (2, 3, 4)
_SHAPES: list[Shape] = [CUBOID, (), (1,), (3, 3), (3, 1), (0, 3), (3, 0), (2, 131), (2, 3, 2, 2)]
_DIMS = [-1, *dims_of(CUBOID)]
_SEVERAL = [(0, 2), (-1, 0), None]
_KEEPDIM = [DEFAULT, True]
_DTYPES = [DEFAULT, Constant("float64")]
_SUMMED = (*ARITHMETIC, *NOT_FINITE)


def _along(
    dims: Sequence[Any] = _DIMS, shapes: Sequence[Shape] = _SHAPES, **options: Sequence[Any]
) -> Iterator[Call]:
    """Every shape with every dimension that it has."""
    for each in over_shapes(shapes, dim=dims, **options):
        named, rank = each.kwargs.get("dim") or 0, max(len(each.operands[0].shape), 1)
        named = named if isinstance(named, tuple) else (named,)
        if len(named) <= rank and all(-rank <= dim < rank for dim in named):
            yield each
    yield call(tensor(131, 2), dim=0)  # Across rows is another code path than along them.


def _whole(*, takes_out: bool = True, shapes: Sequence[Shape] = _SHAPES) -> Iterator[Call]:
    return (Call((Operand(shape),), takes_out=takes_out) for shape in shapes)


def _totals() -> Iterator[Call]:
    yield from _along([*_DIMS, *_SEVERAL], keepdim=_KEEPDIM, dtype=_DTYPES)
    yield from _whole(takes_out=False)
    # Terms that do not cancel outgrow an accumulator that is too narrow.
    yield call(Operand((1031,), POSITIVE), dim=0)
    yield Call((Operand((1031,), POSITIVE),), takes_out=False)


describes("sum", _SUMMED, EXACT)(_totals)
describes("mean", _SUMMED)(_totals)
describes("cumsum", _SUMMED, INTEGERS)(partial(_along, dtype=_DTYPES))
describes("amax amin", takes=EXACT)(
    partial(_along, [*_DIMS, *_SEVERAL[:2], DEFAULT], keepdim=_KEEPDIM)
)
describes("max.all min.all", takes=EXACT)(_whole)
describes("median.all", takes=INTEGERS)(_whole)


@describes("prod", (*ZEROS, "ties", "tiny", "large", *NOT_FINITE), INTEGERS)
def _prod() -> Iterator[Call]:
    # The product of many factors stays in range only if they are near 1.
    near_one = Domain(0.75, 1.3)
    for each in [*_along(keepdim=_KEEPDIM, dtype=_DTYPES), *_whole(takes_out=False)]:
        shape = each.operands[0].shape
        yield each.with_operands([Operand(shape, near_one)]) if math.prod(shape) > 24 else each


@describes("trace", _SUMMED, INTEGERS)
def _trace() -> Iterator[Call]:
    yield from over_shapes([(3, 3), (2, 4), (4, 2), (1, 1), (0, 3), (11, 13)])


_POWERS = [DEFAULT, 1, 2, 3, 0, 0.5, -1, math.inf, -math.inf]


@describes("norm")
def _norm() -> Iterator[Call]:
    for each in _along([DEFAULT, *_DIMS, (0, 2)], p=_POWERS, keepdim=_KEEPDIM, dtype=_DTYPES):
        # These have no value for no elements.
        if 0 not in each.operands[0].shape or each.kwargs.get("p", 0) in (0, 0.5, 1, 2, 3):
            yield each
    yield call(Operand((3, 2), structure=GENERAL), p="nuc")
    yield call(Operand((2, 2, 3), structure=GENERAL), p="nuc", dim=(1, 2), keepdim=True)


@describes("dist")
def _dist() -> Iterator[Call]:
    shapes = [((2, 3), (2, 3)), ((2, 1), (3,)), ((), ()), ((1,), (1,)), ((131,), (131,))]
    yield from pairs(lambda both, p: call(*map(Operand, both), p=p), both=shapes, p=_POWERS)
    yield call(tensor(0, 3), tensor(3))


@describes("histc", FINITE)
def _histc() -> Iterator[Call]:
    def make(shape: Shape, bins: int, ends: tuple[Any, Any]) -> Call:
        return call(Operand(shape), bins=bins, min=ends[0], max=ends[1])

    ends = [(-2, 2), (0, 4), (-64, 64), (DEFAULT, DEFAULT)]
    yield from pairs(make, shape=_SHAPES, bins=[4, 1, 8, 128], ends=ends)


def _by_index(
    call: Call, got: Tensors, *, keeps_dim: bool = False, by_count: bool = False
) -> Outputs:
    """Among equal elements any index is right, if the value and the gradient agree with it."""
    is_unsorted = call.kwargs.get("sorted") is False  # The order is then undefined.
    if not (got.is_tied or is_unsorted):
        return {}
    x, dim = got.x, call.kwargs.get("dim", -1)
    has_dim = keeps_dim or call.kwargs.get("keepdim") or not call.operands[0].shape

    def with_dim(result: Symbol) -> Symbol:
        return result.clone() if has_dim else result.unsqueeze(dim)

    indices = with_dim(got.indices)
    if by_count:  # Any of the values that are most frequent is a mode.
        found = x.eq(with_dim(got.values)).sum(dim)
    else:
        values = got.values.detach()
        found = values.sort(dim).values if is_unsorted else values.clone()
    # Multiplying by 1 turns booleans into numbers.
    residual = 1 * with_dim(got.values) - 1 * x.gather(dim, indices)
    return {
        "found": found,
        # It is NaN at a value that is not finite, which would give the order away.
        "residual": residual.sort(dim).values if is_unsorted and not got.is_finite else residual,
        "distinct": function("zeros_like", x).scatter(dim, indices, 1).sum(dim),
    }


describes("max min", takes=EXACT, invariants=_by_index)(partial(_along, keepdim=_KEEPDIM))
describes("median", takes=INTEGERS, invariants=_by_index)(partial(_along, keepdim=_KEEPDIM))
describes("mode", (*FINITE, "infinite"), INTEGERS, invariants=partial(_by_index, by_count=True))(
    partial(_along, [DEFAULT, *_DIMS], keepdim=_KEEPDIM)
)


@describes("kthvalue", takes=INTEGERS, invariants=_by_index)
def _kthvalue() -> Iterator[Call]:
    for each in _along([DEFAULT, *_DIMS], k=[2, 1, 4], keepdim=_KEEPDIM):
        yield each.but(kwargs={"k": 2} | each.kwargs)
    yield from (call(Operand(shape), k=1) for shape in [(), (1,), (3, 1)])


@describes("sort", takes=EXACT, invariants=partial(_by_index, keeps_dim=True))
def _sort() -> Iterator[Call]:
    flags = [DEFAULT, True]
    for each in _along([DEFAULT, *_DIMS], descending=flags, stable=flags):
        # Stability shows only among ties, so it leaves room for that choice.
        yield each.but(departures=each.departures - ("stable" in each.kwargs))


@describes("topk", takes=INTEGERS, invariants=partial(_by_index, keeps_dim=True))
def _topk() -> Iterator[Call]:
    flags = [DEFAULT, False]
    for each in _along([DEFAULT, *_DIMS], k=[2, 0, 1, 4], largest=flags, sorted=flags):
        yield each.but(kwargs={"k": 2} | each.kwargs)
    yield from (call(Operand(shape), k=1) for shape in [(), (1,), (3, 1)])
