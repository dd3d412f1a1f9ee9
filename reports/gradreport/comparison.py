"""Runs side by side: what each is called, and on which cases it is scored."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from .results import CaseResult, Failure, Results, Verdict
from .scores import Score
from .text import shortened


@dataclass(frozen=True)
class Column:
    label: str
    results: Results
    # All of its cases, or those that it has in common with the others.
    cases: list[CaseResult]

    @cached_property
    def score(self) -> Score:
        return Score.of(self.cases)

    @cached_property
    def chapters(self) -> dict[str, Score]:
        members = defaultdict(list)
        for case in self.cases:
            members[chapter_of(case)].append(case)
        return {chapter: Score.of(cases) for chapter, cases in members.items()}

    @cached_property
    def failures(self) -> dict[int, Failure]:
        """Those that its cases show, by their position in the results, the most harmful first."""
        counts = Counter(case.failure for case in self.cases)
        shown = {
            position: replace(failure, count=counts[position])
            for position, failure in enumerate(self.results.failures)
            if counts[position]
        }
        return dict(sorted(shown.items(), key=lambda each: each[1].rank))

    @cached_property
    def operators(self) -> int:
        """How many have a judged case of their own."""
        own = (case for case in self.cases if case.id.startswith("ops/") and case.verdict.is_judged)
        return len({case.id.split("/")[1] for case in own})


@dataclass(frozen=True)
class Comparison:
    columns: list[Column]
    note: str | None = None

    @staticmethod
    def of(runs: Mapping[Path, Results]) -> Comparison:
        labelled = zip(_labels(runs), map(_with_failures, runs.values()), strict=True)
        columns = [Column(label, results, results.cases) for label, results in labelled]
        if len({each.suite for each in runs.values()}) == 1:
            return Comparison(columns)
        common = set.intersection(*({case.id for case in each.cases} for each in columns))
        return Comparison(
            [
                replace(each, cases=[case for case in each.cases if case.id in common])
                for each in columns
            ],
            f"These runs are of different suites, so only {len(common):,} common cases count.",
        )

    @property
    def chapters(self) -> list[str]:
        """The fullest run has them in the suite's order."""
        fullest_first = sorted(self.columns, key=lambda each: -len(each.chapters))
        return list(dict.fromkeys(name for each in fullest_first for name in each.chapters))


def chapter_of(case: CaseResult) -> str:
    return case.chapter or case.id.partition("/")[0]


def _labels(runs: Mapping[Path, Results]) -> list[str]:
    """For each run, the shortest name that tells it from the others."""
    choices = []
    for path, results in runs.items():
        backend = results.backend
        name = shortened(backend.name + f" on {backend.device}" * (backend.device != "cpu"), 60)
        choices.append([name, f"{name} {shortened(backend.version, 30)}", f"{name} ({path})"])
    uses = Counter(name for names in choices for name in names)
    return [next((name for name in names if uses[name] == 1), names[-1]) for names in choices]


def _with_failures(results: Results) -> Results:
    """A file needs no `failures`. Without them, cases are grouped by their rule and operator."""
    quiet = (Verdict.PASS, Verdict.UNSUPPORTED, Verdict.UNJUDGED)
    if results.failures or all(case.verdict in quiet for case in results.cases):
        return results
    positions: dict[tuple[Verdict, str | None, str], int] = {}
    failures, cases = list[Failure](), list[CaseResult]()
    for case in results.cases:
        key = case.verdict, case.rule, "/".join(case.id.split("/")[1:2])
        if case.verdict not in quiet and key not in positions:
            positions[key] = len(failures)
            failures.append(Failure(*key, 0, case.id, case.message or "", None, None, None))
        cases.append(replace(case, failure=positions.get(key)))
    return replace(results, failures=failures, cases=cases)
