"""Losses. `size_average` and `reduce` are deprecated, but hold places among the arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import Fixed, Indices, Weights, composite
from ..dtypes import Array, DType
from ..errors import require
from ..geometry import NOWHERE, places, require_expandable
from ..operator import Operator
from ..promotion import (
    Operand,
    identical_floating,
    only_floating,
    promote,
    require_floating,
    require_identical,
)
from ..registry import FUNCTIONAL, Forms, add_row
from ..tensors import Tensor
from ..watching import SURROGATE
from .activation import log_sigmoid, log_softmax
from .elementwise import elementwise, refined, where
from .flat import constant
from .index import checked

Legacy = bool | None


def loss(
    saves: str, dtype: Callable[..., DType] = identical_floating, order: int = 2
) -> Callable[[Callable[..., Any]], Operator[Any]]:
    return composite("loss", Forms.FUNCTION, saves, module=FUNCTIONAL, dtype=dtype, order=order)


def reduced(
    losses: Tensor,
    size_average: Legacy,
    reduce: Legacy,
    reduction: str,
    weights: Tensor | None = None,
    *,
    weighted_already: bool = False,
) -> Tensor:
    """With `weights`, the mean is a weighted one."""
    if (size_average, reduce) != (None, None):
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    require(reduction in ("none", "sum", "mean"), f"no reduction is {reduction!r}", ValueError)
    losses = losses if weights is None or weighted_already else losses * weights
    if reduction == "mean":
        return losses.mean() if weights is None else losses.sum() / weights.sum()
    return losses.sum() if reduction == "sum" else losses


def require_same_shape(input: Tensor, other: Tensor | None) -> None:
    if other is not None:
        message = f"shapes {list(input.shape)} and {list(other.shape)} must be the same"
        require(input.shape == other.shape, message, ValueError)


# Each element against its own target.


@loss("weight", only_floating)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    weight: Weights | None = None,
) -> Tensor:
    require_same_shape(input, weight)
    return reduced((input - target).abs(), size_average, reduce, reduction, weight)


@loss("input target weight", only_floating)
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    require_same_shape(input, weight)
    error = input - target
    return reduced(error * error, size_average, reduce, reduction, weight)


@loss("input target", only_floating)
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    require(beta >= 0, f"beta cannot be {beta}")
    error = input - target
    near = (error < beta) & (error > -beta)
    far = where(near, 1, error).abs() - beta / 2
    losses = where(near, where(near, error, 0) ** 2 / (2 * beta or 1), far)
    return reduced(losses, size_average, reduce, reduction)


@loss("input target weight", only_floating)
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    require(delta > 0, f"delta cannot be {delta}")
    require_same_shape(input, weight)
    losses = smooth_l1_loss.function(input, target, reduction="none", beta=delta) * delta
    return reduced(losses if weight is None else losses * weight, None, None, reduction)


@loss("input target", lambda args: require_floating(args.input.dtype))
def soft_margin_loss(
    input: Tensor,
    target: Fixed,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    require_expandable(target.shape, input.shape)
    return reduced(-log_sigmoid(input * target), size_average, reduce, reduction)


@loss("input target", only_floating)
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    if log_target:
        losses = target.exp() * (target - input)
    else:  # 0 * log(0) is 0, and has no gradient that could be judged.
        losses = where(target.eq(0), 0, target * target.log()) - target * input
    if reduction == "batchmean":
        return losses.sum() / (input.shape[0] if input.ndim else 1)
    return reduced(losses, size_average, reduce, reduction)


# Both limits are documented: they keep the loss and its gradient finite at 0 and 1.
_LEAST_LOGARITHM, _LEAST_VARIANCE = -100, float(np.float32(1e-12))


@elementwise(
    input=lambda grad, ctx: (
        grad * (ctx.input - ctx.target) / (ctx.input * (1 - ctx.input)).clamp(min=_LEAST_VARIANCE)
    ),
    target=lambda grad, ctx: (
        grad
        * (
            (-ctx.input).log1p().clamp(min=_LEAST_LOGARITHM)
            - ctx.input.log().clamp(_LEAST_LOGARITHM)
        )
    ),
    saves={"input": "input target", "target": "input"},
    family=None,
    forms=Forms.NONE,
    kink=lambda args: (
        args.operands[0].requires_grad and args.input * (1 - args.input) <= _LEAST_VARIANCE
    ),
)
def bernoulli_entropy(input: Array, target: Array) -> Any:
    of_one, of_zero = np.maximum([np.log(input), np.log1p(-input)], _LEAST_LOGARITHM)
    return (target - 1) * of_zero - target * of_one


@loss("input target weight")
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Fixed | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    require_same_shape(input, target)
    for each in (input.array, target.array):
        require(((each >= 0) & (each <= 1)).all(), "probabilities must lie between 0 and 1")
    losses = bernoulli_entropy(input, target)
    if weight is not None:
        require_expandable(weight.shape, input.shape)
        losses = losses * weight
    return reduced(losses, size_average, reduce, reduction)


@loss("input target weight pos_weight", lambda args: require_floating(args.target.dtype))
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Fixed | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    pos_weight: Fixed | None = None,
) -> Tensor:
    require_same_shape(input, target)
    positive = target if pos_weight is None else target * pos_weight
    losses = (target - 1) * log_sigmoid(-input) - positive * log_sigmoid(input)
    x, miss = input.detach(), 1 - target.detach()
    losses = refined(losses, miss * x - (miss + positive.detach()) * log_sigmoid(x))
    losses = losses if weight is None else losses * weight
    require_same_shape(input, losses)
    return reduced(losses, size_average, reduce, reduction)


@loss("input target weight", only_floating)
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    require(input.ndim, "the input needs a dimension of classes", IndexError)
    losses = (target - 1) * log_sigmoid(-input) - target * log_sigmoid(input)
    losses = losses if weight is None else losses * weight
    return reduced(losses.sum(input.ndim - 1) / input.shape[-1], size_average, reduce, reduction)


@loss("input target", only_floating)
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Legacy = None,
    eps: float = 1e-8,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """`full` adds Stirling's approximation of `log(target!)`, for a target above 1."""
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        count = where(target > 1, target, 1)
        stirling = count * count.log() - count + (2 * math.pi * count).log() / 2
        losses = losses + where(target > 1, stirling, 0)
    return reduced(losses, size_average, reduce, reduction)


@composite(
    "loss",
    Forms.FUNCTION,
    module=FUNCTIONAL,
    dtype=only_floating,
    events={SURROGATE: lambda args: np.any(getattr(args.var, "array", args.var) < args.eps)},
)
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Operand,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """A variance below `eps` counts as `eps`, but gets its gradient all the same."""
    variance = var if isinstance(var, Tensor) else input.new_full(input.shape, var)
    require(not (variance.array < 0).any(), "a variance cannot be negative", ValueError)
    if variance.shape != input.shape and variance.shape == input.shape[:-1]:
        variance = variance.unsqueeze(-1)
    differing = [a for a, b in zip(variance.shape, input.shape, strict=False) if a != b]
    require(variance.ndim == input.ndim and differing in ([], [1]), "var does not fit", ValueError)
    variance = variance + constant(np.maximum(eps - variance.array, 0))
    losses = (variance.log() + (input - target) ** 2 / variance + full * math.log(2 * math.pi)) / 2
    return reduced(losses, None, None, reduction)


# Scores of classes against the right class.


def class_weights(weight: Tensor | None, classes: int, chosen: Array) -> Tensor:
    weight = constant(np.ones(classes)) if weight is None else weight
    require(weight.shape == (classes,), f"expected one weight for each of {classes} classes")
    return weight.take_flat(chosen)


@loss("input target weight")
def nll_loss(
    input: Tensor,
    target: Indices,
    weight: Fixed | None = None,
    size_average: Legacy = None,
    ignore_index: int = -100,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    require(input.ndim, "the input needs a dimension of classes", ValueError)
    flat = np.moveaxis(places(input.shape), min(input.ndim - 1, 1), -1)
    require(target.shape == flat.shape[:-1], f"expected targets of shape {flat.shape[:-1]}")
    ignored = target.eq(ignore_index)
    classes = checked(where(ignored, 0, target), flat.shape[-1])
    chosen = np.take_along_axis(flat, classes[..., None], -1)[..., 0]
    losses = -input.take_flat(np.where(ignored.array, NOWHERE, chosen))
    weights = class_weights(weight, flat.shape[-1], np.where(ignored.array, NOWHERE, classes))
    return reduced(losses, size_average, reduce, reduction, weights)


add_row("nll_loss.2d")


def _scores_dtype(args: Arguments) -> DType:
    given = [args.input] if args.weight is None else [args.input, args.weight]
    if args.target.is_floating_point():
        return require_floating(promote([*given, args.target]))
    return require_floating(require_identical(given))


@loss("target weight", _scores_dtype)
def cross_entropy(
    input: Tensor,
    target: Tensor | Indices,
    weight: Fixed | None = None,
    size_average: Legacy = None,
    ignore_index: int = -100,
    reduce: Legacy = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """The target holds the right classes, or a probability for each class."""
    require(input.ndim, "the input needs a dimension of classes", IndexError)
    require(label_smoothing <= 1, f"label_smoothing cannot be {label_smoothing}")
    dim, smoothing = min(input.ndim - 1, 1), max(label_smoothing, 0)
    logs, classes = log_softmax.function(input, dim), input.shape[dim]
    by_class = np.arange(classes).reshape(-1, *[1] * (input.ndim - 1 - dim))
    surprises = -logs * class_weights(weight, classes, by_class)
    if input.shape == target.shape:
        require(target.is_floating_point(), "probabilities must be floating-point numbers")
        require(ignore_index < 0, "probabilities have no index to ignore")
        smoothed = target * (1 - smoothing) + smoothing / max(classes, 1)
        return reduced((surprises * smoothed).sum(dim), size_average, reduce, reduction)
    losses = nll_loss.function(logs, target, weight, ignore_index=ignore_index, reduction="none")
    counted = target.ne(ignore_index)
    if smoothing:
        losses = losses * (1 - smoothing) + where(counted, surprises.mean(dim), 0) * smoothing
    weights = class_weights(weight, classes, np.where(counted.array, target.array, NOWHERE))
    return reduced(losses, size_average, reduce, reduction, weights, weighted_already=True)
