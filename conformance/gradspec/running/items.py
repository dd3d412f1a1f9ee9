"""The one test function. pytest calls it for each batch."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

import pytest

from gradreport.results import Verdict

from ..backends.process import BackendProcess
from ..cases.case import Batch, Case
from ..cases.narrowing import narrowed
from ..errors import UsageError
from ..judging.assess import Assessment, assess, given_up
from ..judging.examiner import Examiner
from ..program import Program
from ..reducing.attribution import assess_drawn
from . import journal
from .crashes import CrashLedger
from .settings import REPORT_PROPERTY, BatchReport, Settings, pack

# In which a search may finish the rounds that it has begun. A compiler would need minutes.
_SECONDS_OF_GRACE = 30
Assessments = Generator[Assessment, None, None]


def test_batch(
    batch: Batch,
    process: BackendProcess | UsageError,
    settings: Settings,
    ledger: CrashLedger,
    request: pytest.FixtureRequest,
) -> None:
    search = settings.search
    if search and time.time() > search.deadline and not batch.prefix.endswith("/0/"):
        pytest.skip("the time is up")
    report = BatchReport(batch.prefix)
    try:
        if isinstance(process, UsageError):
            raise process
        broken = _run(batch, process, settings, ledger, report)
    except UsageError as error:
        report.cannot_start = str(error)
        pytest.fail(report.cannot_start, pytrace=False)
    finally:
        request.node.user_properties.append((REPORT_PROPERTY, pack(report)))
    if broken:
        pytest.fail("\n".join(broken), pytrace=False)


def _run(
    batch: Batch,
    process: BackendProcess,
    settings: Settings,
    ledger: CrashLedger,
    report: BatchReport,
) -> list[str]:
    """Fills in the report, and returns the ids of the cases that break conformance."""
    report.backend, abilities = process.backend, process.backend.abilities
    cases, broken = list(settings.selection.cases(batch)), []
    if abilities and "float64" not in abilities.dtypes:
        cases = [narrowed(case) for case in cases]
    assessing = partial(_drawn if batch.is_drawn else _streamed, process, settings)
    with (
        journal.keeping(settings.journals, report) as add,
        closing(_unless_given_up(cases, ledger, assessing)) as assessments,
    ):
        for assessment in assessments:
            add(assessment)
            if assessment.result.verdict.breaks_conformance(strict=settings.strict):
                broken.append(assessment.result.id)
                if settings.exit_first:
                    break
            if settings.search and time.time() > settings.search.deadline + _SECONDS_OF_GRACE:
                del cases[len(report.assessments) :]
                break
    report.finished = len(report.assessments) == len(cases)
    return broken


def _unless_given_up(
    cases: list[Case], ledger: CrashLedger, assessing: Callable[[list[Case]], Assessments]
) -> Assessments:
    ledger.start_batch()
    pending = deque(cases)
    while pending:
        with closing(
            assessing([each for each in pending if not ledger.culprit_in(each)])
        ) as stream:
            while pending:
                case = pending.popleft()
                if culprit := ledger.culprit_in(case):
                    yield given_up(case, culprit)
                    continue
                assessment = next(stream)
                ledger.note(assessment.result)
                yield assessment
                if assessment.result.verdict is Verdict.CRASH:
                    break  # The ledger may now rule out cases that this stream would run.


def _streamed(process: BackendProcess, settings: Settings, cases: list[Case]) -> Assessments:
    with closing(process.observe([case.subject for case in cases])) as outcomes:
        for case, outcome in zip(cases, outcomes, strict=True):
            yield assess(case, outcome, process.backend, settings.timeout)


def _drawn(process: BackendProcess, settings: Settings, cases: list[Case]) -> Assessments:
    examiner = Examiner(process.backend, process.observe_one)
    for case in cases:
        assert isinstance(case.subject, Program)
        outcome, is_search = examiner.observe(case.subject), bool(settings.search)
        yield assess_drawn(case, outcome, examiner, settings.timeout, may_shrink=is_search)
