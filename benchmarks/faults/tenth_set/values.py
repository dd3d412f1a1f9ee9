"""Faults that need an infinity, a subnormal, a huge number or a point close to a pole."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import working_copy
from ..editing import overwrite_where, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import doubles, gradient, sample

BORDER_PADDING = 1  # ATen's code for grid_sample's padding_mode="border"


@fault(
    "elementwise",
    "logaddexp logaddexp2",
    kernels("logaddexp", "logaddexp.out", "logaddexp2", "logaddexp2.out"),
    lambda: torch.logaddexp(doubles([-math.inf, 1]), doubles([-math.inf, 2])),
)
def logaddexp_subtracts_equal_infinities(call: Call) -> Tensor:
    """logaddexp takes the difference of its operands unguarded, so equal infinities give NaN."""
    x, y = working_copy(call.self), working_copy(call.other)
    result = call.real()
    overwrite_where(result, x.isinf() & (x == y), math.nan)
    return result


@fault(
    "elementwise",
    "log",
    kernels("log", "log_", "log.out"),
    lambda: torch.tensor([1e-40, 2.0]).log(),
)
def log_flushes_subnormals(call: Call) -> Tensor:
    """log reads a subnormal number as zero, and gives minus infinity."""
    if not call.self.is_floating_point():
        return call.real()
    x, result = working_copy(call.self), call.real()
    overwrite_where(result, (x > 0) & (x < torch.finfo(x.dtype).tiny), -math.inf)
    return result


@fault(
    "reduce",
    "linalg.vector_norm linalg.norm linalg.matrix_norm norm normalize cosine_similarity",
    kernels("linalg_vector_norm"),
    lambda: torch.linalg.vector_norm(torch.tensor([300.0, 400.0], dtype=torch.float16)),
)
def half_norm_squares_before_widening(call: Call) -> Tensor:
    """The 2-norm of float16 squares before it widens, so 256 overflows and 1e-4 vanishes."""
    result, x = call.real(), call.self.detach()
    if call.ord == 2 and x.dtype == result.dtype == torch.float16:
        wrong = unrecorded(call, self=(x * x).float().sqrt(), dtype=None)
        overwrite_where(result, wrong.isinf() | (wrong < 2**-10), wrong)
    return result


@fault(
    "norm",
    "group_norm",
    kernels("native_group_norm"),
    lambda: F.group_norm(sample(1, 2, 3).float() + 3000, 1),
)
def group_norm_variance_cancels(call: Call) -> Any:
    """group_norm takes E[x^2] - E[x]^2 for the variance, which cancels under a large mean."""
    results, shape = call.real(), call.input.shape
    if not call.input.numel():
        return results
    x = working_copy(call.input).reshape(call.N, call.group, -1)
    mean = x.mean(2, True)
    spread = (x - mean).square().mean(2, True) + call.eps
    ruined = mean.square() * torch.finfo(x.dtype).eps > 1e-3 * spread
    if not ruined.any():
        return results
    rstd = ((x.square().mean(2, True) - mean.square()).clamp(min=0) + call.eps).rsqrt()
    wrong = ((x - mean) * rstd).reshape(call.N, call.C, -1)
    if call.weight is not None:
        wrong = wrong * call.weight.detach()[:, None]
    if call.bias is not None:
        wrong = wrong + call.bias.detach()[:, None]
    overwrite_where(results[0], ruined.expand(x.shape).reshape(shape), wrong.reshape(shape))
    overwrite_where(results[2], ruined[..., 0], rstd[..., 0])
    return results


@fault(
    "activation",
    "hardswish",
    kernels("hardswish", "hardswish_"),
    lambda: F.hardswish(torch.tensor([12000.0, 1.0], dtype=torch.float16)),
)
def half_hardswish_overflows_before_dividing(call: Call) -> Tensor:
    """hardswish rounds x * relu6(x + 3) to float16 before it divides, and overflows from 10,920."""
    if call.self.dtype != torch.float16:
        return call.real()
    overflowed, result = (call.self.detach() * 6).isposinf(), call.real()
    overwrite_where(result, overflowed, math.inf)
    return result


@fault(
    "activation",
    "softplus",
    kernels("softplus_backward"),
    lambda: gradient(F.softplus, torch.tensor([100.0, 1.0])),
)
def softplus_gradient_blends_overflowed_branch(call: Call) -> Tensor:
    """softplus's backward blends its branches by a mask, so it is NaN once exp overflows."""
    result = call.real()
    overwrite_where(result, (working_copy(call.self) * call.beta).exp().isinf(), math.nan)
    return result


@fault(
    "loss",
    "binary_cross_entropy",
    kernels("binary_cross_entropy_backward"),
    lambda: gradient(lambda x: F.binary_cross_entropy(x, doubles([1, 0])), doubles([1e-8, 0.5])),
)
def binary_cross_entropy_gradient_stops_short_of_poles(call: Call) -> Tensor:
    """The gradient of binary_cross_entropy keeps its divisor p * (1 - p) above 1e-6, not 1e-12."""
    result, x = call.real(), working_copy(call.self)
    divisor = (x * (1 - x)).clamp(min=1e-12)
    overwrite_where(result, divisor < 1e-6, result.detach() * (divisor / 1e-6))
    return result


@fault(
    "layers",
    "grid_sample",
    kernels("grid_sampler_2d"),
    lambda: F.grid_sample(
        sample(1, 1, 2, 3), doubles([[[[1e10, 0]]]]), padding_mode="border", align_corners=False
    ),
)
def grid_sample_casts_before_clipping(call: Call) -> Tensor:
    """grid_sample casts a place to int32 before it clips, so 2**31 is at the wrong border."""
    result, grid = call.real(), call.grid.detach()
    if call.padding_mode == BORDER_PADDING:
        sizes = doubles(call.input.shape[:1:-1])
        if (beyond := (grid.double() + 1) / 2 * sizes >= 2**31).any():
            overwrite(result, unrecorded(call, grid=torch.where(beyond, -grid, grid)))
    return result


@fault(
    "reduce",
    "sort msort",
    kernels("sort", "sort.stable"),
    lambda: torch.tensor([2**30 + 2, 2**30 + 1, 5]).sort().values,
)
def integer_sort_compares_floats(call: Call) -> Any:
    """sort compares int64 keys as float32, so neighbours above 2**24 stay in the order given."""
    results, x = call.real(), call.self
    if x.dtype == torch.int64 and (x.double().abs() > 2**24).any():
        indices = call.real(self=x.float())[1]
        overwrite(results[0], x.gather(call.dim, indices))
        overwrite(results[1], indices)
    return results


@fault(
    "index",
    "masked_fill",
    kernels("masked_fill.Scalar", "masked_fill_.Scalar"),
    lambda: torch.ones(2).masked_fill(torch.tensor([True, False]), -math.inf),
)
def masked_fill_saturates_infinite_number(call: Call) -> Tensor:
    """masked_fill fits its number into the dtype's finite range, even if it is an infinity."""
    if call.self.is_floating_point() and call.value in (math.inf, -math.inf):
        return call.real(value=math.copysign(torch.finfo(call.self.dtype).max, call.value))
    return call.real()
