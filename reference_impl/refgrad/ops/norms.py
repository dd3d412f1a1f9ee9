"""The lengths of vectors and matrices, and the distances between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import DType
from ..errors import require
from ..geometry import broadcast_shapes, wrap_dim, wrap_dims
from ..operator import Operator
from ..promotion import (
    floating,
    identical_floating,
    only_floating,
    require_floating,
)
from ..registry import FUNCTIONAL, LINALG, Forms
from ..tensors import Tensor
from .complex import squared_size
from .elementwise import where
from .flat import constant
from .matrices import linalg, sides
from .reduce import Dims, amax, amin, axes_of, count_of, kept, sum
from .solvers import inv
from .spectral import singular_values

WITH_OUT = Forms.FUNCTION | Forms.OUT
Order = float | str | None


def p_norm(input: Tensor, p: float, dim: Dims, keepdim: bool) -> Tensor:
    if input.is_complex():
        if p > 0 and p % 2 == 0:
            return _root(sum(squared_size(input) ** (p / 2), dim, keepdim), p)
        input = input.abs()
    if p == 0:
        return sum(input.clone().ne_(0), dim, keepdim)
    if math.isinf(p):
        return (amax if p > 0 else amin)(input.abs(), dim, keepdim)
    if p == 1:
        return sum(input.abs(), dim, keepdim)
    exponent = int(np.frexp(np.abs(input.array).max(initial=0))[1])
    if abs(exponent * p) > 900 and abs(exponent) > 1:  # The powers would leave float64's range.
        return p_norm(input / 2.0 ** (exponent - 1), p, dim, keepdim) * 2.0 ** (exponent - 1)
    if p % 2 == 0 and p > 0:  # Smooth where an element is zero, which `abs` is not.
        total = sum(input**p, dim, keepdim)
    else:
        zeros = input.eq(0)
        powers = where(zeros, 0 if p > 0 else math.inf, where(zeros, 1, input.abs()) ** p)
        total = sum(powers, dim, keepdim)
    return _root(total, p)


def _root(total: Tensor, p: float) -> Tensor:
    vanishes = total.eq(0 if p > 0 else math.inf)  # KINK-1
    return where(vanishes, 0, where(vanishes, 1, total) ** (1 / p))


def _of_the_same_kind(args: Arguments) -> DType:
    is_alike = not args.dtype or args.dtype.is_complex == args.operands[0].is_complex()
    require(is_alike, "dtype must be complex just where the input is")
    return require_floating(args.dtype or args.operands[0].dtype)


@composite("reduce", saves="input result", dtype=_of_the_same_kind)
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    if p == "nuc":
        axes = axes_of(dim, input.shape)
        require(len(axes) == 2, "the nuclear norm is taken over two dimensions")
        total = singular_values(input.movedim(axes, (-2, -1))).sum(-1)
        return total.reshape(kept(axes, input.shape)) if keepdim else total
    require(p == "fro" or not isinstance(p, str), f"there is no norm {p!r}")
    return p_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim)


@composite("reduce", Forms.CALLS, "input other result", dtype=only_floating)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return p_norm(input - other, p, None, False)


def _norm_dtype(args: Arguments) -> DType:
    own = identical_floating(args)
    require(not args.dtype or args.dtype.itemsize >= own.itemsize, "dtype cannot be narrower")
    return _of_the_same_kind(args)


def _of_linalg(operand: str) -> Callable[[Callable[..., Any]], Operator[Any]]:
    return composite("reduce", WITH_OUT, f"{operand} result", module=LINALG, dtype=_norm_dtype)


@_of_linalg("x")
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    require(count_of(dim, x.shape) or 0 <= ord < math.inf, f"no elements have no norm {ord}")
    return p_norm(x, ord, dim, keepdim)


@_of_linalg("input")
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    sides(input)
    require(len(dim) == 2, "a matrix has two dimensions")
    matrices = input.movedim(wrap_dims(dim, input.ndim), (-2, -1))
    if isinstance(ord, str):
        require(ord in ("fro", "nuc"), f"there is no norm {ord!r}")
        total = (
            singular_values(matrices).sum(-1)
            if ord == "nuc"
            else p_norm(matrices, 2, (-2, -1), False)
        )
    else:
        require(abs(ord) in (1, 2, math.inf), f"a matrix has no norm {ord}")
        lines = -2 if abs(ord) == 1 else -1
        sizes = singular_values(matrices) if abs(ord) == 2 else matrices.abs().sum(lines)
        is_empty = ord > 0 and not sizes.shape[-1]
        total = (sum if is_empty else amax if ord > 0 else amin)(sizes, -1)
    return total.reshape(kept(dim, input.shape)) if keepdim else total


def _any_norm(
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Any:
    axes = axes_of(dim, input.shape)
    if ord is None and (dim is None or len(axes) <= 2):
        return p_norm(input, 2, dim, keepdim)
    require(
        len(axes) in (1, 2) or (dim is not None and not input.ndim),
        "a norm is of vectors or of matrices",
    )
    norm_of = matrix_norm if len(axes) == 2 or isinstance(ord, str) else vector_norm
    return norm_of.function(input, ord, axes or dim, keepdim)


_any_norm.__name__ = "norm"
_of_linalg("input")(_any_norm)


@linalg("input")
def cond(input: Tensor, p: Order = None) -> Any:
    sides(input)
    if not input.numel():
        return input.real.new_zeros(input.shape[:-2])
    if p in (None, 2, -2):
        largest, least = (singular_values(input).select(-1, at) for at in (0, -1))
        return least / largest if p == -2 else largest / least
    return matrix_norm.function(input, p) * matrix_norm.function(inv.function(input), p)


# Rescaling.


@composite("norm", WITH_OUT, "input", module=FUNCTIONAL, dtype=identical_floating)
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    return input / p_norm(input, p, dim, True).clamp(min=eps)


@composite("norm", Forms.ALL, "input", dtype=identical_floating)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Shrinks each slice along `dim` whose norm is above `maxnorm`."""
    require(input.ndim > 1 and p > 0 and maxnorm >= 0, "expected slices, p > 0 and maxnorm >= 0")
    others = [each for each in range(input.ndim) if each != wrap_dim(dim, input.ndim)]
    norms = p_norm(input, p, others, True)
    return input * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)


# Between rows.


@composite("blas", Forms.FUNCTION, "result", module=FUNCTIONAL, dtype=floating)
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return p_norm(x1 - x2 + eps, p, -1, keepdim)


@composite("blas", Forms.FUNCTION, "x1 x2", module=FUNCTIONAL, dtype=only_floating)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    shape = broadcast_shapes(x1.shape, x2.shape)
    one, other = (normalize.function(each.expand(shape), 2, dim, eps) for each in (x1, x2))
    return sum(one * other, dim)


@composite("blas", Forms.FUNCTION, "x1 x2 result", order=1, dtype=identical_floating)
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    require(sides(x1)[1] == sides(x2)[1] and p >= 0, "expected rows of one length, and p >= 0")
    return _lengths(x1.unsqueeze(-2) - x2.unsqueeze(-3), p)


@composite(
    "blas", Forms.FUNCTION, "input result", module=FUNCTIONAL, order=1, dtype=identical_floating
)
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """Of each row from each later one."""
    require(input.ndim == 2 and p >= 0, "expected one matrix, and p >= 0")
    first, second = (input.index_select(0, constant(e)) for e in np.triu_indices(len(input), 1))
    return _lengths(first - second, p)


def _lengths(gaps: Tensor, p: float) -> Tensor:
    """Unlike the norm of order 0, they are NaN where a gap is."""
    lengths = p_norm(gaps, p if gaps.shape[-1] else 1, -1, False)
    return lengths if p else lengths + constant(np.where(np.isnan(gaps.array).any(-1), np.nan, 0))
