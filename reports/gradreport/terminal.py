"""The summary that a run prints."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from .comparison import Comparison
from .results import CaseResult, Failure, Results, Verdict, tally
from .scores import conclusion, gate_notes, outcome, scope
from .text import counted, printable, shortened
from .titles import title_of
from .unlocking import Unlock

_STYLES = {
    Verdict.PASS: "green",
    Verdict.DIFFERS: "yellow",
    Verdict.UNJUDGED: "yellow",
    Verdict.KNOWN: "cyan",
}
# Without `verbose`: so many failures get all their lines, and so many more get one.
_MOST_IN_FULL, _MOST_IN_BRIEF = 5, 20

Paragraph = Sequence[RenderableType]


def print_summary(
    results: Results,
    out: Path,
    console: Console,
    *,
    verbose: bool = False,
    unlocks: Sequence[Unlock] = (),
) -> None:
    """The verdict comes first, and again at the end of a summary that may have scrolled."""
    body = [*_failures(results, out, verbose=verbose), *_notes(results, unlocks)]
    body += [_particulars(results)] if verbose else []
    for line in _heading(results, verbose=verbose):
        console.print(line, soft_wrap=True)
    for paragraph in body:
        console.print()
        for each in paragraph:
            console.print(each, soft_wrap=isinstance(each, Text))
    closing = f"\n{outcome(results)} " * bool(body) + printable(f"Report: {out / 'index.html'}")
    console.print(Text(closing, "bold" * bool(body)), soft_wrap=True)


def print_comparison(comparison: Comparison, out: Path, console: Console) -> None:
    for column in comparison.columns:
        score, limits = column.score, "; ".join(scope(column.results)) or "full run"
        if column.results.gated:
            console.print(plain(outcome(column.results), "bold"), soft_wrap=True)
        shares = f"{score.correctness} correct, {score.coverage} judged"
        shares += f", {score.excused:,} excused" * bool(score.excused)
        console.print(plain(f"{column.label} ({limits}): {shares}", "bold"), soft_wrap=True)
        console.print(plain(f"  {_tallied(column.cases)}"), soft_wrap=True)
    for line in filter(None, [comparison.note, f"Report: {out / 'index.html'}"]):
        console.print(Text(printable(line)), soft_wrap=True)


def plain(text: str, style: str = "") -> Text:
    """One line of bounded length, in which neither markup nor escape codes take effect."""
    return Text(shortened(text), style)


def _heading(results: Results, *, verbose: bool) -> Iterator[Text]:
    backend, abilities = results.backend, results.backend.abilities
    yield plain(conclusion(results), "bold")
    setting = [backend.hardware, f"gradspec {results.gradspec}", *scope(results)]
    if abilities and "float64" not in abilities.dtypes:
        setting.append("float64 cases run in float32")
    yield plain(f"{backend} ({'; '.join(filter(None, setting))})")
    yield plain(_tallied(results.cases))
    witnessed = Counter(case.finite_differences for case in results.cases)
    if shares := [f"{count} {outcome}" for outcome, count in witnessed.most_common() if outcome]:
        yield plain(f"Finite differences: {', '.join(shares)}")
    known = [each for each in results.failures if each.verdict is Verdict.KNOWN]
    if known and not verbose:
        cases = counted(sum(each.count for each in known), "case")
        yield plain(f"{counted(len(known), 'known failure')} in {cases}; -v lists them.")


def _tallied(cases: list[CaseResult]) -> str:
    counts = (f"{count:,} {each.value}" for each, count in tally(cases).items() if count)
    return ", ".join(counts) or "no cases"


def _failures(results: Results, out: Path, *, verbose: bool) -> Iterator[Paragraph]:
    if verbose:
        yield from (_in_full(each, out) for each in results.failures)
        return
    new = [each for each in results.failures if each.verdict is not Verdict.KNOWN]
    mild = (Verdict.NOT_RUN, *[Verdict.DIFFERS] * (not results.strict))
    grave = [each for each in new if each.verdict not in mild][:_MOST_IN_FULL]
    yield from (_in_full(each, out) for each in grave)
    others = [each for each in new if each not in grave]
    lines = [_in_brief(each) for each in others[:_MOST_IN_BRIEF]]
    if rest := len(others[_MOST_IN_BRIEF:]):
        lines.append(plain(f"and {rest:,} more, which -v and the report show"))
    if lines:
        yield lines


def _notes(results: Results, unlocks: Sequence[Unlock]) -> Iterator[Paragraph]:
    notes = gate_notes(results)
    if unlocks:
        notes["To run the most cases, add these next, in this order:"] = [
            f"{' and '.join(each.missing)}: up to {counted(each.cases, 'more case')}"
            for each in unlocks
        ]
    for heading, lines in notes.items():
        yield [plain(heading, "bold"), *(plain(f"  {each}") for each in lines)]


def _particulars(results: Results) -> Paragraph:
    abilities = results.backend.abilities
    reasons = (f"By design: {each}" for each in abilities.by_design) if abilities else ()
    declared = [f"Declares: {abilities}", *reasons] if abilities else []
    return [*map(plain, declared), _by_chapter(results.cases)]


def _by_chapter(cases: list[CaseResult]) -> Table:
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


def _title(failure: Failure) -> Text:
    verdict = plain(failure.verdict.value.upper(), f"bold {_style(failure.verdict)}")
    title = title_of(failure)
    rest = f" {title.subject} ({counted(failure.count, 'case')}): {title.message}"
    return Text.assemble(verdict, plain(rest))


def _in_brief(failure: Failure) -> Text:
    return Text.assemble(_title(failure), plain(f" [{failure.case}]", "dim"))


def _in_full(failure: Failure, out: Path) -> list[Text]:
    lines = [_title(failure)]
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
        note = "alone, that script passes: the fault takes earlier cases, or comes and goes"
        lines.append(Text(f"  note      {note}"))
    return lines
