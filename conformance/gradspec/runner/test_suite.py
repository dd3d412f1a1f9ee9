"""The suite as pytest collects it: one test for each batch."""

from __future__ import annotations

import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing

import pytest

from gradreport.results import Verdict
from gradreport.scores import first_few
from gradreport.text import printable, shortened
from gradspec.backends.garbage import collecting_seldom, release_free_memory
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Batch
from gradspec.model.errors import UsageError
from gradspec.runner.batch import run_batch
from gradspec.runner.crashes import CrashCounter
from gradspec.runner.hooks import REPORT, SETTINGS
from gradspec.runner.settings import BatchReport, Settings
from gradspec.triage.assess import Assessment


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    settings = metafunc.config.stash[SETTINGS]()
    batches = [each for each in settings.batches() if each.prefix not in settings.finished]
    metafunc.parametrize("batch", batches, ids=[batch.prefix for batch in batches])


@pytest.fixture(scope="session")
def settings(pytestconfig: pytest.Config) -> Settings:
    return pytestconfig.stash[SETTINGS]()


@pytest.fixture(scope="session")
def crashes() -> CrashCounter:
    return CrashCounter()


def _end_with(parent: int) -> None:
    """A worker whose controller was killed would keep its backend until its case ends."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


@pytest.fixture(scope="session")
def process(
    settings: Settings, pytestconfig: pytest.Config
) -> Iterator[BackendProcess | UsageError]:
    if hasattr(pytestconfig, "workerinput"):
        threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
        gc.freeze()
    try:
        started = settings.start_backend()
    except UsageError as error:
        yield error
        return
    with closing(started), collecting_seldom():
        yield started


def test_batch(
    batch: Batch,
    process: BackendProcess | UsageError,
    settings: Settings,
    crashes: CrashCounter,
    request: pytest.FixtureRequest,
) -> None:
    search = settings.search
    if search and time.time() > search.deadline and not batch.prefix.endswith("/0/"):
        pytest.skip("the time is up")
    report = request.node.stash[REPORT] = BatchReport(batch.prefix)
    try:
        if isinstance(process, UsageError):
            raise process
        run_batch(batch, process, settings, crashes, report)
    except UsageError as error:
        report.cannot_start = str(error)
    release_free_memory()
    if report.cannot_start:
        pytest.fail(shortened(report.cannot_start), pytrace=False)
    # `-x` is not for the faults of an adapter, which say nothing of the backend.
    stops = {Verdict.ERROR} if not settings.exit_first else set()
    if broken := [
        each
        for each in report.assessments
        if each.result.breaks_gate(strict=settings.strict) or each.result.verdict in stops
    ]:
        pytest.fail(_described(broken), pytrace=False)
    listed = settings.expectations
    lost = listed.lost_by(report.backend) if listed and report.backend else []
    if lost and report.assessments:
        pytest.fail(shortened(f"the backend has lost: {', '.join(lost)}"), pytrace=False)
    if not any(each.result.verdict.is_judged for each in report.assessments):
        pytest.skip("no case of this batch was judged")


def _described(broken: list[Assessment]) -> str:
    lines = [
        shortened(f"{result.id}: {result.verdict.value} {result.rule or ''} {result.message}")
        for result in (each.result for each in broken)
    ]
    evidence = [each.evidence for each in broken if each.evidence and each.evidence.script]
    script = min(evidence, key=lambda each: each.size).script if evidence else None
    return "\n".join([*first_few(lines), "", *map(printable, (script or "").splitlines())])
