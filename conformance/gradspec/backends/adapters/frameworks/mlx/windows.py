"""Convolution, pooling and resampling."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes
from gradspec.backends.adapters.frameworks.mlx.common import channels_last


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
    options = (stride, 0 if padding == "valid" else padding, dilation)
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
    options = f"{stride}, {padding}, {dilation}, {output_padding}"
    kernel = f"mx.moveaxis({weight}, 0, -1)"
    if bias is None:
        return channels_last(f"mx.{op}", input, kernel, options)
    made = f"ConvTranspose{op[-2:]}(1, 1, 1, {options})"
    return channels_last(f"nn.{made}.update(dict(weight={kernel}, bias={bias}))", input)


OPERATORS: dict[str, Spelling] = {
    "conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
    "conv_transpose2d conv_transpose3d": _transposed_convolution,
    "avg_pool2d avg_pool3d max_pool2d max_pool3d": _pool,
}

DIFFERENCES: list[Difference] = []
