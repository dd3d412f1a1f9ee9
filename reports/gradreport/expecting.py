"""Brings an expectations file in line with a run, and changes no more of it than it must.

The result lists every case of the run exactly, so that none can start to fail unseen. A new entry
takes in cases of one cause, one verdict and one grade, and no others.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from .abilities import held_by
from .conditions import Conditions, alternatives, batch_of, either, words_of
from .covering import Batch, Cases, batches_of, covers
from .editions import edition_of
from .entries import CAUSE, Entry
from .expectations import Ability, Expectations, Lack
from .lacking import undeclared_in
from .limits import Grade, Limits, grade_of, limits_for, widest
from .results import CaseResult, Results
from .standing import LIMITED, Standing, standing_of
from .text import shortened
from .titles import title_of

_EXCEPTION = "as an exception to a wider pattern"
# People wrote such entries, or a run gave up, and only people take them back.
_FIXED = (Standing.SKIP, Standing.FLAKY)


class _Kind(NamedTuple):
    """What the cases of one entry have in common."""

    standing: Standing
    grade: Grade = ()


class _Group(NamedTuple):
    """Cases that may share a new entry."""

    kind: _Kind
    heading: tuple[str, ...]
    reason: str


_PASSES, _UNSUPPORTED = _Kind(Standing.PASS), _Kind(Standing.UNSUPPORTED)


def updated(old: Expectations, results: Results) -> Expectations:
    listing = _Listing(results, old)
    listing.keep_what_holds()
    listing.add_lacks()
    listing.add_entries()
    newest = max([old.edition.number, *(edition_of(case.id) for case in results.cases)])
    has, edition = _abilities(old, results), replace(old.edition, number=newest)
    return Expectations(listing.finished(), old.opening, old.closing, has, edition, listing.lacks)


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
    return [
        case.id
        for case in results.cases
        if standing_of(case) is Standing.UNSUPPORTED
        and not listed.lists_a_lack_of(case)
        and (entry := listed.entry_for(case.id))
        and entry.standing is Standing.FLAKY
    ]


def _wanted(case: CaseResult, listed: Entry | None) -> Standing:
    standing = standing_of(case)
    if standing is Standing.ERROR and listed:
        return listed.standing  # The run cannot tell that it is mended.
    unlisted = (Standing.KNOWN, Standing.ERROR, Standing.UNJUDGED)
    return Standing.PASS if standing in unlisted else standing


def _limits(case: CaseResult, listed: Entry | None, wanted: Standing) -> Limits:
    if wanted not in LIMITED:
        return {}
    earlier = listed.limits if listed and listed.standing is wanted else {}
    return limits_for(case.errors, earlier) if case.errors else earlier


class _Listing:
    def __init__(self, results: Results, old: Expectations) -> None:
        self.results, self.old = results, old
        self.cases = {case.id: case for case in results.cases}
        self.before = {case_id: old.entry_for(case_id) for case_id in self.cases}
        self.limits: dict[str, Limits] = {}
        # Of the cases that no fixed entry decides.
        self.wanted: dict[str, _Kind] = {}
        for case_id, entry in self.before.items():
            if not (entry and entry.standing in _FIXED):
                standing = _wanted(self.cases[case_id], entry)
                limits = self.limits[case_id] = _limits(self.cases[case_id], entry, standing)
                self.wanted[case_id] = _Kind(standing, grade_of(limits))
        # By their keys. An entry's limits follow from the cases that it ends up with.
        self.entries: dict[str, Entry] = {}
        self.kinds: dict[str, _Kind] = {}
        # For each new entry: the earlier one that it takes over from, if any.
        self.sources: dict[str, Entry | None] = {}
        self.added: set[str] = set()
        self.headings = {line: each.heading for each in old.entries for line in each.heading}
        self.deciding: dict[str, Entry | None] = {e: self.before[e] for e in self.wanted}
        gained = old.gained_by(results.backend)
        self.lacks = {name: each for name, each in old.lacks.items() if name not in gained}
        # The cases that those list.
        self.lacking: set[str] = set()

    def keep_what_holds(self) -> None:
        """A plain pattern stays if it is right for a case, and one with conditions if for all."""
        used = self._by_entry()
        for entry in self.old.entries:
            own = _Kind(entry.standing, grade_of(entry.limits))
            kinds = [self.wanted[each] for each in used[entry.key]] or [own]
            if right := Counter(each for each in kinds if each.standing is entry.standing):
                self._add(entry, own if own in right else right.most_common(1)[0][0])
        gone = set[str]()
        while True:
            for entry in self.old.entries:
                if entry.key not in self.entries and entry.key not in gone:
                    gone.add(entry.key)
                    for rest in _beyond(entry, self.cases):
                        self.kinds.setdefault(rest.key, _Kind(rest.standing, grade_of(rest.limits)))
                        self.entries.setdefault(rest.key, rest)
                        self.sources[rest.key] = entry
            # What is gone may have hidden a case from an entry that is wrong for it.
            self._decide(e for e, by in self.deciding.items() if by and by.key not in self.entries)
            deciders = (self.deciding[each] for each in self._wrong())
            spent = {e.key for e in deciders if e and (e.conditions or "*" not in e.pattern)}
            if not spent:
                return
            for key in spent:
                del self.entries[key]

    def add_lacks(self) -> None:
        for case_id, case in self.cases.items():
            if standing_of(case) is not Standing.UNSUPPORTED:
                continue
            names = undeclared_in(case, self.results.backend.abilities)
            if case_id not in self.wanted or not self._is_right(case_id):
                self.lacks |= {name: Lack(name) for name in names if name not in self.lacks}
        listed = Expectations(lacks=self.lacks)
        unsupported = (each for each, kind in self.wanted.items() if kind == _UNSUPPORTED)
        self.lacking = {each for each in unsupported if listed.lists_a_lack_of(self.cases[each])}

    def add_entries(self) -> None:
        groups: dict[_Group, list[str]] = defaultdict(list)
        for case_id in self._wrong():
            groups[self._group_of(case_id)].append(case_id)
        batches = batches_of(self.results)

        @cache
        def claimed(batch: Batch, standing: Standing) -> Cases:
            return batch.of(each for each in batch.case_ids if not self._is_free(each, standing))

        touched = set[Batch]()
        for group, case_ids in groups.items():
            standing, by_batch = group.kind.standing, defaultdict(list)
            for case_id in case_ids:
                # The title of an example says more than any condition.
                if standing is Standing.UNSUPPORTED or not case_id.startswith("rules/"):
                    by_batch[batches[batch_of(case_id)]].append(case_id)
            wanted = {batch: batch.of(members) for batch, members in by_batch.items()}
            others = {batch: claimed(batch, standing) & ~cases for batch, cases in wanted.items()}
            for cover in covers(wanted, others):
                self._add_new(cover.pattern, cover.conditions, cover.case_ids[0])
            touched.update(wanted)
        self._decide(each for batch in touched for each in batch.case_ids if each in self.wanted)
        for case_id in self._wrong():
            pattern = re.sub(r"[\s#?\[{|}]", "*", case_id)
            self.deciding[case_id] = self._add_new(pattern, Conditions(), case_id)

    def finished(self) -> list[Entry]:
        decided = self._by_entry()
        # Any other entry without a case is about cases that the run does not have.
        spent = {entry.key for entry in self.before.values() if entry} | self.added
        entries = [
            replace(entry, limits=widest(map(self.limits.__getitem__, decided[key])))
            if decided[key]
            else entry
            for key, entry in self.entries.items()
            if decided[key]
            or key not in spent
            or (entry.standing in _FIXED and key not in self.added)
        ]
        # An exception goes when the pattern that it was one to has gone.
        wider = Expectations([each for each in entries if each.standing is not Standing.PASS])
        return self._with_orphaned_comments(
            [
                each
                for each in entries
                if each.standing is not Standing.PASS
                or not decided[each.key]
                or any(map(wider.entry_for, decided[each.key]))
            ]
        )

    def _with_orphaned_comments(self, entries: list[Entry]) -> list[Entry]:
        """Those of an entry that is gone stand above the first one that replaces it."""
        placed = {each.comments for each in entries}
        entries = sorted(entries, key=lambda each: each.key)
        for position, entry in enumerate(entries):
            if (source := self.sources.get(entry.key)) and source.comments not in placed:
                placed.add(source.comments)
                entries[position] = replace(entry, comments=source.comments)
        return entries

    def _add(self, entry: Entry, kind: _Kind) -> None:
        self.entries[entry.key], self.kinds[entry.key] = entry, kind

    def _add_new(self, pattern: str, conditions: Conditions, case_id: str) -> Entry:
        kind, heading, reason = self._group_of(case_id)
        entry = Entry(kind.standing, pattern, reason, conditions=conditions, heading=heading)
        if entry.key not in self.entries:
            self._add(entry, kind)
            self.sources[entry.key] = self._source_of(case_id)
            self.added.add(entry.key)
        return self.entries[entry.key]

    def _decide(self, case_ids: Iterable[str]) -> None:
        listed = Expectations(list(self.entries.values()))
        self.deciding |= {case_id: listed.entry_for(case_id) for case_id in case_ids}

    def _by_entry(self) -> dict[str, list[str]]:
        decided = defaultdict(list)
        for case_id, entry in self.deciding.items():
            if entry:
                decided[entry.key].append(case_id)
        return decided

    def _is_right(self, case_id: str) -> bool:
        entry = self.deciding[case_id]
        kind = self.kinds[entry.key] if entry else _PASSES
        return kind == self.wanted[case_id] or (kind == _PASSES and case_id in self.lacking)

    def _wrong(self) -> list[str]:
        return [case_id for case_id in self.wanted if not self._is_right(case_id)]

    def _is_free(self, case_id: str, standing: Standing) -> bool:
        """Whether a new entry does no harm by matching a case of another group."""
        if case_id not in self.wanted or self.wanted[case_id].standing is Standing.SKIP:
            return standing is not Standing.SKIP
        if standing is not self.wanted[case_id].standing:
            return False
        is_listed = self.deciding[case_id] and self._is_right(case_id)
        return standing is Standing.PASS or (standing is Standing.UNSUPPORTED and not is_listed)

    def _source_of(self, case_id: str) -> Entry | None:
        """The earlier entry whose words still explain the case."""
        entry, standing = self.before[case_id], self.wanted[case_id].standing
        unrelated = (Standing.PASS, Standing.UNSUPPORTED)
        if entry and (
            entry.standing is standing or {entry.standing, standing}.isdisjoint(unrelated)
        ):
            return entry
        return None

    def _group_of(self, case_id: str) -> _Group:
        kind = self.wanted[case_id]
        if kind == _PASSES:
            wider = self.deciding[case_id]
            return _Group(kind, wider.heading if wider else (), _EXCEPTION)
        if source := self._source_of(case_id):
            return _Group(kind, source.heading, source.reason)
        cause = CAUSE + shortened(self._cause_of(self.cases[case_id]), 120).strip()
        return _Group(kind, self.headings.get(cause, (cause,)), "")

    def _cause_of(self, case: CaseResult) -> str:
        if case.failure is not None:
            return str(title_of(self.results.failures[case.failure]))
        if standing_of(case) is Standing.UNSUPPORTED:
            lack = case.lacks[0] if case.lacks else case.message
            return f"Unsupported: {lack}" if lack else "Unsupported"
        return " ".join(filter(None, [case.rule, case.message or case.verdict.value]))


def _beyond(entry: Entry, case_ids: Iterable[str]) -> Iterator[Entry]:
    """What it says of the operators, dtypes and other alternatives that have no case here."""
    if "{" not in entry.key:
        return
    alone, starts = Expectations([entry]), tuple(entry.starts)
    matched = [each for each in case_ids if each.startswith(starts) and alone.entry_for(each)]
    parts = Expectations([Entry(entry.standing, each) for each in alternatives(entry.pattern)])
    seen = {part.pattern for each in matched if (part := parts.entry_for(each))}
    if unseen := [each for each in alternatives(entry.pattern) if each not in seen]:
        yield replace(entry, pattern=either(unseen), comments=())
    words = {word for case_id in matched for word in words_of(case_id)}
    for term in entry.conditions.required:
        if unseen := [each for each in alternatives(term) if each not in words]:
            required = tuple(either(unseen) if e == term else e for e in entry.conditions.required)
            conditions = replace(entry.conditions, required=required)
            yield replace(entry, pattern=either(seen), conditions=conditions, comments=())
