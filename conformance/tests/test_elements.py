"""In a formula of each element alone, a large element hides no small one."""

from dataclasses import replace

import numpy as np
import pytest

from gradreport.editions import edition_of
from gradreport.results import Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.judge.wording import wrong_fact
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.oracle.answers import Oracle
from gradspec.oracle.finite_differences import Confirmation, confirm
from gradspec.triage.assess import assess
from refgrad.registry import OPERATORS

TORCH = PyTorch("torch", "cpu")
RESULT, BY_X = Fact(Aspect.VALUE, "result"), Fact(Aspect.GRADIENT, "x")


def assessed(case, change=lambda facts: {}, **options):
    seen = TORCH.observe(case.subject)
    seen = replace(seen, facts=seen.facts | change(seen.facts))
    return assess(case, seen, TORCH.backend, 1, **options)


def with_smallest_scaled(fact, factor):
    def change(facts):
        values = facts[fact].copy()
        values[np.where(np.abs(values) > 1e-30, np.abs(values), np.inf).argmin()] *= factor
        return {fact: values}

    return change


@pytest.mark.parametrize("fact", [RESULT, BY_X], ids=["value", "gradient"])
@pytest.mark.parametrize("kind", ["wide", "extreme,dtype=float32"])
@pytest.mark.parametrize("factor", [0, -1, 1.001])
def test_the_smallest_element_is_judged(cases, fact, kind, factor):
    (case,) = cases(f"ops/log1p/t199/values={kind}")
    assert assessed(case).result.verdict is Verdict.PASS
    found = assessed(case, with_smallest_scaled(fact, factor))
    assert found.result.verdict is Verdict.FAIL
    exec(found.evidence.script, {"__name__": "__main__"})  # PyTorch itself is right.


def test_what_the_usual_formula_loses_only_differs_and_is_known_of_pytorch(cases):
    (case,) = cases("ops/sigmoid/t199/values=wide")
    unexcused = assessed(case, excuse=lambda _: None)
    assert (unexcused.result.verdict, unexcused.result.rule) == (Verdict.DIFFERS, "OP-7")
    with pytest.raises(AssertionError):
        exec(unexcused.evidence.script, {"__name__": "__main__"})
    assert assessed(case).result.verdict is Verdict.KNOWN


def test_the_tail_in_which_the_usual_formula_is_accurate_must_be_right(cases):
    (case,) = cases("ops/sigmoid/t199/values=wide")
    is_far = case.subject.buffers["x"] < -60
    found = assessed(case, lambda facts: {BY_X: np.where(is_far, 0, facts[BY_X])})
    assert found.result.verdict is Verdict.FAIL


def test_finite_differences_check_each_element_of_a_wide_range(cases, monkeypatch):
    (case,) = cases("ops/log1p/t199/values=wide")
    assert confirm(Oracle(case.subject))[0] is Confirmation.CONFIRMED
    wrong = {"input": lambda grad, ctx: grad / (ctx.input.clamp(max=1000) + 1)}
    monkeypatch.setattr(OPERATORS["log1p"].operator, "derivatives", wrong)
    assert confirm(Oracle(case.subject))[0] is Confirmation.CONTRADICTED


def test_check_does_not_pass_a_gradient_that_a_saturated_sigmoid_loses(shell):
    (shell.folder / "model.py").write_text(
        "import math, torch\n"
        "inputs = (torch.tensor(45.0, dtype=torch.float64, requires_grad=True),)\n"
        "def program(x):\n    return x.sigmoid() * math.exp(45)\n"
    )
    run = shell.gradspec("check", "model.py")
    assert run.returncode == 2 and "rounding alone can move every gradient" in run.stderr


@pytest.mark.parametrize(
    "glob",
    [
        "ops/exp/*values=wide",
        "ops/exp/*size=large",
        "ops/clamp/*options=reordered,form=inplace",
        "ops/mm/*invalid=near-*",
        "ops/sum/*invalid=empty-*",
        "ops/sum/*invalid=0d-*",
    ],
)
def test_the_further_cases_of_an_old_operator_are_of_the_second_edition(cases, glob):
    assert {edition_of(each.id) for each in cases(glob)} == {2}
    assert edition_of("ops/exp/t2x3/values=large") == 1


def test_two_options_come_in_each_order_and_every_form(cases):
    found = cases("ops/hardtanh/*options=reordered*")
    orders = {
        (
            np.sign(step.kwargs["min_val"] - step.kwargs["max_val"]),
            step.form,
            "inplace" in step.kwargs,
        )
        for step in (each.subject.body[-1] for each in found)
    }
    assert len(orders) == 3 * 3


def test_the_gradient_beside_an_impossible_alignment_is_judged(cases):
    (case,) = cases("ops/ctc_loss/t5x2x3,i2x2,(5,1),(2,2),2,zero_infinity=True/plain")
    spoiled = assessed(case, lambda facts: {BY_X: np.where(facts[BY_X], facts[BY_X], np.nan)})
    assert (assessed(case).result.verdict, spoiled.result.verdict) == (Verdict.KNOWN, Verdict.FAIL)


def test_a_singular_matrix_must_be_refused_only_by_an_operator_that_checks_it(cases):
    refusing = {case.id.split("/")[1] for case in cases("ops/[cl]*/invalid=other-last-matrix-zero")}
    assert {"linalg.inv", "linalg.cholesky", "linalg.solve"} <= refusing
    assert refusing.isdisjoint(["linalg.lu", "linalg.solve_triangular", "cholesky_solve"])


def test_special_values_meet_in_every_pair(cases):
    (case,) = cases("ops/hypot/t199,t199/values=special,dtype=float32")
    x, y = (list(map(repr, each.tolist())) for each in case.subject.buffers.values())
    assert {"nan", "inf", "-inf", "0.0", "-0.0", "1.0"} < set(x)
    assert len(set(zip(x, y, strict=True))) == len(set(x)) ** 2


def test_a_nan_is_worded_after_a_call_that_left_an_error_number_behind():
    nan, one = np.array(np.nan, np.float32), np.array(1, np.float32)
    mismatch = Mismatch(Fact(Aspect.VALUE, "result"), nan, one, 0.0)
    with np.errstate(over="ignore"):
        np.array(1e300) ** np.array(2.5)  # CPython's `abs` of a complex NaN then raises.
    assert wrong_fact(Verdict.FAIL, "OP-1", mismatch).expected == "nan"
