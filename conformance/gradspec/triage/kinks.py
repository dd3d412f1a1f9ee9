"""Rules again on the wrong gradients of a program that has a kink (KINK-10)."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from gradreport.results import Verdict
from gradspec.judge.facts import comparable_facts
from gradspec.judge.programs import judge_mismatch
from gradspec.judge.wording import wrong_fact
from gradspec.model.answer import Answer
from gradspec.model.facts import DERIVATIVES, FIRST_ORDER, Fact
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.observation import Observation
from gradspec.oracle.answers import Oracle
from gradspec.triage.subgradients import Ruling, Subgradients

# Outcomes of one program share the sides that were tried.
_subgradients_of = lru_cache(maxsize=1)(Subgradients)


def at_kinks(findings: list[Finding], oracle: Oracle, seen: Observation) -> list[Finding]:
    wrong = {e.fact: e for e in (each.mismatch for each in findings) if e}
    unlike = {fact for fact, each in wrong.items() if not each.is_comparable}
    aspects = dict.fromkeys(f.aspect for f in wrong if f.aspect in DERIVATIVES and f not in unlike)
    if not aspects:
        return findings
    answer, subgradients = oracle.with_spread(), _subgradients_of(oracle)
    facts = {f: np.asarray(e) for f, e in comparable_facts(answer, seen).items() if f not in unlike}
    rulings: dict[Fact, Ruling] = {}
    for aspect in aspects:
        rulings |= subgradients.rule_on({f: e for f, e in facts.items() if f.aspect is aspect})
    ruled = (
        _ruled(answer, seen, each.mismatch, rulings[each.mismatch.fact])
        if each.mismatch and each.mismatch.fact in rulings
        else each
        for each in findings
    )
    return [each for each in ruled if each]


def _ruled(answer: Answer, seen: Observation, wrong: Mismatch, ruling: Ruling) -> Finding | None:
    reached, invalid, meaningless = ruling
    choice = replace(wrong, exempt=wrong.exempt | meaningless)
    fault = replace(choice, exempt=choice.exempt | (reached & ~invalid))
    if (invalid & ~reached).any():
        return judge_mismatch(answer, seen, fault)
    if invalid.any():
        return wrong_fact(Verdict.FAIL, "KINK-10", fault, ", and no subgradient of its kink")
    # Only a first gradient has a convention. For a second, or for a tangent, any side is as good.
    has_convention = choice.wrong.any() and wrong.fact.aspect in FIRST_ORDER
    has_convention &= not answer.has_rounded_tie
    return wrong_fact(Verdict.DIFFERS, "OP-5", choice) if has_convention else None
