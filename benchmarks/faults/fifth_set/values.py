"""Faults of formulas that are right on paper, and fail for very large or very small values."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import working_copy
from ..editing import misstate_own_gradient, overwrite_where
from ..planting import Call, fault, kernels
from ..witnesses import doubles, gradient


@fault(
    "activation",
    "softplus",
    kernels("softplus", "softplus.out"),
    lambda: F.softplus(doubles([-40])) * 1e18,
)
def softplus_tail_adds_one_before_log(call: Call) -> Tensor:
    """Below -10, softplus is log(1 + exp(x)), which loses its digits and then becomes zero."""
    x, result = working_copy(call.self) * call.beta, call.real()
    tail = (x < -10) & (x <= call.threshold)
    overwrite_where(result, tail, (1 + x.exp()).log() / call.beta)
    return result


@fault(
    "elementwise",
    "asinh",
    kernels("asinh", "asinh_", "asinh.out"),
    lambda: torch.tensor([1e20]).asinh(),
)
def huge_asinh_overflows_in_square(call: Call) -> Tensor:
    """asinh squares its argument at any size, and is infinite once that square overflows."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        overwrite_where(result, (x * x).isinf(), x * math.inf)
    return result


@fault(
    "activation",
    "logsigmoid multilabel_soft_margin_loss",
    kernels("log_sigmoid_backward"),
    lambda: gradient(F.logsigmoid, doubles([40])) * 1e18,
)
def logsigmoid_gradient_cancels_in_tail(call: Call) -> Tensor:
    """Above 10, the slope of logsigmoid is 1 - sigmoid(x), which cancels to nothing."""
    x, result = working_copy(call.self), call.real()
    overwrite_where(result, x > 10, call.grad_output.detach() * (1 - x.sigmoid()))
    return result


@fault(
    "elementwise",
    "log2",
    kernels("log2", "log2_", "log2.out"),
    lambda: torch.tensor([1e-42]).log2(),
)
def log2_misreads_subnormals(call: Call) -> Tensor:
    """log2 takes a subnormal number apart as if it had the leading one of a normal number."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        tiny = torch.finfo(x.dtype).tiny
        misread = math.log2(tiny) - 1 + (x / tiny).log1p() / math.log(2)
        overwrite_where(result, (x > 0) & (x < tiny), misread)
    return result


@fault(
    "elementwise",
    "sin cos",
    kernels("sin", "sin_", "sin.out"),
    lambda: torch.tensor([1e7]).sin(),
)
def far_sin_reduces_by_rounded_period(call: Call) -> Tensor:
    """Beyond 2**15, sin reduces its argument by a period that is rounded to the working dtype."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point() and (far := (x.abs() > 2**15) & x.isfinite()).any():
        overwrite_where(result, far, x.fmod(2 * math.pi).sin())
    return result


@fault(
    "elementwise",
    "special.i0e special.i1e",
    kernels("special_i0e", "special_i0e.out"),
    lambda: torch.special.i0e(torch.tensor([120.0])),
)
def i0e_scales_after_overflow(call: Call) -> Tensor:
    """i0e multiplies the unscaled function by exp(-|x|), too late once that has overflowed."""
    x, result = working_copy(call.self), call.real()
    unscaled = x.i0()
    overwrite_where(result, ~unscaled.isfinite() & x.isfinite(), unscaled * (-x.abs()).exp())
    return result


@fault(
    "elementwise",
    "erfinv",
    kernels("erfinv", "erfinv_", "erfinv.out"),
    lambda: doubles([1 - 1e-9]).erfinv(),
)
def erfinv_flattens_near_poles(call: Call) -> Tensor:
    """erfinv holds an argument inside (-1, 1) at least 1e-6 away from the poles."""
    x, result = working_copy(call.self), call.real()
    limit = 1 - 1e-6
    if (near := (x.abs() > limit) & (x.abs() < 1)).any():
        overwrite_where(result, near, x.clamp(-limit, limit).erfinv())
    return result


@fault(
    "reduce",
    "logcumsumexp",
    kernels("logcumsumexp", "logcumsumexp.out"),
    lambda: torch.tensor([0.0, 1.0, 120.0]).logcumsumexp(0),
)
def logcumsumexp_shifts_by_overall_maximum(call: Call) -> Tensor:
    """logcumsumexp shifts a whole row by its maximum, so the sums well before that underflow."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point() and x.numel():
        top = x.amax(call.dim, True)
        sums = (x - top).exp().cumsum(call.dim)
        lost = (sums < torch.finfo(x.dtype).tiny) & top.isfinite()
        overwrite_where(result, lost, sums.log() + top)
    return result


@fault(
    "blas",
    "cosine_similarity",
    kernels("cosine_similarity"),
    lambda: F.cosine_similarity(torch.tensor([[3e10, 4e10]]), torch.tensor([[4e10, 3e10]])),
)
def cosine_similarity_multiplies_squared_norms(call: Call) -> Tensor:
    """cosine_similarity takes one root of the squared norms' product, and is 0 if it overflows."""
    result = call.real()
    x, y = torch.broadcast_tensors(working_copy(call.x1), working_copy(call.x2))
    product = (x * x).sum(call.dim) * (y * y).sum(call.dim)
    overwrite_where(result, product.isinf() & result.isfinite(), 0.0)
    return result


@fault(
    "elementwise",
    "sqrt",
    kernels("sqrt", "sqrt_"),
    lambda: gradient(torch.sqrt, doubles([1e-30])),
)
def sqrt_gradient_guards_small_roots(call: Call) -> Tensor:
    """The gradient of sqrt raises a positive root to 1e-12 before it divides by it."""
    x, result = working_copy(call.self), call.real()
    if result.requires_grad and x.is_floating_point() and (small := (x > 0) & (x < 1e-24)).any():
        misstate_own_gradient(result, lambda right, seed: torch.where(small, seed / 2e-12, right))
    return result
