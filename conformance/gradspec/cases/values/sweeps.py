"""Operands whose elements range over a whole dtype: tails, poles, zeros and huge numbers."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np

from gradspec.cases.values.domains import Domain
from gradspec.model.arrays import Array
from gradspec.model.hashing import permutations

# In a `wide` one every square fits the dtype. In an `extreme` one most do not.
KINDS = ("wide", "extreme", "subnormal", "whole")
SPECIAL = "special"
LENGTH = 199

_ORDINARY = [0.37, 0.83, 1.7]
# Where curves saturate, and where `exp` is about to overflow in each dtype, or just has.
_TAILS = [
    2.9, 4.3, 6.1, 8.3, 10.7, 11.3, 14.7, 17.3, 19.7, 21.3, 26.3, 37.3, 45.7, 63.3, 86.3, 89.1,
    103.3, 301.3, 708.3, 710.1,
]  # fmt: skip
_OF_THE_SMALLEST = np.array([0.013, 0.11, 0.37, 0.83, 1.3])
_POWERS = [1.3 * 10.0**each for each in (-16, -12, -8, -6, -4, -3, -2, -1, 3, 4, 6, 9, 12, 16)]
_SPECIAL = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 0.37, -0.37, 2, -2, 3, -3, -1.7])
_POLES_AND_ZEROS = [
    point * (1 + side * 2.0**-bits)
    for point in (1, 0.5, 2, 3, math.pi / 2, math.pi)
    for bits in (7, 14, 21, 40)
    for side in (1, -1)
]


def _beside_whole_numbers(dtype: str) -> Array:
    """Halves and their neighbours, and where fractions, odd numbers or an integer type run out."""
    limits = ml_dtypes.finfo(dtype)
    eps = float(limits.eps)
    halves = np.outer([0.5, 1, 1.5, 2.5], [1 - eps / 2, 1 - eps, 1, 1 + eps])
    ends = np.add.outer([0.5 / eps, 1 / eps, 2 / eps, 2.0**31, 2.0**63], [-1, -0.5, 0.5, 1, 2, 3])
    points = np.concatenate([halves.ravel(), ends.ravel()])
    return np.asarray(points[points < float(limits.max)])


def swept(kind: str, seed: str, domain: Domain, dtype: str, position: int) -> Array:
    """The first operand has each point in order, and the others have them shuffled."""
    largest = float(ml_dtypes.finfo(dtype).max)
    if kind == "wide":
        points = np.array([*_ORDINARY, *_TAILS, *_POWERS, *_POLES_AND_ZEROS])
        points = points[np.abs(np.log(points)) < math.log(largest) / 2]
    elif kind == "subnormal":
        points = np.array([*_ORDINARY, *float(ml_dtypes.finfo(dtype).tiny) * _OF_THE_SMALLEST])
    elif kind == "whole":
        points = _beside_whole_numbers(dtype)
    else:
        shares = np.array([0.53, 0.55, 0.71, 0.87])
        points = np.array(
            [*_ORDINARY, *largest**shares, *largest**-shares, largest / 7, 7 / largest]
        )
    points = np.concatenate([points, -points]).astype(dtype).astype(float)
    points = np.unique(points[(points > domain.limits[0]) & (points < domain.limits[1])])
    points = points[domain.has_zero | ~np.isin(points, range(-30, 0))]  # Those may be poles.
    values = np.resize(points, LENGTH)
    return values[permutations(seed, (LENGTH,))] if position else values


def special(seed: str, position: int) -> Array:
    """The first two operands have every pair of these, and the others have them shuffled."""
    values = np.resize(np.repeat(_SPECIAL, len(_SPECIAL)) if position else _SPECIAL, LENGTH)
    return values[permutations(seed, (LENGTH,))] if position > 1 else values
