"""An expectations file: reading it, writing it, and finding the entry that lists a case."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from . import abilities, conditions, editions, lacking, limits
from .conditions import alternatives
from .entries import CAUSE, Entry, Index, line_of
from .files import FileError, read_text
from .results import Backend, CaseResult, Verdict
from .standing import LIMITED, Standing, excess_of, standing_of

_HEADER = (
    "# Expectations for gradspec. Each line: verdict  id or pattern  limits  conditions  # reason",
    "# A comment that starts with ## names the cause of the lines below it.",
)
_NEVER_LISTED = (Standing.KNOWN, Standing.ERROR, Standing.UNJUDGED)
_VERDICTS = [each.value for each in Standing if each not in _NEVER_LISTED]
_HAS, _LACKS, _EDITION = "has", "lacks", "edition"
_PARTS = ("rules/", "ops/", "programs/")
_WORST_FIRST = (
    *(Standing.FAIL, Standing.CRASH, Standing.RAISES, Standing.FLAKY, Standing.SKIP),
    *(Standing.DIFFERS, Standing.UNSUPPORTED, Standing.PASS),
)


@dataclass(frozen=True)
class Lack:
    name: str
    reason: str = ""
    comments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return line_of(self.comments, _LACKS, self.name, self.reason)


@dataclass(frozen=True)
class Ability:
    name: str
    members: tuple[str, ...] = ()
    reason: str = ""
    comments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return line_of(self.comments, _HAS, abilities.spelt(self.name, self.members), self.reason)


@dataclass(frozen=True)
class Edition:
    """That of the newest case which the file was written from."""

    number: int = 1
    reason: str = ""
    comments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return line_of(self.comments, _EDITION, str(self.number), self.reason)


@dataclass
class Expectations:
    entries: list[Entry] = field(default_factory=list)
    # The comments before the first blank line, and those after the last entry.
    opening: tuple[str, ...] = _HEADER
    closing: tuple[str, ...] = ()
    has: list[Ability] = field(default_factory=list)
    edition: Edition = Edition()
    lacks: dict[str, Lack] = field(default_factory=dict)

    @cached_property
    def _index(self) -> Index:
        return Index(self.entries)

    def entry_for(self, case_id: str) -> Entry | None:
        return max(self._index.matching(case_id), key=lambda each: each.precedence, default=None)

    @property
    def broken_operators(self) -> set[str]:
        """Those with a listed failure among their own cases."""
        harmless = (Standing.PASS, Standing.DIFFERS, Standing.UNSUPPORTED)
        broken = (each for each in self.entries if each.standing not in harmless)
        starts = (start.split("/") for each in broken for start in each.starts)
        return {parts[1] for parts in starts if parts[0] == "ops" and len(parts) > 2}

    def lost_by(self, backend: Backend) -> list[str]:
        return abilities.lost({each.name: each.members for each in self.has}, backend.abilities)

    def gained_by(self, backend: Backend) -> list[str]:
        declared = backend.abilities
        return [name for name in self.lacks if declared and lacking.declares(declared, name)]

    def lists_a_lack_of(self, case: CaseResult) -> bool:
        return any(name in self.lacks for name in lacking.lacked_in(case))

    def applied(self, case: CaseResult) -> CaseResult:
        """`known` if it is a failure that its entry allows."""
        entry, now = self.entry_for(case.id), standing_of(case)
        listed = entry.standing if entry else Standing.PASS
        if entry and listed not in (Standing.PASS, Standing.FLAKY):
            case = replace(case, entry=entry.name, listed=listed.value)
        if now is Standing.UNSUPPORTED and listed is not now:
            is_excused = (
                self.lists_a_lack_of(case) or editions.edition_of(case.id) > self.edition.number
            )
            return case if is_excused else replace(case, unexpected=True)
        if entry and (excess := excess_of(case, listed, entry.limits)):
            return replace(case, excess=excess)
        if case.verdict.breaks_conformance(strict=True) and listed.allows(now):
            return replace(case, verdict=Verdict.KNOWN, observed=case.verdict)
        return case

    def __str__(self) -> str:
        groups: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for entry in sorted(self.entries, key=lambda each: each.key):
            groups[entry.heading].append(entry)

        def place(heading: tuple[str, ...]) -> tuple[bool, int, str]:
            worst = min(_WORST_FIRST.index(each.standing) for each in groups[heading])
            return bool(heading), worst, groups[heading][0].key

        edition = [self.edition] if self.edition != Edition() else []
        parts: list[Iterable[object]] = [
            self.opening,
            [*edition, *self.has],
            *([*heading, *groups[heading]] for heading in sorted(groups, key=place)),
            [self.lacks[name] for name in sorted(self.lacks)],
            self.closing,
        ]
        return "\n\n".join("\n".join(map(str, lines)) for lines in parts if lines) + "\n"


def read_expectations(path: Path) -> Expectations:
    read = Expectations(opening=())
    comments: tuple[str, ...] = ()
    heading: tuple[str, ...] = ()
    seen: dict[tuple[str, str], int] = {}
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line.startswith("#"):
            comments += (line,)
        elif line:
            content, _, reason = map(str.strip, line.partition("#"))
            word, *rest = content.split()
            try:
                if word.lower() == _HAS:
                    read.has.append(Ability(*abilities.parsed(rest), reason, comments))
                    key = "ability", read.has[-1].name
                elif word.lower() == _LACKS:
                    key = "lack", lacking.parsed(rest)
                    read.lacks[key[1]] = Lack(key[1], reason, comments)
                elif word.lower() == _EDITION:
                    read.edition = Edition(editions.parsed(rest), reason, comments)
                    key = "word", _EDITION
                else:
                    if any(each.startswith(CAUSE) for each in comments):
                        heading, comments = comments, ()
                    entry = _entry(word, rest, reason, comments)
                    read.entries.append(replace(entry, heading=heading, line=number))
                    key = "pattern", entry.key
            except ValueError as error:
                raise FileError(f"{path}:{number}", str(error)) from None
            comments = ()
            if (first := seen.setdefault(key, number)) != number:
                raise FileError(f"{path}:{number}", f"line {first} has this {key[0]} too")
        else:
            heading = ()
            if not (seen or read.opening):
                read.opening, comments = comments, ()
    read.closing = comments
    return read


def _entry(verdict: str, words: list[str], reason: str, comments: tuple[str, ...]) -> Entry:
    if verdict.lower() not in _VERDICTS:
        raise ValueError(f"{verdict!r} is not one of the verdicts {', '.join(_VERDICTS)}")
    if not words or any(each.startswith(_PARTS) for each in words[1:]):
        raise ValueError("a verdict needs one case id or pattern; a reason goes after a #")
    pattern, *rest = words
    keywords = (conditions.IF, conditions.UNLESS)
    end = next((at for at, each in enumerate(rest) if each.lower() in keywords), len(rest))
    allowed, required = limits.parsed(rest[:end]), conditions.parsed(rest[end:])
    entry = Entry(Standing(verdict.lower()), pattern, reason, comments, allowed, required)
    if entry.limits and entry.standing not in LIMITED:
        raise ValueError(f"only {', '.join(each.value for each in LIMITED)} take limits")
    for each in alternatives(pattern):
        _require_a_match(each)
    return entry


def _require_a_match(pattern: str) -> None:
    start, wildcard, _ = pattern.partition("*")
    if not any(start.startswith(e) or (wildcard and e.startswith(start)) for e in _PARTS):
        raise ValueError(f"no case matches {pattern!r}: ids start with {', '.join(_PARTS)}")
    if re.search(r"[?\[]", pattern):
        raise ValueError(f"the only wildcard is *, which {pattern!r} goes beyond")
    if not wildcard and (pattern.count("/") < 2 or pattern.endswith("/")):
        raise ValueError(f"no case has the id {pattern!r}; did you mean {pattern.rstrip('/')}/*?")
