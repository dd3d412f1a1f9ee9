"""The values that a right result can have, from runs whose inputs differ in their last digit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradspec.model.arrays import Array, gaps, largest_finite

# An element that moves by more than this of the tensor's size is at a kink.
_JUMP = 1 / 16
_HALF_PRECISION = 1e-4


class Envelope(NamedTuple):
    centre: Array
    low: Array
    high: Array
    # False if it is so wide that every element could be zero, or has no meaning.
    tells: bool

    def outside(self, actual: Array, *, is_gradient: bool) -> Array:
        """A gradient that is not finite has no right value."""
        is_inside = (self.low <= actual) & (actual <= self.high) | (gaps(self.centre, actual) == 0)
        is_open = np.isnan(self.low) | (is_gradient & ~np.isfinite(self.centre))
        return np.asarray(~(is_inside | is_open))


@np.errstate(all="ignore")
def envelope(
    centre: Array, others: Sequence[Array], eps: float, ambient: float, least_scale: float
) -> Envelope:
    """`ambient` is the size of the terms whose difference a result of zero may be."""
    # Half-precision kernels compute in float32. Others sum in any order, and approximate.
    digits, margin = (2, 3) if eps > _HALF_PRECISION else (64, 16)
    samples = np.stack([centre, *(each for each in others if each.shape == centre.shape)])
    scale = largest_finite(centre)
    is_zero = scale <= digits * eps * ambient and (eps < _HALF_PRECISION or scale < eps * ambient)
    scale = max(ambient if is_zero else scale, least_scale)
    low, high = samples.min(0), samples.max(0)
    moves = np.nan_to_num(np.maximum(high - centre, centre - low), nan=0, posinf=np.inf)
    is_jump = moves > _JUMP * scale
    noise = moves[~is_jump & (moves > 0)]
    usual = np.quantile(noise, 0.9) if noise.size else 0
    slack = digits * eps * scale + margin * usual + np.where(is_jump, moves / 2, margin * moves)
    low, high = low - slack * bool(eps), high + slack * bool(eps)
    # Where the answer is NaN, and rounding makes it no number, only NaN is right.
    is_settled = np.isnan(samples).all(0)
    low, high = np.where(is_settled, np.inf, low), np.where(is_settled, -np.inf, high)
    is_known = np.isfinite(centre) & ((low > 0) | (high < 0) | is_zero | (not eps))
    return Envelope(centre, low, high, bool(is_known.any()) or not centre.size)
