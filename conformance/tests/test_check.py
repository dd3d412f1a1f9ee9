"""`gradspec.check` on a user's functions and modules."""

import copy
import inspect

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import gradspec
from gradspec.checker.record import UserCode, record


def sample(*shape, requires_grad=True):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).requires_grad_(requires_grad)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(
            nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(inplace=True)
        )
        self.head = nn.Linear(2, 3)

    def forward(self, x, labels):
        y = self.inner(x)
        pooled = F.adaptive_avg_pool2d(F.max_pool2d(F.silu(y + x), 2), 1)
        return F.cross_entropy(self.head(torch.flatten(pooled, 1)), labels)


def test_a_residual_network_passes_and_is_left_as_it_was():
    torch.manual_seed(0)
    model, x = Residual(), sample(2, 2, 4, 4)
    before = copy.deepcopy(model.state_dict())
    gradspec.check(model, x, torch.tensor([0, 2]))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(each.grad is None and each._version <= 2 for each in [x, *model.parameters()])


@pytest.mark.parametrize("backend", ["torch", "reference"])
def test_a_transformer_block_passes(backend):
    torch.manual_seed(0)
    block = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True).eval()
    gradspec.check(block, sample(2, 3, 4), backend=backend)


def replayed_equals_eager(function, *inputs):
    program = record(UserCode(function, inputs), torch, "cpu")
    torch.testing.assert_close(program.run(torch)[1][0], function(*inputs), rtol=0, atol=0)
    gradspec.check(function, *inputs)
    return program


def written_constant(x):
    room = torch.zeros(3, 4)
    row = room[1]
    row.copy_(x[0])
    room[2] = 2 - x[1]
    return room


@pytest.mark.parametrize(
    "function",
    [
        written_constant,
        lambda x: (1 / x.T + 2**x.mT - x.square().t()) % 3,
        lambda x: x[x > 0].sum() + x[[0, 1], 1:].sum() + x[..., None].sum(),
        lambda x: x.t().sin().t().view(-1),  # Depends on the strides that sin gives.
        lambda x: x.double().type_as(x).to("cpu").max(1).values * x.size(0),
        lambda x: torch.cat(x.split(2, dim=1), dim=0).relu().softmax(-1),
        lambda x: F.normalize(x) + torch.ones_like(x).cumprod(0),
        lambda x: x.masked_fill(~((x > 0) & (x < 1)), 0.5).mean(axis=0, keepdims=True),
    ],
)
def test_a_recording_computes_what_the_code_does(function):
    replayed_equals_eager(function, sample(3, 4))


def test_steps_that_no_input_reaches_become_constants():
    program = replayed_equals_eager(lambda x: x * torch.arange(4.0).logcumsumexp(0), sample(4))
    assert [step.op for step in program.body] == ["mul"]


def test_aliased_inputs_stay_aliased_and_unwritten():
    def scale_first(first, second, weight):
        first.mul_(weight)
        return second * 1

    memory = torch.ones(5)
    inputs = (memory[:3], memory[2:], torch.tensor(3.0, requires_grad=True))
    gradspec.check(scale_first, *inputs)
    assert (memory.tolist(), memory._version, memory.requires_grad) == ([1] * 5, 0, False)
    program = record(UserCode(scale_first, inputs), torch, "cpu")
    assert program.run(torch)[1][0].tolist() == [3, 1, 1]


def test_a_reassigned_buffer_is_restored():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            self.calls = self.calls + 1
            return x * self.calls

    module = Counting()
    calls = module.calls
    gradspec.check(module, sample(2))
    assert module.calls is calls and calls.item() == 0


def test_the_first_wrong_step_is_named_with_its_line():
    def function(x):
        y = x.sin()
        z = torch.as_strided_scatter(y, x[:2].exp(), (2,), (1,))
        return z.cos()

    with pytest.raises(gradspec.ConformanceError) as raised:
        gradspec.check(function, sample(4))
    line = inspect.getsourcelines(function)[1] + 2
    assert str(raised.value).startswith(f"as_strided_scatter at {__file__}:{line} `z = torch.as_")


def test_an_error_that_the_reference_does_not_share_is_the_backends():
    def function(x, base):
        view = base[:1]
        base.copy_(x)
        view.mul_(3)
        return base

    with pytest.raises(gradspec.ConformanceError, match=r"^mul at .* `view.mul_\(3\)`.* raises"):
        gradspec.check(function, sample(2), torch.zeros(2))


def test_order_one_leaves_out_second_gradients():
    x = sample(3).double().abs() + 1
    gradspec.check(torch.lgamma, x, order=1)
    with pytest.raises(gradspec.ConformanceError, match="second gradient"):
        gradspec.check(torch.lgamma, x)


def test_any_of_tied_indices_is_right():
    gradspec.check(lambda x: x.mode(0), torch.ones(40, 2, requires_grad=True))


def long_loop(x):
    while True:
        x = x + 1


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: torch.autograd.grad(x.sum(), x), "test_check.py.* the use of grad"),
        (lambda x: x.sum().backward(), "the use of backward"),
        (lambda x: x.sin().requires_grad_(False), "clearing requires_grad"),
        (lambda x: x.sin().unsafe_chunk(2)[0].mul_(2), "a black box gave a view"),
        (lambda x: x.sin().data.mul_(2), "a black box gave a view"),
        (lambda x: x.to_sparse(), "sparse and nested"),
        (lambda x: x @ x, "test_check.py.* raised RuntimeError"),
        (lambda x: x.add_(1), "raised RuntimeError: a leaf"),
        (lambda x: 1 / 0, "test_check.py.* raised ZeroDivisionError"),
        (lambda x: x.clone().unfold(1, 2, 1).mul_(2), "UNDEF-1"),
        (lambda x: x.detach().clone().resize_(99), "UNDEF-7"),
        (lambda x: torch.ones(2), "nothing to check"),
        (lambda x: x * torch.zeros(10**6, 3, 4), "5,000,000 elements"),
        (long_loop, "2,000 steps"),
    ],
)
def test_what_cannot_be_checked_is_refused_by_name(function, words):
    with pytest.raises(gradspec.UsageError, match=words):
        gradspec.check(function, sample(3, 4))


def test_autocast_is_refused():
    with torch.autocast("cpu"), pytest.raises(gradspec.UsageError, match="autocast"):
        gradspec.check(torch.sin, torch.ones(2))
