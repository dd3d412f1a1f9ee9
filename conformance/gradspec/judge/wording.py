"""Puts findings into words."""

from __future__ import annotations

import math

import numpy as np

from gradreport.results import Verdict
from gradspec.model.arrays import Array, gaps, is_floating
from gradspec.model.facts import Aspect
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.observation import Crash, Raised, Unsupported

MOST_SHOWN = 12
# What to say where the claim should be false, and where it should be true.
_FALSE_CLAIMS = {
    Aspect.REQUIRES_GRAD: ("{} requires grad, and should not", "{} does not require grad"),
    Aspect.SHARES_MEMORY: (
        "{} shares memory with {}, and should have its own",
        "{} does not share memory with {}",
    ),
    Aspect.UNREACHED: (
        "the gradient of {} is None, and should not be",
        "{} gets a gradient in place of None, although no output of the pass depends on it",
    ),
    Aspect.RETURNS_TARGET: (
        "the write returns {} itself, and should not",
        "the write returns another tensor than {} itself",
    ),
    Aspect.VERSION_ROSE: (
        "the write raises the version of {}, and should leave it",
        "the write does not raise the version of {}",
    ),
}


def wrong_fact(verdict: Verdict, rule: str, mismatch: Mismatch, source: str = "") -> Finding:
    fact, expected, actual = mismatch.fact, mismatch.expected, mismatch.actual
    if isinstance(expected, bool):
        message = _FALSE_CLAIMS[fact.aspect][expected].format(fact.subject, fact.other)
        return Finding(verdict, rule, Symptom.WRONG_FACT, message + source, mismatch=mismatch)
    actual = np.asarray(actual)
    message = f"{fact} {'differs' if verdict is Verdict.DIFFERS else 'is wrong'}"
    dtypes = f"dtype {actual.dtype} in place of {expected.dtype}"
    if expected.shape != actual.shape:
        message = f"{fact} has the shape {list(actual.shape)} in place of {list(expected.shape)}"
    elif mismatch.is_only_of_dtype:
        message = f"{fact} has the right numbers, but the {dtypes}"
    elif expected.dtype != actual.dtype:
        message += f", and has the {dtypes}"
    sides = _side_by_side(mismatch, expected, actual)
    return Finding(verdict, rule, Symptom.WRONG_FACT, message + source, *sides, mismatch)


def unsupported(reason: Raised | str) -> Finding:
    return Finding(Verdict.UNSUPPORTED, None, Symptom.UNEXPECTED_ERROR, str(reason))


def absence(outcome: Crash | Unsupported) -> Finding:
    """For a case of which nothing was observed."""
    if isinstance(outcome, Unsupported):
        return unsupported(outcome.reason)
    symptom = Symptom.HANG if outcome.hung else Symptom.CRASH
    return Finding(Verdict.CRASH, None, symptom, outcome.reason)


def _side_by_side(mismatch: Mismatch, expected: Array, actual: Array) -> tuple[str, str]:
    """Both values, with just enough digits and elements to show how they differ."""
    if expected.shape != actual.shape or mismatch.is_only_of_dtype:
        return _type_of(expected), _type_of(actual)
    apart = np.where(mismatch.exempt, 0, gaps(expected, actual))
    worst = tuple(int(each) for each in np.unravel_index(apart.argmax(), apart.shape))
    worst = mismatch.worst(1)[0][0] if mismatch.is_by_element and mismatch.wrong.any() else worst
    gap = float(apart[worst])
    relative = gap / max(float(np.abs(complex(expected[worst]))), gap, 1e-300)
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
