"""Large cases show a wrong last block and a narrow sum, and leave only small files."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradreport.results import Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.further.large_calls import large_calls
from gradspec.cases.suite import Selection
from gradspec.cases.values import large
from gradspec.cases.values.domains import REAL
from gradspec.model.facts import Aspect, Fact
from gradspec.model.generator import SEEDS, Generated, code_for
from gradspec.model.modes import Mode
from gradspec.triage.assess import assess
from refgrad.registry import OPERATORS

TORCH = PyTorch("torch", "cpu")
RESULT, BY_X = Fact(Aspect.VALUE, "result"), Fact(Aspect.GRADIENT, "x")


def assessed(case, fact=None, value=None):
    seen = TORCH.observe(case.subject)
    if fact:
        seen = replace(seen, facts=seen.facts | {fact: np.asarray(value, seen.facts[fact].dtype)})
    return assess(case, seen, TORCH.backend, 1)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.sampled_from(SEEDS),
    st.sampled_from([(257,), (3, 129), (31, 3, 3)]),
    st.sampled_from(["float64", "float32", "float16", "bfloat16", "int64"]),
    st.sampled_from([(0, 3), (0, 4099), (-2.5, 2.5), (0.05, 0.95)]),
)
def test_the_code_for_generated_values_gives_them_again(seed, shape, dtype, bounds):
    is_whole = dtype == "int64"
    if is_whole != isinstance(bounds[0], int):
        bounds = (0, 5) if is_whole else (0.25, 3)
    values = Generated(seed, *bounds).values(shape, dtype)
    again = np.array(eval(code_for(values)), "float32" if values.itemsize == 2 else dtype)
    assert again.astype(dtype).tobytes() == values.tobytes()
    values.flat[0] += 1
    assert code_for(values) is None


@pytest.mark.parametrize("kind", ["masked", "last-masked", "nan", "last-nan", "one-zero", "level"])
def test_a_run_of_special_values_has_its_code_too(kind):
    values = large.floats("seed", (3, 1031), "float32", REAL, kind=kind)
    again = np.array(eval(code_for(values), {"inf": np.inf, "nan": np.nan}), "float32")
    assert again.tobytes() == values.tobytes()
    assert np.isfinite(values.flat[-1]) != kind.startswith("last")


def test_long_sizes_also_come_as_powers_of_two(cases):
    (case,) = cases("ops/index_select/t65536x3,0,i16384/*lengths=even,dtype=float16")
    assert [each.shape for each in case.subject.buffers.values()] == [(65_536, 3), (16_384,)]


def test_generated_values_differ_and_end_in_an_extreme_one():
    for seed in SEEDS[:2]:
        values = Generated(seed, -2.5, 2.5).values((98_301,), "float32")
        assert len(np.unique(values)) == len(values)
        assert values[-1] == (values.max() if seed else values.min())


def test_every_family_that_computes_has_calls_beyond_32768_elements():
    def largest(name):
        calls = large_calls(OPERATORS[name], DESCRIPTIONS[name].calls)
        return max((np.prod(e.shape) for call, _ in calls for e in call.operands), default=0)

    families = {each.family for name, each in OPERATORS.items() if largest(name) > 32_768}
    assert families == {each.family for each in OPERATORS.values()} - {"random"}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("call", ["tanh/t32771", "log_softmax/t3x16387,dim=-1"])
def test_a_wrong_last_element_fails_and_has_a_short_script(cases, call, dtype):
    (case,) = cases(f"ops/{call}/size=large,dtype={dtype}")
    assert assessed(case).result.verdict is Verdict.PASS
    wrong = case.answer.facts[BY_X].copy()
    wrong.flat[-1] += np.abs(wrong).max()
    found = assessed(case, BY_X, wrong)
    assert found.result.verdict is Verdict.FAIL
    assert len(found.evidence.script) < 3000
    exec(found.evidence.script, {"__name__": "__main__"})  # PyTorch itself is right.


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_sum_in_half_precision_fails(cases, dtype):
    (case,) = cases(f"ops/sum/t3x16387,dim=-1/size=large,dtype={dtype}")
    totals = np.zeros(3, dtype)
    for column in case.subject.buffers["x"].T:
        totals += column
    assert assessed(case, RESULT, totals).result.verdict is Verdict.FAIL


def test_a_sum_in_float32_may_go_term_by_term_but_may_not_drop_a_term(cases):
    (case,) = cases("ops/sum/t3x16387,dim=-1/size=large,dtype=float32")
    running = case.subject.buffers["x"].cumsum(-1)
    assert assessed(case, RESULT, running[:, -1]).result.verdict is Verdict.PASS
    assert assessed(case, RESULT, running[:, -2]).result.verdict is Verdict.FAIL


def test_a_large_case_is_in_no_other_mode():
    selection = Selection(case=("ops/abs/*size=large",), mode=tuple(Mode))
    assert [e.id for b in selection.batches() for e in selection.cases(b)] == [
        "ops/abs/t32771/size=large"
    ]


def test_a_run_of_large_cases_leaves_small_files(shell, tmp_path):
    flags = "--case=ops/take/*size=large*", "--dtype=float16,float32"
    run = shell.gradspec("run", *flags, GRADSPEC_CACHE=str(tmp_path / "store"))
    assert run.returncode == 0, run.stdout
    (failure,) = shell.results()["failures"]
    assert "AssertionError" in shell.python(shell.out / failure["reproduction"]).stderr
    written = [
        *(tmp_path / "store").rglob("*"),
        *shell.out.rglob("*.py"),
        *shell.out.glob("*.json"),
    ]
    assert max(each.stat().st_size for each in written) < 20_000
