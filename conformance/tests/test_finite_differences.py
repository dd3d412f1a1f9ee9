"""Finite differences reject a reference that is wrong."""

import pytest

from gradspec.judging.expectation import Expectation
from gradspec.judging.finite_differences import Witness, witness
from refgrad import views
from refgrad.formula import Formula
from refgrad.ops import elementwise


def witnesses(cases):
    return [witness(Expectation(case.subject)) for case in cases]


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
    assert witnesses(chosen) == [(Witness.CONFIRMED, None)]
    monkeypatch.setitem(elementwise.tanh.derivatives, "input", Formula(derivative))
    ((outcome, finding),) = witnesses(chosen)
    assert (outcome, finding.rule) == (Witness.CONTRADICTED, rule)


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
    assert {outcome for outcome, _ in witnesses(chosen)} == {Witness.CONFIRMED}
    monkeypatch.setattr(owner, name, wrong)
    assert Witness.CONTRADICTED in {outcome for outcome, _ in witnesses(chosen)}


def test_a_kink_is_not_called_confirmed(cases):
    assert witnesses(cases("ops/abs/t2x3/values=zeros")) == [(Witness.AT_KINK, None)]
