"""Replaces the evidence of a failure by that of a shrunken program, with finite differences."""

from __future__ import annotations

from functools import partial

from gradspec.cases.case import Case
from gradspec.triage.assess import Assessment, assess
from gradspec.triage.examiner import Examiner
from gradspec.triage.shrinking.shrink import Shrinker

SECONDS_TO_SHRINK = 15


def shrunk(failed: Assessment, examiner: Examiner, timeout: float, seconds: float) -> Assessment:
    """Gives `failed` back if its program does not fail again."""
    result, evidence = failed.result, failed.evidence
    assert evidence and evidence.program and evidence.finding

    small = Shrinker(evidence.program, evidence.finding, examiner, seconds=seconds).everything()
    case = Case(result.id, result.chapter, result.ops, small)
    excuse, outcome = partial(examiner.excuse, small), examiner.observe(small)
    again = assess(case, outcome, examiner.backend, timeout, excuse=excuse, with_differences=True)
    return again if again.result.verdict is result.verdict else failed
