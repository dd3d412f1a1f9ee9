"""Convolution, pooling and resampling."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes, per_dim
from gradspec.backends.adapters.frameworks.paddle.common import keywords_of


def _convolution(
    op: str,
    input: Operand,
    weight: Operand,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> str | None:
    if padding == "same" and dilation != 1:
        return None  # Padding "same" resets the dilation to 1.
    options = keywords_of(stride=stride, padding=padding, dilation=dilation, groups=groups)
    return f"F.{op}({input}, {weight}, {bias}{options})"


def _avg_pool(
    op: str,
    input: Operand,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> str:
    options = keywords_of(exclusive=not count_include_pad, divisor_override=divisor_override)
    return f"F.{op}({input}, {kernel_size}, {stride}, {padding}, {ceil_mode}{options})"


def _has_window_in_padding(
    input: Operand, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool
) -> bool:
    kernels, steps, pads = map(np.array, (kernel_size, stride or kernel_size, padding))
    if any(each.ndim and each.size != input.ndim - 2 for each in (kernels, steps, pads)):
        return False
    sizes = np.array(input.shape[2:])
    last_starts = np.ceil((sizes + 2 * pads - kernels) / steps) * steps - pads
    return ceil_mode and bool((last_starts >= sizes).any())


def _interpolate(
    input: Operand,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> str:
    options = keywords_of(
        size=None if size is None else list(per_dim(size, input.ndim - 2)),
        scale_factor=scale_factor,
        mode=mode,
        align_corners=align_corners,
        recompute_scale_factor=recompute_scale_factor,
        antialias=antialias or None,
    )
    return f"F.interpolate({input}{options})"


def _fold(
    input: Operand,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes,
    padding: Sizes,
    stride: Sizes,
) -> str:
    sizes = (
        list(per_dim(each, 2)) for each in (output_size, kernel_size, stride, padding, dilation)
    )
    return f"F.fold({input}, {', '.join(map(str, sizes))})"


OPERATORS: dict[str, Spelling] = {
    "conv1d conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
    "conv_transpose1d": (
        "F.conv1d_transpose({input}, {weight}, {bias}, {stride}, {padding}, "
        "{output_padding}, groups={groups}, dilation={dilation})"
    ),
    "conv_transpose2d": (
        "F.conv2d_transpose({input}, {weight}, {bias}, {stride}, {padding}, "
        "{output_padding}, groups={groups}, dilation={dilation})"
    ),
    "conv_transpose3d": (
        "F.conv3d_transpose({input}, {weight}, {bias}, {stride}, {padding}, "
        "{output_padding}, groups={groups}, dilation={dilation})"
    ),
    "avg_pool1d": lambda input, kernel_size, stride, padding, ceil_mode, count_include_pad: (
        f"F.avg_pool1d({input}, {kernel_size}, {stride}, {padding}, "
        f"{not count_include_pad}, {ceil_mode})"
    ),
    "avg_pool2d avg_pool3d": _avg_pool,
    "max_pool1d max_pool2d max_pool3d": (
        "F.{op}({input}, {kernel_size}, {stride}, {padding}, {return_indices}, {ceil_mode})"
    ),
    "max_unpool1d max_unpool2d max_unpool3d": (
        "F.{op}({input}, {indices}, {kernel_size}, {stride}, {padding}, output_size={output_size})"
    ),
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d": "F.{op}({input}, {output_size})",
    "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d": (
        "F.{op}({input}, {output_size}, {return_indices})"
    ),
    "unfold.im2col": "compat_F.unfold({input}, {kernel_size}, {dilation}, {padding}, {stride})",
    "fold": _fold,
    "interpolate interpolate.linear interpolate.bicubic interpolate.area": _interpolate,
    "upsample_nearest": lambda input, size, scale_factor: _interpolate(
        input, size, scale_factor, "nearest", None, None, False
    ),
    "upsample_bilinear": lambda input, size, scale_factor: _interpolate(
        input, size, scale_factor, "bilinear", True, None, False
    ),
    "grid_sample": lambda input, grid, mode, padding_mode, align_corners: (
        f"F.grid_sample({input}, {grid}, {mode!r}, {padding_mode!r}, {bool(align_corners)})"
    ),
}

DIFFERENCES: list[Difference] = [
    Difference(
        "avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d",
        "`ceil_mode` adds a last window even beyond the input, where it has nothing to pool",
        _has_window_in_padding,
        undefined=True,
    ),
]
