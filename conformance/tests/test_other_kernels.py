"""A device's own choices pass, its own algorithms may differ, and anything worse fails."""

from functools import partial

import numpy as np
import pytest
import torch
from other_kernels import (
    CHOICES,
    Kernels,
    aten,
    fft_convolution,
    jacobi_svd,
    stirling_lgamma,
    tf32_convolution,
    winograd_convolution,
)
from written import case_of

import gradspec
from gradreport.results import Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.cases.suite import Selection
from gradspec.model.program import Form, Ref, Step
from gradspec.triage.assess import assess

PASS, DIFFERS, FAIL = Verdict.PASS, Verdict.DIFFERS, Verdict.FAIL


def verdict_with(kernels, case, kind="npu"):
    """`None` if no stand-in was called."""
    adapter = PyTorch("torch", "cpu")
    adapter.kind = kind
    with Kernels(kernels) as mode:
        seen = adapter.observe(case.subject)
    return assess(case, seen, adapter.backend, 1).result.verdict if mode.calls else None


def some_verdicts(op, kernels, count=4):
    """Of the first cases that call a stand-in, with ties if the operator has such."""
    for variation in ("values=ties", "plain"):
        selection = Selection(case=(f"ops/{op}/*/{variation}",))
        found = (case for batch in selection.batches() for case in selection.cases(batch))
        verdicts = filter(None, (verdict_with(kernels, case, "cpu") for case in found))
        if first := {each for _, each in zip(range(count), verdicts, strict=False)}:
            return first
    return set()


@pytest.mark.slow
@pytest.mark.parametrize("op", CHOICES)
def test_another_valid_choice_does_not_fail(op):
    verdicts = some_verdicts(op, CHOICES[op])
    assert verdicts and verdicts <= ({PASS, DIFFERS} if "pool" in op else {PASS})


@pytest.mark.slow
@pytest.mark.parametrize("op", CHOICES)
def test_a_choice_whose_parts_do_not_fit_fails(op):
    def negated(kernel, *args, **kwargs):
        if (results := kernel(*args, **kwargs)) is None or torch.is_tensor(results):
            return None if results is None else -results
        return -results[0], *results[1:]

    kernels = {name: partial(negated, kernel) for name, kernel in CHOICES[op].items()}
    assert FAIL in some_verdicts(op, kernels)


@pytest.mark.parametrize(
    ("slack", "kind", "verdict"),
    [(1, "cpu", PASS), (1024, "npu", DIFFERS), (1024, "cpu", FAIL), (1e5, "npu", FAIL)],
)
def test_a_jacobi_svd_may_stop_a_little_early_on_a_device(cases, slack, kind, verdict):
    kernels = {aten._linalg_svd.default: partial(jacobi_svd, slack=slack)}
    assert verdict_with(kernels, *cases("ops/linalg.svd/invertible9x9/plain"), kind) is verdict


@pytest.mark.parametrize(
    ("kernel", "kind", "verdict"),
    [
        (fft_convolution, "cpu", PASS),
        (winograd_convolution, "npu", DIFFERS),
        (winograd_convolution, "cpu", FAIL),
        (tf32_convolution, "npu", FAIL),
    ],
)
def test_a_device_may_convolve_in_its_own_way_but_not_in_tf32(kernel, kind, verdict):
    draw = np.random.default_rng(0).standard_normal
    x, weight = (draw(shape, np.float32) for shape in [(1, 2, 14, 14), (2, 2, 3, 3)])
    step = Step("conv2d", Form.FUNCTION, (Ref("x"), Ref("weight")), result="result")
    case = case_of("convolution", [step], {"x": x, "weight": weight}, {})
    assert verdict_with({aten.convolution.default: kernel}, case, kind) is verdict


@pytest.mark.parametrize(
    ("terms", "kind", "verdict"), [(7, "npu", DIFFERS), (7, "cpu", FAIL), (2, "npu", FAIL)]
)
def test_a_device_may_have_another_lgamma(cases, terms, kind, verdict):
    kernels = {aten.lgamma.default: partial(stirling_lgamma, terms=terms)}
    assert verdict_with(kernels, *cases("ops/lgamma/t2x3/plain"), kind) is verdict


@pytest.mark.parametrize(("op", "verdict"), [("exp", DIFFERS), ("clone", FAIL)])
def test_a_copy_has_no_last_digits_to_lose(cases, op, verdict):
    kernels = {getattr(aten, op).default: lambda op, x, **_: op(x) * (1 + 3e-14)}
    assert verdict_with(kernels, cases(f"ops/{op}/*/tracked=none")[0]) is verdict


@pytest.mark.slow
def test_lost_digits_differ_in_a_run_on_a_device_and_fail_on_the_cpu(shell):
    (shell.folder / "coarse.py").write_text(
        "import torch\nexp = torch.exp\ntorch.exp = lambda x: exp(x) * (1 + 3e-14)\n"
    )
    for device, status, verdict in [("lazy", 0, "differs"), ("cpu", 1, "fail")]:
        options = ("--device", device, "--import", "coarse", "--case", "ops/exp/t2x3/plain")
        run = shell.gradspec("run", "-n1", *options)
        assert (run.returncode, shell.results()["cases"][0]["verdict"]) == (status, verdict)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_inverse_of_a_large_matrix_has_the_rounding_of_its_size(seed):
    x = torch.randn(500, 500, generator=torch.Generator().manual_seed(seed), requires_grad=True)
    assert gradspec.check(torch.linalg.inv, x, order=1).order == 1


@pytest.mark.slow
def test_a_large_inverse_that_is_wrong_still_fails():
    x = np.random.default_rng(0).standard_normal((500, 500), np.float32)
    step = Step("linalg.inv", Form.FUNCTION, (Ref("x"),), result="result")
    coarse = {aten.linalg_inv_ex.default: lambda op, x, **_: op(x.bfloat16().float())}
    assert verdict_with(coarse, case_of("inverse", [step], {}, {"x": x}), "cpu") is FAIL
