"""What changed between two runs, on the cases that both have."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from rich.console import Console

from .abilities import held_by, lost
from .changes import LOST, Change, by_cause, by_kind, headline
from .limits import limits_for
from .results import CaseResult, Results
from .scores import first_few, scope
from .standing import Standing, excess_of, standing_of
from .terminal import plain
from .text import counted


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
        changes.append(Change(was, replace(case, excess=excess)))
    return diff


def print_diff(diff: Diff, console: Console) -> None:
    """The verdict comes first, and again at the end of a list that may have scrolled."""

    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    worse = headline(diff.regressions, diff.lost) or "No regression." * (not diff.doubt)
    fixed = f"{counted(len(diff.fixes), 'case')} fixed." * bool(diff.fixes)
    verdict = " ".join(filter(None, [worse, diff.doubt, fixed]))
    common = f"{counted(diff.common, 'common case')}, {diff.judged_by_both:,} judged by both"
    say(f"{verdict} Compared {common}.", "bold")
    for name, results in (("Old", diff.old), ("New", diff.new)):
        alone = len(results.cases) - diff.common
        notes = [*scope(results), *[f"{counted(alone, 'case')} not in the other"] * bool(alone)]
        say("; ".join([f"{name}: {results.backend}", *notes]))
    if diff.old.suite != diff.new.suite:
        say("The suites differ, so only their common cases are compared.")
    sections = [
        *(
            (kind.value, "red", _lines(e, diff.new))
            for kind, e in by_kind(diff.regressions).items()
        ),
        (LOST, "red", first_few(diff.lost)),
        ("Fixes", "green", _lines(diff.fixes, diff.new)),
        ("Other changes", "yellow", _lines(diff.others, diff.new)),
    ]
    sections = [(title, colour, lines) for title, colour, lines in sections if lines]
    for title, colour, lines in sections:
        console.print()
        say(f"{title}:", f"bold {colour}")
        for line in lines:
            say(f"  {line}")
    if sections:
        console.print()
        say(verdict, "bold")


def _lines(changes: list[Change], new: Results) -> list[str]:
    return [
        line
        for cause, cases in by_cause(changes, new).items()
        for line in (cause, *(f"  {case}" for case in first_few(cases)))
    ]
