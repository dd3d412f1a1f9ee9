"""Finite differences reject a reference that is wrong."""

from dataclasses import replace

import numpy as np
import pytest

from gradspec.cases.builder import build
from gradspec.judge.blame import rule_of_fact
from gradspec.model.facts import DERIVATIVES, Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.model.program import Form, Step
from gradspec.oracle.answers import Oracle
from gradspec.oracle.finite_differences import Confirmation, confirm
from gradspec.triage.assess import _second_opinion
from refgrad import views
from refgrad.ops import transcendental


def confirmations(cases):
    return [confirm(Oracle(case.subject)) for case in cases]


@pytest.mark.parametrize(
    ("derivative", "rule"),
    [
        (lambda grad, result: grad * (1 - result), "OP-3"),
        (lambda grad, result: grad * (1 - result * result) * 1.0001, "OP-3"),
        (lambda grad, result: grad * (1 - result * result).detach(), "OP-4"),
        (lambda grad, result: grad.detach() * (1 - result * result), "OP-4"),
    ],
    ids=["wrong", "slightly wrong", "constant slope", "constant cotangent"],
)
def test_a_wrong_derivative_is_rejected(cases, monkeypatch, derivative, rule):
    chosen = cases("ops/tanh/t2x3/plain")
    assert confirmations(chosen) == [(Confirmation.CONFIRMED, None)]
    monkeypatch.setitem(
        transcendental.tanh.derivatives, "input", lambda grad, ctx: derivative(grad, ctx.result)
    )
    ((outcome, wrong),) = confirmations(chosen)
    assert (outcome, rule_of_fact(Oracle(chosen[0].subject).answer, wrong.fact)) == (
        Confirmation.CONTRADICTED,
        rule,
    )


@pytest.mark.parametrize(
    ("owner", "name", "wrong"),
    [
        (views.Origin, "refresh", lambda self, view: None),
        (views.CopySlices, "apply", lambda self, grads, wanted: [
            grads[0] if edge == 0 else grads[0].take_flat(self.indices[1]) for edge in wanted
        ]),
    ],
    ids=["views never catch up", "overwritten elements keep their gradient"],
)  # fmt: skip
def test_wrong_bookkeeping_of_views_is_rejected(cases, monkeypatch, owner, name, wrong):
    chosen = cases("programs/mul_-number/row/*,history,*")
    assert {outcome for outcome, _ in confirmations(chosen)} == {Confirmation.CONFIRMED}
    monkeypatch.setattr(owner, name, wrong)
    assert Confirmation.CONTRADICTED in {outcome for outcome, _ in confirmations(chosen)}


def test_overwriting_a_huge_result_hides_no_slope(cases):
    chosen = cases("ops/addbmm/t2x2,t2x2x131,t2x131x2,alpha=-2/*values=huge,overwrite=result*")
    assert confirmations(chosen) == [(Confirmation.CONFIRMED, None)]


def test_a_kink_is_not_called_confirmed(cases):
    assert confirmations(cases("ops/abs/t2x3/values=zeros")) == [(Confirmation.AT_KINK, None)]


def test_the_gradient_at_a_masked_score_is_the_limit_that_differences_confirm(cases):
    endings = ("", ",overwrite=*", ",cotangent=*")
    for case in cases(*(f"ops/log_softmax/*values=masked{each}" for each in endings)):
        buffers = {name: np.maximum(each, -100) for name, each in case.subject.buffers.items()}
        masked, near = (
            Oracle(case.subject),
            Oracle(replace(case.subject, buffers=buffers)),
        )
        assert confirm(masked)[1] is None, case.id
        assert confirm(near) == (Confirmation.CONFIRMED, None), case.id
        for fact, gradient in masked.answer.facts.items():
            if fact.aspect in DERIVATIVES:
                judged = ~masked.answer.undefined(fact)
                np.testing.assert_allclose(
                    gradient[judged], near.answer.facts[fact][judged], atol=1e-12
                )


def test_the_slope_of_an_infinite_result_is_not_contradicted():
    def write(builder):
        x = builder.input("x", np.array([1.0, 2.0]), tracked=True)
        mask = builder.input("mask", np.array([0, -np.inf]), tracked=False)
        builder.do(Step("add", Form.FUNCTION, (x, mask), result="a"))
        return ["a"]

    assert confirm(Oracle(build("mask", write).subject)) == (Confirmation.INCONCLUSIVE, None)


def test_a_bend_within_one_step_is_confirmed_closer_in(cases):
    choices = "x=strided,y=strided,values=two-zeros,overwrite=y"
    (case,) = cases(f"ops/rms_norm/t1,(1),t1/{choices}")
    assert confirm(Oracle(case.subject))[0] is Confirmation.CONFIRMED


def test_only_a_bend_that_was_seen_keeps_a_second_difference_from_contradicting(cases):
    call = "triplet_margin_loss/t4x3,t4x3,t4x3,margin=5e-07,eps=1e-06"
    (tied,) = cases(f"ops/{call}/options=reordered,values=ties")
    assert confirm(Oracle(tied.subject))[0] is Confirmation.INCONCLUSIVE
    (smooth,) = cases(f"ops/{call}/options=reordered")
    oracle = Oracle(smooth.subject)
    oracle.with_spread().facts[Fact(Aspect.SECOND_GRADIENT, "x")] += 0.1
    assert confirm(oracle)[0] is Confirmation.CONTRADICTED


def test_terms_that_cancel_contradict_nothing(cases):
    (case,) = cases("ops/lerp/t199,t199,t199/same=xy,values=extreme")
    assert confirm(Oracle(case.subject))[0] is Confirmation.CONFIRMED


def test_a_report_shows_no_estimate_that_is_too_coarse_for_a_tiny_gradient(cases):
    program = cases("ops/asinh/t/plain")[0].subject
    oracle = Oracle(replace(program, buffers={"x": np.array(1e20)}))
    fact = Fact(Aspect.GRADIENT, "x")
    zero = np.zeros(())
    wrong = Mismatch(fact, oracle.answer.facts[fact], zero, zero, np.zeros((), bool))
    assert _second_opinion(oracle, wrong) == "they agree with the expected value"
