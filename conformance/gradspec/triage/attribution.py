"""Tells known failures from new ones in a program of many operators.

A known failure's condition describes one call. So a longer program counts as known only if some of
its steps show known failures when run alone, or are all that shrinking leaves of its failure, and
it passes once those steps are cut out. Where their entries predict the whole program's facts, it is
held to those as well. Where they do not, a wrong fact of a kind that they can cause is not judged.
`_known_whole` is for the backends on which a write cannot be cut out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from gradreport.results import Verdict
from gradspec.backends import Outcome
from gradspec.cases.case import Case
from gradspec.cases.values.layouts import lay_out
from gradspec.model.finding import Finding
from gradspec.model.modes import Mode
from gradspec.model.observation import Crash
from gradspec.model.program import Program
from gradspec.triage.assess import Assessment, assess
from gradspec.triage.examiner import Examiner
from gradspec.triage.known import known_failure, predicts, suspects
from gradspec.triage.known.consequences import may_cause
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.shrinking.editing import with_input
from gradspec.triage.shrinking.revision import revised
from gradspec.triage.shrinking.shrink import Shrinker, manner
from gradspec.triage.shrinking.tape import Tape
from gradspec.triage.symptoms import narrowed

_SECONDS_TO_DROP_STEPS = 5
_TRIALS_TO_FIND_A_KNOWN_FAILURE = 200

# For some steps of a program: a smaller program in which they show a known failure.
Culprits = dict[range, tuple[Program, KnownFailure]]


def assess_drawn(
    case: Case, outcome: Outcome, examiner: Examiner, timeout: float, *, may_shrink: bool = False
) -> Assessment:
    """`may_shrink` takes longer. It drops the steps that play no part from a failure's evidence,
    so that failures of one cause look alike, and finds known ones that take several steps.
    """

    def assessed(subject: Program, outcome: Outcome, known: KnownFailure | None) -> Assessment:
        def excuse(finding: Finding) -> KnownFailure | None:
            return known or known_failure(examiner.backend, subject, finding, of_engine=True)

        shown = replace(case, subject=subject)
        return assess(shown, outcome, examiner.backend, timeout, excuse=excuse)

    assert isinstance(case.subject, Program)
    has_another_mode = case.subject.way.mode is not Mode.VJP
    current = assessed(case.subject, outcome, None)
    if isinstance(outcome, Crash) and outcome.hung:  # Each trial could take as long again.
        return current
    for explain in (_known_alone, _known_in_its_mode, _known_once_shrunk)[: 2 + may_shrink]:
        evidence = current.evidence
        if not (evidence and evidence.program and evidence.finding):
            return current
        tape = Tape(evidence.program)
        culprits = explain(tape, evidence.finding, examiner)
        if not culprits:
            continue
        rest = any(culprits) and revised(tape.cut(list(culprits), as_copies=has_another_mode))
        if not rest:
            # A change of shape in place, say. Then only the entries can tell.
            whole = _against_predictions(case, outcome, culprits, examiner, timeout)
            if has_another_mode and whole.result.verdict is Verdict.KNOWN:
                return whole
            continue
        current = assessed(rest.program, examiner.observe(rest.program), None)
        if current.result.verdict in (Verdict.FAIL, Verdict.CRASH):
            continue
        whole = _against_predictions(case, outcome, culprits, examiner, timeout)
        if whole.evidence and whole.evidence.program:
            return whole
        if current.result.verdict is Verdict.PASS:
            program, known = next(iter(culprits.values()))
            shown = assessed(program, examiner.observe(program), known)
            return replace(shown, result=replace(shown.result, unjudged=whole.result.unjudged))
    evidence = current.evidence
    if evidence and evidence.program and (found := _known_whole(case, outcome, examiner, timeout)):
        return found
    if not (may_shrink and evidence and evidence.program and evidence.finding):
        return current
    small = Shrinker(
        evidence.program, evidence.finding, examiner, seconds=_SECONDS_TO_DROP_STEPS
    ).steps()
    symptom = evidence.symptom and narrowed(evidence.symptom, small)
    evidence = replace(evidence, subject=small, size=small.size, symptom=symptom)
    return replace(current, evidence=evidence)


def _against_predictions(
    case: Case, outcome: Outcome, culprits: Culprits, examiner: Examiner, timeout: float
) -> Assessment:
    program, entries = case.subject, [known for _, known in culprits.values()]
    assert isinstance(program, Program)
    unjudged = []

    def excuse(finding: Finding) -> KnownFailure | None:
        exact = examiner.excuse(program, finding)
        wrong = finding.mismatch
        if exact or (wrong and all(predicts(examiner.backend, program, e, wrong) for e in entries)):
            return exact
        known = next((each for each in entries if may_cause(each, finding)), None)
        if known and finding.mismatch:
            unjudged.append(str(finding.mismatch.fact))
        return known

    whole = assess(case, outcome, examiner.backend, timeout, excuse=excuse)
    whole.result.unjudged = [*(whole.result.unjudged or ()), *unjudged] or None
    return whole


def _known_whole(
    case: Case, outcome: Outcome, examiner: Examiner, timeout: float
) -> Assessment | None:
    """A write is isolated with `as_strided` and cut out with `copy_`. On a backend that gets those
    wrong, only the entries can tell, and they must account for every wrong element.
    """
    program = case.subject
    assert isinstance(program, Program)
    ops = suspects(examiner.backend, program.way.mode)
    if not any(step.targets and step.op in ops for step in program.body):
        return None
    whole = assess(
        case, outcome, examiner.backend, timeout, excuse=partial(examiner.excuse, program)
    )
    if whole.result.verdict is not Verdict.KNOWN:
        return None
    tape = Tape(program)
    for unit in _units_with(tape, ops):
        step = program.body[unit.start]
        if step.targets and not step.no_grad and (alone := revised(tape.alone(unit))):
            lone = Tape(alone.program)
            stand_in = revised(lone.cut(list(lone.units())[-1:]))
            failure = stand_in and examiner.failure(stand_in.program)
            if failure and failure.verdict is Verdict.FAIL:
                return whole
    return None


def _units_with(tape: Tape, ops: Collection[str]) -> list[range]:
    body = tape.program.body
    return [unit for unit in tape.units() if any(body[position].op in ops for position in unit)]


def _known_alone(tape: Tape, finding: Finding, examiner: Examiner) -> Culprits:
    culprits = {}
    for unit in _units_with(tape, suspects(examiner.backend, tape.program.way.mode)):
        for alone in _alone_in_each_layout(tape, unit, finding, examiner):
            if known := examiner.known_failure(alone):
                culprits[unit] = alone, known
                break
    return culprits


def _known_in_its_mode(tape: Tape, _: Finding, examiner: Examiner) -> Culprits:
    """Alone, a step may have no derivative to take, or be batched in another way."""
    known = tape.program.way.mode is not Mode.VJP and examiner.known_failure(tape.program)
    if not known:
        return {}
    is_after = any(map(known.is_about, tape.program.after))  # Such a step cannot be cut out.
    units = [range(0)] if is_after else _units_with(tape, known.ops.split())
    return dict.fromkeys(units, (tape.program, known))


def _known_once_shrunk(tape: Tape, finding: Finding, examiner: Examiner) -> Culprits:
    if not _units_with(tape, suspects(examiner.backend, tape.program.way.mode)):
        return {}
    unforgiving = replace(examiner, excuses_known=False)
    small = Shrinker(
        tape.program, finding, unforgiving, trials=_TRIALS_TO_FIND_A_KNOWN_FAILURE
    ).steps()
    known = examiner.known_failure(small)
    return dict.fromkeys(_units_with(tape, known.ops.split()), (small, known)) if known else {}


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
