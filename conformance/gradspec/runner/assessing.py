"""Sends cases to the backend, and each outcome to the judge or on to triage."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

from gradreport.results import Verdict
from gradspec.backends import Outcome, registration
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Batch, Case
from gradspec.judge.programs import judge
from gradspec.judge.wording import absence
from gradspec.model.example import Example
from gradspec.model.observation import Crash, Observation
from gradspec.model.program import Program
from gradspec.oracle.answers import Oracle
from gradspec.runner.bundles import observed_in_bundles
from gradspec.runner.settings import Settings
from gradspec.store.batch_file import BatchFile
from gradspec.triage.assess import Assessment, assess, passed
from gradspec.triage.attribution import assess_drawn
from gradspec.triage.examiner import Examiner
from gradspec.triage.known import known_failure
from gradspec.triage.precedents import as_precedent, by_precedent, circumstances

Assessments = Generator[Assessment, None, None]


@dataclass(frozen=True)
class Assessor:
    batch: Batch
    process: BackendProcess
    settings: Settings
    stored: BatchFile

    def assessments(self, cases: list[Case]) -> Assessments:
        if self.batch.is_drawn:
            return self._drawn(cases)
        is_bundled = registration(self.settings.backend).takes_bundles
        return self._bundled(cases) if is_bundled else self._streamed(cases)

    def _assess(self, case: Case, outcome: Outcome) -> Assessment:
        if _passes(case, outcome):
            return passed(case)
        backend, timeout = self.process.backend, self.settings.timeout
        if not (case.answer and isinstance(outcome, Observation)):
            return assess(case, outcome, backend, timeout)
        seen_in, stored = circumstances(outcome, backend), self.stored.precedent(case.id, backend)
        if recalled := stored and by_precedent(stored, seen_in):
            return recalled
        oracle = None
        if isinstance(case.subject, Program) and case.id not in self.stored.answers_read:
            oracle = Oracle(case.subject, answer=case.answer)
        assessment = assess(case, outcome, backend, timeout, oracle=oracle)
        if precedent := as_precedent(assessment, seen_in):
            self.stored.keep_precedent(case.id, backend, precedent)
        return assessment

    def _streamed(self, cases: list[Case]) -> Assessments:
        subjects = [case.subject for case in cases]
        with closing(self.process.observe(subjects, self._is_known)) as outcomes:
            for case, outcome in zip(cases, outcomes, strict=True):
                yield self._assess(case, outcome)

    def _is_known(self, subject: Program | Example, crash: Crash) -> bool:
        return bool(known_failure(self.process.backend, subject, absence(crash)))

    def _bundled(self, cases: list[Case]) -> Assessments:
        observe = self.process.observe_one
        for case, part in zip(cases, observed_in_bundles(cases, observe), strict=True):
            shared = part and self._assess(case, part)
            if shared and shared.result.verdict is Verdict.PASS:
                yield shared
            else:
                yield self._assess(case, observe(case.subject))

    def _drawn(self, cases: list[Case]) -> Assessments:
        """One at a time, since triage runs parts of a failing one."""
        examiner = Examiner(self.process.backend, self.process.observe_one)
        timeout, is_search = self.settings.timeout, bool(self.settings.search)
        for case in cases:
            outcome = self.process.observe_one(case.subject)
            # Any other verdict may rest on further observations, and so follows no precedent.
            if (
                case.answer
                and (whole := self._assess(case, outcome)).result.verdict is Verdict.PASS
            ):
                yield whole
            else:
                yield assess_drawn(case, outcome, examiner, timeout, may_shrink=is_search)


def _passes(case: Case, outcome: Outcome) -> bool:
    """Most cases end here. Triage takes no stored answer for the others."""
    if not (case.answer and isinstance(outcome, Observation)):
        return False
    return judge(case.answer, outcome).is_pass
