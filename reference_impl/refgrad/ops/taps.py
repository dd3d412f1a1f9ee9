"""The three products behind convolution. The derivatives of each are the other two.

A tap is one place in the window. Each product loops over the taps, and mixes the channels with a
matrix product, so that it never holds all the windows at once.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dtypes import Array
from ..kernel import kernel
from ..registry import Forms


class Taps:
    """Where `counts` windows lie in an image of the shape `spatial`, with padding `before` it."""

    def __init__(
        self,
        groups: int,
        spatial: Sequence[int],
        counts: Sequence[int],
        window: Sequence[int],
        stride: Sequence[int],
        before: Sequence[int],
        dilation: Sequence[int],
    ) -> None:
        self.groups, self.counts, self.window, self.rank = groups, counts, window, len(window)
        self._along = [
            [slice(tap * gap, tap * gap + (count - 1) * step + 1, step) for tap in range(size)]
            for count, size, step, gap in zip(counts, window, stride, dilation, strict=True)
        ]
        inside = [slice(pad, pad + size) for pad, size in zip(before, spatial, strict=True)]
        self.inside: tuple[Any, ...] = (..., *inside)
        self.padded = [max(a.stop, b[-1].stop) for a, b in zip(inside, self._along, strict=True)]

    def slices(self) -> itertools.product[Any]:
        """For each tap, the index of what it meets in the padded image."""
        return itertools.product([...], *self._along)

    def grouped(self, images: Array) -> Array:
        """As (group, channel, sample, *place), also where there is no batch."""
        *batch, channels = images.shape[: -self.rank]
        shape = (
            math.prod(batch),
            self.groups,
            channels // self.groups,
            *images.shape[-self.rank :],
        )
        return images.reshape(shape).transpose(1, 2, 0, *range(3, len(shape)))

    def ungrouped(self, grouped: Array, like: Array) -> Array:
        groups, channels, _, *place = grouped.shape
        images = grouped.transpose(2, 0, 1, *range(3, grouped.ndim))
        return images.reshape(*like.shape[: -self.rank - 1], groups * channels, *place)

    def with_padding(self, images: Array) -> Array:
        grouped = self.grouped(images)
        padded = np.zeros((*grouped.shape[:3], *self.padded), images.dtype)
        padded[self.inside] = grouped
        return padded

    def matrices(self, weight: Array) -> Array:
        """As (tap, group, channel of the result, channel of the image)."""
        grouped = weight.reshape(self.groups, len(weight) // self.groups, weight.shape[1], -1)
        return np.ascontiguousarray(grouped.transpose(3, 0, 1, 2))


def _rows(grouped: Array) -> Array:
    """A matrix for each group, with a row for each channel."""
    return grouped.reshape(*grouped.shape[:2], math.prod(grouped.shape[2:]))


@kernel(
    forms=Forms.METHOD,
    derivatives={
        "input": lambda grad, ctx: grad.convolve_back(ctx.weight, ctx.taps),
        "weight": lambda grad, ctx: ctx.input.correlate(grad, ctx.taps),
    },
    saves={"input": "weight", "weight": "input"},
)
def convolve(input: Array, weight: Array, taps: Taps) -> Any:
    """Weighs each window. The padding is zeros, so an infinite weight on it gives NaN."""
    padded, matrices = taps.with_padding(input), taps.matrices(weight)
    total = np.zeros((*matrices.shape[1:3], padded.shape[2], *taps.counts), input.dtype)
    rows = _rows(total)
    for matrix, met in zip(matrices, taps.slices(), strict=True):
        rows += matrix @ _rows(padded[met])
    return taps.ungrouped(total, input)


@kernel(
    forms=Forms.METHOD,
    derivatives={
        "input": lambda grad, ctx: grad.convolve(ctx.weight, ctx.taps),
        "weight": lambda grad, ctx: grad.correlate(ctx.input, ctx.taps),
    },
    saves={"input": "weight", "weight": "input"},
)
def convolve_back(input: Array, weight: Array, taps: Taps) -> Any:
    """Spreads each element over its window. What falls on the padding is dropped."""
    grouped, matrices = taps.grouped(input), taps.matrices(weight).swapaxes(2, 3)
    padded = np.zeros((*matrices.shape[1:3], grouped.shape[2], *taps.padded), input.dtype)
    rows, shape = _rows(grouped), (*padded.shape[:3], *taps.counts)
    for matrix, met in zip(matrices, taps.slices(), strict=True):
        padded[met] += (matrix @ rows).reshape(shape)
    return taps.ungrouped(padded[taps.inside], input)


@kernel(
    forms=Forms.METHOD,
    derivatives={
        "input": lambda grad, ctx: ctx.factors.convolve_back(grad, ctx.taps),
        "factors": lambda grad, ctx: ctx.input.convolve(grad, ctx.taps),
    },
    saves={"input": "factors", "factors": "input"},
)
def correlate(input: Array, factors: Array, taps: Taps) -> Any:
    """Adds up the windows, each times its factor. The result has the shape of the weight."""
    padded, rows = taps.with_padding(input), _rows(taps.grouped(factors))
    by_tap = np.array([rows @ _rows(padded[met]).swapaxes(1, 2) for met in taps.slices()])
    return by_tap.transpose(1, 2, 3, 0).reshape(-1, padded.shape[1], *taps.window)
