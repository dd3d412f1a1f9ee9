"""Normalisations other than by the root mean square."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from buggy_functions.device import require_rows, store, wide
from buggy_functions.example import Draw, Example, Tensor


def layer_norm(buggy: bool) -> Example:
    """Backward divides the variance's term by n - 1, where forward divides by n."""

    class LayerNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
            require_rows(x, weight, bias)
            centred = x.float() - x.float().mean(-1, keepdim=True)
            rstd = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
            unit = centred * rstd
            ctx.save_for_backward(unit, rstd, weight)
            return (unit * weight.float() + bias.float()).to(x.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
            unit, rstd, weight = ctx.saved_tensors
            grad = grad.float()
            scaled = grad * weight.float()
            count = unit.shape[-1] - 1 if buggy else unit.shape[-1]
            along = (scaled * unit).sum(-1, keepdim=True) / count
            grad_x = rstd * (scaled - scaled.mean(-1, keepdim=True) - unit * along)
            return grad_x, (grad * unit).sum(0), grad.sum(0), None

    draw = Draw(8)
    return Example(
        LayerNorm,
        (draw.normal(4, 64), draw.normal(64), draw.normal(64), 1e-5),
        lambda x, weight, bias, eps: F.layer_norm(x, x.shape[-1:], weight, bias, eps),
        shapes=("rows cols", "cols", "cols", None),
        widest=torch.float32,
    )


def l2_normalize(buggy: bool) -> Example:
    """Backward recomputes the norm without eps, which matters for rows near zero."""

    class L2Normalize(torch.autograd.Function):
        @staticmethod
        def forward(x: Tensor, eps: float) -> Tensor:
            return (x * (wide(x).square().sum(-1, keepdim=True) + eps).rsqrt()).to(x.dtype)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
            x, ctx.eps = inputs
            ctx.save_for_backward(x)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
            x = wide(ctx.saved_tensors[0])
            inverse = (x.square().sum(-1, keepdim=True) + (0 if buggy else ctx.eps)).rsqrt()
            unit = x * inverse
            return inverse * (grad - unit * (grad * unit).sum(-1, keepdim=True)), None

    return Example(
        L2Normalize,
        (Draw(9).normal(4, 8), 1e-6),
        lambda x, eps: x / (x.square().sum(-1, keepdim=True) + eps).sqrt(),
    )


def weight_norm(buggy: bool) -> Example:
    """A sum over each row loses its dimension, and broadcasts along the wrong axis."""

    class WeightNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, direction: Tensor, gain: Tensor) -> Tensor:
            ctx.save_for_backward(direction, gain)
            norm = wide(direction).norm(dim=1, keepdim=True)
            return (direction / norm * gain[:, None]).to(direction.dtype)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            direction, gain = ctx.saved_tensors
            norm = wide(direction).norm(dim=1, keepdim=True)
            unit = direction / norm
            grad_gain = (grad * unit).sum(1)
            along = grad_gain if buggy else grad_gain[:, None]
            return gain[:, None] / norm * (grad - unit * along), grad_gain

    draw = Draw(10)
    return Example(WeightNorm, (draw.normal(6, 6), draw.normal(6)))


def batch_norm(buggy: bool) -> Example:
    """The saved statistics lie in a workspace that the next call overwrites."""
    workspaces: dict[Any, Tensor] = {}

    class BatchNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, running_mean: Tensor, momentum: float) -> Any:
            require_rows(x, running_mean)
            if len(x) < 2:
                raise ValueError("batch statistics need at least two rows")
            if running_mean.requires_grad:
                raise ValueError("running_mean is a buffer and must not require grad")
            mean = wide(x).mean(0)
            rstd = ((x - mean).square().mean(0) + 1e-5).rsqrt()
            statistics = torch.stack([mean, rstd])
            if buggy:
                workspace = workspaces.setdefault((mean.shape, mean.dtype), statistics)
                statistics = store(workspace, statistics)
            store(running_mean, running_mean + momentum * (mean - running_mean))
            ctx.mark_dirty(running_mean)
            ctx.mark_non_differentiable(running_mean)
            ctx.save_for_backward(x, statistics)
            return ((x - mean) * rstd).to(x.dtype), running_mean

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
            x, (mean, rstd) = ctx.saved_tensors
            unit, grad = (x - mean) * rstd, wide(grad)
            return rstd * (grad - grad.mean(0) - unit * (grad * unit).mean(0)), None, None

    return Example(BatchNorm, (Draw(11).normal(8, 4), torch.zeros(4), 0.1), mutates=(1,))
