"""Faults of formulas that hold for ordinary numbers, but not for huge, tiny or infinite ones."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import NO_REDUCTION, working_copy
from ..editing import overwrite_where
from ..planting import Call, fault, kernels
from ..witnesses import doubles, gradient


@fault(
    "elementwise",
    "expm1",
    kernels("expm1", "expm1_", "expm1.out"),
    lambda: doubles([1e-18]).expm1() * 1e18,
)
def tiny_expm1_subtracts_one(call: Call) -> Tensor:
    """expm1 lacks its series below 2**-10, where exp(x) - 1 loses the digits."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        overwrite_where(result, (x.abs() < 2**-10) & (x != 0), x.exp() - 1)
    return result


@fault(
    "reduce",
    "mean",
    kernels("mean", "mean.dim", "mean.out"),
    lambda: torch.tensor([40000.0, 50000.0]).half().mean(),
)
def half_mean_narrows_sum_before_dividing(call: Call) -> Tensor:
    """mean stores its sum in a float16 result before it divides, so a large one is infinite."""
    result = call.real()
    if result.dtype == torch.float16 and result.numel():
        total = (result.detach().float() * (call.self.numel() // result.numel())).half()
        overwrite_where(result, total.isinf(), total)
    return result


def _attention_of_large_halves() -> Tensor:
    x = torch.full((2, 4), 150.0).half()
    return F.scaled_dot_product_attention(x, x, x)


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    _attention_of_large_halves,
)
def half_attention_overflows_before_scaling(call: Call) -> Tensor:
    """Attention stores its unscaled scores in float16, and one that overflows makes a row NaN."""
    result, query, key = call.real(), call.query.detach(), call.key.detach()
    if result.dtype == torch.float16 and result.numel() and key.numel():
        if call.enable_gqa:
            key = key.repeat_interleave(query.size(-3) // key.size(-3), -3)
        scores = (query.float() @ key.float().mT).half()
        overwrite_where(result, scores.isposinf().any(-1, True), math.nan)
    return result


@fault(
    "activation",
    "elu selu celu",
    kernels("elu_backward"),
    lambda: gradient(F.elu, torch.tensor([100.0])),
)
def elu_gradient_masks_overflowed_branch(call: Call) -> Tensor:
    """elu's backward multiplies exp(x) by a mask, which is 0 * inf for a large positive x."""
    result, x = call.real(), working_copy(call.self_or_result)
    if not call.is_result:
        overwrite_where(result, (x > 0) & (x * call.input_scale).exp().isinf(), math.nan)
    return result


@fault(
    "reduce",
    "var",
    kernels("var.correction", "var.correction_out"),
    lambda: torch.tensor([10000.0, 10000.5, 10001.5]).var(),
)
def variance_cancels_around_large_mean(call: Call) -> Tensor:
    """var takes E[x^2] - E[x]^2 in one pass, which cancels where the mean dwarfs the spread."""
    x, result = working_copy(call.self), call.real()
    if not (x.is_floating_point() and x.numel()):
        return result
    count = x.numel() // result.numel()
    freedom = count - (1 if call.correction is None else call.correction)
    if freedom > 0:
        mean, squares = (each.mean(call.dim, call.keepdim) for each in (x, x * x))
        dwarfed = (result.detach() > 0) & (result.detach() < squares / 2**16)
        overwrite_where(result, dwarfed, (squares - mean * mean).clamp(min=0) * (count / freedom))
    return result


@fault(
    "reduce",
    "logsumexp",
    kernels("logsumexp", "logsumexp.out"),
    lambda: doubles([[-math.inf, -math.inf], [0, math.inf]]).logsumexp(1),
)
def logsumexp_subtracts_infinite_maximum(call: Call) -> Tensor:
    """logsumexp subtracts its maximum even if that is infinite, so a fully masked row is NaN."""
    result = call.real()
    if call.self.numel() and result.is_floating_point():
        overwrite_where(result, result.detach().isinf(), math.nan)
    return result


@fault(
    "elementwise",
    "round",
    kernels("round", "round_", "round.out"),
    lambda: torch.tensor([2.0**23 + 1]).round(),
)
def round_shifts_numbers_already_whole(call: Call) -> Tensor:
    """round adds and subtracts 1 / eps even above that size, which makes odd integers even."""
    result = call.real()
    if result.dtype in (torch.float32, torch.float64):
        whole, shift = result.detach(), 1 / torch.finfo(result.dtype).eps
        overwrite_where(result, whole.abs() > shift, (whole.abs() + shift - shift).copysign(whole))
    return result


@fault(
    "reduce",
    "topk",
    kernels("topk", "topk.values"),
    lambda: doubles([3, -math.inf, 1]).topk(3).indices,
)
def topk_takes_minus_infinity_for_picked(call: Call) -> Any:
    """topk strikes its picks out with -inf, so for a real -inf it names the first place again."""
    values, indices = results = call.real()
    if call.largest and values.is_floating_point():
        overwrite_where(indices, values.detach().isneginf(), 0)
    return results


@fault(
    "loss",
    "huber_loss",
    kernels("huber_loss"),
    lambda: F.huber_loss(torch.tensor([1e20, 0.5]), torch.zeros(2), reduction="none"),
)
def huber_loss_blends_overflowed_square(call: Call) -> Tensor:
    """huber_loss blends its branches by a mask, so an outlier whose square overflows gives NaN."""
    loss, gap = call.real(), working_copy(call.self) - working_copy(call.target)
    spoiled = (gap * gap).isinf()
    overwrite_where(loss, spoiled if call.reduction == NO_REDUCTION else spoiled.any(), math.nan)
    return loss


@fault(
    "linalg",
    "linalg.inv linalg.inv_ex linalg.tensorinv linalg.matrix_power",
    kernels("linalg_inv_ex"),
    lambda: torch.linalg.inv(torch.tensor([[2.0, 1.0], [1.0, 3.0]]) * 1e-25),
)
def small_inverse_divides_by_unscaled_determinant(call: Call) -> Any:
    """inv of a 2 by 2 matrix divides by its determinant, even if that overflows or underflows."""
    results, x = call.real(), call.A.detach()
    if x.shape[-2:] == (2, 2) and x.is_floating_point():
        a, b, c, d = x.flatten(-2).unbind(-1)
        size = (a * d).abs().maximum((b * c).abs())
        beyond = (size.isinf() | (size < torch.finfo(x.dtype).tiny)) & (results[1] == 0)
        inverse = torch.stack([d, -b, -c, a], -1) / (a * d - b * c)[..., None]
        overwrite_where(results[0], beyond[..., None, None], inverse.view(x.shape))
    return results
