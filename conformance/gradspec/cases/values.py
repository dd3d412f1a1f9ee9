"""Input values. They come from a hash of the case's id, so they are the same on every machine."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from refgrad.dtypes import Array
from refgrad.geometry import Shape

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Domain:
    """The closed interval in which an operand's values lie."""

    low: float
    high: float
    has_zero: bool = True

    def __and__(self, other: Domain) -> Domain:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Domain(low, high, self.has_zero and other.has_zero)


REAL = Domain(-2.5, 2.5)
NONZERO = Domain(-2.5, 2.5, has_zero=False)
POSITIVE = Domain(0.25, 3, has_zero=False)
INSIDE_UNIT = Domain(-0.9, 0.9)


def _draw(seed: str, shape: Shape, candidates: Array) -> Array:
    digest = hashlib.shake_128(seed.encode()).digest(4 * math.prod(shape))
    return np.reshape(candidates[np.frombuffer(digest, "<u4") % len(candidates)], shape)


def pick(seed: str, choices: Sequence[Choice]) -> Choice:
    return choices[int(_draw(seed, (), np.arange(len(choices))))]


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
    return _draw(seed, shape, _candidates(domain, on_halves=False))


def halves(seed: str, shape: Shape, domain: Domain) -> Array:
    """Multiples of 1/2: exactly on jumps and bounds, and often tied."""
    return _draw(seed, shape, _candidates(domain, on_halves=True))


def with_zeros(seed: str, shape: Shape, domain: Domain) -> Array:
    values = ordinary(seed, shape, domain)
    if domain.has_zero:
        values.flat[::2] = 0
    return values


def mask(seed: str, shape: Shape) -> Array:
    return _draw(seed, shape, np.array([False, True]))


_WEIGHTS = np.array([tenths / 10 for tenths in range(-19, 20) if abs(tenths) >= 3])


def uneven(seed: str, shape: Shape) -> Array:
    """Weights for cotangents and directions: short to print, and never near zero."""
    return _draw(seed, shape, _WEIGHTS)
