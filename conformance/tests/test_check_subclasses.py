"""`check` and `check_function` run an input of a tensor subclass as that subclass."""

import importlib

import pytest
import torch
from scripts import error_of
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

from gradspec import ConformanceError, UsageError, check, check_function

pytestmark = pytest.mark.filterwarnings("ignore")
paired = importlib.import_module("paired")


def sample(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def wrapped(*shape, seed=0):
    return paired.wrap(sample(*shape, seed=seed)).requires_grad_()


class Loud(torch.Tensor):
    """It has only `__torch_function__`, and an attribute."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return result * 2 if paired.FAULT == "loud" and func is torch.sin else result


def loud():
    made = torch.Tensor._make_subclass(Loud, sample(2, 3), True)
    made.unit = "m"
    return made


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        assert isinstance(x, paired.Paired) or not paired.FAULT
        ctx.save_for_backward(y := x.tanh())
        return y

    @staticmethod
    def backward(ctx, grad):
        return torch.ops.aten.tanh_backward(grad, *ctx.saved_tensors)


def through_a_view(x):
    y = x * 2
    y.t()[0].mul_(3)
    return y


def plain_weight():
    return sample(2, 3, seed=1).requires_grad_()


FAULTS = [
    ("wrong_sin", torch.sin, lambda: [wrapped(2, 3)]),
    ("wrong_backward", torch.tanh, lambda: [wrapped(2, 3)]),
    ("second_is_wrong", torch.sin, lambda: [wrapped(2, 3)]),
    # Only where a plain tensor meets it, so the others must stay plain.
    ("wrong_beside_plain", torch.mul, lambda: [wrapped(2, 3), plain_weight()]),
    ("loud", torch.sin, lambda: [loud()]),
]


@pytest.mark.parametrize("checking", [check, check_function])
@pytest.mark.parametrize(("fault", "fn", "inputs"), FAULTS)
def test_a_fault_in_its_kernels_is_caught(monkeypatch, checking, fault, fn, inputs):
    coverage = checking(fn, *inputs())
    assert coverage.order == 2 and any(" ran as " in each for each in coverage.notes)
    monkeypatch.setattr(paired, "FAULT", fault)
    with pytest.raises(ConformanceError) as caught:
        checking(fn, *inputs())
    assert isinstance(error_of(caught.value.reproduction), AssertionError)
    monkeypatch.setattr(paired, "FAULT", None)
    assert error_of(caught.value.reproduction) is None


@pytest.mark.parametrize(
    ("fault", "fn", "words"),
    [
        ("wrong_sin", lambda x: (x * 2).sin().sum(), "^sin at .*subclass.*CPU eager passes"),
        ("copying_view", through_a_view, "^t at .*not share memory"),
        ("wrong_backward", Tanh.apply, "as a black box"),
        ("slip", torch.sin, "^sin at .* raises"),
    ],
)
def test_check_names_the_step(monkeypatch, fault, fn, words):
    assert check(fn, wrapped(2, 3)).order == 2
    monkeypatch.setattr(paired, "FAULT", fault)
    with pytest.raises(ConformanceError, match=words):
        check(fn, wrapped(2, 3))


@pytest.mark.parametrize("checking", [check, check_function])
def test_a_module_may_hold_one_and_keeps_it(checking):
    layer = nn.Linear(3, 2)
    values = layer.weight.detach().clone()
    layer.weight = nn.Parameter(TwoTensor(values.clone(), values.clone()))
    assert "weight ran as TwoTensor" in checking(layer, sample(4, 3)).notes
    assert layer.weight.grad is None and layer.weight.b.equal(values)


def test_a_checkpoint_and_an_input_with_gaps():
    x = paired.wrap(sample(4, 6))[:, ::2].requires_grad_()
    assert check(lambda x: checkpoint(torch.sin, x, use_reentrant=False), x).order == 2


def test_a_wrong_backward_is_still_found_by_differences():
    class Halved(Tanh):
        backward = staticmethod(lambda ctx, grad: Tanh.backward(ctx, grad) / 2)

    with pytest.raises(ConformanceError, match="finite differences"):
        check_function(Halved.apply, wrapped(2, 3))


def test_a_reference_gets_plain_tensors(monkeypatch):
    monkeypatch.setattr(paired, "FAULT", "wrong_sin")
    with pytest.raises(ConformanceError, match="the reference gives"):
        check_function(torch.sin, wrapped(2), reference=lambda x: x.sin())


def test_a_named_subclass_wraps_plain_inputs(monkeypatch):
    monkeypatch.setattr(paired, "FAULT", "wrong_sin")
    with pytest.raises(ConformanceError, match="CPU eager passes"):
        check(torch.sin, plain_weight(), backend="subclass:paired")
    with pytest.raises(ConformanceError, match="CPU eager passes"):
        check(torch.sin, plain_weight(), backend="context:paired:Mode")
    with pytest.raises(ConformanceError, match="plain tensors give"):
        check_function(torch.sin, plain_weight(), subclass="paired")


def test_one_that_is_more_than_its_values_needs_its_module():
    x = importlib.import_module("masked_tensors").wrap(sample(3)).requires_grad_()
    with pytest.raises(UsageError, match="as subclass:MODULE"):
        check(torch.exp, x)
    with pytest.raises(UsageError, match='subclass="MODULE"'):
        check_function(torch.exp, x)
    coverage = check(torch.exp, x, backend="subclass:masked_tensors", order=1)
    assert coverage.notes == ("x ran as MaskedTensor",)


@pytest.mark.parametrize(
    ("words", "inputs", "backend"),
    [
        ("copies of the tensor differ", [paired.Paired(sample(2), sample(2, seed=1))] * 2, "torch"),
        ("not Paired and Loud", [wrapped(2, 3), loud()], "torch"),
        ("only in eager mode", [wrapped(2), wrapped(2)], "trace"),
    ],
)
def test_what_cannot_run_as_it_is_is_refused(words, inputs, backend):
    with pytest.raises(UsageError, match=words):
        check(torch.mul, *inputs, backend=backend)


FILE = """
import os, torch

class Mine(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return result * 2 if os.environ.get("FAULT") and func is torch.sin else result

{} = torch.sin
inputs = (torch.Tensor._make_subclass(Mine, torch.tensor([0.5, 2.0]), True),)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["program", "function"])
def test_a_subclass_that_the_checked_file_defines(shell, name):
    (shell.folder / "model.py").write_text(FILE.format(name))
    run = shell.gradspec("check", "model.py", FAULT="1")
    assert run.returncode == 1, run.stdout + run.stderr
    script = shell.out / shell.results()["failures"][0]["reproduction"]
    assert "AssertionError" in shell.python(script, FAULT="1").stderr
    assert shell.python(script).returncode == 0
