"""Judges each element of an elementwise result by its own tolerance (OP-1, OP-7)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradreport.results import Verdict
from gradspec.judge.blame import rule_of_fact
from gradspec.judge.elements import own_rounding
from gradspec.judge.facts import comparable_facts
from gradspec.judge.programs import Judgement
from gradspec.judge.tolerance import MARGIN
from gradspec.judge.wording import wrong_fact
from gradspec.model.answer import Answer
from gradspec.model.arrays import Array, gaps, wide
from gradspec.model.facts import Fact
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.observation import Observation
from gradspec.oracle.answers import Oracle

# The spec states it. In a few runs, the moves of some element among many cancel by chance.
_NOISY_RUNS = 16


def by_element(judgement: Judgement, oracle: Oracle, seen: Observation) -> Judgement:
    findings, unjudged, answer = list(judgement.findings), list(judgement.unjudged), oracle.answer
    for fact in judgement.doubted:
        actual = np.asarray(comparable_facts(answer, seen)[fact])
        # What only differs beside the large elements may yet be far off for its own size.
        failed = (each.mismatch for each in findings if each.verdict is Verdict.FAIL)
        told = [each.wrong for each in failed if each and each.fact == fact]
        exempt = np.any([answer.undefined(fact), *told], 0)
        close = Mismatch(fact, answer.facts[fact], actual, own_rounding(answer, fact), exempt)
        lost = _widened(close, oracle, is_least=True)
        is_blind = close.wrong & ~lost.wrong & (lost.tolerance >= close.sizes)
        if lost.wrong.any():
            beyond = _widened(lost, oracle, is_least=False)
            findings += _findings(lost, beyond, oracle, seen)
            is_blind |= lost.wrong & ~beyond.wrong & (beyond.tolerance >= close.sizes)
        if fact in unjudged and not is_blind.any():
            unjudged.remove(fact)
    return Judgement(findings, unjudged)


def _widened(mismatch: Mismatch, oracle: Oracle, *, is_least: bool) -> Mismatch:
    """By as many noisy runs as it takes."""
    widened, moves = mismatch, np.zeros(np.shape(mismatch.expected))
    for number in range(_NOISY_RUNS):
        if not widened.wrong.any():
            break
        moves = np.maximum(moves, _moves(mismatch.fact, oracle, number, is_least=is_least))
        with np.errstate(over="ignore"):
            widened = replace(mismatch, tolerance=np.asarray(mismatch.tolerance + MARGIN * moves))
    return widened


@np.errstate(over="ignore")
def bounds_for_a_framework(oracle: Oracle, fact: Fact) -> tuple[Array, Array]:
    """For each element: the largest gap that passes, and the largest that only differs."""
    answer = oracle.answer
    least, usual = (
        MARGIN * np.max([_moves(fact, oracle, n, is_least=each) for n in range(_NOISY_RUNS)], 0)
        for each in (True, False)
    )
    sizes = np.nan_to_num(np.abs(wide(answer.facts[fact])), posinf=0)
    close = own_rounding(answer, fact) + least
    return close, close + usual + _of_other_formulas(answer, sizes)


def _of_other_formulas(answer: Answer, sizes: Array) -> Array:
    """They may be accurate only beside a number of ordinary size."""
    return np.asarray(64 * MARGIN * answer.precision.eps * np.maximum(sizes, 1))


def _moves(fact: Fact, oracle: Oracle, number: int, *, is_least: bool) -> Array:
    expected = oracle.answer.facts[fact]
    noisy = oracle.first_order_with(number, is_least=is_least).facts.get(fact)
    return np.full(expected.shape, np.inf) if noisy is None else gaps(expected, noisy)


def _findings(
    lost: Mismatch, beyond: Mismatch, oracle: Oracle, seen: Observation
) -> Iterator[Finding]:
    """What the usual formula loses too only differs."""
    answer = oracle.answer
    if seen.translation or seen.is_on_device or answer.has_arbitrary_values:
        ordinary = _of_other_formulas(answer, lost.sizes)
        beyond = replace(beyond, tolerance=np.asarray(beyond.tolerance + ordinary))
    if beyond.wrong.any():
        yield wrong_fact(Verdict.FAIL, rule_of_fact(answer, lost.fact), beyond)
    if (rest := replace(lost, exempt=lost.exempt | beyond.wrong)).wrong.any():
        yield wrong_fact(Verdict.DIFFERS, "OP-7", rest, " in an element that has lost its digits")
