"""Convolution, pooling and resampling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import resized
from gradspec.backends.adapters.frameworks.tinygrad.common import (
    OUT_OF_RANGE,
    is_beyond,
)


def _conv(
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> str:
    options = f"stride={stride}, dilation={dilation}, groups={groups}"
    if padding != "same":
        padding = 0 if padding == "valid" else padding
        return f"{input}.conv2d({weight}, {bias}, padding={padding}, {options})"
    # Only the layer knows this padding.
    sizes = f"{weight.shape[1] * groups}, {weight.shape[0]}, {weight.shape[2:]}"
    layer = f"nn.Conv2d({sizes}, padding='same', {options})"
    return f"loaded({layer}, weight={weight}, bias={bias})({input})"


def _conv_transpose(
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Any,
    padding: Any,
    output_padding: Any,
    groups: int,
    dilation: Any,
) -> str | None:
    if input.ndim == weight.ndim - 1 and np.any(np.array(stride) > 1):
        return None  # It needs a batch, and says so only if there is no stride.
    return (
        f"{input}.conv_transpose2d({weight}, {bias}, groups={groups}, stride={stride}, "
        f"dilation={dilation}, padding={padding}, output_padding={output_padding})"
    )


def _window(op: str, kernel_size: Any, stride: Any, padding: Any) -> str:
    """The `2d` functions serve every rank, which they read from the kernel."""
    kernel = (kernel_size,) * int(op[-2]) if isinstance(kernel_size, int) else kernel_size
    return f"{kernel}, {stride}, padding={padding}"


def _max_unpool(
    op: str,
    input: Operand,
    indices: Operand,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    output_size: Any,
) -> str | None:
    if input.ndim != int(op[-2]) + 2:
        return None  # It would take an image without a batch for a batch of lower rank.
    window = _window(op, kernel_size, stride, padding)
    return f"{input}.max_unpool2d({indices}, {window}, output_size={output_size})"


def _unpooled_sides(
    input: Operand, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> list[int]:
    pooled = np.array(input.shape[2:])
    natural = (pooled - 1) * (stride or kernel_size) + kernel_size - 2 * np.array(padding)
    return [int(each) for each in (output_size or natural)[-len(pooled) :]]


def _is_place_beyond(
    input: Operand, indices: Operand, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> bool:
    sides = _unpooled_sides(input, kernel_size, stride, padding, output_size)
    return is_beyond(indices, math.prod(sides))


def _unpooling_in_range(
    input: Operand, indices: Operand, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> str:
    sides = _unpooled_sides(input, kernel_size, stride, padding, output_size)
    hits = f"{indices}.flatten(2).unsqueeze(-1) == torch.arange({math.prod(sides)})"
    sums = f"torch.where({hits}, {input}.flatten(2).unsqueeze(-1), 0).sum(2)"
    return f"{sums}.reshape({(*input.shape[:2], *sides)})"


def _interpolate(
    input: Operand,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> str | None:
    sides = resized(input, size, scale_factor, recompute_scale_factor or align_corners)
    name = "linear" if mode.endswith("linear") else mode
    return (
        None if sides is None else f"{input}.interpolate({sides}, {name!r}, {bool(align_corners)})"
    )


OPERATORS: dict[str, Spelling] = {
    "conv1d conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _conv,
    "conv_transpose1d conv_transpose2d conv_transpose3d": _conv_transpose,
    "avg_pool1d avg_pool2d avg_pool3d": (
        lambda op, input, kernel_size, stride, padding, ceil_mode, count_include_pad: (
            f"{input}.avg_pool2d({_window(op, kernel_size, stride, padding)}, "
            f"ceil_mode={ceil_mode}, count_include_pad={count_include_pad})"
        )
    ),
    "max_pool1d max_pool2d max_pool3d": (
        lambda op, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices: (
            f"{input}.max_pool2d({_window(op, kernel_size, stride, padding)}, "
            f"dilation={dilation}, ceil_mode={ceil_mode}, return_indices={return_indices})"
        )
    ),
    "max_unpool1d max_unpool2d max_unpool3d": _max_unpool,
    "interpolate interpolate.linear": _interpolate,
    "upsample_nearest": lambda input, size, scale_factor: _interpolate(
        input, size, scale_factor, "nearest", None, None
    ),
    "upsample_bilinear": lambda input, size, scale_factor: _interpolate(
        input, size, scale_factor, "bilinear", True, None
    ),
}

DIFFERENCES: list[Difference] = [
    Difference(
        "max_unpool1d max_unpool2d max_unpool3d",
        OUT_OF_RANGE,
        _is_place_beyond,
        gives=_unpooling_in_range,
    ),
]
