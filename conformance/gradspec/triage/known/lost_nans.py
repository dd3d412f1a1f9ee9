"""Where PyTorch turns a NaN into a number, so that nobody sees it."""

from __future__ import annotations

import math

import numpy as np

from gradspec.model.arrays import wide
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import with_values
from gradspec.triage.known.instead import Computes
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
]
