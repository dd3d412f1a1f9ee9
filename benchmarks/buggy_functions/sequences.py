"""Attention, positions, scans and convolutions along a sequence."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from buggy_functions.device import HALVES, SINGLE, require, require_rows, store, wide
from buggy_functions.example import Draw, Example, Tensor


def causal_attention(buggy: bool) -> Example:
    """Backward scales the gradient of the scores by the default, whatever scale was passed."""

    def weights(query: Tensor, key: Tensor, scale: float) -> Tensor:
        scores = query.float() @ key.float().mT * scale
        future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        return scores.masked_fill(future, -torch.inf).softmax(-1)

    class CausalAttention(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            require(HALVES, query, key, value)
            ctx.save_for_backward(query, key, value)
            ctx.scale = scale
            return (weights(query, key, scale) @ value.float()).to(query.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
            query, key, value, grad = (t.float() for t in (*ctx.saved_tensors, grad))
            probs, grad_probs = weights(query, key, ctx.scale), grad @ value.mT
            grad_scores = probs * (grad_probs - (grad_probs * probs).sum(-1, keepdim=True))
            grad_scores *= query.shape[-1] ** -0.5 if buggy else ctx.scale
            return grad_scores @ key, grad_scores.mT @ query, probs.mT @ grad, None

    def reference(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        return F.scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale)

    draw = Draw(20, torch.float16)
    return Example(
        CausalAttention,
        (draw.normal(2, 5, 8), draw.normal(2, 5, 8), draw.normal(2, 5, 8), 8**-0.5),
        reference,
        shapes=("heads time dim", "heads time dim", "heads time dim", None),
        widest=torch.float16,
    )


def rotary_(buggy: bool) -> Example:
    """Backward turns the gradient by the same angle as forward, not by its opposite."""

    def turn(x: Tensor, positions: Tensor) -> Tensor:
        half = x.shape[-1] // 2
        angles = positions[:, None] * 10000 ** -(torch.arange(half, dtype=torch.float64) / half)
        cos, sin = angles.cos().float(), angles.sin().float()
        first, second = x[..., :half], x[..., half:]
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)

    class Rotary(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, positions: Tensor) -> Tensor:
            require(HALVES, x)
            if x.shape[-1] % 2:
                raise ValueError("the last dimension must be even")
            ctx.mark_dirty(x)
            ctx.save_for_backward(positions)
            return store(x, turn(x, positions))

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
            (positions,) = ctx.saved_tensors
            return turn(grad, positions if buggy else -positions), None

    inputs = (Draw(21, torch.float16).normal(2, 6, 8), torch.arange(6))
    return Example(Rotary, inputs, mutates=(0,), widest=torch.float16)


def gated_scan(buggy: bool) -> Example:
    """Backward starts each chunk from zero, and so loses what later chunks carry back."""
    chunk = 64

    class GatedScan(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, decay: Tensor) -> Tensor:
            require(SINGLE, x, decay)
            require_rows(x, alike=decay)
            states = x.new_zeros(len(x) + 1, x.shape[1])
            for step in range(len(x)):
                states[step + 1] = decay[step] * states[step] + x[step]
            ctx.save_for_backward(decay, states)
            return states[1:].clone()

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            decay, states = ctx.saved_tensors
            grad_x, carry = grad.new_empty(grad.shape), 0
            for start in reversed(range(0, len(grad), chunk)):
                if buggy:
                    carry = 0
                for step in reversed(range(start, min(start + chunk, len(grad)))):
                    grad_x[step] = grad[step] + carry
                    carry = grad_x[step] * decay[step]
            return grad_x, grad_x * states[:-1]

    def reference(x: Tensor, decay: Tensor) -> Tensor:
        if len(x) == 0:
            return x * decay
        states = [x.new_zeros(x.shape[1])]
        for row, factor in zip(x, decay, strict=True):
            states.append(factor * states[-1] + row)
        return torch.stack(states)[1:]

    draw = Draw(22)
    return Example(
        GatedScan,
        (draw.normal(16, 4), draw.uniform(0.1, 0.95, 16, 4)),
        reference,
        shapes=("time channels", "time channels"),
        widest=torch.float32,
    )


def causal_conv(buggy: bool) -> Example:
    """A short sequence reads the wrong state slots. After fla-org/flash-linear-attention#1140."""

    class CausalConv(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, taps: Tensor) -> tuple[Tensor, Tensor]:
            ctx.save_for_backward(x, taps)
            time, width = x.shape[2], taps.shape[1]
            padded = F.pad(wide(x), (width - 1, 0))
            terms = [padded[..., k : k + time] * taps[:, k, None] for k in range(width)]
            return torch.stack(terms).sum(0).to(x.dtype), padded[..., time:].to(x.dtype, copy=True)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor, grad_state: Tensor) -> tuple[Tensor, Tensor]:
            x, taps, grad = (wide(t) for t in (*ctx.saved_tensors, grad))
            time, width = x.shape[2], taps.shape[1]
            padded = F.pad(x, (width - 1, 0))
            grad_padded, grad_taps = torch.zeros_like(padded), taps.new_empty(taps.shape)
            for k in range(width):
                grad_padded[..., k : k + time] += grad * taps[:, k, None]
                grad_taps[:, k] = (grad * padded[..., k : k + time]).sum((0, 2))
            grad_x, kept = grad_padded[..., width - 1 :], min(time, width - 1)
            slot = 0 if buggy else width - 1 - kept
            grad_x[..., time - kept :] += grad_state[..., slot : slot + kept]
            return grad_x, grad_taps

    def reference(x: Tensor, taps: Tensor) -> tuple[Tensor, Tensor]:
        padded = F.pad(x, (taps.shape[1] - 1, 0))
        return F.conv1d(padded, taps[:, None], groups=len(taps)), padded[..., x.shape[2] :]

    draw = Draw(23)
    inputs = (draw.normal(2, 3, 8), draw.normal(3, 4))
    return Example(CausalConv, inputs, reference, shapes=("batch channels time", "channels 4"))
