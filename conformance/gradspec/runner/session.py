"""Starts pytest on the selected batches, and collects their reports."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import signal
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from gradreport.text import shortened
from gradspec.cases.case import Batch
from gradspec.model.errors import UsageError
from gradspec.runner import journal
from gradspec.runner.cores import usable_cores
from gradspec.runner.hooks import PACKED_SETTINGS, REPORT_ATTRIBUTE
from gradspec.runner.interrupts import interrupts
from gradspec.runner.settings import BatchReport, Settings, pack, unpack


@dataclass
class SessionReport:
    # Those that arrived, in the order of their batches.
    reports: list[BatchReport] = field(default_factory=list)
    # What went wrong in gradspec itself.
    faults: list[str] = field(default_factory=list)
    # Why a worker could not start its backend, if others then did its work.
    handed_over: str | None = None
    was_interrupted: bool = False
    complete: bool = False


class Collector:
    def __init__(self, on_report: Callable[[BatchReport], None], journals: Path | None) -> None:
        self.on_report, self.journals = on_report, journals
        self.reports: dict[str, BatchReport] = {}
        self.session = SessionReport()
        self._workers: dict[str, int] = {}
        # The workers that could not start their backend.
        self.stranded: set[object] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.popen and not gateway.spec.via:
            asking = gateway.remote_exec("import os; channel.send(os.getpid())")
            self._workers[gateway.id] = asking.receive()
            asking.waitclose()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._workers.pop(node.gateway.id, None)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # xdist stops for `-x` with a subclass.
        self.session.was_interrupted = excinfo.type is KeyboardInterrupt
        if self.session.was_interrupted:
            # xdist would wait for them, longer than CI waits before it kills a cancelled job.
            for pid in self._workers.values():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGTERM)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        packed = getattr(report, REPORT_ATTRIBUTE, None)
        batch = unpack(packed) if packed else None
        if batch:
            self.reports[batch.prefix] = batch
            if self.journals:
                journal.discard(self.journals, batch.prefix)
            if batch.cannot_start:
                self.stranded.add(getattr(report, "node", None))
                self.session.handed_over = batch.cannot_start
            else:
                self.on_report(batch)
        # `pytest.fail` is how a batch reports its verdicts; anything else is a fault of ours.
        is_verdict = batch and (batch.assessments or batch.cannot_start)
        if report.failed and "test_batch[" in report.nodeid and not is_verdict:
            self.session.faults.append(report.longreprtext)

    def has_work_left(self, settings: Settings) -> bool:
        """Whether a stranded worker had batches when it was too late to hand them over."""
        reports = self.reports.values()
        results = (each.result for report in reports for each in report.assessments)
        if settings.exit_first and any(e.breaks_gate(strict=settings.strict) for e in results):
            return False
        is_left = any(each.cannot_start for each in reports)
        return is_left and any(each.backend for each in reports)

    def session_report(self, batches: Sequence[Batch]) -> SessionReport:
        unfinished = journal.unfinished(self.journals) if self.journals else []
        found = {each.prefix: each for each in unfinished} | self.reports
        session = self.session
        session.reports = [found[each.prefix] for each in batches if each.prefix in found]
        session.complete = sum(report.finished for report in session.reports) == len(batches)
        for report in session.reports:
            if report.cannot_start and not any(each.assessments for each in session.reports):
                raise UsageError(report.cannot_start)
            if report.cannot_start:
                session.faults.append(shortened(report.cannot_start))
                session.handed_over = None
        return session


def run_batches(
    settings: Settings,
    batches: Sequence[Batch],
    workers: int,
    on_report: Callable[[BatchReport], None],
) -> SessionReport:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        collector = Collector(on_report, Path(scratch))
        try:
            with interrupts(allowed=True):
                _run_all(replace(settings, journals=collector.journals), workers, collector)
        except KeyboardInterrupt:  # It came while pytest was starting or ending.
            collector.session.was_interrupted = True
        return collector.session_report(batches)


def _run_all(settings: Settings, workers: int, collector: Collector) -> None:
    _run_pytest(settings, workers, collector)
    while workers > 1 and collector.has_work_left(settings):
        if collector.session.was_interrupted:
            return
        workers, collector.stranded = max(workers - max(len(collector.stranded), 1), 1), set()
        finished = frozenset(name for name, each in collector.reports.items() if each.finished)
        _run_pytest(replace(settings, finished=finished), workers, collector)


def _run_pytest(settings: Settings, workers: int, collector: Collector) -> None:
    # The pytest set-up of the project that we are called from must not reach this run.
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
    # Workers that each start a thread for every core only get in each other's way.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(usable_cores() // workers, 1)))
    here = Path(__file__).parent
    arguments = [
        str(here / "test_suite.py"),
        f"{PACKED_SETTINGS}={pack(settings)}",
        *("-c", os.devnull, f"--rootdir={here}", f"--confcutdir={here}", "--noconftest"),
        *("-p", "gradspec.runner.hooks", "-p", "no:cacheprovider"),
        *("--capture=no", "--assert=plain", "--tb=short", "--quiet"),
        *(["-p", "xdist.plugin", f"-n{workers}", "--maxschedchunk=1"] if workers > 1 else []),
        *(["-x"] if settings.exit_first else []),
    ]
    gc.freeze()  # Or pytest, and Python as it exits, would search all that was imported.
    with contextlib.redirect_stdout(io.StringIO()) as transcript:
        status = pytest.main(arguments, plugins=[collector])
    if status not in (
        pytest.ExitCode.OK,
        pytest.ExitCode.TESTS_FAILED,
        pytest.ExitCode.INTERRUPTED,
    ):
        collector.session.faults.append(transcript.getvalue())
