"""What `check_function` refuses, what it leaves as it was, and `gradspec check` of a function."""

import copy
import dataclasses
import random
import re
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from small_functions import complaint, kernel, normal, sine  # noqa: E402

from gradspec import UsageError, check_function  # noqa: E402

nn = torch.nn


@dataclasses.dataclass
class Holder:
    x: object


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise NotImplementedError


class Tagged(torch.Tensor):
    pass


def uncopyable():
    module = nn.Linear(4, 4)
    module.cache = module.weight * 2
    return module


def refusing(*_):
    raise NotImplementedError("forward only")


def of_changing_size():
    sizes = iter(range(1, 100))
    return lambda x: (x.sin(), torch.zeros(next(sizes)))


X = normal(3, 4)
SIN = torch.sin
MISUSES = {
    "not the class": lambda: check_function(sine().__self__, X),
    "`fn` must be callable": lambda: check_function(X, X),
    "`reference` must be callable": lambda: check_function(SIN, X, reference=X),
    "order must be 1 or 2": lambda: check_function(SIN, X, order=True),
    "`mutates` must be a tuple": lambda: check_function(SIN, X, mutates=0),
    "keys of `kwargs`, not 1": lambda: check_function(SIN, X, mutates=(1,)),
    "keys of `kwargs`, not -2": lambda: check_function(SIN, X, mutates=(-2,)),
    "which is no tensor": lambda: check_function(torch.mul, X, 2, mutates=(1,)),
    "name the input in `mutates`": lambda: check_function(torch.Tensor.sin_, X),
    "`kwargs` must be a dict": lambda: check_function(SIN, X, kwargs={1: 2}),
    "no input or parameter requires grad": lambda: check_function(SIN, X.detach()),
    "no output requires grad": lambda: check_function(torch.argmax, X),
    "backward raises NotImplementedError": lambda: check_function(sine(refusing), X),
    "the example raises RuntimeError": lambda: check_function(torch.matmul, X, X),
    "the reference raises": lambda: check_function(SIN, X, reference=refusing),
    "the reference's backward raises": lambda: check_function(SIN, X, reference=sine(refusing)),
    "which is 1, and returns 2": lambda: check_function(SIN, X, reference=lambda x: (x, x)),
    "which is 2, and returns 1": lambda: check_function(lambda x: (x, x), X, reference=SIN),
    "also has weight": lambda: check_function(nn.Linear(4, 4), X, reference=SIN),
    "call the lazy module once": lambda: check_function(nn.LazyLinear(4), X),
    "must allow copy.deepcopy": lambda: check_function(uncopyable(), X),
    "scripted": lambda: check_function(torch.jit.script(nn.Linear(4, 4)), X),
    "in a Holder cannot be varied": lambda: check_function(lambda each: each.x, Holder(X)),
    "is a Wrapper": lambda: check_function(SIN, Wrapper._make_wrapper_subclass(Wrapper, (2,))),
    "is sparse": lambda: check_function(SIN, X.to_sparse()),
    "the output has the dtype torch.complex32": lambda: check_function(torch.Tensor.chalf, X),
    "each is empty": lambda: check_function(SIN, normal(0, 2, 2)),
    "not finite": lambda: check_function(SIN, X * torch.nan),
    "could be judged": lambda: check_function(SIN, X * torch.nan, reference=SIN),
    "two equal calls give two shapes": lambda: check_function(of_changing_size(), X),
    "an entry for each": lambda: check_function(SIN, X, shapes="a b"),
    "must be None": lambda: check_function(torch.mul, X, 2, shapes=("a b", "a")),
    "has the shape [3, 4]": lambda: check_function(SIN, X, shapes=("a a",)),
    "gives 2 of 1 inputs": lambda: check_function(SIN, X, shapes=lambda n: (X, X)),
    "no input from shapes": lambda: check_function(SIN, X, shapes=torch.ones),
    "no size could be made": lambda: check_function(SIN, X, shapes=lambda: X),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("words", MISUSES)
def test_a_misuse_is_named(words):
    with pytest.raises(UsageError, match=re.escape(words)):
        MISUSES[words]()


def test_arguments_may_have_any_name_and_a_plain_subclass():
    class Module(nn.Linear):
        def forward(self, id, _v0, torch, **others):
            return super().forward(id) * _v0 + torch * others["lambda"]

    inputs = X.detach().as_subclass(Tagged).requires_grad_(), normal(2), normal(2, seed=1)
    assert check_function(seeded(Module, 4, 2), *inputs, kwargs={"lambda": 0.5}).order == 2


def seeded(make, *arguments):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return make(*arguments)


def model():
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(0.2), nn.Linear(5, 2))


def random_states():
    return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()


@pytest.mark.parametrize("is_method", [False, True])
def test_the_module_and_the_generators_stay_as_they_were(is_method):
    module, x = seeded(model), normal(6, 4)
    before, states = copy.deepcopy(module.state_dict()), random_states()
    with torch.no_grad():
        assert check_function(module.forward if is_method else module, x).order == 2
        assert not torch.is_grad_enabled()
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert all(each.grad is None for each in (x, *module.parameters()))
    assert random_states() == states


def test_the_inputs_stay_as_they_were_if_they_are_written_or_the_check_fails():
    x = normal(3, 4)
    x.grad = torch.ones(3, 4)
    check_function(torch.Tensor.sin_, x, mutates=(0,))
    complaint(kernel(lambda x: x.data.sin_() * 1, lambda v, x: v), x)
    assert torch.equal(x, normal(3, 4))
    assert x._version == 0
    assert torch.equal(x.grad, torch.ones(3, 4))


def test_a_module_is_held_to_a_reference_module_with_its_own_parameters():
    class Wrong(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + sine(lambda v, x: v)(self.bias)

    class Right(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + self.bias.sin()

    reference = Right(4, 2)
    check_function(seeded(Right, 4, 2), X, reference=reference)
    error = complaint(wrong := seeded(Wrong, 4, 2), X, reference=reference)
    assert "the gradient of bias" in str(error)
    exec(error.reproduction, {"fn": reference})
    with pytest.raises(AssertionError):
        exec(error.reproduction, {"fn": wrong})


def test_a_long_reproduction_goes_to_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    error = complaint(sine(lambda v, x: v), normal(30, 30), reference=SIN)
    (path,) = tmp_path.iterdir()
    assert str(path) in str(error)
    assert len(str(error)) < 2000
    assert path.read_text() == error.reproduction


FILE = """\
import torch

class Double(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, v: v * FACTOR)

function = Double.apply
inputs = (torch.linspace(-1, 1, 6, requires_grad=True),)
"""


@pytest.mark.slow
def test_the_command_checks_a_file_that_defines_a_function(shell):
    path = shell.folder / "mine.py"
    path.write_text(FILE.replace("FACTOR", "3"))
    run = shell.gradspec("check", "mine.py")
    assert run.returncode == 1, run.stdout + run.stderr
    assert "the gradient of x" in run.stdout
    (failure,) = shell.results()["failures"]
    script = [sys.executable, shell.out / failure["reproduction"]]
    assert (
        "AssertionError"
        in subprocess.run(script, cwd=shell.folder, capture_output=True, text=True).stderr
    )
    path.write_text(FILE.replace("FACTOR", "2"))
    assert subprocess.run(script, cwd=shell.folder).returncode == 0
    assert shell.gradspec("check", "mine.py").returncode == 0
