"""Compares one fact with the answer. The method is stated in the spec, under OP-1."""

from __future__ import annotations

import math
from enum import Enum, auto

import numpy as np

from gradspec.model.answer import Answer
from gradspec.model.arrays import Array, is_floating, largest_finite
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Mismatch

MARGIN = 8
_FLOAT32_EPS = float(np.finfo(np.float32).eps)
_ONE_ORDER_LOWER = {
    Aspect.SECOND_GRADIENT: Aspect.GRADIENT,
    Aspect.THIRD_GRADIENT: Aspect.SECOND_GRADIENT,
    Aspect.SECOND_TANGENT: Aspect.TANGENT,
}


class Match(Enum):
    CLOSE = auto()
    # Only a tolerance that would also accept zero covers the difference.
    UNJUDGED = auto()
    WRONG = auto()


def compare(answer: Answer, fact: Fact, actual: Array | bool) -> Match:
    expected = answer.facts[fact]
    if isinstance(expected, bool) or isinstance(actual, bool):
        return Match.CLOSE if expected is actual else Match.WRONG
    if expected.shape != actual.shape or expected.dtype != actual.dtype:
        return Match.WRONG
    if expected.tobytes() == actual.tobytes() or _is_within_rounding(answer, expected, actual):
        return Match.CLOSE
    gap, size = answer.largest_gap(fact, actual), scale(answer, fact)
    rounding, growth = _rounding(answer, fact), _growth(answer, fact)
    moves = (0, *answer.moves.get(fact, ()))
    if not gap or any(gap <= growth * (rounding + MARGIN * each) < size for each in moves):
        return Match.CLOSE
    return Match.UNJUDGED if gap <= tolerance(answer, fact) else Match.WRONG


def may_yet_be_close(answer: Answer, fact: Fact, actual: Array) -> bool:
    """After more noisy runs. No tolerance that tells it from zero covers a gap of its own size."""
    return answer.largest_gap(fact, actual) < scale(answer, fact)


@np.errstate(invalid="ignore", over="ignore")
def _is_within_rounding(answer: Answer, expected: Array, actual: Array) -> bool:
    """A short cut for finite values, which most facts take."""
    if expected.dtype.kind not in "fc":
        return False
    size, (eps, tiny, *_) = _largest(expected), answer.precision
    gap = _largest(np.subtract(expected, actual, dtype=np.promote_types(expected.dtype, float)))
    return bool(gap <= MARGIN * (eps * size + tiny) < size < math.inf)


def _largest(values: Array) -> float:
    """In size, or NaN if any is. On a small array, `max` takes twice as long as `argmax`."""
    sizes = np.abs(values)
    return float(sizes.item(sizes.argmax()))


def mismatch(answer: Answer, fact: Fact, actual: Array | bool) -> Mismatch | None:
    if compare(answer, fact, actual) is not Match.WRONG:
        return None
    found = Mismatch(fact, answer.facts[fact], actual)
    if not found.is_comparable:
        return found
    return Mismatch(fact, found.expected, actual, tolerance(answer, fact), answer.undefined(fact))


def tolerance(answer: Answer, fact: Fact) -> float:
    return _growth(answer, fact) * (_rounding(answer, fact) + MARGIN * answer.spread(fact))


def _growth(answer: Answer, fact: Fact) -> float:
    """A long sum may be taken term by term, but in no dtype below float32."""
    if not answer.longest_sum or not has_sums(answer, fact):
        return 1
    return 1 + math.sqrt(answer.longest_sum) / 8 * min(_FLOAT32_EPS / answer.precision.eps, 1)


def has_sums(answer: Answer, fact: Fact) -> bool:
    """In a large case of one formula, only the gradient of what was broadcast has."""
    return not answer.is_elementwise or answer.facts[fact].size < answer.longest_sum / 4


def _rounding(answer: Answer, fact: Fact) -> float:
    if not is_floating(answer.facts[fact]):
        return 0
    return MARGIN * (answer.precision.eps * scale(answer, fact) + answer.precision.tiny)


def scale(answer: Answer, fact: Fact) -> float:
    largest = largest_finite(answer.facts[fact])
    if largest or fact.aspect not in _ONE_ORDER_LOWER:
        return largest
    # Zeros have no scale, and may be the difference of terms as large as the derivative before.
    return scale(answer, Fact(_ONE_ORDER_LOWER[fact.aspect], fact.subject))
