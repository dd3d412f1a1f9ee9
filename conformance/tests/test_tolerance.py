"""A tensor that noise moves far is not judged. That must not befall ordinary values."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from corruptions import observed
from written import case_of, parse

import gradspec
import refgrad
from gradreport.results import Verdict
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.model.arrays import wide
from gradspec.model.facts import Aspect, Fact
from gradspec.model.observation import Observation
from gradspec.oracle.answers import Oracle
from gradspec.oracle.noise import Noise
from gradspec.triage.assess import assess
from gradspec.triage.findings import judge_in_full
from refgrad.registry import OPERATORS


@pytest.mark.parametrize("op", OPERATORS)
def test_ordinary_values_are_judged_to_nine_digits(cases, op):
    plain = "dtype=complex128" if DESCRIPTIONS[op].needs_complex else "plain"
    for case in cases(f"ops/{op}/*/{plain}")[:3]:
        oracle = Oracle(case.subject)
        if oracle.answer.precision.eps > 1e-15:
            continue
        for fact, values in oracle.answer.facts.items():
            if isinstance(values, np.ndarray):
                scale = np.abs(wide(values)).max(initial=1, where=np.isfinite(values))
                assert oracle.with_spread().spread(fact) < 1e-9 * scale, (case.id, str(fact))


@pytest.mark.parametrize(
    ("arbitrary", "error", "verdict"),
    [(False, 1e-13, Verdict.FAIL), (True, 1e-13, Verdict.DIFFERS), (True, 1e-11, Verdict.FAIL)],
)
def test_lost_digits_differ_only_where_values_are_arbitrary(cases, arbitrary, error, verdict):
    (case,) = cases("ops/exp/t2x3/plain")
    oracle = Oracle(replace(case.subject, has_arbitrary_values=arbitrary))
    fact = Fact(Aspect.GRADIENT, "x")
    facts = oracle.answer.facts | {fact: oracle.answer.facts[fact] * (1 + error)}
    finding, *_ = judge_in_full(oracle, Observation(facts)).findings
    assert finding.verdict is verdict


@pytest.mark.parametrize("shape", [(3, 4), (5, 6), (7, 3)])
def test_the_rounding_of_a_saved_mean_is_no_fault(shape):
    def normalise(row):
        rows = row.expand(shape)
        layer = torch.nn.functional.layer_norm(rows.t(), shape[:1])
        return layer, torch.nn.functional.batch_norm(rows, None, None, training=True)

    row = torch.linspace(-1.9, 2.3, shape[1], dtype=torch.float64, requires_grad=True)
    # The gradient is all but zero, and rounding is all that there is to see.
    with pytest.raises(gradspec.UsageError, match="rounding alone can move every gradient"):
        gradspec.check(normalise, row, strict=True)


def result_with(case, fact, change):
    right = observed(case)
    facts = right.observation.facts | {fact: change(right.observation.facts[fact])}
    return assess(case, replace(right.observation, facts=facts), right.backend, 1).result


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (np.copy, Verdict.PASS),
        (np.zeros_like, Verdict.UNJUDGED),
        (np.negative, Verdict.UNJUDGED),
        (lambda values: values + 1e6, Verdict.FAIL),
    ],
)
def test_a_bound_that_would_accept_zero_earns_no_pass(change, verdict):
    steps = parse("result = (x + 1e15) - 1e15").steps
    case = case_of("cancelled", steps, {"x": np.array([0.7, 1.3])}, {})
    result = result_with(case, Fact(Aspect.VALUE, "result"), change)
    assert result.verdict is verdict
    assert bool(result.unjudged) == (verdict is Verdict.UNJUDGED)


def test_a_noisy_run_out_of_memory_widens_no_bound(cases, monkeypatch):
    def out_of_memory(self, operator, args):
        raise MemoryError

    monkeypatch.setattr(Noise, "run", out_of_memory)
    result = result_with(*cases("ops/exp/t2x3/plain"), Fact(Aspect.GRADIENT, "x"), np.negative)
    assert result.verdict is Verdict.ERROR and "MemoryError" in result.message


@pytest.mark.parametrize("case_id", ["ops/exp/t2x3/plain", "ops/exp/t2x3/form=inplace"])
def test_an_observation_without_facts_fails(cases, case_id):
    right = observed(*cases(case_id))
    assert assess(right.case, Observation(), right.backend, 1).result.verdict is Verdict.FAIL


@pytest.mark.parametrize(("factor", "is_listed"), [(1.5, False), (-1, True)])
def test_last_digits_that_hide_a_whole_element_leave_it_unjudged(factor, is_listed):
    constant = {"w": np.array([1, 4e-14])}
    case = case_of("small", parse("result = x * w").steps, {"x": np.ones(2)}, constant)
    case = replace(case, subject=replace(case.subject, has_arbitrary_values=True))
    result = result_with(case, Fact(Aspect.GRADIENT, "x"), lambda values: values * [1, factor])
    assert (result.verdict, bool(result.unjudged)) == (Verdict.DIFFERS, is_listed)


def test_the_references_own_error_takes_no_part_of_the_bound_of_lstsq():
    """LAPACK's pseudo-inverse of this matrix is off by about 60 roundings."""
    matrix = [[2.2, -0.9, 0.8], [-0.6, 3.6, 0.3], [0.8, 0.8, 3.4]]
    A = refgrad.tensor(matrix, dtype=refgrad.float64)
    solution = refgrad.linalg.lstsq(A, A).solution.array
    assert np.abs(solution - np.eye(3)).max() <= 4 * np.finfo(float).eps


@pytest.mark.parametrize(("error", "verdict"), [(1e-14, Verdict.PASS), (1e-12, Verdict.FAIL)])
def test_lstsq_may_be_off_by_where_an_svd_stops_and_no_further(cases, error, verdict):
    (case,) = cases("ops/linalg.lstsq/invertible13x9,t13x3,driver=gelsd/plain")
    fact = Fact(Aspect.VALUE, "solution")
    assert result_with(case, fact, lambda values: values * (1 + error)).verdict is verdict
