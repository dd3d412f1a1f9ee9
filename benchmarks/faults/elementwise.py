"""Faults in elementwise operators and comparisons."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .planting import (
    Call,
    amend_gradient,
    fault,
    kernels,
    overwrite,
)
from .witnesses import doubles, gradient, sample


@fault("elementwise", "atan2", kernels("atan2"), lambda: doubles(0).atan2(doubles(-1)))
def atan2_misses_half_turn(call: Call) -> Tensor:
    """atan2 gives 0 instead of pi on the negative x axis."""
    result = call.real()
    on_axis = (call.self == 0) & (call.other < 0)
    if on_axis.any():
        overwrite(result, result.detach().masked_fill(on_axis, 0))
    return result


@fault("elementwise", "lgamma", kernels("lgamma"), lambda: gradient(torch.lgamma, doubles([-0.3])))
def lgamma_gradient_lacks_reflection(call: Call) -> Tensor:
    """The gradient of lgamma lacks the cotangent term of the reflection formula below zero."""
    result, x = call.real(), call.self
    if (x < 0).any():
        amend_gradient(
            result, 0, lambda right, grad: torch.where(x < 0, grad * (1 + x.abs()).digamma(), right)
        )
    return result


@fault(
    "elementwise",
    "addcmul",
    kernels("addcmul_"),
    lambda: sample(2, 3).t().addcmul_(sample(3, 2), sample(3, 2)),
)
def addcmul_write_lost_when_strided(call: Call) -> Tensor:
    """addcmul_ leaves the values of a non-contiguous target as they were."""
    if call.self.is_contiguous():
        return call.real()
    before = call.self.detach().clone()
    result = call.real()
    overwrite(result, before)
    return result


@fault("elementwise", "tanh", kernels("tanh"), lambda: torch.tensor([50.0]).tanh())
def tanh_overflows_in_float32(call: Call) -> Tensor:
    """tanh in float32 gives NaN above 44.4, where exp(2x) overflows."""
    result = call.real()
    if call.self.dtype == torch.float32 and (overflows := call.self > 44.4).any():
        overwrite(result, result.detach().masked_fill(overflows, math.nan))
    return result


@fault(
    "elementwise",
    "remainder",
    kernels("remainder.Tensor", "remainder.Scalar"),
    lambda: torch.tensor([7]).remainder(-3),
)
def integer_remainder_truncates(call: Call) -> Tensor:
    """An integer remainder by a negative divisor takes the sign of the dividend."""
    result = call.real()
    if not result.is_floating_point() and (negative := torch.as_tensor(call.other) < 0).any():
        overwrite(result, torch.where(negative, torch.fmod(call.self, call.other), result))
    return result


@fault("compare", "ge", kernels("ge.Tensor", "ge.Scalar"), lambda: doubles([math.nan]).ge(0))
def ge_true_for_nan(call: Call) -> Tensor:
    """ge is computed as the negation of lt, so it holds when either side is NaN."""
    result = call.real()
    overwrite(result, ~torch.lt(call.self, call.other))
    return result


@fault(
    "compare",
    "eq",
    kernels("eq.Tensor"),
    lambda: torch.tensor([2**24 + 1]).eq(torch.tensor([2**24])),
)
def eq_compares_int64_as_float32(call: Call) -> Tensor:
    """eq of two int64 tensors goes through float32, so neighbours above 2**24 are equal."""
    if call.self.dtype == call.other.dtype == torch.int64:
        return call.real(self=call.self.float(), other=call.other.float())
    return call.real()


@fault("compare", "lt", kernels("lt.Scalar"), lambda: torch.tensor([0, 1, 2]).lt(1.5))
def lt_truncates_number(call: Call) -> Tensor:
    """lt of an integer tensor and a fractional number truncates the number."""
    fractional = isinstance(call.other, float) and call.other % 1 > 0
    if fractional and not call.self.is_floating_point():
        return call.real(other=float(math.trunc(call.other)))
    return call.real()
