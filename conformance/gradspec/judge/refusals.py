"""Judges errors: one that is due, one that is allowed, and one that is neither."""

from __future__ import annotations

import re

from gradreport.results import Verdict
from gradspec.judge.blame import rule_of_stage
from gradspec.judge.wording import unsupported
from gradspec.model.answer import Answer
from gradspec.model.finding import Finding, Symptom
from gradspec.model.observation import ErrorKind, Observation, Raised

# The rules that refuse a call because it has no result.
_INVALID_OPERANDS = ("OP-6", "CPLX-6")
_INVALID = (*_INVALID_OPERANDS, "INPL-11")
# And those that are no guard on a write.
_IN_ANY_WORDS = (*_INVALID, "VIEW-13", "CPLX-8")

# Errors by which code breaks down, and nobody refuses anything.
_ACCIDENTS = frozenset(
    ["AttributeError", "KeyError", "MemoryError", "NameError", "RecursionError", "SystemError"]
)
_INTERNAL = re.compile(r"internal (assert|error)|InternalTorchDynamoError", re.IGNORECASE)

# PyTorch's words for each refusal that a valid program may meet. Other libraries have their own.
_NO_DERIVATIVE = "derivative (for|of) |not differentiable"
_WORDS = {
    # The second is for a saved view that a custom Function has returned.
    "SAVE-1": "modified by an inplace operation|another view of its base has been modified",
    "VIEW-7": "(is a view|A view was created).* modified inplace",
    "VIEW-11": "saved tensor that has been detached in-place",
    "ERR-1": _NO_DERIVATIVE,
    "ERR-2": _NO_DERIVATIVE,
    "ERR-3": _NO_DERIVATIVE,
    "CPLX-6": "does not support automatic differentiation for outputs with complex dtype",
    "ERR-6": "triggered with a negative slope",
}
# And for the guards of writes, of which a transform may meet another first.
_GUARDS = (
    "leaf Variable that requires grad|modified inplace|written-to tensor|with out=|"
    "resize variables that require grad|detach views in-place|does not require grad"
)
# A compiler traces backward at once, and so finds that an `out=` form has no derivative.
_NO_FORMULA = "derivative for .* is not implemented"


def judge_errors(answer: Answer, seen: Observation) -> Finding | None:
    expected, actual = answer.refusal, seen.raised
    if actual is None:
        return _not_refused(expected, seen) if expected else None
    is_due = expected is not None and (seen.is_transformed or expected.stage == actual.stage)
    is_invalid = expected and expected.rule in _INVALID_OPERANDS and expected.stage == actual.stage
    if is_invalid and not _is_breakdown(actual):
        return None  # PyTorch itself refuses alike calls with different types on each device.
    if actual.error_kind is ErrorKind.UNSUPPORTED:
        return unsupported(actual)
    if _is_allowed(answer, seen, actual):
        return None
    whole = "the transformed program" if seen.is_transformed else "reading the results"
    where = str(actual.stage) if actual.is_located else whole
    if expected and is_due:
        return _refused(expected, actual, where, seen)
    is_stale = actual.error_kind is ErrorKind.STALE and not _is_breakdown(actual)
    if is_stale and answer.first_write is not None and actual.stage.has_reached(answer.first_write):
        verdict, rule = Verdict.DIFFERS, "SAVE-2"
    else:
        verdict, rule = Verdict.FAIL, rule_of_stage(answer, actual.stage)
    what = verdict, rule, Symptom.UNEXPECTED_ERROR, f"{where} raises", "no error", str(actual)
    return Finding(*what, stage=actual.stage, is_located=actual.is_located)


def _not_refused(expected: Raised, seen: Observation) -> Finding:
    # The other refusals guard eager mode's machinery, which a transform may do without.
    is_optional = seen.is_transformed and expected.rule not in _INVALID
    verdict = Verdict.DIFFERS if is_optional else Verdict.FAIL
    message = f"{expected.stage} must raise"
    return Finding(
        verdict, expected.rule, Symptom.MISSING_ERROR, message, str(expected), "no error"
    )


def _refused(expected: Raised, actual: Raised, where: str, seen: Observation) -> Finding | None:
    """A compiler refuses at a time of its own and with a type of its own, but for the reason."""
    is_about_it = (
        not seen.is_transformed
        or expected.rule in _IN_ANY_WORDS
        or re.search(_GUARDS, actual.message)
        or (expected.rule == "INPL-8" and re.search(_NO_FORMULA, actual.message))
    )
    if _is_breakdown(actual) or not is_about_it:
        verdict, message = Verdict.FAIL, f"{where} breaks down where it must refuse"
    elif seen.is_transformed or expected.types[0] in actual.types:
        return None
    else:
        verdict, message = Verdict.DIFFERS, f"{where} raises another type"
    what = verdict, expected.rule, Symptom.OTHER_ERROR_TYPE, message, str(expected), str(actual)
    return Finding(*what, stage=actual.stage, is_located=actual.is_located)


def _is_allowed(answer: Answer, seen: Observation, actual: Raised) -> bool:
    """Whether it is one of the refusals that are as good as the true gradient."""
    return not _is_breakdown(actual) and any(
        (actual.stage in stages or seen.is_transformed)
        and (not seen.is_pytorch or re.search(_WORDS[rule], actual.message, re.DOTALL))
        for rule, stages in answer.allowed_refusals.items()
    )


def _is_breakdown(raised: Raised) -> bool:
    """Python code may check its arguments with an `assert` that says what is wrong."""
    if "AssertionError" in raised.types and (raised.is_in_compiler or not raised.message):
        return True
    return not _ACCIDENTS.isdisjoint(raised.types) or bool(_INTERNAL.search(str(raised)))
