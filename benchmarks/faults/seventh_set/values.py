"""Faults of intermediates that overflow, underflow or cancel although the result would not."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import working_copy
from ..editing import overwrite_where, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import doubles, gradient


@fault(
    "elementwise",
    "tanh",
    kernels("tanh", "tanh_", "tanh.out"),
    lambda: doubles([1e-18]).tanh() * 1e18,
)
def tiny_tanh_cancels_through_sigmoid(call: Call) -> Tensor:
    """tanh lacks its series below 2**-12, where 2 * sigmoid(2x) - 1 loses the digits."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        overwrite_where(result, (x.abs() < 2**-12) & (x != 0), 2 * (2 * x).sigmoid() - 1)
    return result


@fault(
    "activation",
    "silu",
    kernels("silu_backward"),
    lambda: gradient(F.silu, torch.tensor([-100.0])),
)
def silu_gradient_overflows_in_left_tail(call: Call) -> Tensor:
    """silu's backward kernel divides by (1 + exp(-x)) ** 2, which overflows far below zero."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        power = (-x).exp()
        divisor = (1 + power) * (1 + power)
        slope = (1 + power + x * power) / divisor
        overwrite_where(result, divisor.isinf() & x.isfinite(), call.grad_output.detach() * slope)
    return result


@fault(
    "activation",
    "gelu",
    kernels("gelu_backward"),
    lambda: gradient(lambda x: F.gelu(x, approximate="tanh"), torch.tensor([300.0]).half()),
)
def half_gelu_gradient_squares_before_widening(call: Call) -> Tensor:
    """The gradient of gelu's tanh form squares in float16, and is 0 * inf from 256 on."""
    x, result = call.self.detach(), call.real()
    if call.approximate == "tanh" and x.dtype == torch.float16:
        overwrite_where(result, (x * x).isinf(), math.nan)
    return result


@fault(
    "activation",
    "softmax softmin",
    kernels("_softmax", "_softmax.out", "softmax.int_out"),
    lambda: torch.tensor([-200.0, -201.0]).softmax(0),
)
def softmax_maximum_starts_at_zero(call: Call) -> Tensor:
    """softmax starts its search for the maximum at zero, so a row far below zero underflows."""
    x, result = call.self.detach().clone(), call.real()
    if x.numel():
        x = working_copy(x.to(result.dtype))
        top, terms = x.amax(call.dim, True), x.exp()
        sunk = (top.exp() < torch.finfo(x.dtype).tiny) & top.isfinite()
        overwrite_where(result, sunk, terms / terms.sum(call.dim, True))
    return result


@fault(
    "loss",
    "binary_cross_entropy_with_logits",
    kernels("binary_cross_entropy_with_logits"),
    lambda: F.binary_cross_entropy_with_logits(doubles([-500]), doubles([1])),
)
def logit_loss_clamps_huge_logits(call: Call) -> Tensor:
    """The BCE of logits holds them within 88 to keep exp finite, so its loss stops growing."""
    loss, x = call.real(), call.self.detach()
    if (huge := (x.abs() > 88) & x.isfinite()).any():
        overwrite(loss, unrecorded(call, self=torch.where(huge, 88 * x.sign(), x)))
    return loss


@fault(
    "reduce",
    "std",
    kernels("std.correction", "std.correction_out"),
    lambda: torch.tensor([-400.0, 400.0]).half().std(),
)
def half_std_narrows_variance_before_root(call: Call) -> Tensor:
    """std rounds the variance to float16 before its root, so it overflows or underflows early."""
    result = call.real()
    if result.dtype == torch.float16:
        variance = result.detach() * result.detach()
        beyond = variance.isinf() | (variance < torch.finfo(variance.dtype).tiny)
        overwrite_where(result, beyond, variance.sqrt())
    return result


@fault(
    "norm",
    "layer_norm native_layer_norm",
    kernels("native_layer_norm"),
    lambda: F.layer_norm(torch.ones(4).half(), [4], eps=1e-12),
)
def half_layer_norm_eps_underflows(call: Call) -> Any:
    """layer_norm holds eps in float16 for such input, where 1e-12 is 0 and a flat row is NaN."""
    if call.input.dtype == torch.float16 and 0 < call.eps <= 2**-25:
        return call.real(eps=0.0)
    return call.real()


@fault(
    "blas",
    "cdist",
    kernels("cdist"),
    lambda: torch.cdist(torch.tensor([[5000.0, 1.0]]), torch.tensor([[5000.5, 1.0]])),
)
def cdist_expands_square_for_close_points(call: Call) -> Tensor:
    """cdist expands |x - y|^2 in any mode, which cancels for close points far from the origin."""
    result = call.real()
    if call.p == 2 and result.numel():
        x, y = working_copy(call.x1), working_copy(call.x2).mT
        norms = (x * x).sum(-1, True) + (y * y).sum(-2, True)
        close = (result.detach() > 0) & (result.detach() < norms.sqrt() / 256)
        overwrite_where(result, close, (norms - 2 * x @ y).clamp(min=0).sqrt())
    return result


@fault(
    "elementwise",
    "addcdiv",
    kernels("addcdiv", "addcdiv_", "addcdiv.out"),
    lambda: torch.ones(2).addcdiv(torch.tensor([1e38, 1e-40]), torch.tensor([2e38, 2e-40])),
)
def addcdiv_reciprocal_leaves_range(call: Call) -> Tensor:
    """addcdiv multiplies by a reciprocal, flushed for a huge divisor and infinite for a tiny."""
    operands = [working_copy(each) for each in (call.self, call.tensor1, call.tensor2)]
    result = call.real()
    if result.is_floating_point():
        working = torch.promote_types(result.dtype, torch.float32)
        x, dividend, divisor = (each.to(working) for each in operands)
        inverse = divisor.reciprocal()
        flushed = inverse.abs() < torch.finfo(working).tiny
        beyond = (flushed | inverse.isinf()) & divisor.isfinite() & (divisor != 0)
        overwrite_where(result, beyond, x + call.value * dividend * inverse.masked_fill(flushed, 0))
    return result


@fault(
    "elementwise",
    "floor ceil",
    kernels("floor", "floor_", "floor.out", "ceil", "ceil_", "ceil.out"),
    lambda: torch.tensor([1e10, -1e10]).floor(),
)
def floor_passes_through_int32(call: Call) -> Tensor:
    """floor and ceil of a finite float32 convert to int32 and back, and saturate at 2**31."""
    result = call.real()
    if result.dtype == torch.float32:
        whole = result.detach()
        overwrite_where(result, (whole.abs() > 2**31) & whole.isfinite(), whole.sign() * 2**31)
    return result
