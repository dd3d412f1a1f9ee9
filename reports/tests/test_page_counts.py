from dataclasses import replace
from pathlib import Path

import pytest

from gradreport.comparison import Comparison
from gradreport.page import page
from gradreport.page.counts import table_of
from gradreport.page.data import data_of
from gradreport.page.faults import fault_of
from gradreport.page.spec import RuleText, Spec
from gradreport.results import Abilities, Backend, CaseResult, Failure, Harm, Verdict

SPEC = Spec(rules={"FWD-1": RuleText("", "Forward", "jvp", "")}, plain_modes={"forward": "jvp"})


def counts_of(results):
    return table_of(Comparison.of({Path(): results}).columns[0], SPEC).counts


@pytest.mark.parametrize(
    "case_id, place",
    [
        ("ops/sum/t3,dtype=float32/plain", ("ops/sum", "vjp", "float64")),
        ("ops/sum/t3,dtype=float32/x=strided,dtype=bool/mode=vmap", ("ops/sum", "vmap", "bool")),
        ("ops/add/t3,t3/invalid=x-dtype", ("ops/add", "vjp", "float64")),
        ("ops/add/t3,t3/dtype=mixed-int/mode=jvp/after-earlier-cases", ("ops/add", "jvp", "mixed")),
        ("ops/add/t3,t3/dtype=mixed-half-kinds", ("ops/add", "vjp", "mixed")),
        ("ops/to/t9,float16/values=wide,dtype=to-float16", ("ops/to", "vjp", "float16")),
        ("programs/complex/many-writes/7", ("programs/complex", "vjp", "complex128")),
        ("programs/search/1/0/2/mode=third", ("programs/search", "third", "unstated")),
        ("rules/FWD-1/an-example", ("rules/FWD-1", "jvp", "unstated")),
    ],
)
def test_an_id_says_where_its_case_is_counted(results_of, case_id, place):
    assert [each for each, _ in counts_of(results_of({case_id: "pass"}))] == [place]


def test_a_case_is_counted_in_the_mode_and_the_dtype_in_which_it_ran(results_of):
    backend = Backend("forward", "1", "cpu", abilities=Abilities(["float32"], 1, rules=False))
    ((place, _),) = counts_of(results_of("pass", backend=backend))
    assert (place.mode, place.dtype) == ("jvp", "float32")


def test_endless_reasons_are_folded_and_no_case_is_lost(results_of):
    results = results_of(*["unsupported"] * 1000, "pass")
    for number, case in enumerate(results.cases):
        case.message = f"no kernel for shape {max(number, 99)}"
    reasons = {outcome.reason: count for (_, outcome), count in counts_of(results).items()}
    assert len(reasons) < 10 and sum(reasons.values()) == 1001
    assert reasons["no kernel for shape 99"] == 100


@pytest.mark.parametrize(
    "verdict, harm, errors, fault",
    [
        ("fail", Harm.WRONG, ["gradient", "second_gradient"], "wrong gradient"),
        ("known", Harm.WRONG, ["tangent.missing"], "wrong gradient"),
        ("fail", Harm.WRONG, ["value.dtype", "gradient"], "wrong gradient"),
        ("fail", Harm.WRONG, [], "wrong gradient"),
        ("fail", Harm.WRONG, ["value", "gradient"], "wrong value"),
        ("fail", Harm.WRONG, ["gradient_tangent"], "wrong higher derivative"),
        ("fail", Harm.WRONG, ["requires_grad"], "other wrong result"),
        ("fail", Harm.OTHER_DTYPE, ["gradient.dtype"], "wrong dtype"),
        ("fail", Harm.RAISES, ["error_in_backward"], "needless error"),
        ("differs", Harm.CONVENTION, ["gradient"], "other convention"),
        ("known", Harm.CONVENTION, ["gradient"], "other convention"),
        ("error", None, [], None),
    ],
)
def test_a_case_has_the_first_fault_that_shows_in_it(verdict, harm, errors, fault):
    case = CaseResult("ops/abs/0", Verdict(verdict), [], "OP-3", harm=harm)
    assert fault_of(replace(case, errors=dict.fromkeys(errors, 1))) == fault


@pytest.mark.parametrize(
    "case_id, ops, blame",
    [
        ("ops/abs/0", ["abs", "mul"], ("abs", "ops/abs", None)),
        ("programs/mul_/0", ["abs", "clone"], ("abs", "ops/abs", None)),
        ("programs/mul_/0", ["abs", "mul"], ("abs", "ops/abs", True)),
        ("programs/mul_/0", None, ("abs", "ops/abs", True)),
        ("programs/mul_/0", ["mul", "narrow"], ("mul, narrow", None, None)),
    ],
)
def test_a_culprit_is_a_fact_a_guess_or_cleared_by_the_script(results_of, case_id, ops, blame):
    failure = Failure(Verdict.FAIL, None, "abs", 1, case_id, "wrong", None, None, None, ops=ops)
    results = results_of({case_id: "fail", "ops/abs/1": "pass"}, failures=[failure])
    results.cases[0].failure = 0
    (shown,) = data_of(Comparison.of({Path(): results}), SPEC)["runs"][0]["failures"]
    assert tuple(map(shown.get, ("cause", "culprit", "isGuess"))) == blame


def test_the_page_does_not_grow_with_the_cases_that_pass(results_of):
    def size(cases_in_a_row):
        ids = (f"ops/op{row}/{each}" for row in range(300) for each in range(cases_in_a_row))
        return len(page(Comparison.of({Path(): results_of(dict.fromkeys(ids, "pass"))}), SPEC))

    assert size(100) < 1.05 * size(1)
