"""The commands that work on the results of earlier runs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from gradreport.comparison import Comparison
from gradreport.diff import compare, print_diff
from gradreport.expectations import Expectations, read_expectations
from gradreport.expecting import hidden_by_flaky, updated
from gradreport.files import FileError, write_text
from gradreport.folder import write_reports, write_run
from gradreport.merging import missing_shards, runs_of
from gradreport.reading import read_results
from gradreport.results import Verdict, tally
from gradreport.terminal import plain, print_comparison
from gradreport.text import counted
from gradspec.backends.garbage import collecting_seldom
from gradspec.cli.exits import one_line_errors
from gradspec.cli.options import Out, Strict
from gradspec.model.errors import UsageError
from gradspec.spec.for_page import spec_for_page

_RESULTS = "A results.json or results.json.xz, or the folder of a run."


def report(
    results: Annotated[list[Path], typer.Argument(metavar="RESULTS...", help=_RESULTS)],
    out: Out = Path("gradspec-report"),
) -> None:
    """Merge the shards of a run, or set several backends side by side.

    Writes index.html, summary.md, junit.xml and badge.svg, and for one backend results.json.

    Exit status: 0, whatever the results are; 2 if a file cannot be read or a shard is missing.

    \b
    Examples:
      gradspec report shard-* --out merged
      gradspec report torch-results jax-results
    """
    with one_line_errors(), collecting_seldom(0):  # It would search a million cases in vain.
        runs = runs_of({path: read_results(path) for path in results})
        if len(runs) == 1:
            runs = {path: write_run(out, run) for path, run in runs.items()}
        comparison = Comparison.of(runs)
        write_reports(out, comparison, spec_for_page())
        print_comparison(comparison, out, Console())
        for run in runs.values():
            if missing := missing_shards(run):
                raise UsageError(f"{run.backend} is missing shard {', '.join(missing)}")


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help=_RESULTS)],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Likewise.")],
    strict: Strict = False,
) -> None:
    """List the regressions and the fixes between two runs, on the cases that both have.

    Exit status: 1 for a regression or a lost ability; otherwise 2 if NEW is incomplete or no case
    was judged by both; else 0.
    """
    with one_line_errors():
        changes = compare(read_results(old), read_results(new), strict=strict)
    print_diff(changes, Console())
    raise typer.Exit(changes.exit_status)


def expect(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help=_RESULTS)],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write or update.")],
) -> None:
    """List what a run does not pass, so that `gradspec run --expect FILE` fails only on more.

    An existing file keeps its reasons, its comments, and the entries that still hold.
    """
    with one_line_errors():
        run = read_results(results)
        if run.shard:
            raise FileError(results, "it is not a whole run; merge all shards by `gradspec report`")
        if run.selection.keys() & {"file", "search"}:
            raise FileError(results, "its cases are not the suite's; take those of `gradspec run`")
        if not run.complete:
            raise FileError(results, "the run was cut short, so it cannot tell what fails")
        old = read_expectations(file) if file.exists() else Expectations()
        new = updated(old, run)
        write_text(file, str(new))
    before, after = ({e.key: e for e in each.entries} | each.lacks for each in (old, new))
    added, removed = len(after.keys() - before.keys()), len(before.keys() - after.keys())
    changed = sum(after[key] != before[key] for key in after.keys() & before.keys())
    counts = f"{len(after):,} listed, {added:,} added, {changed:,} changed, {removed:,} removed"
    lines = [f"{file}: {counts}"]
    if lost := old.lost_by(run.backend):
        lines.append(f"The backend lacks these, so they are taken out: {', '.join(lost)}")
    if errors := tally(run.cases)[Verdict.ERROR]:
        lines.append(f"{counted(errors, 'case')} ended in `error`, which no entry can excuse.")
    if hidden := hidden_by_flaky(new, run):
        cases = counted(len(hidden), "unsupported case")
        lines.append(f"A `flaky` entry does not excuse {cases}, such as {hidden[0]}. Narrow it.")
    for line in lines:
        Console().print(plain(line), soft_wrap=True)
