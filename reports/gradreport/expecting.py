"""Brings an expectations file in line with a run, and changes no more of it than it must.

The result lists every case of the run exactly. A pattern may take in cases that pass, but then a
longer `pass` entry takes them out again, so that none can start to fail unseen. Likewise
a failure of another grade than the pattern's gets an entry of its own.
"""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from .abilities import held_by
from .editions import edition_of
from .expectations import Ability, Entry, Expectations
from .limits import Grade, Limits, grade_of, limits_for, widest
from .results import CaseResult, Results
from .standing import LIMITED, Standing, standing_of
from .text import shortened

# What it takes for a pattern to be worth more than the ids that it stands for.
_LEAST_GAIN = 2
# Any other verdict stays within one operator or kind of program, where one reason can explain it.
_MAY_SPAN_BATCHES = (Standing.UNSUPPORTED,)
_EXCEPTION = "as an exception to a wider pattern"


class _Kind(NamedTuple):
    """What the cases of one entry have in common."""

    standing: Standing
    grade: Grade = ()


def updated(old: Expectations, results: Results) -> Expectations:
    listing = _Listing(results, old)
    listing.keep_what_holds()
    listing.add_patterns()
    listing.add_ids()
    newest = max([old.edition.number, *(edition_of(case.id) for case in results.cases)])
    has, edition = _abilities(old, results), replace(old.edition, number=newest)
    return Expectations(listing.finished(), old.opening, old.closing, has, edition)


def _abilities(old: Expectations, results: Results) -> list[Ability]:
    if not results.backend.abilities:
        return old.has
    earlier = {each.name: each for each in old.has}
    return [
        replace(earlier.get(name, Ability(name)), members=members)
        for name, members in held_by(results.backend.abilities).items()
    ]


def hidden_by_flaky(listed: Expectations, results: Results) -> list[str]:
    """The unsupported cases that no update can list, since a `flaky` entry decides them."""
    unsupported = (each.id for each in results.cases if standing_of(each) is Standing.UNSUPPORTED)
    return [
        case_id
        for case_id in unsupported
        if (entry := listed.entry_for(case_id)) and entry.standing is Standing.FLAKY
    ]


def _wanted(case: CaseResult, listed: Entry | None) -> Standing:
    standing = standing_of(case)
    if standing is Standing.ERROR and listed:
        return listed.standing  # The run cannot tell that it is mended.
    unlisted = (Standing.KNOWN, Standing.ERROR, Standing.UNJUDGED)
    return Standing.PASS if standing in unlisted else standing


def _limits(case: CaseResult, listed: Entry | None) -> Limits:
    wanted = _wanted(case, listed)
    earlier = listed.limits if listed and listed.standing is wanted else {}
    if wanted not in LIMITED:
        return {}
    return limits_for(case.errors, earlier) if case.errors else earlier


class _Listing:
    def __init__(self, results: Results, old: Expectations) -> None:
        self.results, self.old = results, old
        self.before = {case.id: old.entry_for(case.id) for case in results.cases}
        # People wrote the entries that skip or are flaky, and only they take them back.
        by_hand = (Standing.SKIP, Standing.FLAKY)
        self.fixed = [each for each in old.entries if each.standing in by_hand]
        self.cases = {
            case.id: case
            for case in results.cases
            if not ((entry := self.before[case.id]) and entry.standing in by_hand)
        }
        self.limits = {each.id: _limits(each, self.before[each.id]) for each in self.cases.values()}
        self.wanted = {
            case_id: _Kind(_wanted(case, self.before[case_id]), grade_of(self.limits[case_id]))
            for case_id, case in self.cases.items()
        }
        self.entries: dict[str, Entry] = {}
        # By the pattern of an entry. Its limits follow from the cases that it ends up with.
        self.kinds: dict[str, _Kind] = {}
        self.deciding: dict[str, Entry | None] = {}
        self.batches: dict[str, list[str]] = defaultdict(list)
        for case_id in self.cases:
            self.batches["/".join(case_id.split("/")[:2]) + "/"].append(case_id)

    def keep_what_holds(self) -> None:
        """An entry stays if it is right for a case, or if the run has none for it."""
        right: dict[str, Counter[_Kind]] = defaultdict(Counter)
        for case_id, wanted in self.wanted.items():
            if entry := self.before[case_id]:
                right[entry.pattern].update([wanted] * (entry.standing is wanted.standing))
        for entry in self.old.entries:
            own = _Kind(entry.standing, grade_of(entry.limits))
            if kinds := right.get(entry.pattern, Counter([own])):
                self.entries[entry.pattern] = entry
                self.kinds[entry.pattern] = own if own in kinds else kinds.most_common(1)[0][0]
        kept = Expectations(list(self.entries.values()))
        self.deciding = {case_id: kept.entry_for(case_id) for case_id in self.cases}

    def _is_right(self, case_id: str) -> bool:
        entry = self.deciding[case_id]
        return (self.kinds[entry.pattern] if entry else _Kind(Standing.PASS)) == self.wanted[
            case_id
        ]

    def _matching(self, entry: Entry) -> list[str]:
        start = entry.start
        near = (
            ids
            for key, ids in self.batches.items()
            if key.startswith(start) or start.startswith(key)
        )
        return [case_id for ids in near for case_id in ids if entry.matches(case_id)]

    def _won_by(self, entry: Entry, matching: list[str]) -> list[str]:
        return [
            case_id
            for case_id in matching
            if (other := self.deciding[case_id]) is None or other.precedence < entry.precedence
        ]

    def _gain(self, entry: Entry, kind: _Kind, matching: list[str]) -> int:
        won = self._won_by(entry, matching)
        right = sum(self.wanted[case_id] == kind for case_id in won)
        if entry.pattern in self.entries or (entry.standing is Standing.SKIP and right < len(won)):
            return 0  # Nothing could take a case out of a skip again.
        return right - sum(map(self._is_right, won))

    def _add(self, entry: Entry, kind: _Kind, matching: list[str]) -> None:
        self.entries[entry.pattern], self.kinds[entry.pattern] = entry, kind
        self.deciding |= dict.fromkeys(self._won_by(entry, matching), entry)

    def add_patterns(self) -> None:
        """Greedily. A pattern can make cases wrong, whose exceptions the next round finds."""
        while True:
            # Of two that gain as much, the longer claims less.
            queue = [
                (-most, -len(pattern), pattern, kind)
                for (kind, pattern), most in self._candidates().items()
            ]
            heapq.heapify(queue)
            matches: dict[str, list[str]] = {}
            added = False
            while queue:
                _, length, pattern, kind = heapq.heappop(queue)
                entry = Entry(kind.standing, pattern)
                if entry.pattern not in matches:
                    matches[entry.pattern] = self._matching(entry)
                gain = self._gain(entry, kind, matches[entry.pattern])
                if gain >= _LEAST_GAIN and queue and gain < -queue[0][0]:
                    heapq.heappush(queue, (-gain, length, pattern, kind))
                elif gain >= _LEAST_GAIN:
                    self._add(entry, kind, matches[entry.pattern])
                    added = True
            if not added:
                return

    def _candidates(self) -> dict[tuple[_Kind, str], int]:
        """Each with the number of wrongly listed cases that suggest it."""
        counts = Counter(
            (kind, pattern)
            for case_id, kind in self.wanted.items()
            if not self._is_right(case_id)
            for pattern in _patterns_for(case_id, kind.standing in _MAY_SPAN_BATCHES)
        )
        return {key: count for key, count in counts.items() if count >= _LEAST_GAIN}

    def add_ids(self) -> None:
        for case_id, kind in self.wanted.items():
            if not self._is_right(case_id):
                self._add(Entry(kind.standing, re.sub(r"[\s#?\[]", "*", case_id)), kind, [case_id])

    def finished(self) -> list[Entry]:
        decided: dict[str, list[str]] = defaultdict(list)
        for case_id, entry in self.deciding.items():
            if entry:
                decided[entry.pattern].append(case_id)
        earlier = {each.pattern: each for each in self.old.entries}
        was_used = {entry.pattern for entry in self.before.values() if entry}
        entries = [
            entry if entry is earlier.get(pattern) else self._explained(entry, decided[pattern])
            for pattern, entry in self.entries.items()
            if decided[pattern] or entry in self.fixed or pattern in earlier.keys() - was_used
        ]
        entries = [self._limited(each, decided[each.pattern]) for each in entries]
        # An exception goes when the pattern that it was one to has gone.
        wider = Expectations([each for each in entries if each.standing is not Standing.PASS])
        return [
            each
            for each in entries
            if each.standing is not Standing.PASS
            or not decided[each.pattern]
            or any(map(wider.entry_for, decided[each.pattern]))
        ]

    def _limited(self, entry: Entry, case_ids: list[str]) -> Entry:
        limits = widest(self.limits[case_id] for case_id in case_ids)
        return replace(entry, limits=limits) if case_ids else entry

    def _explained(self, entry: Entry, case_ids: list[str]) -> Entry:
        """With the reason that its cases had before, or else one from the run."""
        if entry.standing is Standing.PASS:
            return replace(entry, reason=_EXCEPTION)
        befores = (self.before[case_id] for case_id in case_ids)
        unexcused = (
            Standing.PASS,
            *[Standing.UNSUPPORTED] * (entry.standing not in _MAY_SPAN_BATCHES),
        )
        inherited = Counter(each for each in befores if each and each.standing not in unexcused)
        for source, _ in inherited.most_common(1):
            comments = source.comments if source.pattern == entry.pattern else ()
            return replace(entry, reason=source.reason, comments=comments)
        reasons = Counter(self._reason(self.cases[case_id]) for case_id in case_ids)
        return replace(entry, reason=shortened(reasons.most_common(1)[0][0], 120).strip())

    def _reason(self, case: CaseResult) -> str:
        if case.failure is None or case.observed:
            return " ".join(filter(None, [case.rule, case.message or case.verdict.value]))
        failure = self.results.failures[case.failure]
        return " ".join(filter(None, [failure.rule, f"{failure.cause}: {failure.message}"]))


def _patterns_for(case_id: str, may_span: bool) -> set[str]:
    """Its folders, and its batch or part with one of its choices."""
    parts = case_id.split("/")
    shallowest = 1 if may_span else 2
    folders = ["/".join(parts[:depth]) + "/" for depth in range(shallowest, len(parts))]
    choices = {each for part in parts[2:] for each in part.split(",") if "=" in each}
    # `form=` stands for every form, and `form=out` for those that start so.
    choices |= {each.partition("=")[0] + "=" for each in choices}
    choices |= {
        each.partition("-")[0] for each in choices if not each.partition("-")[0].endswith("=")
    }
    patterns = {f"{folder}*" for folder in folders}
    patterns |= {f"{folder}*{each}*" for folder in folders[: 3 - shallowest] for each in choices}
    return {each for each in patterns if not re.search(r"[\s#?\[]", each)}
