"""Devices other than the CPU, on PyTorch's lazy device and on stand-ins for a GPU's habits."""

from contextlib import closing
from types import SimpleNamespace

import pytest
import torch

from gradreport.results import Verdict
from gradspec.backends.process import BackendProcess
from gradspec.backends.pytorch import eager as pytorch
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.eager.observer import Observer
from gradspec.eager.scope import Scope
from gradspec.model.observation import ErrorKind
from gradspec.triage.assess import assess

pytestmark = pytest.mark.slow

LAZY = ("run", "--device", "lazy", "-n1")


def verdicts(shell):
    return {case["id"]: case["verdict"] for case in shell.results()["cases"]}


def test_the_lazy_device_is_started_and_its_faults_are_its_own(shell):
    wrong = "programs/t_/row/square,history,write=base,returned=view"
    right = ["rules/OP-3/*", "ops/exp/t2x3/x=strided", "ops/gather/*/invalid=index-out-of-range"]
    run = shell.gradspec(*LAZY, *(f"--case={glob}" for glob in [wrong, *right]))
    assert [case for case, verdict in verdicts(shell).items() if verdict != "pass"] == [wrong]
    (failure,) = shell.results()["failures"]
    assert (run.returncode, failure["cpu_eager"], failure["reproduces"]) == (1, "passes", True)
    script = shell.out / failure["reproduction"]
    assert "AssertionError" in shell.python(script).stderr
    assert shell.gradspec("check", script, "--device", "lazy").returncode == 1


def test_what_is_only_late_or_hidden_on_the_lazy_device_is_no_fault(cases):
    ids = [
        # Its error comes again in the next graph.
        "ops/sort/t/invalid=0d-dim=2",
        "ops/sort/t2x3x4/form=out-transposed",
        # Only reading the target raises.
        "ops/bitwise_or/t,t/form=inplace,x=strided,y=strided,values=huge,dtype=float32,*",
        # Only reading the result raises.
        "rules/CPLX-6/complex-numbers-have-no-order",
        # The views' addresses are their offsets.
        "ops/unbind/t2x3x4,1/x=strided,dtype=int64,tracked=none",
        # A recorded copy of the chunk would be refused.
        "programs/mul_/chunk/square,history,write=base,returned=view",
    ]
    with closing(BackendProcess("torch", "lazy", [], timeout=600)) as process:
        found = [
            assess(case, process.observe_one(case.subject), process.backend, 600).result.verdict
            for glob in ids
            for case in cases(glob)
        ]
    assert found == [Verdict.PASS] * len(ids)


def test_a_module_may_start_the_lazy_device_itself(shell):
    (shell.folder / "mine.py").write_text("import torch._lazy.ts_backend as ts\nts.init()")
    run = shell.gradspec(*LAZY, "--import", "mine", "--case", "ops/exp/t2x3/plain")
    assert run.returncode == 0, run.stderr


def test_a_failure_says_that_cpu_eager_has_it_too(shell):
    run = shell.gradspec(*LAZY, "--import", "no_float64", "--case", "ops/tanh/t/plain")
    assert [each["cpu_eager"] for each in shell.results()["failures"]] == ["fails too"], run.stdout


def test_a_failure_that_takes_earlier_cases_says_so(shell):
    (shell.folder / "tiring.py").write_text(
        "import itertools, torch\n"
        "calls, exp = itertools.count(), torch.exp\n"
        "torch.exp = lambda x: exp(x) + bool(next(calls))\n"
    )
    run = shell.gradspec(*LAZY, "--import", "tiring", "--case", "ops/exp/*/plain")
    assert [each["reproduces"] for each in shell.results()["failures"]] == [False]
    assert "alone, that script passes" in run.stdout


def test_without_float64_cases_run_in_float32(shell):
    globs = [
        "ops/sin/*",
        "ops/mul/t2x3,t2x3/dtype=mixed",
        "programs/copy_/row/*",
        "ops/tanh/t/plain",
    ]
    run = shell.gradspec("run", "--import", "no_float64", *(f"--case={glob}" for glob in globs))
    assert "float64 cases run in float32" in run.stdout
    found = verdicts(shell)
    assert [case for case, verdict in found.items() if verdict == "fail"] == ["ops/tanh/t/plain"]
    assert {found[case] for case in found if case.startswith("programs/")} == {"pass"}
    assert found["ops/sin/t2x3/plain"] == "pass"
    assert found["ops/sin/t2x3/values=tiny"] == "unsupported"
    assert found["ops/mul/t2x3,t2x3/dtype=mixed"] == "unsupported"


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_says_so(shell):
    run = shell.gradspec("run", "--device", "cuda")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "no CUDA GPU" in run.stderr


@pytest.mark.parametrize(
    ("release", "error_kind"),
    [("1.12.1+cu102", ErrorKind.UNSUPPORTED), ("2.13.0a0", ErrorKind.ORDINARY)],
)
def test_only_an_older_release_may_lack_a_name(monkeypatch, release, error_kind):
    monkeypatch.setattr(torch, "__version__", release)
    with pytest.raises(AttributeError) as raised:
        eval(compile("torch.ones(1).newfangled()", "<step>", "eval"))
    assert pytorch.PyTorch("torch", "cpu").classify(raised.value) is error_kind


def test_a_release_without_a_default_device_lacks_the_examples(monkeypatch, cases):
    adapter = pytorch.PyTorch("torch", "cpu:0")
    adapter.torch = SimpleNamespace(device=object, _C=torch._C)
    assert "no default device" in adapter.observe(cases("rules/OP-3/*")[0].subject).reason


@pytest.mark.parametrize(
    ("device", "weight", "error_kind"),
    [
        ("cuda", torch.float32, ErrorKind.UNSUPPORTED),
        ("cuda", torch.float16, ErrorKind.ORDINARY),
        ("cpu", torch.float32, ErrorKind.ORDINARY),
    ],
)
def test_only_the_cpu_owes_a_layer_norm_of_mixed_dtypes(
    cases, monkeypatch, device, weight, error_kind
):
    def refuse(*_):
        raise RuntimeError("expected scalar type Half but found Float")

    dtype = "mixed-half" if weight is torch.float32 else "float16"
    (case,) = cases(f"ops/layer_norm/t2x3,(3),t3,t3/dtype={dtype}")
    adapter = PyTorch("torch", "cpu")
    adapter.kind = device
    monkeypatch.setattr(torch, "layer_norm", refuse)
    assert (
        Observer(Scope(torch), adapter.classify).observe(case.subject).raised.error_kind
        is error_kind
    )


@pytest.mark.parametrize(("order", "verdict"), [(-1, Verdict.PASS), (None, Verdict.FAIL)])
def test_any_of_the_most_frequent_values_is_a_mode(cases, monkeypatch, order, verdict):
    def other_mode(x, dim=-1, mode=torch.mode):
        indices = mode(order * x, dim).indices if order else x.argmax(dim)
        return x.gather(dim, indices.unsqueeze(dim)).squeeze(dim), indices

    (case,) = cases("ops/mode/t2x131/plain")
    x = torch.tensor(case.subject.buffers["x"])
    assert not torch.equal(other_mode(x)[0], torch.mode(x).values)
    monkeypatch.setattr(torch, "mode", other_mode)
    adapter = PyTorch("torch", "cpu")
    assert assess(case, adapter.observe(case.subject), adapter.backend, 1).result.verdict is verdict


@pytest.mark.parametrize("kind", ["nan", "infinite", "ties"])
@pytest.mark.parametrize(("shift", "verdict"), [(0, Verdict.PASS), (1, Verdict.FAIL)])
def test_unsorted_topk_may_give_any_order(cases, monkeypatch, kind, shift, verdict):
    def reversed_topk(x, k, sorted, topk=torch.topk):
        values, indices = topk(x, k)
        return values.flip(-1), indices.flip(-1).roll(shift, -1)

    (case,) = cases(f"ops/topk/t2x3x4,k=2,sorted=False/values={kind}")
    monkeypatch.setattr(torch, "topk", reversed_topk)
    adapter = PyTorch("torch", "cpu")
    assert assess(case, adapter.observe(case.subject), adapter.backend, 1).result.verdict is verdict
