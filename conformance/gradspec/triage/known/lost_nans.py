"""Where PyTorch turns a NaN into a number, so that nobody sees it."""

from __future__ import annotations

import math

import numpy as np

from gradspec.model.arrays import Array, wide
from gradspec.model.facts import VALUES
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import with_values
from gradspec.triage.known.instead import Computes
from refgrad.ops.flat import constant
from refgrad.ops.loss import reduced
from refgrad.tensors import Tensor


def _has_nan(operand: Tensor) -> bool:
    return bool(np.isnan(wide(operand.array)).any())


def _with_zeros_for_nan_queries(call: Call) -> Tensor:
    result = call.run()
    has_nan = np.isnan(wide(call.query.array)).any(-1, keepdims=True)
    return with_values(result, np.where(has_nan, 0, result.array))


def _without_nan_gaps(call: Call) -> Tensor:
    if call.step.op == "cdist":
        gaps = wide(call.x1.array)[..., None, :] - wide(call.x2.array)[..., None, :, :]
    else:
        first, second = np.triu_indices(len(call.input), 1)
        gaps = wide(call.input.array[first]) - wide(call.input.array[second])
    return with_values(call.run(), np.fmax.reduce(np.abs(gaps), -1, initial=0))


def _shortfalls(call: Call) -> Array:
    """By row, right class and other class. A pair that does not count has -inf."""
    scores = np.atleast_2d(wide(call.input.array))
    labels = call.target.array.reshape(len(scores), -1, 1)
    listed = np.logical_and.accumulate(labels >= 0, 1)
    is_right = ((labels == np.arange(scores.shape[1])) & listed).any(1, keepdims=True)
    right = np.take_along_axis(scores[..., None], labels, 1)
    shortfalls = call.arguments.get("margin", 1) - right + scores[:, None]
    return np.where(listed & ~is_right, shortfalls, -np.inf)


def _without_nan_shortfalls(call: Call) -> Tensor:
    result, hinges = call.run(), np.fmax(_shortfalls(call), 0) ** call.arguments.get("p", 1)
    losses = hinges.mean(2).sum(1)
    if (weight := call.arguments.get("weight")) is not None:
        losses = losses * wide(weight.array)[call.target.array]
    loss = reduced(constant(losses), call.size_average, call.reduce, call.reduction)
    return with_values(result, loss.reshape(result.shape))


ENTRIES = [
    KnownFailure(
        "attention-hides-a-nan-query",
        "scaled_dot_product_attention",
        "with few keys, the fused kernel gives zeros for a query that has a NaN",
        lambda call: _has_nan(call.query),
        [Computes(_with_zeros_for_nan_queries)],
        """
query, keys = torch.full((1, 1, 1, 4), float("nan")), torch.ones(1, 1, 3, 4)
y = torch.nn.functional.scaled_dot_product_attention(query, keys, keys)
assert y.isnan().all(), y
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "distance-from-nan",
        "cdist pdist",
        "unlike `norm`, p=inf passes over a NaN",
        lambda call: call.p == math.inf and any(map(_has_nan, call.operands)),
        [Computes(_without_nan_gaps)],
        """
y = torch.cdist(torch.tensor([[1, float("nan")]]), torch.zeros(1, 2), p=float("inf"))
assert y.isnan().all(), y
""",
    ),
    KnownFailure(
        "margin-loss-of-a-nan-score",
        "multi_margin_loss multilabel_margin_loss",
        "unlike in the other margin losses, a pair of scores whose difference is NaN adds nothing",
        lambda call: call.input.numel() and np.isnan(_shortfalls(call)).any(),
        [Computes(_without_nan_shortfalls, VALUES)],
        """
scores = torch.full((1, 3), float("nan"))
loss = torch.nn.functional.multi_margin_loss(scores, torch.tensor([0]))
assert loss.isnan(), loss
""",
    ),
]
