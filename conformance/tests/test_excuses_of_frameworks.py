"""Each excuse of a framework covers what it names, and anything worse still fails."""

from dataclasses import replace

import numpy as np
import pytest
from excused import CAPPED, CLAMPED, CLAMPING, KINDS, OUT_OF_RANGE, SETUP, excused, observed

from gradreport.results import Verdict
from gradspec import Difference, UsageError
from gradspec.model.arrays import gaps
from gradspec.model.facts import Aspect, Fact
from gradspec.model.observation import ErrorKind
from gradspec.oracle.answers import Oracle
from gradspec.triage.assess import assess
from gradspec.triage.findings import judge_in_full

CORRUPTIONS = {
    "nan": lambda each: each * np.nan,
    "zero": np.zeros_like,
    "sign": np.negative,
    "times 7": lambda each: each * 7,
}
RELU = "ops/relu/t2x3/plain"


def result_of(case, observation, backend):
    return assess(case, observation, backend, 10).result


def is_failure(oracle, observation):
    findings = judge_in_full(oracle, observation).findings
    return any(each.verdict is Verdict.FAIL for each in findings)


def corrupted(values, corrupt):
    """In all elements, and then in each alone. Only those that really change."""
    with np.errstate(invalid="ignore"):
        wrong = corrupt(values.astype(float))
        if values.dtype.kind != "f" and np.isnan(wrong).any():
            return
    changed = gaps(values, wrong) > 0
    alone = np.eye(values.size, dtype=bool).reshape(values.size, *values.shape)
    for where in (changed, *alone[:6]):
        if (where & changed).any():
            yield np.where(where, wrong, values).astype(values.dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_excused_differs(kind):
    result = result_of(*excused(kind))
    assert result.verdict is Verdict.DIFFERS and KINDS[kind].words in result.message


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_anything_worse_fails(kind, corruption):
    case, observation, _ = excused(kind)
    oracle, tried = Oracle(case.subject), 0
    for fact, values in observation.facts.items():
        for wrong in corrupted(values, CORRUPTIONS[corruption]):
            theirs = np.asarray(oracle.answer.facts.get(fact, np.inf))
            changed = gaps(values, wrong) > 0
            if "NaN" in KINDS[kind].words and not gaps(theirs, wrong)[changed].any():
                continue  # PyTorch's own answer is as good.
            worse = replace(observation, facts=observation.facts | {fact: wrong})
            assert is_failure(oracle, worse), (fact, values, wrong)
            tried += 1
    assert tried or kind == "tangent of a NaN"


def test_the_tangent_of_a_nan_is_no_arbitrary_number():
    case, observation, backend = excused("tangent of a NaN")
    observation.facts[Fact(Aspect.COTANGENT_GRADIENT, "result")] = np.array(7.0)
    assert result_of(case, observation, backend).verdict is Verdict.FAIL


@pytest.mark.parametrize(
    "case_id, op, spelling",
    [
        ("ops/exp/t2x3/values=nan", "exp", "{input}.exp().where({input} == {input}, 0)"),
        ("ops/relu/t2x3/values=nan", "relu", "{input}.relu().where({input} == {input}, 7)"),
        ("ops/relu/t2x3/values=nan", "relu", "{input}.relu() + 0 * {input}.sum()"),
        ("ops/sin/t2x3/values=infinite", "sin", "{input}.sin().where({input}.isfinite(), 0)"),
        ("ops/exp/t2x3/plain", "exp", "{input}.exp().float()"),
        ("ops/mul/t2x3,t2x3/dtype=mixed", "mul", "({input} * {other}).half()"),
        ("ops/mul/t2x3,t2x3/dtype=mixed", "mul", "({input} * {other}).long()"),
        ("ops/add/t2x3,t2x3/dtype=int64", "add", "({input} + {other}).double() + 0.25"),
        (OUT_OF_RANGE, "index_select", CLAMPING["index_select"]),
        (
            "ops/getitem.advanced/t3x4,(i2)/invalid=index-*",
            "getitem.advanced",
            "{input}[{index} % 3]",
        ),
    ],
)
def test_what_only_looks_like_an_excuse_fails(case_id, op, spelling):
    assert result_of(*observed(case_id, {op: spelling})).verdict is Verdict.FAIL


def test_a_result_in_another_dtype_has_its_gradients_judged():
    cut = "{input}.double().exp().detach() + 0 * {input}"
    result = result_of(*observed("ops/exp/t2x3/dtype=float32", {"exp": cut}))
    assert (result.verdict, result.message) == (Verdict.FAIL, "the gradient of x is wrong")


def test_a_declared_difference_excuses_no_error():
    result = result_of(*observed(RELU, {"relu": "{input}.view(5)"}, CAPPED))
    assert result.verdict is Verdict.FAIL


def test_a_wrong_answer_is_shown_beside_the_declared_one():
    evidence = assess(*observed(RELU, {"relu": "{input}.clamp(0, 0.75)"}, CAPPED), 10).evidence
    assert evidence.finding.mismatch.expected.max() == 1
    assert "even if it is capped" in evidence.finding.message


def test_without_a_formula_only_the_acceptance_of_a_call_is_excused():
    accepted = result_of(*observed(OUT_OF_RANGE, CLAMPING, replace(CLAMPED, gives=None)))
    assert (accepted.verdict, accepted.message) == (Verdict.DIFFERS, "by design, it clamps")
    capped = result_of(
        *observed(RELU, {"relu": "{input}.clamp(0, 1)"}, replace(CAPPED, gives=None))
    )
    assert capped.verdict is Verdict.FAIL and "needs `gives`" in capped.message


def test_a_formula_stands_for_the_form_in_place_too():
    operators = {"clone": "{input}.clone()", "abs_": "{input}.abs_().add_(1)"}
    shifted = Difference("abs", "it adds 1", gives="{input}.abs() + 1")
    result = result_of(*observed("ops/abs/t2x3/form=inplace", operators, shifted))
    assert (result.verdict, result.message) == (Verdict.DIFFERS, "by design, it adds 1")


@pytest.mark.parametrize("gives", ["{input}.rellu()", "{input}.view(5)", "y = {call}", "{call} +"])
def test_a_broken_formula_is_the_adapters_mistake(gives):
    difference = replace(CAPPED, gives=gives)
    result = result_of(*observed(RELU, {"relu": "{input}.clamp(0, 1)"}, difference))
    assert result.verdict is Verdict.ERROR and "the adapter has a mistake" in result.message


def test_a_formula_with_an_unknown_argument_is_refused_at_the_start():
    with pytest.raises(UsageError, match="`gives, for relu` has no argument 'x'"):
        observed(RELU, {}, replace(CAPPED, gives="{x}"))


ENGINE = """\
import operator, types
def inner(x):
    return x.missing
class Lazy:
    def __getattr__(self, name):
        return object().missing
"""


@pytest.mark.parametrize(
    "spelling, error_kind",
    [
        ("engine.inner({input})", ErrorKind.ORDINARY),
        ("engine.Lazy().relu({input})", ErrorKind.ORDINARY),
        ("engine.operator.attrgetter('missing')({input})", ErrorKind.ORDINARY),
        ("engine.outer({input})", ErrorKind.MISTAKE),
    ],
)
def test_an_attribute_error_inside_the_framework_is_no_lack(
    tmp_path, monkeypatch, spelling, error_kind
):
    (tmp_path / "slipping_engine.py").write_text(ENGINE)
    monkeypatch.syspath_prepend(tmp_path)
    setup = f"import slipping_engine as engine\n{SETUP}"
    seen = observed(RELU, {"relu": spelling}, setup=setup, lacks="Error", refuses="Error")
    assert seen.observation.raised.error_kind is error_kind


@pytest.mark.parametrize(
    ("place", "verdict"), [("{index} % 4", Verdict.DIFFERS), ("{index}.clamp(min=0)", Verdict.FAIL)]
)
@pytest.mark.parametrize(
    ("case_id", "op", "spelling"),
    [
        ("ops/index_select/t3x4,-1,i3", "index_select", "{input}.index_select({dim}, PLACE)"),
        (
            "ops/scatter_add/t3x4,-1,i3x3,t3x3",
            "scatter_add",
            "{input}.scatter_add({dim}, PLACE, {src})",
        ),
        ("ops/embedding/i2x2,t4x3", "embedding", "{weight}[PLACE]"),
    ],
)
def test_a_negative_index_may_only_count_from_the_end(case_id, op, spelling, place, verdict):
    place = place.replace("index", "input") if op == "embedding" else place
    operators = {op: spelling.replace("PLACE", place)}
    seen = observed(f"{case_id}/invalid=near-index-below-range", operators)
    assert result_of(*seen).verdict is verdict


@pytest.mark.parametrize("is_refused", [True, False])
def test_an_index_beyond_the_end_may_not_wrap(is_refused):
    """The protocol does not say that the reference has refused a call, as an adapter does."""
    wrapping = {"index_select": "{input}.index_select({dim}, {index} % 4)"}
    case, seen, backend = observed(OUT_OF_RANGE, wrapping)
    seen = replace(seen, translation=replace(seen.translation, is_refused=is_refused))
    assert result_of(case, seen, backend).verdict is Verdict.FAIL


@pytest.mark.parametrize(
    ("name", "value", "verdict"),
    [
        ("y", np.nan, Verdict.DIFFERS),
        ("y", np.inf, Verdict.FAIL),
        ("y", 7, Verdict.FAIL),
        ("x", np.nan, Verdict.FAIL),
    ],
)
def test_a_pole_of_a_power_has_no_slope_by_the_exponent_alone(name, value, verdict):
    case_id, fact = "ops/pow/t2x3,t2x3/x=strided,values=bounds", Fact(Aspect.GRADIENT, name)
    spellings = {
        "pow": "{input}.pow({exponent})",
        "getitem.basic": "{input}[{index}]",
        "detach": "{input}.detach()",
    }
    case, observation, backend = observed(case_id, spellings)
    right = observation.facts[fact]
    observation.facts[fact] = np.where(np.isinf(right), -np.sign(right) * value, right)
    assert result_of(case, observation, backend).verdict is verdict
    observation.facts[fact] = np.full_like(right, np.nan)
    assert result_of(case, observation, backend).verdict is Verdict.FAIL
