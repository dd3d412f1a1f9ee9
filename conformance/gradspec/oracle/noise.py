"""Moves what goes into and comes out of arithmetic by about one rounding error (OP-1).

As with real rounding, the error depends on the operator and on the value, and not on what ran
before. So a step rounds alike in a whole program and in a shrunken one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.model.answer import Precision
from gradspec.model.arrays import Array
from gradspec.model.hashing import WEIGHTS, words
from refgrad.arguments import Arguments
from refgrad.operator import Operator

# A value counts by its leading bits, which noise seldom changes.
_LEVELS = 64


class Noise:
    def __init__(self, number: int, precision: Precision) -> None:
        # Runs come in opposite pairs, so that a value on the brink of a branch falls both ways.
        self.pair, self.sign, self.precision = number // 2, (-1) ** number, precision

    def run(self, operator: Operator[Any], args: Arguments) -> Array:
        given = vars(args)
        options = [each for each in given.values() if isinstance(each, int | float | str)]
        seed = f"{self.pair}/{operator.function.__name__}/{options}"
        for name, each in given.items():
            if isinstance(each, np.ndarray) and each.dtype == np.float64:
                # Small multiples of 1/2 enter exactly everywhere. Moving them would excuse a jump.
                is_exact = (np.rint(each * 2) == each * 2) & (np.abs(each) <= 64)
                given[name] = np.where(is_exact, each, self._moved(each, f"{seed}/{name}"))
        result = np.asarray(operator.function(**given))
        return self._moved(result, seed) if result.dtype == np.float64 else result

    def _moved(self, values: Array, seed: str) -> Array:
        """It also lets a value overflow and underflow."""
        eps, _, smallest, largest = self.precision
        fraction, exponent = np.frexp(np.where(np.isfinite(values), values, 0))
        level = np.rint(np.abs(fraction) * 2 * _LEVELS).astype(np.int64) + _LEVELS * exponent
        mixed = (words(seed, values.shape) | 1) * (2 * level + np.signbit(values)) >> 16
        noisy = values * (1 + self.sign * eps * WEIGHTS[mixed % len(WEIGHTS)])
        size = np.abs(noisy)
        return np.where(size < smallest, 0, np.where(size > largest, noisy * np.inf, noisy))
