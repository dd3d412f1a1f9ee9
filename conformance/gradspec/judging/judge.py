"""The one judge: compares what a backend did with what the spec asks, and names the rule."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gradreport.results import Verdict

from ..observation import (
    DERIVATIVES,
    SECOND_ORDER,
    Aspect,
    Crash,
    ExampleOutcome,
    Lacking,
    Nature,
    Observation,
    Raised,
    Translation,
)
from ..program import Program
from ..spec import Example, Level
from .conventions import reconsidered
from .expectation import Expectation
from .finding import Finding, Mismatch, Symptom, wrong_fact

# A wrong gradient is blamed on the first of these that the program exercises.
_MOST_SPECIFIC_FIRST = (
    "SAVE-1", "VIEW-7", "INPL-9", "INPL-14", "VIEW-4", "VIEW-3", "INPL-5", "INPL-6", "INPL-3",
    "INPL-4", "VIEW-16",
)  # fmt: skip
# As a multiple of the tolerance. The spec states it, under OP-1.
_LAST_DIGITS = 64
# The rules that refuse a call because it has no result.
_INVALID = ("OP-6", "INPL-11")
_PASSES = ("backward", "backward with create_graph", "the second backward")


def judge_absence(outcome: Crash | Lacking) -> Finding:
    """For a case of which nothing was observed."""
    if isinstance(outcome, Lacking):
        return _unsupported(outcome.reason)
    symptom = Symptom.HANG if outcome.hung else Symptom.CRASH
    return Finding(Verdict.CRASH, None, symptom, outcome.reason)


def judge_example(example: Example, outcome: ExampleOutcome) -> Finding | None:
    raised = outcome.raised
    if raised is None:
        return None
    if raised.nature is Nature.UNSUPPORTED:
        return _unsupported(raised)
    line = example.code.splitlines()[raised.stage - 1].strip()
    if "AssertionError" not in raised.types:
        expected, actual = "no error", str(raised)
    else:
        expected = outcome.expected or line
        actual = outcome.actual or raised.message or "it does not hold"
    verdict = Verdict.FAIL if example.level is Level.MUST else Verdict.DIFFERS
    message = f"{example.title}, at `{line}`"
    return Finding(verdict, example.rule, Symptom.BROKEN_EXAMPLE, message, expected, actual)


def judge_program(expectation: Expectation, actual: Observation) -> list[Finding]:
    """Everything that is wrong, the most telling first. Empty for a pass."""
    if actual.raised and actual.raised.nature is Nature.MISTAKE:
        return [_mistake(expectation.program, actual.raised, actual.translation)]
    findings = list(_wrong_facts(expectation, actual))
    if about_errors := _judge_errors(expectation, actual.raised, actual.is_transformed):
        findings.append(about_errors)
    if actual.translation:
        findings = reconsidered(findings, expectation, actual.translation)
    return sorted(findings, key=lambda finding: finding.verdict is not Verdict.FAIL)


def _mistake(program: Program, raised: Raised, translation: Translation | None) -> Finding:
    message = f"the adapter has a mistake: {raised}"
    if translation:
        steps, stage = translation.steps, raised.stage
        where = f"`{steps[stage]}`" if stage < len(steps) else _stage(program, stage)
        message = f"the adapter has a mistake: {where} gives {raised}"
    return Finding(Verdict.ERROR, None, Symptom.UNEXPECTED_ERROR, message)


def _wrong_facts(expectation: Expectation, actual: Observation) -> Iterator[Finding]:
    refused_alike = (
        expectation.raised and actual.raised and expectation.raised.stage == actual.raised.stage
    )
    for aspect in Aspect:
        if aspect is Aspect.UNTOUCHED and not (refused_alike and not actual.is_transformed):
            continue
        if aspect in SECOND_ORDER and expectation.kinked:
            continue  # A first gradient that is a convention has no derivative.
        for fact in actual.facts:
            if fact.aspect is not aspect or fact.counterpart not in expectation.facts:
                continue
            if mismatch := expectation.mismatch(fact, actual.facts[fact]):
                verdict, rule = _blame(expectation, mismatch)
                if aspect is Aspect.REQUIRES_GRAD and actual.is_transformed:
                    verdict = Verdict.DIFFERS  # The gradients show whether anything is lost.
                if _loses_digits(expectation, mismatch, is_foreign=bool(actual.translation)):
                    yield wrong_fact(Verdict.DIFFERS, rule, mismatch, " in its last digits")
                else:
                    yield wrong_fact(verdict, rule, mismatch)


def _loses_digits(expectation: Expectation, mismatch: Mismatch, *, is_foreign: bool) -> bool:
    """The tolerance follows the reference's formulas. At some values, other sound ones do worse."""
    is_gradient = mismatch.fact.aspect in DERIVATIVES
    may_lose = is_foreign or (expectation.program.has_arbitrary_values and is_gradient)
    if not (may_lose and mismatch.allowance):
        return False
    gap = expectation.largest_gap(mismatch.fact, np.asarray(mismatch.actual))
    has_digits = expectation.precision.eps <= float(np.finfo(np.float32).eps)
    # Subnormal numbers have few digits to begin with, and a kernel may stop at the smallest normal.
    floor = expectation.precision.smallest if is_foreign else 0
    return has_digits and gap <= _LAST_DIGITS * max(mismatch.allowance, floor)


def _blame(expectation: Expectation, mismatch: Mismatch) -> tuple[Verdict, str]:
    program, fact, audit = expectation.program, mismatch.fact, expectation.audit
    if fact.aspect in DERIVATIVES:
        if expectation.kinked:
            return Verdict.DIFFERS, "OP-5"
        if fact.aspect is Aspect.TANGENT and audit.surrogate:  # It may be the true derivative.
            return Verdict.DIFFERS, "OP-3"
        return Verdict.FAIL, gradient_rule(expectation, fact.aspect)
    if fact.step is not None:
        step = program.steps[fact.step]
        if mismatch.actual is True:  # A version that rises needlessly can only cost an error.
            return Verdict.DIFFERS, "VIEW-2"
        if fact.subject not in step.targets:
            return Verdict.FAIL, "VIEW-2"
        return Verdict.FAIL, "INPL-8" if "out" in step.kwargs else "INPL-1"
    if fact.aspect is Aspect.UNTOUCHED and expectation.raised and expectation.raised.rule:
        return Verdict.FAIL, expectation.raised.rule
    if fact.aspect is Aspect.REQUIRES_GRAD:
        return Verdict.FAIL, "VIEW-5" if "VIEW-4" in audit.exercised else "FLAG-1"
    # What was computed or written directly is a matter of value; anything else, of aliasing.
    targets = {name for step in program.body for name in step.targets}
    targets_are_read = not targets.isdisjoint(program.outputs) or "VIEW-4" in audit.exercised
    is_direct = fact.subject in (targets if targets_are_read else program.outputs)
    return Verdict.FAIL, "OP-1" if fact.aspect is Aspect.VALUE and is_direct else "OP-2"


def gradient_rule(expectation: Expectation, aspect: Aspect) -> str:
    if aspect in SECOND_ORDER:
        return "OP-4"
    in_play = expectation.audit.exercised | expectation.audit.waived
    return next((rule for rule in _MOST_SPECIFIC_FIRST if rule in in_play), "OP-3")


def _judge_errors(
    expectation: Expectation, actual: Raised | None, is_transformed: bool
) -> Finding | None:
    program, expected = expectation.program, expectation.raised
    if actual is None:
        if expected is None:
            return None
        message = f"{_stage(program, expected.stage)} must raise"
        # The other refusals guard eager mode's machinery, which a transform may do without.
        verdict = (
            Verdict.DIFFERS if is_transformed and expected.rule not in _INVALID else Verdict.FAIL
        )
        symptom = Symptom.MISSING_ERROR
        return Finding(verdict, expected.rule, symptom, message, str(expected), "no error")
    is_invalid = expected and expected.rule == "OP-6" and expected.stage == actual.stage
    if is_invalid and "AttributeError" not in actual.types:
        return None  # PyTorch itself refuses alike calls with different types on each device.
    if actual.nature is Nature.UNSUPPORTED:
        return _unsupported(actual)
    if is_transformed and (expected or expectation.audit.waived):
        return None  # A compiler refuses at a time of its own, and with a type of its own.
    whole = "the transformed program" if is_transformed else "reading the results"
    where = _stage(program, actual.stage) if actual.is_located else whole
    if expected and expected.stage == actual.stage:
        if expected.types[0] in actual.types:
            return None
        message, symptom = f"{where} raises another type", Symptom.OTHER_ERROR_TYPE
        return Finding(Verdict.DIFFERS, expected.rule, symptom, message, str(expected), str(actual))
    has_written = any(step.targets for step in program.steps[: actual.stage + 1])
    passes_done = actual.stage - len(program.steps)
    may_refuse = {
        "SAVE-1": has_written,  # The central rule: refusing is as good as the true gradient.
        "VIEW-7": has_written,
        "ERR-1": passes_done >= 0,
        "ERR-2": passes_done < 0,
        "ERR-3": passes_done > 0,
        "ERR-6": passes_done >= 0,
    }
    if any(may_refuse[rule] for rule in expectation.audit.waived):
        return None
    if has_written and actual.nature is Nature.STALE:
        verdict, rule = Verdict.DIFFERS, "SAVE-2"
    else:
        verdict, rule = Verdict.FAIL, _rule_of_stage(expectation, actual.stage)
    symptom, message = Symptom.UNEXPECTED_ERROR, f"{where} raises"
    return Finding(
        verdict,
        rule,
        symptom,
        message,
        "no error",
        str(actual),
        None,
        actual.stage,
        actual.is_located,
    )


def _rule_of_stage(expectation: Expectation, stage: int) -> str:
    passes_done = stage - len(expectation.program.steps)
    if passes_done < 0:
        return "OP-1"
    return gradient_rule(expectation, Aspect.SECOND_GRADIENT if passes_done else Aspect.GRADIENT)


def _stage(program: Program, stage: int) -> str:
    steps = program.steps
    return f"`{steps[stage].code}`" if stage < len(steps) else _PASSES[stage - len(steps)]


def _unsupported(reason: Raised | str) -> Finding:
    return Finding(Verdict.UNSUPPORTED, None, Symptom.UNEXPECTED_ERROR, str(reason))
