"""Which few things a backend should add next, so that the most cases can run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .results import CaseResult, Verdict

_MOST_STEPS = 5


class Unlock(NamedTuple):
    missing: list[str]
    # How many more cases lack nothing that is known, given the steps before this one.
    cases: int


def lacks_of(cases: Collection[CaseResult]) -> Iterable[frozenset[str]]:
    """A case stops at the first thing that it lacks, but other cases show what else it would."""
    working = {op for case in cases if case.verdict.is_judged for op in case.ops}
    absent = {each for case in cases for each in case.lacks or ()} - working
    for case in cases:
        if case.verdict is Verdict.UNSUPPORTED and case.lacks:
            yield frozenset(case.lacks) | absent.intersection(case.ops)


def unlocks(lacks: Iterable[frozenset[str]]) -> list[Unlock]:
    """Each step is the one or two things that give the most cases for each."""
    left, steps = Counter(lacks), list[Unlock]()
    while left and len(steps) < _MOST_STEPS:
        fewest = min(map(len, left))
        gains = {each: _gain(each, left) for each in left if len(each) <= max(fewest, 2)}
        best = min(gains, key=lambda each: (-gains[each] / len(each), sorted(each)))
        steps.append(Unlock(sorted(best), gains[best]))
        before, left = left, Counter()
        for each, count in before.items():
            left[each - best] += count
        del left[frozenset()]
    return steps


def _gain(added: frozenset[str], left: Counter[frozenset[str]]) -> int:
    return sum(left[each] for each in {added, *(frozenset([each]) for each in added)})
