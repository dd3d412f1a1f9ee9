"""Linear systems. Each solver builds its matrix and hands it to one primitive."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..composite import Indices, composite, limits_of
from ..dtypes import Array
from ..errors import LinAlgError, require
from ..geometry import broadcast_shapes, integers, places
from ..kernel import kernel
from ..operator import Operator
from ..promotion import require_floating, require_identical
from ..registry import LINALG, Forms, also_named
from ..tensors import Tensor
from ..watching import report
from .complex import squared_size
from .flat import constant
from .index import checked
from .matrices import identity, lapack, linalg, of_elimination, side_of_square, sides

OF_TORCH: dict[str, Any] = {"forms": Forms.CALLS | Forms.OUT, "module": "torch"}


def _solved_by_right_side(grad: Tensor, A: Tensor) -> Tensor:
    return solved(A.mT, grad)


def _solved_by_matrix(grad: Tensor, A: Tensor, result: Tensor) -> Tensor:
    return -solved(A.mT, grad) @ result.mT


@kernel(
    derivatives={
        "A": lambda grad, ctx: _solved_by_matrix(grad, ctx.A, ctx.result),
        "B": lambda grad, ctx: _solved_by_right_side(grad, ctx.A),
    },
    saves={"A": "A result", "B": "A"},
    roundings=of_elimination,
)
def solved(A: Array, B: Array) -> Any:
    batch = broadcast_shapes(A.shape[:-2], B.shape[:-2])
    return lapack(np.linalg.solve, A, np.broadcast_to(B, batch + B.shape[-2:]))


def _solve(A: Tensor, B: Tensor, left: bool = True) -> Tensor:
    fits = side_of_square(A) == sides(B)[0 if left else 1]
    require(fits, f"shapes {list(A.shape)} and {list(B.shape)} do not make an equation")
    return solved(A, B) if left else solved(A.mT, B.mT).mT


@linalg("A result")
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        require(left, "a vector can only be solved for from the left")
        return _solve(A, B.unsqueeze(-1)).squeeze(-1)
    return _solve(A, B, left)


@linalg("result")
def inv(A: Tensor) -> Tensor:
    return _solve(A, identity(side_of_square(A)))


class Solved(NamedTuple):
    result: Tensor
    info: Tensor


class Inverted(NamedTuple):
    inverse: Tensor
    info: Tensor


@contextmanager
def singular_is_undefined() -> Iterator[None]:
    """For an operator that does not check its matrix."""
    try:
        yield
    except LinAlgError:
        report("UNDEF-7")
        raise


def with_info(
    solver: Operator[Any], A: Tensor, *args: Any, check_errors: bool, **options: Any
) -> Any:
    """The results of an `_ex` operator. Where `info` would not be zero, they have no meaning."""
    with nullcontext() if check_errors else singular_is_undefined():
        results = solver.function(A, *args, **options)
    info = constant(np.zeros(A.shape[:-2], np.int32))
    return (results, info) if isinstance(results, Tensor) else (*results, info)


@linalg("A result0")
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Solved:
    return Solved(*with_info(solve, A, B, left=left, check_errors=check_errors))


@linalg("result0")
def inv_ex(A: Tensor, *, check_errors: bool = False) -> Inverted:
    return Inverted(*with_info(inv, A, check_errors=check_errors))


def _as_square(A: Tensor, leading: int) -> Tensor:
    return A.reshape(math.prod(A.shape[:leading]), math.prod(A.shape[leading:]))


@linalg("result")
def tensorinv(input: Tensor, ind: int = 2) -> Any:
    """The first `ind` dimensions are the rows."""
    require(0 < ind <= input.ndim, f"ind cannot be {ind}")
    return inv.function(_as_square(input, ind)).reshape(input.shape[ind:] + input.shape[:ind])


@linalg("input result")
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Any:
    """The dimensions `dims` are first moved to the end."""
    A = input.movedim(dims, tuple(range(-len(integers(dims)), 0))) if dims else input
    solution = solve.function(_as_square(A, other.ndim), other.reshape(other.numel()))
    return solution.reshape(A.shape[other.ndim :])


def _triangle(A: Tensor, upper: bool, unit: bool = False) -> Tensor:
    size, skipped = side_of_square(A), int(unit)
    return (A.triu(skipped) if upper else A.tril(-skipped)) + identity(size) * skipped


@linalg("A result")
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    with singular_is_undefined():
        return _solve(_triangle(A, upper, unitriangular), B, left)


@linalg("B L result", **OF_TORCH)
def cholesky_solve(B: Tensor, L: Tensor, upper: bool = False) -> Tensor:
    lower = _triangle(L, True).mH if upper else _triangle(L, False)
    with singular_is_undefined():
        return _solve(lower.mH, _solve(lower, B))


also_named("cholesky_solve", input2="L")


@linalg("L result", **OF_TORCH)
def cholesky_inverse(L: Tensor, upper: bool = False) -> Any:
    return cholesky_solve.function(identity(side_of_square(L)), L, upper)


def unswapped(matrices: Array, pivots: Indices) -> Array:
    """Undoes the row swaps of an elimination, in place."""
    swaps = checked(pivots - 1, matrices.shape[-2])
    for *batch, row in reversed(list(np.ndindex(swaps.shape))):
        pair = [row, swaps[(*batch, row)]]
        matrices[(*batch, pair)] = matrices[(*batch, pair[::-1])]
    return matrices


@linalg("LU pivots result")
def lu_solve(
    LU: Tensor, pivots: Indices, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    side_of_square(LU)
    require(pivots.shape == LU.shape[:-1], f"expected pivots of shape {list(LU.shape[:-1])}")
    rows = unswapped(places(LU.shape), pivots)
    A = (_triangle(LU, False, True) @ _triangle(LU, True)).take_flat(rows)
    with singular_is_undefined():
        return _solve(A.mH if adjoint else A, B, left)


def _pseudo_inverse_by_input(grad: Tensor, A: Tensor, result: Tensor) -> Tensor:
    """Holds while the rank stays the same (Golub and Pereyra, 1973)."""
    rows, columns = sides(A)
    return (
        (identity(rows) - A @ result) @ grad.mH @ result @ result.mH
        + result.mH @ result @ grad.mH @ (identity(columns) - result @ A)
        - result.mH @ grad @ result.mH
    )


@kernel(
    derivatives={"A": lambda grad, ctx: _pseudo_inverse_by_input(grad, ctx.A, ctx.result)},
    saves="A result",
    # LAPACK's SVD stops once what is left is below 100 eps. The bound allows 16 for each rounding.
    roundings=lambda args: 6,
    is_holomorphic=False,
)
def pseudo_inverse(A: Array, rcond: Any) -> Any:
    """LAPACK's can be off by 50 roundings, which one step of Newton's method removes."""
    inverse = lapack(np.linalg.pinv, A, rcond)
    return inverse + (inverse - inverse @ A @ inverse)


@linalg("input result")
def pinv(
    input: Tensor,
    rcond: float | None = None,
    hermitian: bool = False,
    *,
    atol: float | None = None,
    rtol: float | None = None,
) -> Tensor:
    """Singular values up to `atol`, or `rtol` times the largest, count as zero."""
    rtol, atol = (getattr(e, "array", e) for e in (rcond if rtol is None else rtol, atol))
    if rtol is None:
        rtol = 0 if np.any(atol) else float(limits_of(input).eps) * max(sides(input))
    if hermitian:  # Only the lower triangle is read.
        side_of_square(input)
        input = input + constant(np.triu(input.mH.array - input.array, 1))
    sides(input)
    largest = np.linalg.svd(input.array, compute_uv=False).max(-1, initial=0)
    return pseudo_inverse(input, np.fmax(rtol, (0 if atol is None else atol) / largest))


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


@composite("linalg", Forms.FUNCTION | Forms.OUT, module=LINALG, saves="A B result0", inlined=True)
def lstsq(
    A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None, out: Any = None
) -> Any:
    """Singular values below `rcond` times the largest count as zero. `gels` assumes none are."""
    eps = float(ml_dtypes.finfo(require_floating(require_identical([A, B])).numpy).eps)
    if rcond is None or driver == "gels":
        rcond = eps * max(sides(A))
    return linalg_lstsq.with_out(A, B, eps if rcond < 0 else rcond, driver, out=out)


@composite(saves="A B result0")
def linalg_lstsq(A: Tensor, B: Tensor, rcond: float, driver: str | None) -> LeastSquares:
    """The drivers differ in which of the last three results they leave empty."""
    driver, (rows, columns) = (driver or "gelsy").lower(), sides(A)
    require(driver in ("gels", "gelsy", "gelsd", "gelss"), f"there is no driver {driver!r}")
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    right = B.unsqueeze(-1) if is_vector else B
    fits = 0 <= A.ndim - right.ndim <= 1 - is_vector and right.shape[-2:-1] == (rows,)
    require(fits, f"shapes {list(A.shape)} and {list(B.shape)} do not make an equation")
    A = A.expand(*broadcast_shapes(A.shape[:-2], right.shape[:-2]), rows, columns)
    solution = pseudo_inverse(A, rcond) @ right
    singular = np.linalg.svd(A.array, compute_uv=False)
    rank = (singular > rcond * singular[..., :1]).sum(-1)
    has_residuals = rows > columns and driver != "gelsy" and (rank == columns).all()
    return LeastSquares(
        solution.squeeze(-1) if is_vector else solution,
        squared_size(A @ solution - right).sum(-2)
        if has_residuals
        else solution.real.flatten()[:0],
        constant(np.zeros(0, int) if driver == "gels" else rank),
        constant(singular) if driver in ("gelsd", "gelss") else A.real.new_zeros(0),
    )
