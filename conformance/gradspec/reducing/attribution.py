"""Tells known failures from new ones in a program of many operators.

A known failure's condition describes one call. So a longer program counts as known only if some of
its steps show known failures when run alone, and it passes once those steps are cut out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradreport.results import Verdict

from ..backends import Outcome
from ..cases.case import Case
from ..cases.layouts import lay_out
from ..judging.assess import Assessment, assess
from ..judging.examiner import Examiner
from ..judging.finding import Finding
from ..judging.known import KnownFailure, known_failure, suspects
from ..program import Program
from .editing import with_input
from .revision import revised
from .shrink import manner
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
    assert whole.evidence and whole.evidence.finding
    finding = whole.evidence.finding
    tape, suspected = Tape(case.subject), suspects(examiner.backend)
    at_fault: dict[range, tuple[Program, KnownFailure]] = {}
    for unit in tape.units():
        if any(case.subject.body[position].op in suspected for position in unit):
            for alone in _alone_in_each_layout(tape, unit, finding, examiner):
                if known := examiner.known_failure(alone):
                    at_fault[unit] = alone, known
                    break
    rest = revised(tape.cut(list(at_fault))) if at_fault else None
    if rest is None:
        return whole
    remaining = assessed(rest.program, examiner.observe(rest.program), None)
    if remaining.result.verdict is not Verdict.PASS:
        return remaining
    program, known = next(iter(at_fault.values()))
    return assessed(program, examiner.observe(program), known)


def _alone_in_each_layout(
    tape: Tape, unit: range, finding: Finding, examiner: Examiner
) -> Iterator[Program]:
    """A computed operand may lie otherwise on the backend than on the reference.

    Another layout counts only if the step then fails in the way that the whole program did.
    """
    alone = revised(tape.alone(unit))
    if alone is None:
        return
    yield alone.program
    first = tape.program.body[unit.start].operands[0]
    if first in tape.program.inputs or first not in alone.program.inputs:
        return
    operand = tape.before[unit.start][first]
    for layout in ("transposed", "channels-last")[: max(operand.values.ndim - 1, 0)]:
        laid_out = lay_out(operand.values, layout)
        other = revised(with_input(alone.program, first, laid_out, tracked=operand.tracked))
        failure = other and replace(examiner, excuses_known=False).failure(other.program)
        if other and failure and manner(failure) == manner(finding):
            yield other.program
