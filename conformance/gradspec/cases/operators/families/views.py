"""Calls of the views, and of item assignment."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

from numpy import s_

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
    tensor,
)
from gradspec.cases.values.edges import ARITHMETIC, NOT_FINITE
from gradspec.model.program import GETITEM, SETITEM
from refgrad.geometry import Shape

WIDE, SQUARE, CUBOID, EMPTY = (3, 4), (3, 3), (2, 3, 4), (0, 3)

view = partial(describes, values=NOT_FINITE, takes=EXACT)


@view("detach t t_copy alias_copy")
def _whole() -> Iterator[Call]:
    for shape in [WIDE, SQUARE, (3, 1), (4,), (), EMPTY]:
        yield call(Operand(shape))


@view("transpose transpose_copy")
def _transpose() -> Iterator[Call]:
    yield call(Operand(WIDE), 0, 1)
    yield call(Operand(SQUARE), 1, 0)
    for dims in [(0, 2), (1, -1), (-3, 1), (1, 1)]:
        yield call(Operand(CUBOID), *dims)
    yield from (call(tensor(), 0, -1), call(tensor(4), 0, 0), call(Operand(EMPTY), 0, 1))


@view("permute permute_copy")
def _permute() -> Iterator[Call]:
    yield call(Operand(CUBOID), (-1, 0, -2))
    for order in itertools.permutations(range(3)):
        yield call(Operand(CUBOID), order)
    yield from (call(tensor(2, 2, 2), (1, 2, 0)), call(tensor(), ()), call(Operand(EMPTY), (1, 0)))


@view("movedim")
def _movedim() -> Iterator[Call]:
    moves = [(0, 2), (2, 0), (-1, 1), (1, 1), ((0, 1), (2, 0)), ((-1, 0), (0, 1))]
    for source, destination in moves:
        yield call(Operand(CUBOID), source, destination)
    yield from (call(tensor(2, 2, 2), 0, -1), call(tensor(), 0, 0), call(Operand(EMPTY), 0, 1))


@view("squeeze squeeze_copy")
def _squeeze() -> Iterator[Call]:
    for shape in [(2, 1, 3), (1, 3, 1), (1,), (), (1, 0)]:
        yield call(Operand(shape))
    for dim in [*dims_of((1, 3, 1)), (0, 2), (0, 1)]:
        yield call(tensor(1, 3, 1), dim)
    yield call(tensor(), 0)


@view("unsqueeze unsqueeze_copy")
def _unsqueeze() -> Iterator[Call]:
    for shape in [WIDE, ()]:
        for dim in dims_of((*shape, 1)):
            yield call(Operand(shape), dim)
    yield call(Operand(EMPTY), 1)


_EXPANSIONS: list[tuple[Shape, Shape]] = [
    ((2, 1, 3), (2, 2, 3)),
    ((1, 3), (3, 3)),
    ((3,), (2, 3)),
    ((3, 1), (2, 3, 2)),
    (WIDE, WIDE),
    (WIDE, (1, *WIDE)),
    ((), (2, 2)),
    ((1, 3), EMPTY),
]


@view("broadcast_to expand_copy")
def _broadcast_to() -> Iterator[Call]:
    for shape, size in _EXPANSIONS:
        yield call(Operand(shape), size)


@view("expand")
def _expand() -> Iterator[Call]:
    yield from _broadcast_to()
    yield call(tensor(3, 1), -1, 2)


@view("expand_as")
def _expand_as() -> Iterator[Call]:
    for shape, size in _EXPANSIONS:
        yield call(Operand(shape), Operand(size))


@describes("sum_to_size", ARITHMETIC, INTEGERS)
def _sum_to_size() -> Iterator[Call]:
    for size, shape in _EXPANSIONS:
        yield call(Operand(shape), size)
    yield call(tensor(3, 131), (1, 131))


_REGROUPINGS: list[tuple[Shape, Shape]] = [
    (WIDE, (3, 2, 2)),
    (WIDE, (12,)),
    (WIDE, (4, 3)),
    (WIDE, WIDE),
    (CUBOID, (6, 4)),
    (CUBOID, (2, 12)),
    ((4,), (1, 4, 1)),
    ((), (1, 1)),
    ((1,), ()),
    (EMPTY, (3, 0, 2)),
]


@view("view_copy")
@view("reshape", reads_strides=True)
def _reshape() -> Iterator[Call]:
    for shape, size in [*_REGROUPINGS, (WIDE, (-1,)), (CUBOID, (4, -1))]:
        yield call(Operand(shape), size)


@view("view", reads_strides=True)
def _view() -> Iterator[Call]:
    yield from _reshape()
    yield call(Operand(WIDE), 2, -1)


@view("view_as reshape_as", reads_strides=True)
def _view_as() -> Iterator[Call]:
    for shape, size in _REGROUPINGS:
        yield call(Operand(shape), Operand(size))


@view("flatten", reads_strides=True)
def _flatten() -> Iterator[Call]:
    for shape in [WIDE, CUBOID, (4,), (), EMPTY]:
        yield call(Operand(shape))
    for span in [(1,), (0, 1), (-2, -1), (1, 1)]:
        yield call(Operand(CUBOID), *span)


@view("unflatten")
def _unflatten() -> Iterator[Call]:
    for dim, sizes in [(1, (2, 2)), (-1, (-1, 2)), (0, (1, 3)), (-2, (3, 1)), (1, (4,))]:
        yield call(Operand(WIDE), dim, sizes)
    yield from (call(tensor(6), 0, (2, 3)), call(Operand(EMPTY), 1, (3, 1)))


@view("narrow")
def _narrow() -> Iterator[Call]:
    for dim in (1, 0, -1):
        for start, length in [(1, 2), (0, 1), (2, 1), (-2, 2), (0, 3), (3, 0)]:
            yield call(Operand(WIDE), dim, start, length)
    yield from (call(Operand(CUBOID), -2, 1, 1), call(tensor(4), 0, 1, 3))
    yield call(Operand(EMPTY), 1, 1, 2)


@view("select")
def _select() -> Iterator[Call]:
    for dim, index in itertools.product(dims_of(WIDE), (1, 0, -1)):
        yield call(Operand(WIDE), dim, index)
    yield from (call(Operand(CUBOID), 1, 2), call(tensor(4), 0, 2), call(Operand(EMPTY), 1, 1))


@view("diagonal diagonal_copy")
def _diagonal() -> Iterator[Call]:
    yield call(Operand(WIDE))
    for shape, offset in itertools.product([SQUARE, WIDE, WIDE[::-1]], (0, 1, -1, 5)):
        yield call(Operand(shape), offset)
    for offset, dim1, dim2 in [(0, 0, 2), (1, 2, 1), (-1, -1, 0)]:
        yield call(Operand(CUBOID), offset, dim1, dim2)
    for offset, dims in itertools.product((1, -1), itertools.permutations(range(3), 2)):
        yield call(tensor(3, 3, 3), offset, *dims)
    yield call(Operand(EMPTY))


@view("unfold unfold_copy")
def _unfold() -> Iterator[Call]:
    # Windows that touch, overlap, leave gaps, leave a rest, and are empty.
    for dim in (1, -2):
        for size, step in [(2, 2), (2, 1), (1, 2), (3, 2), (3, 1), (0, 1)]:
            yield call(Operand(WIDE), dim, size, step)
    for size, step in itertools.product((2, 3, 5), (1, 2, 3)):
        yield call(tensor(11), 0, size, step)
    yield from (call(tensor(7), 0, 2, 3), call(tensor(), 0, 1, 1), call(Operand(EMPTY), 1, 2, 1))


@view("as_strided", reads_strides=True)
def _as_strided() -> Iterator[Call]:
    geometries: list[tuple[Any, ...]] = [
        ((2, 2), (2, 0)),
        ((2, 2), (1, 2)),
        ((2, 2), (1, 1)),
        ((2, 2), (4, 2), 1),
        ((4, 3), (1, 4)),
        ((3,), (2,), 3),
        ((), (), 3),
        ((0, 2), (1, 1)),
    ]
    yield call(Operand(WIDE), (2,), (2,))
    for geometry in geometries:
        yield call(Operand(WIDE), *geometry)


@view("split_with_sizes split_with_sizes_copy")
def _split_with_sizes() -> Iterator[Call]:
    for sizes, dim in [((1, 3), 1), ((2, 1), 0), ((2, 0, 2), -1), ((3,), -2)]:
        yield call(Operand(WIDE), sizes, dim)
    yield from (call(tensor(4), (1, 1, 2)), call(Operand(EMPTY), (1, 2), 1))


@view("chunk")
def _chunk() -> Iterator[Call]:
    for count, dim in itertools.product((2, 1, 3, 5), (1, -2)):
        yield call(Operand(WIDE), count, dim)
    yield from (call(tensor(5), 2), call(Operand(EMPTY), 2))


@view("split")
def _split() -> Iterator[Call]:
    yield from _chunk()
    yield from _split_with_sizes()


@view("unbind unbind_copy")
def _unbind() -> Iterator[Call]:
    for dim in dims_of(WIDE):
        yield call(Operand(WIDE), dim)
    yield from (call(tensor(3)), call(tensor(1, 3)), call(Operand(EMPTY), 1))
    yield call(Operand(CUBOID), 1)


view("ravel", reads_strides=True)(_whole)


@view("linalg.diagonal")
def _linalg_diagonal() -> Iterator[Call]:
    shapes = [WIDE, CUBOID, EMPTY]
    return over_shapes(shapes, offset=[DEFAULT, 1, -1, 5], dim1=[DEFAULT, 0], dim2=[DEFAULT, 1])


@view("tensor_split")
def _tensor_split() -> Iterator[Call]:
    for cuts, dim in itertools.product([3, 1, 5, (1, 3), (2, 1), (-1, 9)], (1, -2)):
        yield call(Operand(WIDE), cuts, dim)
    yield from (call(tensor(5), 2), call(Operand(EMPTY), 2))


@view("hsplit vsplit dsplit")
def _even_split() -> Iterator[Call]:
    yield from (call(tensor(2, 4, 2), cuts) for cuts in [2, 1, 3, (1,), (1, 9)])
    yield from (call(tensor(2, 4), 2), call(tensor(4), 2))


@view("atleast_1d atleast_2d atleast_3d")
def _at_least() -> Iterator[Call]:
    yield from (call(Operand(shape)) for shape in [WIDE, (), (4,), CUBOID, EMPTY])
    yield call(tensor(), tensor(3))


@view("broadcast_tensors")
def _broadcast_tensors() -> Iterator[Call]:
    groups: list[list[Shape]] = [[(2, 1), (3,)], [WIDE, WIDE], [(), WIDE], [(1, 3), EMPTY], [WIDE]]
    for shapes in groups:
        yield call(*map(Operand, shapes))


@view("meshgrid")
def _meshgrid() -> Iterator[Call]:
    groups: list[list[Shape]] = [[(2,), (3,)], [(3,)], [(2,), (), (2,)], [(0,), (2,)]]
    for indexing, shapes in itertools.product(("ij", "xy"), groups):
        yield call(*map(Operand, shapes), indexing=indexing)


# Each index into WIDE, with the shape that it selects.
_INDICES: list[tuple[Any, Shape]] = [
    (s_[1:, 1:3], (2, 2)),
    (s_[1], (4,)),
    (s_[-1, 2], ()),
    (s_[:, -1], (3,)),
    (s_[::2, 1::2], (2, 2)),
    (s_[..., -3:-1], (3, 2)),
    (s_[None, 1:, None, 0], (1, 2, 1)),
    (s_[:], WIDE),
    (s_[...], WIDE),
    (s_[2:9], (1, 4)),
    (s_[2:1], (0, 4)),
]


@view(GETITEM)
def _getitem() -> Iterator[Call]:
    for index, _ in _INDICES:
        yield call(Operand(WIDE), index)
    yield from (call(tensor(), None), call(tensor(), ()), call(Operand(CUBOID), s_[1, ..., 2]))


@view(SETITEM)
def _setitem() -> Iterator[Call]:
    for index, shape in _INDICES:
        yield call(Operand(WIDE), index, Operand(shape))
        yield call(Operand(WIDE), index, 1.5)
    for shape in [(), (2,), (2, 1), (1, 1, 2, 2)]:
        yield call(Operand(WIDE), s_[1:, 1:3], Operand(shape))
    yield call(tensor(), ..., tensor())
