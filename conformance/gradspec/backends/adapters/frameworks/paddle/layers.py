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


def _renormed_exactly(input: Operand, p: float, dim: int, maxnorm: float) -> str:
    others = [each for each in range(input.ndim) if each != dim % input.ndim]
    return (
        f"norms = torch.linalg.vector_norm({input}, {p}, {others}, True)\n"
        f"is_long = norms > {maxnorm}\n"
        f"{input} * torch.where(is_long, {maxnorm} / norms.where(is_long, 1), 1)"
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
    "softmin": "F.softmax(-{input}, {dim}, {dtype})",
    "relu6 hardswish selu softsign tanhshrink mish": "F.{op}({input})",
    "hardsigmoid": "F.hardsigmoid({input}, 1 / 6)",  # The default slope is 0.1666667.
    "celu": "F.celu({input}, {alpha})",
    "dropout": "F.dropout({input}, {p}, training={training})",
    "dropout_": "F.dropout({input}, {p}, training={training}, inplace=True)",
    "layer_norm": "F.layer_norm({input}, {normalized_shape}, {weight}, {bias}, {eps})",
    "batch_norm": _batch_norm,
    "group_norm": "F.group_norm({input}, {num_groups}, {eps}, {weight}, {bias})",
    # Its running statistics are documented as obsolete.
    "instance_norm": "F.instance_norm({input}, weight={weight}, bias={bias}, eps={eps})",
    "local_response_norm": "F.local_response_norm({input}, {size}, {alpha}, {beta}, {k})",
    "normalize": "F.normalize({input}, {p}, {dim}, {eps})",
    "renorm renorm_": "paddle.{op}({input}, {p}, {dim}, {maxnorm})",
}

DIFFERENCES: list[Difference] = [
    Difference(
        "batch_norm",
        "the running variance follows the biased variance of the batch",
        lambda input, training, momentum: training and momentum and input.values.size,
        gives=_with_biased_variance,
    ),
    Difference(
        "renorm",
        "renorm shrinks a norm to the very bound, where PyTorch divides by 1e-7 more",
        lambda input, p, maxnorm: input.ndim > 1 and p > 0 and maxnorm >= 0,
        gives=_renormed_exactly,
    ),
]
