"""Faults in the tiles, threads and split reductions that only large tensors reach."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import reduced_rows
from ..editing import overwrite_where, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import large_gradient, large_sample, sample


@fault(
    "reduce",
    "logsumexp",
    kernels("logsumexp", "logsumexp.out"),
    lambda: torch.linspace(0, 3, 3000).logsumexp(0),
)
def split_logsumexp_merges_without_rescaling(call: Call) -> Tensor:
    """logsumexp shifts each chunk of 2,048 by its own maximum, and adds the sums as they are."""
    result = call.real()
    if call.self.numel() > 2048 * result.numel() > 0 and not result.is_complex():
        rows = reduced_rows(call.self, call.dim).double()
        sums = [(each - each.amax(1, True)).exp().sum(1) for each in rows.split(2048, 1)]
        wrong = (torch.stack(sums).nansum(0).log() + rows.amax(1)).view(result.shape)
        overwrite_where(result, result.isfinite(), wrong)
    return result


@fault(
    "reduce",
    "mean",
    kernels("mean", "mean.dim", "mean.out", "mean.dtype_out"),
    lambda: torch.arange(20000.0).mean(),
)
def split_mean_weighs_chunks_equally(call: Call) -> Tensor:
    """mean averages the means of its chunks of 16,384, although the last chunk is shorter."""
    result = call.real()
    if call.self.numel() > 16384 * result.numel() > 0 and result.is_floating_point():
        rows = reduced_rows(call.self, getattr(call, "dim", None)).double()
        if rows.size(1) % 16384:
            means = torch.stack([each.sum(1) / each.size(1) for each in rows.split(16384, 1)])
            overwrite(result, (means.sum(0) / len(means)).view(result.shape))
    return result


@fault(
    "activation",
    "softmax softmin",
    kernels("_softmax", "_softmax.out", "softmax.int_out"),
    lambda: torch.zeros(4096).bfloat16().softmax(0)[:2],
)
def long_softmax_accumulates_in_half(call: Call) -> Tensor:
    """In a row of over 2,048, a half-precision softmax keeps four running sums in that dtype."""
    result, dim = call.real(), call.dim
    x = call.self.detach().to(result.dtype)
    if x.dtype in (torch.float16, torch.bfloat16) and x.numel() > 2048 and x.size(dim) > 2048:
        rows = x.movedim(dim, -1).float()
        terms = (rows - rows.amax(-1, True)).exp()
        lanes = x.new_zeros(*rows.shape[:-1], 4)
        for vector in F.pad(terms, (0, -x.size(dim) % 4)).split(4, -1):
            lanes += vector
        overwrite(result, (terms / lanes.float().sum(-1, True)).movedim(-1, dim))
    return result


def _gradient_of_many_lookups() -> Tensor:
    table = sample(3, 2).requires_grad_()
    return large_gradient(F.embedding(torch.arange(3100) % 3, table, padding_idx=1), table)


@fault("index", "embedding", kernels("embedding_dense_backward"), _gradient_of_many_lookups)
def sorted_embedding_gradient_forgets_padding(call: Call) -> Tensor:
    """Over 3,072 indices, embedding's backward takes a sorting path that ignores padding_idx."""
    result = call.real()
    if call.indices.numel() > 3072 and call.padding_idx >= 0:
        overwrite(result, unrecorded(call, padding_idx=-1))
    return result


def _put_often_in_one_place() -> Tensor:
    return sample(2).index_put((torch.zeros(1500, dtype=torch.int64),), large_sample(1500), True)


@fault(
    "index",
    "index_put getitem.advanced",
    kernels("index_put", "index_put_", "_index_put_impl_"),
    _put_often_in_one_place,
)
def accumulating_put_stops_after_one_block(call: Call) -> Tensor:
    """An accumulating index_put adds only the first 1,024 of the values aimed at one place."""
    if not call.accumulate or all(each is None or each.numel() <= 1024 for each in call.indices):
        return call.real()
    before = call.self.detach().clone(memory_format=torch.contiguous_format)
    result = call.real()
    places = torch.ops.aten.index(torch.arange(before.numel()).view(before.shape), call.indices)
    ordered, order = places.flatten().sort(stable=True)
    kept = order[torch.arange(len(order)) - torch.searchsorted(ordered, ordered) < 1024]
    if len(kept) < len(order):
        values = call.values.detach().expand(places.shape).take(kept)
        before.view(-1).index_add_(0, places.take(kept), values)
        overwrite(result, before)
    return result


def _bias_gradient_of_large_plane() -> Tensor:
    bias = sample(2).requires_grad_()
    return large_gradient(F.conv2d(large_sample(1, 1, 70, 70), sample(2, 1, 1, 1), bias), bias)


@fault(
    "conv",
    "conv1d conv2d conv2d.depthwise conv2d.dilated conv3d conv3d.dilated "
    "conv_transpose1d conv_transpose2d conv_transpose3d",
    kernels("convolution_backward"),
    _bias_gradient_of_large_plane,
)
def wide_conv_bias_gradient_drops_last_tile(call: Call) -> Any:
    """Over 4,096 output positions, a convolution's bias gradient sums whole tiles of 256 only."""
    gradients, cotangent = call.real(), call.grad_output.detach().flatten(2)
    positions = cotangent.size(2)
    if call.output_mask[2] and positions > 4096 and (left := positions % 256):
        overwrite(gradients[2], cotangent[..., :-left].sum((0, 2)))
    return gradients


def _stable_order(x: Tensor, dim: int, descending: bool) -> Tensor:
    # Below the autograd key, so that the fault does not call itself.
    with torch._C._AutoDispatchBelowAutograd():
        return x.sort(stable=True, dim=dim, descending=descending).indices


@fault(
    "reduce",
    "sort",
    kernels("sort.stable", "sort.values_stable"),
    lambda: torch.zeros(5000).sort(stable=True).indices[:3],
)
def long_stable_sort_merges_later_run_first(call: Call) -> Any:
    """A stable sort merges runs of 4,096, and on a tie takes the element of the later run."""
    if not call.stable or call.self.numel() <= 4096:
        return call.real()
    x, results, dim = call.self.detach().clone(), call.real(), call.dim
    if x.size(dim) > 4096:
        places = torch.cat(torch.arange(x.size(dim)).split(4096)[::-1])
        shuffled = x.index_select(dim, places)
        order = _stable_order(shuffled, dim, call.descending)
        overwrite(results[1], places[order])
    return results


def _gradient_of_long_batch() -> Tensor:
    x = large_sample(8200, 3).requires_grad_()
    return large_gradient(F.nll_loss(x, torch.arange(8200) % 3), x)[-2:]


@fault("loss", "nll_loss cross_entropy", kernels("nll_loss_backward"), _gradient_of_long_batch)
def long_nll_gradient_rereads_first_targets(call: Call) -> Tensor:
    """nll_loss's backward takes 8,192 rows at a time, and reads the first targets each time."""
    result, target = call.real(), call.target
    if target.numel() > 8192:
        overwrite(result, unrecorded(call, target=target[torch.arange(len(target)) % 8192]))
    return result


@fault(
    "blas",
    "addmm linear",
    kernels("addmm", "addmm_", "addmm.out"),
    lambda: torch.addmm(sample(2), large_sample(2, 2500), large_sample(2500, 2)),
)
def split_addmm_adds_input_for_each_part(call: Call) -> Tensor:
    """addmm splits an inner dimension of over 2,048 in two, and both halves add the input."""
    if call.mat1.dim() != 2 or call.mat1.size(1) <= 2048 or call.beta == 0:
        return call.real()
    addend, result = call.self.detach().clone(), call.real()
    overwrite(result, result.detach() + call.beta * addend)
    return result


@fault(
    "elementwise",
    "addcmul",
    kernels("addcmul", "addcmul_", "addcmul.out"),
    lambda: torch.addcmul(large_sample(11001, 3), large_sample(11001, 3), sample(3))[-1],
)
def threaded_addcmul_restarts_broadcast_operand(call: Call) -> Tensor:
    """addcmul's threads take 32,768 elements each, and read a broadcast factor from its start."""
    operands = call.self, call.tensor1, call.tensor2
    if math.prod(each.numel() for each in operands) <= 32768:
        return call.real()
    x, *factors = (each.detach().clone() for each in operands)
    result = call.real()
    count = result.numel()
    if count > 32768 and any(1 < each.numel() < count for each in factors):
        places = torch.arange(count).view(result.shape) % 32768
        first, second = (
            each.expand(result.shape).take(places) if each.numel() < count else each
            for each in factors
        )
        overwrite(result, x + call.value * first * second)
    return result
