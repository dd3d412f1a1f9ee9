"""The summary that a run prints."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .comparison import Comparison
from .results import CaseResult, Failure, Results, Verdict, tally
from .scores import conclusion, gate_notes, scope
from .text import printable, shortened

_STYLES = {
    Verdict.PASS: "green",
    Verdict.DIFFERS: "yellow",
    Verdict.UNJUDGED: "yellow",
    Verdict.KNOWN: "cyan",
}


def print_summary(results: Results, out: Path, console: Console) -> None:
    backend = results.backend
    console.print(plain(str(backend), "bold"))
    if backend.abilities:
        console.print(plain(f"Declares: {backend.abilities}"), soft_wrap=True)
        for reason in backend.abilities.by_design:
            console.print(plain(f"By design: {reason}"), soft_wrap=True)
    console.print(_counts(results.cases))
    witnessed = Counter(case.finite_differences for case in results.cases)
    if shares := [f"{count} {outcome}" for outcome, count in witnessed.most_common() if outcome]:
        console.print(plain(f"Finite differences: {', '.join(shares)}"), soft_wrap=True)
    for failure in results.failures:
        console.print()
        for line in _describe(failure, out):
            console.print(line, soft_wrap=True)
    for heading, lines in gate_notes(results).items():
        console.print()
        console.print(plain(heading, "bold"), soft_wrap=True)
        for text in lines:
            console.print(plain(f"  {text}"), soft_wrap=True)
    console.print()
    closing = f"{conclusion(results)} Report: {out / 'index.html'}"
    console.print(Text(printable(closing), "bold"), soft_wrap=True)


def print_comparison(comparison: Comparison, out: Path, console: Console) -> None:
    for column in comparison.columns:
        score, limits = column.score, "; ".join(scope(column.results)) or "full run"
        counts = ", ".join(
            f"{count:,} {each.value}" for each, count in score.counts.items() if count
        )
        shares = f"{score.correctness} correct, {score.coverage} judged"
        shares += f", {score.excused:,} excused" * bool(score.excused)
        console.print(plain(f"{column.label} ({limits}): {shares}", "bold"), soft_wrap=True)
        console.print(plain(f"  {counts or 'no cases'}"), soft_wrap=True)
    for line in filter(None, [comparison.note, f"Report: {out / 'index.html'}"]):
        console.print(Text(printable(line)), soft_wrap=True)


def plain(text: str, style: str = "") -> Text:
    """One line of bounded length, in which neither markup nor escape codes take effect."""
    return Text(shortened(text), style)


def _counts(cases: list[CaseResult]) -> Table:
    by_chapter = defaultdict(list)
    for case in cases:
        by_chapter[case.chapter].append(case)
    totals = tally(cases)
    always = (Verdict.PASS, Verdict.FAIL, Verdict.DIFFERS)
    shown = [verdict for verdict, count in totals.items() if count or verdict in always]
    table = Table("chapter", box=None, pad_edge=False)
    for verdict in shown:
        table.add_column(verdict.value, justify="right")
    for chapter, members in [*by_chapter.items(), ("Total", cases)]:
        counts = tally(members)
        cells = [Text(str(counts[each]), _style(each) if counts[each] else "dim") for each in shown]
        table.add_row(plain(chapter), *cells)
    return table


def _style(verdict: Verdict) -> str:
    return _STYLES.get(verdict, "red")


def _describe(failure: Failure, out: Path) -> list[Text]:
    title = " ".join(filter(None, [failure.verdict.value.upper(), failure.rule]))
    cases = "1 case" if failure.count == 1 else f"{failure.count} cases"
    heading = plain(title, f"bold {_style(failure.verdict)}")
    lines = [Text.assemble(heading, plain(f" {failure.cause} ({cases}): {failure.message}"))]
    if failure.verdict is not Verdict.KNOWN:
        details = {
            "case": failure.case,
            "expected": failure.expected,
            "actual": failure.actual,
            "numerical": failure.finite_differences,
            "CPU eager": failure.cpu_eager,
        }
        lines += [plain(f"  {label:<9} {text}") for label, text in details.items() if text]
    if failure.reproduction:
        lines.append(Text(printable(f"  reproduce {out / failure.reproduction}")))
    if failure.reproduces is False:
        lines.append(
            Text("  note      alone, that script passes: it takes the cases before it too")
        )
    return lines
