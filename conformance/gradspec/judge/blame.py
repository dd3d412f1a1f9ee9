"""The rule that a wrong fact or a needless error breaks."""

from __future__ import annotations

from gradspec.model.answer import Answer
from gradspec.model.facts import (
    DERIVATIVES,
    OF_SECOND_ORDER,
    SECOND_ORDER,
    Aspect,
    Fact,
    Phase,
    Stage,
)

_OF_ASPECTS = {
    Aspect.SECOND_TANGENT: "FWD-3",
    Aspect.GRADIENT_TANGENT: "FWD-4",
    Aspect.THIRD_GRADIENT: "MODE-1",
    Aspect.BATCHED_GRADIENT: "MODE-2",
    Aspect.PARTIAL_GRADIENT: "MODE-5",
    Aspect.UNREACHED: "MODE-6",
    Aspect.ACCUMULATED_GRADIENT: "MODE-7",
}
_OF_PHASES = {
    Phase.FORWARD_OVER_FORWARD: "FWD-3",
    Phase.FORWARD_OVER_REVERSE: "FWD-4",
    Phase.THIRD_BACKWARD: "MODE-1",
    Phase.BATCHED_BACKWARD: "MODE-2",
    Phase.PARTIAL_BACKWARD: "MODE-5",
    Phase.ACCUMULATION: "MODE-7",
    **dict.fromkeys(OF_SECOND_ORDER, "OP-4"),
}


def rule_of_fact(answer: Answer, fact: Fact) -> str:
    blame = answer.blame
    if fact.aspect in _OF_ASPECTS:
        return _OF_ASPECTS[fact.aspect]
    if fact.aspect in (*DERIVATIVES, Aspect.PRIMAL):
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
    return _OF_PHASES.get(stage.phase, answer.blame.gradient)
