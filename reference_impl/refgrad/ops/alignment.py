"""The loss of connectionist temporal classification."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..composite import Indices
from ..dtypes import Array
from ..errors import require
from ..registry import FUNCTIONS
from ..tensors import Tensor
from .elementwise import where
from .flat import constant
from .index import checked
from .loss import loss, reduced
from .shape import cat

# The logarithm of no chance at all. Unlike -inf, it gives no NaN.
_NEVER = -1e30


def _of_all_alignments(log_probs: Tensor, labels: Array, blank: int) -> Any:
    """A path stays, steps on, or skips the blank between two labels that differ."""
    states = np.insert(labels, range(len(labels) + 1), blank)
    may_skip = constant((states != np.roll(states, 2)) & (np.arange(len(states)) > 1))
    # Before the first frame, every path is at the first blank.
    paths, never = constant(np.where(np.arange(len(states)), _NEVER, 0)), constant([_NEVER] * 2)
    for frame in FUNCTIONS["unbind"](log_probs):
        before = cat([never, paths])
        paths = paths.logaddexp(before[1:-1]).logaddexp(where(may_skip, before[:-2], _NEVER))
        paths = paths + frame.take_flat(states)
    return paths[-2:].logsumexp(0)


@loss("log_probs targets result", order=1)
def ctc_loss(
    log_probs: Tensor,
    targets: Indices,
    input_lengths: Sequence[int],
    target_lengths: Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """`log_probs` is frames by batch by classes. `targets` is padded, or else concatenated."""
    require(log_probs.ndim == 3 and targets.ndim in (1, 2), "expected a batch of sequences")
    frames, batch, classes = log_probs.shape
    require(batch == len(input_lengths) == len(target_lengths), "each sequence needs its lengths")
    require(0 <= blank < classes and max(input_lengths) <= frames, "a number is out of range")
    labels = checked(targets, classes)
    rows = labels if targets.ndim == 2 else np.split(labels, np.cumsum(target_lengths)[:-1])
    fits = all(len(row) >= count for row, count in zip(rows, target_lengths, strict=False))
    require(fits and len(rows) == batch, "the targets are shorter than their lengths")
    losses = []
    for at, (row, length, count) in enumerate(
        zip(rows, input_lengths, target_lengths, strict=True)
    ):
        require(blank not in row[:count], "a label cannot be the blank")
        own = -_of_all_alignments(log_probs[:length, at], row[:count], blank)
        needed = count + np.count_nonzero(np.diff(row[:count]) == 0)  # A blank parts equal labels.
        if length < needed or own.item() > -_NEVER / 2:  # No alignment fits, so no score counts.
            own = log_probs[:0].sum() + (0 if zero_infinity else math.inf)
        losses.append((own / max(count, 1) if reduction == "mean" else own).reshape(1))
    return reduced(cat(losses), None, None, reduction)
