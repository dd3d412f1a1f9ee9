"""What changed between two runs, on the cases that both have."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from rich.console import Console

from .abilities import held_by, lost
from .limits import limits_for
from .results import CaseResult, Results
from .scores import first_few, scope
from .standing import Standing, excess_of, standing_of
from .terminal import plain
from .text import counted

Change = tuple[Standing, CaseResult]


@dataclass
class Diff:
    old: Results
    new: Results
    common: int = 0
    judged_by_both: int = 0
    lost: list[str] = field(default_factory=list)
    regressions: list[Change] = field(default_factory=list)
    fixes: list[Change] = field(default_factory=list)
    others: list[Change] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 1 if self.regressions or self.lost else 2 if self.doubt else 0

    @property
    def doubt(self) -> str | None:
        """Why finding no regression would mean nothing."""
        runs = {"old": self.old, "new": self.new}
        idle = [name for name, run in runs.items() if not any(map(_is_judged, run.cases))]
        if idle:
            return (
                "Neither run judged a case." if idle[1:] else f"The {idle[0]} run judged no case."
            )
        if not self.common:
            return "The runs have no case in common."
        if not self.judged_by_both:
            return "No case was judged by both runs."
        return None if self.new.complete else "The new run is incomplete."


def _is_judged(case: CaseResult) -> bool:
    return case.verdict.is_judged


def compare(old: Results, new: Results, *, strict: bool) -> Diff:
    diff, before = Diff(old, new), {case.id: case for case in old.cases}
    if old.backend.abilities:
        diff.lost = lost(held_by(old.backend.abilities), new.backend.abilities)
    for case in new.cases:
        if not (earlier := before.get(case.id)):
            continue
        diff.common += 1
        diff.judged_by_both += _is_judged(earlier) and _is_judged(case)
        was, now = standing_of(earlier), standing_of(case)
        excess = excess_of(case, was, limits_for(earlier.errors or {}))
        if was is now and not excess:
            continue
        was_untold = was in (Standing.SKIP, Standing.ERROR)
        is_harmless = (was.allows(now) and not excess) or (now is Standing.DIFFERS and not strict)
        if now is Standing.PASS and was is not Standing.UNJUDGED:
            changes = diff.fixes
        else:
            changes = diff.others if was_untold or is_harmless else diff.regressions
        changes.append((was, replace(case, excess=excess)))
    return diff


def print_diff(diff: Diff, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    for name, results in (("Old", diff.old), ("New", diff.new)):
        alone = len(results.cases) - diff.common
        notes = [*scope(results), *[f"{counted(alone, 'case')} not in the other"] * bool(alone)]
        say("; ".join([f"{name}: {results.backend}", *notes]))
    if diff.old.suite != diff.new.suite:
        say("The suites differ, so only their common cases are compared.")
    if diff.lost:
        console.print()
        say("Lost abilities", "bold red")
        for ability in first_few(diff.lost):
            say(f"  {ability}")
    sections = [
        ("Regressions", diff.regressions, "red"),
        ("Fixes", diff.fixes, "green"),
        ("Other changes", diff.others, "yellow"),
    ]
    for title, changes, colour in sections:
        for position, (heading, cases) in enumerate(_grouped(changes, diff.new).items()):
            if position == 0:
                console.print()
                say(title, f"bold {colour}")
            say(f"  {heading} ({counted(len(cases), 'case')})")
            for case in first_few(cases):
                say(f"    {case}")
    console.print()
    counts = f"{counted(len(diff.regressions), 'regression')} and {len(diff.fixes):,} fixed"
    common = f"{counted(diff.common, 'common case')}, {diff.judged_by_both:,} judged by both"
    loss = f"Lost abilities: {len(diff.lost):,}." * bool(diff.lost)
    say(" ".join(filter(None, [f"{counts}, of {common}.", loss, diff.doubt])), "bold")


def _grouped(changes: list[Change], new: Results) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for was, case in changes:
        what = "/".join(case.id.split("/")[:2])
        if case.failure is not None:
            failure = new.failures[case.failure]
            what = " ".join(filter(None, [failure.rule, f"{failure.cause}: {failure.message}"]))
        groups[f"{was.value} -> {standing_of(case).value}: {what}"].append(
            ": ".join(filter(None, [case.id, case.excess]))
        )
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
