"""Where another framework's answer only differs, and where the same change is a fault."""

import numpy as np
import pytest

from gradreport.results import Verdict
from gradspec.judge.tolerance import tolerance
from gradspec.model.facts import Aspect, Fact
from gradspec.model.observation import Observation, Translation
from gradspec.oracle.answers import Oracle
from gradspec.triage.findings import judge_in_full

TRANSLATED = Translation(passes=[], results={})
RESULT, INDICES = Fact(Aspect.VALUE, "result"), Fact(Aspect.VALUE, "indices")
GRADIENT = Fact(Aspect.GRADIENT, "x")
SKEW = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]])


def narrowed(values):
    return values.astype(np.float32)


def other_indices(indices):
    return (3 - indices).astype(np.int32)


def at_poles(change):
    return lambda values: np.where(np.isinf(values), change(values), values)


@pytest.mark.parametrize(
    "case_id, fact, change, verdict",
    [
        ("ops/max/t2x3x4,dim=-1/plain", INDICES, np.int32, Verdict.DIFFERS),
        ("ops/max/t2x3x4,dim=-1/plain", INDICES, other_indices, Verdict.FAIL),
        ("ops/max/t2x3x4,dim=-1/values=nan", INDICES, other_indices, Verdict.FAIL),
        ("ops/relu/t2x3/values=nan", RESULT, np.nan_to_num, Verdict.DIFFERS),
        ("ops/relu/t2x3/values=nan", RESULT, narrowed, Verdict.FAIL),
        ("ops/relu/t2x3/values=infinite", RESULT, lambda each: each * np.nan, Verdict.FAIL),
        ("ops/add/t2x3,t2x3/dtype=mixed", RESULT, narrowed, Verdict.DIFFERS),
        ("ops/add/t2x3,t2x3/plain", RESULT, narrowed, Verdict.FAIL),
        ("ops/rsqrt/t2x3/values=minus-zero", GRADIENT, at_poles(np.negative), Verdict.DIFFERS),
        ("ops/rsqrt/t2x3/values=minus-zero", GRADIENT, at_poles(np.zeros_like), Verdict.FAIL),
        ("ops/rsqrt/t2x3/values=one-zero", GRADIENT, at_poles(np.negative), Verdict.FAIL),
        ("ops/logit/t2x3/values=minus-zero", GRADIENT, at_poles(np.negative), Verdict.DIFFERS),
        ("ops/logit/t2x3/values=one-zero", GRADIENT, at_poles(np.negative), Verdict.FAIL),
        ("ops/linalg.eigh/symmetric3x3/plain", GRADIENT, SKEW.__add__, Verdict.DIFFERS),
        ("ops/linalg.eigh/symmetric3x3/plain", GRADIENT, abs(SKEW).__add__, Verdict.FAIL),
    ],
)
def test_a_changed_fact(cases, case_id, fact, change, verdict):
    (case,) = cases(case_id)
    oracle = Oracle(case.subject)
    facts = oracle.answer.facts | {fact: change(oracle.answer.facts[fact])}
    (finding,) = judge_in_full(oracle, Observation(facts, translation=TRANSLATED)).findings
    assert finding.verdict is verdict
    (on_pytorch,) = judge_in_full(oracle, Observation(facts)).findings
    assert on_pytorch.verdict is Verdict.FAIL


@pytest.mark.parametrize(
    ("below", "result", "verdict"),
    [(1e-38, 0, Verdict.DIFFERS), (1e-38, 2, Verdict.FAIL), (1e-36, 0, Verdict.FAIL)],
)
def test_only_a_subnormal_input_may_count_as_zero(cases, below, result, verdict):
    (case,) = cases("ops/ceil/t199/values=subnormal,dtype=float32")
    oracle, (x,) = Oracle(case.subject), case.subject.buffers.values()
    values = np.where((x > 0) & (x < below), np.float32(result), oracle.answer.facts[RESULT])
    facts = oracle.answer.facts | {RESULT: values}
    (finding,) = judge_in_full(oracle, Observation(facts, translation=TRANSLATED)).findings
    assert finding.verdict is verdict
    assert judge_in_full(oracle, Observation(facts)).findings[0].verdict is Verdict.FAIL


def test_the_last_digits_of_a_large_element_excuse_no_small_one(cases):
    (case,) = cases("ops/square/t199/values=wide")
    answer = (oracle := Oracle(case.subject)).with_spread()
    verdicts = []
    for find in (np.argmax, np.argmin):
        values = answer.facts[RESULT].copy()
        values[find(values)] += 8 * tolerance(answer, RESULT)
        seen = Observation(answer.facts | {RESULT: values}, translation=TRANSLATED)
        verdicts.append(judge_in_full(oracle, seen).findings[0].verdict)
    assert verdicts == [Verdict.DIFFERS, Verdict.FAIL]
