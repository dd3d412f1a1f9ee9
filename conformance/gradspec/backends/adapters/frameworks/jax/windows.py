"""Convolution, pooling and resampling."""

from __future__ import annotations

import math
from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes, is_multiple, per_dim, resized
from gradspec.backends.adapters.frameworks.jax.common import per_channel


def _plus(bias: Operand | None, rank: int) -> str:
    return f" + {per_channel(bias, rank)}" if bias else ""


def _convolution(
    op: str,
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> str:
    rank = int(op[-2])
    sides = (
        padding.upper()
        if isinstance(padding, str)
        else [(each, each) for each in per_dim(padding, rank)]
    )
    return (
        f"jax.lax.conv_general_dilated({input}, {weight}, {per_dim(stride, rank)}, {sides!r}, "
        f"rhs_dilation={per_dim(dilation, rank)}, feature_group_count={groups})" + _plus(bias, rank)
    )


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
    rank = int(op[-2])
    if input.ndim != rank + 2:  # It needs a batch.
        return None
    if weight.ndim != rank + 2:  # It does refuse that, but by an `assert` without words.
        return None
    pads = zip(per_dim(padding, rank), per_dim(output_padding, rank), strict=True)
    layouts = tuple(each + "DHW"[-rank:] for each in ("NC", "OI", "NC"))
    return (
        f"jax.lax.conv_transpose({input}, {weight}, {per_dim(stride, rank)}, "
        f"{[(pad, pad - extra) for pad, extra in pads]}, {per_dim(dilation, rank)}, {layouts}, "
        "transpose_kernel=True, use_consistent_padding=True)" + _plus(bias, rank)
    )


def _max_pool(
    op: str,
    input: Operand,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
) -> str:
    rank = int(op[-2])
    planes = input.ndim - rank
    window, steps, gaps = (
        (1,) * planes + per_dim(each, rank)
        for each in (kernel_size, stride or kernel_size, dilation)
    )
    sides = [(each, each) for each in (0,) * planes + per_dim(padding, rank)]
    return (
        f"jax.lax.reduce_window({input}, -inf, jax.lax.max, {window}, {steps}, {sides}, "
        f"window_dilation={gaps})"
    )


def _avg_pool(
    op: str, input: Operand, kernel_size: Sizes, stride: Sizes | None, padding: Sizes
) -> str:
    rank = int(op[-2])
    planes = input.ndim - rank
    window, steps = (
        (1,) * planes + per_dim(each, rank) for each in (kernel_size, stride or kernel_size)
    )
    sides = [(each, each) for each in (0,) * planes + per_dim(padding, rank)]
    sums = f"jax.lax.reduce_window({input}, 0.0, jax.lax.add, {window}, {steps}, {sides})"
    return f"{sums} / {math.prod(window)}"


def _patches(
    input: Operand, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> str:
    window, steps, gaps = (per_dim(each, 2) for each in (kernel_size, stride, dilation))
    sides = [(each, each) for each in per_dim(padding, 2)]
    patches = (
        f"jax.lax.conv_general_dilated_patches({input}, {window}, {steps}, {sides}, None, {gaps})"
    )
    return f"jax.lax.collapse({patches}, 2)"


def _interpolate(
    input: Operand,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> str | None:
    sides = resized(input, size, scale_factor, recompute_scale_factor)
    if sides is None or align_corners:
        return None
    # JAX's are what PyTorch calls "nearest-exact", and the cubic kernel that it antialiases with.
    if (mode == "nearest" and not is_multiple(sides, input)) or (
        mode == "bicubic" and not antialias
    ):
        return None
    method = mode.removesuffix("-exact")
    return f"jax.image.resize({input}, {input.shape[:2] + sides}, {method!r}, {antialias})"


OPERATORS: dict[str, Spelling] = {
    "conv1d conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
    "conv_transpose1d conv_transpose2d conv_transpose3d": _transposed_convolution,
    "max_pool1d max_pool2d max_pool3d": _max_pool,
    "avg_pool1d avg_pool2d avg_pool3d": _avg_pool,
    "unfold.im2col": _patches,
    "interpolate interpolate.linear interpolate.bicubic": _interpolate,
    "upsample_nearest": lambda input, size, scale_factor: _interpolate(
        input, size, scale_factor, "nearest", None, None, False
    ),
}

DIFFERENCES: list[Difference] = []
