"""What a case gets wrong, in the words of the page."""

from __future__ import annotations

from enum import Enum

from ..limits import PASS_OF
from ..results import CaseResult, Harm, Verdict

_VALUES = ("value", "primal", "readback", "untouched")
_SECOND_PASS = PASS_OF["second_gradient"]


class Fault(str, Enum):
    GRADIENT = "wrong gradient"
    HIGHER = "wrong higher derivative"
    VALUE = "wrong value"
    OTHER = "other wrong result"
    UNGUARDED = "missing error"
    DTYPE = "wrong dtype"
    CRASH = "crash"
    RAISES = "needless error"
    CONVENTION = "other convention"


_BY_HARM = {
    Harm.UNGUARDED: Fault.UNGUARDED,
    Harm.OTHER_DTYPE: Fault.DTYPE,
    Harm.RAISES: Fault.RAISES,
    Harm.CRASH: Fault.CRASH,
}
# For a case that lists no errors, as an example of the spec does not.
_BY_RULE = {"OP-1": Fault.VALUE, "OP-3": Fault.GRADIENT, "OP-4": Fault.HIGHER}


def fault_of(case: CaseResult) -> Fault | None:
    """The first thing to go wrong: a wrong value spoils the gradient, and that the next one."""
    verdict = case.observed or case.verdict
    if verdict is Verdict.PASS or not case.verdict.is_judged:
        return None
    if verdict is Verdict.DIFFERS or case.harm is Harm.CONVENTION:
        return Fault.CONVENTION
    if verdict is Verdict.CRASH:
        return Fault.CRASH
    facts = [each.partition(".")[0] for each in case.errors or () if not each.endswith(".dtype")]
    if any(each in _VALUES for each in facts):
        return Fault.VALUE
    if passes := [PASS_OF.get(each, 0) for each in facts if each.endswith(("gradient", "tangent"))]:
        return Fault.GRADIENT if min(passes) < _SECOND_PASS else Fault.HIGHER
    if case.harm in _BY_HARM:
        return _BY_HARM[case.harm]
    return Fault.OTHER if case.errors else _BY_RULE.get(case.rule or "", Fault.OTHER)
