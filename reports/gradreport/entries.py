"""An entry of an expectations file, and which cases it matches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from . import limits
from .conditions import Conditions, alternatives, batch_of, words_of
from .limits import Limits
from .standing import Standing
from .text import shortened

CAUSE = "## "


@dataclass(frozen=True)
class Entry:
    standing: Standing
    # `*` stands for any text, slashes included, and `{a|b}` for either.
    pattern: str
    reason: str = ""
    # The comment lines above it.
    comments: tuple[str, ...] = ()
    # Without any, its cases may be wrong in every way that its standing allows.
    limits: Limits = field(default_factory=dict, hash=False)
    conditions: Conditions = field(default_factory=Conditions)
    # The comment lines above its group, of which one names the cause.
    heading: tuple[str, ...] = ()
    line: int | None = field(default=None, compare=False, repr=False)

    @cached_property
    def key(self) -> str:
        """Which cases it is about. No two entries of a file have the same."""
        return f"{self.pattern}  {self.conditions}".rstrip()

    @cached_property
    def name(self) -> str:
        """For reports, in which a key could be too long."""
        is_short = self.line is None or (self.key == self.pattern and "{" not in self.pattern)
        return self.key if is_short else f"{shortened(self.pattern, 60)} (line {self.line})"

    @cached_property
    def why(self) -> str:
        causes = (each.removeprefix(CAUSE) for each in self.heading if each.startswith(CAUSE))
        return self.reason or next(causes, "").strip()

    @cached_property
    def globs(self) -> list[list[str]]:
        return [each.split("*") for each in alternatives(self.pattern)]

    @property
    def starts(self) -> list[str]:
        return [pieces[0] for pieces in self.globs]

    @cached_property
    def precedence(self) -> tuple[bool, bool, bool, bool, int, str]:
        """Of the entries that match a case, the greatest decides."""
        special = self.standing is Standing.SKIP, self.standing is Standing.FLAKY
        letters = min(sum(map(len, pieces)) for pieces in self.globs)
        return *special, "*" not in self.pattern, bool(self.conditions), letters, self.key

    def __str__(self) -> str:
        parts = self.pattern, " ".join(limits.spelt(self.limits)), str(self.conditions)
        return line_of(
            self.comments, self.standing.value, "  ".join(filter(None, parts)), self.reason
        )


def _fits(pieces: list[str], case_id: str) -> bool:
    if len(pieces) == 1:
        return case_id == pieces[0]
    first, *middle, last = pieces
    at = len(first) if case_id.startswith(first) else -1
    for piece in middle:
        found = case_id.find(piece, at) if at >= 0 else -1
        at = found + len(piece) if found >= 0 else -1
    return 0 <= at <= len(case_id) - len(last) and case_id.endswith(last)


class Index:
    """A file can have thousands of entries, and a run has hundreds of thousands of cases."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_id: dict[str, list[tuple[Entry, list[str]]]] = defaultdict(list)
        self._by_batch: dict[str, list[tuple[Entry, list[str]]]] = defaultdict(list)
        self._across: list[tuple[Entry, list[str]]] = []
        for entry in entries:
            for pieces in entry.globs:
                if len(pieces) == 1:
                    self._by_id[pieces[0]].append((entry, pieces))
                elif pieces[0].count("/") > 1:
                    self._by_batch[batch_of(pieces[0])].append((entry, pieces))
                else:
                    self._across.append((entry, pieces))

    def matching(self, case_id: str) -> Iterator[Entry]:
        words = None
        for near in (self._by_id.get(case_id), self._by_batch.get(batch_of(case_id)), self._across):
            for entry, pieces in near or ():
                if entry.conditions:
                    words = words or set(words_of(case_id))
                    if not entry.conditions.hold_for(words):
                        continue
                if _fits(pieces, case_id):
                    yield entry


def line_of(comments: Iterable[str], word: str, content: str, reason: str) -> str:
    return "\n".join([*comments, f"{word:<11} {content}" + f"  # {reason}" * bool(reason)])
