"""Sums and maxima over windows. Going one dimension at a time, they never hold all the windows."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Arguments
from ..dtypes import Array
from ..geometry import NOWHERE, places
from ..kernel import kernel
from ..promotion import summed
from ..tensors import Tensor


class Span(NamedTuple):
    """Along one dimension, the range of each window, in order. Padding lies outside the size."""

    size: int
    starts: Array
    stops: Array
    step: int = 1

    def without_padding(self) -> Span:
        return Span(self.size, np.maximum(self.starts, 0), np.minimum(self.stops, self.size))

    def transposed(self) -> Span:
        """For each element, the range of the windows that hold it."""
        at = np.arange(self.size)
        first, stop = self.stops.searchsorted(at, "right"), self.starts.searchsorted(at, "right")
        return Span(len(self.starts), first, stop)


def _spread(grad: Tensor, ctx: Arguments) -> Tensor:
    return sum_in_spans(grad, [each.transposed() for each in ctx.spans])


@kernel(derivatives={"input": _spread}, dtype=summed)
def sum_in_spans(input: Array, spans: list[Span]) -> Any:
    """The spans are those of the last dimensions, with no padding and no step."""
    for span in reversed(spans):
        # `reduceat` sums from each bound to the next, and every bound must name an element.
        padded = np.zeros((*input.shape[:-1], span.size + 1), input.dtype)
        padded[..., :-1] = input
        bounds = np.array([span.starts, span.stops]).T.ravel()
        sums = np.add.reduceat(padded, bounds, -1)[..., ::2]
        input = np.moveaxis(np.where(span.starts < span.stops, sums, 0), -1, -len(spans))
    return input


def largest_in_spans(input: Array, spans: list[Span]) -> tuple[Array, Array]:
    """For each window, the flat index of its first NaN or maximum, and whether that is tied."""
    values, chosen, is_tied = input, places(input.shape), np.zeros(input.shape, bool)
    for dim, span in enumerate(reversed(spans), 1):
        rivals, their_places, their_ties = values, chosen, is_tied
        shape = [*rivals.shape]
        shape[-dim] = len(span.starts)
        values, chosen = np.zeros(shape, input.dtype), np.full(shape, NOWHERE)
        is_tied = np.zeros(shape, bool)
        for offset in range(0, (span.stops - span.starts).max(initial=0), span.step):
            at = span.starts + offset
            rival, place = (
                rivals.take(at, -dim, mode="clip"),
                their_places.take(at, -dim, mode="clip"),
            )
            inside = (at >= 0) & (at < np.minimum(span.stops, span.size))
            competes = inside.reshape(-1, *[1] * (dim - 1)) & (place != NOWHERE)
            is_nan, has_nan = rival != rival, values != values
            wins = competes & ((chosen == NOWHERE) | (rival > values) | (is_nan & ~has_nan))
            is_tied |= competes & ((rival == values) | (is_nan & has_nan))
            is_tied = np.where(wins, their_ties.take(at, -dim, mode="clip"), is_tied)
            values, chosen = np.where(wins, rival, values), np.where(wins, place, chosen)
    # Padding counts as -inf, but never wins.
    is_padded = reduce(np.logical_or.outer, [(e.starts < 0) | (e.stops > e.size) for e in spans])
    return chosen, is_tied | (is_padded & (values == -np.inf)) | (chosen == NOWHERE)
