"""What the judge has to say about a case that does not simply pass."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from enum import Enum

import numpy as np

from gradreport.results import Harm, Verdict
from refgrad.dtypes import Array, is_floating

from ..observation import Fact, Raised


class Symptom(Enum):
    WRONG_FACT = "wrong fact"
    MISSING_FACT = "missing fact"
    MISSING_ERROR = "missing error"
    OTHER_ERROR_TYPE = "other error type"
    UNEXPECTED_ERROR = "unexpected error"
    BROKEN_EXAMPLE = "broken example"
    CHANGED_STATE = "changed state"
    CRASH = "crash"
    HANG = "hang"


@dataclass(frozen=True)
class Mismatch:
    fact: Fact
    expected: Array | bool
    actual: Array | bool
    # The largest difference that rounding explains.
    allowance: float = 0
    # The elements that are not held to `expected`: they have no meaning, or a kink reaches them.
    exempt: Array | bool = False

    @property
    def is_comparable(self) -> bool:
        """Whether both sides are tensors of one shape and dtype."""
        expected, actual = self.expected, self.actual
        if isinstance(expected, bool) or isinstance(actual, bool):
            return False
        return (expected.shape, expected.dtype) == (actual.shape, actual.dtype)

    @property
    def wrong(self) -> Array:
        """The elements that are beyond rounding. All are, if the two sides are not comparable."""
        if not self.is_comparable:
            return np.ones(np.shape(self.expected), bool)
        return np.asarray(
            np.where(self.exempt, 0, gaps(self.expected, self.actual)) > self.allowance
        )


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    rule: str | None
    symptom: Symptom
    message: str
    expected: str | None = None
    actual: str | None = None
    mismatch: Mismatch | None = None
    # Where the backend raised, for an unexpected error.
    stage: int | None = None
    # False if any step of the body may be the one that raised.
    is_located: bool = True
    # What finite differences give for a wrong gradient.
    second_opinion: str | None = None

    @property
    def harm(self) -> Harm:
        if self.verdict is not Verdict.FAIL:
            return Harm.CRASH if self.verdict is Verdict.CRASH else Harm.CONVENTION
        # An example that raises where it should not is as loud as a program that does.
        if self.expected == "no error" or self.symptom is Symptom.OTHER_ERROR_TYPE:
            return Harm.RAISES
        return Harm.UNGUARDED if self.symptom is Symptom.MISSING_ERROR else Harm.WRONG

    @property
    def error_words(self) -> tuple[str, ...]:
        """How an unexpected error begins, without the sizes that vary from case to case."""
        is_error = self.symptom is Symptom.UNEXPECTED_ERROR
        return tuple(re.findall("[A-Za-z]+", str(self.actual))[:6]) if is_error else ()


def gaps(expected: Array | bool, actual: Array | bool) -> Array:
    """How far apart each two elements are. NaN is infinitely far from all but itself."""
    first, second = np.asarray(expected, float), np.asarray(actual, float)
    agree = (first == second) | (np.isnan(first) & np.isnan(second))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(agree, 0, np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf))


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


MOST_SHOWN = 12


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
