"""Runs and assesses the cases of one batch."""

from __future__ import annotations

import gc
import itertools
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace

from gradreport.results import CaseResult, Verdict
from gradreport.standing import Standing
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Batch, Case, Unbuilt
from gradspec.runner import journal
from gradspec.runner.assessing import Assessments, Assessor
from gradspec.runner.crashes import CrashCounter
from gradspec.runner.selecting import batch_file, selected
from gradspec.runner.settings import BatchReport, Settings
from gradspec.triage.assess import Assessment, against
from gradspec.triage.unrun import given_up, lacking, skipped, unconfirmed

# In which a search may finish the rounds that it has begun. A compiler would need minutes.
_SECONDS_OF_GRACE = 30
# A whole batch of convolutions, with its answers, would take hundreds of megabytes.
_CASES_AT_ONCE = 100
_ELEMENTS_AT_ONCE = 200_000
_ONLY_BEFORE = " (before --resume, and not again after it)"

# An assessment is what was judged before a resume.
Work = Case | Unbuilt | Assessment


def run_batch(
    batch: Batch,
    process: BackendProcess,
    settings: Settings,
    crashes: CrashCounter,
    report: BatchReport,
) -> None:
    """Fills in the report."""
    with closing(batch_file(batch, settings, process.backend)) as stored:
        _run_batch(Assessor(batch, process, settings, stored), crashes, report)


def _run_batch(assessor: Assessor, crashes: CrashCounter, report: BatchReport) -> None:
    batch, process, settings = assessor.batch, assessor.process, assessor.settings
    report.backend = process.declared
    checkpoint = settings.checkpoint
    earlier = checkpoint.judged(batch.prefix) if checkpoint else {}
    settled = {name for name, each in earlier.items() if not each.evidence}
    cases = selected(batch, settings, process, assessor.stored, without=settled)
    work: Iterable[Work] = cases
    if earlier:  # What was judged before a resume is the start of the batch, and keeps its order.
        work = (earlier | {case.id: case for case in cases}).values()
    is_last = True
    with (
        journal.keeping(settings.journals, report) as add,
        checkpoint.keeping(batch.prefix, process.declared) if checkpoint else nullcontext() as keep,
        closing(_in_portions(work, settings, crashes, assessor.assessments)) as assessed,
    ):
        for case, assessment, is_last in assessed:
            found = [assessment]
            if not isinstance(case, Assessment):
                found = [_no_better_than(earlier.get(case.id), assessment)]
                strays = _strays(assessment.result, process, settings)
                found += (each for each in strays if each.result.id not in earlier)
                for each in found:
                    each.result.position = case.position
                    if keep:
                        keep(each)
            for each in found:
                add(each)
            is_broken = any(each.result.breaks_gate(strict=settings.strict) for each in found)
            if settings.exit_first and is_broken:
                break
            if settings.search and time.time() > settings.search.deadline + _SECONDS_OF_GRACE:
                is_last = True
                break
    report.finished = is_last


def _strays(case: CaseResult, process: BackendProcess, settings: Settings) -> list[Assessment]:
    """The case has run well in a fresh process, but the backend has crashed all the same."""
    crash, process.stray_crash = process.stray_crash, None
    found = [unconfirmed(case, crash)] if crash else []
    return [against(settings.expectations, e) for e in found] if settings.expectations else found


def _in_portions(
    work: Iterable[Work],
    settings: Settings,
    crashes: CrashCounter,
    assessing: Callable[[list[Case]], Assessments],
) -> Generator[tuple[Work, Assessment, bool], None, None]:
    """With each assessment, whether it is the batch's last."""
    crashes.start_batch()
    rest = iter(work)
    portion = list(itertools.islice(rest, 1))
    while portion:
        portion += _portion_of(rest)
        following = list(itertools.islice(rest, 1))
        with closing(_unless_skipped(portion, settings, crashes, assessing)) as assessments:
            for case, assessment in zip(portion, assessments, strict=True):
                yield case, assessment, case is portion[-1] and not following
        if sum(map(_elements_of, portion)) > _ELEMENTS_AT_ONCE:
            gc.collect()  # A graph that saves its result is a cycle, of few objects and many bytes.
        portion = following


def _portion_of(work: Iterator[Work]) -> Iterator[Work]:
    elements = 0
    for each in itertools.islice(work, _CASES_AT_ONCE):
        yield each
        elements += _elements_of(each)
        if elements > _ELEMENTS_AT_ONCE:
            return


def _elements_of(work: Work) -> int:
    return work.answer.elements if isinstance(work, Case) and work.answer else 0


def _no_better_than(first: Assessment | None, again: Assessment) -> Assessment:
    """A resume is no second chance for a failure that comes and goes."""
    if first and any(
        first.result.breaks_gate(strict=each) and not again.result.breaks_gate(strict=each)
        for each in (False, True)
    ):
        message = (first.result.message or "").removesuffix(_ONLY_BEFORE) + _ONLY_BEFORE
        return replace(first, result=replace(first.result, message=message))
    return again


def _unless_skipped(
    work: list[Work],
    settings: Settings,
    crashes: CrashCounter,
    assessing: Callable[[list[Case]], Assessments],
) -> Assessments:
    expectations = settings.expectations

    def instead(case: Case | Unbuilt) -> Assessment | None:
        entry = expectations and expectations.entry_for(case.id)
        if entry and entry.standing is Standing.SKIP:
            return skipped(case, entry)
        if isinstance(case, Unbuilt):
            return against(expectations, lacking(case)) if expectations else lacking(case)
        return given_up(case, culprit) if (culprit := crashes.culprit_in(case)) else None

    pending = deque(work)
    while pending:
        cases = [each for each in pending if isinstance(each, Case) and not instead(each)]
        with closing(assessing(cases)) as stream:
            while pending:
                if isinstance(case := pending.popleft(), Assessment):
                    crashes.note(case.result)
                    yield case
                    continue
                if not_run := instead(case):
                    yield not_run
                    continue
                assessment = next(stream)
                # No file can list what a search draws, so there nothing has turned unsupported.
                if expectations and not (settings.search and not assessment.evidence):
                    assessment = against(expectations, assessment)
                crashes.note(assessment.result)
                yield assessment
                if assessment.result.verdict is Verdict.CRASH:
                    break  # The count may now rule out cases that this stream would run.
