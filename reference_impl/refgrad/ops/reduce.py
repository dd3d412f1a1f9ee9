"""Operators that combine elements along dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array, DType, Number
from ..errors import require
from ..geometry import Shape, places, require_expandable, wrap_dim, wrap_dims
from ..kernel import Kernel, kernel
from ..promotion import (
    floating_or_given,
    only_floating,
    summed,
)
from ..registry import Forms
from ..tensors import Tensor
from .elementwise import where
from .flat import constant
from .shape import cat
from .spectral import singular_values

Dims = int | Sequence[int] | None


def axes_of(dim: Dims, shape: Shape) -> Shape:
    """No dimension, as `None` or as an empty list, means all of them."""
    named = () if dim is None else wrap_dims(dim, len(shape))
    return named if named and shape else tuple(range(len(shape)))


def _count(dim: Dims, shape: Shape) -> int:
    return math.prod(shape[axis] for axis in axes_of(dim, shape))


def _kept(dim: Dims, shape: Shape) -> list[int]:
    axes = axes_of(dim, shape)
    return [1 if axis in axes else size for axis, size in enumerate(shape)]


def _spread(grad: Tensor, dim: Dims, input_shape: Shape) -> Tensor:
    """Hands each element the gradient of the result that it went into."""
    return grad.reshape(_kept(dim, input_shape)).expand(input_shape)


# Sums and products.


@kernel(
    "reduce",
    Forms.CALLS | Forms.OUT,
    derivatives={"input": lambda grad, ctx: _spread(grad, ctx.dim, ctx.shapes["input"])},
    dtype=summed,
)
def sum(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Any:
    return input.sum(axes_of(dim, input.shape), input.dtype, keepdims=keepdim)


def _spread_evenly(grad: Tensor, dim: Dims, input_shape: Shape) -> Tensor:
    return _spread(grad, dim, input_shape) / _count(dim, input_shape)


@kernel(
    "reduce",
    Forms.CALLS | Forms.OUT,
    derivatives={"input": lambda grad, ctx: _spread_evenly(grad, ctx.dim, ctx.shapes["input"])},
    dtype=floating_or_given,
)
def mean(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Any:
    return np.sum(input, axes_of(dim, input.shape), keepdims=keepdim) / _count(dim, input.shape)


@composite("reduce", Forms.METHOD, spreads_sizes=True, aliases=True, inlined=True)
def sum_to_size(input: Tensor, size: Sequence[int]) -> Tensor:
    """Undoes broadcasting from `size`."""
    require_expandable(tuple(size), input.shape)
    padded = (1,) * (input.ndim - len(size)) + tuple(size)
    if tuple(size) == input.shape:
        return input
    return sum(input, [axis for axis, small in enumerate(padded) if small == 1]).reshape(size)


@kernel(
    "reduce",
    Forms.ALL,
    derivatives={"input": lambda grad, ctx: grad.flip(ctx.dim).cumsum(ctx.dim).flip(ctx.dim)},
    dtype=summed,
)
def cumsum(input: Array, dim: int, *, dtype: DType | None = None) -> Any:
    return np.cumsum(input, wrap_dim(dim, input.ndim)).reshape(input.shape)


@composite("reduce", Forms.CALLS, dtype=summed)
def trace(input: Tensor) -> Tensor:
    require(input.ndim == 2, f"trace takes a matrix, not a tensor of rank {input.ndim}")
    return input.diagonal().sum()


@composite("reduce", saves="input result", dtype=summed)
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Multiplies in pairs and never divides, so zeros need no special case (KINK-7)."""
    factors = input.reshape(input.numel()) if dim is None or not input.ndim else input
    factors = factors.movedim(dim or 0, 0)
    while len(factors) != 1:
        half = (len(factors) + 1) // 2 or 1
        padded = cat([factors, factors.new_ones(2 * half - len(factors), *factors.shape[1:])])
        factors = padded[:half] * padded[half:]
    return factors.reshape(_kept(dim, input.shape)) if keepdim else factors[0]


# Selections that return no index share the gradient among ties (KINK-3).


def _share_among_ties(grad: Tensor, ctx: Arguments) -> Tensor:
    input, result, dim = ctx.input, ctx.result, ctx.dim
    wins = input.eq(_spread(result, dim, input.shape))
    return where(wins, _spread(grad, dim, input.shape) / sum(wins, dim, True), 0)


def selection(family: str | None, forms: Forms) -> Callable[[Callable[..., Any]], Kernel]:
    def decorate(select: Callable[..., Any]) -> Kernel:
        def is_tied(args: Arguments) -> Any:
            wins = args.input == select(args.input, args.dim, True)
            return wins.sum(axes_of(args.dim, wins.shape)) != 1

        return kernel(
            family,
            forms,
            derivatives={"input": _share_among_ties},
            saves="input result",
            kink=is_tied,
            exact=True,
        )(select)

    return decorate


def _filled_axes(dim: Dims, shape: Shape) -> Shape:
    require(_count(dim, shape), "there is no element to select", IndexError)
    return axes_of(dim, shape)


@selection("reduce", Forms.CALLS | Forms.OUT)
def amax(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return np.max(input, _filled_axes(dim, input.shape), keepdims=keepdim)


@selection("reduce", Forms.CALLS | Forms.OUT)
def amin(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return np.min(input, _filled_axes(dim, input.shape), keepdims=keepdim)


# Norms.


def _vector_norm(input: Tensor, p: float, dim: Dims, keepdim: bool) -> Tensor:
    if p == 0:
        return sum(input.clone().ne_(0), dim, keepdim)
    if math.isinf(p):
        return (amax if p > 0 else amin)(input.abs(), dim, keepdim)
    if p == 1:
        return sum(input.abs(), dim, keepdim)
    if p % 2 == 0 and p > 0:  # Smooth where an element is zero, which `abs` is not.
        total = sum(input**p, dim, keepdim)
    else:
        zeros = input.eq(0)
        powers = where(zeros, 0 if p > 0 else math.inf, where(zeros, 1, input.abs()) ** p)
        total = sum(powers, dim, keepdim)
    vanishes = total.eq(0 if p > 0 else math.inf)  # KINK-1
    return where(vanishes, 0, where(vanishes, 1, total) ** (1 / p))


@composite("reduce", saves="input result", dtype=floating_or_given)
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
        return total.reshape(_kept(axes, input.shape)) if keepdim else total
    require(p == "fro" or not isinstance(p, str), f"there is no norm {p!r}")
    return _vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim)


@composite("reduce", Forms.CALLS, "input other result", dtype=only_floating)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return _vector_norm(input - other, p, None, False)


@composite("reduce", order=0, dtype=only_floating)
def histc(input: Tensor, bins: int = 100, min: Number = 0, max: Number = 0) -> Tensor:
    values = input.detach().reshape(input.numel())
    low, high = float(min), float(max)
    if low == high and len(values):
        low, high = float(values.amin()), float(values.amax())
    low, high = (low - 1, high + 1) if low == high else (low, high)
    require(bins > 0, "there must be at least one bin")
    require(-math.inf < low < high < math.inf, f"cannot divide [{low}, {high}] into bins")
    inside = values.take_flat(places(values.shape)[(values.ge(low) & values.le(high)).array])
    chosen = np.clip(((inside - low) * bins / (high - low)).array, 0, bins - 1).astype(int)
    return constant(np.bincount(chosen, minlength=bins).astype(float))
