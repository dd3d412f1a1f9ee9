"""Convolution is a matrix product with the input's windows. Its transpose adds windows up."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..composite import composite
from ..dtypes import Array
from ..errors import require
from ..geometry import Shape
from ..registry import FUNCTIONAL, Forms, add_row
from ..tensors import Tensor
from .windows import (
    Sizes,
    in_every_plane,
    per_dimension,
    sliding,
    spatial_shape,
    window_indices,
)


def _columns(shape: Shape, groups: int, *per_dim: Sequence[int]) -> Array:
    """For each sample and group, a column of flat indices for each window, across its channels."""
    coordinates = [sliding(*each) for each in zip(*per_dim, strict=True)]
    rank = len(coordinates)
    indices = window_indices(coordinates, shape[-rank:])
    indices = indices.reshape(-1, indices.shape[-1]).T
    taps, windows = indices.shape
    grouped = (*shape[: -rank - 1], groups, shape[-rank - 1] // groups * taps, windows)
    return in_every_plane(indices, shape, rank).reshape(grouped)


def _grouped(weight: Tensor, groups: int, rank: int) -> Tensor:
    require(weight.ndim == rank + 2 and weight.numel(), f"expected a weight of rank {rank + 2}")
    require(groups > 0 and len(weight) % groups == 0, f"the weight has no {groups} groups")
    return weight.reshape(groups, len(weight) // groups, -1)


def _with_bias(result: Tensor, bias: Tensor | None, rank: int) -> Tensor:
    if bias is None:
        return result
    require(bias.shape == (result.shape[-rank - 1],), "expected one bias for each channel")
    return result + bias.reshape(-1, *[1] * rank)


def _declare_for_rank(rank: int) -> None:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        spatial, matrices = spatial_shape(input, rank), _grouped(weight, groups, rank)
        require(input.shape[-rank - 1] == weight.shape[1] * groups, "the channels do not match")
        steps = per_dimension(stride, rank, 1, "stride")
        gaps, kernel = per_dimension(dilation, rank, 1, "dilation"), weight.shape[2:]
        reach = np.subtract(kernel, 1) * gaps
        if isinstance(padding, str):
            same = padding == "same" and max(steps) == 1
            require(same or padding == "valid", f"cannot pad {padding!r} with stride {stride}")
            added = reach * same
        else:
            added = np.multiply(per_dimension(padding, rank, 0, "padding"), 2)
        counts = ((added + spatial - reach - 1) // steps + 1).tolist()
        columns = _columns(input.shape, groups, counts, kernel, steps, (added // 2).tolist(), gaps)
        result = matrices @ input.take_flat(columns)
        return _with_bias(
            result.reshape(*input.shape[: -rank - 1], len(weight), *counts), bias, rank
        )

    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        counts, matrices = spatial_shape(input, rank), _grouped(weight, groups, rank)
        require(input.shape[-rank - 1] == len(weight), "the channels do not match")
        steps = per_dimension(stride, rank, 1, "stride")
        gaps, kernel = per_dimension(dilation, rank, 1, "dilation"), weight.shape[2:]
        pads = per_dimension(padding, rank, 0, "padding")
        extra = per_dimension(output_padding, rank, 0, "output_padding")
        require(np.all(extra < np.maximum(steps, gaps)), "output_padding is too large")
        reach = np.subtract(counts, 1) * steps + np.subtract(kernel, 1) * gaps
        spatial = (reach + 1 - np.multiply(pads, 2) + extra).tolist()
        require(min(spatial) > 0, "the padding leaves nothing of the result")
        batch = input.shape[: -rank - 1]
        shape = (*batch, weight.shape[1] * groups, *spatial)
        rows = input.reshape(*batch, groups, len(weight) // groups, math.prod(counts))
        columns = _columns(shape, groups, counts, kernel, steps, pads, gaps)
        return _with_bias((matrices.mT @ rows).add_at_flat(columns, shape), bias, rank)

    for function in (conv, conv_transpose):
        function.__name__ += f"{rank}d"
        composite("conv", Forms.FUNCTION, "input weight", module=FUNCTIONAL)(function)
    add_row(f"conv{rank}d.dilated")


_declare_for_rank(2)
_declare_for_rank(3)
add_row("conv2d.depthwise")
