"""Each mode of `check_function` catches a faulty function, and passes its twin."""

import random
import re

import pytest

torch = pytest.importorskip("torch")

from small_functions import complaint, function, headline, kernel, normal, sine  # noqa: E402

from gradspec import ConformanceError, UsageError, check_function  # noqa: E402
from gradspec.blackbox.faults import Fault  # noqa: E402
from gradspec.blackbox.plan import Request, check_in_every_use  # noqa: E402
from gradspec.model.modes import modes_named  # noqa: E402

F = torch.nn.functional
PAIRS = {}


def pair(mode, rule, words, count=1, **options):
    """Registers a function from `buggy` to a callable of `count` tensors."""

    def register(make):
        PAIRS[make.__name__] = make, mode, rule, words, count, options
        return make

    return register


def complete(value, gradient, tangent=None, vmap=None):
    """A Function that `torch.func` takes. Its formulas get their vectors, and then the inputs."""

    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)
        ctx.set_materialize_grads(False)

    methods = {
        "forward": lambda *inputs: value(*inputs),
        "setup_context": setup_context,
        "backward": lambda ctx, *v: gradient(*v, *ctx.saved_tensors),
        "jvp": tangent and (lambda ctx, *t: tangent(*t, *ctx.saved_tensors)),
        "vmap": vmap,
    }
    members = {name: staticmethod(each) for name, each in methods.items() if each}
    members["generate_vmap_rule"] = not vmap
    return type("Kernel", (torch.autograd.Function,), members).apply


def sine_with(tangent=lambda t, x: t * x.cos(), gradient=lambda v, x: v * x.cos(), vmap=None):
    return complete(torch.sin, gradient, tangent, vmap)


def product_with(tangent=None, vmap=None):
    return complete(torch.mul, lambda v, x, y: (v * y, v * x), tangent, vmap)


def compiled(fn):
    return torch.compile(fn, backend="aot_eager")


@pair("jvp", "FWD-1", r"^jvp: the tangent of the output at \[., .\] is .* finite differences")
def wrong_tangent(buggy):
    return sine_with(lambda t, x: t * x.cos() * (1.001 if buggy else 1))


@pair("jvp", "FWD-1", "the reference gives", reference=torch.sin)
def wrong_tangent_by_reference(buggy):
    return wrong_tangent(buggy)


@pair("jvp", "FWD-1", "the dropped tangent")
def fast_path_without_grad(buggy):
    return lambda x: (x.detach() if buggy and not x.requires_grad else x).sin()


@pair("jvp", "FWD-1", "jvp with inputs that require grad")
def other_path_with_grad(buggy):
    return lambda x: wrong_tangent(buggy)(x) if x.requires_grad else x.sin()


@pair("jvp", "FWD-1", "jvp by input1 alone", 2)
def absent_tangent(buggy):
    def tangent(s, t, x, y):
        if s is None:
            return t * (y if buggy else x)
        return s * y if t is None else s * y + t * x

    return product_with(tangent)


@pair("jvp", "FWD-1", "finite differences give a finite one")
def tangent_that_is_no_number(buggy):
    return sine_with(lambda t, x: t * (x.sqrt() if buggy else x).cos())


@pair("jvp", "FWD-1", "^jvp: the output at")
def wrong_primal(buggy):
    return lambda x: x.sin() + (buggy and torch.autograd.forward_ad._current_level >= 0)


@pair("jvp", "FWD-1", "raises AttributeError")
def slip_in_jvp(buggy):
    return sine_with(lambda t, x: t * (x.cosine() if buggy else x.cos()))


@pair("jvp-jvp", "FWD-3", "the second tangent of the output")
def constant_slope(buggy):
    # PyTorch does not differentiate the `jvp` of a Function.
    return sine_with() if buggy else torch.sin


@pair("jvp-vjp", "FWD-4", "the tangent of the gradient of input0")
def detached_in_backward(buggy):
    return sine_with(gradient=lambda v, x: v * (x.detach() if buggy else x).cos())


@pair("third", "MODE-1", "the third gradient of input0")
def detached_in_double_backward(buggy):
    cosine = kernel(torch.cos, lambda v, x: -v * (x.detach() if buggy else x).sin(), once=False)
    return sine(lambda v, x: v * cosine(x), once=False)


@pair("vmap", "MODE-2", "vmap over the cotangents, in the first dimension")
def backward_mixes_the_batch(buggy):
    def rule(info, dims, v):
        return (v.flip(dims[0]) if buggy else v.clone()), dims[0]

    copy = complete(torch.clone, lambda v, x: v, vmap=rule)
    return sine_with(gradient=lambda v, x: copy(v) * x.cos())


@pair("vmap", "MODE-3", "vmap over every input, in the last dimension")
def batch_is_taken_to_be_first(buggy):
    return sine_with(vmap=lambda info, dims, x: (x.sin(), 0 if buggy else dims[0]))


@pair("vmap", "MODE-3", "vmap over input0 alone", 2)
def unbatched_input_is_misread(buggy):
    def rule(info, dims, *inputs):
        x, y = (
            (e[:1] if buggy else e) if dim is None else e.movedim(dim, 0)
            for e, dim in zip(inputs, dims, strict=True)
        )
        return x * y, 0

    return product_with(vmap=rule)


@pair("checkpoint", "MODE-4", "checkpoint, not reentrant: the gradient of x")
def generator_that_is_not_restored(buggy):
    # It is seeded at the start of every trial, so only a recomputation draws anew.
    def fn(x):
        noise = torch.tensor(random.random()) if buggy else torch.rand(())
        return F.dropout(x) * noise

    return fn


@pair("checkpoint", "MODE-4", "checkpoint, reentrant: the output")
def other_values_without_grad(buggy):
    return lambda x: x.sin() * (2 if buggy and not torch.is_grad_enabled() else 1)


class Counting(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.scale, self.step = torch.nn.Parameter(torch.ones(())), step
        self.calls = 0

    def forward(self, x):
        self.calls += self.step
        return (x * self.scale * (1 + self.calls - self.step)).sin()


@pair("checkpoint", "MODE-4", "checkpoint, not reentrant: the gradient of x")
def state_between_calls(buggy):
    return Counting(int(buggy))


@pair("partial", "MODE-7", "after two more passes: the gradient of input0")
def reused_buffer(buggy):
    buffers = {}

    def gradient(v, x):
        buffer = buffers.setdefault(x.dtype, torch.empty_like(x)) if buggy else torch.empty_like(x)
        return buffer.copy_(v * x.cos())

    return sine(gradient)


@pair("partial", "MODE-5", r"only the output\[1\] is used")
def absent_cotangent(buggy):
    def gradient(v, w, x):
        if v is None:
            return w * (1 if buggy else 2)
        return v * x.cos() + (0 if w is None else 2 * w)

    return complete(lambda x: (x.sin(), x * 2), gradient)


def exponentials(x):
    middle = x.exp()
    return middle, middle * 3


@pair(
    "partial", "MODE-5", r"by the outputs: the gradient of the output\[0\]", reference=exponentials
)
def output_is_cut_off(buggy):
    return lambda x: (x.exp(), x.exp() * 3) if buggy else exponentials(x)


@pair("partial", "MODE-6", "input1 is a tensor, but .* None", 2, reference=lambda x, y: x.sin())
def zeros_for_none(buggy):
    return kernel(lambda x, y: x.sin(), lambda v, x, y: (v * x.cos(), y * 0 if buggy else None))


@pair("partial", "MODE-6", "has set input0.grad")
def backward_sets_grad(buggy):
    def gradient(v, x):
        if buggy and x.grad is None:
            x.grad = torch.zeros_like(x)
        return v * x.cos()

    return sine(gradient)


@pair("second-call", "MODE-8", "the example after a call .rows is 1.", shapes=["rows 3"])
def remembers_the_fewest_rows(buggy):
    rows = set()

    def fn(x):
        rows.add(len(x))
        return x.sin() / (min(rows) if buggy else len(x))

    return fn


@pair("second-call", "MODE-8", "rows is 1", shapes=["rows 3"], reference=lambda x: x / len(x))
def traced_with_a_size(buggy):
    return torch.jit.trace(lambda x: x / (len(x) if buggy else x.size(0)), torch.ones(2, 3))


class Caching(torch.nn.Module):
    def __init__(self, buggy):
        super().__init__()
        self.weight, self.buggy, self.cache = torch.nn.Parameter(torch.ones(3)), buggy, None

    def forward(self, x):
        if not torch.is_grad_enabled():
            self.cache = self.weight.exp()
        return x * (self.cache if self.buggy and self.cache is not None else self.weight.exp())


@pair("second-call", "MODE-8", "after a call .under no_grad.: the gradient of weight")
def cache_from_no_grad(buggy):
    return Caching(buggy)


@pair("second-call", "MODE-8", "^under inference_mode: the output")
def other_values_in_inference(buggy):
    def fn(x):
        if not torch.is_inference_mode_enabled():
            return x.sin()
        return x.cos() if buggy else x.sin()

    return fn


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PAIRS)
def test_a_mode_tells_a_fault_from_its_twin(name):
    make, mode, rule, words, count, options = PAIRS[name]
    inputs = [normal(2, 3, seed=at) for at in range(count)]
    assert check_function(make(False), *inputs, mode=mode, **options).modes == (mode,)
    with pytest.raises(Fault) as caught:
        check_in_every_use(Request(make(True), inputs, modes=modes_named(mode), **options))
    assert re.search(words, str(caught.value)) and caught.value.rule == rule
    # A new function has none of the state that the check has left.
    script = caught.value.script([])
    with pytest.raises(type(caught.value.__cause__ or AssertionError())):
        exec(script, {"fn": make(True)})
    if name != "generator_that_is_not_restored":  # Its twin draws other numbers.
        exec(script, {"fn": make(False)})


def wide(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def layer_norm(x):
    return F.layer_norm(x, (3,))


def layer_norm_by_formula(x):
    return (x - x.mean()) / (x.var(correction=0) + 1e-5).sqrt()


def test_the_third_gradient_of_layer_norm_is_wrong():
    x = wide([1.0, 2.0, 4.0])
    assert "third: the third gradient of x" in headline(layer_norm, x, mode="third")
    assert check_function(layer_norm_by_formula, x, mode="third").order == 3


def test_a_reference_that_differences_contradict_is_no_truth():
    x, options = wide([1.0, 2.0, 4.0]), {"mode": "third", "reference": layer_norm}
    assert "stand in for the reference" in str(check_function(layer_norm_by_formula, x, **options))
    assert "finite differences give" in headline(layer_norm, x, **options)


def test_forward_over_forward_of_solve_is_wrong():
    def total(a):
        return torch.linalg.solve(a, torch.tensor([1.0, 2.0], dtype=a.dtype)).sum()

    error = complaint(total, wide([[3.0, 1.0], [-1.0, 2.0]]), mode="jvp-jvp")
    assert "the second tangent" in str(error)


def test_a_compiled_function_is_held_to_its_own_eager_graph():
    found = headline(compiled(exponentials), normal(2), mode="jvp-jvp,partial")
    assert "by the outputs" in found and "without torch.compile" in found
    assert not check_function(
        compiled(lambda x: (x.exp(), x.sin())), normal(2), mode="partial"
    ).unjudged


def test_the_outputs_of_one_function_have_no_path_between_them():
    def fused(factor):
        return kernel(exponentials, lambda v, w, x: (v + factor * w) * x.exp())

    options = {"mode": "partial", "reference": exponentials}
    assert "no path between" in check_function(fused(3), normal(2), **options).unjudged[0]
    assert "the gradient of input0" in headline(fused(2), normal(2), **options)


def test_a_surrogate_is_held_to_the_tangent_of_its_reference():
    def rounding(factor):
        return complete(torch.round, lambda v, x: v, lambda t, x: t * factor)

    options = {"mode": "jvp", "reference": lambda x: x + (x.round() - x).detach()}
    assert check_function(rounding(1), normal(4), **options).modes == ("jvp",)
    assert "the reference gives" in headline(rounding(0), normal(4), **options)
    with pytest.raises(UsageError, match="the gradient is no derivative"):
        reference = function(lambda ctx, x: x.round(), lambda ctx, v: v)
        check_function(rounding(1), normal(4), mode="jvp", reference=reference)


@pytest.mark.parametrize(
    ("mode", "fn", "words"),
    [
        ("jvp", sine(), "must implement the jvp function"),
        ("jvp-jvp", sine(once=False), "setup_context"),
        ("jvp-vjp", sine(), "differentiable only once"),
        ("third", sine(), "differentiable only once"),
    ],
)
def test_a_mode_that_is_lacking_is_not_judged(mode, fn, words):
    with pytest.raises(UsageError, match=f"no mode could be judged:\n  {mode}.*{words}"):
        check_function(fn, normal(3), mode=mode)
    coverage = check_function(fn, normal(3), mode=[mode, "checkpoint"])
    assert coverage.modes == ("checkpoint",) and "\nModes: checkpoint\n" in str(coverage)
    assert re.search(f"Not judged: {mode}.*{words}", str(coverage))


@pytest.mark.parametrize(
    ("fn", "words"),
    [(sine(), "setup_context"), (lambda x: x.sin() if x.sum() < 99 else x, "control flow")],
)
def test_batched_cotangents_are_judged_where_samples_cannot_be(fn, words):
    coverage = check_function(fn, normal(2, 3), mode="vmap")
    assert coverage.modes == ("vmap",) and words in coverage.unjudged[0]


def test_batched_values_are_judged_where_their_gradients_cannot_be():
    @torch.library.custom_op("check_function_modes::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    double.register_autograd(lambda ctx, v: v * 2)
    double.register_vmap(lambda info, dims, x: (x * 3, dims[0]))
    assert "first dimension: the output at" in headline(double, normal(2), mode="vmap")


def test_a_broken_vmap_rule_is_no_lack():
    broken = sine_with(vmap=lambda info, dims, x: x.sin())
    assert "two returns" in headline(broken, normal(2, 3), mode="vmap")


@pytest.mark.parametrize(
    ("dtype", "mode"), [(torch.float32, "jvp,third,vmap"), (torch.bfloat16, "jvp,partial")]
)
def test_kinks_and_random_numbers_raise_no_alarm(dtype, mode):
    def fn(x):
        return F.dropout(x.relu() + x.sin(), 0.25), x.amax(-1)

    x = torch.tensor([[0.0, 1.5, 1.5], [-1.0, 0.25, 0.0]], dtype=dtype, requires_grad=True)
    assert check_function(fn, x, mode=mode).modes == tuple(mode.split(","))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tangent_is_judged_in_the_only_dtype_of_a_kernel(dtype):
    def only(factor):
        def fn(x):
            assert x.dtype is dtype
            return sine_with(lambda t, x: t * x.cos() * factor)(x)

        return fn

    x = normal(4, 8, dtype=dtype)
    assert check_function(only(1), x, mode="jvp").modes == ("jvp",)
    factor = 1.01 if dtype is torch.float32 else 2
    assert "finite differences" in headline(only(factor), x, mode="jvp")
    with pytest.raises((UsageError, ConformanceError)):  # Too close to call is no pass.
        check_function(only(1.5), x, mode="jvp")


def test_other_random_numbers_excuse_only_a_random_function():
    def shifting(draw):
        return lambda x: draw(x) + torch._C._functorch.is_batchedtensor(x)

    assert "other random numbers" in str(
        check_function(shifting(F.dropout), normal(9), mode="vmap")
    )
    assert "a loop gives" in headline(shifting(torch.sin), normal(9), mode="vmap")


def test_buffers_and_written_inputs_raise_no_alarm():
    norm = torch.nn.BatchNorm1d(2, affine=False)
    assert len(check_function(norm, normal(3, 2), mode="jvp,vmap,checkpoint,partial").modes) == 4
    written = check_function(torch.sin_, normal(), mutates=[0], mode="all")
    assert len(written.modes) == 9 and not written.unjudged


def test_state_in_buffers_excuses_no_other_state():
    class Moving(Counting):
        def __init__(self, step):
            super().__init__(step)
            self.register_buffer("shift", torch.zeros(()))

        def forward(self, x):
            return super().forward(x + self.shift.add_(1))

    assert check_function(Moving(0), normal(3), mode="second-call").modes == ("second-call",)
    assert "the example after a call" in headline(Moving(1), normal(3), mode="second-call")


def test_a_reentrant_checkpoint_leaves_the_grad_of_a_held_tensor_alone():
    held = normal(3, seed=1)
    assert (
        "holds itself"
        in check_function(lambda x: x * held, normal(3), mode="checkpoint").unjudged[-1]
    )
    assert held.grad is None


def test_modes_are_named_and_limited_by_the_order():
    plain = check_function(torch.sin, normal(3))
    assert plain.modes == ("vjp",) and "Modes" not in str(plain)
    first = check_function(torch.sin, normal(3), mode="all", order=1)
    assert first.modes == ("vjp", "jvp", "vmap", "checkpoint", "partial", "second-call")
    with pytest.raises(UsageError, match="the mode third has order 3"):
        check_function(torch.sin, normal(3), mode="jvp,third", order=1)
    with pytest.raises(UsageError, match="unknown mode 'jpv'"):
        check_function(torch.sin, normal(3), mode="jpv")


def test_the_variations_of_vjp_run_only_in_that_mode():
    misreading = sine_with(gradient=lambda v, x: (v if v.is_contiguous() else v * 2) * x.cos())
    assert check_function(misreading, normal(2, 3), mode="jvp").modes == ("jvp",)
    assert "is transposed" in headline(misreading, normal(2, 3), mode="jvp,vjp")
