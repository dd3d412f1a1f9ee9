"""Activations and normalisations."""

from __future__ import annotations

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.mlx.common import channels_last, loaded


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
    if (weight is None) != (bias is None) or (training and running_mean is not None):
        return None
    made = f"BatchNorm({input.shape[1]}, {eps}, {momentum}, {weight is not None}, {not training})"
    state = {"running_mean": running_mean, "running_var": running_var}
    layer = loaded(made, weight=weight, bias=bias, **state)
    return channels_last(f"{layer}.train({training})", input)


def _prelu(input: Operand, weight: Operand) -> str:
    if input.ndim < 2:
        return f"nn.prelu({input}, {weight}{'' if input.ndim else '.squeeze()'})"
    return channels_last("nn.prelu", input, weight)


def _prelu_as_a_sum(input: Operand, weight: Operand) -> str:
    slopes = f"{weight}.reshape({(-1,) + (1,) * (input.ndim - 2) if input.ndim else ()})"
    return f"{input}.clamp(min=0) + {slopes} * {input}.clamp(max=0)"


OPERATORS: dict[str, Spelling] = {
    "relu silu softplus": "nn.{op}({input})",
    "logsigmoid": "nn.log_sigmoid({input})",
    "elu": "nn.elu({input}, {alpha})",
    "leaky_relu": "nn.leaky_relu({input}, {negative_slope})",
    "prelu": _prelu,
    "gelu": lambda input, approximate: {
        "none": f"nn.gelu({input})",
        "tanh": f"nn.gelu_approx({input})",
    }.get(approximate),
    "glu": "nn.glu({input}, {dim})",
    "hardtanh": "nn.hard_tanh({input}, {min_val}, {max_val})",
    "hardshrink": "nn.hard_shrink({input}, {lambd})",
    "softshrink": "nn.softshrink({input}, {lambd})",
    "softmax": lambda input, dim: None if dim is None else f"mx.softmax({input}, {dim})",
    "log_softmax": lambda input, dim: None if dim is None else f"nn.log_softmax({input}, {dim})",
    "dropout": "nn.Dropout({p}).train({training})({input})",
    "layer_norm": lambda input, normalized_shape, weight, bias, eps: (
        f"mx.fast.layer_norm({input}, {weight}, {bias}, {eps})"
        if tuple(normalized_shape) == input.shape[-1:]
        else None
    ),
    "batch_norm": _batch_norm,
}

DIFFERENCES: list[Difference] = [
    Difference(
        "leaky_relu",
        "leaky_relu is the larger of x and slope * x",
        lambda input, negative_slope: (
            negative_slope > 1 or (negative_slope == 0 and np.isinf(input.values).any())
        ),
        gives="scaled = {input} * {negative_slope}; {input}.where({input} >= scaled, scaled)",
    ),
    Difference(
        "prelu",
        "prelu adds weight * min(0, x), so a weight that is not finite spoils a positive x",
        lambda weight: not np.isfinite(weight.values).all(),
        gives=_prelu_as_a_sum,
    ),
    Difference(
        "softplus",
        "softplus has no threshold above which it is x",
        # Further up, no dtype can tell the two apart.
        lambda input: ((input.values > 20) & (input.values < 40)).any(),
        gives="torch.nn.functional.softplus({input}, threshold=40)",
    ),
]
