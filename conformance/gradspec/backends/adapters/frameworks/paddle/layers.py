"""Activations and normalisations."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling


def _batch_norm(
    input: Operand,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> str | None:
    if running_mean is None or running_var is None:
        return None
    operands = f"{input}, {running_mean}, {running_var}, {weight}, {bias}"
    # Paddle's momentum is the share of the old value.
    return f"F.batch_norm({operands}, {training}, {1.0 - momentum}, {eps})"


def _with_biased_variance(call: str, input: Operand, running_var: Operand, momentum: float) -> str:
    """PyTorch's update, less the part that Bessel's correction adds."""
    dims, count = [0, *range(2, input.ndim)], input.values.size // max(input.shape[1], 1)
    return (
        f"normalised = {call}; data = {input}.detach().double()\n"
        f"variance = ((data - data.mean({dims}, True)) ** 2).mean({dims})\n"
        f"{running_var}.data.sub_(variance * {momentum / max(count - 1, 1)})\n"
        "normalised"
    )


OPERATORS: dict[str, Spelling] = {
    "relu relu_ silu": "F.{op}({input})",
    "silu_": "F.silu({input}, inplace=True)",
    "logsigmoid": "F.log_sigmoid({input})",
    "threshold": "F.thresholded_relu({input}, {threshold}, {value})",
    "threshold_": "F.thresholded_relu_({input}, {threshold}, {value})",
    "hardtanh hardtanh_": "F.{op}({input}, {min_val}, {max_val})",
    "hardshrink softshrink": "F.{op}({input}, {lambd})",
    "leaky_relu leaky_relu_": "F.{op}({input}, {negative_slope})",
    "elu elu_": "F.{op}({input}, {alpha})",
    "prelu": "F.prelu({input}, {weight})",
    "rrelu": "F.rrelu({input}, {lower}, {upper}, {training})",
    "softplus": "F.softplus({input}, {beta}, {threshold})",
    "gelu": "F.gelu({input}, {approximate})",
    "glu": "F.glu({input}, {dim})",
    "softmax log_softmax": "F.{op}({input}, {dim}, {dtype})",
    "dropout": "F.dropout({input}, {p}, training={training})",
    "dropout_": "F.dropout({input}, {p}, training={training}, inplace=True)",
    "layer_norm": "F.layer_norm({input}, {normalized_shape}, {weight}, {bias}, {eps})",
    "batch_norm": _batch_norm,
}

DIFFERENCES: list[Difference] = [
    Difference(
        "batch_norm",
        "the running variance follows the biased variance of the batch",
        lambda input, training, momentum: training and momentum and input.values.size,
        gives=_with_biased_variance,
    ),
]
