"""What the reference says that a program does, and how far rounding can move that."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import refgrad
from refgrad.audit import Audit, auditing
from refgrad.dtypes import Array, is_floating

from ..cases.values import uneven
from ..eager import Observer, Scope
from ..observation import DERIVATIVES, Aspect, Fact, Observation
from ..program import Program
from .finding import Mismatch, gaps

# The method is stated in the spec, under OP-1.
MARGIN = 8
_NOISY_RUNS = 4


class ReferenceFailed(Exception):
    """The reference raised without naming a rule, which is a fault of ours."""


class Precision(NamedTuple):
    eps: float
    tiny: float
    # The range of normal numbers.
    smallest: float
    largest: float

    @staticmethod
    @cache
    def coarsest(dtypes: frozenset[np.dtype[Any]]) -> Precision:
        found = [ml_dtypes.finfo(each) for each in dtypes]
        return Precision(
            max(float(each.eps) for each in found),
            max(float(each.smallest_subnormal) for each in found),
            max(float(each.smallest_normal) for each in found),
            min(float(each.max) for each in found),
        )


class Expectation:
    """`new_scope` can run a step otherwise, to learn what a known wrong formula would give."""

    def __init__(
        self, program: Program, new_scope: Callable[[], Scope] = lambda: Scope(refgrad)
    ) -> None:
        self.program, self.new_scope = program, new_scope
        observer = Observer(program, new_scope())
        with auditing(Audit()) as self.audit:
            observer.forward()
            # Derivatives compare and round too, which says nothing about the program.
            self.kinked = self.audit.kinked
            observer.backward()
        seen = without_own_error(observer.observation)
        self.facts, self.raised = seen.facts, seen.raised
        tensors = observer.scope.tensors.values()
        floats = {each.dtype.numpy for each in tensors if each.is_floating_point()}
        self.precision = Precision.coarsest(frozenset(floats or {np.dtype(float)}))
        self._noisy_runs: list[Observation] = []
        self._scales: dict[Fact, float] = {}

    def mismatch(self, fact: Fact, actual: Array | bool) -> Mismatch | None:
        expected = self.facts[fact.counterpart]
        if isinstance(expected, bool) or isinstance(actual, bool):
            return None if expected is actual else Mismatch(fact, expected, actual)
        if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
            return Mismatch(fact, expected, actual)
        gap = self.largest_gap(fact, actual)
        if not gap or self._is_clearly_within(fact, gap) or gap <= self.allowance(fact):
            return None
        return Mismatch(fact, expected, actual, self.allowance(fact), self.undefined(fact))

    def is_unjudged(self, fact: Fact, actual: Array | bool) -> bool:
        """Whether only a tolerance that would also accept zero covers the difference."""
        expected = self.facts[fact.counterpart]
        if not Mismatch(fact, expected, actual).is_comparable:
            return False
        gap = self.largest_gap(fact, np.asarray(actual))
        return bool(gap) and not self._is_clearly_within(fact, gap) and gap <= self.allowance(fact)

    def _is_clearly_within(self, fact: Fact, gap: float) -> bool:
        rounding, scale = self._rounding(fact), self.scale(fact)
        # A noisy run is dear. Most gaps need none, and the first one explains most others.
        moves = itertools.chain([0.0], self._moves(fact))
        return any(gap <= rounding + MARGIN * each < scale for each in moves)

    def allowance(self, fact: Fact) -> float:
        return self._rounding(fact) + MARGIN * self.spread(fact)

    def _rounding(self, fact: Fact) -> float:
        if not is_floating(np.asarray(self.facts[fact.counterpart])):
            return 0
        return MARGIN * (self.precision.eps * self.scale(fact) + self.precision.tiny)

    def undefined(self, fact: Fact) -> Array:
        """The elements of a gradient that are NaN (UNDEF-5), or infinite by overflow."""
        expected = np.asarray(self.facts[fact.counterpart], float)
        if fact.aspect not in DERIVATIVES:
            return np.zeros(expected.shape, bool)
        undefined = np.isnan(expected) if self.kinked else ~np.isfinite(expected)
        if fact.aspect is Aspect.TANGENT:  # Nor has a NaN a tangent, as the mean of nothing shows.
            undefined = undefined | np.isnan(self.facts[Fact(Aspect.KEPT, fact.subject)])
        return np.asarray(undefined)

    def scale(self, fact: Fact) -> float:
        if fact not in self._scales:
            self._scales[fact] = self._largest(fact)
        return self._scales[fact]

    def _largest(self, fact: Fact) -> float:
        sizes = np.abs(np.asarray(self.facts[fact.counterpart], float))
        largest = float(sizes[np.isfinite(sizes)].max(initial=0))
        if largest or fact.aspect is not Aspect.SECOND_GRADIENT:
            return largest
        # Zeros have no scale, and may be the difference of terms as large as the first gradient.
        return self.scale(Fact(Aspect.GRADIENT, fact.subject))

    def largest_gap(self, fact: Fact, other: Array) -> float:
        expected = np.asarray(self.facts[fact.counterpart])
        if expected.dtype == other.dtype and expected.tobytes() == other.tobytes():
            return 0
        return float(np.where(self.undefined(fact), 0, gaps(expected, other)).max(initial=0))

    def spread(self, fact: Fact) -> float:
        """Infinite if noise can even change the tensor's shape, or make the program invalid."""
        return max(self._moves(fact))

    def _moves(self, fact: Fact) -> Iterator[float]:
        shape = np.shape(self.facts[fact.counterpart])
        for number in range(_NOISY_RUNS):
            if number == len(self._noisy_runs):
                with auditing(Audit(noise=_Noise(number, self.precision))):
                    seen = Observer(self.program, self.new_scope()).observe()
                self._noisy_runs.append(without_own_error(seen))
            moved = self._noisy_runs[number].facts.get(fact.counterpart)
            is_alike = isinstance(moved, np.ndarray) and moved.shape == shape
            yield self.largest_gap(fact, np.asarray(moved)) if is_alike else math.inf


def without_own_error(seen: Observation) -> Observation:
    """A run of the reference that ran out of memory, say, tells nothing about the program."""
    if seen.raised and not seen.raised.rule:
        raise ReferenceFailed(str(seen.raised))
    return seen


class _Noise:
    """Moves each value by about one rounding error, and lets it overflow and underflow."""

    def __init__(self, run: int, precision: Precision) -> None:
        self.run, self.precision, self.calls = run, precision, 0

    def __call__(self, values: Array) -> Array:
        self.calls += 1
        eps, _, smallest, largest = self.precision
        # Runs come in opposite pairs, so that a value on the brink of a branch falls both ways.
        moves = uneven(f"noise/{self.run // 2}/{self.calls}", values.shape) * (-1) ** self.run
        noisy = values * (1 + eps * moves)
        size = np.abs(noisy)
        return np.where(size < smallest, 0, np.where(size > largest, noisy * np.inf, noisy))
