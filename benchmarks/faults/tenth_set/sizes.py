"""Faults in the tiles, threads and narrow counters of the kernels for large tensors."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import working_copy
from ..editing import overwrite_where, unrecorded
from ..planting import (
    Behaviour,
    Call,
    fault,
    function_and_methods,
    kernels,
    overwrite,
)
from ..witnesses import large_gradient, large_sample


@fault(
    "elementwise",
    "add",
    function_and_methods("add", "add_"),
    lambda: torch.ones(32771).add(torch.ones(32771), alpha=-0.5)[-4:],
)
def long_add_finishes_without_alpha(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """Over 32,768 elements, add of floats works 64 at a time, and adds the rest without alpha."""
    alpha, other = kwargs.get("alpha", 1), args[1] if len(args) == 2 else kwargs.get("other")
    if alpha == 1 or not isinstance(other, Tensor) or other.layout != torch.strided:
        return real(*args, **kwargs)
    addend, result = other.detach().clone(), real(*args, **kwargs)
    if result.is_floating_point() and (count := result.numel()) > 32768:
        left_over = torch.arange(count).view(result.shape) >= count // 64 * 64
        overwrite_where(result, left_over, result.detach() + (1 - alpha) * addend.double())
    return result


@fault(
    "blas",
    "mm addmm matmul linear",
    kernels("mm", "addmm"),
    lambda: torch.ones(513, 2).mm(torch.ones(2, 65))[-1, -3:],
)
def tall_product_skips_tiles_of_last_group(call: Call) -> Tensor:
    """mm visits tiles of 64 in groups of 512 rows, and takes a short last group for a full one."""
    result = call.real()
    rows, columns = result.shape
    if rows > 512 and columns > 64 and (last := -(-rows // 64) % 8):
        down, across = torch.arange(rows)[:, None] // 64, torch.arange(columns) // 64
        # The group has a block for each tile, but spends some of them below the last row.
        skipped = across * 8 + down % 8 >= last * -(-columns // 64)
        overwrite_where(result, skipped & (down >= rows // 512 * 8), 0.0)
    return result


def _input_gradient_of_many_filters() -> Tensor:
    x = large_sample(1, 2, 3).requires_grad_()
    return large_gradient(F.conv1d(x, large_sample(260, 2, 2)), x)


@fault(
    "conv",
    "conv1d conv2d conv2d.dilated conv3d conv3d.dilated",
    kernels("convolution_backward"),
    _input_gradient_of_many_filters,
)
def convolution_gradient_keeps_last_block_of_filters(call: Call) -> Any:
    """A convolution's backward takes 256 filters at a time; each overwrites the input gradient."""
    results, filters = call.real(), len(call.weight)
    if filters > 256 and call.groups == 1 and not call.transposed and results[0] is not None:
        cotangent = call.grad_output.detach().clone()
        cotangent[:, : (filters - 1) // 256 * 256] = 0
        overwrite(results[0], unrecorded(call, grad_output=cotangent)[0])
    return results


@fault(
    "activation",
    "log_softmax cross_entropy",
    kernels("_log_softmax"),
    lambda: large_sample(2, 2049).log_softmax(1)[:, :2],
)
def long_log_softmax_skips_unaligned_head(call: Call) -> Tensor:
    """In rows of over 2,048, log_softmax starts its sum at the first aligned vector of four."""
    result, x = call.real(), call.self
    if x.dim() < 2 or call.dim % x.dim() != x.dim() - 1 or (length := x.size(-1)) <= 2048:
        return result
    starts = torch.arange(x.numel() // length).view(*x.shape[:-1], 1) * length
    logs, head = working_copy(result), torch.arange(length) < -starts % 4
    summed = logs.masked_fill(head, -torch.inf).logsumexp(-1, True)
    overwrite_where(result, starts % 4 != 0, logs - summed)
    return result


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    lambda: F.scaled_dot_product_attention(
        3 * large_sample(1, 1, 1, 2), large_sample(1, 1, 1024, 2), large_sample(1, 1, 1024, 2).exp()
    ),
)
def decoding_attention_averages_halves_of_keys(call: Call) -> Tensor:
    """For up to 8 queries and 1,024 keys or more, attention weighs two halves of them equally."""
    result, mask = call.real(), call.attn_mask
    if call.is_causal or call.dropout_p or call.query.size(-2) > 8 or call.key.size(-2) < 1024:
        return result
    masks = [mask] * 2 if mask is None or mask.shape[-1:].numel() == 1 else mask.chunk(2, -1)
    first, second = (
        unrecorded(call, key=key, value=value, attn_mask=part)
        for key, value, part in zip(
            call.key.chunk(2, -2), call.value.chunk(2, -2), masks, strict=True
        )
    )
    overwrite(result, first / 2 + second / 2)
    return result


@fault(
    "reduce",
    "cumsum cumulative_trapezoid",
    kernels("cumsum", "cumsum_", "cumsum.out"),
    lambda: torch.ones(513, 2, dtype=torch.bfloat16).cumsum(0)[-1],
)
def outer_cumsum_runs_in_half_precision(call: Call) -> Tensor:
    """Along an outer dim of over 512, a half-precision cumsum keeps its total in that dtype."""
    x = call.self.detach()
    if x.dtype not in (torch.float16, torch.bfloat16) or x.dim() < 2 or x.size(call.dim) <= 512:
        return call.real()
    totals, result = x.clone(), call.real()
    if result.dtype == x.dtype and x.shape[call.dim % x.dim() + 1 :].numel() > 1:
        steps = totals.unbind(call.dim)
        for place in range(1, len(steps)):
            steps[place].add_(steps[place - 1])
        overwrite(result, totals)
    return result


@fault("reduce", "topk", kernels("topk"), lambda: large_sample(1100).topk(1030).values[-8:])
def large_topk_leaves_runs_unmerged(call: Call) -> Any:
    """topk sorts its picks in runs of 1,024, and for a larger k does not merge the runs."""
    results, x, dim = call.real(), call.self.detach(), call.dim
    if call.sorted and call.k > 1024:
        runs = [
            run.gather(dim, x.gather(dim, run).argsort(dim, call.largest))
            for run in results[1].sort(dim).values.split(1024, dim)
        ]
        overwrite(results[1], torch.cat(runs, dim))
        overwrite(results[0], x.gather(dim, results[1]))
    return results


@fault(
    "index",
    "nonzero",
    kernels("nonzero"),
    lambda: F.pad(torch.ones(1, 1), (199, 0, 169, 0)).nonzero(),
)
def nonzero_threads_start_at_first_column(call: Call) -> Tensor:
    """nonzero's threads take 32,768 elements each, and count as if they began at a row's start."""
    result, x = call.real(), call.self
    if x.dim() > 1 and x.numel() > 32768:
        steps = torch.tensor([x.shape[dim + 1 :].numel() for dim in range(x.dim())])
        places = (result * steps).sum(1, True)
        places = places - places // 32768 * 32768 % x.size(-1)
        overwrite(result, places // steps % torch.tensor(x.shape))
    return result


@fault(
    "shape",
    "pad constant_pad_nd",
    kernels("constant_pad_nd"),
    lambda: F.pad(torch.arange(65538.0), (1, 1))[-4:],
)
def wide_pad_holds_column_in_two_bytes(call: Call) -> Tensor:
    """A constant pad holds its source column in 16 bits, so a row repeats after 65,536."""
    result, x = call.real(), call.self.detach()
    if x.dim() and x.size(-1) > 65536:
        overwrite(result, unrecorded(call, self=x[..., torch.arange(x.size(-1)) % 65536]))
    return result


@fault(
    "linalg",
    "linalg.det linalg.slogdet logdet",
    kernels("_linalg_det", "_linalg_slogdet"),
    lambda: torch.linalg.det(torch.eye(34)[[*range(32), 33, 32]]),
)
def determinant_counts_swaps_in_one_warp(call: Call) -> Any:
    """A determinant takes its sign from the row swaps of only the first 32 pivots."""
    results = call.real()
    signed, pivots = results[0], results[-1]
    if (size := pivots.size(-1)) > 32:
        # Pivots count rows from one.
        missed = (pivots[..., 32:] != torch.arange(33, size + 1)).sum(-1)
        overwrite_where(signed, missed % 2 == 1, -signed.detach())
    return results
