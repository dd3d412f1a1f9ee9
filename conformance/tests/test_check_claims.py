"""`check` judges what shapes a gradient, or refuses it by name. It never passes it unseen."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import gradspec
import refgrad
from gradspec.checker.record import UserCode, record


def sample(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()


def refused(words, function, *inputs, **options):
    with warnings.catch_warnings(), pytest.raises(gradspec.UsageError, match=words):
        warnings.simplefilter("ignore")
        gradspec.check(function, *inputs, **options)


def overwritten(x):
    return x.exp().mul_(2)


def saves_an_inference_tensor(x):
    with torch.inference_mode():
        y = x + 1
    return x * y


@pytest.mark.parametrize(
    ("function", "x", "words"),
    [
        (torch.sin, torch.ones(2), "no input or parameter requires grad"),
        (lambda x: x.sin().detach(), sample(2), "no output depends"),
        (torch.no_grad()(torch.sin), sample(2), "no output depends"),
        (lambda x: x > 0, sample(2), "no output depends"),
        (lambda x: x.sum().item(), sample(2), "returns no tensor"),
        (torch.sin, sample(0), "empty"),
        (lambda x: (-x.exp()).sqrt(), sample(2), "unjudged"),
        (overwritten, sample(2), "modified by an inplace operation"),
        (saves_an_inference_tensor, sample(2), "Inference tensors cannot be saved"),
    ],
)
def test_no_pass_without_a_gradient(function, x, words):
    refused(words, function, x)


def test_order_zero_asks_for_values_alone():
    assert str(gradspec.check(torch.sin, torch.ones(2), order=0)).endswith("but no gradients.")
    with SinIsCos(), pytest.raises(gradspec.ConformanceError):
        gradspec.check(torch.sin, torch.ones(2), order=0)


def test_an_order_is_lowered_only_if_it_was_not_asked_for():
    assert gradspec.check(torch.sin, sample(2)).order == 2
    assert "no second gradients" in str(gradspec.check(torch.sin, sample(2), backend="forward"))
    assert gradspec.check(torch.sin, sample(2), backend="forward", order=1).order == 1
    refused("forward has only order 1", torch.sin, sample(2), backend="forward", order=2)


def test_a_second_gradient_that_does_not_exist_is_not_claimed():
    def loss(x):
        return F.multi_margin_loss(x, torch.tensor([0, 1]), p=2)

    assert gradspec.check(loss, sample(2, 2)).order == 1
    refused("no second gradient was compared", loss, sample(2, 2), order=2)


class Tagged(torch.Tensor):
    pass


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return -grad


class Dispatching(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


def inside(context):
    def function(x):
        with context():
            return x.sin()

    return function


def after_doing(effect):
    def function(x):
        y = x.sin()
        effect(y)
        return y.cos()

    return function


def in_a_thread(x):
    with ThreadPoolExecutor() as pool:
        return pool.submit(torch.sin, x).result() * x


def scripted(source):
    return torch.jit.CompilationUnit(f"def f(x):\n    return {source}\n").f


OUTSIDE = sample(3)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.as_subclass(Tagged).sin(), "subclass Tagged"),
        (lambda x: x.sin().as_subclass(Tagged), "subclass Tagged"),
        (inside(lambda: torch.autograd.graph.saved_tensors_hooks(abs, abs)), "saved-tensor hooks"),
        (inside(Dispatching), "dispatch modes"),
        (inside(lambda: torch.autocast("cpu")), "autocast"),
        (after_doing(lambda y: y.grad_fn._raw_saved_self), "grad_fn._raw_saved_self"),
        (after_doing(scripted("x.mul_(2)")), "write was not recorded"),
        (after_doing(lambda y: y.detach().numpy().fill(0)), "read-only"),
        (lambda x, f=scripted("x.sin()"): f(x) * x, "history .* not recorded"),  # noqa: B008
        (lambda x, f=scripted("x.sin()"): f(OUTSIDE) * x, "history .* not recorded"),  # noqa: B008
        (in_a_thread, "history .* not recorded"),
        (torch.func.vmap(torch.sin), "torch.func"),
        (torch.compile(lambda x: x.sin(), backend="aot_eager"), "torch.compile"),
    ],
)
def test_what_recording_would_drop_is_refused(function, words):
    refused(words, function, sample(3))


def test_what_a_module_brings_along_is_refused():
    layer = nn.Linear(3, 2)
    layer.bias.grad_dtype = torch.half
    refused("grad_dtype of bias", layer, sample(3))


def test_what_an_input_brings_along_is_refused():
    x = sample(3)
    earlier = x * 2
    refused("before the call", lambda x: x * earlier, x)
    refused("shares its memory", lambda a, b: a.mul_(2)[:2] * b, earlier, earlier[1:])
    refused("a leaf", torch.relu_, x.view(3))


def test_a_view_with_a_history_keeps_its_strides():
    program = record(UserCode(torch.sin, [(sample(3, 4) * 2)[:, ::2]]), torch, "cpu")
    assert ([step.op for step in program.body], program.run(torch)[0][0].stride()) == (
        ["sin"],
        (4, 2),
    )


def test_a_detached_alias_gets_no_history_from_a_write():
    def function(first, second, weight):
        first.mul_(weight)
        return second + 1

    memory = torch.ones(3)
    refused("no output depends", function, memory, memory.detach(), sample(3))


class SinIsCos(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return (torch.cos if function is torch.sin else function)(*args, **kwargs or {})


def test_a_function_mode_is_part_of_the_code_inside_and_of_the_backend_outside():
    def function(x):
        with SinIsCos():
            return torch.sin(x)

    assert record(UserCode(function, [sample(2)]), torch, "cpu").ops == ["cos"]
    with SinIsCos(), pytest.raises(gradspec.ConformanceError):
        gradspec.check(torch.sin, sample(2))


def test_another_default_dtype_is_no_false_alarm():
    torch.set_default_dtype(torch.float64)
    try:
        assert gradspec.check(lambda x: x * (x > 0).double() * 0.1, sample(3)).order == 2
        refused("dtype is the default", lambda x: x * ((x > 0) * 0.1), sample(3))
    finally:
        torch.set_default_dtype(torch.float32)


def dropping_zeros(graph, inputs):
    for node in graph.graph.nodes:
        if node.target == "add" and getattr(node.args[1], "target", 0) is torch.zeros_like:
            node.replace_all_uses_with(node.args[0])
    graph.recompile()
    return graph.forward


def test_a_compiler_sees_a_constant_and_may_not_fold_it_into_an_alias(monkeypatch):
    def written(x):
        room = torch.full((3,), 2.0)
        room[1] = x[0]
        return room * x

    monkeypatch.setattr(gradspec, "folding", dropping_zeros, raising=False)
    backend = "compile:gradspec:folding"
    assert gradspec.check(written, sample(3), backend=backend).order == 1
    with pytest.raises(gradspec.ConformanceError, match="memory"):
        gradspec.check(lambda x: x + torch.zeros(3), sample(3), backend=backend)


class Marked(nn.Parameter):
    pass


def test_ordinary_habits_are_no_false_alarm():
    torch.manual_seed(0)
    layer, scale = nn.Linear(3, 3), sample(1) * 0.1
    layer.bias = Marked(layer.bias.detach())
    layer.register_forward_hook(lambda module, inputs, output: output * 2)
    layer.weight.register_hook(print).remove()

    def function(x):
        y = layer(x.relu_()) * scale
        assert y.grad_fn is not None and y.detach().numpy().size
        y.retain_grad()
        with torch.no_grad(), torch.device("cpu"):
            shift = checkpoint(torch.sin, y, use_reentrant=False) + torch.ones(3)
        return F.softplus(y + shift)

    with pytest.warns(UserWarning, match="NumPy"):
        assert gradspec.check(function, Reversed.apply(sample(2, 3))).order == 2


@pytest.mark.parametrize("calls_that_fit", range(12))
def test_running_out_of_memory_is_never_a_pass(monkeypatch, calls_that_fit):
    def sin(x, real=refgrad.sin):
        calls.append(x)
        if len(calls) == calls_that_fit + 1:
            raise MemoryError
        return real(x)

    calls = []
    monkeypatch.setattr(refgrad, "sin", sin)
    try:
        gradspec.check(lambda x: torch.sin(x).exp(), sample(3))
    except gradspec.UsageError as error:
        assert "MemoryError" in str(error)
    else:
        assert len(calls) <= calls_that_fit


def test_the_command_says_what_it_judged_or_why_it_could_not(shell):
    file = shell.folder / "mine.py"
    source = "import torch\ntorch.set_grad_enabled(False)\nprogram = torch.sin\n"
    file.write_text(f"{source}inputs = (torch.ones(2),)")
    run = shell.gradspec("check", file)
    assert run.returncode == 2 and "no input or parameter requires grad" in run.stderr
    assert "Conforms" not in run.stdout and shell.results()["summary"]["unjudged"] == 1
    file.write_text(f"{source}inputs = (torch.ones(2, requires_grad=True),)\norder = 1")
    run = shell.gradspec("check", file)
    assert run.returncode == 0 and "gradients, but no second gradients" in run.stdout


def test_the_reproduction_of_a_wrong_value_passes_once_that_is_mended(shell):
    (shell.folder / "wrong.py").write_text("import torch\ntorch.gt = torch.lt")
    run = shell.gradspec("run", "--import", "wrong", "-n1", "--case", "ops/gt/t2x3,t2x3/plain")
    assert run.returncode == 1
    (shell.folder / "wrong.py").write_text("")
    run = shell.gradspec("check", shell.out / shell.results()["failures"][0]["reproduction"])
    assert run.returncode == 0 and "but no gradients" in run.stdout
