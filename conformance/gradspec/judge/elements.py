"""In a formula of each element alone, a large element must hide no small one (OP-1, OP-7)."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from gradspec.judge.tolerance import has_sums
from gradspec.model.answer import Answer
from gradspec.model.arrays import Array, gaps, is_floating, wide
from gradspec.model.facts import Aspect, Fact

# The spec states it. Libraries promise a few roundings for a function, and a formula has several.
_ROUNDINGS = 32


def doubted(
    answer: Answer, facts: Mapping[Fact, Array | bool], unjudged: Collection[Fact]
) -> list[Fact]:
    """The facts with an element that only its conditioning could excuse."""
    if not answer.is_elementwise:
        return []
    # Arbitrary values may be hard on any formula. They count only where nothing else is judged.
    chosen = unjudged if answer.has_arbitrary_values else facts
    return [e for e in chosen if is_of_elements(answer, e) and _is_off(answer, e, facts[e])]


def is_of_elements(answer: Answer, fact: Fact) -> bool:
    if fact.aspect is Aspect.GRADIENT:
        return not (answer.has_kink or (answer.longest_sum and has_sums(answer, fact)))
    return fact.aspect is Aspect.VALUE and fact.subject in answer.outputs


def _is_off(answer: Answer, fact: Fact, actual: Array | bool) -> bool:
    expected, actual = answer.facts[fact], np.asarray(actual)
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.tobytes() == actual.tobytes() or not is_floating(expected):
        return False
    return bool((gaps(expected, actual) > own_rounding(answer, fact)).any())


def own_rounding(answer: Answer, fact: Fact) -> Array:
    """A kernel may flush what is below the smallest normal number."""
    sizes = np.abs(wide(answer.facts[fact]))
    relative = _ROUNDINGS * answer.precision.eps * np.where(np.isfinite(sizes), sizes, 0)
    return np.asarray(relative + 2 * answer.precision.smallest)
