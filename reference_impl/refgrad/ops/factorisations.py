"""Triangular factorisations. LU and QR follow LAPACK's steps, which autograd differentiates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy

from ..arguments import Arguments
from ..composite import Indices
from ..dtypes import Array
from ..errors import LinAlgError, require
from ..geometry import places
from ..kernel import kernel
from ..refusals import without_derivative
from ..registry import Forms, also_named
from ..tensors import Tensor
from ..watching import report
from .complex import squared_size
from .elementwise import where
from .flat import constant
from .matrices import identity, lapack, linalg, of_elimination, side_of_square, sides, symmetrised
from .shape import cat
from .solvers import OF_TORCH, singular_is_undefined, solved, unswapped, with_info
from .spectral import completed


def _cholesky_by_input(grad: Tensor, result: Tensor) -> Tensor:
    """Symmetric, although forward reads one triangle (KINK-9)."""
    projected = result.mH @ grad
    halved = projected.tril() + projected.tril(-1)
    return symmetrised(solved(result.mH, solved(result.mH, halved).mH)) / 2


@kernel(
    derivatives={"A": lambda grad, ctx: _cholesky_by_input(grad, ctx.result)},
    saves="result",
    is_holomorphic=False,
)
def lower_factor(A: Array) -> Any:
    return lapack(np.linalg.cholesky, A)


@linalg("result")
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    side_of_square(A)
    return lower_factor(A.mH).mH if upper else lower_factor(A)


class Cholesky(NamedTuple):
    L: Tensor
    info: Tensor


@linalg("result0")
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> Cholesky:
    return Cholesky(*with_info(cholesky, input, upper=upper, check_errors=check_errors))


@linalg(forms=Forms.FUNCTION, module="torch", order=0)
def pstrf(input: Tensor, upper: bool = True) -> tuple[Tensor, Tensor]:
    """Pivoted Cholesky of a semidefinite matrix: `input[pivots][:, pivots]` is `u.T @ u`."""
    side_of_square(input)
    require(input.ndim == 2, "pstrf takes one matrix")
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(input.array if upper else input.array.T)
    factor = np.triu(factor) * (np.arange(len(factor)) < rank)[:, None]
    return constant(factor if upper else factor.T), constant(np.int32(pivots) - 1)


class LuFactors(NamedTuple):
    LU: Tensor
    pivots: Tensor


def _eliminated(A: Array, *, pivot: bool) -> tuple[Array, Array, Array]:
    """Gaussian elimination: L and U in one matrix, the row swapped in at each step, the order."""
    A, order = A.copy(), np.broadcast_to(np.arange(A.shape[-2]), A.shape[:-1])
    row, pivots = np.arange(A.shape[-2]), np.zeros((*A.shape[:-2], min(A.shape[-2:])), np.int32)
    for k in range(pivots.shape[-1]):
        column = A[..., k:, k]  # LAPACK takes the size of a complex number for |re| + |im|.
        pivots[..., k] = k + (np.abs(column.real) + np.abs(column.imag)).argmax(-1) * pivot
        largest = pivots[..., k, None]
        swap = np.where(row == k, largest, np.where(row == largest, k, row))
        A, order = np.take_along_axis(A, swap[..., None], -2), np.take_along_axis(order, swap, -1)
        require(A[..., k, k].all(), "the matrix is singular", LinAlgError)
        A[..., k + 1 :, k] /= A[..., k, k, None]
        A[..., k + 1 :, k + 1 :] -= A[..., k + 1 :, k, None] * A[..., k, None, k + 1 :]
    return A, pivots, order


def _triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    return packed.tril(-1) + identity(packed.shape[-1]), packed.triu()


def _lu_by_input(grad: Tensor, ctx: Arguments) -> Tensor:
    L, U = _triangles(ctx.result)
    inside = (L.mT @ grad.tril(-1)).tril(-1) + (grad.triu() @ U.mT).triu()
    return solved(U, solved(L.mT, inside).mT).mT


@kernel(derivatives={"A": _lu_by_input}, saves="result", roundings=of_elimination)
def square_lu(A: Array) -> Any:
    return _eliminated(A, pivot=False)[0]


@linalg("result0 result1")
def lu_factor(A: Tensor, *, pivot: bool = True) -> LuFactors:
    rows, columns = sides(A)
    _, pivots, order = _eliminated(A.array, pivot=pivot)
    A, size = (
        A.take_flat(np.take_along_axis(places(A.shape), order[..., None], -2)),
        min(rows, columns),
    )
    packed = square_lu(A[..., :size, :size])
    if rows > columns:
        packed = cat([packed, solved(packed.triu().mT, A[..., size:, :].mT).mT], -2)
    if rows < columns:
        packed = cat([packed, solved(_triangles(packed)[0], A[..., size:])], -1)
    return LuFactors(packed, constant(pivots + 1))


class CheckedLuFactors(NamedTuple):
    LU: Tensor
    pivots: Tensor
    info: Tensor


@linalg("result0 result1")
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> CheckedLuFactors:
    return CheckedLuFactors(*with_info(lu_factor, A, pivot=pivot, check_errors=check_errors))


class Plu(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


@linalg(module="torch")
def lu_unpack(
    LU_data: Tensor, LU_pivots: Indices, unpack_data: bool = True, unpack_pivots: bool = True
) -> Plu:
    """What is not unpacked is empty."""
    rows, columns = sides(LU_data)
    size, P = min(rows, columns), LU_data.new_zeros(0)
    if unpack_pivots:
        if LU_pivots.shape[:-1] != LU_data.shape[:-2]:
            report("UNDEF-7")
        require(LU_pivots.shape == (*LU_data.shape[:-2], size), "expected one pivot for each step")
        identities = np.tile(np.eye(rows, dtype=LU_data.dtype.numpy), (*LU_data.shape[:-2], 1, 1))
        P = constant(unswapped(identities, LU_pivots))
    L, U = LU_data[..., :size].tril(-1) + identity(rows, size), LU_data[..., :size, :].triu()
    return Plu(P, L, U) if unpack_data else Plu(P, L.flatten()[:0], U.flatten()[:0])


@linalg("result0 result1 result2")
def lu(A: Tensor, *, pivot: bool = True) -> Any:
    with singular_is_undefined():
        return lu_unpack.function(*lu_factor.function(A, pivot=pivot), unpack_pivots=pivot)


# A reflector is `I - tau * v @ v.H`, where v is 1 on the diagonal, and below it a column of A.


def _reflected(other: Tensor, A: Tensor, tau: Tensor, order: range) -> Tensor:
    fits = tau.ndim == A.ndim - 1 and tau.shape[:-1] == A.shape[:-2] and len(order) <= min(sides(A))
    require(fits, f"tau of shape {list(tau.shape)} does not fit shape {list(A.shape)}")
    vectors = A.tril(-1) + identity(*sides(A))
    # Keeps the result a function of all three where there is no reflector.
    other = other + (vectors[..., :0] * tau[..., None, :0]).sum(-1, True)
    for k in order:
        vector = vectors[..., k, None]
        other = other - vector * tau[..., k, None, None] @ (vector.mH @ other)
    return other


def _count(tau: Tensor) -> int:
    return tau.shape[-1] if tau.ndim else 0


@linalg("A tau result")
def householder_product(A: Tensor, tau: Tensor) -> Tensor:
    rows, columns = sides(A)
    require(rows >= columns, "the matrices cannot be wide")
    return _reflected(identity(rows, columns), A, tau, range(_count(tau))[::-1])


@linalg("input tau other result", **OF_TORCH)
def ormqr(
    input: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    fits = sides(input)[0] == sides(other)[0 if left else 1]
    require(fits and input.shape[:-2] == other.shape[:-2], "the matrices cannot be multiplied")
    require(_count(tau) == min(sides(input)), "expected a factor in tau for each reflector")
    order = range(_count(tau))[:: 1 if left == transpose else -1]
    tau = tau.conj() if left == transpose else tau
    if left:
        return _reflected(other, input, tau, order)
    return _reflected(other.mH, input, tau, order).mH


also_named("ormqr", input2="tau", input3="other")


class Reflectors(NamedTuple):
    a: Tensor
    tau: Tensor


@linalg(order=0, **OF_TORCH)
def geqrf(input: Tensor) -> Reflectors:
    A, (rows, columns) = input, sides(input)
    row, column = np.arange(rows)[:, None], np.arange(columns)
    taus = [A.sum(-1)[..., :0]]
    for k in range(min(rows, columns)):
        head, tail = A[..., k, k, None, None], where(constant(row > k), A[..., k, None], 0)
        # The reflection that moves the head furthest, or none if the tail is zero already.
        needed = tail.array.any(-2, keepdims=True) | (head.array.imag != 0)
        squared = where(constant(needed), squared_size(head) + squared_size(tail).sum(-2, True), 1)
        image = squared.sqrt() * constant(np.where(head.array.real < 0, 1.0, -1.0))
        tau = where(constant(needed), 1 - head / image, 0)
        vector = tail / (head - image) + constant(row == k)
        A = where(constant(column >= k), A - vector * tau.conj() @ (vector.mH @ A), A)
        A = where(constant((row > k) & (column == k)), vector, A)
        taus.append(tau[..., 0])
    return Reflectors(A, cat(taus, -1))


class QrFactors(NamedTuple):
    Q: Tensor
    R: Tensor


def _parted(stacked: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    return stacked[..., :rows, :], stacked[..., rows:, :]


def _qr_by_input(grad: Tensor, ctx: Arguments) -> Tensor:
    (Q, R), (by_Q, by_R) = (_parted(e, ctx.shapes["A"][-2]) for e in (ctx.result, grad))
    turning = R @ by_R.triu().mH - by_Q.mH @ Q
    mirrored = symmetrised(turning.tril() + turning.tril(-1))
    return solved(R.triu(), (by_Q + Q @ mirrored).mH).mH


@kernel(derivatives={"A": _qr_by_input}, saves="result", is_holomorphic=False)
def stacked_qr(A: Array) -> Any:
    """For a matrix that is not wide."""
    return np.concatenate(np.linalg.qr(A), -2)


@linalg("result0 result1")
def qr(A: Tensor, mode: str = "reduced") -> QrFactors:
    require(mode in ("reduced", "complete", "r"), f"there is no mode {mode!r}")
    rows, columns = sides(A)
    Q, R = _parted(stacked_qr(A[..., :rows]), rows)
    if rows < columns:
        R = cat([R, Q.mH @ A[..., rows:]], -1)
    if mode == "r":
        return QrFactors(A.new_zeros(0), without_derivative(R, "qr"))
    if mode == "reduced" or rows <= columns:
        return QrFactors(Q, R)
    R = cat([R, R.new_zeros(*R.shape[:-2], rows - columns, columns)], -2)
    return QrFactors(without_derivative(completed(Q), "qr"), without_derivative(R, "qr"))
