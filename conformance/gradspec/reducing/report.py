"""Replaces the evidence of a failure by that of a shrunken program, with a second witness."""

from __future__ import annotations

from functools import partial

from ..cases.case import Case
from ..judging.assess import Assessment, assess
from ..judging.examiner import Examiner
from .shrink import Shrinker

SECONDS_TO_SHRINK = 15


def shrunk(failed: Assessment, examiner: Examiner, timeout: float, seconds: float) -> Assessment:
    """Gives `failed` back if its program does not fail again."""
    result, evidence = failed.result, failed.evidence
    assert evidence and evidence.program and evidence.finding

    small = Shrinker(evidence.program, evidence.finding, examiner, seconds).everything()
    case = Case(result.id, result.chapter, result.ops, small)
    excuse, outcome = partial(examiner.excuse, small), examiner.observe(small)
    again = assess(case, outcome, examiner.backend, timeout, excuse=excuse, witnessed=True)
    return again if again.result.verdict is result.verdict else failed
