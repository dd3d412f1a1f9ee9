"""The tolerance follows the reference's formulas. At some values, other sound ones do worse."""

from __future__ import annotations

import numpy as np

from gradreport.results import Verdict
from gradspec.judge.tolerance import scale
from gradspec.model.answer import Answer
from gradspec.model.arrays import gaps
from gradspec.model.facts import DERIVATIVES, Fact
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.observation import Observation

# The spec states these, under OP-1: multiples of the tolerance, and a share of the tensor's size.
_LAST_DIGITS = 64
# TF32 misses by about 64 times the tolerance of float32, and must not pass for another algorithm.
_LAST_DIGITS_OF_A_DEVICE = 16
_LEADING_DIGITS = 0.1


def loses_last_digits(
    answer: Answer, mismatch: Mismatch, *, is_foreign: bool, is_on_device: bool = False
) -> bool:
    if isinstance(mismatch.tolerance, np.ndarray) or not mismatch.tolerance:
        return False
    if is_foreign or (answer.has_arbitrary_values and mismatch.fact.aspect in DERIVATIVES):
        times = _LAST_DIGITS
    # No algorithm rounds what is only copied, and noise does not move that.
    elif is_on_device and answer.spread(mismatch.fact):
        times = _LAST_DIGITS_OF_A_DEVICE
    else:
        return False
    gap = gaps(mismatch.expected, mismatch.actual)[mismatch.wrong].max(initial=0)
    return bool(gap <= _bound(answer, mismatch.fact, mismatch.tolerance, times, is_foreign))


def last_digits_of_a_framework(answer: Answer, fact: Fact, tolerance: float) -> float:
    """The largest gap that only differs."""
    return max(_bound(answer, fact, tolerance, _LAST_DIGITS, True), tolerance) if tolerance else 0


def _bound(answer: Answer, fact: Fact, tolerance: float, times: int, is_foreign: bool) -> float:
    if answer.precision.eps > float(np.finfo(np.float32).eps):
        return -1  # Half precision has no digits to spare.
    # Subnormal numbers have few digits to begin with, and a kernel may stop at the smallest normal.
    floor = answer.precision.smallest if is_foreign else 0
    # An error that reaches the leading digits is not in the last ones, however wide the bound.
    return max(min(times * tolerance, _LEADING_DIGITS * scale(answer, fact)), _LAST_DIGITS * floor)


def is_lost_in_last_digits(answer: Answer, finding: Finding, seen: Observation) -> bool:
    """Whether the last digits of a tensor are all that one of its small elements has."""
    mismatch = finding.mismatch
    if not (mismatch and mismatch.is_comparable and finding.verdict is Verdict.DIFFERS):
        return False
    is_lost = gaps(mismatch.expected, mismatch.actual) >= gaps(mismatch.expected, np.zeros(()))
    is_excused = loses_last_digits(
        answer, mismatch, is_foreign=bool(seen.translation), is_on_device=seen.is_on_device
    )
    return is_excused and bool((is_lost & mismatch.wrong).any())
