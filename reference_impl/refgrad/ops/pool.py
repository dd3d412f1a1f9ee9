"""Pooling: a mean or a maximum over each window, and the way back from a maximum."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..composite import Indices, composite
from ..dtypes import Array
from ..errors import require
from ..geometry import NOWHERE, Shape, places
from ..operator import Operator
from ..registry import FUNCTIONAL, Forms
from ..tensors import Tensor
from .flat import constant, put_flat
from .index import checked
from .ranking import take_chosen
from .windows import (
    Sizes,
    in_every_plane,
    per_dimension,
    sliding,
    spatial_shape,
    window_indices,
)


def _pooling(
    function: Callable[..., Any], saves: str = "input", forms: Forms = Forms.FUNCTION
) -> Operator[Any]:
    return composite("pool", forms, saves, module=FUNCTIONAL)(function)


def _pooled(
    spatial: Shape,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> list[Array]:
    rank, coordinates = len(spatial), []
    for size, kernel, step, pad, gap in zip(
        spatial,
        per_dimension(kernel_size, rank, 1, "kernel_size"),
        per_dimension(kernel_size if stride in (None, (), []) else stride or 0, rank, 1, "stride"),
        per_dimension(padding, rank, 0, "padding"),
        per_dimension(dilation, rank, 1, "dilation"),
        strict=True,
    ):
        require(pad <= kernel // 2, "the padding cannot be more than half of the kernel")
        slack = (size + 2 * pad - gap * (kernel - 1) - 1) / step
        # Rounding up adds no window that would start in the padding at the end.
        last = min(math.ceil(slack), (size + pad - 1) // step) if ceil_mode else math.floor(slack)
        coordinates.append(sliding(last + 1, kernel, step, pad, gap))
    return coordinates


def _adapted(spatial: Shape, output_size: int | Sequence[int | None]) -> list[Array]:
    counts = output_size if isinstance(output_size, Sequence) else [output_size] * len(spatial)
    require(len(counts) == len(spatial), f"output_size must be {len(spatial)} numbers")
    coordinates = []
    for size, count in zip(spatial, counts, strict=True):
        count = size if count is None else count
        require(count >= 0, "output_size cannot be negative")
        edges = np.arange(count + 1)[:, None] * size / max(count, 1)
        along = np.floor(edges[:-1]).astype(int) + np.arange(size)
        coordinates.append(np.where(along < edges[1:], along, NOWHERE))
    return coordinates


def _average(input: Tensor, coordinates: list[Array], divisor: Any = None) -> Tensor:
    rank = len(coordinates)
    indices = window_indices(coordinates, input.shape[-rank:])
    divisor = (indices != NOWHERE).sum(-1) if divisor is None else divisor
    return input.take_flat(in_every_plane(indices, input.shape, rank)).sum(-1) / constant(divisor)


def _maximum(input: Tensor, coordinates: list[Array], return_indices: bool) -> Any:
    rank = len(coordinates)
    flat = in_every_plane(window_indices(coordinates, input.shape[-rank:]), input.shape, rank)
    # Padding goes last, so that it loses even against -inf.
    flat = np.take_along_axis(flat, np.argsort(flat == NOWHERE, -1, kind="stable"), -1)
    rows = np.append(input.array, -np.inf)[flat]
    winners = rows.argmax(-1)[..., None]
    chosen = np.take_along_axis(flat, winners, -1)[..., 0]
    values = take_chosen(input, chosen, rows, winners)
    return (values, constant(chosen % math.prod(input.shape[-rank:]))) if return_indices else values


@_pooling
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    return _average(input, _adapted(spatial_shape(input, 2), output_size))


@functools.partial(_pooling, saves="input result1")
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    return _maximum(input, _adapted(spatial_shape(input, 2), output_size), return_indices)


def _declare_for_rank(rank: int) -> None:
    def avg_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        require(divisor_override != 0, "the divisor cannot be zero")
        spatial = spatial_shape(input, rank)
        coordinates = _pooled(spatial, kernel_size, stride, padding, 1, ceil_mode)
        if divisor_override or not count_include_pad:
            return _average(input, coordinates, divisor_override)
        # The padding counts, but not what `ceil_mode` reaches beyond it.
        ends = np.add(spatial, padding)
        counts = [(along < end).sum(-1) for along, end in zip(coordinates, ends, strict=True)]
        return _average(input, coordinates, functools.reduce(np.multiply.outer, counts))

    def max_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        spatial = spatial_shape(input, rank)
        coordinates = _pooled(spatial, kernel_size, stride, padding, dilation, ceil_mode)
        return _maximum(input, coordinates, return_indices)

    def max_unpool(
        input: Tensor,
        indices: Indices,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        require(indices.shape == input.shape, "there must be one index for each element")
        kernel = per_dimension(kernel_size, rank, 1, "kernel_size")
        steps = per_dimension(kernel if stride is None else stride, rank, 1, "stride")
        pads = per_dimension(padding, rank, 0, "padding")
        natural = np.subtract(spatial_shape(input, rank), 1) * steps + kernel - np.multiply(pads, 2)
        spatial = natural.tolist() if output_size is None else output_size[-rank:]
        fits = len(spatial) == rank and (abs(natural - spatial) < steps).all()
        require(fits, f"output_size {output_size} is too far from {natural}", ValueError)
        planes, area = input.shape[:-rank], math.prod(spatial)
        flat = places((*planes, *[1] * rank)) * area + checked(indices, area)
        return put_flat(input.new_zeros(*planes, *spatial), flat, input)

    for function in (avg_pool, max_pool, max_unpool):
        function.__name__ += f"{rank}d"
    _pooling(avg_pool, forms=Forms.FUNCTION | Forms.OUT)
    _pooling(max_pool, "input result1")
    _pooling(max_unpool, "indices")


_declare_for_rank(2)
_declare_for_rank(3)
