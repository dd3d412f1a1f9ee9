"""Activations and normalisations."""

from __future__ import annotations

from collections.abc import Sequence

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling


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


OPERATORS: dict[str, Spelling] = {
    "relu sigmoid logsigmoid silu": "{input}.{op}()",
    "hardtanh": "{input}.hardtanh({min_val}, {max_val})",
    "leaky_relu": "{input}.leaky_relu({negative_slope})",
    "elu": "{input}.elu({alpha})",
    "gelu": "{input}.gelu({approximate})",
    "softplus": _softplus,
    "softmax log_softmax": lambda op, input, dim, dtype: (
        None if dim is None else f"{input}.{op}({dim}, {dtype})"
    ),
    "dropout": lambda input, p, training: f"{_in_mode('Tensor.dropout', training)}({input}, {p})",
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
}

DIFFERENCES: list[Difference] = []
