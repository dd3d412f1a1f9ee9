"""What changed between two runs, on the cases that both have."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from rich.console import Console

from .results import CaseResult, Results
from .scores import first_few, scope
from .standing import Standing, standing_of
from .terminal import plain
from .text import counted

Change = tuple[Standing, CaseResult]


@dataclass
class Diff:
    old: Results
    new: Results
    common: int = 0
    regressions: list[Change] = field(default_factory=list)
    fixes: list[Change] = field(default_factory=list)
    others: list[Change] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        return 1 if self.regressions else 0 if self.common and self.new.complete else 2


def compare(old: Results, new: Results, *, strict: bool) -> Diff:
    diff, before = Diff(old, new), {case.id: standing_of(case) for case in old.cases}
    for case in new.cases:
        was, now = before.get(case.id), standing_of(case)
        diff.common += was is not None
        if was is None or was is now:
            continue
        if now is Standing.PASS:
            diff.fixes.append((was, case))
        else:
            was_untold = was in (Standing.SKIP, Standing.ERROR)
            is_harmless = was.allows(now) or (now is Standing.DIFFERS and not strict)
            (diff.others if was_untold or is_harmless else diff.regressions).append((was, case))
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
    total = f"{counts}, of {counted(diff.common, 'common case')}."
    cut = "" if diff.new.complete else " The new run is incomplete."
    say((total if diff.common else "The runs have no case in common.") + cut, "bold")


def _grouped(changes: list[Change], new: Results) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for was, case in changes:
        what = "/".join(case.id.split("/")[:2])
        if case.failure is not None:
            failure = new.failures[case.failure]
            what = " ".join(filter(None, [failure.rule, f"{failure.cause}: {failure.message}"]))
        groups[f"{was.value} -> {standing_of(case).value}: {what}"].append(case.id)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
