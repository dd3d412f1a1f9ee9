"""Which facts of an observation are compared, which are missing, and whether enough is left."""

from __future__ import annotations

import numpy as np

from gradspec.model.answer import Answer
from gradspec.model.arrays import Array, gaps
from gradspec.model.facts import SHOWN_BY, Aspect, Fact
from gradspec.model.observation import Observation, Translation

_OF_WRITES = {Aspect.RETURNS_TARGET, Aspect.VERSION_ROSE}
# What a mode is there to judge.
_ESSENTIAL = {
    Aspect.GRADIENT: "gradient",
    Aspect.THIRD_GRADIENT: "third gradient",
    Aspect.TANGENT: "tangent",
    Aspect.SECOND_TANGENT: "second tangent",
    Aspect.GRADIENT_TANGENT: "tangent",
    Aspect.SAMPLE_GRADIENT: "gradient",
    Aspect.ACCUMULATED_GRADIENT: "gradient",
}


def comparable_facts(answer: Answer, seen: Observation) -> dict[Fact, Array | bool]:
    if not seen.raised and seen.facts.keys() <= answer.facts.keys():
        return seen.facts
    ignored = None if _is_refused_alike(answer, seen) else Aspect.UNTOUCHED
    facts = {
        fact: value
        for fact, value in seen.facts.items()
        if fact in answer.facts and fact.aspect is not ignored
    }
    for of_copy in (each for each in seen.facts if each.is_of_a_copy):
        if (fact := of_copy._replace(other=None)) in facts:
            facts[fact] = _worse(answer.facts[fact], facts[fact], seen.facts[of_copy])
    return facts


def _worse(expected: Array, first: Array | bool, second: Array | bool) -> Array | bool:
    """Of two copies that a subclass holds, each element that is further from the answer."""
    if not np.shape(expected) == np.shape(first) == np.shape(second):
        return first
    return np.where(gaps(expected, second) > gaps(expected, first), second, first)


def missing_facts(answer: Answer, seen: Observation) -> list[Fact]:
    if answer.facts.keys() <= seen.facts.keys():
        return []
    owed = set(Aspect) - seen.omitted - {Aspect.UNTOUCHED}
    if seen.raised and seen.raised.stage.is_forward:
        owed &= _OF_WRITES
    elif seen.raised:
        owed = owed.difference(*(SHOWN_BY[each] for each in seen.raised.stage.phase.and_later))
    if _is_refused_alike(answer, seen):
        owed |= {Aspect.UNTOUCHED} - seen.omitted
    if seen.translation:
        owed &= _asked_of_a_framework(seen.translation, seen)
    missing = [fact for fact in answer.facts if fact not in seen.facts]
    if seen.translation:  # A function's gradients are by its inputs alone.
        asked = {fact for each in seen.translation.passes for fact in each.facts}
        missing = [e for e in missing if e.aspect is not Aspect.PARTIAL_GRADIENT or e in asked]
    return [fact for fact in missing if fact.aspect in owed and _was_seen(seen, fact)]


def _was_seen(seen: Observation, fact: Fact) -> bool:
    if fact.step is None:
        return True
    stage, visible = seen.raised and seen.raised.stage, seen.visible
    if stage and not (stage.has_reached(fact.step) and stage.step != fact.step):
        return False
    return not visible or (fact.step >= visible.first_step and fact.subject in visible.tensors)


def why_nothing_is_judged(answer: Answer, seen: Observation, unjudged: list[Fact]) -> str | None:
    """That the inputs are unchanged earns no pass. It takes a result, and a gradient if any."""
    kinds = {"result": {Fact(Aspect.VALUE, name) for name in answer.outputs}}
    for fact in seen.facts:
        if fact.aspect in _ESSENTIAL and not fact.other:
            kinds.setdefault(_ESSENTIAL[fact.aspect], set()).add(fact)
    for kind, facts in kinds.items():
        if facts and facts.issubset(unjudged):
            return f"rounding alone can move every {kind} by as much as its own size"
    return None


def _is_refused_alike(answer: Answer, seen: Observation) -> bool:
    """A transform refuses the whole body, wherever it had got to."""
    if not (answer.refusal and seen.raised) or seen.is_transformed:
        return False
    return answer.refusal.stage == seen.raised.stage


def _asked_of_a_framework(translation: Translation, seen: Observation) -> set[Aspect]:
    asked = {Aspect.VALUE, Aspect.READBACK}
    for name, (shape, dtype) in translation.results.items():
        last = seen.facts.get(Fact(Aspect.READBACK, name))
        found = np.asarray(seen.facts.get(Fact(Aspect.VALUE, name)) if last is None else last)
        if (found.shape, found.dtype.name) != (shape, dtype):
            return asked  # No cotangent fits that result, which is a finding of its own.
    return asked | {fact.aspect for each in translation.passes for fact in each.facts}
