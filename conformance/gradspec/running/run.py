"""`gradspec run`, from the settings to the exit status."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from gradreport.results import Verdict
from gradreport.terminal import print_summary

from ..cases.suite import Selection
from ..errors import UsageError
from . import output
from .session import run_batches
from .settings import BatchReport, Settings

_NOTHING_SELECTED = "no case matches the filters; `gradspec run --list` prints every id"


def list_cases(selection: Selection) -> None:
    found = False
    for batch in selection.batches():
        for case in selection.cases(batch):
            found = True
            print(case.id)
    if not found:
        raise UsageError(_NOTHING_SELECTED)


def run(settings: Settings, out: Path, workers: int) -> int:
    batches = settings.selection.batches()
    if not batches:
        raise UsageError(_NOTHING_SELECTED)
    output.prepare(out)
    errors = Console(stderr=True)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    counts: Counter[Verdict] = Counter()
    with Progress(
        *columns,
        console=errors,
        transient=True,
        redirect_stdout=False,
        disable=not errors.is_terminal,
    ) as progress:
        task = progress.add_task(f"starting {settings.backend}", total=len(batches))

        def advance(report: BatchReport) -> None:
            counts.update(each.result.verdict for each in report.assessments)
            so_far = ", ".join(f"{counts[each]} {each.value}" for each in Verdict if counts[each])
            progress.update(task, advance=1, description=so_far)

        reports, faults = run_batches(settings, batches, min(workers, len(batches)), advance)
    for fault in dict.fromkeys(faults):
        errors.print(f"gradspec: {fault}", markup=False, highlight=False, soft_wrap=True)
    complete = sum(report.finished for report in reports) == len(batches)
    assessments = [each for report in reports for each in report.assessments]
    backend = next((report.backend for report in reports if report.backend), None)
    if not (assessments and backend):
        raise UsageError(_NOTHING_SELECTED if complete else "the run ended before its first case")
    results = output.write(out, backend, settings.selection, assessments, complete=complete)
    print_summary(results, out, Console(), strict=settings.strict)
    return results.exit_status(strict=settings.strict)
