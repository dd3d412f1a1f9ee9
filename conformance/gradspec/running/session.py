"""Starts pytest on the selected batches, and collects their reports."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from ..cases.case import Batch
from ..errors import UsageError
from .settings import OPTION, REPORT_PROPERTY, BatchReport, Settings, pack, unpack


class _Collector:
    def __init__(self, on_report: Callable[[BatchReport], None]) -> None:
        self.on_report = on_report
        self.reports: dict[str, BatchReport] = {}
        self.faults: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        packed = dict(report.user_properties).get(REPORT_PROPERTY)
        batch = unpack(str(packed)) if packed and report.when == "call" else None
        if batch:
            self.reports[batch.prefix] = batch
            self.on_report(batch)
        # `pytest.fail` is how a batch reports its verdicts; anything else is a fault of ours.
        if report.failed and not (batch and (batch.assessments or batch.cannot_start)):
            self.faults.append(report.longreprtext)


def run_batches(
    settings: Settings,
    batches: Sequence[Batch],
    workers: int,
    on_report: Callable[[BatchReport], None],
) -> tuple[list[BatchReport], list[str]]:
    """The reports that arrived, in the order of `batches`, and any faults of gradspec itself."""
    # The pytest set-up of the project that we are called from must not reach this run.
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
    # Workers that each start a thread for every core only get in each other's way.
    os.environ.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) // workers, 1)))
    here = Path(__file__).parent
    arguments = [
        str(here / "items.py"),
        f"{OPTION}={pack(settings)}",
        *("-c", os.devnull, f"--rootdir={here}", f"--confcutdir={here}", "--noconftest"),
        *("-p", "gradspec.running.plugin", "-p", "no:cacheprovider"),
        *("--capture=no", "--assert=plain", "--tb=short", "--quiet"),
        *(["-p", "xdist.plugin", f"-n{workers}", "--maxschedchunk=1"] if workers > 1 else []),
        *(["-x"] if settings.exit_first else []),
    ]
    collector = _Collector(on_report)
    with contextlib.redirect_stdout(io.StringIO()) as transcript:
        status = pytest.main(arguments, plugins=[collector])
    if status not in (
        pytest.ExitCode.OK,
        pytest.ExitCode.TESTS_FAILED,
        pytest.ExitCode.INTERRUPTED,
    ):
        collector.faults.append(transcript.getvalue())
    reports = [
        collector.reports[each.prefix] for each in batches if each.prefix in collector.reports
    ]
    for report in reports:
        if report.cannot_start and not any(each.assessments for each in reports):
            raise UsageError(report.cannot_start)
        if report.cannot_start:
            collector.faults.append(report.cannot_start)
    return reports, collector.faults
