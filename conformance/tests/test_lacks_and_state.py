"""What counts as unsupported, and what becomes of a case that leaves global state changed."""

import functools
import operator
import types

import pytest
import torch

import refgrad
from gradreport.results import Verdict
from gradspec.backends import start_adapter
from gradspec.backends.pytorch.library import Library
from gradspec.cases.case import Case
from gradspec.model.example import Example, Level
from gradspec.triage.assess import assess

SIN, COS = "ops/sin/t2x3/plain", "ops/cos/t2x3/plain"


def judged(adapter, case):
    return assess(case, adapter.observe(case.subject), adapter.backend, 10)


def library(without="", **changed):
    module = types.ModuleType("like_torch")
    vars(module).update({name: getattr(refgrad, name) for name in refgrad.__all__} | changed)
    vars(module).pop(without, None)
    return Library("reference", "cpu", module, "like_torch")


def passing_on(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    "sin",
    [
        lambda x: x.no_such_name(),
        lambda x: refgrad.no_such_name(x),
        lambda x: (lambda: x)(no_such_keyword=1),
        lambda x, **options: (lambda: x)(no_such_keyword=1, **options),
        lambda x: None,
        lambda x: {}["it has no attribute"],
        operator.attrgetter("no_such_name"),  # Compiled code has no frame of its own.
    ],
)
def test_a_slip_inside_a_library_fails(cases, sin):
    assert judged(library(sin=sin), *cases(SIN)).result.verdict is Verdict.FAIL


def example(code):
    return Case("rules/OP-1/mine", "Operators", [], Example("OP-1", Level.MUST, "mine", code))


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("torch.no_such_name()", Verdict.UNSUPPORTED),
        ("torch.ones(1).no_such_name()", Verdict.UNSUPPORTED),
        ("torch.plain(no_such_keyword=1)", Verdict.UNSUPPORTED),
        ("torch.wrapped(no_such_keyword=1)", Verdict.UNSUPPORTED),
        ("torch.ones(1).grad.tolist()", Verdict.FAIL),
    ],
)
def test_only_what_our_call_finds_missing_is_unsupported(code, verdict):
    adapter = library(plain=lambda: 1, wrapped=passing_on(lambda: 1))
    assert judged(adapter, example(code)).result.verdict is verdict


@pytest.mark.parametrize("backend", ["torch", "functionalize"])
def test_pytorch_may_lack_our_function_but_not_its_own(monkeypatch, cases, backend):
    adapter = start_adapter(backend, "cpu")
    monkeypatch.setattr(torch, "sin", lambda x: torch.no_such_name(x))
    assert judged(adapter, *cases(SIN)).result.verdict is Verdict.FAIL
    monkeypatch.setattr(torch, "sin", lambda x: x.to("meta").cpu())
    assert judged(adapter, *cases(SIN)).result.verdict is Verdict.FAIL
    monkeypatch.delattr(torch, "sin")
    assert judged(adapter, *cases(SIN)).result.verdict is Verdict.UNSUPPORTED


@pytest.mark.parametrize(
    ("error", "order", "verdict"),
    [(NotImplementedError, 1, Verdict.PASS), (IndexError, 2, Verdict.FAIL)],
)
def test_only_a_declared_lack_lowers_a_librarys_order(cases, error, order, verdict):
    def grad(*args, create_graph=False, **options):
        if create_graph:
            raise error
        return refgrad.autograd.grad(*args, **options)

    adapter = library(autograd=types.SimpleNamespace(grad=grad))
    assert (adapter.order, judged(adapter, *cases(SIN)).result.verdict) == (order, verdict)


@pytest.mark.parametrize(("error", "is_kept"), [(TypeError, False), (AttributeError, True)])
def test_only_a_refusal_drops_a_dtype(error, is_kept):
    def tensor(values, dtype, **options):
        if dtype is refgrad.float16:
            raise error
        return refgrad.tensor(values, dtype=dtype, **options)

    dtypes = library("bfloat16", tensor=tensor).dtypes
    assert ("float16" in dtypes, "bfloat16" in dtypes) == (is_kept, False)


class Passing(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


class Dispatching(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


LEAKS = {
    "grad mode": lambda: torch.set_grad_enabled(False),
    "inference mode": torch.inference_mode,
    "the default dtype": lambda: torch.set_default_dtype(torch.float64),
    "the default device": lambda: torch.set_default_device("meta"),
    "anomaly mode": lambda: torch.autograd.set_detect_anomaly(True),
    "autocast on cpu": lambda: torch.autocast("cpu"),
    "the level of forward mode": torch.autograd.forward_ad.dual_level,
    "the saved-tensor hooks": torch.autograd.graph.save_on_cpu,
    "the dispatch modes": Dispatching,
    "the function modes": Passing,
}


@pytest.mark.parametrize("name", LEAKS)
def test_the_case_that_leaks_fails_and_the_next_is_unharmed(monkeypatch, cases, name):
    def leaking(x, sin=torch.sin):
        result = sin(x)
        held.append(LEAKS[name]())
        getattr(held[-1], "__enter__", bool)()
        return result

    held, adapter = [], start_adapter("torch", "cpu")
    before = adapter._state.snapshot()
    monkeypatch.setattr(torch, "sin", leaking)
    result = judged(adapter, *cases(SIN)).result
    assert (result.verdict, result.message) == (Verdict.FAIL, f"it leaves {name} changed")
    held.clear()
    assert adapter._state.snapshot() == before
    assert judged(adapter, *cases(COS)).result.verdict is Verdict.PASS


@pytest.mark.parametrize("start", [library, lambda: start_adapter("reference", "cpu")])
@pytest.mark.parametrize("end", ["", "assert False"])
def test_an_example_does_not_leak_however_it_ends(start, end):
    result = judged(start(), example(f"torch.set_grad_enabled(False)\n{end}")).result
    assert refgrad.is_grad_enabled() and result.verdict is Verdict.FAIL
    assert ("grad mode" in result.message) == (not end)


def test_the_reproduction_of_a_leak_fails_while_the_leak_is_there(shell):
    plugin = "import refgrad\nsin = refgrad.sin\n"
    leak = "refgrad.sin = lambda x: (sin(x), refgrad.set_grad_enabled(False))[0]\n"
    (shell.folder / "leaking.py").write_text(plugin + leak)
    cases = (f"--case={SIN}", "--case=ops/tan/t2x3/plain")
    shell.gradspec("run", "-b", "reference", "--import", "leaking", "-n1", *cases)
    results = shell.results()
    assert [case["verdict"] for case in results["cases"]] == ["fail", "pass"]
    script = shell.out / results["failures"][0]["reproduction"]
    assert "assert torch.is_grad_enabled()" in shell.python(script).stderr
    (shell.folder / "leaking.py").write_text(plugin)
    assert shell.python("-B", script).returncode == 0


def test_the_reproduction_of_a_leak_looks_past_the_error_that_leaves_it(shell):
    plugin = "import refgrad\ndef sin(x):\n    {}\n    raise OSError\nrefgrad.sin = sin\n"
    (shell.folder / "leaking.py").write_text(plugin.format("refgrad.set_grad_enabled(False)"))
    shell.gradspec("run", "-b", "reference", "--import", "leaking", "-n1", f"--case={SIN}")
    (failure,) = shell.results()["failures"]
    assert failure["message"] == "it leaves grad mode changed"
    script = shell.out / failure["reproduction"]
    assert "assert torch.is_grad_enabled()" in shell.python(script).stderr
    (shell.folder / "leaking.py").write_text(plugin.format("pass"))
    assert shell.python("-B", script).returncode == 0
