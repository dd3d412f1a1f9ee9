"""Pooling: a mean or a maximum over each window, and the way back from a maximum."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..composite import Fixed, Indices, composite
from ..errors import require
from ..geometry import Shape, places
from ..operator import Operator
from ..randomness import numbers
from ..registry import FUNCTIONAL, Forms
from ..tensors import Tensor
from .flat import constant, put_flat
from .index import checked
from .ranking import take_chosen
from .shape import cat
from .spans import Span, largest_in_spans, sum_in_spans
from .windows import Sizes, per_dimension, spatial_shape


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
) -> list[Span]:
    rank, spans = len(spatial), []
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
        require(last >= 0, "the window is larger than the padded input")
        starts = np.arange(last + 1) * step - pad
        spans.append(Span(size, starts, starts + gap * (kernel - 1) + 1, gap))
    return spans


def _adapted(spatial: Shape, output_size: int | Sequence[int | None]) -> list[Span]:
    counts = output_size if isinstance(output_size, Sequence) else [output_size] * len(spatial)
    require(len(counts) == len(spatial), f"output_size must be {len(spatial)} numbers")
    spans = []
    for size, count in zip(spatial, counts, strict=True):
        count = size if count is None else count
        require(count >= 0, "output_size cannot be negative")
        edges = np.arange(count + 1) * size
        spans.append(Span(size, edges[:-1] // max(count, 1), -(-edges[1:] // max(count, 1))))
    return spans


def _areas(spans: list[Span]) -> Any:
    return functools.reduce(np.multiply.outer, [each.stops - each.starts for each in spans])


def _average(input: Tensor, spans: list[Span], divisor: Any = None) -> Tensor:
    spans = [each.without_padding() for each in spans]
    return sum_in_spans(input, spans) / constant(_areas(spans) if divisor is None else divisor)


def _maximum(input: Tensor, spans: list[Span], return_indices: bool) -> Any:
    chosen, is_tied = largest_in_spans(input.array, spans)
    values, area = take_chosen(input, chosen, lambda: is_tied), math.prod(e.size for e in spans)
    return (values, constant(chosen % area)) if return_indices else values


def _declare_for_rank(rank: int) -> None:
    def adaptive_avg_pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        return _average(input, _adapted(spatial_shape(input, rank), output_size))

    def adaptive_max_pool(
        input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> Any:
        return _maximum(input, _adapted(spatial_shape(input, rank), output_size), return_indices)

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
        spans = _pooled(spatial, kernel_size, stride, padding, 1, ceil_mode)
        if divisor_override or not count_include_pad:
            return _average(input, spans, divisor_override)
        # The padding counts, but not what `ceil_mode` reaches beyond it.
        ends = np.add(spatial, padding)
        counted = [
            each._replace(stops=np.minimum(each.stops, end))
            for each, end in zip(spans, ends, strict=True)
        ]
        return _average(input, spans, _areas(counted))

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
        spans = _pooled(spatial, kernel_size, stride, padding, dilation, ceil_mode)
        return _maximum(input, spans, return_indices)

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
        pads = per_dimension(padding, rank, -sys.maxsize, "padding")  # It only gives the size.
        natural = np.subtract(spatial_shape(input, rank), 1) * steps + kernel - np.multiply(pads, 2)
        spatial = natural.tolist() if output_size is None else output_size[-rank:]
        fits = len(spatial) == rank and (abs(natural - spatial) < steps).all()
        require(fits, f"output_size {output_size} is too far from {natural}", ValueError)
        planes, area = input.shape[:-rank], math.prod(spatial)
        flat = places((*planes, *[1] * rank)) * area + checked(indices, area)
        return put_flat(input.new_zeros(*planes, *spatial), flat, input)

    for function in (adaptive_avg_pool, adaptive_max_pool, avg_pool, max_pool, max_unpool):
        function.__name__ += f"{rank}d"
    _pooling(adaptive_avg_pool)
    _pooling(adaptive_max_pool, "input result1")
    _pooling(avg_pool, forms=Forms.FUNCTION | Forms.OUT if rank > 1 else Forms.FUNCTION)
    _pooling(max_pool, "input result1")
    _pooling(max_unpool, "indices")


for _rank in (1, 2, 3):
    _declare_for_rank(_rank)


def _fractional(
    input: Tensor, rank: int, kernel_size: Sizes, output_size: Sizes, samples: Tensor
) -> tuple[Tensor, Tensor]:
    """Each plane has a number for each dimension, which shifts its evenly spread windows."""
    spatial = spatial_shape(input, rank)
    kernels = per_dimension(kernel_size, rank, 1, "kernel_size")
    counts = per_dimension(output_size, rank, 0, "output_size")
    require((np.add(kernels, counts) - 1 <= spatial).all(), "the windows do not fit the input")
    batch, channels = (1, *input.shape[:-rank])[-2:]
    fits = samples.ndim == 3 and len(samples) >= batch and samples.shape[1:] == (channels, rank)
    require(fits, "each plane needs a random number for each dimension")
    if not input.numel() or 0 in counts:
        nothing = input.flatten()[:0].reshape(*input.shape[:-rank], *counts)
        return nothing, constant(np.zeros(nothing.shape, int))
    planes, pooled = input.reshape(-1, *spatial), []
    for plane, shifts in zip(planes.unbind(0), samples.array.reshape(-1, rank), strict=False):
        spans = []
        for size, kernel, count, shift in zip(
            spatial, kernels, counts, shifts[::-1] if rank == 2 else shifts, strict=True
        ):
            starts = ((np.arange(count) + shift) * (size - kernel) / max(count - 1, 1)).astype(int)
            starts = np.append(starts[:-1] - starts[0], size - kernel)
            spans.append(Span(size, starts, starts + kernel))
        pooled.append(_maximum(plane, spans, True))
    values, indices = (
        cat(each).reshape(*input.shape[:-rank], *counts) for each in zip(*pooled, strict=True)
    )
    return values, indices


def _declare_fractional(rank: int) -> None:
    def fractional_max_pool(
        input: Tensor,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Fixed | None = None,
    ) -> Any:
        spatial = spatial_shape(input, rank)
        if (sizes := output_size) is None:
            require(output_ratio is not None, "it needs a size or a ratio", ValueError)
            sizes = (np.array(spatial) * output_ratio).astype(int).tolist()
        if _random_samples is None:
            _random_samples = constant(numbers().random((*(1, *input.shape[:-rank])[-2:], rank)))
        pooled = _fractional(input, rank, kernel_size, sizes, _random_samples)
        return pooled if return_indices else pooled[0]

    fractional_max_pool.__name__ += f"{rank}d"
    _pooling(fractional_max_pool, "input result1")


_declare_fractional(2)
_declare_fractional(3)
