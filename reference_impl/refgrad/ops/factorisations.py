"""Triangular factorisations. LU and QR follow LAPACK's steps, which autograd differentiates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy

from ..dtypes import Array
from ..errors import LinAlgError, require
from ..geometry import places
from ..kernel import kernel
from ..refusals import without_derivative
from ..registry import Forms, also_named
from ..tensors import Tensor
from .elementwise import where
from .flat import constant
from .matrices import identity, lapack, linalg, side_of_square, sides, symmetrised
from .shape import cat
from .solvers import OF_TORCH, solved


def _cholesky_by_input(grad: Tensor, result: Tensor) -> Tensor:
    """Symmetric, although forward reads one triangle (KINK-9)."""
    projected = result.mT @ grad
    halved = projected.tril() + projected.tril(-1)
    return symmetrised(solved(result.mT, solved(result.mT, halved).mT)) / 2


@kernel(derivatives={"A": lambda grad, ctx: _cholesky_by_input(grad, ctx.result)}, saves="result")
def lower_factor(A: Array) -> Any:
    return lapack(np.linalg.cholesky, A)


@linalg("result")
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    side_of_square(A)
    return lower_factor(A.mT).mT if upper else lower_factor(A)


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


@linalg("result0 result1")
def lu_factor(A: Tensor, *, pivot: bool = True) -> LuFactors:
    rows, columns = sides(A)
    row, column = np.arange(rows)[:, None], np.arange(columns)
    pivots = np.zeros((*A.shape[:-2], min(rows, columns)), np.int32)
    for k in range(pivots.shape[-1]):
        pivots[..., k] = k + np.abs(A.array[..., k:, k]).argmax(-1) * pivot
        largest = pivots[..., k, None, None]
        order = np.where(row == k, largest, np.where(row == largest, k, row))
        A = A.take_flat(np.take_along_axis(places(A.shape), order, -2))
        require(A.array[..., k, k].all(), "the matrix is singular", LinAlgError)
        multipliers = where(constant(row > k), A[..., k, None] / A[..., k, k, None, None], 0)
        eliminated = A - multipliers * where(constant(column > k), A[..., k, None, :], 0)
        A = where(constant((row > k) & (column == k)), multipliers, eliminated)
    return LuFactors(A, constant(pivots + 1))


# A reflector is `I - tau * v @ v.T`, where v is 1 on the diagonal, and below it a column of A.


def _reflected(other: Tensor, A: Tensor, tau: Tensor, order: range) -> Tensor:
    fits = tau.ndim == A.ndim - 1 and tau.shape[:-1] == A.shape[:-2] and len(order) <= min(sides(A))
    require(fits, f"tau of shape {list(tau.shape)} does not fit shape {list(A.shape)}")
    vectors = A.tril(-1) + identity(*sides(A))
    # Keeps the result a function of all three where there is no reflector.
    other = other + (vectors[..., :0] * tau[..., None, :0]).sum(-1, True)
    for k in order:
        vector = vectors[..., k, None]
        other = other - vector * tau[..., k, None, None] @ (vector.mT @ other)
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
    return (
        _reflected(other, input, tau, order) if left else _reflected(other.mT, input, tau, order).mT
    )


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
        needed = tail.array.any(-2, keepdims=True)
        squared = where(constant(needed), head * head + (tail * tail).sum(-2, True), 1)
        image = squared.sqrt() * constant(np.where(head.array < 0, 1.0, -1.0))
        tau = where(constant(needed), 1 - head / image, 0)
        vector = tail / (head - image) + constant(row == k)
        A = where(constant(column >= k), A - vector * tau @ (vector.mT @ A), A)
        A = where(constant((row > k) & (column == k)), vector, A)
        taus.append(tau[..., 0])
    return Reflectors(A, cat(taus, -1))


class QrFactors(NamedTuple):
    Q: Tensor
    R: Tensor


@linalg("result0 result1")
def qr(A: Tensor, mode: str = "reduced") -> QrFactors:
    require(mode in ("reduced", "complete", "r"), f"there is no mode {mode!r}")
    (rows, columns), (packed, tau) = sides(A), geqrf.function(A)
    kept = rows if mode == "complete" else min(rows, columns)
    R = packed.triu()[..., :kept, :]
    if mode == "r":
        return QrFactors(A.new_zeros(0), without_derivative(R, "qr"))
    Q = _reflected(identity(rows, kept), packed, tau, range(_count(tau))[::-1])
    if kept > columns:
        return QrFactors(without_derivative(Q, "qr"), without_derivative(R, "qr"))
    return QrFactors(Q, R)
