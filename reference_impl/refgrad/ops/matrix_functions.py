"""Determinants and powers of square matrices."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array, DType, int64
from ..errors import require
from ..geometry import places
from ..kernel import kernel
from ..promotion import promoted
from ..registry import LINALG, Forms, function_and_method
from ..tensors import Tensor
from .complex import joined
from .elementwise import where
from .flat import constant
from .matrices import identity, linalg, of_elimination, side_of_square
from .scans import cumprod
from .shape import cat
from .solvers import inv

_MOST_ROWS_FOR_MINORS = 16
# After this many terms, the series of `exp` has converged for a norm up to 1.
_TERMS = 18


def _is_nearly_singular(A: Tensor) -> bool:
    return bool(A.numel() and (np.linalg.cond(np.nan_to_num(A.array)) > 1e6).any())


def _cofactors(A: Tensor, determinants: Tensor) -> Any:
    """From the inverse, or from the minors where that does not exist or has lost its digits."""
    size = A.shape[-1]
    if size > _MOST_ROWS_FOR_MINORS or not _is_nearly_singular(A):
        return determinants[..., None, None] * inv.function(A).mT
    others = np.array([np.delete(np.arange(size), each) for each in range(size)])
    minors = A.take_flat(places(A.shape)[..., others[:, None, :, None], others[None, :, None, :]])
    return determinant(minors) * constant((-1.0) ** np.indices((size, size)).sum(0))


@kernel(
    derivatives={"A": lambda grad, ctx: grad[..., None, None] * _cofactors(ctx.A, ctx.result)},
    saves="A result",
    roundings=of_elimination,
)
def determinant(A: Array) -> Any:
    if not A.size:
        return np.ones(A.shape[:-2], A.dtype)
    # NumPy's goes through a logarithm, which loses digits far from 1.
    U = scipy.linalg.lu(A, p_indices=True, check_finite=False)[2]
    return np.linalg.slogdet(A)[0] * np.abs(U.diagonal(0, -2, -1)).prod(-1)


@linalg("A result")
def det(A: Tensor) -> Tensor:
    is_out_of_reach = side_of_square(A) > _MOST_ROWS_FOR_MINORS and _is_nearly_singular(A)
    require(
        not is_out_of_reach, "the reference has no large singular matrices", NotImplementedError
    )
    return determinant(A)


@kernel(
    derivatives={"A": lambda grad, ctx: grad[..., None, None] * inv.function(ctx.A).mT},
    saves="A",
    roundings=of_elimination,
)
def log_of_volume(A: Array) -> Any:
    return np.linalg.slogdet(A)[1]


@kernel(
    derivatives=log_of_volume.derivatives,
    saves="A",
    dtype=lambda args: args.A.dtype.to_complex(),
    roundings=of_elimination,
)
def complex_logarithm(A: Array) -> Any:
    sign, size = np.linalg.slogdet(A)
    return joined(size, np.angle(sign))


class SignedLogarithm(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@linalg("A result0")
def slogdet(A: Tensor) -> SignedLogarithm:
    side_of_square(A)
    if A.is_complex():
        logarithm = complex_logarithm(A)
        return SignedLogarithm((1j * logarithm.imag).exp(), logarithm.real)
    logarithm = log_of_volume(A)
    return SignedLogarithm(
        constant(np.linalg.slogdet(A.array)[0]) + 0 * logarithm.sign(), logarithm
    )


@linalg("input", Forms.CALLS, "torch")
def logdet(input: Tensor) -> Any:
    sign, logarithm = slogdet.function(input)
    if input.is_complex():
        return sign.log() + logarithm
    return where(constant(sign.array < 0), math.nan, logarithm)


@linalg("input result")
def matrix_power(input: Tensor, n: int) -> Any:
    if not n:
        return where(constant(False), input, identity(side_of_square(input)))
    side_of_square(input)
    if n < 0:
        return matrix_power.function(inv.function(input), -n)
    if n == 1:
        return input
    half = matrix_power.function(input, n // 2)
    return half @ half @ input if n % 2 else half @ half


@linalg("input", Forms.CALLS, "torch")
def matrix_exp(input: Tensor) -> Any:
    """The series of the matrix over a power of two, squared as often."""
    one = identity(side_of_square(input))
    length = np.nan_to_num(np.abs(input.array).sum(-1), posinf=0).max(initial=1)
    halvings, series = math.ceil(math.log2(length)), one
    for term in range(_TERMS, 0, -1):
        series = one + input @ series.to(input.dtype) / (term * 2.0**halvings)
    for _ in range(halvings):
        series = series @ series
    return series


def _vander_dtype(args: Arguments) -> DType:
    return promoted(args) if args.x.dtype.can_require_grad else int64


@composite("linalg", Forms.FUNCTION, "x", module=LINALG, dtype=_vander_dtype)
def vander(x: Tensor, *, N: int | None = None) -> Any:
    """The powers from 0 to `N - 1` of each element."""
    column = (x if x.ndim else x.reshape(1)).unsqueeze(-1)
    count = column.shape[-2] if N is None else N
    require(count > 1, "N must be more than 1")
    factors = [column.new_ones(column.shape), *[column] * (count - 1)]
    return cumprod.function(cat(factors, -1), -1)


function_and_method("det", det)
function_and_method("slogdet", slogdet)
function_and_method("matrix_power", matrix_power)
