"""Holds a framework to what its adapter declares that it gives in place of PyTorch's answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gradreport.results import Verdict
from gradspec.model.arrays import Array
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Finding, Symptom
from gradspec.model.observation import Observation, Translation
from gradspec.oracle.answers import Oracle, ReferenceFailed
from gradspec.oracle.formulas import oracle_with

Facts = Mapping[Fact, Array | bool]
Judge = Callable[[Oracle, Observation], list[Finding]]


def held_to_declarations(
    findings: list[Finding],
    oracle: Oracle,
    translation: Translation,
    facts: Facts,
    judge: Judge,
) -> list[Finding]:
    """A failure `differs` only if the declared formulas give that very answer."""
    reason = next((each for each in translation.by_design if each.gives), translation.by_design[0])
    formulas = {each.step: each.gives for each in translation.by_design[::-1] if each.gives}
    if not formulas:
        return [_without_formula(each, oracle, translation) for each in findings]
    try:
        declared = _declared(oracle, translation, facts, formulas)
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
        elif finding.verdict is Verdict.FAIL and _is_as_declared(finding, declared):
            finding, is_shown = _by_design(finding, reason.reason), True
        ruled.append(finding)
    # With the declared value, PyTorch's gradient would not be the derivative.
    return [*ruled, *faults.values()] if is_shown else ruled


def _declared(
    oracle: Oracle, translation: Translation, facts: Facts, formulas: Mapping[int, str]
) -> Oracle:
    program = oracle.program
    # A call that PyTorch refuses has no outputs, but those of its formula can be judged.
    shown = tuple(name for name in program.returned if Fact(Aspect.VALUE, name) in facts)
    cotangents = {
        name: np.resize(each, translation.results[name][0]) if each.ndim else each
        for name, each in program.cotangents.items()
    }
    program = replace(program, outputs=program.outputs or shown)
    program = program.with_vectors(cotangents, program.directions)
    declared = oracle_with(program, formulas)
    if (
        declared.answer.refusal
        and declared.answer.refusal.stage.step in formulas
        and not translation.is_refused
    ):
        raise ReferenceFailed(str(declared.answer.refusal))
    return declared


def _is_as_declared(finding: Finding, declared: Oracle) -> bool:
    if finding.mismatch:
        return finding.mismatch.fact in declared.answer.facts
    if finding.symptom is Symptom.MISSING_ERROR:
        return declared.answer.refusal is None
    # A result of another shape can make a later step invalid.
    refusal = declared.answer.refusal
    return bool(refusal and refusal.stage.is_forward and refusal.stage == finding.stage)


def _without_formula(finding: Finding, oracle: Oracle, translation: Translation) -> Finding:
    """With nothing to hold a result to, all that can be excused is that the call is accepted."""
    if finding.verdict is not Verdict.FAIL:
        return finding
    for each in translation.by_design:
        is_refused = oracle.answer.refusal and oracle.answer.refusal.stage.step == each.step
        if is_refused and finding.symptom is Symptom.MISSING_ERROR:
            return _by_design(finding, each.reason)
    if not finding.mismatch:
        return finding
    hint = f"the difference {translation.by_design[0].reason!r} needs `gives` to excuse a result"
    return replace(finding, message=f"{finding.message} ({hint})")


def _by_design(finding: Finding, reason: str) -> Finding:
    return replace(finding, verdict=Verdict.DIFFERS, message=f"by design, {reason}")
