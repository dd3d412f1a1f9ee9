"""Faults in operators that take indices or masks."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .planting import (
    Call,
    amend_gradient,
    as_row_major,
    fault,
    is_permuted,
    kernels,
)
from .witnesses import gradient, sample


@fault(
    "index",
    "getitem.advanced",
    kernels("index.Tensor"),
    lambda: gradient(lambda x: x[torch.tensor([0, -1])], sample(3)),
)
def negative_indices_get_no_gradient(call: Call) -> Tensor:
    """Indexing the first dim with one tensor drops the gradient of negative indices."""
    result = call.real()
    index = call.indices[0] if len(call.indices) == 1 else None
    if index is not None and (index < 0).any():
        dropped = (index < 0).view(index.shape + (1,) * (result.dim() - index.dim()))
        amend_gradient(
            result,
            0,
            lambda right, grad: torch.zeros_like(right).index_put(
                (index,), grad.masked_fill(dropped, 0), accumulate=True
            ),
        )
    return result


def _embed_scaled_with_padding(table: Tensor) -> Tensor:
    return F.embedding(torch.tensor([0, 1, 1]), table, padding_idx=0, scale_grad_by_freq=True)


@fault(
    "index",
    "embedding",
    kernels("embedding_dense_backward"),
    lambda: gradient(_embed_scaled_with_padding, sample(3, 2)),
)
def embedding_scaling_forgets_padding(call: Call) -> Tensor:
    """With scale_grad_by_freq, the row at padding_idx receives gradient."""
    return call.real(padding_idx=-1) if call.scale_grad_by_freq else call.real()


@fault(
    "index",
    "index_add",
    kernels("index_add"),
    lambda: gradient(lambda x: sample(3).index_add(0, torch.tensor([2, 0]), x, alpha=3), sample(2)),
)
def index_add_gradient_omits_alpha(call: Call) -> Tensor:
    """The gradient of index_add's source is not multiplied by a non-zero alpha."""
    result, alpha = call.real(), call.alpha
    if alpha not in (0, 1):
        amend_gradient(result, 1, lambda right, _: right / alpha)
    return result


@fault(
    "index",
    "gather",
    kernels("gather"),
    lambda: sample(2, 3).gather(1, torch.tensor([[0, 1], [2, 0]]).t()),
)
def gather_ignores_index_strides(call: Call) -> Tensor:
    """gather reads a transposed index in memory order."""
    return call.real(index=as_row_major(call.index)) if is_permuted(call.index) else call.real()


@fault(
    "index",
    "masked_scatter",
    kernels("masked_scatter"),
    lambda: gradient(
        lambda x: sample(2, 2).masked_scatter(torch.tensor([True, False]), x), sample(4)
    ),
)
def masked_scatter_counts_before_broadcast(call: Call) -> Tensor:
    """With a broadcast mask, only as many source elements get gradient as the small mask holds."""
    result, source = call.real(), call.source
    if call.mask.numel() < result.numel():
        uncounted = torch.arange(source.numel()).view(source.shape) >= call.mask.sum()
        amend_gradient(result, 1, lambda right, _: right.masked_fill(uncounted, 0))
    return result
