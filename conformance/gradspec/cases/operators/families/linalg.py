"""Calls of the solvers and factorisations. A factorisation is judged by what defines it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    INTEGERS,
    Call,
    Operand,
    Structure,
    call,
    describes,
    over_shapes,
    pairs,
    tensor,
)
from gradspec.cases.operators.families.matrices import (
    DOMINANT,
    GENERAL,
    LOWER,
    PIVOTS,
    POSITIVE_DEFINITE,
    SINGULAR,
    SYMMETRIC,
    UPPER,
)
from gradspec.cases.operators.invariants import Outputs, Symbol, Tensors, function
from gradspec.cases.values.domains import Domain
from gradspec.cases.values.edges import ARITHMETIC, ZEROS
from gradspec.model.arrays import Array
from gradspec.model.program import Constant
from refgrad.geometry import Shape

_SCALED = ("tiny", "huge")
_BATCHES: list[Shape] = [(), (2,), (1,), (0,), (2, 3)]
# Libraries change their algorithm above 32 rows.
_SIZES = [3, 1, 0, 33]
_SIDES = [(3, 3), (4, 2), (2, 4), (1, 1), (3, 1), (0, 2), (2, 0), (9, 9)]
_ON, _OFF = [DEFAULT, True], [DEFAULT, False]
# For factors with ones on the diagonal, which do not scale with the rest.
_UNSCALED = Domain(-0.9, 0.9, limits=(0, 0))


def _matrices(structure: Structure, *shape: int, **traits: Any) -> Operand:
    return Operand(shape, structure=structure, **traits)


def _squares(
    structure: Structure, sizes: Sequence[int] = _SIZES, **options: Sequence[Any]
) -> Iterator[Call]:
    def make(batch: Shape, size: int, **chosen: Any) -> Call | None:
        is_small = size < 9 or len(batch) < 2
        return call(_matrices(structure, *batch, size, size), **chosen) if is_small else None

    return pairs(make, batch=_BATCHES, size=sizes, **options)


def _rectangles(**options: Sequence[Any]) -> Iterator[Call]:
    def make(batch: Shape, sides: Shape, **chosen: Any) -> Call:
        return call(_matrices(GENERAL, *batch, *sides), **chosen)

    return pairs(make, batch=_BATCHES, sides=_SIDES, **options)


def _reading_one_triangle(**options: Any) -> Call:
    return call(_matrices(DOMINANT, 3, 3, may_be_tracked=False), **options)


# Solvers.

# The batches of the matrix and of the right-hand side.
_BROADCASTS: list[tuple[Shape, Shape]] = [
    ((), ()), ((2,), (2,)), ((2,), ()), ((), (2,)), ((2, 1), (3,)), ((0,), (0,)),
]  # fmt: skip
_SYSTEMS: dict[str, Sequence[Any]] = {"batches": _BROADCASTS, "size": _SIZES, "count": [4, 1, 0, 3]}


def _right_side(batches: tuple[Shape, Shape], size: int, count: int, left: Any = True) -> Operand:
    return Operand((*batches[1], size, count) if left else (*batches[1], count, size))


@describes("linalg.solve linalg.solve_ex", ARITHMETIC)
def _solve() -> Iterator[Call]:
    def make(batches: tuple[Shape, Shape], size: int, count: int, left: Any) -> Call:
        matrix = _matrices(GENERAL, *batches[0], size, size)
        return call(matrix, _right_side(batches, size, count, left), left=left)

    yield from pairs(make, **_SYSTEMS, left=_OFF)
    for batch, right in [((), (3,)), ((2,), (3,)), ((2,), (2, 3)), ((3,), (3, 3))]:
        yield call(_matrices(GENERAL, *batch, 3, 3), Operand(right))


@describes("linalg.solve_triangular", ARITHMETIC)
def _solve_triangular() -> Iterator[Call]:
    def make(batches: tuple[Shape, Shape], size: int, count: int, **flags: Any) -> Call:
        traits = {"domain": _UNSCALED} if flags["unitriangular"] is True else {}
        matrix = _matrices(DOMINANT, *batches[0], size, size, **traits)
        return call(matrix, _right_side(batches, size, count, flags["left"]), **flags)

    yield from pairs(make, **_SYSTEMS, upper=[False, True], left=_OFF, unitriangular=_ON)


@describes("cholesky_solve", ARITHMETIC)
def _cholesky_solve() -> Iterator[Call]:
    def make(batches: tuple[Shape, Shape], size: int, count: int, upper: Any) -> Call:
        factor = _matrices(UPPER if upper is True else LOWER, *batches[0], size, size)
        return call(_right_side(batches, size, count), factor, upper=upper)

    yield from pairs(make, **_SYSTEMS, upper=_ON)


@describes("linalg.lu_solve", ARITHMETIC)
def _lu_solve() -> Iterator[Call]:
    def make(batches: tuple[Shape, Shape], size: int, count: int, **flags: Any) -> Call:
        factors = _matrices(DOMINANT, *batches[0], size, size, domain=_UNSCALED)
        pivots = _matrices(PIVOTS, *batches[0], size, dtype="int32")
        return call(factors, pivots, _right_side(batches, size, count, flags["left"]), **flags)

    yield from pairs(make, **_SYSTEMS, left=_OFF, adjoint=_ON)


def _of_lstsq(call: Call, got: Tensors) -> Outputs:
    """Which of the other results are empty depends on the device's default driver."""
    return {} if "driver" in call.kwargs else {"solved": got.solution.clone()}


@describes("linalg.lstsq", ARITHMETIC, invariants=_of_lstsq)
def _lstsq() -> Iterator[Call]:
    def make(batch: Shape, sides: Shape, columns: Shape, **options: Any) -> Call:
        matrix = _matrices(GENERAL, *batch, *sides)
        return call(matrix, Operand((*batch, sides[0], *columns)), **options)

    yield from pairs(
        make,
        batch=_BATCHES[:3],
        sides=[(4, 2), (3, 3), (2, 4), (1, 1), (13, 9)],
        columns=[(3,), (1,), ()],
        rcond=[DEFAULT, 1e-3],
        driver=[DEFAULT, "gels", "gelsy", "gelsd", "gelss"],
    )


describes("linalg.inv linalg.inv_ex", _SCALED)(lambda: _squares(GENERAL))
describes("linalg.pinv", _SCALED)(lambda: _rectangles(rtol=[DEFAULT, 1e-3], atol=[DEFAULT, 1e-3]))


def _as_tensor(*shape: int) -> Operand:
    """An invertible matrix whose rows and columns are spread over several dimensions."""

    def make(seed: str, shape: Shape) -> Array:
        side = math.isqrt(math.prod(shape))
        return GENERAL.make(seed, (side, side)).reshape(shape)

    return Operand(shape, structure=Structure(GENERAL.name, make, len(shape)))


@describes("linalg.tensorinv", _SCALED)
def _tensorinv() -> Iterator[Call]:
    yield from (
        call(_as_tensor(2, 2, 4)),
        call(_as_tensor(6, 2, 3), ind=1),
        call(_as_tensor(1, 1), 1),
    )


@describes("linalg.tensorsolve", ARITHMETIC)
def _tensorsolve() -> Iterator[Call]:
    yield call(_as_tensor(2, 2, 4), tensor(2, 2))
    yield from (call(_as_tensor(6, 2, 3), tensor(6), dims=each) for each in (DEFAULT, (2, 1)))


# Functions of a square matrix.

_SMALL = [3, 1, 0, 2, 9]
describes("linalg.slogdet", _SCALED)(lambda: _squares(GENERAL))
describes("logdet", _SCALED)(lambda: _squares(DOMINANT))
describes("linalg.matrix_power", ("large",))(
    lambda: _squares(GENERAL, _SMALL, n=[3, 0, 1, 2, 6, -1, -2])
)
describes("linalg.cond", _SCALED)(
    lambda: _squares(GENERAL, [3, 1, 9], p=[DEFAULT, -2, "fro", "nuc", 1, -math.inf])
)


@describes("linalg.det", ("large",))
def _det() -> Iterator[Call]:
    yield from _squares(GENERAL, _SMALL)
    yield from (call(_matrices(SINGULAR, *shape)) for shape in [(3, 3), (2, 2, 2)])


@describes("matrix_exp", (*ZEROS, "tiny"))
def _matrix_exp() -> Iterator[Call]:
    return over_shapes([(3, 3), (1, 1), (0, 0), (2, 2, 2), (0, 2, 2), (9, 9)])


describes("linalg.vander", (*ZEROS, "large"), INTEGERS)(
    partial(over_shapes, [(3,), (2, 3), (0,), (1,)], N=[DEFAULT, 2, 5])
)
describes("linalg.svdvals", _SCALED)(_rectangles)
describes("linalg.eigvalsh", _SCALED)(lambda: _squares(SYMMETRIC, UPLO=[DEFAULT, "U"]))


@describes("cholesky_inverse", _SCALED)
def _cholesky_inverse() -> Iterator[Call]:
    for each in _squares(LOWER, upper=_ON):
        factor = replace(each.operands[0], structure=UPPER if each.kwargs else LOWER)
        yield each.with_operands([factor])
    yield from (_reading_one_triangle(), _reading_one_triangle(upper=True))


# Products of reflectors.

_REFLECTORS = [(4, 3, 3), (3, 3, 3), (4, 3, 2), (3, 2, 0), (1, 1, 1), (3, 0, 0), (9, 9, 9)]
# PyTorch documents that it has no gradient where tau * |v|^2 is 1. These keep it above 1.5.
_VECTORS, _TAU = Domain(-0.45, 0.45), Domain(1.5, 1.9)


def _reflectors(batch: Shape, sides: Shape) -> tuple[Operand, Operand]:
    rows, columns, count = sides
    return Operand((*batch, rows, columns), _VECTORS), Operand((*batch, count), _TAU)


@describes("linalg.householder_product", ARITHMETIC[:-1])
def _householder_product() -> Iterator[Call]:
    def make(batch: Shape, sides: Shape) -> Call:
        return call(*_reflectors(batch, sides))

    yield from pairs(make, batch=_BATCHES, sides=_REFLECTORS)


@describes("ormqr", ARITHMETIC[:-1])
def _ormqr() -> Iterator[Call]:
    def make(batch: Shape, sides: Shape, count: int, **flags: Any) -> Call:
        other = _right_side(((), batch), sides[0], count, flags["left"])
        return call(*_reflectors(batch, sides), other, **flags)

    sides = [each for each in _REFLECTORS if each[1] == each[2]]
    yield from pairs(make, batch=_BATCHES, sides=sides, count=[2, 1, 0], left=_OFF, transpose=_ON)


# Factorisations.


@describes("linalg.cholesky linalg.cholesky_ex", _SCALED)
def _cholesky() -> Iterator[Call]:
    yield from _squares(POSITIVE_DEFINITE, upper=_ON)
    yield from (_reading_one_triangle(), _reading_one_triangle(upper=True))


def _of_pstrf(call: Call, got: Tensors) -> Outputs:
    def factor() -> Symbol:
        return got.part0 if call.kwargs["upper"] else got.part0.mT

    pivots = got.part1.to(Constant("int64"))
    permuted = got.x.index_select(0, pivots).index_select(1, pivots)
    return {"residual": factor().mT @ factor() - permuted, "below": factor().tril(-1)}


@describes("pstrf", _SCALED, invariants=_of_pstrf)
def _pstrf() -> Iterator[Call]:
    for size, upper in [(3, True), (3, False), (1, True)]:
        yield call(_matrices(POSITIVE_DEFINITE, size, size, may_be_tracked=False), upper=upper)


def _of_eigh(call: Call, got: Tensors) -> Outputs:
    values, vectors = got.eigenvalues, got.eigenvectors
    return {
        "values": values.clone(),
        "rebuilt": vectors * values.unsqueeze(-2) @ got.adjoint(vectors),
        "squares": got.squares(vectors),
    }


@describes("linalg.eigh", _SCALED, invariants=_of_eigh)
def _eigh() -> Iterator[Call]:
    yield from _squares(SYMMETRIC, UPLO=[DEFAULT, "U"])
    yield from (_reading_one_triangle(UPLO=each) for each in "LU")


def _of_eig(call: Call, got: Tensors) -> Outputs:
    if got.is_complex or call.operands[0].may_be_tracked:
        # Neither the order of the pairs nor a vector's phase changes these.
        vectors, adjoint = got.eigenvectors, function("adjoint", got.eigenvectors)
        scaled = vectors * got.eigenvalues.unsqueeze(-2)
        return {
            "rebuilt": scaled @ function("linalg.inv", vectors),
            "projections": vectors @ adjoint,
            "weighted_projections": scaled @ adjoint,
        }
    a, b = (function(part, got.eigenvalues).unsqueeze(-2) for part in ("real", "imag"))
    p, q = (function(part, got.eigenvectors) for part in ("real", "imag"))
    return {
        "real_parts": a.sort(-1).values,
        "imaginary_parts": b.sort(-1).values,
        "real_residual": got.x @ p - (p * a - q * b),
        "imaginary_residual": got.x @ q - (p * b + q * a),
        "lengths": (p * p + q * q).sum(-2),
    }


@describes("linalg.eig", _SCALED, invariants=_of_eig)
def _eig() -> Iterator[Call]:
    for each in _squares(GENERAL):
        yield each.with_operands([replace(each.operands[0], may_be_tracked=False)])
    yield from _squares(GENERAL._replace(name="tracked"), [3, 1, 9])


def _rank(call: Call) -> int:
    return min(call.operands[0].shape[-2:])


def _of_svd(call: Call, got: Tensors) -> Outputs:
    left, right = got.U[..., : _rank(call)], got.Vh[..., : _rank(call), :]
    return {
        "values": got.S.clone(),
        "rebuilt": left * got.S.unsqueeze(-2) @ right,
        "left_squares": got.squares(left),
        "right_squares": got.squares(right),
        "left_identity": (got.adjoint(got.U) @ got.U).detach(),
        "right_identity": (got.Vh @ got.adjoint(got.Vh)).detach(),
    }


describes("linalg.svd", _SCALED, invariants=_of_svd)(lambda: _rectangles(full_matrices=_OFF))


def _of_qr(call: Call, got: Tensors) -> Outputs:
    of_r = {"squares": got.squares(got.R), "gram": got.adjoint(got.R) @ got.R}
    if call.kwargs.get("mode") == "r":
        return of_r
    return of_r | {"rebuilt": got.Q @ got.R, "identity": (got.adjoint(got.Q) @ got.Q).detach()}


@describes("linalg.qr", _SCALED, invariants=_of_qr)
def _qr() -> Iterator[Call]:
    return _rectangles(mode=[DEFAULT, "complete", "r"])


def _of_geqrf(call: Call, got: Tensors) -> Outputs:
    r = got.a.triu()[..., : _rank(call), :]
    return {
        "squares": got.squares(r),
        "rebuilt": function("linalg.householder_product", got.a[..., : _rank(call)], got.tau) @ r,
    }


describes("geqrf", _SCALED, invariants=_of_geqrf)(_rectangles)


def _of_lu_factor(call: Call, got: Tensors) -> Outputs:
    """Whatever the pivots, L @ U holds the rows of the input, and solving undoes the input."""
    if call.kwargs.get("pivot") is False:
        return {}
    (height, width), rank = call.operands[0].shape[-2:], _rank(call)
    ones = got.LU.new_ones((height, rank)).tril().triu()
    rows = (got.LU[..., :rank].tril(-1) + ones) @ got.LU[..., :rank, :].triu()
    outputs = {"gram": rows.mT @ rows, "sums": rows.sum(-2)}
    if height == width:
        outputs["identity"] = function("linalg.lu_solve", got.LU, got.pivots, got.x)
    return outputs


@describes("linalg.lu_factor linalg.lu_factor_ex", _SCALED, invariants=_of_lu_factor)
def _lu_factor() -> Iterator[Call]:
    yield from _rectangles()
    yield call(_matrices(DOMINANT, 3, 3), pivot=False)


def _of_lu(call: Call, got: Tensors) -> Outputs:
    return {"rebuilt": got.P @ got.L @ got.U, "above": got.L.triu(), "below": got.U.tril(-1)}


describes("linalg.lu", _SCALED, invariants=_of_lu)(_rectangles)


@describes("lu_unpack", ARITHMETIC)
def _lu_unpack() -> Iterator[Call]:
    def make(batch: Shape, sides: Shape, **options: Any) -> Call:
        pivots = _matrices(PIVOTS, *batch, min(sides), dtype="int32")
        return call(Operand((*batch, *sides)), pivots, **options)

    return pairs(make, batch=_BATCHES[:2], sides=_SIDES[:4], unpack_data=_OFF, unpack_pivots=_OFF)
