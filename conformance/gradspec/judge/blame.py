"""The rule that a wrong fact or a needless error breaks."""

from __future__ import annotations

from gradspec.model.answer import Answer
from gradspec.model.facts import DERIVATIVES, OF_SECOND_ORDER, SECOND_ORDER, Aspect, Fact, Stage


def rule_of_fact(answer: Answer, fact: Fact) -> str:
    blame = answer.blame
    if fact.aspect in DERIVATIVES:
        return "OP-4" if fact.aspect in SECOND_ORDER else blame.gradient
    if fact.step is not None:
        if fact._replace(aspect=Aspect.RETURNS_TARGET) not in answer.facts:
            return "VIEW-2"
        return "INPL-8" if fact.step in blame.out_steps else "INPL-1"
    if fact.aspect is Aspect.UNTOUCHED and answer.refusal and answer.refusal.rule:
        return answer.refusal.rule
    if fact.aspect is Aspect.REQUIRES_GRAD:
        return blame.requires_grad
    return "OP-1" if fact.aspect is Aspect.VALUE and fact.subject in blame.computed else "OP-2"


def rule_of_stage(answer: Answer, stage: Stage) -> str:
    if stage.is_forward:
        return "OP-1"
    return "OP-4" if stage.phase in OF_SECOND_ORDER else answer.blame.gradient
