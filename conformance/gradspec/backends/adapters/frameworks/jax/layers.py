"""Activations and normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import rms_eps
from gradspec.backends.adapters.frameworks.jax.common import per_channel
from refgrad.geometry import Shape


def _standardized(input: object, axes: Sequence[int], eps: float, options: str = "") -> str:
    # The default algorithm is documented as the less accurate one.
    return f"jax.nn.standardize({input}, {axes}, {options}epsilon={eps}, algorithm='stable')"


def _affine(code: str, weight: Operand | None, bias: Operand | None, trailing: int = 0) -> str:
    """JAX has no layers, and leaves the weights to the caller."""
    for symbol, each in (("*", weight), ("+", bias)):
        code += f" {symbol} {per_channel(each, trailing)}" if each else ""
    return code


def _layer_norm(
    input: Operand,
    normalized_shape: Shape,
    weight: Operand | None,
    bias: Operand | None,
    eps: float,
) -> str:
    return _affine(_standardized(input, tuple(range(-len(normalized_shape), 0)), eps), weight, bias)


def _rms_norm(
    input: Operand, normalized_shape: Shape, weight: Operand | None, eps: float | None
) -> str:
    axes = tuple(range(-len(normalized_shape), 0))
    return _affine(_standardized(input, axes, rms_eps(input, eps), "mean=0, "), weight, None)


def _group_norm(
    input: Operand, num_groups: int, weight: Operand | None, bias: Operand | None, eps: float
) -> str:
    shape = (input.shape[0], num_groups, math.prod(input.shape[1:]) // num_groups)
    groups = f"{input}.reshape({shape})"
    code = f"{_standardized(groups, (2,), eps)}.reshape({input.shape})"
    return _affine(code, weight, bias, input.ndim - 2)


def _by_channel(
    input: Operand,
    statistics: tuple[Operand | None, Operand | None],
    axes: Sequence[int] | None,
    eps: float,
) -> str | None:
    """By the input's own statistics over `axes`, or without `axes` by the running ones."""
    mean, variance = (each and per_channel(each, input.ndim - 2) for each in statistics)
    if axes is None:
        return f"jax.nn.standardize({input}, mean={mean}, variance={variance}, epsilon={eps})"
    return None if mean or variance else _standardized(input, axes, eps)  # It would write to them.


def _batch_norm(
    input: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None,
    bias: Operand | None,
    training: bool,
    eps: float,
) -> str | None:
    axes = (0, *range(2, input.ndim)) if training else None
    code = _by_channel(input, (running_mean, running_var), axes, eps)
    return code and _affine(code, weight, bias, input.ndim - 2)


def _instance_norm(
    input: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None,
    bias: Operand | None,
    use_input_stats: bool,
    eps: float,
) -> str | None:
    axes = tuple(range(2, input.ndim)) if use_input_stats else None
    code = _by_channel(input, (running_mean, running_var), axes, eps)
    return code and _affine(code, weight, bias, input.ndim - 2)


def _prelu(input: Operand, weight: Operand) -> str:
    is_shared = weight.values.size == 1
    slopes = f"{weight}.squeeze()" if is_shared else per_channel(weight, input.ndim - 2)
    return f"jax.nn.leaky_relu({input}, {slopes})"


OPERATORS: dict[str, Spelling] = {
    "relu sigmoid silu softplus": "jax.nn.{op}({input})",
    "hardtanh": "jax.nn.hard_tanh({input})",
    "logsigmoid": "jax.nn.log_sigmoid({input})",
    "leaky_relu": "jax.nn.leaky_relu({input}, {negative_slope})",
    "elu": "jax.nn.elu({input}, {alpha})",
    "gelu": lambda input, approximate: f"jax.nn.gelu({input}, {approximate == 'tanh'})",
    "glu softmax log_softmax": "jax.nn.{op}({input}, {dim})",
    "relu6 selu mish": "jax.nn.{op}({input})",
    "celu": "jax.nn.celu({input}, {alpha})",
    "hardsigmoid": "jax.nn.hard_sigmoid({input})",
    "hardswish": "jax.nn.hard_swish({input})",
    "softsign": "jax.nn.soft_sign({input})",
    "softmin": lambda input, dim: None if dim is None else f"jax.nn.softmax(-{input}, {dim})",
    "prelu": _prelu,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
}

DIFFERENCES: list[Difference] = []
