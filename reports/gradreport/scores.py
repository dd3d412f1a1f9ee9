"""What a run's numbers say, and what they must not be taken for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .results import CaseResult, Results, Verdict, tally
from .text import counted

_MOST_LISTED = 20


@dataclass(frozen=True)
class Score:
    counts: dict[Verdict, int]

    @staticmethod
    def of(cases: Iterable[CaseResult]) -> Score:
        return Score(tally(cases))

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def judged(self) -> int:
        return sum(count for verdict, count in self.counts.items() if verdict.is_judged)

    @property
    def correctness(self) -> str:
        """The share of the judged cases that pass. `known` and `differs` do not."""
        return _percent(self.counts[Verdict.PASS], self.judged)

    @property
    def coverage(self) -> str:
        return _percent(self.judged, self.total)


def _percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{1000 * part // whole / 10:g}%" if whole else "none"


def scope(results: Results) -> list[str]:
    """Every way in which this is less than a full run. The first word of each can stand alone."""
    selection, shard = dict(results.selection), results.shard
    limits = [] if results.complete else ["incomplete"]
    if shard:
        limits.append(f"shard {', '.join(map(str, shard.numbers))} of {shard.of}")
    kinds = {
        "smoke": "smoke size",
        "search": "search of random programs",
        "file": "check of a file",
    }
    limits += [words for name, words in kinds.items() if selection.pop(name, None)]
    if filters := [
        f"--{name} {','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        for name, value in selection.items()
    ]:
        limits.append(f"filtered by {' '.join(filters)}")
    return limits


def conclusion(results: Results) -> str:
    status, counts = results.exit_status, tally(results.cases)
    if not results.complete:
        cause = "The run was cut short" + (", or shards are missing." if results.shard else ".")
        return "Does not conform. " * (status == 1) + cause
    if status == 2:
        return "Some cases could not be judged." if counts[Verdict.ERROR] else "No case was judged."
    if status == 1:
        return "Does not conform."
    selected = " on the selected cases" if results.selection or results.shard else ""
    known = ", apart from known failures" if counts[Verdict.KNOWN] else ""
    return f"Conforms{selected}{known}."


def gate_notes(results: Results) -> dict[str, list[str]]:
    """What a run says of its expectations file, by heading."""
    listed: dict[str, Counter[bool]] = defaultdict(Counter)
    worse, lost = [], []
    for case in results.cases:
        if case.unexpected:
            lost.append(f"{case.id}: {case.message}")
        elif case.entry and case.breaks_gate(strict=results.strict):
            worse.append(f"{case.id}: {(case.harm or case.verdict).value}")
        if case.entry:
            listed[case.entry][case.verdict is Verdict.PASS] += 1
    notes = {
        "Worse than the expectations file lists them:": worse,
        "Unsupported, and not listed as such:": lost,
        "These entries now pass. Remove them, or run `gradspec expect`:": [
            entry for entry, passing in listed.items() if not passing[False]
        ],
        "These entries now pass in part. `gradspec expect` narrows them:": [
            f"{entry} ({passing[True]:,} of {counted(passing.total(), 'case')})"
            for entry, passing in listed.items()
            if passing[True] and passing[False]
        ],
    }
    return {heading: first_few(lines) for heading, lines in notes.items() if lines}


def first_few(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LISTED
    return lines[:_MOST_LISTED] + [f"and {rest:,} more"] * (rest > 0)
