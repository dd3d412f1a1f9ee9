"""Finds the first step of a recorded program at which a backend parts from the reference."""

from __future__ import annotations

import bisect
from dataclasses import dataclass, replace

from gradreport.results import Verdict

from ..cases.case import Case
from ..judging.assess import Assessment, assess
from ..judging.baseline import has_baseline
from ..judging.examiner import Examiner
from ..program import Program, Step
from ..reducing.report import SECONDS_TO_SHRINK, shrunk
from ..reducing.revision import revised
from ..reducing.tape import Tape

_WORST_FIRST = (Verdict.FAIL, Verdict.CRASH, Verdict.ERROR, Verdict.UNSUPPORTED, Verdict.DIFFERS)


@dataclass(frozen=True)
class Inspection:
    program: Program
    name: str
    examiner: Examiner
    timeout: float

    def assessment(self) -> Assessment:
        """The worst verdict on the whole program and on each step alone, at its first step.

        Alone, a step's fault is not lost in the rounding of the whole, nor hidden by a kink
        elsewhere. What takes several steps, such as a write through a view, shows in the whole.
        """
        tape, body = Tape(self.program), self.program.body
        # Alone, a write needs a view made for it, which a device or a transform may get wrong.
        skips_writes = has_baseline(self.examiner.backend)
        alone = [
            (body[unit.start], self._assess_part(tape.alone(unit)))
            for unit in tape.units()
            if not (skips_writes and body[unit.start].targets)
        ]
        whole = self._assess_part(self.program, as_it_is=True)
        assert whole
        for verdict in _WORST_FIRST:
            # Alone, a step may leave a transform nothing to do, which says nothing of the whole.
            is_gap = verdict is Verdict.UNSUPPORTED
            for step, each in alone:
                if not each or (is_gap and each.result.message != whole.result.message):
                    continue
                if each.result.verdict is verdict:
                    return self._blame(step, each)
            if whole.result.verdict is verdict:
                return whole if is_gap else self._blame(*self._shortest_failing_start(tape, whole))
        return whole

    def _assess_part(self, part: Program, *, as_it_is: bool = False) -> Assessment | None:
        revision = revised(part)
        if revision and "tied" in revision.doubts:  # Any of the tied indices is right.
            revision = revised(replace(part, outputs=tuple(revision.program.cotangents)))
        elif as_it_is:
            return self._assess(part)
        return self._assess(revision.program) if revision else None

    def _assess(self, program: Program) -> Assessment:
        case = Case(f"programs/check/{self.name}", "Check", self.program.ops, program)
        outcome, backend = self.examiner.observe(program), self.examiner.backend
        return assess(case, outcome, backend, self.timeout, excuse=lambda finding: None)

    def _shortest_failing_start(self, tape: Tape, whole: Assessment) -> tuple[Step, Assessment]:
        failing = {}

        def fails(stop: int) -> bool:
            start = self._assess_part(tape.up_to(stop))
            if start and start.result.verdict is whole.result.verdict:
                failing[stop] = start
            return stop in failing

        body = self.program.body
        stop = bisect.bisect_left(range(len(body) + 1), True, lo=1, key=fails)
        if stop in failing:
            return body[stop - 1], failing[stop]
        return (self.program.after[:1] or body)[-1], whole

    def _blame(self, step: Step, failed: Assessment) -> Assessment:
        if failed.evidence and failed.evidence.program:
            failed = shrunk(failed, self.examiner, self.timeout, SECONDS_TO_SHRINK)
        failed.result.message = f"at {step.source or step.code}: {failed.result.message}"
        evidence = failed.evidence and replace(failed.evidence, cause=step.op)
        return Assessment(failed.result, evidence)
