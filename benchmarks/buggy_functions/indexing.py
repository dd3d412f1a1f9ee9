"""Gathers, scatters and routing."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from buggy_functions.device import shuffled, store, wide
from buggy_functions.example import Draw, Example, Tensor


def embedding(buggy: bool) -> Example:
    """Backward stores each token's gradient, so a repeated token keeps only one."""

    class Embedding(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, table: Tensor, tokens: Tensor) -> Tensor:
            ctx.save_for_backward(tokens)
            ctx.shape = table.shape
            return table.index_select(0, tokens)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
            grad = wide(grad)
            grad_table = grad.new_zeros(ctx.shape)
            return grad_table.index_put(ctx.saved_tensors, grad, accumulate=not buggy), None

    draw = Draw(30)
    return Example(
        Embedding,
        (draw.normal(32, 4), draw.integers(32, 6)),
        lambda table, tokens: F.embedding(tokens, table),
        shapes=("32 dim", "tokens"),
    )


def segment_sum(buggy: bool) -> Example:
    """The output is a cached buffer, which the next call of the same size overwrites."""
    buffers: dict[Any, Tensor] = {}

    class SegmentSum(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, segments: Tensor, count: int) -> Tensor:
            ctx.save_for_backward(segments)
            order = torch.tensor(shuffled(range(len(x))), dtype=torch.int64)
            rows = wide(x)[order]
            sums = rows.new_zeros(count, x.shape[1]).index_add_(0, segments[order], rows)
            out = x.new_empty(sums.shape)
            if buggy:
                key = (out.shape, out.dtype)
                buffers.setdefault(key, out)
                out = buffers[key].detach()
            return store(out, sums)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
            return grad[ctx.saved_tensors[0]], None, None

    draw = Draw(31)
    return Example(
        SegmentSum,
        (draw.normal(12, 4), draw.integers(3, 12), 3),
        lambda x, segments, count: x.new_zeros(count, x.shape[1]).index_add(0, segments, x),
    )


def top_k_router(buggy: bool) -> Example:
    """The output is kept as an attribute of ctx, where a later write to it goes unnoticed."""

    class TopKRouter(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
            best, experts = logits.topk(k, dim=1)
            weights = best.softmax(1)
            ctx.mark_non_differentiable(experts)
            ctx.shape = logits.shape
            if buggy:
                ctx.kept = (weights.detach(), experts)
            else:
                ctx.save_for_backward(weights, experts)
            return weights, experts

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor, None]:
            weights, experts = ctx.saved_tensors or ctx.kept
            grad = wide(grad)
            grad_best = weights * (grad - (grad * weights).sum(1, keepdim=True))
            return grad.new_zeros(ctx.shape).scatter_(1, experts, grad_best), None

    return Example(TopKRouter, (Draw(32).normal(5, 8), 2))
