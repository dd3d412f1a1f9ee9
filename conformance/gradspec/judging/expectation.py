"""What the reference says that a program does, and how far rounding can move that."""

from __future__ import annotations

from functools import cached_property

import numpy as np

import refgrad
from refgrad.audit import Audit, auditing
from refgrad.dtypes import Array

from ..cases.values import uneven
from ..eager import Observer, Scope
from ..observation import FIRST_ORDER, SECOND_ORDER, Fact, Observation
from ..program import Program
from .finding import Mismatch

# The method is stated in the spec, under OP-1.
_MARGIN = 8
_NOISY_RUNS = 4


class ReferenceFailed(Exception):
    """The reference raised without naming a rule, which is a fault of ours."""


class Expectation:
    def __init__(self, program: Program) -> None:
        self.program = program
        observer = Observer(program, Scope(refgrad))
        with auditing(Audit()) as self.audit:
            observer.forward()
            # Derivatives compare and round too, which says nothing about the program.
            self.kinked = self.audit.kinked
            observer.backward()
        self.facts, self.raised = observer.observation.facts, observer.observation.raised
        if self.raised and not self.raised.rule:
            raise ReferenceFailed(str(self.raised))
        floats = {
            each.dtype for each in observer.scope.tensors.values() if each.is_floating_point()
        }
        coarsest = min(floats, key=lambda dtype: dtype.itemsize, default=refgrad.dtypes.float64)
        self.precision = np.finfo(coarsest.numpy)

    def mismatch(self, fact: Fact, actual: Array | bool) -> Mismatch | None:
        expected = self.facts[fact]
        if isinstance(expected, bool) or isinstance(actual, bool):
            return None if expected is actual else Mismatch(fact, expected, actual)
        if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
            return Mismatch(fact, expected, actual)
        if expected.tobytes() == actual.tobytes():
            return None
        gap, allowance = _largest_gap(fact, expected, actual), 0.0
        if expected.dtype.kind == "f":
            scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            tiny = float(self.precision.smallest_subnormal)
            allowance = _MARGIN * (float(self.precision.eps) * scale + tiny)
        if gap > allowance:
            allowance += _MARGIN * self._spread(fact, expected)
        return Mismatch(fact, expected, actual, allowance) if gap > allowance else None

    def _spread(self, fact: Fact, expected: Array) -> float:
        reruns = [np.asarray(run.facts[fact]) for run in self._noisy_runs]
        return max(_largest_gap(fact, expected, rerun) for rerun in reruns)

    @cached_property
    def _noisy_runs(self) -> list[Observation]:
        runs = []
        for number in range(_NOISY_RUNS):
            with auditing(Audit(noise=_Noise(number, float(self.precision.eps)))):
                runs.append(Observer(self.program, Scope(refgrad)).observe())
        return runs


class _Noise:
    """Moves each value by about one rounding error, differently on each call."""

    def __init__(self, run: int, eps: float) -> None:
        self.run, self.eps, self.calls = run, eps, 0

    def __call__(self, values: Array) -> Array:
        self.calls += 1
        noisy = values * (1 + self.eps * uneven(f"noise/{self.run}/{self.calls}", values.shape))
        # Multiples of 1/2 are exact everywhere. Moving them would excuse a wrong tie or jump.
        return np.where(values * 2 == np.round(values * 2), values, noisy)


def _largest_gap(fact: Fact, expected: Array, actual: Array) -> float:
    agree = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
    if fact.aspect in FIRST_ORDER + SECOND_ORDER:
        agree = agree | np.isnan(expected)  # UNDEF-5
    with np.errstate(invalid="ignore"):
        gaps = np.abs(expected.astype(float) - actual.astype(float))
    return float(np.where(agree, 0, np.where(np.isnan(gaps), np.inf, gaps)).max(initial=0))
