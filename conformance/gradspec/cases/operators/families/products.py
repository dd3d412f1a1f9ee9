"""Calls of the matrix products."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    INTEGERS,
    Call,
    Operand,
    call,
    describes,
    mask,
    pairs,
    tensor,
)
from gradspec.cases.values.edges import ARITHMETIC, NOT_FINITE, ZEROS
from refgrad.geometry import Shape

# Libraries use plain loops for products of fewer than some hundred terms, and tiles for long sums.
_SIDES = [
    (2, 3, 4),
    (3, 3, 3),
    (1, 3, 1),
    (3, 1, 2),
    (2, 0, 3),
    (0, 2, 3),
    (9, 17, 11),
    (2, 131, 2),
]
_LENGTHS = [(2, 3), (3, 3), (1, 1), (0, 3), (2, 0), (9, 17), (2, 131)]

# The shapes of the two factors and of their product.
Product = tuple[Shape, Shape, Shape]
_MM: list[Product] = [((m, k), (k, n), (m, n)) for m, k, n in _SIDES]
_BMM: list[Product] = [
    ((batch, *left), (batch, *right), (batch, *result))
    for batch, products in [(2, _MM), (1, _MM[:1]), (0, _MM[:1])]
    for left, right, result in products
]
_MV: list[Product] = [((m, k), (k,), (m,)) for m, k in _LENGTHS]
_OUTER: list[Product] = [((m,), (n,), (m, n)) for m, n in _LENGTHS]

product = partial(describes, values=(*ARITHMETIC, *NOT_FINITE), takes=INTEGERS, is_arithmetic=True)


def _factors(products: Sequence[Product]) -> Callable[[], Iterator[Call]]:
    return lambda: (call(Operand(left), Operand(right)) for left, right, _ in products)


product("mm")(_factors(_MM))
product("bmm")(_factors(_BMM))
product("mv")(_factors(_MV))
product("outer")(_factors(_OUTER))
product("dot vdot")(_factors([((size,), (size,), ()) for size in (3, 1, 0, 131)]))


@product("matmul")
def _matmul() -> Iterator[Call]:
    yield from _factors([*_MM, _BMM[0], _MV[0]])()
    shapes: list[tuple[Shape, Shape]] = [
        ((3,), (3,)),
        ((3,), (3, 2)),
        ((3,), (2, 3, 4)),
        ((2, 3, 4), (4,)),
        ((2, 3, 4), (4, 2)),
        ((2, 3), (2, 3, 4)),
        ((2, 1, 2, 3), (2, 3, 2)),
        ((0, 2, 3), (3, 2)),
    ]
    for left, right in shapes:
        yield call(Operand(left), Operand(right))


def _blended(products: Sequence[Product]) -> Iterator[Call]:
    def make(shapes: Product, added: Callable[[Shape], Shape], **factors: Any) -> Call:
        left, right, result = shapes
        return call(Operand(added(result)), Operand(left), Operand(right), **factors)

    broadcasts: list[Callable[[Shape], Shape]] = [
        lambda shape: shape,
        lambda shape: shape[-1:],
        lambda shape: (*shape[:-1], 1),
        lambda shape: (),
    ]
    betas, alphas = [DEFAULT, 0, -2.5, 100], [DEFAULT, 0, -2, 100]
    return pairs(make, shapes=products, added=broadcasts, beta=betas, alpha=alphas)


product("addmm")(partial(_blended, _MM))
product("addmv")(partial(_blended, _MV))
product("addr")(partial(_blended, _OUTER))
product("baddbmm")(partial(_blended, _BMM))
product("addbmm")(partial(_blended, [(left, right, each[1:]) for left, right, each in _BMM]))


@product("linalg.cross")
def _cross() -> Iterator[Call]:
    for shape in [(2, 3), (3,), (3, 3), (0, 3), (43, 3)]:
        yield call(Operand(shape), Operand(shape))
    for dim in (0, 1, -2, -3):
        yield call(tensor(3, 3, 2), tensor(3, 3, 2), dim=dim)
    yield call(tensor(2, 1, 3), tensor(1, 2, 3))


@product("linear")
def _linear() -> Iterator[Call]:
    def make(batch: Shape, features: Shape, bias: Callable[[int], Shape] | None) -> Call:
        outputs, inputs = features
        operands = [tensor(*batch, inputs), tensor(outputs, inputs)]
        return call(*operands, *([Operand(bias(outputs))] if bias else []))

    yield from pairs(
        make,
        batch=[(2,), (), (3,), (2, 2), (0,), (2, 1, 2)],
        features=[(4, 3), (3, 3), (1, 1), (2, 0), (0, 2), (11, 17)],
        bias=[lambda outputs: (outputs,), None, lambda outputs: ()],
    )
    yield call(tensor(2, 3), tensor(3))


@describes("scaled_dot_product_attention", (*ZEROS, "ties", "tiny", "large"), is_arithmetic=True)
def _attention() -> Iterator[Call]:
    def make(
        batches: tuple[Shape, Shape], lengths: Shape, widths: Shape, masked: Any, scale: Any
    ) -> Call:
        (asking, asked), (queries, keys), (width, value_width) = batches, lengths, widths
        operands = [
            tensor(*asking, queries, width),
            tensor(*asked, keys, width),
            tensor(*asked, keys, value_width),
        ]
        grouped = True if asking[-1:] == (4,) else DEFAULT
        return call(*operands, **masked(asking, *lengths), scale=scale, enable_gqa=grouped)

    # Fused kernels take four dimensions, and widths that are a multiple of 8.
    return pairs(
        make,
        batches=[
            *((each, each) for each in [(1, 2), (), (2,), (2, 1), (0, 2)]),
            ((2, 2), (1, 2)),
            ((1, 4), (1, 2)),
        ],
        lengths=[(2, 3), (3, 3), (3, 2), (1, 1), (0, 3), (2, 37)],
        widths=[(4, 4), (4, 2), (1, 1), (8, 8)],
        masked=[
            lambda batch, *lengths: {},
            lambda batch, *lengths: {"is_causal": True},
            lambda batch, *lengths: {"attn_mask": mask(*lengths)},
            lambda batch, *lengths: {"attn_mask": tensor(*batch, *lengths)},
            lambda batch, *lengths: {"attn_mask": tensor(1, lengths[1])},
        ],
        scale=[DEFAULT, 0.25, 0, -1.5],
    )


@product("einsum")
def _einsum() -> Iterator[Call]:
    equations: dict[str, list[Shape]] = {
        "bij,bkj->bik": [(2, 2, 3), (2, 2, 3)],
        "ij,jk": [(2, 131), (131, 2)],
        "ij,ij->i": [(2, 3), (2, 3)],
        "ij,jk->ki": [(2, 0), (0, 3)],
        "i,j->ij": [(2,), (3,)],
        "ij,kj->": [(2, 1), (2, 3)],
        "...i,...i->...": [(2, 1, 3), (2, 3)],
        "ij,jk,kl->il": [(2, 3), (3, 2), (2, 2)],
        "iij,j->i": [(2, 2, 3), (3,)],
        ",i->i": [(), (3,)],
        "ij->ji": [(2, 3)],
        "ii->i": [(3, 3)],
        "ii": [(3, 3)],
        "...j->j": [(2, 2, 3)],
        # Without an arrow the result has the free labels by the alphabet, behind any dots.
        "kj,ji": [(2, 3), (3, 4)],
        "b...A": [(2, 3, 4)],
    }
    return (call(each, *map(Operand, shapes)) for each, shapes in equations.items())


@product("tensordot")
def _tensordot() -> Iterator[Call]:
    yield call(tensor(2, 3, 2), tensor(3, 2, 2))
    yield from (call(tensor(2, 3), tensor(3, 2), dims=each) for each in (0, 1, ([0, 1], [1, 0])))
    for dims in (([1, 0], [0, 1]), ([-1, 0], [1, 0]), ([0], [-1])):  # No size tells these apart.
        yield call(tensor(3, 3, 3), tensor(3, 3, 3), dims=dims).but(departures=2)
    yield from (call(tensor(2, size), tensor(size), dims=1) for size in (0, 131))


def _paired(*shapes: tuple[Shape, Shape]) -> Callable[[], Iterator[Call]]:
    return lambda: (call(*map(Operand, each)) for each in shapes)


_ROWS = [((2, 3), (2, 3)), ((3,), (3,)), ((2, 2, 3), (3,)), ((2, 0), (2, 0)), ((131,), (2, 131))]
product("inner")(_paired(*_ROWS, ((), (3,))))
product("kron")(_paired(((2, 3), (2, 2)), *_ROWS[:-1], ((), (3,))))


@product("linalg.vecdot", takes=())
def _vecdot() -> Iterator[Call]:
    yield from _paired(*_ROWS)()
    yield call(tensor(2, 3), tensor(2, 1), dim=0)


@product("linalg.multi_dot", values=ARITHMETIC)
def _multi_dot() -> Iterator[Call]:
    chains: list[list[Shape]] = [
        [(2, 3), (3, 4), (4, 2)], [(2, 3), (3, 2)], [(3,), (3, 3), (3,)], [(2, 0), (0, 2), (2,)],
        [(9, 2), (2, 9), (9, 1), (1, 3)],
    ]  # fmt: skip
    return (call([*map(Operand, each)]) for each in chains)


@product("bilinear", values=ARITHMETIC, takes=())
def _bilinear() -> Iterator[Call]:
    def make(batch: Shape, weight: Shape, biased: bool) -> Call:
        inputs = [tensor(*batch, size) for size in weight[1:]]
        return call(*inputs, Operand(weight), *[Operand(weight[:1])] * biased)

    weights = [(2, 3, 2), (1, 1, 1), (3, 9, 17)]
    return pairs(make, batch=[(2,), (), (2, 2), (0,)], weight=weights, biased=[False, True])
