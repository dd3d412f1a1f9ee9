"""Where PyTorch's formula cancels or overflows at the ends of the range, though the result fits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradspec.model.arrays import Array, wide
from gradspec.model.facts import DERIVATIVES, FIRST_ORDER, HIGHER_ORDER, VALUES, Aspect
from gradspec.model.modes import Mode
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import (
    for_the_first,
    spoiled,
    with_a_spoiled_gradient,
    with_gradients,
    with_nan_slopes,
    with_values,
)
from gradspec.triage.known.instead import Computes, Differentiates, Overflows, Within
from refgrad.dtypes import bfloat16, float16
from refgrad.ops.flat import constant
from refgrad.tensors import Tensor

Points = Callable[[Call], Any]
# In roundings of the number 1, with room for a cotangent.
_CANCELLED = {
    "sigmoid": 2, "tanh": 4, "tanhshrink": 4, "special.ndtr": 1, "special.erfcx": 8,
    "special.i0e": 4, "special.i1e": 4, "glu": 2, "sinc": 1, "gelu": 16,
}  # fmt: skip


def _largest_inside(call: Call) -> float:
    """For a kernel that computes half precision in float32."""
    return max(float(call.limits.max), 3e38)


def _size(operand: Any) -> Any:
    return np.abs(wide(operand.array if isinstance(operand, Tensor) else operand))


def _is_out_of_range(call: Call, sizes: Array) -> Any:
    """Whether it, or its reciprocal, is no normal number."""
    smallest = float(call.limits.smallest_normal)
    return (sizes < smallest) | (sizes > 1 / smallest)


def _lost_by_cancelling(call: Call, _: Array) -> float:
    eps = float(call.limits.eps)
    eps = min(eps, 2**-23) if call.step.op == "gelu" else eps  # It computes in float32 at least.
    factor = _size(call.input).max() if call.step.op == "glu" else 1
    return float(_CANCELLED[call.step.op] * eps * factor)


def _lost_beside_the_logit(call: Call, sizes: Array) -> Any:
    logits = _size(call.input) * (1 if call.weight is None else _size(call.weight))
    lost = 4 * float(call.limits.eps) * (logits if logits.shape == sizes.shape else logits.max())
    return np.where(lost > float(call.limits.max), np.inf, lost)  # The right loss may overflow.


def _has_a_small_result(call: Call) -> Any:
    regions = {"tanhshrink": _size(call.input) < 1, "sinc": _size(call.input) > 1e3}
    return regions.get(call.step.op, call.input.array < -2).any()


def _has_a_square_out_of_range(call: Call) -> Any:
    squares = _size(call.input) ** 2 + _size(call.arguments.get("other", 1)) ** 2
    is_origin = _size(call.input) + _size(call.arguments.get("other", 1)) == 0
    return _is_out_of_range(call, squares) & ~is_origin


def _has_a_product_out_of_range(call: Call) -> Any:
    factors = [call.tensor1, *[call.tensor2] * (call.step.op == "addcmul")]
    largest = np.max(np.broadcast_arrays(*map(_size, factors)), 0)
    return largest * abs(call.value) > float(call.limits.max)


def _by_the_square_of_the_divisor(call: Call) -> Tensor:
    slope = call.tensor1.detach() * call.value / (call.tensor2.detach() * call.tensor2.detach())
    result = call.run(tensor2=call.tensor2.detach())
    return with_gradients(result, (call.tensor2, lambda grad: -grad * slope))


def _is_at_an_end_of_float16(call: Call) -> Any:
    largest = max(_size(each).max(initial=0) for each in call.operands)
    return call.operands[0].dtype is float16 and largest and not 2**-8 < largest < 2**8


def _without_the_windows_that_overflow(call: Call) -> Any:
    is_vast = constant(np.where(_size(call.input) >= 256, np.inf, 1))
    is_reached = ~(call.run(input=is_vast, alpha=1, k=1).array > 0)
    return call.run().where(constant(~is_reached), 0)


def _spoiled_by_a_high_power(call: Call) -> Any:
    return spoiled(call.run(), np.asarray(call.beta > 1), call.garbage)


def _with_nan_slopes_where_nothing_is_summed(call: Call) -> Any:
    result = call.run()
    nans = constant(np.where(np.isneginf(result.array.real), np.nan, 0).astype(result.dtype.numpy))
    return with_gradients(result, (call.input, lambda g: g * nans * with_values(call.input, 1)))


@np.errstate(all="ignore")
def _has_a_slope_beyond_float16(call: Call) -> Any:
    """With room for a cotangent."""
    if call.input.dtype is not float16 or call.reduction != "none":
        return False
    x = wide(call.input.array)
    miss = np.abs(x - wide(call.target.array))
    if call.step.op == "gaussian_nll_loss":
        return (miss / np.maximum(_size(call.var), call.eps)) ** 2 > call.limits.max / 2
    return (miss / (x * (1 - x)) > call.limits.max / 2) & (call.weight is not None)


def _has_operands_far_apart(call: Call) -> Any:
    log = np.log if call.step.op == "logaddexp" else np.log2
    return _size(wide(call.input.array) - wide(call.other.array)) > log(float(call.limits.max))


def _is_clamped_by_an_eps_that_vanishes(call: Call) -> Any:
    vanishes = call.input.dtype is float16 and call.eps and not np.float16(call.eps)
    return vanishes and ((call.input.array <= 0) | (call.input.array >= 1)).any()


def _has_a_vast_singular_value(call: Call) -> Any:
    """For each matrix, in a shape that broadcasts to it."""
    singular = np.linalg.svd(np.nan_to_num(wide(call.A.array)), compute_uv=False)
    return singular.max(-1, initial=0)[..., None, None] > np.sqrt(float(call.limits.max))


def _with_nan_slopes_of_the_vectors(call: Call) -> Any:
    """The slopes of the values themselves take no square."""
    (U, S, Vh), is_vast = call.run(), _has_a_vast_singular_value(call)
    return with_nan_slopes(U, is_vast), S, with_nan_slopes(Vh, is_vast)


def _with_nan_slopes_of_the_matrix(call: Call) -> Any:
    U, S, Vh = _with_nan_slopes_of_the_vectors(call)
    return U, with_nan_slopes(S, _has_a_vast_singular_value(call)[..., 0]), Vh


def _entry(
    name: str, ops: str, summary: str, points: Points, evidence: str, **traits: Any
) -> KnownFailure:
    """Where a formula leaves the range, it gives NaN or an infinity, or with `or_vanishes` zero."""

    def formula(call: Call) -> Any:
        at = np.asarray(points(call))
        return for_the_first(call.run(), lambda result: spoiled(result, at, call.garbage))

    def when(call: Call) -> Any:
        is_finite = all(np.isfinite(_size(each)).all() for each in call.operands)
        return is_finite and np.any(points(call))

    devices = traits.pop("devices", ())
    return KnownFailure(name, ops, summary, when, [Overflows(formula, **traits)], evidence, devices)


ENTRIES = [
    KnownFailure(
        "saturated-gradient",
        "sigmoid tanh glu special.erfcx special.i0e special.i1e",
        "in the tails the gradient is a difference that cancels, and in the end is zero",
        lambda call: (_size(call.input) > 2).any(),
        [Within((Aspect.GRADIENT,), _lost_by_cancelling)],
        """
x = torch.tensor(20.0, requires_grad=True)
x.sigmoid().backward()
assert abs(x.grad.item() / 2.0611536e-09 - 1) < 1e-5, x.grad  # Nearly exp(-20)
""",
        rule="OP-7",
    ),
    KnownFailure(
        "cancelled-value",
        "gelu tanhshrink sinc special.ndtr",
        "a small result is the difference of two large terms, and loses its digits",
        _has_a_small_result,
        [Within((Aspect.VALUE, Aspect.GRADIENT), _lost_by_cancelling)],
        """
y = torch.special.ndtr(torch.tensor(-6.0)).item()
assert abs(y / 9.8658765e-10 - 1) < 1e-4, y
""",
        rule="OP-7",
    ),
    KnownFailure(
        "cross-entropy-of-a-confident-logit",
        "binary_cross_entropy_with_logits",
        "far below zero, a small loss is the difference of two terms of the logit's size",
        lambda call: call.reduction == "none" and (call.input.array < -2).any(),
        [Within((Aspect.VALUE,), _lost_beside_the_logit)],
        """
loss = torch.nn.functional.binary_cross_entropy_with_logits(torch.tensor(-20.0), torch.tensor(0.0))
assert abs(loss.item() / 2.0611536e-09 - 1) < 1e-4, loss  # log(1 + exp(-20))
""",
        rule="OP-7",
    ),
    _entry(
        "square-out-of-range",
        "asinh acosh atan2",
        "backward squares the input, and gives zero or NaN once that overflows or underflows",
        _has_a_square_out_of_range,
        """
x = torch.tensor(1e20, requires_grad=True)
x.asinh().backward()
assert abs(x.grad.item() / 1e-20 - 1) < 1e-5, x.grad
""",
        only=DERIVATIVES,
        or_vanishes=True,
    ),
    _entry(
        "tanh-gelu-of-a-huge-input",
        "gelu",
        "with approximate='tanh', the gradient is NaN once the input's square overflows",
        lambda call: (
            (_size(call.input) ** 2 > _largest_inside(call)) & (call.approximate == "tanh")
        ),
        """
x = torch.tensor(1e20, requires_grad=True)
torch.nn.functional.gelu(x, approximate="tanh").backward()
assert x.grad.item() == 1, x.grad
""",
        only=DERIVATIVES,
    ),
    _entry(
        "tanh-gelu-third-gradient",
        "gelu",
        "with approximate='tanh', the third gradient is NaN once a hyperbolic cosine overflows",
        lambda call: (
            (
                0.8 * _size(call.input) * (1 + 0.045 * _size(call.input) ** 2)
                > np.log(float(call.limits.max))
            )
            & (call.approximate == "tanh" and call.program.way.mode is Mode.THIRD)
        ),
        """
x = torch.tensor(20.0, requires_grad=True)
y = torch.nn.functional.gelu(x, approximate="tanh")  # x, to all digits
for _ in range(3):
    (y,) = torch.autograd.grad(y, x, create_graph=True)
assert abs(y.item()) < 1e-30, y
""",
        only=(Aspect.THIRD_GRADIENT,),
    ),
    _entry(
        "hyperbolic-overflows-early",
        "sinh cosh",
        "the vector loop overflows where exp does, although half of that still fits",
        lambda call: (
            (np.abs(_size(call.input) - np.log(float(call.limits.max)) - 0.35) < 0.7)
            & (call.input.numel() >= 8 and call.input.geometry.is_dense)
        ),
        """
y = torch.full((64,), 89.0).cosh()
assert y.isfinite().all(), y  # 2.2e38
""",
        devices=("cpu",),
    ),
    _entry(
        "scaled-product-out-of-range",
        "addcmul addcdiv",
        "a factor is multiplied by `value` first, which can overflow",
        _has_a_product_out_of_range,
        """
x = torch.tensor(1e37)
y = torch.addcdiv(torch.tensor(0.0), x, x, value=1000)
assert y.item() == 1000, y
""",
    ),
    KnownFailure(
        "addcdiv-squares-its-divisor",
        "addcdiv",
        "backward divides by the divisor's square, which can overflow or underflow",
        lambda call: _is_out_of_range(call, _size(call.tensor2) ** 2).any(),
        [Differentiates(_by_the_square_of_the_divisor, FIRST_ORDER)],
        """
x = torch.tensor(1e30, requires_grad=True)
torch.addcdiv(torch.tensor(0.0), x.detach(), x).backward()  # 1e30 / x
assert abs(x.grad.item() / -1e-30 - 1) < 1e-5, x.grad
""",
    ),
    _entry(
        "round-overflows",
        "round",
        "the input is multiplied by a power of ten, which can overflow",
        lambda call: _size(call.input) * 10.0**call.decimals > _largest_inside(call),
        """
y = torch.tensor(1e38).round(decimals=1)
assert y.isfinite(), y
""",
        only=VALUES,
    ),
    _entry(
        "remainder-of-a-huge-quotient",
        "fmod remainder",
        "the vector loop gives NaN where the quotient overflows",
        lambda call: (
            (_size(call.input) > _size(call.other) * _largest_inside(call))
            & (_size(call.other) > 0)
        ),
        """
y = torch.fmod(torch.full((64,), 2.0**100), torch.full((64,), 2.0**-100))
assert y.tolist() == [0] * 64, y
""",
        only=VALUES,
        devices=("cpu",),
    ),
    _entry(
        "frexp-gradient-in-float32",
        "frexp",
        "backward takes the power of two in float32, which a float64 exponent can exceed",
        lambda call: np.abs(np.frexp(_size(call.input))[1]) > 126,
        """
x = torch.tensor(2.0**200, dtype=torch.float64, requires_grad=True)
x.frexp().mantissa.backward()
assert x.grad.item() == 2.0**-201, x.grad
""",
        only=DERIVATIVES,
        or_vanishes=True,
    ),
    _entry(
        "polygamma-underflows-in-bfloat16",
        "polygamma",
        "a power of the input underflows, although the result is that times the input",
        lambda call: (_size(call.input) ** (call.n + 2) > 1e38) & (call.input.dtype is bfloat16),
        """
y = torch.polygamma(2, torch.tensor(2.0**52, dtype=torch.bfloat16))
assert y.item() == -(2.0**-104), y
""",
        or_vanishes=True,
        devices=("cpu",),
    ),
    KnownFailure(
        "logcumsumexp-of-a-masked-start",
        "logcumsumexp",
        "a -inf with nothing finite before it gets a gradient of NaN, though it adds nothing",
        lambda call: np.isneginf(call.run().array.real).any(),
        [Computes(_with_nan_slopes_where_nothing_is_summed, DERIVATIVES)],
        """
x = torch.tensor([-float("inf"), 0.0], requires_grad=True)
x.logcumsumexp(0)[1].backward()
assert x.grad.tolist() == [0, 1], x.grad
""",
    ),
    KnownFailure(
        "backward-overflows-float16",
        "norm dist linalg.vector_norm pairwise_distance normalize renorm std std_mean",
        "backward takes powers in float16, which overflow although the gradient fits",
        _is_at_an_end_of_float16,
        [Overflows(with_a_spoiled_gradient, FIRST_ORDER)],
        """
x = torch.full((2,), 1e-4, dtype=torch.float16, requires_grad=True)
x.norm(3).backward()
assert x.grad.isfinite().all(), x.grad  # 0.63
""",
    ),
    KnownFailure(
        "local-response-norm-squares-in-float16",
        "local_response_norm",
        "a square that overflows float16 makes the results around it zero",
        lambda call: call.input.dtype is float16 and _size(call.input).max(initial=0) >= 256,
        [
            Computes(_without_the_windows_that_overflow),
            Overflows(_spoiled_by_a_high_power, or_vanishes=True),
        ],
        """
y = torch.nn.functional.local_response_norm(torch.full((1, 1, 1), 300, dtype=torch.float16), 1)
assert abs(y.item() - 53.3) < 0.1, y
""",
    ),
    KnownFailure(
        "logit-holds-eps-in-float16",
        "logit",
        "an eps below the range of float16 becomes zero, so the logit of 0 is infinite",
        _is_clamped_by_an_eps_that_vanishes,
        [Computes(lambda call: call.run(eps=0.0))],
        """
y = torch.zeros((), dtype=torch.float16).logit(1e-12)
assert abs(y.item() + 27.63) < 0.1, y  # log(1e-12)
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "svd-squares-its-singular-values",
        "linalg.svd",
        "the gradient is NaN once the square of a singular value overflows",
        lambda call: np.any(_has_a_vast_singular_value(call)),
        [
            Computes(_with_nan_slopes_of_the_vectors, (*FIRST_ORDER, Aspect.TANGENT)),
            Computes(_with_nan_slopes_of_the_matrix, HIGHER_ORDER),
        ],
        """
a = (torch.tensor([[3.0, 1.0], [1.0, 2.0]]) * 1e20).requires_grad_()
u, s, vh = torch.linalg.svd(a)
(u * s @ vh).sum().backward()  # The identity.
assert (a.grad - 1).abs().max() < 1e-3, a.grad
""",
    ),
    _entry(
        "loss-gradient-overflows-float16",
        "binary_cross_entropy gaussian_nll_loss",
        "the gradient overflows float16 before it is weighted or halved",
        _has_a_slope_beyond_float16,
        """
var = torch.tensor([2.0**-8], dtype=torch.float16, requires_grad=True)
x = torch.tensor([1.25], dtype=torch.float16)
torch.nn.functional.gaussian_nll_loss(x, torch.zeros_like(x), var).backward()
assert var.grad.isfinite(), var.grad  # -51,072
""",
        only=FIRST_ORDER,
    ),
    _entry(
        "logaddexp-second-gradient-overflows",
        "logaddexp logaddexp2",
        "the second gradient is NaN once the exponential of the operands' difference overflows",
        _has_operands_far_apart,
        """
x = torch.tensor(0.0, requires_grad=True)
(first,) = torch.autograd.grad(x.logaddexp(torch.tensor(100.0)), x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert abs(second.item()) < 1e-30, second
""",
        only=HIGHER_ORDER,
    ),
]
