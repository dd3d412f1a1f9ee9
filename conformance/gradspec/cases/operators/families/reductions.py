"""Calls of the reductions, and of the operators that choose elements by rank."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    EXACT,
    INTEGERS,
    Call,
    Operand,
    Structure,
    call,
    describes,
    dims_of,
    over_shapes,
    pairs,
    tensor,
)
from gradspec.cases.operators.families.matrices import GENERAL, WITH_GAPS
from gradspec.cases.operators.invariants import Outputs, Symbol, Tensors, function
from gradspec.cases.values.domains import POSITIVE, Domain, ordinary
from gradspec.cases.values.edges import ARITHMETIC, EVERY_KIND, FINITE, NOT_FINITE, ZEROS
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
    return map(_in_range, [*_along(keepdim=_KEEPDIM, dtype=_DTYPES), *_whole(takes_out=False)])


def _in_range(product: Call) -> Call:
    """The product of many factors stays in range only if they are near 1."""
    shape = product.operands[0].shape
    near_one = Operand(shape, Domain(0.75, 1.3))
    return product.with_operands([near_one]) if math.prod(shape) > 24 else product


def _with_gaps(calls: Iterable[Call]) -> Iterator[Call]:
    """Each call, and the first few again with some values missing."""
    for each in calls:
        yield each
        if each.departures < 2 and min(each.operands[0].shape, default=0) > 1:
            missing = replace(each.operands[0], structure=WITH_GAPS)
            yield each.with_operands([missing, *each.operands[1:]]).but(
                departures=each.departures + 1
            )


_FEWER_SHAPES: list[Shape] = [CUBOID, (), (3, 1), (0, 3), (3, 0), (2, 131)]


def _briefly(*more_dims: Any, **options: Sequence[Any]) -> Iterator[Call]:
    return _along([-1, 0, 1, *more_dims], _FEWER_SHAPES, **options)


describes("nansum nanmean", _SUMMED)(
    lambda: _with_gaps(_briefly((0, 2), None, keepdim=_KEEPDIM, dtype=_DTYPES))
)
describes("all any", (*ZEROS, "nan"), EXACT)(partial(_briefly, (0, 2), None, keepdim=_KEEPDIM))
describes("argmax argmin", takes=INTEGERS)(partial(_briefly, None, keepdim=_KEEPDIM))
describes("aminmax", takes=EXACT)(partial(_briefly, DEFAULT, keepdim=_KEEPDIM))
describes("logsumexp", (*EVERY_KIND, "masked"), INTEGERS)(
    partial(_along, [*_DIMS, *_SEVERAL[:2]], keepdim=_KEEPDIM)
)
describes("logcumsumexp", FINITE)(_briefly)
describes("nanmedian.all", takes=INTEGERS)(lambda: _with_gaps(_whole(takes_out=False)))


@describes("cumprod", (*ZEROS, "ties", "large", *NOT_FINITE), INTEGERS)
def _cumprod() -> Iterator[Call]:
    return map(_in_range, _along(dtype=_DTYPES))


@describes("var std var_mean std_mean", (*ZEROS, "ties", "tiny", "large", "huge", "nan"))
def _spreads() -> Iterator[Call]:
    shapes = [CUBOID, (3, 3), (0, 3), (2, 131), (2, 3, 2, 2)]
    corrections = [DEFAULT, 0, 0.5, -1]
    yield from _along([-1, 1, -3, (0, 2), None], shapes, correction=corrections, keepdim=_KEEPDIM)
    yield from _whole(takes_out=False, shapes=[CUBOID, (2,)])
    yield call(tensor(3, 1), dim=1, correction=0)
    yield call(Operand(CUBOID), dim=1, unbiased=False).but(departures=2)
    yield call(Operand((1031,), Domain(99, 101)), dim=0)  # The squares dwarf the variance.


_RANKED = (*ZEROS, "tiny", "huge", "nan")


def _without_an_index(call: Call, got: Tensors) -> Outputs:
    """Any of several equal elements may take the gradient, and nothing tells which."""
    return {"found": got.result.detach().clone()} if got.is_tied else {}


describes("msort", takes=EXACT, invariants=_without_an_index)(_whole)


@describes("quantile", _RANKED, invariants=_without_an_index)
def _quantile() -> Iterator[Call]:
    def make(shape: Shape, q: Any, **options: Any) -> Call | None:
        fits = options["dim"] in (None, *dims_of(shape))
        return call(Operand(shape), q, **options) if fits else None

    between = Domain(0.37, 0.46, has_zero=False, limits=(0.36, 0.47))
    return pairs(
        make,
        shape=[CUBOID, (), (3, 1), (2, 131)],
        q=[0.375, 0.0, 1.0, Operand((2,), between)],
        dim=[-1, 0, None],
        keepdim=_KEEPDIM,
        interpolation=[DEFAULT, "lower", "higher", "nearest", "midpoint"],
    )


describes("nanquantile", _RANKED, invariants=_without_an_index)(lambda: _with_gaps(_quantile()))
_OBSERVED: list[Shape] = [(2, 4), (5,), (1, 3), (3, 3), (2, 131)]
describes("corrcoef", ("one-zero", "tiny", "large"))(partial(over_shapes, _OBSERVED))


@describes("cov", ARITHMETIC)
def _cov() -> Iterator[Call]:
    def make(shape: Shape, correction: int, counted: bool, weighted: bool) -> Call:
        counts = Operand(shape[-1:], dtype="int64", domain=POSITIVE) if counted else DEFAULT
        weights = Operand(shape[-1:], POSITIVE, is_real=True) if weighted else DEFAULT
        return call(Operand(shape), correction=correction, fweights=counts, aweights=weights)

    flags = [False, True]
    return pairs(make, shape=_OBSERVED, correction=[DEFAULT, 0], counted=flags, weighted=flags)


@describes("diff", _SUMMED, INTEGERS)
def _diff() -> Iterator[Call]:
    yield from _along([DEFAULT, 0, 1], [CUBOID, (1,), (0, 3), (2, 131)], n=[DEFAULT, 0, 2, 5])
    yield call(tensor(2, 3), prepend=tensor(2, 1))
    yield call(tensor(2, 3), dim=0, prepend=tensor(1, 3), append=tensor(2, 3))


@describes("trapezoid cumulative_trapezoid", ARITHMETIC)
def _trapezoid() -> Iterator[Call]:
    yield from _along([DEFAULT, 0, 1], [CUBOID, (1,), (0, 3), (2, 131)], dx=[DEFAULT, -2.5])
    for points, dim in [((2, 3), -1), ((3,), -1), ((2,), 0), ((1, 3), 1)]:
        yield call(tensor(2, 3), Operand(points), dim=dim)


@describes("gradient", ARITHMETIC)
def _gradient() -> Iterator[Call]:
    shapes = [(3, 4), (5,), (3, 3, 3), (3, 131)]
    yield from _along(
        [DEFAULT, 0, (-1, 0)], shapes, spacing=[DEFAULT, -2.5], edge_order=[DEFAULT, 2]
    )
    rising = Structure("rising", lambda seed, shape: ordinary(seed, shape, POSITIVE).cumsum(-1), 1)
    for order in (1, 2):
        yield call(tensor(2, 4), spacing=[Operand((4,), structure=rising)], dim=1, edge_order=order)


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


@describes("linalg.vector_norm")
def _vector_norm() -> Iterator[Call]:
    return _briefly((0, 2), DEFAULT, ord=_POWERS, keepdim=_KEEPDIM, dtype=_DTYPES)


def _matrix_norms(orders: Sequence[Any], **options: Sequence[Any]) -> Iterator[Call]:
    shapes = [(3, 2), (2, 2, 3), (1, 1), (0, 2, 2), (9, 9)]
    for each in over_shapes(shapes, ord=orders, keepdim=_KEEPDIM, **options):
        yield each.with_operands([replace(each.operands[0], structure=GENERAL)])


_OF_MATRICES = ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf]
describes("linalg.matrix_norm", ("tiny", "huge"))(
    partial(_matrix_norms, [DEFAULT, *_OF_MATRICES], dim=[DEFAULT, (-1, 0)])
)


@describes("linalg.norm", ARITHMETIC)
def _linalg_norm() -> Iterator[Call]:
    yield from over_shapes([(2, 3), (), CUBOID], dim=[DEFAULT, -1], keepdim=_KEEPDIM)
    yield from (call(tensor(4), each).but(departures=2) for each in _POWERS[1:])
    matrix = Operand((3, 2), structure=GENERAL)
    yield from (call(matrix, each).but(departures=2) for each in _OF_MATRICES)


_APART = (*ZEROS, "ties", "tiny", "large", "huge")
_DISTANCES = [DEFAULT, 1, 3, 0, 0.5, math.inf]


@describes("cdist", _APART)
def _cdist() -> Iterator[Call]:
    # Above 25 rows, PyTorch takes Euclidean distances from a matrix product.
    shapes = [
        ((2, 3), (2, 3)), ((2, 1, 2, 3), (2, 4, 3)), ((1, 1), (1, 1)), ((0, 3), (2, 3)),
        ((2, 0), (2, 0)), ((2, 131), (3, 131)), ((27, 3), (2, 3)),
    ]  # fmt: skip
    yield from pairs(lambda both, p: call(*map(Operand, both), p=p), both=shapes, p=_DISTANCES)
    for mode in ("use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"):
        yield call(tensor(2, 3), tensor(27, 3), compute_mode=mode).but(departures=2)


@describes("pdist", _APART)
def _pdist() -> Iterator[Call]:
    yield from over_shapes([(3, 4), (2, 1), (1, 3), (3, 131), (13, 2)], p=_DISTANCES)
    yield call(tensor(0, 3)).but(departures=2)


def _between_rows(**options: Sequence[Any]) -> Iterator[Call]:
    shapes = [
        ((2, 3), (2, 3)),
        ((2, 3), (1, 3)),
        ((2, 1), (2, 3)),
        ((0, 3), (0, 3)),
        ((2, 131),) * 2,
    ]
    return pairs(lambda both, **chosen: call(*map(Operand, both), **chosen), both=shapes, **options)


describes("pairwise_distance", _APART)(
    partial(_between_rows, p=_DISTANCES, eps=[DEFAULT, 0.25], keepdim=_KEEPDIM)
)
describes("cosine_similarity", _APART)(
    partial(_between_rows, dim=[DEFAULT, 0, -1], eps=[DEFAULT, 0.125])
)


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
describes("nanmedian", takes=INTEGERS, invariants=_by_index)(
    lambda: _with_gaps(_briefly(keepdim=_KEEPDIM))
)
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


def _of_a_scan(call: Call, got: Tensors) -> Outputs:
    if not got.is_tied:
        return {}
    taken = got.x.gather(call.kwargs["dim"], got.indices)
    return {"found": got.values.detach().clone(), "residual": 1 * got.values - 1 * taken}


describes("cummax cummin", takes=EXACT, invariants=_of_a_scan)(_briefly)
