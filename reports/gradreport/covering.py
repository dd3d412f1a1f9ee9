"""Finds a few patterns with conditions that take in some cases of a run, and none of the others.

It learns one rule at a time within a batch, as FOIL does: add the condition that best separates the
wanted cases from the others, until none of those is left. Other batches then join the rule if it is
right for them too. A set of cases is an integer, with a bit for each case of the batch.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from .conditions import (
    CHOICES,
    DTYPE,
    MODE,
    SUBJECT,
    Conditions,
    batch_of,
    either,
    shared_start,
    words_of,
)
from .results import Results

# A rule may leave out so many odd cases by all their choices at once, in place of being split.
_MOST_ODD = 3
# About as many characters as an id has. A rule is not worth more than the ids of its cases.
_ID = 60
_UNSPELLABLE = re.compile(r"[\s#?\[{|}]|<=|(?<!=)\*|^(if|unless)$", re.IGNORECASE)

Cases = int


class Cover(NamedTuple):
    pattern: str
    conditions: Conditions
    case_ids: list[str]


class _Test(NamedTuple):
    is_required: bool
    facet: str
    words: tuple[str, ...]


class Batch:
    def __init__(self, case_ids: list[str], *, names_subjects: bool) -> None:
        self.case_ids = case_ids
        self.part = case_ids[0].partition("/")[0]
        # A rule names the values that its cases have of these, and so claims no others.
        self.named = (*[SUBJECT] * names_subjects, DTYPE, MODE)
        self.all: Cases = (1 << len(case_ids)) - 1

    @cached_property
    def facets(self) -> dict[str, dict[str, Cases]]:
        having: dict[str, Cases] = defaultdict(int)
        facet_of: dict[str, str] = {}
        for position, case_id in enumerate(self.case_ids):
            words, case = words_of(case_id), 1 << position
            facet_of |= words
            for word in words:
                having[word] |= case
        facets: dict[str, dict[str, Cases]] = defaultdict(dict)
        for word in sorted(having):
            if not _UNSPELLABLE.search(word):
                facets[facet_of[word]][word] = having[word]
        return dict(facets)

    @cached_property
    def having(self) -> dict[str, Cases]:
        return {word: cases for each in self.facets.values() for word, cases in each.items()}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {case_id: position for position, case_id in enumerate(self.case_ids)}

    def of(self, case_ids: Iterable[str]) -> Cases:
        return sum(1 << self._positions[each] for each in case_ids)

    def ids_of(self, cases: Cases) -> list[str]:
        return [self.case_ids[each.start()] for each in re.finditer("1", f"{cases:b}"[::-1])]

    def passing(self, tests: Iterable[_Test]) -> Cases:
        cases = self.all
        for test in tests:
            having = reduce(or_, (self.having.get(word, 0) for word in test.words), 0)
            cases &= having if test.is_required else ~having
        return cases

    def words_among(self, cases: Cases, facet: str) -> list[str]:
        return [word for word, having in self.facets.get(facet, {}).items() if having & cases]


def batches_of(results: Results) -> dict[str, Batch]:
    """The subject of a program is its views or its operator, and a run may have had only some."""
    members = defaultdict(list)
    for case in results.cases:
        members[batch_of(case.id)].append(case.id)
    filters = results.selection.keys()
    has_some = {
        "rules": not filters.isdisjoint(["ops", "case", "order"]),
        "programs": not filters.isdisjoint(["ops", "case", "smoke", "standard"]),
    }
    return {
        name: Batch(case_ids, names_subjects=has_some.get(name.partition("/")[0], False))
        for name, case_ids in members.items()
    }


def covers(wanted: dict[Batch, Cases], others: dict[Batch, Cases]) -> Iterator[Cover]:
    """A case that is in neither may be taken in or not. One that no rule is worth is left out."""
    left = dict(sorted(wanted.items(), key=lambda each: -each[1].bit_count()))
    while left := {batch: cases for batch, cases in left.items() if cases}:
        seed = next(iter(left))
        tests = _learnt(seed, left[seed], others[seed])
        if tests is None:
            left[seed] &= left[seed] - 1  # Its first case cannot be told from one of the others.
            continue
        taken = {
            batch: left[batch] & passing
            for batch in left
            if batch.part == seed.part
            and left[batch] & (passing := batch.passing(tests))
            and not others[batch] & passing
        }
        for batch, cases in taken.items():
            left[batch] &= ~cases
        cover = _spelt(tests, taken, others)
        if len(cover.case_ids) > 1 and len(str(cover.conditions)) < _ID * len(cover.case_ids):
            yield cover


def _learnt(batch: Batch, wanted: Cases, others: Cases) -> list[_Test] | None:
    tests: list[_Test] = []
    kept, rest = wanted, others
    while rest:
        test = _best_test(batch, kept, rest)
        if test is None:
            return None
        tests.append(test)
        passing = batch.passing([test])
        kept, rest = kept & passing, rest & passing
    return _widened(batch, _needed(tests, {batch: others}), wanted, others)


def _best_test(batch: Batch, wanted: Cases, others: Cases) -> _Test | None:
    """One that loses no wanted case comes first, however little it achieves."""
    count, total = wanted.bit_count(), (wanted | others).bit_count()

    def merit(option: tuple[_Test, Cases]) -> tuple[bool, float, int]:
        test, passing = option
        kept = (wanted & passing).bit_count()
        gain = kept * math.log(kept / ((wanted | others) & passing).bit_count() * total / count)
        return kept == count, gain / (1 + len(test.words) / 10), -sum(map(len, test.words))

    options = (
        (test, passing)
        for facet, words in batch.facets.items()
        if facet != CHOICES
        for test, passing in _tests_of(facet, words, wanted, others)
        if wanted & passing and others & ~passing
    )
    best = max(options, key=merit, default=None)
    if best is None or wanted & ~best[1]:
        odd = _Test(False, CHOICES, tuple(batch.words_among(others, CHOICES)))
        passing = batch.passing([odd]) if len(odd.words) <= _MOST_ODD else batch.all
        if not others & passing and not wanted & ~passing:
            return odd
    return best[0] if best else None


def _tests_of(
    facet: str, words: dict[str, Cases], wanted: Cases, others: Cases
) -> Iterator[tuple[_Test, Cases]]:
    """Requires the words that are most often wanted, or excludes those that are least."""
    both = wanted | others
    shares = {
        word: (cases & wanted).bit_count() / (cases & both).bit_count()
        for word, cases in words.items()
        if cases & both
    }
    for is_required in (True, False):
        ordered = sorted(shares, key=shares.__getitem__, reverse=is_required)
        having = 0
        for end, word in enumerate(ordered, 1):
            having |= words[word]
            is_boundary = end == len(ordered) or shares[ordered[end]] != shares[word]
            if is_boundary and not (is_required and word.endswith("=*")):
                passing = having if is_required else ~having
                yield _Test(is_required, facet, tuple(ordered[:end])), passing


def _needed(
    tests: list[_Test], others: dict[Batch, Cases], fixed: Sequence[_Test] = ()
) -> list[_Test]:
    """Without the tests and the excluded words that later ones have made redundant."""
    singly = [
        test._replace(words=words)
        for test in tests
        for words in ([test.words] if test.is_required else [(each,) for each in test.words])
    ]
    for test in sorted(singly, key=lambda each: -sum(map(len, each.words))):
        fewer = [each for each in singly if each != test]
        if not any(cases & batch.passing([*fixed, *fewer]) for batch, cases in others.items()):
            singly = fewer
    return singly


def _widened(batch: Batch, tests: list[_Test], wanted: Cases, others: Cases) -> list[_Test]:
    """Each required test gets the alternatives that add only wanted cases."""
    for position, test in enumerate(tests):
        if test.is_required:
            rest = batch.passing(tests[:position] + tests[position + 1 :])
            words = batch.words_among(wanted & rest, test.facet)
            harmless = [e for e in words if not batch.facets[test.facet][e] & others & rest]
            tests[position] = test._replace(words=tuple(harmless))
    return tests


def _spelt(tests: list[_Test], taken: dict[Batch, Cases], others: dict[Batch, Cases]) -> Cover:
    def among(facet: str) -> _Test:
        words = {e for batch, cases in taken.items() for e in batch.words_among(cases, facet)}
        return _Test(True, facet, tuple(words))

    def is_used(word: str) -> bool:
        return any(batch.having.get(word, 0) & cases for batch, cases in taken.items())

    named = [each for each in map(among, next(iter(taken)).named) if each.words]
    tests = _needed(tests, {batch: others[batch] for batch in taken}, named)
    case_ids = [case_id for batch, cases in taken.items() for case_id in batch.ids_of(cases)]
    pattern = _pattern_for(case_ids)
    folders = pattern.split("/")[2:]
    terms = sorted({either(filter(is_used, each.words)) for each in tests if each.is_required})
    terms += [either(each.words) for each in named]
    excluded: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        if not test.is_required:
            key, is_choice, _ = test.words[0].partition("=")
            is_one_choice = is_choice and test.facet not in (SUBJECT, CHOICES)
            excluded[key if is_one_choice else test.words[0]] += test.words
    conditions = Conditions(
        tuple(each for each in terms if each not in folders),
        tuple(sorted(map(either, excluded.values()))),
    )
    return Cover(pattern, conditions, case_ids)


def _pattern_for(case_ids: Collection[str]) -> str:
    """It names every batch, and goes as deep as all the cases agree."""
    split = [each.split("/") for each in case_ids]
    shared = shared_start(each[2:-1] for each in split)
    return either("/".join([*each[:2], *shared, "*"]) for each in split)
