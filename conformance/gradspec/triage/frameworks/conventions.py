"""Where another framework may answer unlike PyTorch and still be right. The spec lists these."""

from __future__ import annotations

import re
from dataclasses import replace

import ml_dtypes
import numpy as np

from gradreport.results import Verdict
from gradspec.backends.adapters.arguments import named
from gradspec.backends.adapters.spelling import call_of
from gradspec.judge.last_digits import loses_last_digits
from gradspec.judge.tolerance import mismatch as mismatch_of
from gradspec.judge.wording import wrong_fact
from gradspec.model.arrays import Array, is_complex, is_floating, wide
from gradspec.model.facts import DERIVATIVES, OF_OUTPUTS
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.observation import Declared, Observation
from gradspec.model.program import spell
from gradspec.oracle.answers import Oracle
from gradspec.oracle.formulas import oracle_with
from gradspec.triage.frameworks.differences import Judge, held_to_declarations
from gradspec.triage.frameworks.non_finite import sensible_elements

# Reading beyond a tensor has no meaning in any API, unless its docs give it one.
_INDEX_OUT_OF_RANGE = re.compile(r"\bindex\b.* out of (range|bounds)")
_WITHOUT_NEGATIVE_INDICES = (
    "embedding gather index_add index_copy index_reduce index_select "
    "scatter scatter_add scatter_reduce"
)


def reconsidered(
    findings: list[Finding], oracle: Oracle, actual: Observation, judge: Judge
) -> list[Finding]:
    translation = actual.translation
    assert translation
    findings = [each for each in findings if not _is_a_refusal_in_other_words(each)]
    wrapping = _counting_from_the_end(findings, oracle)
    if wrapping and all(each.step != wrapping.step for each in translation.by_design):
        translation = replace(translation, by_design=[*translation.by_design, wrapping])
    if translation.by_design and any(each.verdict is Verdict.FAIL for each in findings):
        findings = held_to_declarations(findings, oracle, translation, actual.facts, judge)
        if any(each.gives for each in translation.by_design):
            # Its facts were judged in full, by the formulas.
            return [each if each.mismatch else _ruling(each, oracle) for each in findings]
    return [_ruling(each, oracle) for each in findings]


def _counting_from_the_end(findings: list[Finding], oracle: Oracle) -> Declared | None:
    """What NumPy makes of a negative index, for a call that was accepted with one."""
    refusal = oracle.answer.refusal
    is_accepted = any(each.symptom is Symptom.MISSING_ERROR for each in findings)
    if not (is_accepted and refusal and _INDEX_OUT_OF_RANGE.search(str(refusal))):
        return None
    if (position := refusal.stage.step) is None:
        return None
    step = oracle.program.steps[position]
    if step.op not in _WITHOUT_NEGATIVE_INDICES.split():
        return None
    given = {name: spell(each) for name, each in named(step, str).items()}
    if step.op == "embedding":
        index, size = given["input"], f"{given['weight']}.shape[0]"
    else:
        index, size = given["index"], f"({given['input']}.shape or [1])[{given['dim']}]"
    wrapped = f"{index} = {index}.where({index} >= 0, {index} + {size})\n{call_of(step)}"
    if oracle_with(oracle.program, {position: wrapped}).answer.refusal:
        return None
    return Declared(position, "a negative index counts from the end", wrapped)


def _is_a_refusal_in_other_words(finding: Finding) -> bool:
    return finding.symptom is Symptom.OTHER_ERROR_TYPE and finding.verdict is Verdict.DIFFERS


def _ruling(finding: Finding, oracle: Oracle) -> Finding:
    if finding.verdict is not Verdict.FAIL:
        return finding
    if finding.symptom is Symptom.MISSING_ERROR:
        is_beyond = _INDEX_OUT_OF_RANGE.search(str(finding.expected))
        return finding if is_beyond else _differs(finding, "it accepts a call that PyTorch refuses")
    mismatch = finding.mismatch
    if mismatch is None:
        return finding
    fact, how = mismatch.fact, "differs at a NaN"
    if not mismatch.is_comparable:
        if (converted := in_expected_dtype(mismatch, oracle)) is None:
            return finding
        if (mismatch := mismatch_of(oracle.with_spread(), fact, converted)) is None:
            return _differs(finding, f"{fact} has another dtype")
        how = "has another dtype"
    elif _is_spread_otherwise(mismatch, oracle):
        return _differs(finding, f"{fact} is not spread symmetrically")
    if (sensible := mismatch.wrong & sensible_elements(oracle, mismatch)).any():
        mismatch, how = replace(mismatch, exempt=mismatch.exempt | sensible), "differs at a NaN"
    elif finding.mismatch is mismatch:
        return finding
    if not mismatch.wrong.any() or loses_last_digits(oracle.answer, mismatch, is_foreign=True):
        return _differs(finding, f"{fact} {how}")
    return wrong_fact(Verdict.FAIL, str(finding.rule), mismatch)


def _differs(finding: Finding, message: str) -> Finding:
    return replace(finding, verdict=Verdict.DIFFERS, message=message)


def in_expected_dtype(mismatch: Mismatch, oracle: Oracle) -> Array | None:
    """The backend's values, if its dtype is one that other rules of promotion could give."""
    expected, actual, program = mismatch.expected, mismatch.actual, oracle.program
    if not (isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)):
        return None
    if expected.shape != actual.shape or mismatch.fact.aspect in DERIVATIVES:
        return None
    if mismatch.fact.subject in program.inputs or is_complex(actual) != is_complex(expected):
        return None
    with np.errstate(all="ignore"):
        converted = actual.astype(expected.dtype)
    if is_floating(expected) and is_floating(actual):
        # A result that is coarser than all that went into it loses digits.
        is_coarser = float(ml_dtypes.finfo(actual.dtype).eps) > oracle.answer.precision.eps
        return None if is_coarser else converted
    if is_floating(expected):
        # An integer has no gradient, and with one floating dtype there is nothing to promote to.
        floating = {name for name in program.dtypes if "float" in name}
        may_be_whole = floating != {expected.dtype.name} and np.array_equal(expected, actual)
        has_gradient = mismatch.fact.subject in program.cotangents
        return converted if may_be_whole and not has_gradient else None
    return converted if np.array_equal(converted, actual) else None


def _is_spread_otherwise(mismatch: Mismatch, oracle: Oracle) -> bool:
    """Only the sum of the two triangles is a derivative, as the two can only move together."""
    fact, expected = mismatch.fact, wide(mismatch.expected)
    is_by_an_input = fact.aspect in DERIVATIVES and fact.aspect not in OF_OUTPUTS
    if not (is_by_an_input and fact.subject in oracle.program.symmetric):
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.where(mismatch.wrong | np.isfinite(expected), mismatch.actual - expected, 0)
        both = apart + apart.swapaxes(-1, -2).conj()
        return bool((np.abs(both) <= 2 * mismatch.tolerance).all())
