"""The results that rest on no observation of their own case."""

from __future__ import annotations

from gradreport.entries import Entry
from gradreport.results import CaseResult, Harm, Verdict
from gradspec.cases.case import Case, Unbuilt
from gradspec.model.observation import Crash
from gradspec.triage.assess import Assessment, Evidence


def lacking(case: Unbuilt) -> Assessment:
    message = f"the backend declares no {', '.join(case.lacks)}"
    result = CaseResult(case.id, Verdict.UNSUPPORTED, case.ops, None, case.chapter, message)
    result.lacks = case.lacks
    return Assessment(result)


def given_up(case: Case, op: str) -> Assessment:
    return _not_run(case, f"gave up on {op}, which kept crashing", op)


def skipped(case: Case | Unbuilt, entry: Entry) -> Assessment:
    return _not_run(case, entry.why or "the expectations file skips it", entry.name)


def _not_run(case: Case | Unbuilt, message: str, cause: str) -> Assessment:
    result = CaseResult(case.id, Verdict.NOT_RUN, case.ops, None, case.chapter, message)
    return Assessment(result, Evidence("", cause, (0, 0)))


def unconfirmed(case: CaseResult, crash: Crash) -> Assessment:
    """A result of its own, beside that of the case during which the backend crashed."""
    message = f"{crash.reason}, in a case that does not crash a fresh process"
    result = CaseResult(f"{case.id}/after-earlier-cases", Verdict.CRASH, [], None, case.chapter)
    result.message, result.harm = message, Harm.CRASH
    return Assessment(result, Evidence("", "earlier cases", (0, 0)))
