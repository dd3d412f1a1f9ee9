"""Runs side by side: a column for each, and what it is called."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from .joining import Parts, histories, joined
from .results import CaseResult, Failure, Results, Verdict
from .scores import Score, scope
from .text import shortened

DIFFERENT_SUITES = "These runs are of different suites, so some have cases that others lack."


@dataclass(frozen=True)
class Column:
    label: str
    # Runs of one version of a backend on different cases, such as other dtypes or modes.
    parts: list[Results]
    # The run of this backend before it.
    earlier: Column | None = None

    @cached_property
    def results(self) -> Results:
        return joined(self.parts)

    @property
    def cases(self) -> list[CaseResult]:
        return self.results.cases

    @property
    def scopes(self) -> list[str]:
        """One for each part."""
        return ["; ".join(scope(each)) or "full" for each in self.parts]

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

    @staticmethod
    def of(runs: Mapping[Path, Results]) -> Comparison:
        backends = histories({path: _with_failures(each) for path, each in runs.items()})
        labels = _labels([parts for history in backends for parts in history])
        columns: list[Column] = []
        for history in backends:
            earlier = None
            for parts in history:
                earlier = Column(next(labels), list(parts.values()), earlier)
                columns.append(earlier)
        return Comparison(columns)

    @property
    def suites_differ(self) -> bool:
        return len({part.suite for each in self.columns for part in each.parts}) > 1

    @property
    def note(self) -> str | None:
        notes = [
            f"{each.label} joins {len(each.parts)} runs: ({') and ('.join(each.scopes)})."
            for each in self.columns
            if each.parts[1:]
        ]
        return " ".join([DIFFERENT_SUITES] * self.suites_differ + notes) or None

    @property
    def chapters(self) -> list[str]:
        """The fullest run has them in the suite's order."""
        fullest_first = sorted(self.columns, key=lambda each: -len(each.chapters))
        return list(dict.fromkeys(name for each in fullest_first for name in each.chapters))


def chapter_of(case: CaseResult) -> str:
    return case.chapter or case.id.partition("/")[0]


def _labels(runs: Sequence[Parts]) -> Iterator[str]:
    """For each run, the shortest name that tells it from the others."""
    choices = []
    for path, results in (next(iter(parts.items())) for parts in runs):
        backend = results.backend
        name = shortened(backend.name + f" on {backend.device}" * (backend.device != "cpu"), 60)
        choices.append([name, f"{name} {shortened(backend.version, 30)}", f"{name} ({path})"])
    uses = Counter(name for names in choices for name in names)
    return (next((name for name in names if uses[name] == 1), names[-1]) for names in choices)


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
