"""Runs and assesses the cases of one batch."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Container, Generator
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial

from gradreport.results import Backend, Verdict
from gradreport.standing import Standing
from gradspec.backends import Outcome, registration
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Batch, Candidate, Case
from gradspec.cases.narrowing import narrowed
from gradspec.judge.programs import judge
from gradspec.model.observation import Observation
from gradspec.model.program import DTYPES
from gradspec.runner import journal
from gradspec.runner.bundles import observed_in_bundles
from gradspec.runner.crashes import CrashLedger
from gradspec.runner.settings import BatchReport, Settings
from gradspec.store.batch_file import storing
from gradspec.triage.assess import Assessment, against, assess, given_up, passed, skipped
from gradspec.triage.attribution import assess_drawn
from gradspec.triage.examiner import Examiner

# In which a search may finish the rounds that it has begun. A compiler would need minutes.
_SECONDS_OF_GRACE = 30
_ONLY_BEFORE = " (before --resume, and not again after it)"
Assessments = Generator[Assessment, None, None]


def run_batch(
    batch: Batch,
    process: BackendProcess,
    settings: Settings,
    ledger: CrashLedger,
    report: BatchReport,
) -> None:
    """Fills in the report."""
    report.backend = process.backend
    checkpoint = settings.checkpoint
    earlier = checkpoint.judged(batch.prefix) if checkpoint else {}
    settled = {name for name, each in earlier.items() if not each.evidence}
    cases = selected(batch, settings, process, without=settled)
    # What was judged before a resume is the start of the batch, and so keeps its order.
    work = list((earlier | {case.id: case for case in cases}).values())
    fixed = _bundled if registration(settings.backend).takes_bundles else _streamed
    assessing = partial(_drawn if batch.is_drawn else fixed, process, settings)
    with (
        journal.keeping(settings.journals, report) as add,
        checkpoint.keeping(batch.prefix, process.backend) if checkpoint else nullcontext() as keep,
        closing(_unless_skipped(work, settings, ledger, assessing)) as assessments,
    ):
        for case, assessment in zip(work, assessments, strict=True):
            if isinstance(case, Case):
                assessment.result.position = case.position
                assessment = _no_better_than(earlier.get(case.id), assessment)
            add(assessment)
            if keep and isinstance(case, Case):
                keep(assessment)
            if settings.exit_first and assessment.result.breaks_gate(strict=settings.strict):
                break
            if settings.search and time.time() > settings.search.deadline + _SECONDS_OF_GRACE:
                del work[len(report.assessments) :]
                break
    report.finished = len(report.assessments) == len(work)


def selected(
    batch: Batch, settings: Settings, process: BackendProcess, without: Container[str] = ()
) -> list[Case]:
    """The cases as this backend gets them, with their answers."""
    abilities = process.backend.abilities
    narrows = bool(abilities and "float64" not in abilities.dtypes)
    is_stored = not (settings.search or batch.prefix.startswith("rules/"))
    with storing(batch.prefix + "float32" * narrows) if is_stored else nullcontext() as stored:

        def adapt(candidate: Candidate) -> Candidate:
            candidate = narrowed(candidate) if narrows else candidate
            return stored(candidate) if stored else candidate

        return list(
            settings.selection.cases(
                batch,
                adapt=adapt,
                can_run=None if runs_everything(process.backend) else process.can_run,
                without=without,
                with_answers=not registration(settings.backend).is_reference,
            )
        )


def runs_everything(backend: Backend) -> bool:
    abilities = backend.abilities
    return bool(abilities and abilities.rules and len(abilities.dtypes) == len(DTYPES))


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
    work: list[Case | Assessment],
    settings: Settings,
    ledger: CrashLedger,
    assessing: Callable[[list[Case]], Assessments],
) -> Assessments:
    expectations = settings.expectations

    def instead(case: Case) -> Assessment | None:
        entry = expectations and expectations.entry_for(case.id)
        if entry and entry.standing is Standing.SKIP:
            return skipped(case, entry)
        return given_up(case, culprit) if (culprit := ledger.culprit_in(case)) else None

    ledger.start_batch()
    pending = deque(work)
    while pending:
        cases = [each for each in pending if isinstance(each, Case) and not instead(each)]
        with closing(assessing(cases)) as stream:
            while pending:
                if isinstance(case := pending.popleft(), Assessment):
                    ledger.note(case.result)
                    yield case
                    continue
                if not_run := instead(case):
                    yield not_run
                    continue
                assessment = next(stream)
                # No file can list what a search draws, so there nothing has turned unsupported.
                if expectations and not (settings.search and not assessment.evidence):
                    assessment = against(expectations, assessment)
                ledger.note(assessment.result)
                yield assessment
                if assessment.result.verdict is Verdict.CRASH:
                    break  # The ledger may now rule out cases that this stream would run.


def _if_passed(case: Case, outcome: Outcome | None) -> Assessment | None:
    """Most cases end here. Triage asks the oracle afresh about the others."""
    is_pass = (
        case.answer and isinstance(outcome, Observation) and judge(case.answer, outcome).is_pass
    )
    return passed(case) if is_pass else None


def _streamed(process: BackendProcess, settings: Settings, cases: list[Case]) -> Assessments:
    with closing(process.observe([case.subject for case in cases])) as outcomes:
        for case, outcome in zip(cases, outcomes, strict=True):
            yield _if_passed(case, outcome) or assess(
                case, outcome, process.backend, settings.timeout
            )


def _bundled(process: BackendProcess, settings: Settings, cases: list[Case]) -> Assessments:
    for case, part in zip(cases, observed_in_bundles(cases, process.observe_one), strict=True):
        shared = part and (
            _if_passed(case, part) or assess(case, part, process.backend, settings.timeout)
        )
        if shared and shared.result.verdict is Verdict.PASS:
            yield shared
        else:
            yield assess(case, process.observe_one(case.subject), process.backend, settings.timeout)


def _drawn(process: BackendProcess, settings: Settings, cases: list[Case]) -> Assessments:
    examiner, is_search = Examiner(process.backend, process.observe_one), bool(settings.search)
    for case in cases:
        outcome = process.observe_one(case.subject)
        yield _if_passed(case, outcome) or assess_drawn(
            case, outcome, examiner, settings.timeout, may_shrink=is_search
        )
