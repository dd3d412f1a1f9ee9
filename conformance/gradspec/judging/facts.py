"""Which facts of an observation are judged, which are missing, and which could not be judged."""

from __future__ import annotations

import numpy as np

from refgrad.dtypes import Array

from ..observation import AFTER_BACKWARD, SECOND_ORDER, Aspect, Fact, Observation, Translation
from ..program import Program
from .expectation import Expectation
from .finding import Finding
from .last_digits import is_lost_in_last_digits

# What each of the three backward passes shows.
_BY_PASS = ((Aspect.GRADIENT, *AFTER_BACKWARD), (Aspect.RECORDED_GRADIENT,), SECOND_ORDER)
_OF_WRITES = {Aspect.RETURNS_TARGET, Aspect.VERSION_ROSE}


def comparable_facts(expectation: Expectation, actual: Observation) -> dict[Fact, Array | bool]:
    ignored = None if _is_refused_alike(expectation, actual) else Aspect.UNTOUCHED
    return {
        fact: value
        for fact, value in actual.facts.items()
        if fact.counterpart in expectation.facts and fact.aspect is not ignored
    }


def missing_facts(expectation: Expectation, actual: Observation) -> list[Fact]:
    shown = {fact.counterpart for fact in actual.facts}
    if not (absent := [fact for fact in expectation.facts if fact not in shown]):
        return []
    owed = set(Aspect) - actual.omitted - {Aspect.UNTOUCHED}
    if actual.raised:
        passes_done = actual.raised.stage - len(expectation.program.steps)
        owed = owed.difference(*_BY_PASS[passes_done:]) if passes_done >= 0 else owed & _OF_WRITES
    if _is_refused_alike(expectation, actual):
        owed |= {Aspect.UNTOUCHED} - actual.omitted
    if actual.translation:
        owed &= _asked_of_a_framework(actual.translation, actual)
    program = expectation.program
    return [
        f
        for f in absent
        if f.aspect in owed and (f.step is None or _was_watched(program, actual, f))
    ]


def _was_watched(program: Program, actual: Observation, of_a_write: Fact) -> bool:
    assert of_a_write.step is not None
    if actual.raised and of_a_write.step >= actual.raised.stage:
        return False
    is_after = of_a_write.step >= len(program.setup + program.body)
    is_in_sight = is_after and of_a_write.subject in (*program.inputs, *program.returned)
    return is_in_sight or not actual.is_one_function


def unjudged_facts(
    expectation: Expectation, actual: Observation, findings: list[Finding]
) -> list[Fact]:
    facts, is_foreign = comparable_facts(expectation, actual).items(), bool(actual.translation)
    return [fact for fact, value in facts if expectation.is_unjudged(fact, value)] + [
        each.mismatch.fact
        for each in findings
        if each.mismatch and is_lost_in_last_digits(expectation, each, is_foreign=is_foreign)
    ]


def why_nothing_is_judged(
    expectation: Expectation, actual: Observation, unjudged: list[Fact]
) -> str | None:
    """That the inputs are unchanged earns no pass. It takes a result, and a gradient if any."""
    outputs, first_order = expectation.program.outputs, (Aspect.GRADIENT, Aspect.TANGENT)
    kinds = {
        "result": {Fact(Aspect.VALUE, name) for name in outputs},
        "gradient": {fact for fact in actual.facts if fact.aspect in first_order},
    }
    for kind, facts in kinds.items():
        if facts and facts.issubset(unjudged):
            return f"rounding alone can move every {kind} by as much as its own size"
    return None


def _is_refused_alike(expectation: Expectation, actual: Observation) -> bool:
    """A transform refuses the whole body, wherever it had got to."""
    if not (expectation.raised and actual.raised) or actual.is_transformed:
        return False
    return expectation.raised.stage == actual.raised.stage


def _asked_of_a_framework(translation: Translation, actual: Observation) -> set[Aspect]:
    asked = {Aspect.VALUE, Aspect.READBACK}
    for name, (shape, dtype) in translation.results.items():
        last = actual.facts.get(Fact(Aspect.READBACK, name))
        found = np.asarray(actual.facts.get(Fact(Aspect.VALUE, name)) if last is None else last)
        if (found.shape, found.dtype.name) != (shape, dtype):
            return asked  # No cotangent fits that result, which is a finding of its own.
    asked |= {Aspect.GRADIENT} if translation.first else set()
    return asked | set(SECOND_ORDER if translation.second else ())
