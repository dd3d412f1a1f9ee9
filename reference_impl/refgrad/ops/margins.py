"""Losses that vanish once a score is ahead of another by a margin."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ..composite import Fixed, Indices
from ..dtypes import Array
from ..errors import require
from ..promotion import only_floating, require_floating
from ..tensors import Tensor
from ..watching import ROUNDED_TIE, report
from .elementwise import where
from .flat import constant
from .index import checked
from .loss import Legacy, class_weights, loss, reduced, require_same_shape
from .norms import pairwise_distance


def _rows_of_scores(input: Tensor) -> Tensor:
    require(input.ndim <= 2 and 0 not in input.shape[-1:], "expected rows of scores")
    return input if input.ndim == 2 else input.reshape(1, -1)


def _hinge(shortfall: Tensor, counts: Array) -> Tensor:
    shortfall = where(constant(counts), shortfall, -1)
    # A NaN fails the comparison too, but is not known to be beyond the margin.
    return where(shortfall > 0, shortfall, constant(np.where(np.isnan(shortfall.array), np.nan, 0)))


@loss("input target weight", order=1)
def multi_margin_loss(
    input: Tensor,
    target: Indices,
    p: int = 1,
    margin: float = 1.0,
    weight: Fixed | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    require(p in (1, 2), f"p is 1 or 2, not {p}", ValueError)
    scores = _rows_of_scores(input)
    rows, classes = scores.shape
    require(target.ndim <= 1 and target.numel() == rows, f"expected {rows} targets")
    right = checked(target, classes).reshape(rows, 1)
    shortfall = margin - scores.gather(1, constant(right)) + scores
    losses = (_hinge(shortfall, np.arange(classes) != right) ** p).mean(1)
    losses = losses * class_weights(weight, classes, right[:, 0])
    return reduced(losses.reshape(target.shape), size_average, reduce, reduction)


@loss("input target", order=1)
def multilabel_margin_loss(
    input: Tensor,
    target: Indices,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """A row of `target` lists the right classes, up to its first -1."""
    require_same_shape(input, target)
    scores = _rows_of_scores(input)
    classes = scores.shape[1]
    labels = checked(target + 1, classes + 1).reshape(scores.shape) - 1
    listed = np.logical_and.accumulate(labels >= 0, 1)[..., None]
    is_right = ((labels[..., None] == np.arange(classes)) & listed).any(1, keepdims=True)
    shortfall = 1 - scores.gather(1, constant(labels % classes))[..., None] + scores[:, None]
    losses = _hinge(shortfall, listed & ~is_right).sum((1, 2)) / classes
    return reduced(losses.reshape(input.shape[:-1]), size_average, reduce, reduction)


@loss("target", only_floating)
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    require(input1.ndim == input2.ndim == target.ndim, "expected tensors of one rank")
    losses = (margin - target * (input1 - input2)).clamp(min=0)
    return reduced(losses, size_average, reduce, reduction)


@loss("", lambda args: require_floating(args.input.dtype))
def hinge_embedding_loss(
    input: Tensor,
    target: Indices,
    margin: float = 1.0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """`input` is a distance. It should be small where `target` is 1, and large where it is -1."""
    apart = where(target.ne(1), (margin - input).clamp(min=0), 0)
    return reduced(apart + where(target.ne(-1), input, 0), size_average, reduce, reduction)


@loss("input1 input2", only_floating)
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Indices,
    margin: float = 0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The vectors should point one way where `target` is 1, and apart where it is -1."""
    fits = target.ndim <= 1 and input1.ndim == input2.ndim == target.ndim + 1
    require(fits, "expected a target for each pair of vectors")
    one, other = ((each * each).sum(-1) + float(np.float32(1e-12)) for each in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (one * other).sqrt()
    apart = where(target.eq(-1), (cosine - margin).clamp(min=0), 0)
    return reduced(apart + where(target.eq(1), 1 - cosine, 0), size_average, reduce, reduction)


@loss("", only_floating)
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """With `swap`, the negative's distance is from the nearer of the other two."""
    require(anchor.ndim == positive.ndim == negative.ndim, "expected tensors of one rank")
    require(margin > 0, f"the margin cannot be {margin}", ValueError)
    distance = distance_function or pairwise_distance.function
    apart = distance(anchor, negative)
    if swap:
        other = distance(positive, negative)
        if np.any(apart.array == other.array):
            report(ROUNDED_TIE)
        apart = apart.minimum(other)
    losses = (margin + distance(anchor, positive) - apart).clamp(min=0)
    return reduced(losses, None, None, reduction)


@loss("", only_floating)
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    distance = partial(pairwise_distance.function, p=p, eps=eps)
    losses = triplet_margin_with_distance_loss.function(
        anchor,
        positive,
        negative,
        distance_function=distance,
        margin=margin,
        swap=swap,
        reduction="none",
    )
    return reduced(losses, size_average, reduce, reduction)
