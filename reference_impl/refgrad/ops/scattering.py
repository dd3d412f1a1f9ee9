"""Reductions of the elements that indices send to one place."""

from __future__ import annotations

import math

import numpy as np

from ..composite import Indices, composite
from ..dtypes import Array
from ..errors import require
from ..geometry import NOWHERE
from ..registry import Forms
from ..tensors import Tensor
from .elementwise import where
from .flat import constant, put_flat
from .index import corner_of, elements_at, fitted, slices_at
from .shape import cat

_OF_SLICES = ("prod", "mean", "amax", "amin")
# Of equal elements, those of `amax` share the gradient, and with `max` the first takes it.
_NEUTRAL = {"max": -math.inf, "sum": 0, "mean": 0, "prod": 1, "amax": -math.inf, "amin": math.inf}


def reduced_at(
    input: Tensor, flat: Array, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    """Each element of `source` goes to its flat index. An element that none reaches stays."""
    reached = np.unique(flat)
    own = reached[: len(reached) * include_self]
    terms = cat([input.take_flat(own), source.reshape(flat.size)])
    groups = reached.searchsorted(np.append(own, flat))
    counts = np.bincount(groups, minlength=len(reached))
    if reduce in ("sum", "mean"):
        totals = terms.add_at_flat(groups, reached.shape)
        rounding = None if input.dtype.can_require_grad else "floor"
        totals = (
            totals.div(constant(counts), rounding_mode=rounding) if reduce == "mean" else totals
        )
    else:  # A row for each group, filled up with what changes nothing.
        table = np.full((len(reached), counts.max(initial=1)), NOWHERE)
        table[np.arange(table.shape[1]) < counts[:, None]] = np.argsort(groups, kind="stable")
        rows = terms.take_flat(table)
        neutral = (
            _NEUTRAL[reduce] if input.dtype.can_require_grad or reduce == "prod" else rows[:, :1]
        )
        totals = getattr(where(constant(table == NOWHERE), neutral, rows), reduce)(1)
        totals = totals[0] if isinstance(totals, tuple) else totals
    return put_flat(input, reached, totals)


@composite("index", Forms.ALL, "input index src result")
def scatter_reduce(
    input: Tensor, dim: int, index: Indices, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    require(reduce in (*_OF_SLICES, "sum"), f"there is no reduction {reduce!r}")
    return reduced_at(
        input, elements_at(input, dim, index), corner_of(src, index), reduce, include_self
    )


@composite("index", Forms.ALL, "input index source result")
def index_reduce(
    input: Tensor,
    dim: int,
    index: Indices,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    require(reduce in _OF_SLICES, f"there is no reduction {reduce!r}")
    flat = slices_at(input, dim, index)
    return reduced_at(input, flat, fitted(source, flat), reduce, include_self)
