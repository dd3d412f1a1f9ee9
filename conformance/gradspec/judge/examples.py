"""Judges how an example of the spec ended."""

from __future__ import annotations

from gradreport.results import Verdict
from gradspec.judge.changed_state import changed_state
from gradspec.judge.wording import unsupported
from gradspec.model.example import Example, Level
from gradspec.model.finding import Finding, Symptom
from gradspec.model.observation import ErrorKind, ExampleOutcome


def judge_example(example: Example, outcome: ExampleOutcome) -> list[Finding]:
    raised = outcome.raised
    if raised is None:
        return changed_state(outcome, example.rule)
    if raised.error_kind is ErrorKind.UNSUPPORTED:
        return [unsupported(raised)]
    if "AssertionError" not in raised.types:
        expected, actual = "no error", str(raised)
    else:
        expected = outcome.expected or raised.stage.code
        actual = outcome.actual or raised.message or "it does not hold"
    verdict = Verdict.FAIL if example.level is Level.MUST else Verdict.DIFFERS
    message = f"{example.title}, at {raised.stage}"
    return [Finding(verdict, example.rule, Symptom.BROKEN_EXAMPLE, message, expected, actual)]
