"""Sorts failing cases into distinct failures. It needs only results, so shards can be regrouped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .blaming import SCAFFOLD, Blame, Symptoms, blamed
from .results import CaseResult, Symptom, Verdict

# The cause of a fault that most programs have.
ANY_WRITE = "any write"
# The kinds of wrong result. Each can lead to those after it, in the steps that follow.
WRONG_RESULTS = (
    "value",
    "shape",
    "memory",
    "requires_grad",
    "dtype",
    "gradient",
    "second gradient",
)


class Key(NamedTuple):
    verdict: Verdict
    # Empty for an example that no operator explains.
    operator: str
    kind: str
    detail: str = ""


def stage_of(kind: str) -> int:
    """A group is best shown by its case with the least."""
    return WRONG_RESULTS.index(kind) if kind in WRONG_RESULTS else len(WRONG_RESULTS) + (not kind)


def cause_of(key: Key, symptoms: Sequence[Symptom], shown: str) -> str:
    """What to call a group. `shown` is the operator that its script is about."""
    if key.operator != SCAFFOLD:
        return key.operator or "example"
    return shown if all(shown in each.suspects for each in symptoms) else ANY_WRITE


def grouped(cases: Sequence[CaseResult], symptoms: Symptoms) -> dict[Key, list[str]]:
    """The ids of the cases that have symptoms, by their failure."""
    groups: dict[Key, list[str]] = defaultdict(list)
    verdicts = {case.id: case.verdict for case in cases if case.id in symptoms}
    for verdict in dict.fromkeys(verdicts.values()):
        some = {name: symptoms[name] for name, each in verdicts.items() if each is verdict}
        blames = blamed(cases, some)
        own: dict[str, set[Key]] = defaultdict(set)
        keys = {}
        for name, blame in blames.items():
            if blame.is_broken or name.startswith(f"ops/{blame.operator}/"):
                what = ("", "") if blame.is_broken else (some[name].kind, some[name].detail)
                keys[name] = Key(verdict, blame.operator, *what)
                own[blame.operator].add(keys[name])
        # Examples come last, as they join the groups of the others.
        for name in sorted(blames.keys() - keys.keys(), key=lambda each: each.startswith("rules/")):
            blame = blames[name]
            among = set(keys.values()) if name.startswith("rules/") else own[blame.operator]
            keys[name] = _of_another(verdict, blame, some[name], among)
        for name in some:
            groups[keys[name]].append(name)
    return groups


def _of_another(verdict: Verdict, blame: Blame, symptom: Symptom, groups: set[Key]) -> Key:
    """Outside an operator's own cases, the symptom says more of the other steps than of it."""
    exact = Key(verdict, blame.operator, symptom.kind, symptom.detail)
    if not blame.operator or exact in groups:
        return exact
    before = [
        each
        for each in groups
        if each.operator == blame.operator
        and (not symptom.kind or stage_of(each.kind) < stage_of(symptom.kind))
    ]
    is_silent = symptom.kind in WRONG_RESULTS
    if before and (is_silent or not symptom.kind):
        return min(before, key=lambda each: (stage_of(each.kind), each))
    return Key(verdict, blame.operator, "wrong result" if is_silent else symptom.kind)
