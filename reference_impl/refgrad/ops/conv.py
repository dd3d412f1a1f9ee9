"""Convolution and its transpose: their arguments, and the windows that these describe."""

from __future__ import annotations

import numpy as np

from ..composite import composite
from ..errors import require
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
    add_row(f"conv{rank}d.dilated")


_declare_for_rank(2)
_declare_for_rank(3)
add_row("conv2d.depthwise")
