"""The progress of a run, on standard error."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from gradreport.results import Verdict
from gradreport.text import printable
from gradspec.runner.settings import BatchReport

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing_progress(
    backend: str, total: float, *, by_time: bool = False
) -> Iterator[Callable[[BatchReport], None]]:
    """A bar over `total` batches, or seconds. Without a terminal, a timed run prints lines."""
    errors, counts = Console(stderr=True), Counter[Verdict]()
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    start = last_line = time.monotonic()
    with Progress(
        *columns,
        console=errors,
        transient=True,
        redirect_stdout=False,
        disable=not errors.is_terminal,
    ) as progress:
        task = progress.add_task(escape(f"starting {printable(backend)}"), total=total)

        def advance(report: BatchReport) -> None:
            nonlocal last_line
            counts.update(each.result.verdict for each in report.assessments)
            so_far = ", ".join(f"{counts[each]} {each.value}" for each in Verdict if counts[each])
            now = time.monotonic()
            if not by_time:
                progress.update(task, advance=1, description=so_far)
                return
            progress.update(task, completed=now - start, description=so_far)
            if not errors.is_terminal and now - last_line > _SECONDS_BETWEEN_LINES:
                errors.print(f"{now - start:.0f} s: {so_far}", highlight=False)
                last_line = now

        yield advance
