"""All that is wrong with an outcome, after the excuses that need more runs of the reference."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradreport.results import Backend, Harm, Verdict
from gradspec.backends import Outcome, registration
from gradspec.judge.blame import rule_of_fact
from gradspec.judge.facts import comparable_facts
from gradspec.judge.last_digits import is_lost_in_last_digits
from gradspec.judge.programs import Judgement, judge
from gradspec.judge.tolerance import may_yet_be_close
from gradspec.judge.wording import absence, wrong_fact
from gradspec.model.answer import Answer
from gradspec.model.arrays import gaps
from gradspec.model.facts import SECOND_ORDER, Aspect, Fact
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.observation import Crash, Observation, Unsupported
from gradspec.oracle.answers import Oracle
from gradspec.oracle.finite_differences import Confirmation, confirm
from gradspec.oracle.replay import Replay
from gradspec.triage.elements import by_element
from gradspec.triage.frameworks.conventions import reconsidered
from gradspec.triage.frameworks.subnormals import flushed_to_zero
from gradspec.triage.kinks import at_kinks
from gradspec.triage.known.entry import Excuse
from refgrad.differences import ACCURACY

# Times the tolerance after one noisy run.
_BEYOND_NOISE = 1e6


class Examination(NamedTuple):
    # The most telling first.
    findings: list[Finding]
    unjudged: list[Fact]
    # For the reference: what finite differences say.
    confirmation: Confirmation | None = None


def examine(
    oracle: Oracle, outcome: Outcome, backend: Backend, excuse: Excuse | None = None
) -> Examination:
    if isinstance(outcome, Crash | Unsupported):
        found = Judgement([absence(outcome)], [])
    else:
        assert isinstance(outcome, Observation)
        found = judge_in_full(oracle, outcome, excuse)
    if not registration(backend.name).is_reference:
        return Examination(found.findings, found.unjudged)
    confirmation, wrong = confirm(oracle)
    if wrong:
        rule, source = rule_of_fact(oracle.answer, wrong.fact), ", by finite differences"
        found.findings.insert(0, wrong_fact(Verdict.FAIL, rule, wrong, source))
    return Examination(found.findings, found.unjudged, confirmation)


def judge_in_full(oracle: Oracle, seen: Observation, excuse: Excuse | None = None) -> Judgement:
    """`excuse` only saves noisy runs, where it covers gaps that no further run would."""
    judgement = judge(oracle.answer, seen)
    unsettled = [e.mismatch.fact for e in judgement.findings if e.mismatch] + judgement.unjudged
    noisier = oracle.noisier(
        skips_second_order=all(e.aspect not in SECOND_ORDER for e in unsettled)
    )
    while _depends_on_noise(judgement, oracle.answer, seen) and (answer := next(noisier, None)):
        judgement = judge(answer, seen)
        if excuse and _is_beyond_noise(judgement) and all(map(excuse, judgement.findings)):
            break
    findings = judgement.findings
    if oracle.answer.has_kink:
        findings = at_kinks(findings, oracle, seen)
    findings = [e for e in findings if not (e.mismatch and _is_true_tangent(oracle, e.mismatch))]
    findings, unjudged = by_element(judgement._replace(findings=findings), oracle, seen)[:2]
    if seen.translation:
        findings = reconsidered(findings, oracle, seen, _findings_in_full)
        findings = flushed_to_zero(findings, oracle, seen, _findings_in_full)
    findings = _worst_first(findings)
    lost = [e for e in findings if is_lost_in_last_digits(oracle.answer, e, seen)]
    return Judgement(findings, unjudged + [e.mismatch.fact for e in lost if e.mismatch])


def _depends_on_noise(judgement: Judgement, answer: Answer, seen: Observation) -> bool:
    if any(each.mismatch and each.mismatch.is_comparable for each in judgement.findings):
        return True
    facts = comparable_facts(answer, seen)
    return any(may_yet_be_close(answer, e, np.asarray(facts[e])) for e in judgement.unjudged)


def _findings_in_full(oracle: Oracle, seen: Observation) -> list[Finding]:
    return judge_in_full(oracle, seen).findings


def _worst_first(findings: list[Finding]) -> list[Finding]:
    """A wrong dtype comes after wrong numbers, but before the digits that it has cost."""
    of_dtype = [e.mismatch for e in findings if e.mismatch and e.harm is Harm.OTHER_DTYPE]
    eps = max((each.coarsest_eps for each in of_dtype), default=0)

    def rank(finding: Finding) -> tuple[bool, bool, bool]:
        wrong = finding.mismatch
        is_its_doing = bool(eps and wrong and wrong.is_comparable and wrong.is_within(eps))
        return finding.verdict is not Verdict.FAIL, is_its_doing, finding.harm is Harm.OTHER_DTYPE

    return sorted(findings, key=rank)


def _is_beyond_noise(judgement: Judgement) -> bool:
    wrong = (each.mismatch for each in judgement.findings if each.mismatch)
    return not judgement.unjudged and all(
        replace(each, tolerance=_BEYOND_NOISE * each.tolerance).wrong.any() for each in wrong
    )


def _is_true_tangent(oracle: Oracle, wrong: Mismatch) -> bool:
    """Where the gradient is a surrogate, forward mode may give the derivative itself."""
    is_tangent = wrong.fact.aspect is Aspect.TANGENT
    if not (is_tangent and oracle.answer.has_surrogate and wrong.is_comparable):
        return False
    tangent = Replay(oracle.program).tangents()[wrong.fact.subject]
    tolerance = wrong.tolerance + ACCURACY[1] * np.abs(tangent).max(initial=0)
    return bool((gaps(tangent, wrong.actual)[wrong.wrong] <= tolerance).all())
