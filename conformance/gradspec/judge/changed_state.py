"""The verdict on a case that leaves grad mode, or another global setting, changed."""

from __future__ import annotations

from dataclasses import replace

from gradreport.results import Verdict
from gradspec.model.finding import Finding, Symptom
from gradspec.model.observation import ExampleOutcome, Observation


def changed_state(outcome: Observation | ExampleOutcome, rule: str = "OP-2") -> list[Finding]:
    """`expected` is an assertion, with which a reproduction ends."""
    if not (left := outcome.left_changed):
        return []
    expected, actual = (f"{left.code} == {each!r}" for each in (left.before, left.after))
    message = f"it leaves {left.name} changed"
    finding = Finding(Verdict.FAIL, rule, Symptom.CHANGED_STATE, message, expected, actual)
    has_raised = isinstance(outcome, Observation) and bool(outcome.raised)
    return [replace(finding, follows_an_error=has_raised)]
