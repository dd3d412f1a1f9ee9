"""What a run's numbers say, and what they must not be taken for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from .changes import LOST, Regression, against_the_file, by_cause, by_kind, headline
from .results import CaseResult, Results, Verdict, tally
from .text import counted

_MOST_LISTED = 20
_NEARLY_ALL = 0.95
# Those of a run without `--dtype`.
DEFAULT_DTYPES = ("float64", "float32", "int64", "bool")


@dataclass(frozen=True)
class Score:
    counts: dict[Verdict, int]
    # The `known` cases that an expectations file lists.
    excused: int
    # The judged cases with a fact that is not.
    judged_in_part: int

    @staticmethod
    def of(cases: Collection[CaseResult]) -> Score:
        excused = sum(case.observed is not None for case in cases)
        in_part = sum(case.verdict.is_judged for case in cases if case.unjudged)
        return Score(tally(cases), excused, in_part)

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

    @property
    def covers_nearly_all(self) -> bool:
        return self.judged >= _NEARLY_ALL * self.total


def _percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{1000 * part // whole / 10:g}%" if whole else "none"


def _narrowing(results: Results) -> dict[str, Any]:
    """The selection, without a `--dtype` or a `--mode` that only adds to the default."""
    selection = dict(results.selection)
    dtypes = selection.get("dtype")
    if isinstance(dtypes, list | tuple) and all(each in dtypes for each in DEFAULT_DTYPES):
        del selection["dtype"]
    if isinstance(modes := selection.get("mode"), list | tuple) and "vjp" in modes:
        del selection["mode"]
    return selection


def scope(results: Results) -> list[str]:
    """Every way in which this is less than a full run. The first word of each can stand alone."""
    selection, shard = _narrowing(results), results.shard
    limits = [] if results.complete else ["incomplete"]
    if shard:
        limits.append(f"shard {', '.join(map(str, shard.numbers))} of {shard.of}")
    kinds = {
        "smoke": "smoke size",
        "standard": "standard size",
        "search": "search of random programs",
        "file": "check of a file",
    }
    limits += [words for name, words in kinds.items() if selection.pop(name, None)]
    if filters := [_flag(name, value) for name, value in selection.items()]:
        limits.append(f"filtered by {' '.join(filters)}")
    return limits


def _flag(name: str, value: Any) -> str:
    spelt = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return f"--{name}" if value is True else f"--{name} {spelt}"


def is_first_order(results: Results) -> bool:
    """Its cases count as judged, although none has a second gradient."""
    abilities = results.backend.abilities
    return results.selection.get("order") == 1 or bool(abilities and abilities.order < 2)


def conclusion(results: Results) -> str:
    return " ".join([outcome(results), *extent(results)])


def extent(results: Results) -> Iterator[str]:
    score = Score.of(results.cases)
    if score.judged:
        in_part = f", {score.judged_in_part:,} of them in part" * bool(score.judged_in_part)
        order = ", without second gradients" * is_first_order(results)
        share = f"{score.judged:,} of {counted(score.total, 'case')} ({score.coverage})"
        yield f"Judged {share}{in_part}{order}."
    if score.excused:
        yield f"The expectations file excused {counted(score.excused, 'case')}."


def outcome(results: Results) -> str:
    score = Score.of(results.cases)
    status, counts = results.exit_status, score.counts
    cut_short = "The run was cut short" + (", or shards are missing." if results.shard else ".")
    if status == 1:
        changed = headline(against_the_file(results), results.lost)
        sentences = [changed, "Does not conform.", cut_short * (not results.complete)]
        return " ".join(filter(None, sentences))
    if not results.complete:
        return cut_short
    if status == 2:
        return "Some cases could not be judged." if counts[Verdict.ERROR] else "No case was judged."
    selected = " on the selected cases" if _narrowing(results) or results.shard else ""
    selected = selected if score.covers_nearly_all else " only as far as it was judged"
    known = ", apart from known failures" if counts[Verdict.KNOWN] else ""
    return f"Conforms{selected}{known}."


def gate_notes(results: Results) -> dict[str, list[str]]:
    """What a run says of its expectations file, by heading. A new failure needs no note."""
    notes = {
        f"{kind.value}:": [
            f"{cause}, such as {cases[0]}" if cases[1:] else f"{cause}, {cases[0]}"
            for cause, cases in by_cause(changes, results).items()
        ]
        for kind, changes in by_kind(against_the_file(results)).items()
        if kind is not Regression.NEW
    }
    listed: dict[str, Counter[bool]] = defaultdict(Counter)
    # Under `--order 1`, an entry for a second gradient may still be right.
    for case in results.cases if results.selection.get("order") != 1 else ():
        if case.entry:
            listed[case.entry][case.verdict in (Verdict.PASS, Verdict.UNJUDGED)] += 1
    notes |= {
        f"{LOST}:": results.lost,
        "These entries now pass. Remove them, or run `gradspec expect`:": [
            *(entry for entry, passing in listed.items() if not passing[False]),
            *(f"lacks {name}" for name in results.gained),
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
