"""Convolution, pooling and resampling."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes, per_dim


def _convolution(
    op: str,
    input: Operand,
    weight: Operand,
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
        f"rhs_dilation={per_dim(dilation, rank)}, feature_group_count={groups})"
    )


def _transposed_convolution(
    op: str,
    input: Operand,
    weight: Operand,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
) -> str | None:
    rank = int(op[-2])
    if input.ndim != rank + 2:  # It needs a batch.
        return None
    pads = zip(per_dim(padding, rank), per_dim(output_padding, rank), strict=True)
    layouts = tuple(each + "DHW"[-rank:] for each in ("NC", "OI", "NC"))
    return (
        f"jax.lax.conv_transpose({input}, {weight}, {per_dim(stride, rank)}, "
        f"{[(pad, pad - extra) for pad, extra in pads]}, {per_dim(dilation, rank)}, {layouts}, "
        "transpose_kernel=True, use_consistent_padding=True)"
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


OPERATORS: dict[str, Spelling] = {
    "conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
    "conv_transpose2d conv_transpose3d": _transposed_convolution,
    "max_pool2d max_pool3d": _max_pool,
}

DIFFERENCES: list[Difference] = []
