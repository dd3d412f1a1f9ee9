"""The one test function. pytest calls it for each batch."""

from __future__ import annotations

from contextlib import closing

import pytest

from ..backends.process import BackendProcess
from ..cases.case import Batch
from ..errors import UsageError
from ..judging.assess import assess
from .settings import REPORT_PROPERTY, BatchReport, Settings, pack


def test_batch(
    batch: Batch,
    process: BackendProcess | UsageError,
    settings: Settings,
    request: pytest.FixtureRequest,
) -> None:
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
    with closing(process.observe([case.subject for case in cases])) as outcomes:
        for case, outcome in zip(cases, outcomes, strict=True):
            assessment = assess(case, outcome, process.backend, settings.timeout)
            report.assessments.append(assessment)
            if assessment.result.verdict.breaks_conformance(strict=settings.strict):
                broken.append(case.id)
                if settings.exit_first:
                    break
    report.finished = len(report.assessments) == len(cases)
    return broken
