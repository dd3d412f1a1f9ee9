"""What a known failure can lead to, where nothing predicts just what it gives."""

from __future__ import annotations

import numpy as np

from gradspec.model.arrays import gaps
from gradspec.model.facts import (
    DERIVATIVES,
    FORWARD_ONLY,
    Aspect,
)
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.instead import (
    Computes,
    DetachesItsResult,
    Differentiates,
    FallsShort,
    GivesNaN,
    Instead,
    OtherDtype,
    OtherShape,
    OtherVersion,
    TracksItsTarget,
    Within,
)

# Later steps may magnify a loss of digits, but to no more than this of the tensor's size, or of 1.
_MAGNIFIED = 1e-4
_FLOAT32_DIGITS = 1e-6
_BY_A_MISSHAPEN_SAMPLE = (Aspect.SAMPLE_GRADIENT, Aspect.PRIMAL)


def may_cause(known: KnownFailure, finding: Finding) -> bool:
    """Whether the finding is of a kind that the fault can lead to, through any later steps."""
    if finding.symptom in (Symptom.MISSING_FACT, Symptom.CHANGED_STATE):
        return False
    if known.rule not in (None, finding.rule):
        return False
    mismatch = finding.mismatch
    return not mismatch or any(_may_lead_to(each, mismatch) for each in known.instead)


def _may_lead_to(instead: Instead, mismatch: Mismatch) -> bool:
    aspect = mismatch.fact.aspect
    if isinstance(mismatch.expected, bool):
        if aspect is Aspect.VERSION_ROSE:
            return isinstance(instead, OtherVersion)
        moves_the_flag = isinstance(instead, TracksItsTarget | DetachesItsResult)
        return aspect is Aspect.REQUIRES_GRAD and moves_the_flag
    if isinstance(instead, Within) and mismatch.is_comparable:
        apart = gaps(mismatch.expected, mismatch.actual)[mismatch.wrong]
        is_reached = aspect in instead.aspects or Aspect.VALUE in instead.aspects
        return is_reached and bool((apart <= _MAGNIFIED * mismatch.sizes.max(initial=1)).all())
    if isinstance(instead, FallsShort):
        return aspect in instead.aspects or Aspect.VALUE in instead.aspects
    if isinstance(instead, Differentiates):
        return aspect in DERIVATIVES and aspect not in FORWARD_ONLY
    if isinstance(instead, OtherDtype):  # It also costs digits, once it is rounded or promoted.
        is_rounded = mismatch.is_comparable and mismatch.is_within(_FLOAT32_DIGITS)
        return aspect in instead.aspects and (is_rounded or not mismatch.is_comparable)
    if isinstance(instead, GivesNaN) and mismatch.is_comparable:
        return aspect in instead.aspects and bool(np.isnan(mismatch.actual)[mismatch.wrong].all())
    if isinstance(instead, OtherShape):
        return aspect is instead.aspect or (aspect, instead.aspect) == _BY_A_MISSHAPEN_SAMPLE
    return isinstance(instead, Computes) and (not instead.only or aspect in instead.only)
