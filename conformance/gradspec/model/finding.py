"""What the judge has to say about a case that does not simply pass."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

import ml_dtypes
import numpy as np

from gradreport.results import Harm, Verdict
from gradspec.model.arrays import Array, gaps, is_floating, largest_finite, wide
from gradspec.model.facts import Fact, Stage

# It only chooses the words and the rank of a failure, and excuses nothing.
_ROUNDINGS = 16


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
    # The largest difference that rounding explains: in any element, or in each.
    tolerance: float | Array = 0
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
    def is_by_element(self) -> bool:
        return isinstance(self.tolerance, np.ndarray)

    def worst(self, count: int) -> list[tuple[tuple[int, ...], float]]:
        """The places of so many wrong elements, each with its tolerance."""
        bounds = np.broadcast_to(self.tolerance, np.shape(self.expected))
        with np.errstate(all="ignore"):
            excess = np.where(self.wrong, gaps(self.expected, self.actual) / (bounds + 1e-320), 0)
        flat = np.argsort(-excess, None, "stable")[: min(count, int(self.wrong.sum()))]
        places = [tuple(map(int, np.unravel_index(each, bounds.shape))) for each in flat]
        return [(each, float(bounds[each])) for each in places]

    @property
    def is_only_of_dtype(self) -> bool:
        """Whether the numbers are right, as far as the coarser of two dtypes holds them."""
        expected, actual = np.asarray(self.expected), np.asarray(self.actual)
        if expected.shape != actual.shape or expected.dtype == actual.dtype:
            return False
        return self.is_within(self.coarsest_eps)

    @property
    def coarsest_eps(self) -> float:
        sides = map(np.asarray, (self.expected, self.actual))
        return max(
            (float(ml_dtypes.finfo(e.dtype).eps) for e in sides if is_floating(e)), default=0
        )

    def is_within(self, eps: float) -> bool:
        """Whether a few roundings of this size explain the numbers. The shapes must agree."""
        apart = np.where(self.exempt, 0, gaps(self.expected, self.actual)).max(initial=0)
        return bool(apart <= _ROUNDINGS * eps * largest_finite(self.expected))

    @property
    def sizes(self) -> Array:
        """Of the expected elements, with 0 for those that are not finite."""
        return np.asarray(np.nan_to_num(np.abs(wide(self.expected)), posinf=0))

    @property
    def wrong(self) -> Array:
        """The elements that are beyond rounding. All are, if the two sides are not comparable."""
        if not self.is_comparable:
            return np.ones(np.shape(self.expected), bool)
        return np.asarray(
            np.where(self.exempt, 0, gaps(self.expected, self.actual)) > self.tolerance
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
    stage: Stage | None = None
    # False if any step of the body may be the one that raised.
    is_located: bool = True
    # For changed state: the backend also raised, which may be how it came to be left.
    follows_an_error: bool = False
    # What finite differences give for a wrong gradient.
    second_opinion: str | None = None

    @property
    def harm(self) -> Harm:
        if self.verdict is not Verdict.FAIL:
            return Harm.CRASH if self.verdict is Verdict.CRASH else Harm.CONVENTION
        # An example that raises where it should not is as loud as a program that does.
        if self.expected == "no error" or self.symptom is Symptom.OTHER_ERROR_TYPE:
            return Harm.RAISES
        if self.mismatch and self.mismatch.is_only_of_dtype:
            return Harm.OTHER_DTYPE
        return Harm.UNGUARDED if self.symptom is Symptom.MISSING_ERROR else Harm.WRONG

    @property
    def error_words(self) -> tuple[str, ...]:
        """How an unexpected error begins, without the sizes that vary from case to case."""
        is_error = self.symptom is Symptom.UNEXPECTED_ERROR
        return tuple(re.findall("[A-Za-z]+", str(self.actual))[:6]) if is_error else ()
