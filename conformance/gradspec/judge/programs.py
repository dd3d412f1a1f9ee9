"""Compares what a backend did with a program's answer, and names the rule that it broke."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gradreport.results import Verdict
from gradspec.judge.blame import rule_of_fact
from gradspec.judge.changed_state import changed_state
from gradspec.judge.elements import doubted
from gradspec.judge.facts import comparable_facts, missing_facts
from gradspec.judge.last_digits import loses_last_digits
from gradspec.judge.refusals import judge_errors
from gradspec.judge.tolerance import Match, compare, mismatch
from gradspec.judge.wording import wrong_fact
from gradspec.model.answer import Answer
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.observation import ErrorKind, Observation, PythonSource, Raised, Translation

_ORDER = list(Aspect)


class Judgement(NamedTuple):
    findings: list[Finding]
    # The facts whose tolerance is too wide to tell them from zero.
    unjudged: list[Fact]
    # Those in which a small element may be wrong, unseen beside the large ones.
    doubted: Sequence[Fact] = ()

    @property
    def is_pass(self) -> bool:
        return not (self.findings or self.unjudged or self.doubted)


def judge(answer: Answer, seen: Observation) -> Judgement:
    """Everything that is unlike the answer. Triage may yet find an excuse for it."""
    findings, unjudged, wrong = changed_state(seen), [], []
    if seen.raised and seen.raised.error_kind is ErrorKind.MISTAKE:
        return Judgement([*findings, _mistake(seen.raised, seen.translation)], [])
    facts = comparable_facts(answer, seen)
    for fact, actual in facts.items():
        match = compare(answer, fact, actual)
        if match is Match.UNJUDGED:
            unjudged.append(fact)
        elif match is Match.WRONG and (found := mismatch(answer, fact, actual)):
            wrong.append(found)
    wrong.sort(key=lambda each: _ORDER.index(each.fact.aspect))
    findings += [judge_mismatch(answer, seen, each) for each in wrong]
    if about_errors := judge_errors(answer, seen):
        findings.append(about_errors)
    for fact in missing_facts(answer, seen):
        message, rule = f"nothing shows {fact}", rule_of_fact(answer, fact)
        findings.append(Finding(Verdict.FAIL, rule, Symptom.MISSING_FACT, message))
    return Judgement(findings, unjudged, doubted(answer, facts, unjudged))


def judge_mismatch(answer: Answer, seen: Observation, wrong: Mismatch) -> Finding:
    aspect, rule = wrong.fact.aspect, rule_of_fact(answer, wrong.fact)
    is_foreign = bool(seen.translation)
    if loses_last_digits(answer, wrong, is_foreign=is_foreign, is_on_device=seen.is_on_device):
        return wrong_fact(Verdict.DIFFERS, rule, wrong, " in its last digits")
    if aspect is Aspect.VERSION_ROSE and wrong.actual is True:  # It can only cost an error.
        return wrong_fact(Verdict.DIFFERS, "VIEW-2", wrong)
    # Under a transform, the gradients show whether anything is lost with the flag.
    is_harmless = aspect is Aspect.REQUIRES_GRAD and seen.is_transformed
    return wrong_fact(Verdict.DIFFERS if is_harmless else Verdict.FAIL, rule, wrong)


def _mistake(raised: Raised, translation: Translation | None) -> Finding:
    message, step = f"the adapter has a mistake: {raised}", raised.stage.step
    if isinstance(translation, PythonSource):
        where = raised.stage if step is None else f"`{translation.steps[step]}`"
        message = f"the adapter has a mistake: {where} gives {raised}"
    return Finding(Verdict.ERROR, None, Symptom.UNEXPECTED_ERROR, message)
