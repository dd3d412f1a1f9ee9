"""Where a program may be refused, a script has to tell that error from its fault."""

from __future__ import annotations

from collections.abc import Collection

from gradreport.results import Verdict
from gradspec.model.answer import Answer
from gradspec.model.facts import Aspect, Phase
from gradspec.model.finding import Finding, Symptom
from gradspec.model.program import indented

_TELLING_WORDS = 40
_REFUSALS = "(IndexError, RuntimeError, TypeError, ValueError)"


def may_refuse(answer: Answer, phases: Collection[Phase]) -> bool:
    """Whether a right backend may raise in forward, or in one of these phases."""
    stages = [stage for each in answer.allowed_refusals.values() for stage in each]
    stages += [answer.refusal.stage] if answer.refusal else []
    return any(each.is_forward or each.phase in phases for each in stages)


def guarded(run: list[str], check: list[str], answer: Answer, finding: Finding) -> list[str]:
    """For a program that may raise for another reason than the fault. It fails only by that."""
    attempt, refusal = ["try:", *indented(run)], answer.refusal
    if finding.follows_an_error:
        return [*attempt, "except Exception:  # The fault is what an error leaves.", "    pass"]
    if finding.symptom is Symptom.MISSING_ERROR:
        complaint = "    raise AssertionError('the last step must raise')"
        return [*attempt, "except Exception:", "    pass", "else:", complaint]
    if refusal and finding.symptom is Symptom.OTHER_ERROR_TYPE and _only_differs(finding):
        return [*attempt, f"except {refusal.types[0]}:", "    pass"]
    if finding.stage and not finding.stage.read:
        handler = "except Exception as error:  # A refusal is right, but this error is none."
        return [*attempt, handler, f"    assert {_is_another_error(finding)}, error"]
    is_untouched = finding.mismatch and finding.mismatch.fact.aspect is Aspect.UNTOUCHED
    if is_untouched or (refusal and finding.symptom is Symptom.MISSING_FACT):
        return [*attempt, "except Exception:", "    pass", *check]
    handler = f"except {_REFUSALS}:  # Refusing this program is right too."
    return [*attempt, handler, "    pass", *["else:"] * bool(check), *indented(check)]


def _only_differs(finding: Finding) -> bool:
    return finding.verdict is not Verdict.FAIL


def _is_another_error(finding: Finding) -> str:
    kind, _, message = str(finding.actual).partition(": ")
    # An address is another in each process.
    words = message.partition("\n")[0].partition("0x")[0][:_TELLING_WORDS]
    return f"{words!r} not in str(error)" if words else f"type(error).__name__ != {kind!r}"
