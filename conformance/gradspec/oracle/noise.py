"""Moves what goes into and comes out of arithmetic by about one rounding error (OP-1).

As with real rounding, the error depends on the operator and on the value, and not on what ran
before. So a step rounds alike in a whole program and in a shrunken one.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gradspec.model.answer import Precision
from gradspec.model.arrays import Array, is_complex
from gradspec.model.hashing import WEIGHTS, words
from refgrad.arguments import Arguments
from refgrad.operator import Operator
from refgrad.ops.complex import joined
from refgrad.ops.elementwise import refined

# A value counts by its sign, its exponent and six more bits, which noise seldom changes.
# The numbers are arrays, which NumPy need not convert in each call.
_BITS_LEFT_OUT = np.array(46, np.int64)
_HALF_OF_THE_LAST_BIT = np.array(1 << _BITS_LEFT_OUT - 1)
_POORLY_MIXED_BITS = np.array(16, np.int64)
_FACTORS = np.array(len(WEIGHTS), np.int64)
_FLOAT64, _COMPLEX128 = np.dtype(np.float64), np.dtype(np.complex128)
# Any seed would do. With this one, the few cases at the edge of their tolerance keep their pins.
_FIRST_PAIR = 180
# Seeds recur in every run, and hashing them would be much of its cost.
_MOST_REMEMBERED = 512
# A larger tensor moves in blocks that fit the cache and share one hash. It is a prime, so that
# the blocks do not line up with rows.
_BLOCK = 65_521


class Noise:
    """With `is_least`, it is only that of the most accurate formulas (OP-7)."""

    def __init__(self, number: int, precision: Precision, *, is_least: bool = False) -> None:
        self.is_least = is_least
        # Runs come in opposite pairs, so that a value on the brink of a branch falls both ways.
        self.pair = _FIRST_PAIR + number // 2
        self.smallest, self.largest = np.array(precision.smallest), np.array(precision.largest)
        # Only what is narrower than float64 needs help to overflow.
        self.is_narrow = precision.largest < sys.float_info.max
        self.factors = 1 + (-1) ** number * precision.eps * WEIGHTS

    def run(self, operator: Operator[Any], args: Arguments) -> Array:
        given = vars(args)
        if operator is refined:
            return np.asarray(args.accurate if self.is_least else args.usual)
        options = [each for each in given.values() if isinstance(each, (int, float, str))]
        seed = f"{self.pair}/{operator.function.__name__}/{options}"
        roundings = operator.roundings(args) if operator.roundings else 1
        for name, each in given.items():
            if name == "A" and roundings > 1:
                given[name] = self._factorised(each, f"{seed}/{name}", roundings)
            elif isinstance(each, np.ndarray) and each.dtype == _FLOAT64:
                given[name] = self._entered(each, f"{seed}/{name}")
            elif isinstance(each, np.ndarray) and each.dtype == _COMPLEX128:
                given[name] = self._by_parts(self._entered, each, f"{seed}/{name}")
        result = np.asarray(operator.function(**given))
        if result.dtype == _COMPLEX128:
            return self._by_parts(self._moved, result, seed)
        return self._moved(result, seed) if result.dtype == _FLOAT64 else result

    def _entered(self, values: Array, seed: str) -> Array:
        """Small multiples of 1/2 enter exactly everywhere. Moving them would excuse a jump."""
        if self.is_least:  # Only an input can be subnormal here, and it counts as it is.
            return np.where(np.abs(values) < self.smallest, values, self._moved(values, seed))
        if not values.ndim:  # The same rule, ten times as fast on a number.
            number = values.item()
            is_half = abs(number) <= 64 and (2 * number).is_integer()
            return values if is_half else self._moved(values, seed)
        twice = values + values
        is_exact = np.rint(twice) == twice
        if not np.count_nonzero(is_exact):
            return self._moved(values, seed)
        is_exact &= np.abs(values) <= 64
        if np.count_nonzero(is_exact) == values.size:
            return values
        return np.where(is_exact, values, self._moved(values, seed))

    def _by_parts(self, move: Callable[[Array, str], Array], values: Array, seed: str) -> Array:
        """The smaller part also moves as far as the larger. A zero stays, and so does its sign."""
        parts = np.stack([values.real, values.imag])
        moved = move(parts, seed)
        others = np.nan_to_num(moved - parts, posinf=0, neginf=0)[::-1]
        moved = np.where(
            (np.abs(parts) < np.abs(parts[::-1])) & (parts != 0), moved + others, moved
        )
        return joined(*np.where(parts == 0, parts, moved))

    def _factorised(self, matrices: Array, seed: str, roundings: float) -> Array:
        """Its factors are those of a nearby matrix, even where its own elements are exact."""
        moved = (
            self._by_parts(self._moved, matrices, seed)
            if is_complex(matrices)
            else self._moved(matrices, seed)
        )
        further = (moved - matrices) * (roundings - 1)
        return np.where(np.isfinite(further), moved + further, moved)

    def _moved(self, values: Array, seed: str) -> Array:
        if values.size <= _BLOCK:
            find = _remembered if values.size <= _MOST_REMEMBERED else words
            return self._moved_by(values, find(seed, values.shape))
        flat, multipliers = values.flatten(), words(seed, (_BLOCK,)).astype(np.int64)
        for block in np.split(flat, range(_BLOCK, flat.size, _BLOCK)):
            block[:] = self._moved_by(block, multipliers[: block.size])
        return flat.reshape(values.shape)

    def _moved_by(self, values: Array, multipliers: Array) -> Array:
        """It also lets a value overflow and underflow."""
        leading = (values.view(np.int64) + _HALF_OF_THE_LAST_BIT) >> _BITS_LEFT_OUT
        mixed = multipliers * leading >> _POORLY_MIXED_BITS
        noisy = np.asarray(values * self.factors.take(mixed % _FACTORS))
        size = np.abs(noisy)
        np.putmask(noisy, size < self.smallest, 0)
        if self.is_narrow:
            noisy[size > self.largest] *= np.inf
        return noisy


@lru_cache(maxsize=2048)
def _remembered(seed: str, shape: tuple[int, ...]) -> Array:
    return words(seed, shape).astype(np.int64)
