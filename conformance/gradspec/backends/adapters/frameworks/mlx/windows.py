"""Convolution, pooling and resampling."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes, is_multiple, resized
from gradspec.backends.adapters.frameworks.mlx.common import channels_last


def _bare(sizes: Any) -> Any:
    """In one dimension, MLX takes only a number."""
    return sizes[0] if isinstance(sizes, list | tuple) and len(sizes) == 1 else sizes


def _pool(
    op: str, input: Operand, kernel_size: Sizes, stride: Sizes | None, padding: Sizes
) -> str | None:
    layer = f"nn.{op[:3].title()}Pool{op[-2:]}({kernel_size}, {stride or None}, {padding})"
    return channels_last(layer, input) if input.ndim == int(op[-2]) + 2 else None


def _convolution(
    op: str,
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> str | None:
    if padding == "same" or input.ndim != weight.ndim:
        return None
    options = tuple(map(_bare, (stride, 0 if padding == "valid" else padding, dilation)))
    kernel = f"mx.moveaxis({weight}, 1, -1)"
    if bias is None:
        return channels_last(f"mx.{op}", input, kernel, *options, groups)
    if groups > 1 and op == "conv3d":
        return None
    # Only the layers take a bias.
    made = f"Conv{op[-2:]}({groups}, {groups}, 1, {', '.join(map(str, options))}"
    made += f", {groups})" if groups > 1 else ")"
    return channels_last(f"nn.{made}.update(dict(weight={kernel}, bias={bias}))", input)


def _transposed_convolution(
    op: str,
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
) -> str | None:
    if input.ndim != weight.ndim:
        return None
    options = ", ".join(str(_bare(each)) for each in (stride, padding, dilation, output_padding))
    kernel = f"mx.moveaxis({weight}, 0, -1)"
    if bias is None:
        return channels_last(f"mx.{op}", input, kernel, options)
    made = f"ConvTranspose{op[-2:]}(1, 1, 1, {options})"
    return channels_last(f"nn.{made}.update(dict(weight={kernel}, bias={bias}))", input)


def _interpolate(
    input: Operand,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> str | None:
    # MLX centres the pixels of the result, where PyTorch lines them up with the first edge.
    sides = resized(input, size, scale_factor, recompute_scale_factor)
    # Its rule for the nearest pixel is one of PyTorch's when it shrinks, and the other otherwise.
    if sides is None or (mode.startswith("nearest") and not is_multiple(sides, input)):
        return None
    factors = tuple(new / old for new, old in zip(sides, input.shape[2:], strict=True))
    if tuple(map(int, np.multiply(factors, input.shape[2:]))) != sides:  # It takes only factors.
        return None
    name = next(each for each in ("nearest", "linear", "cubic") if each in mode)
    return channels_last(
        f"nn.Upsample({factors}, {name!r}, {bool(align_corners)}, {antialias})", input
    )


OPERATORS: dict[str, Spelling] = {
    "conv1d conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
    "conv_transpose1d conv_transpose2d conv_transpose3d": _transposed_convolution,
    "avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d": _pool,
    "interpolate interpolate.linear interpolate.bicubic": _interpolate,
    "upsample_nearest": lambda input, size, scale_factor: _interpolate(
        input, size, scale_factor, "nearest", None, None, False
    ),
    "upsample_bilinear": lambda input, size, scale_factor: _interpolate(
        input, size, scale_factor, "bilinear", True, None, False
    ),
}

DIFFERENCES: list[Difference] = []
