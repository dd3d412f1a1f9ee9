"""A script for any fact of any kind of case passes where that fact is right, and only there."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scripts import error_of, judged

from gradreport.results import Backend, Verdict
from gradspec import Framework
from gradspec.backends import start_adapter
from gradspec.backends.adapters.adapter import Translating
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.judge.wording import wrong_fact
from gradspec.model.arrays import dtype_named
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Mismatch, Symptom
from gradspec.model.observation import Crash
from gradspec.model.program import literal
from gradspec.oracle.answers import Oracle
from gradspec.triage.assess import assess
from gradspec.triage.reproductions.writing import reproduction

BACKEND = Backend("torch", "2.13.0", "cpu", [])


def run_script(case, oracle, mismatch):
    finding = wrong_fact(Verdict.FAIL, "OP-1", mismatch)
    script = reproduction(case, finding, oracle, BACKEND, 1)
    exec(script, {"__name__": "__main__"})


@pytest.mark.parametrize(
    "glob",
    [
        "ops/abs/t/plain",
        "ops/mul/t2x3,t2x3/form=augmented,x=strided",
        "ops/mul/t2x3,t2x3/y=expanded,cotangent=expanded",
        "ops/add/t2x3,t2x3/form=out-empty",
        "ops/exp/t2x3/form=inplace-on-leaf",
        "ops/exp/t2x3/dtype=float32,overwrite=x",
        "ops/exp/t2x3/values=infinite",
        "ops/sqrt/t2x3/values=one-zero",
        "ops/sort/t2x3x4/form=out-strided,values=ties",
        "ops/relu/t2x3/form=flag,dtype=float32",
        "ops/linalg.eigh/symmetric3x3/plain",
        "ops/uniform_/t2x3/x=strided",
        "ops/getitem.advanced/t3x4,(:,i3)/indices=negative",
        "ops/lt/t2x3,t2x3/plain",
        "ops/unbind/t3x4,-2/overwrite=result",
        "programs/setitem/t+row/*",
        "programs/mul_-no_grad/no-view/square,history,write=base,returned=base",
    ],
)
def test_a_script_checks_its_fact(cases, glob):
    (case,) = cases(glob)
    oracle = Oracle(case.subject)
    # Where PyTorch refuses a program, it has no gradients that a script could check.
    for fact in PyTorch("torch", "cpu").observe(case.subject).facts.keys() & oracle.answer.facts:
        right = oracle.answer.facts[fact]
        mismatch = Mismatch(fact, right, right, tolerance=1e-5)
        run_script(case, oracle, mismatch)
        if fact.aspect is Aspect.RETURNS_TARGET or not np.size(right):
            continue  # These have no other value to expect.
        if isinstance(right, bool):
            wrong = not right
        else:
            wrong = np.asarray(
                ~right if right.dtype == bool else np.nan_to_num(right, posinf=0) + 1, right.dtype
            )
        with pytest.raises(AssertionError):
            run_script(case, oracle, replace(mismatch, expected=wrong))


@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_script_reads_a_view_on_a_device_that_autograd_would_refuse(cases, monkeypatch, is_wrong):
    monkeypatch.setattr(torch.Tensor, "tolist", lambda t: TOLIST(t.clone()))  # A device's copy.
    (case,) = cases("programs/mul_/chunk/square,history,write=base,returned=view")
    oracle, fact = Oracle(case.subject), Fact(Aspect.VALUE, "view")
    right = oracle.answer.facts[fact]
    finding = wrong_fact(Verdict.FAIL, "OP-1", Mismatch(fact, right + is_wrong, right, 1e-5))
    error = error_of(reproduction(case, finding, oracle, replace(BACKEND, device="cpu:0"), 1))
    assert isinstance(error, AssertionError) if is_wrong else error is None


class Dies(BaseException):
    """Stands for the end of the process."""


def raising(name, when, error=RuntimeError):
    """A method of tensors that raises for some."""
    real = getattr(torch.Tensor, name)

    def method(tensor, *args, **kwargs):
        if when(tensor):
            raise error("it cannot be done")
        return real(tensor, *args, **kwargs)

    return torch.Tensor, name, method


def unreadable(name):
    return torch.Tensor, name, property(raising(name, lambda tensor: True)[2])


def is_computed(tensor):
    return tensor.grad_fn is not None


def with_other_error(function, other):
    def call(*args, **kwargs):
        try:
            return function(*args, **kwargs)
        except RuntimeError:
            raise other from None

    return call


def needless_check(x, y, add=torch.add):
    return add(x, y) + 0 * x.sin()


def leaving_a_setting(x, sin=torch.sin):
    result = sin(x)
    torch.set_anomaly_enabled(True)
    return result


SIN, SUM, STALE = "ops/sin/t2x3/plain", "ops/sum/t2x3x4/plain", "ops/sin/t2x3/overwrite=x"
ON_A_LEAF, INVALID = "ops/exp/t2x3/form=inplace-on-leaf", "ops/add/t2x3,t2x3/invalid=x-size"
TOLIST, ADD = torch.Tensor.tolist, torch.add
UNREADABLE_RESULT = raising("tolist", is_computed)
FAULTS = {
    "a result": ("torch", SIN, UNREADABLE_RESULT, "reading the value of result raises"),
    "where it may refuse": ("torch", STALE, UNREADABLE_RESULT, "reading the value of"),
    "a transform's result": ("trace", SIN, UNREADABLE_RESULT, "reading the value of result"),
    "an array": ("torch", "ops/sin/t131/plain", raising("numpy", is_computed), "reading the value"),
    "an input": (
        "torch",
        SIN,
        raising("tolist", lambda t: t.is_leaf and t.requires_grad),
        "reading the value of x raises",
    ),
    "a gradient": (
        "torch",
        SUM,
        raising("numpy", lambda t: not any(t.stride())),
        "reading the gradient of x raises",
    ),
    "after a write": (
        "torch",
        STALE,
        raising("tolist", lambda t: t._version > 0),
        "after the last write raises",
    ),
    "an address": (
        "torch",
        SIN,
        raising("data_ptr", is_computed, TypeError),
        "reading where the memory of result is",
    ),
    "a version": (
        "torch",
        "ops/exp/t2x3/form=inplace",
        unreadable("_version"),
        "reading the version of",
    ),
    "no tensor": ("torch", SIN, (torch, "sin", lambda x: None), "reading the value of result"),
    "wrong numbers": (
        "torch",
        SIN,
        (torch.Tensor, "tolist", lambda t: TOLIST(t + 1 if is_computed(t) else t)),
        "the value of result",
    ),
    "no gradient": (
        "torch",
        SIN,
        (torch.autograd, "grad", lambda *args, **options: (None,)),
        "the gradient of x",
    ),
    "no error": ("torch", INVALID, (torch, "add", lambda x, y: x), "must raise"),
    "another type": ("torch", INVALID, (torch, "add", with_other_error(ADD, KeyError())), "breaks"),
    "another refusal": (
        "torch",
        ON_A_LEAF,
        (torch.Tensor, "exp_", with_other_error(torch.Tensor.exp_, ValueError("no"))),
        "another type",
    ),
    "a needless check": (
        "torch",
        "ops/add/t2x3,t2x3/overwrite=x",
        (torch, "add", needless_check),
        "backward raises",
    ),
    "a setting": ("torch", SIN, (torch, "sin", leaving_a_setting), "leaves anomaly mode"),
    "an example": (
        "torch",
        "rules/FLAG-6/a-result-under-no_grad-is-a-constant-afterwards",
        raising("tolist", lambda t: True),
        "tolist",
    ),
    "a setting in an example": (
        "torch",
        "rules/FLAG-1/one-input-that-requires-grad-is-enough",
        (torch, "cat", lambda parts: leaving_a_setting(parts[-1])),
        "leaves anomaly mode",
    ),
}


def fails_only_with(fault, script):
    with pytest.MonkeyPatch.context() as patch, torch.autograd.set_detect_anomaly(False):
        patch.setattr(*fault)
        assert error_of(script), script
    assert error_of(script) is None, script


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FAULTS)
def test_a_script_fails_as_its_case_did(cases, name):
    backend, glob, fault, words = FAULTS[name]
    adapter, (case,) = start_adapter(backend, "cpu"), cases(glob)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*fault)
        found = judged(adapter, case)
    assert words in found.result.message
    fails_only_with(fault, found.evidence.script)


@pytest.mark.parametrize(
    ("glob", "fault"),
    [
        (SIN, raising("tolist", is_computed, Dies)),
        (SUM, raising("numpy", lambda t: not any(t.stride()), Dies)),
        (STALE, raising("tolist", lambda t: t._version > 0, Dies)),
        (ON_A_LEAF, raising("exp_", lambda t: True, Dies)),
    ],
)
def test_a_script_reads_all_that_a_crash_may_come_from(cases, glob, fault):
    (case,) = cases(glob)
    fails_only_with(fault, assess(case, Crash("it died"), BACKEND, 1).evidence.script)


def test_a_script_needs_no_operator_but_its_programs(cases, monkeypatch):
    (case,) = cases(SIN)
    monkeypatch.setattr(torch, "sin", torch.cos)
    script = judged(start_adapter("torch", "cpu"), case).evidence.script
    monkeypatch.undo()
    for owner, name in [(torch, "allclose"), (torch.Tensor, "cpu"), (torch.Tensor, "detach")]:
        monkeypatch.setattr(owner, name, None)
    assert error_of(script) is None


def test_a_gap_just_beyond_the_tolerance_still_fails(cases):
    (case,) = cases(SIN)
    oracle = Oracle(case.subject)
    fact, right = next(iter(oracle.answer.facts.items()))
    with pytest.raises(AssertionError):
        run_script(case, oracle, Mismatch(fact, right + 1.2359e-3, right, tolerance=1.2358e-3))


TRANSLATED = Framework(
    setup="import torch",
    dtypes={"float64": "torch.float64"},
    order=1,
    tensor="torch.tensor({array})",
    to_numpy="{tensor}.detach().numpy()",
    vjp="torch.func.vjp(lambda *xs: tuple({function}(*xs)), {inputs})[1](tuple({cotangents}))",
    operators={
        "sin": "torch.sin({input})",
        "add": lambda input, other: f"torch.add({input}, {other})",
        "sum": lambda input: f"torch.sum({input})",
    },
)


@pytest.mark.parametrize(
    ("glob", "fault", "symptom"),
    [
        (SUM, raising("numpy", lambda t: t.ndim == 0), Symptom.UNEXPECTED_ERROR),
        (SUM, raising("numpy", lambda t: t.ndim and t.is_contiguous()), Symptom.UNEXPECTED_ERROR),
        (SUM, raising("numpy", lambda t: t.ndim and not any(t.stride())), Symptom.UNEXPECTED_ERROR),
        (SIN, (torch, "sin", torch.cos), Symptom.WRONG_FACT),
        (INVALID, (torch, "add", lambda x, y: (x, y)), Symptom.MISSING_ERROR),
        (INVALID, (torch, "add", with_other_error(ADD, KeyError())), Symptom.OTHER_ERROR_TYPE),
    ],
)
def test_a_translated_script_fails_as_its_case_did(cases, glob, fault, symptom):
    adapter, (case,) = Translating("torch:tensor", "cpu", TRANSLATED), cases(glob)
    assert judged(adapter, case).result.verdict is Verdict.PASS
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*fault)
        found = judged(adapter, case)
    assert found.evidence.finding.symptom is symptom
    assert ("reading" in found.result.message) == (symptom is Symptom.UNEXPECTED_ERROR)
    fails_only_with(fault, found.evidence.script)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "complex64"])
def test_a_literal_keeps_the_sign_of_a_zero_and_of_a_nan(dtype):
    values = np.array([0.0, -0.0, np.nan, -np.nan]).astype(dtype_named(dtype))
    numbers = literal(values).removeprefix("torch.tensor(").partition(", dtype=")[0]
    signs = np.signbit(np.real(eval(numbers, {"nan": np.nan})))
    assert signs.tolist() == [False, True, False, True]
