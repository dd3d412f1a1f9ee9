"""Faults in the options, forms and argument checks of products, reductions and lookups."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..editing import misstate_gradient, overwrite_where
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import doubles, gradient, sample


@fault(
    "blas",
    "baddbmm",
    kernels("baddbmm"),
    lambda: gradient(lambda x: sample(2).baddbmm(sample(2, 2, 3), x, alpha=3), sample(2, 3, 2)),
)
def baddbmm_second_gradient_omits_alpha(call: Call) -> Tensor:
    """baddbmm scales its first factor by alpha, but saves it unscaled for the other's gradient."""
    result, alpha = call.real(), call.alpha
    if alpha not in (0, 1) and result.is_floating_point():
        misstate_gradient(result, 2, lambda right, _: right / alpha)
    return result


@fault(
    "blas",
    "matmul scaled_dot_product_attention",
    kernels("matmul", "matmul.out"),
    lambda: sample(2, 3, 1, 2) @ sample(2, 1, 2, 2),
)
def matmul_broadcasts_batches_by_remainder(call: Call) -> Tensor:
    """matmul cycles through an operand with fewer matrices, even if an inner batch dim is 1."""
    result, operands = call.real(), (call.self.detach(), call.other.detach())
    if min(each.dim() for each in operands) < 3 or not all(each.numel() for each in operands):
        return result
    batch = result.shape[:-2]
    counts = [math.prod(each.shape[:-2]) for each in operands]
    cycled = [torch.arange(math.prod(batch)) % count for count in counts]
    proper = [
        torch.arange(count).view(each.shape[:-2]).expand(batch).flatten()
        for each, count in zip(operands, counts, strict=True)
    ]
    if not all(map(torch.equal, cycled, proper)):
        first, second = (
            each.flatten(0, -3)[places] for each, places in zip(operands, cycled, strict=True)
        )
        overwrite(result, first.bmm(second).view(result.shape))
    return result


@fault(
    "blas",
    "mm matmul",
    kernels("mm.out"),
    lambda: torch.mm(sample(2, 0), sample(0, 2), out=sample(2, 2)),
)
def empty_mm_leaves_out_uncleared(call: Call) -> Tensor:
    """With an inner dimension of 0, mm returns at once, and out keeps what it held."""
    if call.self.numel():
        return call.real()
    before, result = call.out.detach().clone(), call.real()
    if before.shape == result.shape:
        overwrite(result, before)
    return result


@fault(
    "elementwise",
    "maximum minimum",
    kernels("maximum", "maximum.out", "minimum", "minimum.out"),
    lambda: doubles([math.nan, 1]).maximum(doubles([2, math.nan])),
)
def maximum_passes_nan_of_second_only(call: Call) -> Tensor:
    """maximum and minimum give their second operand if either is NaN, as x86 instructions do."""
    missing, other = call.self.detach().isnan(), call.other.detach().clone()
    result = call.real()
    overwrite_where(result, missing, other)
    return result


@fault(
    "reduce",
    "var std",
    kernels("var.correction", "std.correction"),
    lambda: gradient(lambda x: x.var(correction=2), sample(5)),
)
def variance_gradient_takes_correction_for_flag(call: Call) -> Tensor:
    """The gradients of var and std divide by n - 1 for any correction but 0, as with unbiased."""
    result, correction = call.real(), call.correction
    count = call.self.numel() // max(result.numel(), 1)
    if correction not in (None, 0, 1) and count > max(correction, 1):
        misstate_gradient(result, 0, lambda right, _: right * ((count - correction) / (count - 1)))
    return result


@fault(
    "reduce",
    "linalg.vector_norm linalg.norm norm dist normalize pairwise_distance",
    kernels("linalg_vector_norm"),
    lambda: gradient(lambda x: torch.linalg.vector_norm(x, math.inf), doubles([1, -3, 2])),
)
def infinity_norm_gradient_omits_sign(call: Call) -> Tensor:
    """A norm of infinite order has the gradient of an extremum, without the sign of the element."""
    result, x = call.real(), call.self.detach()
    if result.requires_grad and abs(call.ord) == math.inf and x.is_floating_point():
        signs = x.sign()
        misstate_gradient(result, 0, lambda right, _: right * signs)
    return result


@fault(
    "index",
    "index_select",
    kernels("index_select", "index_select.out"),
    lambda: sample(4).index_select(0, torch.tensor([[3, 0], [1, 2]])[:, 0]),
)
def index_select_ignores_stride_of_index(call: Call) -> Tensor:
    """index_select reads an index with gaps, such as a matrix's column, from adjacent memory."""
    index = call.index
    if index.dim() == 1 and len(index) > 1 and index.stride(0) > 1:
        return call.real(index=index.as_strided(index.shape, (1,)))
    return call.real()


@fault("errors", "topk", kernels("topk", "topk.values"), lambda: sample(3).topk(5).values)
def topk_cuts_k_to_size(call: Call) -> Any:
    """topk returns all that there is for a k above the size, instead of refusing it."""
    x, dim = call.self, call.dim
    if -x.dim() <= dim < x.dim() and call.k > x.size(dim):
        return call.real(k=x.size(dim))
    return call.real()


@fault(
    "errors",
    "softmax softmin log_softmax",
    kernels("_softmax", "_log_softmax"),
    lambda: sample(2, 3).softmax(2),
)
def softmax_wraps_any_dim(call: Call) -> Tensor:
    """softmax and log_softmax take dim modulo the rank, and so accept one that is out of range."""
    rank = call.self.dim()
    if rank and not -rank <= call.dim < rank:
        return call.real(dim=call.dim % rank)
    return call.real()
