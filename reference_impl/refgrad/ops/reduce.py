"""Operators that combine elements along dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import dtypes
from ..dtypes import Array, DType
from ..errors import invalid_call
from ..geometry import Shape, wrap_dims
from ..kernel import kernel
from ..registry import Forms, composite
from ..tensors import Tensor

Dims = int | Sequence[int] | None


def _axes(dim: Dims, shape: Shape) -> Shape:
    """No dimension, as `None` or as an empty list, means all of them."""
    named = () if dim is None else wrap_dims(dim, len(shape))
    return named if named and shape else tuple(range(len(shape)))


def _count(dim: Dims, shape: Shape) -> int:
    return math.prod(shape[axis] for axis in _axes(dim, shape))


def _spread(grad: Tensor, dim: Dims, input_shape: Shape) -> Tensor:
    """Hands each element the gradient of the result that it went into."""
    axes = _axes(dim, input_shape)
    kept = [1 if axis in axes else size for axis, size in enumerate(input_shape)]
    return grad.reshape(kept).expand(input_shape)


def _sum_dtype(input: Tensor, dtype: DType | None) -> DType:
    return dtype or (input.dtype if input.dtype.is_floating_point else dtypes.int64)


@kernel("reduce", Forms.CALLS | Forms.OUT, {"input": _spread}, dtype=_sum_dtype)
def sum(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Any:
    return np.sum(input, _axes(dim, input.shape), input.dtype, keepdims=keepdim)


def _mean_dtype(input: Tensor, dtype: DType | None) -> DType:
    chosen = dtype or input.dtype
    if not chosen.is_floating_point:
        raise invalid_call(f"mean needs a floating-point dtype, not {chosen}")
    return chosen


def _spread_evenly(grad: Tensor, dim: Dims, input_shape: Shape) -> Tensor:
    return _spread(grad, dim, input_shape) / _count(dim, input_shape)


@kernel("reduce", Forms.CALLS | Forms.OUT, {"input": _spread_evenly}, dtype=_mean_dtype)
def mean(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Any:
    return np.sum(input, _axes(dim, input.shape), keepdims=keepdim) / _count(dim, input.shape)


@composite("reduce", Forms.METHOD, spreads_sizes=True, aliases=True)
def sum_to_size(input: Tensor, size: Sequence[int]) -> Tensor:
    """Undoes broadcasting from `size`."""
    padded = (1,) * (input.ndim - len(size)) + tuple(size)
    if len(padded) > input.ndim or any(
        small not in (1, large) for small, large in zip(padded, input.shape, strict=True)
    ):
        raise invalid_call(f"shape {list(size)} cannot be expanded to {list(input.shape)}")
    if tuple(size) == input.shape:
        return input
    summed = [axis for axis, small in enumerate(padded) if small == 1]
    return sum(input, summed).reshape(size)
