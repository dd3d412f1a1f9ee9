"""Convolution and its transpose: their arguments, and the windows that these describe."""

from __future__ import annotations

import math

import numpy as np

from ..composite import composite
from ..dtypes import Array
from ..errors import require
from ..geometry import NOWHERE, Shape, places
from ..registry import FUNCTIONAL, Forms, add_row
from ..tensors import Tensor
from .taps import Taps, convolve, convolve_back
from .windows import Sizes, per_dimension, spatial_shape


def _require_weight(weight: Tensor, groups: int, rank: int) -> None:
    require(weight.ndim == rank + 2 and weight.numel(), f"expected a weight of rank {rank + 2}")
    require(groups > 0 and len(weight) % groups == 0, f"the weight has no {groups} groups")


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
        spatial = spatial_shape(input, rank)
        _require_weight(weight, groups, rank)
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
        require(min(counts) > 0, "the window is larger than the padded input")
        taps = Taps(groups, spatial, counts, kernel, steps, (added // 2).tolist(), gaps)
        return _with_bias(convolve(input, weight, taps), bias, rank)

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
        counts = spatial_shape(input, rank)
        _require_weight(weight, groups, rank)
        require(input.shape[-rank - 1] == len(weight), "the channels do not match")
        steps = per_dimension(stride, rank, 1, "stride")
        gaps, kernel = per_dimension(dilation, rank, 1, "dilation"), weight.shape[2:]
        pads = per_dimension(padding, rank, 0, "padding")
        extra = per_dimension(output_padding, rank, 0, "output_padding")
        require(np.all(extra < np.maximum(steps, gaps)), "output_padding is too large")
        reach = np.subtract(counts, 1) * steps + np.subtract(kernel, 1) * gaps
        spatial = (reach + 1 - np.multiply(pads, 2) + extra).tolist()
        require(min(spatial) > 0, "the padding leaves nothing of the result")
        taps = Taps(groups, spatial, counts, kernel, steps, pads, gaps)
        return _with_bias(convolve_back(input, weight, taps), bias, rank)

    for function in (conv, conv_transpose):
        function.__name__ += f"{rank}d"
        composite("conv", Forms.FUNCTION, "input weight", module=FUNCTIONAL)(function)


for _rank in (1, 2, 3):
    _declare_for_rank(_rank)
for _row in ("conv2d.dilated", "conv3d.dilated", "conv2d.depthwise"):
    add_row(_row)


def _patches(shape: Shape, *options: Sizes) -> Array:
    """For images of this shape, the flat index of each tap of each channel in each window."""
    names = ("kernel_size", "dilation", "padding", "stride")
    sizes, gaps, pads, steps = (
        per_dimension(each, 2, int(name != "padding"), name)
        for each, name in zip(options, names, strict=True)
    )
    widths = [(0, 0)] * (len(shape) - 2) + [(each, each) for each in pads]
    padded = np.pad(places(shape), widths, constant_values=NOWHERE)
    reach = np.subtract(sizes, 1) * gaps + 1
    require((reach <= padded.shape[-2:]).all(), "the window is larger than the padded input")
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(reach), (-2, -1))
    taps = np.moveaxis(
        windows[..., :: steps[0], :: steps[1], :: gaps[0], :: gaps[1]], (-2, -1), (-4, -3)
    )
    return taps.reshape(*shape[:-3], shape[-3] * math.prod(sizes), math.prod(taps.shape[-2:]))


def _im2col(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """A column for each window."""
    spatial_shape(input, 2)
    return input.take_flat(_patches(input.shape, kernel_size, dilation, padding, stride))


_im2col.__name__ = "unfold.im2col"
composite("conv", Forms.FUNCTION, module=FUNCTIONAL)(_im2col)


@composite("conv", Forms.FUNCTION, module=FUNCTIONAL)
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Adds each column into its window."""
    spatial_shape(input, 1)
    channels = input.shape[-2] // math.prod(per_dimension(kernel_size, 2, 1, "kernel_size"))
    shape = (*input.shape[:-2], channels, *per_dimension(output_size, 2, 1, "output_size"))
    flat = _patches(shape, kernel_size, dilation, padding, stride)
    require(flat.shape == input.shape, f"expected columns of shape {list(flat.shape)}")
    return input.add_at_flat(flat, shape)
