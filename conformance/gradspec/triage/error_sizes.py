"""Which kinds of fact a case gets wrong, and how badly. The gate compares runs by this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from gradreport.limits import NEEDLESS_ERRORS, UNBOUNDED, widest
from gradreport.results import Verdict
from gradspec.model.arrays import gaps, largest_finite
from gradspec.model.example import Example
from gradspec.model.facts import OF_FIRST_BACKWARD, SECOND_ORDER, Phase
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.program import Program

_NEEDLESS = {
    **dict.fromkeys(OF_FIRST_BACKWARD, NEEDLESS_ERRORS[1]),
    Phase.RECORDED_BACKWARD: NEEDLESS_ERRORS[2],
    **dict.fromkeys(Phase.SECOND_BACKWARD.and_later, NEEDLESS_ERRORS[3]),
}
_NAMES = {
    Symptom.MISSING_ERROR: "missing_error",
    Symptom.OTHER_ERROR_TYPE: "error_type",
    Symptom.CHANGED_STATE: "changed_state",
}


def error_sizes(findings: Iterable[Finding], subject: Program | Example) -> dict[str, float]:
    """What has no size, such as a wrong shape, has the size 1."""
    if isinstance(subject, Example):
        return {}
    found = list(findings)
    # A convention that differs must not stand in for a failure, nor break the gate beside one.
    failing = [each for each in found if each.verdict is Verdict.FAIL]
    gravest = failing or [each for each in found if each.verdict is Verdict.DIFFERS]
    return widest({fact: size} for each in gravest for fact, size in _errors(each))


def _errors(finding: Finding) -> Iterator[tuple[str, float]]:
    if finding.mismatch:
        yield from _of_mismatch(finding.mismatch)
    elif finding.symptom is Symptom.UNEXPECTED_ERROR and finding.stage is not None:
        yield _NEEDLESS.get(finding.stage.phase, NEEDLESS_ERRORS[0]), 1
    else:
        yield _NAMES.get(finding.symptom, "other"), 1


def _of_mismatch(mismatch: Mismatch) -> Iterator[tuple[str, float]]:
    aspect, expected, actual = mismatch.fact.aspect, mismatch.expected, mismatch.actual
    fact = "second_gradient" if aspect in SECOND_ORDER else aspect.name.lower()
    if actual is None:
        yield f"{fact}.missing", 1
    elif isinstance(expected, bool) or isinstance(actual, bool):
        yield fact, 1
    elif expected.shape != actual.shape:
        yield f"{fact}.shape", 1
    else:
        if expected.dtype != actual.dtype:
            yield f"{fact}.dtype", 1
        gap = float(np.where(mismatch.exempt, 0, gaps(expected, actual)).max(initial=0))
        if gap or expected.dtype == actual.dtype:
            scale = largest_finite(expected) or 1
            # However large a wrong number is, one that is not finite is worse.
            yield fact, UNBOUNDED if np.isinf(gap) else min(gap / scale, UNBOUNDED / 10)
