"""The rule that a wrong fact or a needless error breaks."""

from __future__ import annotations

from ..observation import DERIVATIVES, SECOND_ORDER, Aspect, Fact
from .expectation import Expectation

# A wrong gradient is blamed on the first of these that the program exercises.
_MOST_SPECIFIC_FIRST = (
    "SAVE-1", "VIEW-7", "INPL-9", "INPL-14", "VIEW-4", "VIEW-3", "INPL-5", "INPL-6", "INPL-3",
    "INPL-4", "VIEW-16",
)  # fmt: skip


def rule_of_fact(expectation: Expectation, fact: Fact) -> str:
    program, audit = expectation.program, expectation.audit
    if fact.aspect in DERIVATIVES:
        return gradient_rule(expectation, fact.aspect)
    if fact.step is not None:
        step = program.steps[fact.step]
        if fact.subject not in step.targets:
            return "VIEW-2"
        return "INPL-8" if "out" in step.kwargs else "INPL-1"
    if fact.aspect is Aspect.UNTOUCHED and expectation.raised and expectation.raised.rule:
        return expectation.raised.rule
    if fact.aspect is Aspect.REQUIRES_GRAD:
        return "VIEW-5" if "VIEW-4" in audit.exercised else "FLAG-1"
    # What was computed or written directly is a matter of value; anything else, of aliasing.
    targets = {name for step in program.body for name in step.targets}
    targets_are_read = not targets.isdisjoint(program.outputs) or "VIEW-4" in audit.exercised
    is_direct = fact.subject in (targets if targets_are_read else program.outputs)
    return "OP-1" if fact.aspect is Aspect.VALUE and is_direct else "OP-2"


def gradient_rule(expectation: Expectation, aspect: Aspect) -> str:
    if aspect in SECOND_ORDER:
        return "OP-4"
    in_play = expectation.audit.exercised | expectation.audit.waived
    return next((rule for rule in _MOST_SPECIFIC_FIRST if rule in in_play), "OP-3")


def rule_of_stage(expectation: Expectation, stage: int) -> str:
    passes_done = stage - len(expectation.program.steps)
    if passes_done < 0:
        return "OP-1"
    return gradient_rule(expectation, Aspect.SECOND_GRADIENT if passes_done else Aspect.GRADIENT)
