"""The values of large tensors. One line of Python gives them, so a reproduction stays small.

Element `i` of `n` has number `((i - n + 1) * multiplier - parity) ** 3 % PRIME`. Cubing shuffles
the residues of this prime, so no two elements are equal. The last is the least or the greatest.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gradspec.model.arrays import Array, is_complex, is_floating

PRIME = 1_000_037
SEEDS = range(32)
# A smaller tensor is written out.
FEWEST_ELEMENTS = 256


class Generated(NamedTuple):
    seed: int
    # Floats lie between the two, which have two decimals. Integers are from `low` and below `high`.
    low: float
    high: float
    # Added on the diagonals of the last two dimensions.
    diagonal: int = 0
    # So many elements at the start, or if negative at the end, are `leader` instead.
    run: int = 0
    leader: float = 0

    def values(self, shape: tuple[int, ...], dtype: Any) -> Array:
        numbers, dtype = _numbers(self.seed, math.prod(shape)).reshape(shape), np.dtype(dtype)
        if dtype.kind in "bi":
            return np.asarray(int(self.low) + numbers % int(self.high - self.low), dtype)
        values = self.low + (self.high - self.low) * (numbers + 0.5) / PRIME
        if self.diagonal:
            values = values + self.diagonal * np.eye(shape[-2], shape[-1])
        values.flat[slice(self.run, None) if self.run < 0 else slice(self.run)] = self.leader
        # As PyTorch does, this rounds to half precision by way of float32.
        return np.asarray(values if dtype.itemsize == 8 else values.astype(np.float32), dtype)

    def code(self, shape: tuple[int, ...], *, is_whole: bool) -> str:
        names = [f"i{dim}" for dim in range(len(shape))]
        steps = [f" * {math.prod(shape[dim + 1 :])}" for dim in range(len(shape) - 1)]
        place = " + ".join(map(str.__add__, names, [*steps, ""]))
        base = f"({place} - {math.prod(shape) - 1}) * {_multiplier(self.seed)} - {self.seed % 2}"
        number = f"pow({base}, 3, {PRIME})"
        code = f"{self.low} + ({self.high} - {self.low}) * ({number} + 0.5) / {PRIME}"
        if is_whole:
            code = f"{int(self.low)} + {number} % {int(self.high - self.low)}"
        if self.diagonal:
            code += f" + {self.diagonal} * ({names[-2]} == {names[-1]})"
        if self.run:
            side = f"< {self.run}" if self.run > 0 else f">= {math.prod(shape) + self.run}"
            code = f"{self.leader} if {place} {side} else {code}"
        for name, size in zip(names[::-1], shape[::-1], strict=True):
            code = f"[{code} for {name} in range({size})]"
        return code


def _multiplier(seed: int) -> int:
    return 7919 * (seed + 1)


def _numbers(seed: int, count: int, places: Array | None = None) -> Array:
    places = np.arange(count) if places is None else places
    bases = ((places + 1 - count) * _multiplier(seed) - seed % 2) % PRIME
    return np.asarray(bases**3 % PRIME)


def code_for(values: Array) -> str | None:
    """For the nested lists, if the generator gives these very values."""
    if values.size < FEWEST_ELEMENTS or is_complex(values):
        return None
    is_whole = not is_floating(values)
    for seed in SEEDS:
        guess = _of_integers(seed, values) if is_whole else _fitted(seed, values)
        if not guess:
            continue
        for step in () if is_whole else (1, -1):
            flat = values.ravel()[::step].astype(float)
            if not (np.isfinite(flat[0]) and (flat[0] or step < 0)):
                run = np.isclose(flat, flat[0], 0, 0, equal_nan=True).argmin()
                guess = guess._replace(run=step * int(run), leader=float(flat[0]))
        if np.array_equal(guess.values(values.shape, values.dtype), values, equal_nan=not is_whole):
            return guess.code(values.shape, is_whole=is_whole)
    return None


def _of_integers(seed: int, values: Array) -> Generated | None:
    """How many are possible divides what the remainder has taken from each number."""
    low, last = min(int(values.min()), 0), values.ravel()[-FEWEST_ELEMENTS:].astype(int)
    count = int(np.gcd.reduce(_numbers(seed, last.size) - (last - low)))
    return Generated(seed, low, low + count) if count > int(values.max()) - low else None


def _fitted(seed: int, values: Array) -> Generated | None:
    """The line through the last finite elements."""
    places = np.flatnonzero(np.isfinite(values.ravel()))[-FEWEST_ELEMENTS:]
    if places.size < FEWEST_ELEMENTS:
        return None
    last, terms = values.ravel()[places].astype(float), np.ones((FEWEST_ELEMENTS, 3))
    if (last == last[0]).all():
        return Generated(seed, float(last[0]), float(last[0]))
    terms[:, 1] = (_numbers(seed, values.size, places) + 0.5) / PRIME
    *_, rows, columns = np.unravel_index(places, (1, *values.shape))
    terms[:, 2] = (rows == columns) & (values.ndim > 1)
    (low, width, diagonal), *_ = np.linalg.lstsq(terms, last)
    with np.errstate(all="ignore"):
        if not np.abs(terms @ (low, width, diagonal) - last).max() < abs(width) / 2 < 1e6:
            return None
    return Generated(seed, round(float(low), 2), round(float(low + width), 2), round(diagonal))
