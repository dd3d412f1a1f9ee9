"""A tensor that noise moves far is in effect not judged. That must not befall ordinary values."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import gradspec
from gradreport.results import Verdict
from gradspec.judging.expectation import Expectation
from gradspec.judging.judge import judge_program
from gradspec.observation import Aspect, Fact, Observation
from refgrad.registry import OPERATORS


@pytest.mark.parametrize("op", OPERATORS)
def test_ordinary_values_are_judged_to_nine_digits(cases, op):
    for case in cases(f"ops/{op}/*/plain")[:3]:
        expectation = Expectation(case.subject)
        if expectation.precision.eps > 1e-15:
            continue
        for fact, values in expectation.facts.items():
            if isinstance(values, np.ndarray):
                scale = np.abs(values.astype(float)).max(initial=1, where=np.isfinite(values))
                assert expectation.spread(fact) < 1e-9 * scale, (case.id, str(fact))


@pytest.mark.parametrize(
    ("arbitrary", "error", "verdict"),
    [(False, 1e-13, Verdict.FAIL), (True, 1e-13, Verdict.DIFFERS), (True, 1e-11, Verdict.FAIL)],
)
def test_lost_digits_differ_only_where_values_are_arbitrary(cases, arbitrary, error, verdict):
    (case,) = cases("ops/exp/t2x3/plain")
    expectation = Expectation(replace(case.subject, has_arbitrary_values=arbitrary))
    fact = Fact(Aspect.GRADIENT, "x")
    (finding,) = judge_program(
        expectation, Observation({fact: expectation.facts[fact] * (1 + error)})
    )
    assert finding.verdict is verdict


@pytest.mark.parametrize("shape", [(3, 4), (5, 6), (7, 3)])
def test_the_rounding_of_a_saved_mean_is_no_fault(shape):
    def normalise(row):
        rows = row.expand(shape)
        layer = torch.nn.functional.layer_norm(rows.t(), shape[:1])
        return layer, torch.nn.functional.batch_norm(rows, None, None, training=True)

    row = torch.linspace(-1.9, 2.3, shape[1], dtype=torch.float64, requires_grad=True)
    gradspec.check(normalise, row, strict=True)
