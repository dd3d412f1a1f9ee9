"""Holds a gradient to finite differences of a function about which nothing else is known.

Five evaluations along a direction give the slope. Their third and fourth differences vanish where
the function is smooth, and so bound what kinks, curvature and rounding have done to it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gradspec.model.arrays import Array

# Times the cube root of the dtype's epsilon. The longest suit a function that rounds more coarsely
# than its dtype shows.
_STEPS = (1, 0.3, 0.09, 3.3, 37, 400)
_LONGEST_STEP = 0.45
_SPLITS = 6
_SLOPE = np.array([1, -8, 0, 8, -1]) / 12
_ROUGHNESS = np.array([[-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]]) / [[4], [3]]

# A gradient, or for forward mode a function from a direction to the tangent of each term.
Derivative = Array | Callable[[Array], Array]


class Slope(NamedTuple):
    # As far as the rounded inputs have followed it.
    direction: Array
    step: float
    measured: float
    # What the gradient says, and how far from the measured slope a right one can be.
    claimed: float
    bound: float
    # What a bound must stay below to tell anything.
    size: float
    # Whether the step is short enough for the function.
    is_resolved: bool

    @property
    def error(self) -> float:
        return self.claimed - self.measured

    @property
    def agrees(self) -> bool:
        return abs(self.error) <= self.bound


@dataclass(frozen=True)
class Slopes:
    """`terms` gives each output element times its cotangent, or `None` if it refuses an input."""

    terms: Callable[[Array], Array | None]
    at: Array
    dtype: np.dtype[Any]
    centre: Array
    # Of the function's values, and of the gradient.
    eps: float
    gradient_eps: float
    # What rounding leaves of an element of the gradient where large terms cancel.
    residue: float = 0

    @np.errstate(all="ignore")
    def test(self, gradient: Derivative, direction: Array) -> Slope | bool:
        """A slope that contradicts the gradient, or else whether one confirms it."""
        found = self._along(gradient, direction)
        return found if isinstance(found, bool) or self._is_linear(gradient, found) else False

    def _is_linear(self, gradient: Derivative, slope: Slope) -> bool:
        """A median of ties is smooth along every line, yet its slopes do not add up."""
        rng, half, error = np.random.default_rng(0), slope.direction / 2, abs(slope.error)
        for _ in range(_SPLITS if np.count_nonzero(half) > 1 else 0):
            aside = rng.uniform(-2, 2, half.shape) * half
            first, second = (self._slope(gradient, half + e, slope.step) for e in (aside, -aside))
            if first and second:
                bound = first.bound + second.bound
                rounding = slope.bound + error * min(8 * self.eps ** (1 / 3), 1 / 2)
                is_kinked = bound > max(error, 8 * slope.bound)
                if is_kinked or abs(first.error + second.error - slope.error) > bound + rounding:
                    return False
        return True

    def _along(self, gradient: Derivative, direction: Array) -> Slope | bool:
        """Noise can make one step look sharper than it is.

        So a contradiction takes two steps that find the same error, and none that rules it out.
        """
        slopes = []
        for slope in filter(None, (self._slope(gradient, direction, h) for h in self._steps())):
            sharp = max(30 * self.eps ** (2 / 3), 2 * self.gradient_eps)
            if slope.agrees and slope.bound <= min(sharp, 1 / 4) * slope.size:
                return True
            slopes.append(slope)
        against = [e for e in slopes if e.is_resolved and abs(e.error) > 2 * e.bound]
        for first, second in itertools.combinations(sorted(against, key=lambda e: e.bound), 2):
            half = abs(first.error) / 2
            is_ruled_out = any(each.agrees and each.bound < half for each in slopes)
            if abs(first.error - second.error) < half and not is_ruled_out:
                return first
        return any(each.agrees and each.bound < each.size / 2 for each in slopes)

    @np.errstate(all="ignore")
    def is_bounded(self, direction: Array) -> bool:
        """Whether the slopes to both sides are finite, as they are at a kink but not at a pole."""
        long, _, short = (self.eps ** (1 / 3) * each for each in _STEPS[:3])
        rises = []
        for step in (long, short):
            ends = [self._terms_at(self._rounded(sign * step * direction)) for sign in (1, -1)]
            rises.append(sum(float(np.abs(e - self._middle).sum()) for e in ends) / step)
        noise = 4 * self.eps * float(np.abs(self._middle).sum()) / short
        return math.isfinite(sum(rises)) and rises[1] <= 2 * rises[0] + noise

    @np.errstate(all="ignore")
    def narrowed(self, gradient: Array, slope: Slope, fit: Callable[[Array], Array]) -> Slope:
        """The same fault in as few elements as still show it. `fit` makes a direction valid."""
        places = np.flatnonzero(slope.direction)
        direction = slope.direction
        while len(places) > 1:
            for half in np.array_split(places, 2):
                part = np.zeros(direction.shape)
                part.flat[half] = direction.flat[half]
                if isinstance(found := self._along(gradient, fit(part)), Slope):
                    places, slope = half, found
                    break
            else:
                break
        return slope

    def _steps(self) -> Iterator[float]:
        steps = (self.eps ** (1 / 3) * each for each in _STEPS)
        return (each for each in steps if each <= _LONGEST_STEP)

    @property
    def _middle(self) -> Array:
        return np.where(np.isfinite(self.centre), self.centre, 0)

    def _rounded(self, shift: Array) -> Array:
        return np.asarray(self.at + shift).astype(self.dtype).astype(float)

    def _terms_at(self, moved: Array) -> Array:
        """What is not finite at the centre, such as a masked logit, counts as a constant."""
        terms = self.terms(moved)
        if terms is None or terms.shape != self.centre.shape:
            return np.full(self.centre.shape, math.nan)
        return np.where(np.isfinite(self.centre), terms, 0)

    def _slope(self, gradient: Derivative, direction: Array, step: float) -> Slope | None:
        shift = np.where(direction != 0, self._rounded(step * direction) - self.at, 0)
        if not shift.any():
            return None
        points = [self._rounded(times * shift) for times in range(-2, 3)]
        rows = [self._middle if n == 2 else self._terms_at(each) for n, each in enumerate(points)]
        rises = np.stack(rows) - self._middle
        if not np.isfinite(rises).all():
            return None
        shifts = np.where(shift != 0, np.stack(points) - self.at, 0)
        moved = np.tensordot(_SLOPE, shifts, 1) / step
        claimed = gradient(moved) if callable(gradient) else np.where(moved, gradient, 0) * moved
        by_output = _SLOPE @ rises / step
        roughness = float(np.abs(_ROUGHNESS @ rises).sum()) / step
        # An element that has not changed may hide a change below its last digit.
        sizes, has_changed = np.abs(rows).max(0), rises.any(0)
        tiny = float(ml_dtypes.finfo(self.dtype).smallest_subnormal) * math.sqrt(sizes.size)
        rounding = self.eps * (0.75 * sizes[has_changed].sum() + _norm(sizes[~has_changed])) + tiny
        spread = max(_norm(claimed), _norm(by_output), abs(by_output.sum()))
        return Slope(
            moved,
            step,
            float(by_output.sum()),
            float(claimed.sum()),
            roughness + rounding / step + self.gradient_eps * spread + self.residue * _norm(moved),
            spread + _norm(self._middle) * np.abs(moved).max() / 100,
            roughness <= np.abs(by_output).sum() / 4 + 4 * rounding / step,
        )


def _norm(values: Array) -> float:
    return float(np.linalg.norm(values.ravel()))
