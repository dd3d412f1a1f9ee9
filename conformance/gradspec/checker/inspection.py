"""Finds the first step of a recorded program at which a backend parts from the reference."""

from __future__ import annotations

import bisect
from dataclasses import dataclass, replace
from typing import NamedTuple

from gradreport.results import CaseResult, Harm, Verdict
from gradreport.scripts import MARK
from gradspec.backends import Outcome
from gradspec.cases.case import Case
from gradspec.checker.coverage import Coverage, compares, shortfall
from gradspec.checker.on_subclass import as_in_the_code, for_shrinking
from gradspec.checker.own_gradient import OwnGradient
from gradspec.checker.recording import Complaint, Recording, located
from gradspec.judge.wording import wrong_fact
from gradspec.model.example import Example
from gradspec.model.facts import HIGHER_ORDER
from gradspec.model.modes import Mode
from gradspec.model.observation import Observation
from gradspec.model.program import Program, Step
from gradspec.oracle.answers import Oracle
from gradspec.triage.assess import Assessment, Evidence, assess
from gradspec.triage.baseline import beside_cpu_eager, has_baseline
from gradspec.triage.examiner import Examiner
from gradspec.triage.reproductions.writing import reproduction
from gradspec.triage.shrinking.report import SECONDS_TO_SHRINK, shrunk
from gradspec.triage.shrinking.revision import revised
from gradspec.triage.shrinking.tape import Tape

_WORST_FIRST = (Verdict.FAIL, Verdict.CRASH, Verdict.ERROR, Verdict.UNSUPPORTED, Verdict.DIFFERS)
# With these there is neither a pass nor a failure.
NO_ANSWER = (Verdict.ERROR, Verdict.UNSUPPORTED, Verdict.UNJUDGED)


class _Part(NamedTuple):
    assessment: Assessment
    shows_second_gradients: bool
    # The orders of which a derivative was compared.
    orders: tuple[int, ...]
    # Kept only for the whole, since all the steps' tensors together are large.
    outcome: Outcome | None

    @property
    def result(self) -> CaseResult:
        return self.assessment.result


@dataclass(frozen=True)
class Inspection:
    program: Recording
    name: str
    examiner: Examiner
    timeout: float
    strict: bool = False

    def conclusion(self) -> tuple[Assessment, Coverage]:
        """The worst verdict on the whole program and on each step alone, and what was judged.

        Alone, a step's fault is not lost in the rounding of the whole, nor hidden by a kink
        elsewhere. What takes several steps, such as a write through a view, shows in the whole.
        """
        tape, body = Tape(self.program), self.program.body
        # Alone, a write needs a view made for it, which a device or a transform may get wrong.
        skips_writes = has_baseline(self.examiner.backend)
        whole = self._assess_part(self.program, is_whole=True) or self._assess(
            self.program, is_whole=True
        )
        # A program that only returns what its one step makes is that step alone.
        is_one = len(body) == 1 and not (self.program.after or body[0].targets)
        is_one = is_one and self.program.outputs == body[0].results
        alone = [
            (body[unit.start], whole if is_one else self._assess_part(tape.alone(unit)))
            for unit in tape.units()
            if not (skips_writes and body[unit.start].targets)
            if not self.program.way.mode.calls_the_body  # That is about the whole.
        ]
        coverage = _coverage(self.program, whole, alone)
        worst = self._worst(tape, whole.assessment, alone)
        if self.program.subclass and not has_baseline(self.examiner.backend):
            worst = beside_cpu_eager(worst, self.examiner.backend, self._observe)
        if worst.result.verdict not in (Verdict.PASS, Verdict.DIFFERS, Verdict.UNJUDGED):
            return worst, coverage
        complaint, unjudged = self._complaint(whole.outcome)
        if complaint:
            return complained(complaint, self.name, self.program.ops), coverage
        coverage = replace(coverage, unjudged=coverage.unjudged + tuple(unjudged))
        worst.result.unjudged = list(coverage.unjudged) or None
        if whole.result.verdict is Verdict.UNJUDGED:
            return whole.assessment, coverage
        if why := shortfall(self.program, whole.outcome, coverage.order):
            result = CaseResult(worst.result.id, Verdict.UNJUDGED, self.program.ops, None, "Check")
            return Assessment(replace(result, message=why)), coverage
        return worst, coverage

    def _observe(self, subject: Program | Example) -> Outcome:
        assert isinstance(subject, Program)
        return self.examiner.observe(subject)

    def _complaint(self, outcome: Outcome | None) -> tuple[Complaint | None, list[str]]:
        """Once the backend is known to be right. With what finite differences could not judge."""
        program = self.program
        is_due = program.least_order and program.way.mode is Mode.VJP
        if program.complaint or not (is_due and isinstance(outcome, Observation)):
            return program.complaint, []
        own = OwnGradient(program, outcome)
        if not (wrong := own.fault()):
            return None, own.unjudged
        message, script = wrong.message, None
        if wrong.mismatch:
            finding = wrong_fact(Verdict.FAIL, "OP-3", wrong.mismatch, ", by finite differences")
            case = Case(f"programs/check/{self.name}", "Check", program.ops, program)
            oracle = Oracle(as_in_the_code(program, program.subclass))
            script = reproduction(case, finding, oracle, self.examiner.backend, 0)
        message = located(wrong.step.source or wrong.step.code, message, is_users=True)
        return Complaint(wrong.step.op, "OP-3", message, script), []

    def _worst(
        self, tape: Tape, whole: Assessment, alone: list[tuple[Step, _Part | None]]
    ) -> Assessment:
        for verdict in _WORST_FIRST:
            # Long sums often lose last digits. Where that passes, tracing it would only cost time.
            is_traced = verdict is not Verdict.DIFFERS or self.strict
            # Alone, a step may leave a transform nothing to do, which says nothing of the whole.
            is_gap = verdict is Verdict.UNSUPPORTED
            for step, each in alone:
                if not each or (is_gap and each.result.message != whole.result.message):
                    continue
                if each.result.verdict is verdict:
                    return self._blame(step, each.assessment, shrinks=is_traced)
            if whole.result.verdict is verdict:
                if verdict in NO_ANSWER or not is_traced:
                    return whole
                return self._blame(*self._shortest_failing_start(tape, whole))
        return whole

    def _assess_part(self, part: Program, *, is_whole: bool = False) -> _Part | None:
        """`None` for a part that has no meaning without the rest."""
        revision = revised(part)
        if revision and "tied" in revision.doubts:  # Any of the tied indices is right.
            revision = revised(replace(part, outputs=tuple(revision.program.cotangents)))
        elif is_whole:
            return self._assess(part, is_whole=True)
        return self._assess(revision.program, is_whole=is_whole) if revision else None

    def _assess(self, program: Program, *, is_whole: bool) -> _Part:
        program = as_in_the_code(program, self.program.subclass)
        case = Case(f"programs/check/{self.name}", "Check", self.program.ops, program)
        outcome, backend = self.examiner.observe(program), self.examiner.backend
        assessment = assess(case, outcome, backend, self.timeout, excuse=lambda _: None)
        facts = outcome.facts if isinstance(outcome, Observation) else {}
        orders = tuple(each for each in (1, 2) if compares(each, outcome, assessment.result))
        is_twice = any(fact.aspect in HIGHER_ORDER for fact in facts)
        return _Part(assessment, is_twice, orders, outcome if is_whole else None)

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

    @property
    def _suspect(self) -> str:
        return "subclass or the backend" if self.program.subclass else "backend"

    def _blame(self, step: Step, failed: Assessment, *, shrinks: bool = True) -> Assessment:
        program = failed.evidence and failed.evidence.program
        if shrinks and program and (examiner := for_shrinking(program, self.examiner)):
            failed = shrunk(failed, examiner, self.timeout, SECONDS_TO_SHRINK)
        failed.result.message = f"at {step.source or step.code}: {failed.result.message}"
        if failed.result.verdict in (Verdict.FAIL, Verdict.CRASH):
            failed.result.message += f". The fault is in the {self._suspect}."
        evidence = failed.evidence and replace(failed.evidence, cause=step.op)
        return Assessment(failed.result, evidence)


def complained(complaint: Complaint, name: str, ops: list[str]) -> Assessment:
    cause, rule, message, script = complaint
    if script and not script.startswith(f"# {MARK}"):
        script = f"# {MARK}\n# {ascii(message)[1:-1]}\n{script}"
    result = CaseResult(f"programs/check/{name}", Verdict.FAIL, ops, rule, "Check", message)
    return Assessment(replace(result, harm=Harm.WRONG), Evidence("", cause, (1, 0), script=script))


def _coverage(program: Recording, whole: _Part, alone: list[tuple[Step, _Part | None]]) -> Coverage:
    unjudged = [*(whole.result.unjudged or ()), *program.unjudged]
    for step, part in alone:
        if not (part and part.result.verdict.is_judged):
            why = part.result.message if part else "it has no meaning without the other steps"
            unjudged.append(f"{step.op} alone, at {step.source or step.code}: {why}")
    # Where a kink reaches every second gradient of the whole, those of the steps still count.
    parts = [whole, *(part for _, part in alone if part)]
    is_twice = whole.shows_second_gradients and any(2 in part.orders for part in parts)
    order = min(1 + is_twice if 1 in whole.orders else 0, program.order_of_boxes)
    return Coverage(order, tuple(unjudged), program.notes, warnings=program.warnings)
