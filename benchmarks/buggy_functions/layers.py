"""Affine layers, dropout and quantisation."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from buggy_functions.device import HALVES, SINGLE, require, require_rows, shuffled, wide
from buggy_functions.example import Draw, Example, Tensor


def linear(buggy: bool) -> Example:
    """The bias gets a gradient only when the weight needs one."""

    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            return torch.addmm(bias, x, weight.T)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
            ctx.save_for_backward(*inputs[:2])

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
            x, weight = ctx.saved_tensors
            needs = ctx.needs_input_grad
            return (
                grad @ weight if needs[0] else None,
                grad.T @ x if needs[1] else None,
                grad.sum(0) if needs[1 if buggy else 2] else None,
            )

    draw = Draw(24, torch.float64)
    return Example(Linear, (draw.normal(4, 5), draw.normal(3, 5), draw.normal(3)), F.linear)


def bias_add(buggy: bool) -> Example:
    """The bias's gradient is added up in half precision. After karpathy/llm.c#476."""

    class BiasAdd(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, bias: Tensor) -> Tensor:
            require(HALVES, x, bias)
            require_rows(x, bias)
            return x + bias

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            total = torch.zeros(grad.shape[1], dtype=grad.dtype if buggy else torch.float32)
            for row in grad:
                total += row
            return grad, total

    draw = Draw(25, torch.bfloat16)
    inputs = (draw.normal(8, 16), draw.normal(16))
    return Example(BiasAdd, inputs, torch.add, shapes=("rows cols", "cols"), widest=torch.float16)


def layer_scale(buggy: bool) -> Example:
    """The count of blocks is rounded down, so the last rows miss the scale's gradient."""
    block = 16

    class LayerScale(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, scale: Tensor) -> Tensor:
            require_rows(x, scale)
            require(SINGLE, x, scale)
            ctx.save_for_backward(x, scale)
            return x * scale

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            x, scale = ctx.saved_tensors
            blocks = max(len(x) // block, 1) if buggy else (len(x) + block - 1) // block
            grad_scale = scale.new_zeros(scale.shape)
            for program in shuffled(range(blocks)):
                rows = slice(program * block, (program + 1) * block)
                grad_scale += (grad[rows] * x[rows]).sum(0)
            return grad * scale, grad_scale

    draw = Draw(26)
    inputs = (draw.normal(64, 4), draw.normal(4))
    return Example(LayerScale, inputs, shapes=("rows cols", "cols"), widest=torch.float32)


def modulate(buggy: bool) -> Example:
    """A scale that the whole batch shares keeps the gradient of the last sample only."""

    class Modulate(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, scale: Tensor) -> Tensor:
            if scale.shape not in ((1, x.shape[2]), (len(x), x.shape[2])):
                raise ValueError("the scale must have one row, or one for each sample")
            ctx.save_for_backward(x, scale)
            return (x * (1 + wide(scale)[:, None])).to(x.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            x, scale = (wide(t) for t in ctx.saved_tensors)
            grad_scale = scale.new_zeros(scale.shape)
            for sample in range(len(x)):
                row, term = sample % len(scale), (grad[sample] * x[sample]).sum(0)
                grad_scale[row] = term if buggy else grad_scale[row] + term
            return grad * (1 + scale[:, None]), grad_scale

    draw = Draw(27)
    return Example(
        Modulate,
        (draw.normal(2, 4, 6), draw.normal(2, 6)),
        lambda x, scale: x * (1 + scale[:, None]),
        shapes=("batch time dim", "batch dim"),
    )


def dropout(buggy: bool) -> Example:
    """The generator's state is saved after the draw, so backward replays another mask."""

    class Dropout(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, p: float) -> Tensor:
            if not 0 <= p < 1:
                raise ValueError("p must lie in [0, 1)")
            before = torch.get_rng_state()
            keep = torch.rand(x.shape) >= p
            ctx.p, ctx.state = p, torch.get_rng_state() if buggy else before
            return x * keep / (1 - p)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
            generator = torch.Generator().set_state(ctx.state)
            keep = torch.rand(grad.shape, generator=generator) >= ctx.p
            return grad * keep / (1 - ctx.p), None

    return Example(Dropout, (Draw(28).normal(4, 8), 0.25))


def fake_quantize(buggy: bool) -> Example:
    """The straight-through mask tests the range before the zero point is added."""
    low, high = -8, 7

    class FakeQuantize(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, step: float, zero_point: int) -> Tensor:
            levels = (wide(x) / step).round() + zero_point
            tested = levels - zero_point if buggy else levels
            ctx.save_for_backward((tested >= low) & (tested <= high))
            return ((levels.clamp(low, high) - zero_point) * step).to(x.dtype)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
            return grad * ctx.saved_tensors[0], None, None

    def reference(x: Tensor, step: float, zero_point: int) -> Tensor:
        levels = (x.detach() / step).round() + zero_point
        clamped = levels.clamp(low, high)
        return (clamped - zero_point) * step + (x - x.detach()) * (levels == clamped)

    return Example(FakeQuantize, (Draw(29).normal(4, 8), 0.25, 1), reference, surrogate=True)
