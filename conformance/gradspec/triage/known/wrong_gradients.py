"""Where PyTorch silently returns a wrong gradient."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import refgrad
from gradspec.model.facts import RECORDED_FIRST_ORDER, Phase
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import (
    Backward,
    packed,
    read_at,
    with_a_spoiled_gradient,
    with_gradients,
    with_tangent,
    with_values,
)
from gradspec.triage.known.instead import (
    Computes,
    Differentiates,
    Overflows,
    Raises,
    ReadsGarbage,
)
from refgrad.dtypes import float16
from refgrad.ops.flat import constant
from refgrad.ops.loss import reduced
from refgrad.refusals import behind_checkpoint
from refgrad.tensors import Tensor


def _window(call: Call, tensor: Tensor) -> Tensor:
    return tensor.contiguous().as_strided(call.size, call.stride, call.storage_offset)


def _keeping_the_overwritten(call: Call) -> Tensor:
    strides = call.input.stride()

    def backward(grad: Tensor) -> Tensor:
        kept = grad.new_zeros(grad.shape)
        _window(call, kept).copy_(_window(call, grad))
        return kept.as_strided(grad.shape, strides, 0)

    return with_gradients(call.run(input=call.input.detach()), (call.input, backward))


def as_if_the_input_were_contiguous(call: Call) -> Tensor:
    result = call.run(src=call.src.detach())
    return with_gradients(result, (call.src, lambda grad: _window(call, grad)))


def _by_the_whole_factor(call: Call) -> Tensor:
    factor = call.L.clone()

    def solve(right: Tensor) -> Tensor:
        def backward(grad: Tensor) -> Any:
            outer = solve(grad) @ solution.mH
            return -(factor @ (outer + outer.mH) if call.upper else (outer + outer.mH) @ factor)

        values = right.detach().cholesky_solve(factor.detach(), call.upper)
        solution = with_gradients(values, (right, solve), (factor, backward))
        return solution

    return solve(call.B).clone()


def _inverse_by_the_whole_factor(call: Call) -> Tensor:
    factor, right = call.L.clone(), call.run()

    def backward(grad: Tensor) -> Any:
        both = inverse @ (grad + grad.mH) @ inverse
        return -(factor @ both if call.upper else both @ factor)

    inverse = with_tangent(with_gradients(right.detach(), (factor, backward)), right)
    return inverse.clone()


def _with_a_diagonal_that_wraps(call: Call) -> Tensor:
    rows, columns = call.input.shape
    is_marked = np.arange(rows * columns).reshape(rows, columns) % (columns + 1) == 0
    result = call.run(input=call.input.detach())
    return with_gradients(result, (call.input, lambda grad: grad.where(constant(is_marked), 0)))


def _flat_at_zero(call: Call) -> Any:
    return call.run(input=call.input.where(call.input.ne(0), 0))


def _is_below_equal_bounds(call: Call) -> bool:
    if not is_tracked(call.min) or call.max is None:
        return False
    return bool((call.input.lt(call.min) & call.min.eq(call.max)).any())


def _only_below_unequal_bounds(call: Call) -> Tensor:
    gets_it = call.input.lt(call.min) & call.min.lt(call.max)
    result = call.run(min=call.min.detach())
    return with_gradients(result, (call.min, lambda grad: grad.where(gets_it, 0)))


def _is_certain(call: Call) -> Tensor:
    """So nearly that a logarithm is clamped."""
    chance = call.input.array.astype(float)
    return constant((chance < math.exp(-100)) | (chance == 1))


def _with_unclamped_logarithms(call: Call) -> Tensor:
    """Adds to the target's gradient what the loss has clamped, which at 0 and 1 is infinite."""
    input = call.input.where(_is_certain(call), 0.5)
    slope = (1 - input).log() - input.log()
    slope = slope - slope.clamp(-100, 100)
    weight = 1 if call.weight is None else call.weight.detach()
    zeros = call.target.new_zeros(call.target.shape)
    zeros = with_gradients(zeros, (call.target, lambda grad: grad * slope * weight))
    nothing = reduced(zeros, call.size_average, call.reduce, call.reduction)
    return with_gradients(call.run(), (nothing, lambda grad: grad))


_STRIDED = ("weight", "running_mean", "running_var")


def _has_strided_parameters(call: Call) -> bool:
    given = [call.arguments[name] for name in _STRIDED]
    is_strided = any(each is not None and not each.is_contiguous() for each in given)
    return is_strided and call.input.movedim(1, -1).is_contiguous()


def _with_packed_parameters(call: Call) -> Tensor:
    """Only the values of the first gradients are wrong. Their own derivative has another kernel."""
    names = [name for name in _STRIDED if call.arguments[name] is not None]
    right = {name: call.arguments[name].detach().clone() for name in ("input", *names)}
    misread = right | {
        name: with_values(right[name], read_at(each, packed(each), call.garbage))
        for name, each in call.arguments.items()
        if name in names
    }

    def gradient(by: str, arguments: dict[str, Tensor], grad: Tensor) -> Any:
        copies = {name: each.clone().requires_grad_(name == by) for name, each in arguments.items()}
        with refgrad.enable_grad():
            return refgrad.autograd.grad(call.run(**copies), copies[by], grad.detach())[0]

    def error(by: str) -> Backward:
        return lambda grad: gradient(by, misread, grad) - gradient(by, right, grad)

    return with_gradients(call.run(), (call.input, error("input")), (call.weight, error("weight")))


def _has_a_bias_alone(call: Call) -> bool:
    return call.weight is None and is_tracked(call.bias)


def _with_a_constant_gradient_of_the_bias(call: Call) -> Any:
    return call.run(bias=behind_checkpoint(call.bias, lambda grad: grad.detach()))


def _scaling_only_the_values(call: Call) -> Any:
    counts = np.bincount(call.input.array.ravel(), minlength=len(call.weight)).clip(1)[:, None]
    weight = behind_checkpoint(call.weight, lambda grad: with_values(grad, grad.array / counts))
    return call.run(weight=weight, scale_grad_by_freq=False)


def _reading_the_operands_late(call: Call) -> Tensor:
    """Backward sees their new values, with their old history."""

    def by(name: str) -> Backward:
        def backward(grad: Tensor) -> Any:
            with refgrad.enable_grad():
                now = {n: with_values(each, call.arguments[n]) for n, each in then.items()}
                result = call.run(**now)
            return refgrad.autograd.grad(result, now[name], grad, create_graph=True)[0]

        return backward

    then = {name: call.arguments[name].clone() for name in ("input", "other")}
    paths = (call.input, by("input")), (call.other, by("other"))
    return with_gradients(call.run().detach(), *paths).clone()


def _counting_the_old_value_as_a_tie(call: Call) -> Any:
    source = "src" if call.step.op == "scatter_reduce" else "source"
    result, ones = call.run(), call.arguments[source].new_ones(call.arguments[source].shape)
    is_reached = call.run(input=result.new_zeros(result.shape), **{source: ones}).eq(1)
    worst = math.inf if call.reduce == "amin" else -math.inf
    rivals = call.input.detach().where(call.input.eq(result.detach()), worst)
    return call.run(input=rivals.where(is_reached, call.input), include_self=True)


def _keeping_all_and_scaling_no_gradient(call: Call) -> tuple[Tensor, Tensor]:
    """Which elements PyTorch drops is not known. Their gradient is right."""
    result, mask = call.run(train=False)
    return with_values(result, result / (1 - call.p or 1)), mask


def _as_if_after_log_softmax(call: Call) -> Any:
    """The gradient of a frame also has its probabilities, which `log_softmax` takes off again."""
    losses, log_probs = call.run(reduction="none"), call.log_probs
    is_counted = np.arange(len(log_probs))[:, None] < call.input_lengths
    is_counted &= (losses.array != 0) | (not call.zero_infinity)
    losses = losses + with_values((log_probs.exp().sum(-1) * constant(is_counted)).sum(0), 0)
    if call.reduction == "mean":
        losses = losses / constant(np.maximum(call.target_lengths, 1))
    return reduced(losses, None, None, call.reduction)


def _spoiled_if_the_squares_overflow(call: Call) -> Any:
    return (
        with_a_spoiled_gradient(call)
        if np.abs(call.input.array).max(initial=0) >= 256
        else call.run()
    )


_LEAVES_THE_BIAS_OUT = Differentiates(_with_a_constant_gradient_of_the_bias)
_MISSES_THE_WEIGHT = Raises(Phase.SECOND_BACKWARD, "proper Tensor but got")


def _with_a_whole_power_as_the_slope(call: Call) -> Tensor:
    return with_values(call.run(input=call.input * call.other.ge(0)), call.run())


ENTRIES = [
    KnownFailure(
        "as-strided-scatter-gradient",
        "as_strided_scatter",
        "the input gets the gradient of the overwritten elements, and none for those it keeps",
        lambda call: call.input.requires_grad,
        [Differentiates(_keeping_the_overwritten)],
        """
x = torch.zeros(4, requires_grad=True)
torch.as_strided_scatter(x, torch.ones(2), (2,), (1,)).backward(torch.tensor([1.0, 2.0, 3.0, 4.0]))
assert x.grad.tolist() == [0, 0, 3, 4], x.grad
""",
        since="1.13",
    ),
    KnownFailure(
        "as-strided-scatter-source-gradient",
        "as_strided_scatter",
        "unless the input is contiguous and has no offset, the source gets the gradient of other "
        "elements",
        lambda call: call.input.storage_offset() or not call.input.is_contiguous(),
        [Differentiates(as_if_the_input_were_contiguous)],
        """
src = torch.ones(2, requires_grad=True)
result = torch.as_strided_scatter(torch.zeros(2, 2).t(), src, (2,), (1,))  # The first column.
result.backward(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
assert src.grad.tolist() == [1, 3], src.grad
""",
        since="1.13",
    ),
    KnownFailure(
        "cholesky-solve-unread-triangle",
        "cholesky_solve",
        "the triangle of the factor that is never read gets a gradient",
        lambda call: call.L.requires_grad,
        [Differentiates(_by_the_whole_factor)],
        """
factor = torch.eye(2, requires_grad=True)
torch.cholesky_solve(torch.ones(2, 1), factor).sum().backward()
assert factor.grad[0, 1].item() == 0, factor.grad
""",
        fixed_in="2.16",
    ),
    KnownFailure(
        "cholesky-inverse-unread-triangle",
        "cholesky_inverse",
        "the triangle of the factor that is never read gets a gradient",
        lambda call: call.L.requires_grad,
        [Differentiates(_inverse_by_the_whole_factor)],
        """
factor = torch.eye(2, requires_grad=True)
torch.cholesky_inverse(factor).sum().backward()
assert factor.grad[0, 1].item() == 0, factor.grad
""",
    ),
    KnownFailure(
        "trace-of-a-tall-matrix",
        "trace",
        "in the gradient of a tall matrix, the diagonal starts again below its end",
        lambda call: call.input.size(0) > call.input.size(1) + 1,
        [Differentiates(_with_a_diagonal_that_wraps)],
        """
x = torch.zeros(3, 1, requires_grad=True)
x.trace().backward()
assert x.grad.tolist() == [[1], [0], [0]], x.grad
""",
        fixed_in="2.12",
    ),
    KnownFailure(
        "shrink-by-zero",
        "hardshrink softshrink",
        "with lambd=0 the function is the identity, but its slope at zero is 0",
        lambda call: call.lambd == 0 and not call.input.array.all(),
        [Computes(_flat_at_zero)],
        """
x = torch.zeros(1, requires_grad=True)
torch.nn.functional.hardshrink(x, 0).backward()
assert x.grad.item() == 1, x.grad
""",
    ),
    KnownFailure(
        "clamp-below-equal-bounds",
        "clamp",
        "where the input is below two equal bounds, neither bound gets the gradient",
        _is_below_equal_bounds,
        [Differentiates(_only_below_unequal_bounds)],
        """
t = torch.tensor(1.0, requires_grad=True)
torch.tensor(0.0).clamp(t, t).backward()  # The result is t, whatever t is.
assert t.grad.item() == 1, t.grad
""",
        fixed_in="2.14",
    ),
    KnownFailure(
        "cross-entropy-target-gradient",
        "binary_cross_entropy",
        "where the input is 0 or 1 the loss is finite, but the target's gradient is not",
        lambda call: call.target.requires_grad and _is_certain(call).any(),
        [Computes(_with_unclamped_logarithms)],
        """
target = torch.tensor([0.5], requires_grad=True)
torch.nn.functional.binary_cross_entropy(torch.zeros(1), target).backward()  # 100 * target
assert target.grad.item() == 100, target.grad
""",
    ),
    KnownFailure(
        "batch-norm-strided-parameters",
        "batch_norm",
        "for a 2-d or channels-last input, backward ignores the strides of the weight and of the "
        "running statistics",
        _has_strided_parameters,
        [ReadsGarbage(_with_packed_parameters)],
        """
x, weight = torch.ones(2, 2, requires_grad=True), torch.tensor([1.0, 7.0, 2.0])[::2]
y = torch.nn.functional.batch_norm(x, torch.zeros(2), torch.ones(2), weight)
y.backward(torch.ones(2, 2))
assert x.grad.round().tolist() == [[1, 2], [1, 2]], x.grad
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "batch-norm-bias-alone-second-gradient",
        "batch_norm",
        "with a bias but no weight, the second backward raises or leaves the bias out",
        _has_a_bias_alone,
        [_LEAVES_THE_BIAS_OUT, _MISSES_THE_WEIGHT],
        """
bias, cotangent = torch.zeros(1, requires_grad=True), torch.ones(2, 1, requires_grad=True)
y = torch.nn.functional.batch_norm(torch.tensor([[1.0], [2.0]]), None, None, None, bias, True)
(by_bias,) = torch.autograd.grad(y, bias, cotangent, create_graph=True)  # cotangent.sum()
(second,) = torch.autograd.grad(by_bias, cotangent)
assert second.tolist() == [[1], [1]], second
""",
    ),
    KnownFailure(
        "layer-norm-bias-alone-second-gradient",
        "layer_norm native_layer_norm",
        "with a bias but no weight, the second backward raises or leaves the bias out",
        _has_a_bias_alone,
        [_LEAVES_THE_BIAS_OUT, _MISSES_THE_WEIGHT],
        """
bias, cotangent = torch.zeros(2, requires_grad=True), torch.ones(2, requires_grad=True)
y = torch.nn.functional.layer_norm(torch.tensor([1.0, 2.0]), (2,), None, bias)
(by_bias,) = torch.autograd.grad(y, bias, cotangent, create_graph=True)  # The cotangent itself.
(second,) = torch.autograd.grad(by_bias.sum(), cotangent)
assert second.tolist() == [1, 1], second
""",
    ),
    KnownFailure(
        "embedding-frequency-second-gradient",
        "embedding",
        "scale_grad_by_freq scales the gradient, but not the derivative of that gradient",
        lambda call: call.scale_grad_by_freq,
        [Differentiates(_scaling_only_the_values)],
        """
weight, cotangent = torch.ones(1, 1, requires_grad=True), torch.ones(2, 1, requires_grad=True)
rows = torch.nn.functional.embedding(torch.tensor([0, 0]), weight, scale_grad_by_freq=True)
(by_weight,) = torch.autograd.grad(rows, weight, cotangent, create_graph=True)  # cotangent.mean()
(second,) = torch.autograd.grad(by_weight, cotangent)
assert second.tolist() == [[0.5], [0.5]], second
""",
    ),
    KnownFailure(
        "kron-misses-a-stale-operand",
        "kron",
        "a later write to an operand is not noticed, and backward uses the new values",
        lambda call: call.goes_stale,
        [Differentiates(_reading_the_operands_late)],
        """
x, y = torch.ones(1, requires_grad=True), torch.tensor([2.0])
result = torch.kron(x, y)
y.fill_(7)
try:
    result.backward()
except RuntimeError:  # As for x * y.
    pass
assert x.grad is None or x.grad.item() == 2, x.grad
""",
    ),
    KnownFailure(
        "scattered-extreme-ties-with-the-old-value",
        "scatter_reduce index_reduce",
        "with include_self=False, an old value that equals the result still takes a share of "
        "the gradient, which is then lost",
        lambda call: call.reduce in ("amax", "amin") and not call.include_self,
        [Computes(_counting_the_old_value_as_a_tie)],
        """
x = torch.zeros(1, requires_grad=True)
torch.zeros(1).scatter_reduce(0, torch.tensor([0]), x, "amax", include_self=False).backward()
assert x.grad.item() == 1, x.grad
""",
    ),
    KnownFailure(
        "native-dropout-without-train",
        "native_dropout",
        "with train=None the kept elements are scaled, but their gradient is not",
        lambda call: call.train is None,
        [Differentiates(_keeping_all_and_scaling_no_gradient, is_patchy=True)],
        """
x = torch.ones(100, requires_grad=True)
y, _ = torch.native_dropout(x, 0.5, None)
y.sum().backward()
assert x.grad.tolist() == y.tolist(), x.grad
""",
    ),
    KnownFailure(
        "group-norm-recorded-gradient-in-float16",
        "group_norm",
        "with create_graph, backward computes in float16, and overflows where plain backward "
        "does not",
        lambda call: (
            call.input.dtype is float16
            and call.input.array.any()
            and not 2**-8 < np.abs(call.input.array).max() <= 32
        ),
        [
            Overflows(with_a_spoiled_gradient, RECORDED_FIRST_ORDER),
            ReadsGarbage(_spoiled_if_the_squares_overflow, RECORDED_FIRST_ORDER),
        ],
        """
x = torch.tensor([[[200.0, 300.0, 900.0, -700.0]]], dtype=torch.float16, requires_grad=True)
y = torch.nn.functional.group_norm(x, 1)
(grad,) = torch.autograd.grad(y, x, torch.full_like(y, 100), create_graph=True)
assert grad.isfinite().all(), grad
""",
    ),
    KnownFailure(
        "ctc-gradient-assumes-log-softmax",
        "ctc_loss",
        "the gradient is right only once it has gone back through a log_softmax",
        lambda call: True,
        [Differentiates(_as_if_after_log_softmax)],
        """
x = torch.zeros(1, 1, 2, requires_grad=True)
torch.nn.functional.ctc_loss(x, torch.tensor([[1]]), (1,), (1,)).backward()  # -x[0, 0, 1]
assert x.grad.flatten().tolist() == [0, -1], x.grad
""",
    ),
    KnownFailure(
        "ldexp-of-a-negative-integer",
        "ldexp",
        "backward takes the power of two in integers, so a negative exponent gives zero",
        lambda call: not call.other.dtype.can_require_grad and (call.other.array < 0).any(),
        [Computes(_with_a_whole_power_as_the_slope)],
        """
x = torch.ones(1, requires_grad=True)
torch.ldexp(x, torch.tensor([-1])).backward()
assert x.grad.item() == 0.5, x.grad
""",
    ),
]
