"""Calls of the fills, reductions, matrix products and copies."""

from __future__ import annotations

from collections.abc import Iterator

from refgrad.geometry import Shape

from ...program import Constant
from .description import Call, Operand, call, describes, dims_of, tensor

MATRIX, CUBOID, IMAGES = (2, 3), (2, 3, 4), (2, 3, 2, 2)
_SHAPES: list[Shape] = [MATRIX, CUBOID, (), (1,), (0, 3), (131,)]
_CHANNELS_LAST, _CONTIGUOUS = Constant("channels_last"), Constant("contiguous_format")


@describes("zero_")
def _any_shape() -> Iterator[Call]:
    for shape in _SHAPES:
        yield call(Operand(shape))


@describes("clone", "contiguous")
def _any_format() -> Iterator[Call]:
    yield from _any_shape()
    yield call(Operand(MATRIX), memory_format=_CONTIGUOUS)
    yield call(Operand(IMAGES), memory_format=_CHANNELS_LAST)


@describes("zeros_like")
def _zeros_like() -> Iterator[Call]:
    yield from _any_format()
    yield call(Operand(MATRIX), dtype=Constant("int64"))


@describes("fill_")
def _fill() -> Iterator[Call]:
    for shape in _SHAPES:
        yield call(Operand(shape), tensor())
        yield call(Operand(shape), -1.5)


@describes("copy_")
def _copy() -> Iterator[Call]:
    for shape in _SHAPES:
        yield call(Operand(shape), Operand(shape))
    for shape in [(3,), (2, 1), ()]:
        yield call(Operand(MATRIX), Operand(shape))
    yield call(Operand(MATRIX), Operand(MATRIX, dtype="int64"))
    yield call(Operand(MATRIX, dtype="int64"), Operand(MATRIX))


@describes("to")
def _to() -> Iterator[Call]:
    for dtype in ("float32", "float64", "int64", "bool"):
        yield call(Operand(MATRIX), Constant(dtype))
    for shape in [(), (0, 3), (131,)]:
        yield call(Operand(shape), Constant("float32"))
    yield call(Operand(MATRIX), Constant("float64"), copy=True)
    yield call(Operand(MATRIX), tensor(1))
    yield call(Operand(IMAGES), memory_format=_CHANNELS_LAST)


@describes("resize_")
def _resize() -> Iterator[Call]:
    # None of these gains elements, whose values would be unspecified.
    for size in [(2,), (3, 1), (), (0, 5)]:
        yield call(Operand(MATRIX), size)
    yield from (call(tensor(), (1, 1)), call(tensor(1, 6), 3, 2), call(tensor(1, 3), (1, 3)))


@describes("sum", "mean")
def _reduction() -> Iterator[Call]:
    yield call(Operand(MATRIX), 1)
    for dim in [*dims_of(CUBOID), (0, 2), (-1, 1), None]:
        yield call(Operand(CUBOID), dim)
        yield call(Operand(CUBOID), dim, keepdim=True)
    for shape in _SHAPES:
        yield Call((Operand(shape),), takes_out=False)
    yield from (call(tensor(), 0), call(tensor(0, 3), 0), call(tensor(0, 3), 1))
    yield from (call(tensor(3, 3), 0), call(Operand(MATRIX), 0, dtype=Constant("float64")))


@describes("mm")
def _mm() -> Iterator[Call]:
    for rows, inner, columns in [(2, 3, 4), (3, 3, 3), (1, 3, 1), (3, 1, 2), (2, 0, 3), (0, 2, 3)]:
        yield call(tensor(rows, inner), tensor(inner, columns))
    yield call(tensor(9, 17), tensor(17, 5))


@describes("matmul")
def _matmul() -> Iterator[Call]:
    yield from _mm()
    shapes: list[tuple[Shape, Shape]] = [
        ((3,), (3,)),
        ((3,), (3, 2)),
        (MATRIX, (3,)),
        ((3,), CUBOID),
        (CUBOID, (4,)),
        (CUBOID, (4, 2)),
        ((2, 1, 2, 3), (2, 3, 2)),
    ]
    for left, right in shapes:
        yield call(Operand(left), Operand(right))


@describes("cat")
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
