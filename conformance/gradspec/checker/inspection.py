"""Finds the first step of a recorded program at which a backend parts from the reference."""

from __future__ import annotations

import bisect
from dataclasses import dataclass, replace
from typing import NamedTuple

from gradreport.results import CaseResult, Verdict
from gradspec.backends import Outcome
from gradspec.cases.case import Case
from gradspec.checker.coverage import Coverage, compares, shortfall
from gradspec.checker.recording import Recording
from gradspec.model.facts import SECOND_ORDER
from gradspec.model.observation import Observation
from gradspec.model.program import Program, Step
from gradspec.triage.assess import Assessment, assess
from gradspec.triage.baseline import has_baseline
from gradspec.triage.examiner import Examiner
from gradspec.triage.shrinking.report import SECONDS_TO_SHRINK, shrunk
from gradspec.triage.shrinking.revision import revised
from gradspec.triage.shrinking.tape import Tape

_WORST_FIRST = (Verdict.FAIL, Verdict.CRASH, Verdict.ERROR, Verdict.UNSUPPORTED, Verdict.DIFFERS)
# With these there is neither a pass nor a failure.
NO_ANSWER = (Verdict.ERROR, Verdict.UNSUPPORTED, Verdict.UNJUDGED)
_LARGE = 10_000  # Elements in the inputs.


class _Part(NamedTuple):
    outcome: Outcome
    assessment: Assessment

    @property
    def result(self) -> CaseResult:
        return self.assessment.result

    @property
    def shows_second_gradients(self) -> bool:
        facts = self.outcome.facts if isinstance(self.outcome, Observation) else {}
        return any(fact.aspect in SECOND_ORDER for fact in facts)

    def compares(self, order: int) -> bool:
        return compares(order, self.outcome, self.result)


@dataclass(frozen=True)
class Inspection:
    program: Recording
    name: str
    examiner: Examiner
    timeout: float

    def conclusion(self) -> tuple[Assessment, Coverage]:
        """The worst verdict on the whole program and on each step alone, and what was judged.

        Alone, a step's fault is not lost in the rounding of the whole, nor hidden by a kink
        elsewhere. What takes several steps, such as a write through a view, shows in the whole.
        """
        tape, body = Tape(self.program), self.program.body
        # Alone, a write needs a view made for it, which a device or a transform may get wrong.
        skips_writes = has_baseline(self.examiner.backend)
        whole = self._assess_part(self.program, as_it_is=True) or self._assess(self.program)
        # A program that only returns what its one step makes is that step alone.
        is_one = len(body) == 1 and not (self.program.after or body[0].targets)
        is_one = is_one and self.program.outputs == body[0].results
        alone = [
            (body[unit.start], whole if is_one else self._assess_part(tape.alone(unit)))
            for unit in tape.units()
            if not (skips_writes and body[unit.start].targets)
        ]
        coverage = _coverage(whole, alone)
        worst = self._worst(tape, whole.assessment, alone)
        if worst.result.verdict not in (Verdict.PASS, Verdict.DIFFERS, Verdict.UNJUDGED):
            return worst, coverage
        worst.result.unjudged = list(coverage.unjudged) or None
        if whole.result.verdict is Verdict.UNJUDGED:
            return whole.assessment, coverage
        if why := shortfall(self.program, whole.outcome, coverage.order):
            result = CaseResult(worst.result.id, Verdict.UNJUDGED, self.program.ops, None, "Check")
            return Assessment(replace(result, message=why)), coverage
        return worst, coverage

    def _worst(
        self, tape: Tape, whole: Assessment, alone: list[tuple[Step, _Part | None]]
    ) -> Assessment:
        for verdict in _WORST_FIRST:
            # Alone, a step may leave a transform nothing to do, which says nothing of the whole.
            is_gap = verdict is Verdict.UNSUPPORTED
            for step, each in alone:
                if not each or (is_gap and each.result.message != whole.result.message):
                    continue
                if each.result.verdict is verdict:
                    return self._blame(step, each.assessment)
            if whole.result.verdict is verdict:
                if verdict in NO_ANSWER:
                    return whole
                return self._blame(*self._shortest_failing_start(tape, whole))
        return whole

    def _assess_part(self, part: Program, *, as_it_is: bool = False) -> _Part | None:
        """`None` for a part that has no meaning without the rest."""
        revision = revised(part)
        if revision and "tied" in revision.doubts:  # Any of the tied indices is right.
            revision = revised(replace(part, outputs=tuple(revision.program.cotangents)))
        elif as_it_is:
            return self._assess(part)
        return self._assess(revision.program) if revision else None

    def _assess(self, program: Program) -> _Part:
        case = Case(f"programs/check/{self.name}", "Check", self.program.ops, program)
        outcome, backend = self.examiner.observe(program), self.examiner.backend
        return _Part(outcome, assess(case, outcome, backend, self.timeout, excuse=lambda _: None))

    def _shortest_failing_start(self, tape: Tape, whole: Assessment) -> tuple[Step, Assessment]:
        failing = {}

        def fails(stop: int) -> bool:
            start = self._assess_part(tape.up_to(stop))
            if start and start.result.verdict is whole.result.verdict:
                failing[stop] = start.assessment
            return stop in failing

        body = self.program.body
        stop = bisect.bisect_left(range(len(body) + 1), True, lo=1, key=fails)
        if stop in failing:
            return body[stop - 1], failing[stop]
        return (self.program.after[:1] or body)[-1], whole

    def _blame(self, step: Step, failed: Assessment) -> Assessment:
        # Long sums often lose last digits. That passes, and shrinking it would only cost time.
        is_rounding = failed.result.verdict is Verdict.DIFFERS and self.program.size[1] > _LARGE
        if failed.evidence and failed.evidence.program and not is_rounding:
            failed = shrunk(failed, self.examiner, self.timeout, SECONDS_TO_SHRINK)
        failed.result.message = f"at {step.source or step.code}: {failed.result.message}"
        evidence = failed.evidence and replace(failed.evidence, cause=step.op)
        return Assessment(failed.result, evidence)


def _coverage(whole: _Part, alone: list[tuple[Step, _Part | None]]) -> Coverage:
    unjudged = list(whole.result.unjudged or ())
    for step, part in alone:
        if not (part and part.result.verdict.is_judged):
            why = part.result.message if part else "it has no meaning without the other steps"
            unjudged.append(f"{step.op} alone, at {step.source or step.code}: {why}")
    # Where a kink reaches every second gradient of the whole, those of the steps still count.
    parts = [whole, *(part for _, part in alone if part)]
    is_twice = whole.shows_second_gradients and any(part.compares(2) for part in parts)
    return Coverage(1 + is_twice if whole.compares(1) else 0, tuple(unjudged))
