"""An expectations file: reading it, writing it, and finding the entry that lists a case."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from . import abilities, editions, limits
from .files import FileError, read_text
from .limits import Limits
from .results import Backend, CaseResult, Verdict
from .standing import LIMITED, Standing, excess_of, standing_of

_HEADER = "# Expectations for gradspec. Each line: verdict  case id or pattern  limits  # reason"
_NEVER_LISTED = (Standing.KNOWN, Standing.ERROR, Standing.UNJUDGED)
_VERDICTS = [each.value for each in Standing if each not in _NEVER_LISTED]
_HAS, _EDITION = "has", "edition"
_PARTS = ("rules/", "ops/", "programs/")


@dataclass(frozen=True)
class Entry:
    standing: Standing
    # `*` stands for any text, slashes included.
    pattern: str
    reason: str = ""
    # The comment lines above it.
    comments: tuple[str, ...] = ()
    # Without any, its cases may be wrong in every way that its standing allows.
    limits: Limits = field(default_factory=dict, hash=False)

    @property
    def start(self) -> str:
        return self.pattern.partition("*")[0]

    @cached_property
    def precedence(self) -> tuple[bool, bool, int, bool, str]:
        """Of the entries that match a case, the greatest decides."""
        special = self.standing is Standing.SKIP, self.standing is Standing.FLAKY
        return *special, len(self.pattern.replace("*", "")), "*" not in self.pattern, self.pattern

    @cached_property
    def _pieces(self) -> list[str]:
        return self.pattern.split("*")

    def matches(self, case_id: str) -> bool:
        if len(self._pieces) == 1:
            return case_id == self.pattern
        first, *middle, last = self._pieces
        at = len(first) if case_id.startswith(first) else -1
        for piece in middle:
            found = case_id.find(piece, at) if at >= 0 else -1
            at = found + len(piece) if found >= 0 else -1
        return 0 <= at <= len(case_id) - len(last) and case_id.endswith(last)

    def __str__(self) -> str:
        content = "  ".join(filter(None, [self.pattern, " ".join(limits.spelt(self.limits))]))
        return _lines(self.comments, self.standing.value, content, self.reason)


@dataclass(frozen=True)
class Ability:
    name: str
    members: tuple[str, ...] = ()
    reason: str = ""
    comments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return _lines(self.comments, _HAS, abilities.spelt(self.name, self.members), self.reason)


@dataclass(frozen=True)
class Edition:
    """That of the newest case which the file was written from."""

    number: int = 1
    reason: str = ""
    comments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return _lines(self.comments, _EDITION, str(self.number), self.reason)


def _lines(comments: Iterable[str], word: str, content: str, reason: str) -> str:
    return "\n".join([*comments, f"{word:<11} {content}" + f"  # {reason}" * bool(reason)])


@dataclass
class Expectations:
    entries: list[Entry] = field(default_factory=list)
    # The comments before the first blank line, and those after the last entry.
    opening: tuple[str, ...] = (_HEADER,)
    closing: tuple[str, ...] = ()
    has: list[Ability] = field(default_factory=list)
    edition: Edition = Edition()
    _by_batch: dict[str, list[Entry]] = field(default_factory=dict, compare=False, repr=False)

    def entry_for(self, case_id: str) -> Entry | None:
        batch = "/".join(case_id.split("/")[:2])
        if batch not in self._by_batch:
            near = (
                e for e in self.entries if e.start.startswith(batch) or batch.startswith(e.start)
            )
            self._by_batch[batch] = sorted(near, key=lambda each: each.precedence, reverse=True)
        return next((each for each in self._by_batch[batch] if each.matches(case_id)), None)

    @property
    def broken_operators(self) -> set[str]:
        """Those with a listed failure among their own cases."""
        harmless = (Standing.PASS, Standing.DIFFERS, Standing.UNSUPPORTED)
        starts = (each.start.split("/") for each in self.entries if each.standing not in harmless)
        return {parts[1] for parts in starts if parts[0] == "ops" and len(parts) > 2}

    def lost_by(self, backend: Backend) -> list[str]:
        return abilities.lost({each.name: each.members for each in self.has}, backend.abilities)

    def applied(self, case: CaseResult) -> CaseResult:
        """`known` if it is a failure that its entry allows."""
        entry, now = self.entry_for(case.id), standing_of(case)
        listed = entry.standing if entry else Standing.PASS
        if entry and listed not in (Standing.PASS, Standing.FLAKY):
            case = replace(case, entry=entry.pattern)
        if now is Standing.UNSUPPORTED and listed is not now:
            is_newer = editions.edition_of(case.id) > self.edition.number
            return case if is_newer else replace(case, unexpected=True)
        if entry and (excess := excess_of(case, listed, entry.limits)):
            return replace(case, excess=excess)
        if case.verdict.breaks_conformance(strict=True) and listed.allows(now):
            return replace(case, verdict=Verdict.KNOWN, observed=case.verdict)
        return case

    def __str__(self) -> str:
        entries = [str(each) for each in sorted(self.entries, key=lambda each: each.pattern)]
        edition = [self.edition] if self.edition != Edition() else []
        parts = (self.opening, [*map(str, [*edition, *self.has])], entries, self.closing)
        return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def read_expectations(path: Path) -> Expectations:
    entries: list[Entry] = []
    has: list[Ability] = []
    edition = Edition()
    opening: tuple[str, ...] = ()
    comments: list[str] = []
    seen: dict[str, int] = {}
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line.startswith("#"):
            comments.append(line)
        elif line:
            content, _, reason = line.partition("#")
            word, *rest = content.split()
            try:
                if word.lower() == _HAS:
                    has.append(Ability(*abilities.parsed(rest), reason.strip(), tuple(comments)))
                    key, noun = has[-1].name, "ability"
                elif word.lower() == _EDITION:
                    edition = Edition(editions.parsed(rest), reason.strip(), tuple(comments))
                    key, noun = _EDITION, "word"
                else:
                    entries.append(_entry(word, rest, reason.strip(), tuple(comments)))
                    key, noun = entries[-1].pattern, "pattern"
            except ValueError as error:
                raise FileError(f"{path}:{number}", str(error)) from None
            comments = []
            if (first := seen.setdefault(key, number)) != number:
                raise FileError(f"{path}:{number}", f"line {first} has this {noun} too")
        elif not (seen or opening):
            opening, comments = tuple(comments), []
    return Expectations(entries, opening, tuple(comments), has, edition)


def _entry(verdict: str, words: list[str], reason: str, comments: tuple[str, ...]) -> Entry:
    if verdict.lower() not in _VERDICTS:
        raise ValueError(f"{verdict!r} is not one of the verdicts {', '.join(_VERDICTS)}")
    if not words or any(each.startswith(_PARTS) for each in words[1:]):
        raise ValueError("a verdict needs one case id or pattern; a reason goes after a #")
    entry = Entry(Standing(verdict.lower()), words[0], reason, comments, limits.parsed(words[1:]))
    if entry.limits and entry.standing not in LIMITED:
        raise ValueError(f"only {', '.join(each.value for each in LIMITED)} take limits")
    has_wildcard = "*" in entry.pattern
    if not any(
        entry.start.startswith(each) or (has_wildcard and each.startswith(entry.start))
        for each in _PARTS
    ):
        raise ValueError(f"no case matches {entry.pattern!r}: ids start with {', '.join(_PARTS)}")
    if re.search(r"[?\[]", entry.pattern):
        raise ValueError(f"the only wildcard is *, which {entry.pattern!r} goes beyond")
    if not has_wildcard and (entry.pattern.count("/") < 2 or entry.pattern.endswith("/")):
        meant = entry.pattern.rstrip("/") + "/*"
        raise ValueError(f"no case has the id {entry.pattern!r}; did you mean {meant}?")
    return entry
