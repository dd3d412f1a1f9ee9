"""Eigenvalues and singular values. A primitive stacks its factors, so that it has one result."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..arguments import Arguments
from ..dtypes import Array
from ..errors import require
from ..kernel import kernel
from ..tensors import Tensor
from .elementwise import where
from .flat import constant
from .matrices import identity, lapack, linalg, side_of_square, sides, symmetrised
from .shape import cat
from .solvers import solved


def _over(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Leaves out the terms at repeated values, where vectors have no derivative (UNDEF-6)."""
    absent = constant(denominator.array == 0)
    return where(absent, 0, numerator / where(absent, 1, denominator))


def _gaps(row: Tensor) -> Tensor:
    """The difference of every two values. The oracle's noise must not part a value from itself."""
    return where(constant(row.array == row.mT.array), 0, row - row.mT)


def _repeats(values: Array) -> Any:
    return np.diff(values, axis=-1) == 0


def _eigh_by_input(grad: Tensor, result: Tensor) -> Tensor:
    values, vectors = result[..., :1, :], result[..., 1:, :]
    turning = _over(vectors.mH @ grad[..., 1:, :], _gaps(values.real))
    stretching = identity(values.shape[-1]) * grad[..., :1, :]
    return symmetrised(vectors @ (turning + stretching) @ vectors.mH)  # KINK-9


@kernel(
    derivatives={"A": lambda grad, ctx: _eigh_by_input(grad, ctx.result)},
    saves="result",
    kink=lambda args: _repeats(np.linalg.eigvalsh(args.A)),
    is_holomorphic=False,
)
def stacked_eigh(A: Array) -> Any:
    values, vectors = lapack(np.linalg.eigh, A)
    return np.concatenate([values[..., None, :], vectors], -2)


class Eigen(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _sweep_back(grad: Tensor, ctx: Arguments) -> Tensor:
    return _sweep(grad, ctx.number)


@kernel(derivatives={"A": _sweep_back})
def _sweep(A: Array, number: int) -> Any:
    return A


def _swept(A: Tensor) -> Tensor:
    """LAPACK sweeps the matrix for each eigenvalue, and the oracle must see each sweep round it."""
    for number in range(A.shape[-1]):
        A = _sweep(A, number)
    return A


@linalg("result0 result1")
def eigh(A: Tensor, UPLO: str = "L") -> Eigen:
    side_of_square(A)
    require(UPLO.upper() in ("L", "U"), f"UPLO is 'L' or 'U', not {UPLO!r}")
    stacked = stacked_eigh(_swept(A if UPLO.upper() == "L" else A.mH))
    return Eigen(stacked[..., 0, :].real, stacked[..., 1:, :])


@linalg("result")
def eigvalsh(A: Tensor, UPLO: str = "L") -> Any:
    return eigh.function(A, UPLO).eigenvalues


def _eig_by_input(grad: Tensor, result: Tensor) -> Tensor:
    """Each vector keeps its length, and nothing may depend on its phase (CPLX-10)."""
    values, vectors = result[..., :1, :], result[..., 1:, :]
    projected, diagonal = vectors.mH @ grad[..., 1:, :], identity(values.shape[-1])
    along = (projected * diagonal).real.sum(-2, True)
    turning = _over(projected - vectors.mH @ vectors * along, _gaps(values).conj())
    return solved(vectors.mH, (turning + diagonal * grad[..., :1, :]) @ vectors.mH)


@kernel(
    derivatives={"A": lambda grad, ctx: _eig_by_input(grad, ctx.result)},
    saves="result",
    dtype=lambda args: args.A.dtype.to_complex(),
    kink=lambda args: _repeats(np.sort(np.linalg.eigvals(args.A))),
    is_holomorphic=False,
)
def stacked_eig(A: Array) -> Any:
    values, vectors = lapack(np.linalg.eig, A if A.imag.any() else A.real)
    return np.concatenate([values[..., None, :], vectors], -2).astype(complex)


@linalg("result0 result1")
def eig(A: Tensor) -> Eigen:
    side_of_square(A)
    stacked = stacked_eig(_swept(A))
    return Eigen(stacked[..., 0, :], stacked[..., 1:, :])


def _unstacked(stacked: Tensor, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    return stacked[..., :rows, :], stacked[..., rows : rows + 1, :], stacked[..., rows + 1 :, :]


def _svd_by_input(grad: Tensor, result: Tensor, A_shape: tuple[int, ...]) -> Tensor:
    U, S, V = _unstacked(result, A_shape[-2])
    by_U, by_S, by_V = _unstacked(grad, A_shape[-2])
    S, left, right = S.real, U.mH @ by_U, V.mH @ by_V
    turning = _over((left - left.mH) * S + S.mT * (right - right.mH), _gaps(S * S))
    if U.is_complex():  # The phases of a left and a right vector can move against each other.
        by_S = by_S.real + 0.5j * _over((left - right).imag.diagonal(0, -2, -1).unsqueeze(-2), S)
    inside = U @ (turning + identity(S.shape[-1]) * by_S) @ V.mH
    # The factor of the longer side can also move out of the space that it spans.
    return inside + _over(by_U - U @ left, S) @ V.mH + U @ _over(by_V - V @ right, S).mH


def _is_degenerate(args: Arguments) -> Any:
    singular = np.linalg.svd(args.A, compute_uv=False)
    return _repeats(singular).any() or not singular.all()


@kernel(
    derivatives={"A": lambda grad, ctx: _svd_by_input(grad, ctx.result, ctx.shapes["A"])},
    saves="result",
    kink=_is_degenerate,
    is_holomorphic=False,
)
def stacked_svd(A: Array) -> Any:
    U, S, Vh = lapack(np.linalg.svd, A, full_matrices=False)
    return np.concatenate([U, S[..., None, :], Vh.swapaxes(-1, -2).conj()], -2)


def singular_values(A: Tensor) -> Tensor:
    return stacked_svd(A)[..., sides(A)[0], :].real


def completed(vectors: Tensor) -> Tensor:
    """Adds columns until the basis is whole. They are arbitrary, and get no gradient."""
    basis = np.linalg.qr(vectors.array, mode="complete")[0]
    return cat([vectors, constant(basis[..., vectors.shape[-1] :])], -1)


class Singular(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


@linalg("result0 result1 result2")
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> Singular:
    rows, _ = sides(A)
    U, S, V = _unstacked(stacked_svd(A), rows)
    U, V = (completed(U), completed(V)) if full_matrices else (U, V)
    return Singular(U, S.squeeze(-2).real, V.mH)


@linalg("result")
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    sides(A)
    return singular_values(A)
