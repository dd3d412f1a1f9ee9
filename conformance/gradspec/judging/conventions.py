"""Where another framework may answer unlike PyTorch and still be right. The spec lists these."""

from __future__ import annotations

import re
from dataclasses import replace

import ml_dtypes
import numpy as np

from gradreport.results import Verdict
from refgrad.dtypes import Array, is_floating

from ..observation import DERIVATIVES, Aspect, Fact, Translation
from .expectation import Expectation
from .finding import Finding, Mismatch, Symptom, gaps

# Reading beyond a tensor has no meaning in any API, unless its docs give it one.
_INDEX_OUT_OF_RANGE = re.compile(r"\bindex\b.* out of range")


def reconsidered(
    findings: list[Finding], expectation: Expectation, translation: Translation
) -> list[Finding]:
    kept = [each for each in findings if each.symptom is not Symptom.OTHER_ERROR_TYPE]
    for position, finding in enumerate(kept):
        if finding.verdict is Verdict.FAIL and (why := _excuse(finding, expectation, translation)):
            kept[position] = replace(finding, verdict=Verdict.DIFFERS, message=why)
    return kept


def _excuse(finding: Finding, expectation: Expectation, translation: Translation) -> str | None:
    if translation.by_design:
        return f"by design, {translation.by_design[0]}"
    if finding.symptom is Symptom.MISSING_ERROR:
        is_beyond = _INDEX_OUT_OF_RANGE.search(str(finding.expected))
        return None if is_beyond else "it accepts a call that PyTorch refuses"
    mismatch = finding.mismatch
    if not mismatch or np.shape(mismatch.expected) != np.shape(mismatch.actual):
        return None
    fact, expected, actual = mismatch.fact, *map(np.asarray, (mismatch.expected, mismatch.actual))
    if expected.dtype != actual.dtype and fact.aspect in DERIVATIVES:
        return None
    if fact.aspect is Aspect.COTANGENT_GRADIENT and _is_of_a_nan(mismatch, expectation):
        is_fine, how = True, "differs at a NaN"
    elif fact.aspect in DERIVATIVES:
        is_fine, how = _is_spread_otherwise(mismatch, expectation), "is not spread symmetrically"
    elif expected.dtype != actual.dtype and _is_promoted_otherwise(expected, actual, expectation):
        is_fine, how = True, "has another dtype"
    elif expected.dtype != actual.dtype and not _are_integers(expected, actual):
        return None
    else:
        is_fine, how = _is_about_nan(mismatch, expectation), "differs at a NaN"
    return f"{fact} {how}" if is_fine else None


def _is_of_a_nan(mismatch: Mismatch, expectation: Expectation) -> bool:
    """A NaN, such as the mean of nothing, has no derivative."""
    result = np.asarray(expectation.facts[Fact(Aspect.KEPT, mismatch.fact.subject)], float)
    return bool(
        np.isnan(result)[gaps(mismatch.expected, mismatch.actual) > mismatch.allowance].all()
    )


def _is_about_nan(mismatch: Mismatch, expectation: Expectation) -> bool:
    """A NaN went in, or an infinity did and only PyTorch makes a NaN of it."""
    given = np.concatenate(
        [each.ravel().astype(float) for each in expectation.program.buffers.values()]
    )
    apart = gaps(mismatch.expected, mismatch.actual) > mismatch.allowance
    only_nans_differ = np.isnan(np.asarray(mismatch.expected, float))[apart].all()
    return bool(np.isnan(given).any() or (np.isinf(given).any() and only_nans_differ))


def _are_integers(expected: Array, actual: Array) -> bool:
    return expected.dtype.kind == "i" and actual.dtype.kind in "iu"


def _is_promoted_otherwise(expected: Array, actual: Array, expectation: Expectation) -> bool:
    if _are_integers(expected, actual):
        return bool(np.array_equal(expected, actual))
    floating = {name for name in expectation.program.dtypes if "float" in name}
    if floating != {expected.dtype.name}:
        return True
    # With one floating dtype there is nothing to promote to, and a narrower result loses digits.
    eps = ml_dtypes.finfo(expected.dtype).eps
    return is_floating(actual) and bool(ml_dtypes.finfo(actual.dtype).eps < eps)


def _is_spread_otherwise(mismatch: Mismatch, expectation: Expectation) -> bool:
    """Only the sum of the two triangles is a derivative, as the two can only move together."""
    fact, actual = mismatch.fact, np.asarray(mismatch.actual)
    if (
        fact.aspect is Aspect.COTANGENT_GRADIENT
        or fact.subject not in expectation.program.symmetric
    ):
        return False
    apart = actual.astype(float) - np.asarray(mismatch.expected, float)
    return bool(np.abs(apart + apart.swapaxes(-1, -2)).max() <= 2 * mismatch.allowance)
