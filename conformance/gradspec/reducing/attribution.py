"""Tells known failures from new ones in a program of many operators.

A known failure's condition describes one call. So a longer program counts as known only if some of
its steps show known failures when run alone, and it passes once those steps are cut out.
"""

from __future__ import annotations

from dataclasses import replace

from gradreport.results import Verdict

from ..backends import Outcome
from ..cases.case import Case
from ..judging.assess import Assessment, assess
from ..judging.examiner import Examiner
from ..judging.finding import Finding
from ..judging.known import KnownFailure, known_failure, suspects
from ..program import Program
from .revision import revised
from .tape import Tape


def assess_drawn(case: Case, outcome: Outcome, examiner: Examiner, timeout: float) -> Assessment:
    def assessed(subject: Program, outcome: Outcome, known: KnownFailure | None) -> Assessment:
        def excuse(finding: Finding) -> KnownFailure | None:
            return known or known_failure(examiner.backend, subject, finding, of_engine=True)

        shown = replace(case, subject=subject)
        return assess(shown, outcome, examiner.backend, timeout, excuse=excuse)

    assert isinstance(case.subject, Program)
    whole = assessed(case.subject, outcome, None)
    if not whole.result.verdict.breaks_conformance(strict=True):
        return whole
    tape, suspected = Tape(case.subject), suspects(examiner.backend)
    at_fault: dict[range, tuple[Program, KnownFailure]] = {}
    for unit in tape.units():
        is_suspect = any(case.subject.body[position].op in suspected for position in unit)
        alone = revised(tape.alone(unit)) if is_suspect else None
        if alone and (known := examiner.known_failure(alone.program)):
            at_fault[unit] = alone.program, known
    rest = revised(tape.cut(list(at_fault))) if at_fault else None
    if rest is None:
        return whole
    remaining = assessed(rest.program, examiner.observe(rest.program), None)
    if remaining.result.verdict is not Verdict.PASS:
        return remaining
    program, known = next(iter(at_fault.values()))
    return assessed(program, examiner.observe(program), known)
