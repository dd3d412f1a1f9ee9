"""Puts findings into words."""

from __future__ import annotations

import math

import numpy as np

from gradreport.results import Verdict
from gradspec.model.arrays import Array, gaps, is_floating
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.observation import Crash, Raised, Unsupported

MOST_SHOWN = 12


def wrong_fact(verdict: Verdict, rule: str, mismatch: Mismatch, source: str = "") -> Finding:
    expected, actual = _side_by_side(mismatch)
    if isinstance(mismatch.expected, bool):
        message = f"{'expected' if mismatch.expected else 'did not expect'} that {mismatch.fact}"
    else:
        message = f"{mismatch.fact} {'differs' if verdict is Verdict.DIFFERS else 'is wrong'}"
    message += source
    return Finding(verdict, rule, Symptom.WRONG_FACT, message, expected, actual, mismatch)


def unsupported(reason: Raised | str) -> Finding:
    return Finding(Verdict.UNSUPPORTED, None, Symptom.UNEXPECTED_ERROR, str(reason))


def absence(outcome: Crash | Unsupported) -> Finding:
    """For a case of which nothing was observed."""
    if isinstance(outcome, Unsupported):
        return unsupported(outcome.reason)
    symptom = Symptom.HANG if outcome.hung else Symptom.CRASH
    return Finding(Verdict.CRASH, None, symptom, outcome.reason)


def _side_by_side(mismatch: Mismatch) -> tuple[str, str]:
    """Both values, with just enough digits and elements to show how they differ."""
    expected, actual = mismatch.expected, mismatch.actual
    if isinstance(expected, bool) or isinstance(actual, bool):
        return str(expected), str(actual)
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return _type_of(expected), _type_of(actual)
    apart = np.where(mismatch.exempt, 0, gaps(expected, actual))
    worst = tuple(int(each) for each in np.unravel_index(apart.argmax(), apart.shape))
    gap = float(apart[worst])
    relative = gap / max(abs(float(expected[worst])), gap, 1e-300)
    digits = 4 - math.floor(math.log10(relative)) if 0 < relative < 0.01 else 4
    if expected.size <= MOST_SHOWN:
        return numbers(expected, digits), numbers(actual, digits)
    where = f" at {list(worst)} of {_type_of(expected)}"
    return numbers(expected[worst], digits) + where, numbers(actual[worst], digits) + where


def _type_of(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


def numbers(array: Array, digits: int) -> str:
    if array.ndim:
        return f"[{', '.join(numbers(each, digits) for each in array)}]"
    return f"{array.item() + 0:.{digits}g}" if is_floating(array) else str(array.item())
