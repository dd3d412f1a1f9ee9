"""Activations and normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import rms_eps


def _softplus(input: Operand, beta: float, threshold: float) -> str | None:
    # There is no threshold. Beyond 40 it makes no difference in any dtype.
    scaled = input.values.astype(float) * beta
    return None if ((threshold < scaled) & (scaled < 40)).any() else f"{input}.softplus({beta})"


def _in_mode(function: str, training: bool) -> str:
    return f"Context(TRAINING=1)({function})" if training else function


def _batch_norm(
    input: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None,
    bias: Operand | None,
    training: bool,
    momentum: float,
    eps: float,
) -> str | None:
    if training and (running_mean or running_var):
        return None  # It would write to them.
    state = f"weight={weight}, bias={bias}"
    if not training:
        state += f", running_mean={running_mean}, running_var={running_var}"
    layer = f"nn.BatchNorm({input.shape[1]}, {eps}, track_running_stats={not training})"
    return f"loaded({layer}, {state})({input})"


def _layer_norm(
    input: Operand,
    normalized_shape: Sequence[int],
    weight: Operand | None,
    bias: Operand | None,
    eps: float,
) -> str | None:
    if (weight is None) != (bias is None):
        return None
    layer = f"nn.LayerNorm({tuple(normalized_shape)}, {eps})"
    return f"loaded({layer}, weight={weight}, bias={bias})({input})"


def _prelu(input: Operand, weight: Operand) -> str:
    shape = (-1,) + (1,) * (input.ndim - 2) if input.ndim else ()
    return f"{input}.leaky_relu({weight}.reshape({shape}))"


def _rms_norm(
    input: Operand, normalized_shape: Sequence[int], weight: Operand | None, eps: float | None
) -> str | None:
    if tuple(normalized_shape) != input.shape[-1:]:
        return None
    return f"loaded(nn.RMSNorm({input.shape[-1]}, {rms_eps(input, eps)}), weight={weight})({input})"


def _affine(layer: str, input: Operand, weight: Operand | None, bias: Operand | None) -> str | None:
    """A layer has both parameters, or neither."""
    if (weight is None) != (bias is None):
        return None
    return f"loaded(nn.{layer}, weight={weight}, bias={bias})({input})"


OPERATORS: dict[str, Spelling] = {
    "relu sigmoid logsigmoid silu": "{input}.{op}()",
    "hardtanh": "{input}.hardtanh({min_val}, {max_val})",
    "leaky_relu": "{input}.leaky_relu({negative_slope})",
    "elu": "{input}.elu({alpha})",
    "gelu": "{input}.gelu({approximate})",
    "relu6 hardsigmoid hardswish softsign mish": "{input}.{op}()",
    # Its defaults are these constants, cut to five decimals.
    "selu": "{input}.selu(1.6732632423543772, 1.0507009873554805)",
    "celu": "{input}.celu({alpha})",
    "prelu": _prelu,
    "softplus": _softplus,
    "softmax log_softmax softmin": lambda op, input, dim, dtype: (
        None if dim is None else f"{input}.{op}({dim}, {dtype})"
    ),
    "dropout": lambda input, p, training: f"{_in_mode('Tensor.dropout', training)}({input}, {p})",
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": lambda input, num_groups, weight, bias, eps: _affine(
        f"GroupNorm({num_groups}, {input.shape[1]}, {eps})", input, weight, bias
    ),
    "instance_norm": lambda input, weight, bias, eps: _affine(
        f"InstanceNorm({input.shape[1]}, {eps})", input, weight, bias
    ),
    # It takes a root by the power, which gives no greatest size.
    "normalize": lambda input, p, dim, eps: (
        f"{input}.normalize({p}, {dim}, {eps})" if math.isfinite(p) else None
    ),
}

DIFFERENCES: list[Difference] = []
