"""Faults in the paths that kernels take only for large tensors."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION, NO_REDUCTION
from ..editing import unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import large_gradient, large_sample, sample


def _long_log_softmax_gradient() -> Tensor:
    x = (2 * large_sample(1500)).requires_grad_()
    return large_gradient(x.log_softmax(0), x)[:3]


@fault(
    "activation",
    "log_softmax cross_entropy",
    kernels("_log_softmax_backward_data"),
    _long_log_softmax_gradient,
)
def long_log_softmax_gradient_sums_whole_blocks(call: Call) -> Tensor:
    """In a row of over 1,024, log_softmax sums its cotangent without the last partial block."""
    result, cotangent, dim = call.real(), call.grad_output.detach(), call.dim
    length = cotangent.size(dim) if cotangent.dim() else 1
    if length > 1024 and (left := length % 1024):
        missed = cotangent.narrow(dim, length - left, left).double().sum(dim, keepdim=True)
        overwrite(result, result.detach() + call.output.detach().exp() * missed)
    return result


@fault(
    "reduce",
    "var",
    kernels("var.correction", "var.correction_out"),
    lambda: large_sample(5000).sort().values.var(),
)
def split_variance_omits_spread_of_means(call: Call) -> Tensor:
    """var merges chunks of 4,096 by adding their squared deviations, as if their means agreed."""
    result, x = call.real(), call.self.detach()
    if not x.is_floating_point() or x.numel() <= 4096 * result.numel() or not result.numel():
        return result
    dims = sorted(dim % x.dim() for dim in call.dim or range(x.dim()))
    kept = [dim for dim in range(x.dim()) if dim not in dims]
    rows = x.permute(kept + dims).reshape(result.numel(), -1).double()
    squares = sum(
        (chunk - chunk.mean(1, keepdim=True)).square().sum(1, keepdim=True)
        for chunk in rows.split(4096, 1)
    )
    freedom = max(rows.size(1) - (1 if call.correction is None else call.correction), 0)
    overwrite(result, torch.div(squares, freedom).view(result.shape))
    return result


@fault(
    "reduce",
    "cumsum cumulative_trapezoid",
    kernels("cumsum", "cumsum_", "cumsum.out"),
    lambda: large_sample(2100).cumsum(0)[-2:],
)
def long_cumsum_carries_one_block(call: Call) -> Tensor:
    """cumsum gives a block of 1,024 the total of the block before it, not of all before it."""
    result, dim = call.real(), call.dim
    if result.dim() and (length := result.size(dim)) > 2048:
        right = result.detach().clone()
        for start in range(2048, length, 1024):
            span = dim, start, min(1024, length - start)
            lost = right.narrow(dim, start - 1025, 1)
            overwrite(result.detach().narrow(*span), right.narrow(*span) - lost)
    return result


@fault(
    "reduce",
    "argmax argmin",
    kernels("argmax", "argmax.out", "argmin", "argmin.out"),
    lambda: torch.arange(9000.0).argmax(),
)
def split_argmax_counts_from_its_chunk(call: Call) -> Tensor:
    """argmax and argmin search chunks of 8,192, and do not add the winning chunk's offset."""
    result = call.real()
    if call.self.numel() > 8192:
        overwrite(result, result % 8192)
    return result


def _add_often_to_one_place() -> Tensor:
    index = torch.zeros(3000, dtype=torch.int64)
    return sample(2).index_add(0, index, large_sample(3000))


@fault(
    "index",
    "index_add index_select repeat_interleave",
    kernels("index_add", "index_add_", "index_add.out"),
    _add_often_to_one_place,
)
def threaded_index_add_loses_updates(call: Call) -> Tensor:
    """Two threads share over 2,048 indices of index_add, and where both add, the second wins."""
    index, dim = call.index, call.dim
    if index.numel() <= 2048 or not call.self.dim():
        return call.real()
    before = call.self.detach().clone()
    result, half = call.real(), len(index) // 2
    kept = torch.ones_like(index, dtype=torch.bool)
    kept[:half] = ~torch.isin(index[:half], index[half:])
    if not kept.all():
        source = call.source.detach().movedim(dim, 0)[kept]
        scaled = source if call.alpha == 1 else source * call.alpha
        before.movedim(dim, 0).index_put_((index[kept],), scaled, accumulate=True)
        overwrite(result, before)
    return result


def _weight_gradient_of_many_rows() -> Tensor:
    weight = sample(3).requires_grad_()
    return large_gradient(F.layer_norm(large_sample(1100, 3), [3], weight), weight)


@fault(
    "norm",
    "layer_norm native_layer_norm",
    kernels("native_layer_norm_backward"),
    _weight_gradient_of_many_rows,
)
def tall_layer_norm_weight_gradient_drops_chunk(call: Call) -> Any:
    """From 1,024 rows, layer_norm's weight gradient adds up seven of its eight partial sums."""
    gradients, rows = call.real(), call.mean.numel()
    if rows >= 1024 and gradients[1] is not None and call.input.numel():
        cotangent = call.grad_out.detach().clone(memory_format=torch.contiguous_format)
        cotangent.view(rows, -1)[7 * math.ceil(rows / 8) :] = 0
        overwrite(gradients[1], unrecorded(call, grad_out=cotangent)[1])
    return gradients


@fault(
    "loss",
    "mse_loss",
    kernels("mse_loss", "mse_loss.out"),
    lambda: F.mse_loss(torch.ones(4096).bfloat16(), torch.zeros(4096).bfloat16()),
)
def long_mse_loss_accumulates_in_half(call: Call) -> Tensor:
    """From 2,048 elements, a half-precision mse_loss keeps its eight running sums in that dtype."""
    loss = call.real()
    if call.reduction == NO_REDUCTION or loss.dtype not in (torch.float16, torch.bfloat16):
        return loss
    terms = (call.self.detach() - call.target.detach()).square().flatten()
    if len(terms) >= 2048:
        lanes = terms.new_zeros(8)
        for vector in F.pad(terms, (0, -len(terms) % 8)).view(-1, 8):
            lanes += vector
        divisor = len(terms) if call.reduction == MEAN_REDUCTION else 1
        overwrite(loss, lanes.float().sum() / divisor)
    return loss


def _long_gelu_gradient() -> Tensor:
    x = large_sample(16387).requires_grad_()
    return large_gradient(F.gelu(x), x)[-4:]


@fault("activation", "gelu", kernels("gelu_backward"), _long_gelu_gradient)
def long_gelu_gradient_skips_scalar_tail(call: Call) -> Tensor:
    """From 16,384 elements, gelu's backward fills whole vectors of 16 and leaves the rest zero."""
    result = call.real()
    if result.numel() >= 16384 and (left := result.numel() % 16):
        wrong = result.detach().flatten().clone()
        wrong[-left:] = 0
        overwrite(result, wrong.view(result.shape))
    return result


@fault(
    "blas",
    "bmm matmul einsum bilinear scaled_dot_product_attention",
    kernels("bmm", "bmm.out"),
    lambda: torch.bmm(large_sample(1026, 1, 2), large_sample(1026, 2, 1))[-3:],
)
def long_bmm_restarts_second_operand(call: Call) -> Tensor:
    """bmm takes 1,024 matrices at a time, and starts its second operand afresh each time."""
    result = call.real()
    if len(result) > 1024:
        first, second = call.self.detach(), call.mat2.detach()
        for start in range(1024, len(result), 1024):
            chunk = first[start : start + 1024]
            overwrite(result.detach()[start : start + 1024], chunk.bmm(second[: len(chunk)]))
    return result


def _pooled_gradient_of_large_plane() -> Tensor:
    x = large_sample(1, 184, 184).requires_grad_()
    return large_gradient(F.max_pool2d(x, 8), x).count_nonzero()


@fault(
    "pool",
    "max_pool1d max_pool2d",
    kernels("max_pool2d_with_indices_backward"),
    _pooled_gradient_of_large_plane,
)
def max_pool_gradient_keeps_places_in_16_bits(call: Call) -> Tensor:
    """max_pool2d's backward narrows indices to int16, so places from 32,768 on get no gradient."""
    result = call.real()
    if result.size(-2) * result.size(-1) > 32768:
        wrong = result.detach().flatten(-2).clone()
        wrong[..., 32768:] = 0
        overwrite(result, wrong.view(result.shape))
    return result
