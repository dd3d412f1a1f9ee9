"""Operators that combine elements along dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array, DType, widest
from ..errors import require
from ..geometry import Shape, require_expandable, wrap_dims
from ..kernel import Kernel, kernel
from ..promotion import (
    floating,
    floating_or_given,
    summed,
)
from ..registry import Forms
from ..tensors import Tensor
from .elementwise import where, zero
from .flat import constant
from .shape import cat

Dims = int | Sequence[int] | None


def axes_of(dim: Dims, shape: Shape) -> Shape:
    """No dimension, as `None` or as an empty list, means all of them."""
    named = () if dim is None else wrap_dims(dim, len(shape))
    return named if named and shape else tuple(range(len(shape)))


def count_of(dim: Dims, shape: Shape) -> int:
    return math.prod(shape[axis] for axis in axes_of(dim, shape))


def kept(dim: Dims, shape: Shape) -> list[int]:
    axes = axes_of(dim, shape)
    return [1 if axis in axes else size for axis, size in enumerate(shape)]


def _spread(grad: Tensor, dim: Dims, input_shape: Shape) -> Tensor:
    """Hands each element the gradient of the result that it went into."""
    return grad.reshape(kept(dim, input_shape)).expand(input_shape)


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
    count = count_of(dim, input_shape)
    # Half precision would round such a count, or make it infinite.
    return _spread(grad.to(widest(grad.dtype)) if count > 256 else grad, dim, input_shape) / count


@kernel(
    "reduce",
    Forms.CALLS | Forms.OUT,
    derivatives={"input": lambda grad, ctx: _spread_evenly(grad, ctx.dim, ctx.shapes["input"])},
    dtype=floating_or_given,
)
def mean(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Any:
    return np.sum(input, axes_of(dim, input.shape), keepdims=keepdim) / count_of(dim, input.shape)


@composite("reduce", Forms.METHOD, spreads_sizes=True, aliases=True, inlined=True)
def sum_to_size(input: Tensor, size: Sequence[int]) -> Tensor:
    """Undoes broadcasting from `size`."""
    require_expandable(tuple(size), input.shape)
    padded = (1,) * (input.ndim - len(size)) + tuple(size)
    if tuple(size) == input.shape:
        return input
    return sum(input, [axis for axis, small in enumerate(padded) if small == 1]).reshape(size)


def without_nan(input: Tensor) -> Tensor:
    return where(constant(input.array != input.array), 0, input)


@composite("reduce", saves="input", dtype=summed)
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return sum(without_nan(input), dim, keepdim)


@composite("reduce", saves="input", dtype=floating_or_given)
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    counts = sum(constant(input.array == input.array), dim, keepdim)
    return sum(without_nan(input), dim, keepdim) / counts


@composite("reduce", saves="input result", dtype=floating)
def logsumexp(input: Tensor, dim: int | Sequence[int], keepdim: bool = False) -> Tensor:
    largest = np.max(input.array.real, axes_of(dim, input.shape), keepdims=True, initial=-np.inf)
    shift = constant(np.where(np.isfinite(largest), largest, 0))
    logarithm = sum((input - shift).exp(), dim, keepdim).log()
    return logarithm + shift.reshape(logarithm.shape)


truth = kernel("reduce", Forms.CALLS | Forms.OUT, derivatives={"input": zero}, order=0, exact=True)


@truth
def all(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return np.all(input, axes_of(dim, input.shape), keepdims=keepdim)


@truth
def any(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return np.any(input, axes_of(dim, input.shape), keepdims=keepdim)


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
    return factors.reshape(kept(dim, input.shape)) if keepdim else factors[0]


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
    require(count_of(dim, shape), "there is no element to select", IndexError)
    return axes_of(dim, shape)


@selection("reduce", Forms.CALLS | Forms.OUT)
def amax(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return np.max(input, _filled_axes(dim, input.shape), keepdims=keepdim)


@selection("reduce", Forms.CALLS | Forms.OUT)
def amin(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return np.min(input, _filled_axes(dim, input.shape), keepdims=keepdim)


class Extremes(NamedTuple):
    min: Tensor
    max: Tensor


@composite("reduce", saves="input result0 result1")
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Extremes:
    return Extremes(amin(input, dim, keepdim), amax(input, dim, keepdim))
