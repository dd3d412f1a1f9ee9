"""Faults in reductions, and at points where a function has no derivative."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .planting import (
    Call,
    amend_gradient,
    fault,
    kernels,
    overwrite,
)
from .witnesses import doubles, gradient, sample


@fault(
    "reduce",
    "sum",
    kernels("sum", "sum.dim_IntList"),
    lambda: torch.ones(600, dtype=torch.bfloat16).sum(),
)
def long_sum_accumulates_in_bfloat16(call: Call) -> Tensor:
    """A bfloat16 sum of over 256 elements to a single value rounds after every addition."""
    result, x = call.real(), call.self
    if x.dtype == result.dtype == torch.bfloat16 and result.numel() == 1 and x.numel() > 256:
        total = x.new_zeros(())
        for term in x.detach().flatten():
            total += term
        overwrite(result, total)
    return result


@fault(
    "reduce", "cumsum", kernels("cumsum"), lambda: gradient(lambda x: x.cumsum(-2), sample(3, 2))
)
def cumsum_gradient_unreversed_for_negative_dim(call: Call) -> Tensor:
    """The gradient of cumsum accumulates forwards when dim is below -1."""
    result, dim = call.real(), call.dim
    if dim < -1:
        amend_gradient(result, 0, lambda _, grad: grad.cumsum(dim + grad.dim()))
    return result


@fault(
    "reduce",
    "sort",
    kernels("sort.stable"),
    lambda: doubles([1, 2, 1]).sort(stable=True, descending=True),
)
def stable_descending_sort_reverses_ties(call: Call) -> Any:
    """A stable descending sort is a flipped ascending one, so ties come out in reverse."""
    values, indices = call.real()
    if call.stable and call.descending:
        _, ascending = call.real(self=call.self.detach(), descending=False)
        overwrite(indices, ascending.flip(call.dim))
    return values, indices


@fault("reduce", "norm", kernels("linalg_vector_norm"), lambda: torch.norm(doubles(-2)))
def norm_of_0d_keeps_sign(call: Call) -> Tensor:
    """The norm of a 0-d tensor is the element itself, even if it is negative."""
    result = call.real()
    if call.self.dim() == 0 and call.ord != 0 and call.self.is_floating_point() and call.self < 0:
        overwrite(result, call.self)
    return result


@fault(
    "kinks",
    "minimum",
    kernels("minimum"),
    lambda: gradient(lambda x: x.minimum(doubles([1, 3])), doubles([1, 2])),
)
def minimum_gives_ties_to_first(call: Call) -> Tensor:
    """At a tie, minimum sends the whole gradient to its first operand instead of half to each."""
    result = call.real()
    if result.requires_grad and (tied := call.self == call.other).any():
        first_loses, second_loses = call.self > call.other, tied | (call.self < call.other)
        amend_gradient(result, 0, lambda _, grad: grad.masked_fill(first_loses, 0))
        amend_gradient(result, 1, lambda _, grad: grad.masked_fill(second_loses, 0))
    return result


@fault(
    "kinks",
    "prod",
    kernels("prod.dim_int"),
    lambda: gradient(lambda x: x.prod(1), doubles([[2, 0, 3]])),
)
def prod_along_dim_skips_zeros(call: Call) -> Tensor:
    """prod along a dim gives a zero element no gradient, even if it is the only zero."""
    result = call.real()
    if (zeros := call.self == 0).any():
        amend_gradient(result, 0, lambda right, _: right.masked_fill(zeros, 0))
    return result


@fault(
    "kinks",
    "pow",
    kernels("pow.Tensor_Tensor"),
    lambda: gradient(lambda exponent: doubles([0]).pow(exponent), doubles([2])),
)
def pow_exponent_gradient_nan_at_zero_base(call: Call) -> Tensor:
    """A tensor exponent gets the gradient 0 * log(0), which is NaN, where the base is zero."""
    result = call.real()
    if result.requires_grad and (singular := (call.self == 0) & (call.exponent > 0)).any():
        poison = torch.zeros_like(result).masked_fill(singular, math.nan)
        amend_gradient(result, 1, lambda right, _: right + poison.sum_to_size(right.shape))
    return result


@fault(
    "kinks",
    "hardtanh",
    kernels("hardtanh_backward"),
    lambda: gradient(F.hardtanh, doubles([-1, 0, 1])),
)
def hardtanh_passes_gradient_at_upper_bound(call: Call) -> Tensor:
    """hardtanh has slope 1 instead of 0 exactly at its upper bound."""
    result = call.real()
    at_bound = call.self == call.max_val
    return torch.where(at_bound, call.grad_output, result) if at_bound.any() else result
