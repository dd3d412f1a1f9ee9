"""Holds a framework to what its adapter declares that it gives in place of PyTorch's answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gradreport.results import Verdict
from refgrad.dtypes import Array

from ..observation import Aspect, Fact, Observation, Translation
from .expectation import Expectation, ReferenceFailed
from .finding import Finding, Symptom
from .formulas import expectation_by

Facts = Mapping[Fact, Array | bool]
Judge = Callable[[Expectation, Observation], list[Finding]]


def held_to_declarations(
    findings: list[Finding],
    expectation: Expectation,
    translation: Translation,
    facts: Facts,
    judge: Judge,
) -> list[Finding]:
    """A failure `differs` only if the declared formulas give that very answer."""
    reason = next((each for each in translation.by_design if each.gives), translation.by_design[0])
    formulas = {each.stage: each.gives for each in translation.by_design[::-1] if each.gives}
    if not formulas:
        return [_without_formula(each, expectation, translation) for each in findings]
    try:
        declared = _declared(expectation, translation, facts, formulas)
    except ReferenceFailed as error:
        message = f"the adapter has a mistake: `gives` of {reason.reason!r} raised {error}"
        return [Finding(Verdict.ERROR, None, Symptom.UNEXPECTED_ERROR, message)]
    observation = Observation(dict(facts), translation=replace(translation, by_design=[]))
    faults = {
        each.mismatch.fact: replace(each, message=f"{each.message}, even if {reason.reason}")
        for each in judge(declared, observation)
        if each.mismatch and each.verdict is Verdict.FAIL
    }
    ruled, is_shown = [], False
    for finding in findings:
        if finding.mismatch and finding.mismatch.fact in faults:
            finding = faults.pop(finding.mismatch.fact)
        elif finding.verdict is Verdict.FAIL and _is_as_declared(finding, expectation, declared):
            finding, is_shown = _by_design(finding, reason.reason), True
        ruled.append(finding)
    # With the declared value, PyTorch's gradient would not be the derivative.
    return [*ruled, *faults.values()] if is_shown else ruled


def _declared(
    expectation: Expectation, translation: Translation, facts: Facts, formulas: Mapping[int, str]
) -> Expectation:
    program = expectation.program
    # A call that PyTorch refuses has no outputs, but those of its formula can be judged.
    shown = tuple(name for name in program.returned if Fact(Aspect.VALUE, name) in facts)
    cotangents = {
        name: np.resize(each, translation.results[name][0]) if each.ndim else each
        for name, each in program.cotangents.items()
    }
    program = replace(program, outputs=program.outputs or shown, cotangents=cotangents)
    declared = expectation_by(program, formulas)
    if declared.raised and declared.raised.stage in formulas and not translation.is_refused:
        raise ReferenceFailed(str(declared.raised))
    return declared


def _is_as_declared(finding: Finding, expectation: Expectation, declared: Expectation) -> bool:
    if finding.mismatch:
        return finding.mismatch.fact in declared.facts
    if finding.symptom is Symptom.MISSING_ERROR:
        return declared.raised is None
    # A result of another shape can make a later step invalid.
    is_a_step = declared.raised and declared.raised.stage < len(expectation.program.steps)
    return bool(is_a_step and declared.raised and declared.raised.stage == finding.stage)


def _without_formula(
    finding: Finding, expectation: Expectation, translation: Translation
) -> Finding:
    """With nothing to hold a result to, all that can be excused is that the call is accepted."""
    if finding.verdict is not Verdict.FAIL:
        return finding
    for each in translation.by_design:
        is_refused = expectation.raised and expectation.raised.stage == each.stage
        if is_refused and finding.symptom is Symptom.MISSING_ERROR:
            return _by_design(finding, each.reason)
    if not finding.mismatch:
        return finding
    hint = f"the difference {translation.by_design[0].reason!r} needs `gives` to excuse a result"
    return replace(finding, message=f"{finding.message} ({hint})")


def _by_design(finding: Finding, reason: str) -> Finding:
    return replace(finding, verdict=Verdict.DIFFERS, message=f"by design, {reason}")
