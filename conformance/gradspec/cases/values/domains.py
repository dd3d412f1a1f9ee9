"""Input values. They come from a hash of the case's id, so they are the same on every machine."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.hashing import draw
from refgrad.geometry import Shape


@dataclass(frozen=True)
class Domain:
    """Ordinary values lie from `low` to `high`. Extreme ones stay between the `limits`."""

    low: float
    high: float
    has_zero: bool = True
    limits: tuple[float, float] = (-math.inf, math.inf)
    # Whether the operator has a value, be it infinite, on the limits themselves.
    closed: bool = False

    def __and__(self, other: Domain) -> Domain:
        low, high = max(self.low, other.low), min(self.high, other.high)
        limits = max(self.limits[0], other.limits[0]), min(self.limits[1], other.limits[1])
        return Domain(low, high, self.has_zero and other.has_zero, limits)

    def holds(self, values: Array) -> Array:
        inside = (values > self.limits[0]) & (values < self.limits[1])
        inside = inside | (np.isin(values, self.limits) & (self.closed | np.isinf(values)))
        return np.asarray(inside & ((values != 0) | self.has_zero | self.closed))


REAL = Domain(-2.5, 2.5)
NONZERO = Domain(-2.5, 2.5, has_zero=False)
POSITIVE = Domain(0.25, 3, has_zero=False, limits=(0, math.inf))
NOT_NEGATIVE = Domain(0.25, 3, limits=(0, math.inf), closed=True)
INSIDE_UNIT = Domain(-0.9, 0.9, limits=(-1, 1), closed=True)
PROBABILITY = Domain(0.2, 0.9, limits=(0, 1), closed=True)
# For a value whose size the result depends on too steeply, such as an exponent.
MODERATE = Domain(-2.5, 2.5, limits=(-4, 4))


@cache
def _candidates(domain: Domain, *, on_halves: bool) -> Array:
    thousandths = np.arange(round(domain.low * 1000), round(domain.high * 1000) + 1)
    from_a_half = np.abs((thousandths + 250) % 500 - 250)
    if on_halves:
        kept = (from_a_half == 0) & ((thousandths != 0) | domain.has_zero)
    else:
        kept = (from_a_half >= 20) & (np.abs(thousandths) >= 200)
    return np.asarray(thousandths[kept] / 1000)


def ordinary(seed: str, shape: Shape, domain: Domain = REAL) -> Array:
    """Values of three decimals, clear of zero and of the multiples of 1/2, where kinks lie."""
    return draw(seed, shape, _candidates(domain, on_halves=False))


def halves(seed: str, shape: Shape, domain: Domain) -> Array:
    """Multiples of 1/2: exactly on jumps and bounds, and often tied."""
    return draw(seed, shape, _candidates(domain, on_halves=True))


def mask(seed: str, shape: Shape) -> Array:
    return draw(seed, shape, np.array([False, True]))
