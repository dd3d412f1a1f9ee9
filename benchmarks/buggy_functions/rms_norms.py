"""Normalisations by the root mean square."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from buggy_functions.device import HALVES, load, require, require_rows, store, wide
from buggy_functions.example import Draw, Example, Tensor

EPS = 1e-6


def _rstd(x: Tensor) -> Tensor:
    return (x.square().mean(-1, keepdim=True) + EPS).rsqrt()


def _gradients(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    rstd = _rstd(x)
    unit, scaled = x * rstd, grad * weight
    return rstd * (scaled - unit * (scaled * unit).mean(-1, keepdim=True)), (grad * unit).sum(0)


def rms_norm(buggy: bool) -> Example:
    """Backward takes the input's columns to be adjacent. After ByteDance-Seed/VeOmni#958."""

    class RmsNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
            require_rows(x, weight)
            packed = x if x.stride(1) == 1 else x.contiguous()
            ctx.save_for_backward(x if buggy else packed, weight)
            rows = load(packed, packed.stride(0)).float()
            return (rows * _rstd(rows) * weight.float()).to(x.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            x, weight = ctx.saved_tensors
            return _gradients(grad.float(), load(x, x.stride(0)).float(), weight.float())

    draw = Draw(12)
    return Example(
        RmsNorm,
        (draw.normal(4, 16), draw.normal(16)),
        lambda x, weight: F.rms_norm(x, x.shape[-1:], weight, EPS),
        shapes=("rows cols", "cols"),
        widest=torch.float32,
    )


def add_rms_norm(buggy: bool) -> Example:
    """The residual's gradient is sent through the norm too. After Dao-AILab/quack#53."""

    class AddRmsNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, residual: Tensor, weight: Tensor) -> Any:
            require(HALVES, x, residual, weight)
            require_rows(x, weight, alike=residual)
            total = x.float() + residual.float()
            ctx.save_for_backward(total, weight)
            return (total * _rstd(total) * weight).to(x.dtype), total.to(x.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor, grad_total: Tensor) -> tuple[Tensor, ...]:
            total, weight = ctx.saved_tensors
            grad_x, grad_weight = _gradients(grad.float(), total, weight)
            if buggy:
                grad_x, _ = _gradients(grad.float() + grad_total, total, weight)
            else:
                grad_x = grad_x + grad_total
            return grad_x, grad_x, grad_weight

    def reference(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return F.rms_norm(total, x.shape[-1:], weight, EPS), total

    draw = Draw(13, torch.bfloat16)
    return Example(
        AddRmsNorm,
        (draw.normal(3, 16), draw.normal(3, 16), draw.normal(16)),
        reference,
        shapes=("rows cols", "rows cols", "cols"),
        widest=torch.float16,
    )


def offset_rms_norm(buggy: bool) -> Example:
    """Backward writes its result over the incoming gradient. After linkedin/Liger-Kernel#376."""

    class OffsetRmsNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
            require_rows(x, weight)
            ctx.save_for_backward(x, weight)
            return (x * _rstd(wide(x)) * (1 + wide(weight))).to(x.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            x, weight = ctx.saved_tensors
            grad = grad.contiguous()
            grad_x, grad_weight = _gradients(wide(grad), wide(x), 1 + wide(weight))
            return store(grad if buggy else torch.empty_like(grad), grad_x), grad_weight

    draw = Draw(14)
    return Example(OffsetRmsNorm, (draw.normal(4, 8), draw.normal(8)), shapes=("rows cols", "cols"))
