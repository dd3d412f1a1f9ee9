"""What `check` cannot record as steps: black boxes, random draws, checkpoints and hooks."""

import copy
import inspect

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import gradspec
from gradspec.checker.record import UserCode, record


def sample(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()


def failure(function, *inputs, **options):
    with pytest.raises(gradspec.ConformanceError) as raised:
        gradspec.check(function, *inputs, **options)
    return str(raised.value).partition("\n")[0]


class Spoiling(TorchDispatchMode):
    def __init__(self, kernel):
        super().__init__()
        self.kernel = kernel

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function.overloadpacket is not self.kernel:
            return result
        return result * 1.01 if torch.is_tensor(result) else (result[0] * 1.01, *result[1:])


def cube(backward):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return backward(*ctx.saved_tensors, grad)

    return Cube


def right(x, grad):
    return 3 * x * x * grad


def between_steps(function):
    return lambda x: function(x.sin()).tanh()


def test_a_right_custom_function_passes_and_is_reported():
    coverage = gradspec.check(between_steps(cube(right).apply), sample(2, 3))
    assert coverage.order == 2 and "Cube was checked as a black box" in str(coverage)
    assert "apply" not in vars(torch.autograd.function._SingleLevelFunction)


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (lambda x, grad: 3.01 * x * x * grad, "finite differences give"),
        (lambda x, grad: right(x, grad.as_strided((2, 3), (3, 1))), "is transposed"),
        (lambda x, grad: grad.mul_(3 * x * x), "writes to the cotangent"),
    ],
)
def test_a_wrong_custom_function_is_the_users_fault(backward, words):
    message = failure(between_steps(cube(backward).apply), sample(2, 3))
    line = inspect.getsourcelines(between_steps)[1] + 1
    assert message.startswith(f"Cube at {__file__}:{line} ")
    assert words in message and "in your code" in message


def test_a_black_box_gets_the_strides_that_it_has_in_the_model():
    def backward(x, grad):
        return right(x.as_strided(x.shape, (3, 1)), grad)

    function = cube(backward).apply
    gradspec.check(lambda x: function(x[:, :3].clone()), sample(2, 4))
    assert "own strides" in failure(lambda x: function(x[:, :3]), sample(2, 4))


@pytest.mark.parametrize("kernel", ["cos", "tanh_backward"])
def test_the_steps_on_both_sides_of_a_black_box_are_judged(kernel):
    with Spoiling(getattr(torch.ops.aten, kernel)):
        assert "in the backend" in failure(between_steps(cube(right).apply), sample(3))


def test_a_surrogate_excuses_only_the_function_that_it_names():
    straight, other = cube(lambda x, grad: grad), cube(lambda x, grad: -grad)
    assert "`surrogates`" in failure(between_steps(straight.apply), sample(3))
    coverage = gradspec.check(between_steps(straight.apply), sample(3), surrogates=[straight])
    assert "declared a surrogate" in str(coverage)
    failure(lambda x: other.apply(straight.apply(x)), sample(3), surrogates=[straight])


def test_a_silently_missing_second_gradient_fails_where_it_is_asked_for():
    function = between_steps(cube(torch.no_grad()(right)).apply)
    coverage = gradspec.check(function, sample(3))
    assert coverage.order == 1 and "would fail" in str(coverage)
    assert "second gradient" in failure(function, sample(3), order=2)


def test_a_custom_operator_is_not_taken_for_its_namesake():
    @torch.library.custom_op("mine::relu", mutates_args=())
    def relu(x: torch.Tensor) -> torch.Tensor:
        return x.clamp(min=0)

    relu.register_autograd(lambda ctx, grad: grad)
    assert "in your code" in failure(between_steps(relu), sample(4))
    for spelling in (relu, torch.ops.mine.relu):
        gradspec.check(between_steps(relu), sample(4), surrogates=[spelling])


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad


def writes_through_a_view(x):
    y = x.sin()
    Doubled.apply(y[:1])
    return y


def starts_to_track(x):
    y = x.detach() * 2
    y.requires_grad = True
    return y.sin() * x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.nextafter(x.detach() + 1).relu_(),
        lambda x: torch.pinverse(x @ x.T).logsumexp(0),
        lambda x: x.exp().clone().polygamma_(2).cos(),
        lambda x: x.adjoint() * 2,
        lambda x: x.data * x,
        lambda x: (lambda u, s, v: u * s @ v[:3])(*torch.linalg.svd(x)),
        lambda x: torch.linalg.qr(x.T)[1].square(),
        lambda x: (lambda w, v: v * w.exp() @ v.T)(*torch.linalg.eigh(x @ x.T)),
        lambda x: x.flatten()[
            torch.zeros(40, dtype=torch.long).add(x[0, 0] > 9).sort()[1][:12] % 12
        ],
        lambda x: F.dropout(x.sin(), inplace=True) + F.dropout1d(x) + F.rrelu(x, training=True),
        lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.3),
        lambda x: F.ctc_loss(x.log_softmax(1), torch.tensor([1, 2]), (3,), (2,)),
        writes_through_a_view,
        starts_to_track,
    ],
)
def test_the_recording_goes_on_past_a_black_box(function):
    torch.manual_seed(0)
    program = record(UserCode(function, [sample(3, 4)]), torch, "cpu")
    torch.manual_seed(0)
    torch.testing.assert_close(program.run(torch)[1][0], function(sample(3, 4)))
    assert gradspec.check(function, sample(3, 4)).order


def test_a_fault_in_an_operator_that_the_reference_lacks_is_the_backends():
    with Spoiling(torch.ops.aten.reflection_pad1d_backward):
        message = failure(lambda x: F.pad(x.sin(), (1, 1), "reflect"), sample(2, 3))
    assert message.startswith("pad at") and "in the backend" in message


def test_a_kernel_that_the_code_switches_to_is_the_one_that_is_checked():
    def function(x):
        with sdpa_kernel(SDPBackend.MATH):
            return F.scaled_dot_product_attention(x, x, x)

    with Spoiling(torch.ops.aten._softmax_backward_data):
        gradspec.check(lambda x: F.scaled_dot_product_attention(x, x, x), sample(1, 1, 3, 4))
        assert "black box" in failure(function, sample(1, 1, 3, 4))
    assert torch.backends.cuda.flash_sdp_enabled()


def test_recurrent_layers_tied_weights_and_statistics_are_left_as_they_were():
    torch.manual_seed(0)
    first, last = nn.Linear(3, 3), nn.Linear(3, 3)
    last.weight = first.weight
    parts = nn.ModuleList([first, nn.InstanceNorm1d(4, track_running_stats=True), nn.LSTM(3, 3)])
    before = copy.deepcopy(parts.state_dict())
    coverage = gradspec.check(lambda x: last(parts[2](parts[1](first(x)))[0]), sample(2, 4, 3))
    assert coverage.order == 2 and not coverage.notes
    torch.testing.assert_close(parts.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("use_reentrant", [False, True])
class TestCheckpoints:
    def test_its_steps_are_judged(self, use_reentrant):
        block = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Tanh())

        def function(x):
            return checkpoint(block, x, use_reentrant=use_reentrant)

        assert gradspec.check(function, sample(4, 3)).order == 2
        assert block[1].num_batches_tracked == 0 and not block[1].running_mean.any()
        with Spoiling(torch.ops.aten.tanh_backward):
            assert failure(function, sample(4, 3)).startswith("tanh")

    def test_a_closure_that_binds_late_fails(self, use_reentrant):
        def function(x):
            for factor in (2, 3):
                x = checkpoint(lambda y: (y * factor).sin(), x, use_reentrant=use_reentrant)  # noqa: B023
            return x

        message = failure(function, sample(3))
        assert "recomputation" in message and "x = checkpoint(" in message

    def test_draws_that_are_not_preserved_fail(self, use_reentrant):
        options = {"use_reentrant": use_reentrant, "preserve_rng_state": False}
        assert "recomputation" in failure(lambda x: checkpoint(F.dropout, x, **options), sample(40))


def accumulator_hook(layer, hook):
    layer.node = torch.autograd.graph.get_gradient_edge(layer.weight).node
    layer.node.register_prehook(hook)


def inside(register):
    return lambda layer, hook: layer.register_forward_hook(lambda *a: register(a[2])(hook) and None)


@pytest.mark.parametrize(
    "register",
    [
        lambda layer, hook: layer.weight.register_hook(hook),
        lambda layer, hook: layer.bias.register_post_accumulate_grad_hook(hook),
        accumulator_hook,
        nn.Module.register_full_backward_hook,
        nn.Module.register_full_backward_pre_hook,
        nn.Module.register_backward_hook,
        inside(lambda output: output.register_hook),
        inside(lambda output: output.grad_fn.register_prehook),
    ],
)
def test_a_hook_is_reported_and_never_called(register):
    layer, calls = nn.Linear(3, 2), []
    register(layer, lambda *arguments: calls.append(arguments))
    assert "Not judged: the backward hook of" in str(gradspec.check(layer, sample(3)))
    assert not calls
