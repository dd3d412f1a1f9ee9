"""Calls of the operators that take indices or masks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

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
    indices,
    mask,
    over_shapes,
    pairs,
    tensor,
)
from gradspec.cases.values.edges import ARITHMETIC, MOVED, NOT_FINITE, ZEROS
from refgrad.geometry import Shape

WIDE, CUBOID = (3, 4), (2, 3, 4)
_SHAPES: list[Shape] = [WIDE, CUBOID, (3, 3), (4,), (1, 1), (), (0, 3), (2, 131), (2, 3, 2, 3)]
_DIMS = [-1, *dims_of(CUBOID)]

moves = partial(describes, values=MOVED, takes=EXACT)
adds = partial(describes, values=(*ARITHMETIC, *NOT_FINITE), takes=INTEGERS)


def _resized(shape: Shape, dim: int, size: int) -> Shape:
    return tuple(size if axis == dim % len(shape) else each for axis, each in enumerate(shape))


def _along(make: Any, **options: Sequence[Any]) -> Iterator[Call]:
    """`make` also gets the size of the dimension, and how many indices to take along it."""

    def fitting(shape: Shape, dim: int, share: float, **chosen: Any) -> Call | None:
        if dim not in dims_of(shape) or (not shape and share != 0.75):
            return None
        size = (shape or (1,))[dim]
        made: Call | None = make(shape, dim, size, round(size * share), **chosen)
        return made

    # More indices than elements must repeat some.
    return pairs(fitting, shape=_SHAPES, dim=_DIMS, share=[0.75, 0.3, 0, 1.5], **options)


@moves("index_select")
def _index_select() -> Iterator[Call]:
    def make(shape: Shape, dim: int, size: int, count: int) -> Call:
        return call(Operand(shape), dim, indices((count,), size, may_be_int32=True))

    yield from _along(make)
    yield call(Operand(WIDE), 1, indices((), 4))


def _with_source(shape: Shape, dim: int, size: int, count: int, **options: Any) -> Call:
    index = indices((count,), size, may_be_int32="alpha" in options)
    return call(Operand(shape), dim, index, Operand(_resized(shape, dim, count)), **options)


moves("index_copy")(partial(_along, _with_source))
adds("index_add")(partial(_along, _with_source, alpha=[DEFAULT, 0, -2.5, 100]))

_FILLERS = [tensor(), 1, 0, -1.5]


@moves("index_fill")
def _index_fill() -> Iterator[Call]:
    def make(shape: Shape, dim: int, size: int, count: int, value: Any) -> Call:
        return call(Operand(shape), dim, indices((count,), size, may_be_negative=True), value)

    yield from _along(make, value=_FILLERS)


def _elements(shape: Shape, dim: int, size: int, count: int, short: bool) -> Operand:
    """An index may be shorter than the input in the other dimensions too."""
    others = tuple(max(each - short, min(each, 1)) for each in shape)
    return indices(_resized(others, dim, count), size, axes=(dim,))


@moves("gather")
def _gather() -> Iterator[Call]:
    def make(shape: Shape, dim: int, size: int, count: int, short: bool) -> Call:
        return call(Operand(shape), dim, _elements(shape, dim, size, count, short))

    yield from _along(make, short=[False, True])


def _scattering(shape: Shape, dim: int, size: int, count: int, short: bool, src: Any) -> Call:
    index = _elements(shape, dim, size, count, short)
    if src in ("fitting", "larger"):
        src = Operand(tuple(each + (src == "larger") for each in index.shape))
    return call(Operand(shape), dim, index, src)


adds("scatter_add")(partial(_along, _scattering, short=[False, True], src=["fitting", "larger"]))


@moves("scatter")
def _scatter() -> Iterator[Call]:
    yield from _along(_scattering, short=[False, True], src=["fitting", "larger", 1, -1.5])
    for reduce in ("add", "multiply"):
        yield call(Operand(WIDE), 1, indices((3, 2), 4, axes=(1,)), 2, reduce=reduce)


_REDUCED = (*ZEROS, "ties", "tiny", "large", *NOT_FINITE)


def _reducing(make: Callable[..., Call], reductions: Sequence[str]) -> Iterator[Call]:
    def fitting(
        shape: Shape, dim: int, share: float, reduce: str, include_self: Any
    ) -> Call | None:
        if dim not in dims_of(shape):
            return None
        args = make(shape, dim, shape[dim], round(shape[dim] * share)).args
        return call(*args, reduce, include_self=include_self)

    # Each reduction is a kernel of its own, and so gets the shared axes.
    for reduce in reductions:
        for each in pairs(
            partial(fitting, reduce=reduce),
            shape=[WIDE, CUBOID, (4,), (0, 3), (2, 131)],
            dim=[-1, 0, 1],
            share=[1.5, 0.5, 0],
            include_self=[DEFAULT, False],
        ):
            yield each.but(departures=min(each.departures + (reduce != reductions[0]), 2))


describes("scatter_reduce", _REDUCED, INTEGERS)(
    partial(
        _reducing,
        partial(_scattering, short=False, src="fitting"),
        ["amax", "amin", "sum", "mean", "prod"],
    )
)
describes("index_reduce", _REDUCED, INTEGERS)(
    partial(_reducing, _with_source, ["prod", "mean", "amax", "amin"])
)


@moves("take_along_dim")
def _take_along_dim() -> Iterator[Call]:
    for shape, taken, dim in [
        (WIDE, (3, 2), 1), (WIDE, (5, 4), 0), (WIDE, (1, 2), -1), ((1, 4), (3, 2), 1),
        (CUBOID, (2, 2, 1), 1), (WIDE, (3, 0), 1), ((2, 131), (2, 99), 1),
    ]:  # fmt: skip
        yield call(Operand(shape), indices(taken, shape[dim], axes=(dim,)), dim)
    yield call(Operand(WIDE), indices((2, 2), 12))


_FLAT: list[tuple[Shape, Shape]] = [
    (WIDE, (2, 2)),
    (WIDE, ()),
    ((), (1,)),
    (WIDE, (0,)),
    ((131,), (99,)),
]


def _flat_indices(shape: Shape, taken: Shape) -> Operand:
    return indices(taken, math.prod(shape), may_be_negative=True)


moves("take")(lambda: (call(Operand(each[0]), _flat_indices(*each)) for each in _FLAT))


@adds("put")
def _put() -> Iterator[Call]:
    def make(shapes: tuple[Shape, Shape], accumulate: Any) -> Call:
        return call(
            Operand(shapes[0]), _flat_indices(*shapes), Operand(shapes[1]), accumulate=accumulate
        )

    return pairs(make, shapes=_FLAT, accumulate=[DEFAULT, True])


# The shapes of an input and of its mask.
_MASKED: list[tuple[Shape, Shape]] = [
    *((shape, shape) for shape in _SHAPES),
    (WIDE, (4,)),
    (WIDE, (3, 1)),
    (WIDE, ()),
    ((4,), WIDE),
]


@moves("masked_select")
def _masked_select() -> Iterator[Call]:
    for shape, masked in _MASKED:
        yield call(Operand(shape), mask(*masked))


@moves("masked_fill")
def _masked_fill() -> Iterator[Call]:
    def make(shapes: tuple[Shape, Shape], value: Any) -> Call:
        return call(Operand(shapes[0]), mask(*shapes[1]), value)

    yield from pairs(make, shapes=_MASKED, value=[*_FILLERS, -float("inf")])


@moves("masked_scatter")
def _masked_scatter() -> Iterator[Call]:
    for shape, masked in _MASKED:
        yield call(Operand(shape), mask(*masked), Operand(max(shape, masked, key=len)))
    yield call(Operand(WIDE), mask(*WIDE), tensor(13))


@describes("nonzero", (*ZEROS, "halves", "tiny", *NOT_FINITE), EXACT)
def _nonzero() -> Iterator[Call]:
    for each in over_shapes(_SHAPES, as_tuple=[DEFAULT, True]):
        yield each.but(takes_out=not each.kwargs)


def _picks(size: int, *shape: int) -> Operand:
    return indices(shape, size, may_be_negative=True, may_be_int32=True)


def _subscripts() -> list[tuple[Shape, tuple[Any, ...], Shape | None]]:
    """An input's shape, a subscript, and the shape that it selects unless a mask decides that."""
    every = slice(None)
    return [
        (WIDE, (_picks(3, 2),), (2, 4)),
        (WIDE, (_picks(3, 3), _picks(4, 3)), (3,)),
        (WIDE, (_picks(3, 2, 1), _picks(4, 3)), (2, 3)),
        (WIDE, (_picks(3, 0),), (0, 4)),
        ((5,), (_picks(5, 2, 2),), (2, 2)),
        ((1,), (_picks(1, 1),), (1,)),
        ((131,), (_picks(131, 99),), (99,)),
        ((3, 2, 2, 2), (_picks(3, 2),), (2, 2, 2, 2)),
        (WIDE, (mask(*WIDE),), None),
        (WIDE, (mask(3),), None),
        ((), (mask(),), None),
        (WIDE, (every, _picks(4, 3)), (3, 3)),
        (WIDE, (slice(1, None), _picks(4, 3)), (2, 3)),
        (WIDE, (..., None, _picks(4, 2)), (3, 1, 2)),
        (WIDE, ([2, 0],), (2, 4)),
        (CUBOID, (_picks(2, 2), every, _picks(4, 2)), (2, 3)),
        (CUBOID, (1, every, _picks(4, 2)), (3, 2)),
        (CUBOID, (every, mask(3, 4)), None),
    ]


@moves("getitem.advanced")
def _getitem() -> Iterator[Call]:
    for shape, subscript, _ in _subscripts():
        yield call(Operand(shape), subscript)


@moves("setitem.advanced")
def _setitem() -> Iterator[Call]:
    for shape, subscript, selected in _subscripts():
        yield call(Operand(shape), subscript, Operand(selected or ()))
        yield call(Operand(shape), subscript, 1).but(departures=2)
    for value in [(4,), (2, 1), (), (1, 2, 4)]:
        yield call(Operand(WIDE), (_picks(3, 2),), Operand(value))


@adds("index_put")
def _index_put() -> Iterator[Call]:
    def make(target: tuple[Shape, Any, Shape | None], dims: slice, accumulate: Any) -> Call:
        shape, subscript, selected = target
        values = Operand((selected or ())[dims])
        return call(Operand(shape), subscript, values, accumulate=accumulate)

    targets = [each for each in _subscripts() if all(isinstance(i, Operand) for i in each[1])]
    broadcasts = [slice(None), slice(-1, None), slice(0)]
    yield from pairs(make, target=targets, dims=broadcasts, accumulate=[DEFAULT, True])


@describes("embedding", ("one-zero", "tiny", "huge"))
def _embedding() -> Iterator[Call]:
    def make(shape: Shape, table: Shape, limit: tuple[Any, Any], **options: Any) -> Call:
        rows = indices(shape, table[0], may_be_int32=True)
        return call(rows, Operand(table), max_norm=limit[0], norm_type=limit[1], **options)

    yield from pairs(
        make,
        shape=[(2, 2), (), (1,), (0,), (7,), (131,)],
        table=[(4, 3), (1, 1), (4, 0), (5, 33)],
        limit=[(DEFAULT, DEFAULT), (2.5, DEFAULT), (4.0, 1.0)],
        padding_idx=[DEFAULT, 0, -1],
        scale_grad_by_freq=[DEFAULT, True],
    )


@describes("embedding_bag", ("one-zero", "tiny", "huge"))
def _embedding_bag() -> Iterator[Call]:
    # The second bag is empty.
    starts = Structure("offsets", lambda seed, shape: np.array([0, 2, 2, 7][: shape[0]]), dims=1)

    def make(bags: str | Shape, table: Shape, mode: str, **options: Any) -> Call:
        shape = (7,) if isinstance(bags, str) else bags
        if isinstance(bags, str):
            is_closed = bags == "closed"
            options["offsets"] = Operand((3 + is_closed,), dtype="int64", structure=starts)
            options["include_last_offset"] = is_closed or DEFAULT
        if mode == "weighted":
            mode, options["per_sample_weights"] = "sum", Operand(shape)
        return call(indices(shape, table[0]), Operand(table), mode=mode, **options)

    yield from pairs(
        make,
        bags=[(2, 3), (1, 1), (2, 67), "open", "closed"],
        table=[(7, 3), (1, 1), (5, 33)],
        mode=[DEFAULT, "sum", "max", "weighted"],
        padding_idx=[DEFAULT, 0, -1],
        max_norm=[DEFAULT, 2.5],
    )
    yield make((2, 3), (7, 3), DEFAULT, max_norm=2.5, norm_type=1.0).but(departures=2)


@describes("one_hot", ())
def _one_hot() -> Iterator[Call]:
    def make(shape: Shape, num_classes: Any) -> Call:
        return call(indices(shape, 5), num_classes=num_classes)

    return pairs(make, shape=[(2, 3), (), (0,), (131,)], num_classes=[5, DEFAULT, 33])
