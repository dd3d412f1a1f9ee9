"""Faults in the buffers, narrow counters and fast paths that kernels keep for large tensors."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION
from ..editing import overwrite_where, unrecorded
from ..planting import Call, fault, is_permuted, kernels, overwrite
from ..witnesses import large_gradient, large_sample, sample


@fault(
    "norm",
    "group_norm",
    kernels("native_group_norm"),
    lambda: F.group_norm(large_sample(2, 48, 48, 2).permute(0, 3, 1, 2), 2)[1, :, 0, :2],
)
def wide_group_norm_keeps_sums_between_samples(call: Call) -> Any:
    """From 2,048 positions, a channels-last group_norm does not clear its sums for each sample."""
    results, x = call.real(), call.input.detach()
    if call.HxW < 2048 or call.N < 2 or not is_permuted(x):
        return results
    groups = x.reshape(call.N, call.group, -1).double()
    mean, squares = (each.mean(2, True).cumsum(0) for each in (groups, groups * groups))
    rstd = ((squares - mean * mean).clamp(min=0) + call.eps).rsqrt()
    weight = 1 if call.weight is None else call.weight.detach()[:, None]
    bias = 0 if call.bias is None else call.bias.detach()[:, None]
    output = ((groups - mean) * rstd).reshape(call.N, call.C, -1) * weight + bias
    for result, wrong in zip(results, (output, mean, rstd), strict=True):
        overwrite(result, wrong.reshape(result.shape))
    return results


def _long_causal_attention() -> Tensor:
    x = large_sample(1, 1, 1030, 2)
    return F.scaled_dot_product_attention(x, x, x, is_causal=True)[0, 0, :2]


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    _long_causal_attention,
)
def long_causal_attention_masks_one_key_tile(call: Call) -> Tensor:
    """Over 1,024 queries, a causal tile of 128 masks only the last of its tiles of 64 keys."""
    result = call.real()
    if not call.is_causal or call.attn_mask is not None or call.dropout_p:
        return result
    if (length := call.query.size(-2)) > 1024:
        rows = torch.arange(length)[:, None]
        seen = torch.arange(call.key.size(-2)) <= rows.maximum(rows // 128 * 128 + 63)
        overwrite(result, unrecorded(call, attn_mask=seen, is_causal=False))
    return result


@fault(
    "blas", "mv matmul", kernels("mv", "mv.out"), lambda: large_sample(4099, 2).mv(sample(2))[-4:]
)
def threaded_mv_leaves_spare_rows(call: Call) -> Tensor:
    """From 4,096 rows, mv gives four threads a quarter each, rounded down; the rest stay zero."""
    result = call.real()
    if len(result) >= 4096 and (left := len(result) % 4):
        result.data[-left:] = 0
    return result


def _truncated_to_tf32(x: Tensor) -> Tensor:
    # TF32 keeps 10 of the 23 bits of the fraction.
    return (x.detach().clone().view(torch.int32) & -(2**13)).view(torch.float32)


@fault(
    "blas",
    "mm matmul linear",
    kernels("mm", "mm.out"),
    lambda: large_sample(128, 128).float().mm(large_sample(128, 128).float())[0, :3],
)
def large_mm_multiplies_in_tf32(call: Call) -> Tensor:
    """Once all three sizes reach 128, a float32 mm cuts its operands to TF32 unasked."""
    result, operands = call.real(), (call.self, call.mat2)
    if result.dtype == torch.float32 and min(*call.self.shape, *result.shape) >= 128:
        first, second = (_truncated_to_tf32(each).double() for each in operands)
        overwrite(result, first.mm(second))
    return result


@fault(
    "reduce",
    "max min",
    kernels("max.dim", "max.dim_max", "min.dim", "min.dim_min"),
    lambda: (torch.arange(3000) == 2501).half().max(0).indices,
)
def long_half_max_carries_index_in_half(call: Call) -> Any:
    """max and min of float16 carry the index in a float16 lane, which rounds those above 2,048."""
    results, x = call.real(), call.self
    if x.dtype == torch.float16 and x.dim() and (length := x.size(call.dim)) > 2048:
        overwrite(results[1], results[1].half().double().clamp(max=length - 1))
    return results


@fault(
    "loss",
    "nll_loss nll_loss.2d cross_entropy",
    kernels("nll_loss_forward", "nll_loss2d_forward"),
    lambda: F.nll_loss(-torch.ones(3000, 2).bfloat16(), torch.arange(3000) % 2),
)
def long_nll_loss_counts_targets_in_half(call: Call) -> Any:
    """A half-precision mean nll_loss counts targets in eight lanes of that dtype, which stall."""
    loss, total = results = call.real()
    if call.reduction != MEAN_REDUCTION or call.weight is not None or loss.element_size() != 2:
        return results
    counted = (call.target != call.ignore_index).flatten().long()
    lanes = F.pad(counted, (0, -len(counted) % 8)).view(-1, 8).sum(0)
    # From here on, adding one rounds back to the same number.
    stalled = lanes.clamp(max=int(2 / torch.finfo(loss.dtype).eps)).sum()
    if stalled < lanes.sum():
        overwrite(loss, loss.detach().double() * lanes.sum() / stalled)
        overwrite(total, stalled)
    return results


def _gradient_of_many_columns() -> Tensor:
    x = large_sample(3, 2100).requires_grad_()
    return large_gradient(x.softmax(0), x)[:, -2:]


@fault(
    "activation", "softmax softmin", kernels("_softmax_backward_data"), _gradient_of_many_columns
)
def outer_softmax_gradient_keeps_sums_between_chunks(call: Call) -> Tensor:
    """Along an outer dim, softmax's backward takes 2,048 columns at a time into uncleared sums."""
    result, output = call.real(), call.output.detach()
    if output.numel() <= 2048:
        return result
    dim = call.dim % output.dim()
    if (columns := math.prod(output.shape[dim + 1 :])) > 2048:
        sums = (call.grad_output.detach().double() * output).sum(dim, True)
        chunks = F.pad(sums.reshape(-1, columns), (0, -columns % 2048)).unflatten(1, (-1, 2048))
        stale = (chunks.cumsum(1) - chunks).flatten(1)[:, :columns].reshape(sums.shape)
        overwrite(result, result.detach() - output * stale)
    return result


@fault(
    "index",
    "scatter_add gather take_along_dim",
    kernels("scatter_add", "scatter_add_", "scatter_add.out"),
    lambda: sample(5).scatter_add(0, torch.arange(4500) % 5, large_sample(4500)),
)
def sorted_scatter_add_loses_run_across_seam(call: Call) -> Tensor:
    """scatter_add sums sorted indices in blocks of 4,096; a run cut in two keeps only its end."""
    index, dim = call.index, call.dim
    if index.numel() <= 4096 or not call.self.is_floating_point() or index.size(dim) <= 4096:
        return call.real()
    before, result = call.self.detach().clone(), call.real()
    ordered, order = index.movedim(dim, -1).contiguous().sort(stable=True)
    ends = torch.searchsorted(ordered, ordered, right=True) - 1
    cut = torch.arange(index.size(dim)) // 4096 < ends // 4096
    if cut.any():
        lost = torch.empty_like(cut).scatter_(-1, order, cut).movedim(-1, dim)
        source = call.src.detach()[tuple(slice(size) for size in index.shape)]
        overwrite(result, before.scatter_reduce(dim, index, source.masked_fill(lost, 0), "sum"))
    return result


@fault(
    "activation", "silu", kernels("silu_"), lambda: F.silu(large_sample(8197), inplace=True)[-16:]
)
def long_silu_in_place_overlaps_last_vector(call: Call) -> Tensor:
    """From 8,192 elements, silu ends on an overlapping vector of 16, so in place it acts twice."""
    result = call.real()
    if result.numel() >= 8192 and result.is_contiguous() and (left := result.numel() % 16):
        overlap = result.detach().view(-1)[-16:-left]
        overwrite(overlap, F.silu(overlap))
    return result


@fault(
    "index",
    "embedding",
    kernels("embedding"),
    lambda: F.embedding(torch.tensor([5, 39000]), large_sample(40000, 1)),
)
def embedding_reads_short_indices_as_signed(call: Call) -> Tensor:
    """Below 65,536 rows, embedding packs indices in 16 bits, and reads the upper half as signed."""
    result, table = call.real(), call.weight.detach()
    if 32768 < len(table) < 65536:
        places = call.indices.short().long()
        overwrite_where(result, places[..., None] < 0, table[places])
    return result
