"""Calls of the solvers and factorisations. A factorisation is judged by what defines it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from refgrad.geometry import Shape

from ..edges import ARITHMETIC
from ..values import Domain
from .description import DEFAULT, Call, Operand, Structure, call, describes, pairs
from .matrices import DOMINANT, GENERAL, LOWER, PIVOTS, POSITIVE_DEFINITE, SYMMETRIC, UPPER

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


@describes("linalg.solve", ARITHMETIC)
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


@describes("linalg.lstsq", ARITHMETIC)
def _lstsq() -> Iterator[Call]:
    def make(batch: Shape, sides: Shape, columns: Shape, **options: Any) -> Call:
        matrix = _matrices(GENERAL, *batch, *sides)
        made = call(matrix, Operand((*batch, sides[0], *columns)), **options)
        # Which of the other results are empty depends on the device's default driver.
        return made if "driver" in made.kwargs else made.but(reading="solved = solution.clone()")

    yield from pairs(
        make,
        batch=_BATCHES[:3],
        sides=[(4, 2), (3, 3), (2, 4), (1, 1), (13, 9)],
        columns=[(3,), (1,), ()],
        rcond=[DEFAULT, 1e-3],
        driver=[DEFAULT, "gels", "gelsy", "gelsd", "gelss"],
    )


describes("linalg.inv", _SCALED)(lambda: _squares(GENERAL))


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


@describes("linalg.cholesky", _SCALED)
def _cholesky() -> Iterator[Call]:
    yield from _squares(POSITIVE_DEFINITE, upper=_ON)
    yield from (_reading_one_triangle(), _reading_one_triangle(upper=True))


@describes("pstrf", _SCALED)
def _pstrf() -> Iterator[Call]:
    for size, upper in [(3, True), (3, False), (1, True)]:
        factor = "part0" if upper else "part0.mT"
        reading = f"""
            _pivots = part1.to(torch.int64)
            _permuted = x.index_select(0, _pivots).index_select(1, _pivots)
            residual = {factor}.mT @ {factor} - _permuted
            below = {factor}.tril(-1)
        """
        matrix = _matrices(POSITIVE_DEFINITE, size, size, may_be_tracked=False)
        yield call(matrix, upper=upper).but(reading=reading)


@describes("linalg.eigh", _SCALED)
def _eigh() -> Iterator[Call]:
    reading = """
        values = eigenvalues.clone()
        rebuilt = eigenvectors * eigenvalues.unsqueeze(-2) @ eigenvectors.mT
        squares = eigenvectors * eigenvectors
    """
    triangles = [_reading_one_triangle(UPLO=each) for each in "LU"]
    for each in [*_squares(SYMMETRIC, UPLO=[DEFAULT, "U"]), *triangles]:
        yield each.but(reading=reading)


@describes("linalg.eig", _SCALED)
def _eig() -> Iterator[Call]:
    reading = """
        _a = torch.real(eigenvalues).unsqueeze(-2)
        _b = torch.imag(eigenvalues).unsqueeze(-2)
        _p = torch.real(eigenvectors)
        _q = torch.imag(eigenvectors)
        real_parts = _a.sort(-1).values
        imaginary_parts = _b.sort(-1).values
        real_residual = x @ _p - (_p * _a - _q * _b)
        imaginary_residual = x @ _q - (_p * _b + _q * _a)
        lengths = (_p * _p + _q * _q).sum(-2)
    """
    for each in _squares(GENERAL):
        constant = replace(each.operands[0], may_be_tracked=False)
        yield each.with_operands([constant]).but(reading=reading)


@describes("linalg.svd", _SCALED)
def _svd() -> Iterator[Call]:
    for each in _rectangles(full_matrices=_OFF):
        rank = min(each.operands[0].shape[-2:])
        reading = f"""
            _left = U[..., :{rank}]
            _right = Vh[..., :{rank}, :]
            values = S.clone()
            rebuilt = _left * S.unsqueeze(-2) @ _right
            left_squares = _left * _left
            right_squares = _right * _right
            left_identity = (U.mT @ U).detach()
            right_identity = (Vh @ Vh.mT).detach()
        """
        yield each.but(reading=reading)


@describes("linalg.qr", _SCALED)
def _qr() -> Iterator[Call]:
    of_r = "squares = R * R\ngram = R.mT @ R"
    of_both = f"{of_r}\nrebuilt = Q @ R\nidentity = (Q.mT @ Q).detach()"
    for each in _rectangles(mode=[DEFAULT, "complete", "r"]):
        yield each.but(reading=of_r if each.kwargs.get("mode") == "r" else of_both)


@describes("geqrf", _SCALED)
def _geqrf() -> Iterator[Call]:
    for each in _rectangles():
        rank = min(each.operands[0].shape[-2:])
        reading = f"""
            _r = a.triu()[..., :{rank}, :]
            squares = _r * _r
            rebuilt = torch.linalg.householder_product(a[..., :{rank}], tau) @ _r
        """
        yield each.but(reading=reading)


@describes("linalg.lu_factor", _SCALED)
def _lu_factor() -> Iterator[Call]:
    for each in _rectangles():
        rows, columns = each.operands[0].shape[-2:]
        rank = min(rows, columns)
        # Whatever the pivots, L @ U holds the rows of the input, and solving undoes the input.
        reading = f"""
            _ones = LU.new_ones(({rows}, {rank})).tril().triu()
            _rows = (LU[..., :{rank}].tril(-1) + _ones) @ LU[..., :{rank}, :].triu()
            gram = _rows.mT @ _rows
            sums = _rows.sum(-2)"""
        solved = "\nidentity = torch.linalg.lu_solve(LU, pivots, x)"
        yield each.but(reading=reading + solved * (rows == columns))
    yield call(_matrices(DOMINANT, 3, 3), pivot=False)
