"""The one test function. pytest calls it for each batch."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import closing

import pytest

from ..backends.process import BackendProcess
from ..cases.case import Batch, Case
from ..errors import UsageError
from ..judging.assess import Assessment, assess
from ..judging.examiner import Examiner
from ..program import Program
from ..reducing.attribution import assess_drawn
from .settings import REPORT_PROPERTY, BatchReport, Settings, pack


def test_batch(
    batch: Batch,
    process: BackendProcess | UsageError,
    settings: Settings,
    request: pytest.FixtureRequest,
) -> None:
    search = settings.search
    if search and time.time() > search.deadline and not batch.prefix.endswith("/0/"):
        pytest.skip("the time is up")
    report = BatchReport(batch.prefix)
    try:
        if isinstance(process, UsageError):
            raise process
        broken = _run(batch, process, settings, report)
    except UsageError as error:
        report.cannot_start = str(error)
        pytest.fail(report.cannot_start, pytrace=False)
    finally:
        request.node.user_properties.append((REPORT_PROPERTY, pack(report)))
    if broken:
        pytest.fail("\n".join(broken), pytrace=False)


def _run(
    batch: Batch, process: BackendProcess, settings: Settings, report: BatchReport
) -> list[str]:
    """Fills in the report, and returns the ids of the cases that break conformance."""
    report.backend = process.backend
    cases, broken = list(settings.selection.cases(batch)), []
    assessing = _drawn if batch.is_drawn else _streamed
    with closing(assessing(cases, process, settings)) as assessments:
        for assessment in assessments:
            report.assessments.append(assessment)
            if assessment.result.verdict.breaks_conformance(strict=settings.strict):
                broken.append(assessment.result.id)
                if settings.exit_first:
                    break
    report.finished = len(report.assessments) == len(cases)
    return broken


def _streamed(
    cases: list[Case], process: BackendProcess, settings: Settings
) -> Generator[Assessment, None, None]:
    with closing(process.observe([case.subject for case in cases])) as outcomes:
        for case, outcome in zip(cases, outcomes, strict=True):
            yield assess(case, outcome, process.backend, settings.timeout)


def _drawn(
    cases: list[Case], process: BackendProcess, settings: Settings
) -> Generator[Assessment, None, None]:
    examiner = Examiner(process.backend, process.observe_one)
    for case in cases:
        assert isinstance(case.subject, Program)
        outcome, is_search = examiner.observe(case.subject), bool(settings.search)
        yield assess_drawn(case, outcome, examiner, settings.timeout, may_shrink=is_search)
