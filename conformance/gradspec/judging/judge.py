"""The one judge: compares what a backend did with what the spec asks, and names the rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradreport.results import Verdict
from refgrad.differences import ACCURACY
from refgrad.dtypes import Array

from ..observation import (
    DERIVATIVES,
    SECOND_ORDER,
    Aspect,
    Crash,
    ExampleOutcome,
    Fact,
    Lacking,
    Nature,
    Observation,
    Raised,
    Translation,
)
from ..program import Program
from ..spec import Example, Level
from .blame import rule_of_fact
from .conventions import reconsidered
from .expectation import Expectation
from .facts import comparable_facts, missing_facts
from .finding import Finding, Mismatch, Symptom, gaps, unsupported, wrong_fact
from .last_digits import loses_last_digits
from .refusals import judge_errors, stage_name
from .replay import Replay
from .subgradients import subgradients_of


def judge_absence(outcome: Crash | Lacking) -> Finding:
    """For a case of which nothing was observed."""
    if isinstance(outcome, Lacking):
        return unsupported(outcome.reason)
    symptom = Symptom.HANG if outcome.hung else Symptom.CRASH
    return Finding(Verdict.CRASH, None, symptom, outcome.reason)


def judge_example(example: Example, outcome: ExampleOutcome) -> Finding | None:
    raised = outcome.raised
    if raised is None:
        return None
    if raised.nature is Nature.UNSUPPORTED:
        return unsupported(raised)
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
    if about_errors := judge_errors(expectation, actual):
        findings.append(about_errors)
    if actual.translation:
        findings = reconsidered(findings, expectation, actual, judge_program)
    for fact in missing_facts(expectation, actual):
        message, rule = f"nothing shows {fact}", rule_of_fact(expectation, fact)
        findings.append(Finding(Verdict.FAIL, rule, Symptom.MISSING_FACT, message))
    return sorted(findings, key=lambda finding: finding.verdict is not Verdict.FAIL)


def _mistake(program: Program, raised: Raised, translation: Translation | None) -> Finding:
    message = f"the adapter has a mistake: {raised}"
    if translation:
        steps, stage = translation.steps, raised.stage
        where = f"`{steps[stage]}`" if stage < len(steps) else stage_name(program, stage)
        message = f"the adapter has a mistake: {where} gives {raised}"
    return Finding(Verdict.ERROR, None, Symptom.UNEXPECTED_ERROR, message)


def _wrong_facts(expectation: Expectation, actual: Observation) -> Iterator[Finding]:
    by_aspect: dict[Aspect, dict[Fact, Array | bool]] = {aspect: {} for aspect in Aspect}
    for fact, value in comparable_facts(expectation, actual).items():
        by_aspect[fact.aspect][fact] = value
    for aspect, facts in by_aspect.items():
        found = [each for fact in facts if (each := expectation.mismatch(fact, facts[fact]))]
        if found and aspect in DERIVATIVES and expectation.kinked:
            yield from _at_kinks(expectation, actual, facts, found)
        else:
            yield from (_wrong(expectation, actual, each) for each in found)


def _at_kinks(
    expectation: Expectation,
    actual: Observation,
    gradients: dict[Fact, Array | bool],
    mismatches: list[Mismatch],
) -> Iterator[Finding]:
    unlike = [each for each in mismatches if not each.is_comparable]
    yield from (_wrong(expectation, actual, each) for each in unlike)
    alike = gradients.keys() - {each.fact for each in unlike}
    if len(unlike) == len(mismatches):
        return
    arrays = {fact: np.asarray(each) for fact, each in gradients.items() if fact in alike}
    rulings = subgradients_of(expectation).rule_on(arrays)
    for mismatch in (each for each in mismatches if each.is_comparable):
        reached, invalid, meaningless = rulings[mismatch.fact]
        choice = replace(mismatch, exempt=mismatch.exempt | meaningless)
        fault = replace(choice, exempt=choice.exempt | (reached & ~invalid))
        if (invalid & ~reached).any():
            yield _wrong(expectation, actual, fault)
        elif invalid.any():
            yield wrong_fact(Verdict.FAIL, "KINK-10", fault, ", and no subgradient of its kink")
        elif choice.wrong.any() and mismatch.fact.aspect not in SECOND_ORDER:
            # Only a first derivative has a convention. For a second, any side is as good.
            yield wrong_fact(Verdict.DIFFERS, "OP-5", choice)


def _wrong(expectation: Expectation, actual: Observation, mismatch: Mismatch) -> Finding:
    aspect, rule = mismatch.fact.aspect, rule_of_fact(expectation, mismatch.fact)
    if loses_last_digits(expectation, mismatch, is_foreign=bool(actual.translation)):
        return wrong_fact(Verdict.DIFFERS, rule, mismatch, " in its last digits")
    if aspect is Aspect.VERSION_ROSE and mismatch.actual is True:  # It can only cost an error.
        return wrong_fact(Verdict.DIFFERS, "VIEW-2", mismatch)
    # Under a transform, the gradients show whether anything is lost with the flag.
    is_harmless = aspect is Aspect.REQUIRES_GRAD and actual.is_transformed
    if is_harmless or (aspect is Aspect.TANGENT and _is_true_tangent(expectation, mismatch)):
        return wrong_fact(Verdict.DIFFERS, rule, mismatch)
    return wrong_fact(Verdict.FAIL, rule, mismatch)


def _is_true_tangent(expectation: Expectation, mismatch: Mismatch) -> bool:
    """Where the gradient is a surrogate, forward mode may give the derivative itself."""
    if not (expectation.audit.surrogate and mismatch.is_comparable):
        return False
    tangent = Replay(expectation.program).tangents()[mismatch.fact.subject]
    allowance = mismatch.allowance + ACCURACY[1] * np.abs(tangent).max(initial=0)
    return bool((gaps(tangent, mismatch.actual)[mismatch.wrong] <= allowance).all())
