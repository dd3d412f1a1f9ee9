"""Activations and normalisations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import rms_eps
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


def _rms_norm(
    input: Operand, normalized_shape: Sequence[int], weight: Operand | None, eps: float | None
) -> str | None:
    is_last = tuple(normalized_shape) == input.shape[-1:]
    return f"mx.fast.rms_norm({input}, {weight}, {rms_eps(input, eps)})" if is_last else None


def _affine(made: str, input: Operand, weight: Operand | None, bias: Operand | None) -> str | None:
    """A layer has both parameters, or neither."""
    if (weight is None) != (bias is None):
        return None
    return channels_last(loaded(made, weight=weight, bias=bias), input)


def _group_norm(
    input: Operand, num_groups: int, weight: Operand | None, bias: Operand | None, eps: float
) -> str | None:
    sizes = f"{num_groups}, {input.shape[1]}"
    made = f"GroupNorm({sizes}, {eps}, {weight is not None}, pytorch_compatible=True)"
    return _affine(made, input, weight, bias)


def _instance_norm(
    input: Operand, weight: Operand | None, bias: Operand | None, eps: float
) -> str | None:
    return _affine(
        f"InstanceNorm({input.shape[1]}, {eps}, {weight is not None})", input, weight, bias
    )


def _recurrent(
    op: str,
    input: Operand,
    hx: Any,
    params: Sequence[Operand],
    has_biases: bool,
    num_layers: int,
    dropout: float,  # It and `train` act only between layers.
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> str | None:
    if num_layers != 1 or bidirectional or len(params) != 2 + 2 * has_biases:
        return None
    size, weights = params[1].shape[1], {"Wx": str(params[0]), "Wh": str(params[1])}
    # MLX has one bias wherever PyTorch adds two.
    if has_biases and op == "lstm":
        weights["bias"] = f"{params[2]} + {params[3]}"
    elif has_biases:
        weights["b"] = f"{params[2]} + mx.pad({params[3]}[:{-size}], (0, {size}))"
        weights["bhn"] = f"{params[3]}[{-size}:]"
    layer = loaded(f"{op.upper()}({input.shape[-1]}, {size}, {has_biases})", **weights)
    states = ", ".join(f"{each}[0]" for each in (hx if op == "lstm" else [hx]))
    if batch_first:
        return f"with_last_states({layer}({input}, {states}), 0)"
    return f"with_last_states({layer}({input}.swapaxes(0, 1), {states}), 1)"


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
    "softmin": lambda input, dim: None if dim is None else f"nn.softmin({input}, {dim})",
    "relu6 hardswish selu softsign mish": "nn.{op}({input})",
    "celu": "nn.celu({input}, {alpha})",
    "dropout": "nn.Dropout({p}).train({training})({input})",
    "layer_norm": lambda input, normalized_shape, weight, bias, eps: (
        f"mx.fast.layer_norm({input}, {weight}, {bias}, {eps})"
        if tuple(normalized_shape) == input.shape[-1:]
        else None
    ),
    "batch_norm": _batch_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "lstm gru": _recurrent,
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
    Difference(
        "selu",
        "the constants of selu are 1.67326 and 1.0507",
        gives="torch.nn.functional.elu({input}, 1.67326) * 1.0507",
    ),
]
