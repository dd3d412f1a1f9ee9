"""Calls of the operators that fill, copy, join or rearrange."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from gradspec.cases.operators.description import (
    DEFAULT,
    EXACT,
    Call,
    Operand,
    call,
    describes,
    dims_of,
    indices,
    over_shapes,
    pairs,
    tensor,
)
from gradspec.cases.values.edges import MOVED
from gradspec.model.program import Constant
from refgrad.geometry import Shape

MATRIX, CUBOID, IMAGES = (2, 3), (2, 3, 4), (2, 3, 2, 2)
_SHAPES: list[Shape] = [MATRIX, CUBOID, IMAGES, (), (1,), (0, 3), (131,)]
_CHANNELS_LAST, _CONTIGUOUS = Constant("channels_last"), Constant("contiguous_format")

moves = partial(describes, values=MOVED, takes=EXACT)


@moves("zero_", is_pointwise=True)
def _any_shape() -> Iterator[Call]:
    for shape in _SHAPES:
        yield call(Operand(shape))


@moves("clone")
@moves("contiguous", reads_strides=True)
def _any_format() -> Iterator[Call]:
    yield from _any_shape()
    yield call(Operand(MATRIX), memory_format=_CONTIGUOUS)
    yield call(Operand(IMAGES), memory_format=_CHANNELS_LAST)


@moves("zeros_like", is_pointwise=True)
def _zeros_like() -> Iterator[Call]:
    yield from _any_format()
    yield call(Operand(MATRIX), dtype=Constant("int64"))


@moves("fill_", is_pointwise=True)
def _fill() -> Iterator[Call]:
    for shape in _SHAPES:
        yield call(Operand(shape), tensor())
        yield call(Operand(shape), -1.5)


@moves("copy_", values=("one-zero", "halves"), is_pointwise=True)
def _copy() -> Iterator[Call]:
    for shape in _SHAPES:
        yield call(Operand(shape), Operand(shape))
    for shape in [(3,), (2, 1), ()]:
        yield call(Operand(MATRIX), Operand(shape))
    yield call(Operand(MATRIX), Operand(MATRIX, dtype="int64"))
    yield call(Operand(MATRIX, dtype="int64"), Operand(MATRIX))


@moves("to", values=("one-zero", "halves"))
def _to() -> Iterator[Call]:
    for dtype in ("float32", "float64", "int64", "bool"):
        yield call(Operand(MATRIX), Constant(dtype))
    for shape in [(), (0, 3), (131,)]:
        yield call(Operand(shape), Constant("float32"))
    yield call(Operand(MATRIX), Constant("float64"), copy=True)
    yield call(Operand(MATRIX), tensor(1))
    yield call(Operand(IMAGES), memory_format=_CHANNELS_LAST)


# Fitted to another shape, it could expose fresh memory.
@moves("resize_", reads_strides=True, fits_any_shape=False)
def _resize() -> Iterator[Call]:
    # None of these gains elements, whose values would be unspecified.
    for size in [(2,), (3, 1), (), (0, 5)]:
        yield call(Operand(MATRIX), size)
    yield from (call(tensor(), (1, 1)), call(tensor(1, 6), 3, 2), call(tensor(1, 3), (1, 3)))


@moves("cat")
def _cat() -> Iterator[Call]:
    yield call([tensor(2, 3), tensor(2, 3)])
    for dim in dims_of(MATRIX):
        yield call([tensor(2, 3)], dim)
        other = tensor(2, 1) if dim % 2 else tensor(1, 3)
        yield call([tensor(2, 3), other, tensor(2, 3)], dim)
    yield call([tensor(2, 1, 3), tensor(2, 2, 3)], dim=1)
    yield call([tensor(3), tensor(131)])
    yield call([tensor(0, 3), tensor(2, 3)])
    yield call([tensor(2, 3), tensor(0)], 1)
    yield call([Operand(IMAGES), Operand(IMAGES)], 1)


@moves("stack")
def _stack() -> Iterator[Call]:
    def make(shape: Shape, count: int, dim: int) -> Call:
        return call([Operand(shape) for _ in range(count)], dim=dim)

    dims = [DEFAULT, *dims_of((*MATRIX, 1))]
    yield from pairs(make, shape=_SHAPES, count=[2, 1, 3], dim=dims)


@moves("flip")
def _flip() -> Iterator[Call]:
    yield call(Operand(CUBOID), (1,))
    for dims in [*((dim,) for dim in dims_of(CUBOID)), (0, 2), (-1, 1, 0), ()]:
        yield call(Operand(CUBOID), dims)
    for shape in _SHAPES:
        yield call(Operand(shape), (-1,))


moves("fliplr flipud")(lambda: (call(Operand(each)) for each in _SHAPES))
moves("rot90")(
    partial(
        over_shapes, [MATRIX, CUBOID, (0, 3)], k=[DEFAULT, 0, 2, -1, 7], dims=[DEFAULT, (-1, 0)]
    )
)


@moves("roll")
def _roll() -> Iterator[Call]:
    yield from over_shapes(_SHAPES, shifts=[1, 0, -2, 7], dims=[-1, 0, DEFAULT])
    yield from (call(Operand(CUBOID), (1, -1), dims) for dims in [(0, 2), (1, 1)])


@moves("repeat_interleave")
def _repeat_interleave() -> Iterator[Call]:
    yield from over_shapes(_SHAPES, repeats=[2, 0, 1], dim=[-1, 0, DEFAULT])
    for count, dim in [(3, 1), (2, 0), (6, None), (1, 1)]:
        yield call(Operand(MATRIX), indices((count,), 4, may_be_int32=True), dim)


moves("tile")(partial(over_shapes, _SHAPES, dims=[(2, 1), (2,), (), (2, 1, 2), (0, 2)]))


@moves("vstack hstack dstack column_stack")
def _stacks() -> Iterator[Call]:
    for shape in [MATRIX, (), (3,), CUBOID, (0, 3), (131,)]:
        yield call([Operand(shape), Operand(shape)])
    yield from (
        call([tensor(2, 3)]),
        call([tensor(3), tensor(1, 3)]),
        call([tensor(3), tensor(3, 1)]),
    )


@moves("block_diag")
def _block_diag() -> Iterator[Call]:
    yield call(tensor(2, 3), tensor(1, 2))
    yield from (
        call(tensor(2, 2)),
        call(tensor(), tensor(3), tensor(2, 1)),
        call(tensor(0, 2), tensor(2, 2)),
    )


@moves("cartesian_prod")
def _cartesian_prod() -> Iterator[Call]:
    for sizes in [(2, 3), (2, 2), (3,), (2, 1, 2), (0, 2)]:
        yield call(*map(tensor, sizes))


moves("combinations")(
    partial(
        over_shapes, [(4,), (1,), (0,), (9,)], r=[DEFAULT, 1, 3], with_replacement=[DEFAULT, True]
    )
)
moves("pixel_shuffle")(
    partial(
        over_shapes,
        [(2, 4, 2, 3), (36, 1, 2), (0, 4, 2, 2), (2, 1, 8, 2, 2)],
        upscale_factor=[2, 1, 3],
    )
)
moves("pixel_unshuffle")(
    partial(
        over_shapes,
        [(2, 2, 2, 4), (1, 6, 6), (0, 1, 2, 2), (2, 1, 2, 2, 2)],
        downscale_factor=[2, 1, 3],
    )
)
moves("channel_shuffle")(
    partial(
        over_shapes, [(2, 6, 2, 2), (1, 6, 3), (2, 6, 1, 2, 2), (1, 38, 2)], groups=[2, 1, 3, 6]
    )
)

_WIDTHS = [(1, 2), (0, 0), (-1, 2), (2, -1), (1, 0, 0, 2), (1, -1, -1, 1), (1, 1, 0, 1, 1, 0)]


@moves("constant_pad_nd")
@moves("pad")
def _constant_padding() -> Iterator[Call]:
    return over_shapes(_SHAPES, pad=[*_WIDTHS, (), (-1, -2)], value=[DEFAULT, 1, -1.5])


def _copying_padding(mode: str) -> Iterator[Call]:
    shapes = [(2, 3, 4), (2, 3), (2, 2, 3, 3), (1, 2, 2, 3, 3), (0, 2, 3), (1, 2, 131)]
    return over_shapes(shapes, pad=[*_WIDTHS, (3, 3), (5, 0)], mode=[mode])


for _mode in ("reflect", "replicate", "circular"):
    moves(f"pad.{_mode}")(partial(_copying_padding, _mode))


@moves("repeat")
def _repeat() -> Iterator[Call]:
    for repeats in [(2, 3), (1, 1), (1, 2), (2, 1, 2), (0, 2), (1, 1, 1)]:
        yield call(Operand(MATRIX), repeats)
    for shape in _SHAPES:
        yield call(Operand(shape), (2,) * len(shape))
    yield call(tensor(), (3,))


_OFFSETS = [DEFAULT, 1, -1, 5, -5]
_MATRICES: list[Shape] = [(3, 3), (2, 4), (4, 2), (1, 1), (0, 3), (11, 13)]


@moves("diag")
def _diag() -> Iterator[Call]:
    yield from over_shapes([*_MATRICES, (3,), (1,), (0,), (11,)], diagonal=_OFFSETS)


moves("diagflat")(partial(over_shapes, [MATRIX, (), (3,), (0, 3)], offset=_OFFSETS[:3]))
moves("diag_embed")(
    partial(
        over_shapes,
        [MATRIX, (3,), (0, 3), CUBOID],
        offset=_OFFSETS[:3],
        dim1=[DEFAULT, 0],
        dim2=[DEFAULT, 1],
    )
)


@moves("tril triu")
def _triangle() -> Iterator[Call]:
    yield from over_shapes([*_MATRICES, CUBOID, IMAGES], diagonal=_OFFSETS)


_TARGETS: list[Shape] = [(3, 4), (3, 3), CUBOID, (1, 1), (0, 3), (11, 13)]


@moves("slice_scatter")
def _slice_scatter() -> Iterator[Call]:
    def make(shape: Shape, dim: int, start: int | None, end: int | None, step: int) -> Call:
        part = np.empty(shape).swapaxes(0, dim)[start:end:step].swapaxes(0, dim)
        return call(Operand(shape), Operand(part.shape), dim, start, end, step)

    starts, ends = [1, None, -2, 9], [None, 2, -1, 0]
    yield from pairs(make, shape=_TARGETS, dim=[1, 0, -1, -2], start=starts, end=ends, step=[1, 2])


@moves("select_scatter")
def _select_scatter() -> Iterator[Call]:
    def make(shape: Shape, dim: int, index: int) -> Call:
        return call(Operand(shape), Operand(tuple(np.delete(shape, dim).tolist())), dim, index)

    yield from pairs(make, shape=_TARGETS, dim=[1, 0, -1, -2], index=[0, 2, -1])
    yield call(tensor(4), tensor(), 0, 1)


@moves("diagonal_scatter")
def _diagonal_scatter() -> Iterator[Call]:
    def make(shape: Shape, offset: int, dims: Shape) -> Call:
        part = np.empty(shape).diagonal(offset, *dims)
        return call(Operand(shape), Operand(part.shape), offset, *dims)

    yield from pairs(make, shape=_TARGETS, offset=[0, 1, -1, 5], dims=[(0, 1), (1, 0), (-1, 0)])


@moves("as_strided_scatter", reads_strides=True)
def _as_strided_scatter() -> Iterator[Call]:
    yield call(tensor(3, 4), tensor(2), (2,), (2,))
    for size, stride, offset in [((2, 2), (4, 2), 1), ((4, 3), (1, 4), 0), ((), (), 3)]:
        yield call(tensor(3, 4), Operand(size), size, stride, offset)
    yield call(tensor(3, 4), tensor(0, 2), (0, 2), (1, 1))
    yield call(tensor(131), tensor(65), (65,), (2,))
