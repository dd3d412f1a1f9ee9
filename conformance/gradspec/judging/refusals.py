"""Judges errors: one that is due, one that is allowed, and one that is neither."""

from __future__ import annotations

from gradreport.results import Verdict

from ..observation import Nature, Observation
from ..program import Program
from .blame import rule_of_stage
from .expectation import Expectation
from .finding import Finding, Symptom, unsupported

# The rules that refuse a call because it has no result.
_INVALID = ("OP-6", "INPL-11")
_PASSES = ("backward", "backward with create_graph", "the second backward")


def judge_errors(expectation: Expectation, seen: Observation) -> Finding | None:
    actual, is_transformed = seen.raised, seen.is_transformed
    program, expected = expectation.program, expectation.raised
    if actual is None:
        if expected is None:
            return None
        message = f"{stage_name(program, expected.stage)} must raise"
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
        return unsupported(actual)
    if is_transformed and (expected or expectation.audit.waived):
        return None  # A compiler refuses at a time of its own, and with a type of its own.
    whole = "the transformed program" if is_transformed else "reading the results"
    where = stage_name(program, actual.stage) if actual.is_located else whole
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
        verdict, rule = Verdict.FAIL, rule_of_stage(expectation, actual.stage)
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


def stage_name(program: Program, stage: int) -> str:
    steps = program.steps
    return f"`{steps[stage].code}`" if stage < len(steps) else _PASSES[stage - len(steps)]
