"""The words for what has got worse, against an expectations file or against an earlier run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from .conditions import batch_of
from .results import CaseResult, Results
from .standing import Standing, standing_of
from .text import counted
from .titles import title_of

LOST = "Lost abilities"


class Regression(Enum):
    NEW = "New failures"
    WORSE = "Worse failures"
    UNSUPPORTED = "Newly unsupported"
    UNTOLD = "No longer judged"


class Change(NamedTuple):
    was: Standing
    case: CaseResult

    @property
    def regression(self) -> Regression:
        """Of which kind it is, if it is one."""
        now = standing_of(self.case)
        if now is Standing.UNSUPPORTED:
            return Regression.UNSUPPORTED
        if now in (Standing.SKIP, Standing.ERROR):
            return Regression.UNTOLD
        had_failed = self.was in (now, Standing.FAIL, Standing.RAISES, Standing.CRASH)
        return Regression.WORSE if had_failed else Regression.NEW


def against_the_file(results: Results) -> list[Change]:
    """Nothing for a run that had no expectations file."""
    listed = {each.value: each for each in Standing}
    return [
        Change(listed.get(case.listed or "", Standing.PASS), case)
        for case in (results.cases if results.gated else ())
        if case.breaks_gate(strict=results.strict)
    ]


def by_kind(regressions: Iterable[Change]) -> dict[Regression, list[Change]]:
    kinds: dict[Regression, list[Change]] = {each: [] for each in Regression}
    for change in regressions:
        kinds[change.regression].append(change)
    return {kind: changes for kind, changes in kinds.items() if changes}


def headline(regressions: Iterable[Change], lost: Sequence[str]) -> str:
    """Such as "1 new failure in 13 cases.", or nothing if nothing is worse."""
    parts = []
    for kind, changes in by_kind(regressions).items():
        cases = counted(len(changes), "case")
        if kind in (Regression.NEW, Regression.WORSE):
            causes = {_failure_of(case) for _, case in changes}
            parts.append(f"{counted(len(causes), f'{kind.name.lower()} failure')} in {cases}")
        else:
            parts.append(f"{cases} {kind.value.lower()}")
    if lost:
        parts.append(f"{len(lost):,} lost {'ability' if len(lost) == 1 else 'abilities'}")
    return ", ".join(parts) + "." * bool(parts)


def _failure_of(case: CaseResult) -> object:
    return (case.verdict, batch_of(case.id)) if case.failure is None else case.failure


def by_cause(changes: Iterable[Change], results: Results) -> dict[str, list[str]]:
    """A line for each cause, with one for each of its cases. The largest comes first."""
    groups = defaultdict(list)
    for was, case in changes:
        if case.failure is not None:
            cause = str(title_of(results.failures[case.failure]))
        else:
            cause = ", ".join(case.lacks or ()) or batch_of(case.id)
        now = standing_of(case)
        step = "" if was is now else f"{was.value} -> {now.value}: "
        groups[step + cause].append(": ".join(filter(None, [case.id, case.excess])))
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    return {f"{cause} ({counted(len(cases), 'case')})": cases for cause, cases in largest_first}
