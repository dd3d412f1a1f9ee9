"""Elementwise and gated activations."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from buggy_functions.device import SINGLE, load, require, require_rows, store, wide
from buggy_functions.example import Draw, Example, Tensor


def gelu(buggy: bool) -> Example:
    """The derivative of the cubic term lacks its factor of three."""
    slope, cubic = (2 / torch.pi) ** 0.5, 0.044715

    class Gelu(torch.autograd.Function):
        @staticmethod
        def forward(x: Tensor) -> Tensor:
            z = wide(x)
            return (0.5 * z * (1 + torch.tanh(slope * (z + cubic * z**3)))).to(x.dtype)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> Tensor:
            x = wide(ctx.saved_tensors[0])
            tanh = torch.tanh(slope * (x + cubic * x**3))
            inner = slope * (1 + (1 if buggy else 3) * cubic * x**2)
            return grad * 0.5 * (1 + tanh + x * (1 - tanh**2) * inner)

    return Example(Gelu, (Draw(1).normal(4, 8),), lambda x: F.gelu(x, approximate="tanh"))


def mish(buggy: bool) -> Example:
    """The closed form of the derivative overflows to inf / inf for large inputs."""

    class Mish(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            ctx.save_for_backward(x)
            return (x * F.softplus(wide(x)).tanh()).to(x.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> Tensor:
            x = wide(ctx.saved_tensors[0])
            # Beyond 20 the derivative is 1 to within float64's rounding.
            x = x if buggy else x.clamp(max=20)
            e = x.exp()
            numerator = 4 * (x + 1) + e * (4 * x + 6) + 4 * e**2 + e**3
            return grad * (e * numerator / (e**2 + 2 * e + 2) ** 2)

    return Example(Mish, (Draw(2).normal(4, 8),), F.mish)


def silu(buggy: bool) -> Example:
    """The saved sigmoid has no history, so the second derivative treats it as a constant."""

    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            gate = wide(x).sigmoid()
            ctx.save_for_backward(x, gate)
            return (x * gate).to(x.dtype)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> Tensor:
            x, gate = ctx.saved_tensors
            if not buggy and torch.is_grad_enabled():
                gate = wide(x).sigmoid()
            return grad * gate * (1 + x * (1 - gate))

    return Example(Silu, (Draw(3, torch.float64).normal(3, 5),), F.silu)


def snake(buggy: bool) -> Example:
    """The backward kernel is opaque to autograd and is not marked once_differentiable."""

    def kernel(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, alpha, grad = (wide(t.detach()) for t in (*ctx.saved_tensors, grad))
        double = torch.sin(2 * alpha * x)
        by_alpha = x * double / alpha - (torch.sin(alpha * x) / alpha) ** 2
        return grad * (1 + double), (grad * by_alpha).sum(0)

    class Snake(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, alpha: Tensor) -> Tensor:
            require_rows(x, alpha)
            if (alpha <= 0).any():
                raise ValueError("alpha must be positive")
            ctx.save_for_backward(x, alpha)
            return (x + torch.sin(alpha * wide(x)) ** 2 / alpha).to(x.dtype)

        backward = staticmethod(kernel if buggy else once_differentiable(kernel))

    draw = Draw(4)
    return Example(Snake, (draw.normal(5, 6), draw.uniform(0.5, 2, 6)))


def swiglu(buggy: bool) -> Example:
    """The incoming gradient is read as if contiguous. After pytorch/pytorch#194719."""

    class SwiGlu(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
            require(SINGLE, gate, up)
            require_rows(gate, alike=up)
            gate, up = gate.contiguous(), up.contiguous()
            ctx.save_for_backward(gate, up)
            return F.silu(load(gate, gate.shape[1])) * load(up, gate.shape[1])

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            gate, up = ctx.saved_tensors
            grad = load(grad if buggy else grad.contiguous(), gate.shape[1])
            sigmoid = gate.sigmoid()
            return grad * up * sigmoid * (1 + gate * (1 - sigmoid)), grad * gate * sigmoid

    draw = Draw(5)
    return Example(
        SwiGlu,
        (draw.normal(4, 16), draw.normal(4, 16)),
        lambda gate, up: F.silu(gate) * up,
        shapes=("rows cols", "rows cols"),
        widest=torch.float32,
    )


def squared_relu(buggy: bool) -> Example:
    """The output inherits a permuted input's strides, but the kernel fills it in row order."""

    class SquaredRelu(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            require(SINGLE, x)
            ctx.save_for_backward(x)
            out = torch.empty_like(x) if buggy else x.new_empty(x.shape)
            source, target = x.contiguous().view(-1), out.as_strided((x.numel(),), (1,))
            for start in range(0, x.numel(), 1024):
                target[start : start + 1024] = source[start : start + 1024].relu() ** 2
            return out

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> Tensor:
            return 2 * grad * ctx.saved_tensors[0].relu()

    return Example(SquaredRelu, (Draw(6).normal(2, 3, 8),), widest=torch.float32)


def bias_relu_(buggy: bool) -> Example:
    """The input is written in place and returned without mark_dirty."""

    class BiasRelu(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, bias: Tensor) -> Tensor:
            require_rows(x, bias)
            store(x, (x + bias).relu())
            if not buggy:
                ctx.mark_dirty(x)
            ctx.save_for_backward(x > 0)
            return x

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            grad = torch.where(ctx.saved_tensors[0], grad, 0)
            return grad, grad.sum(0)

    draw = Draw(7)
    inputs = (draw.normal(4, 6), draw.normal(6))
    return Example(BiasRelu, inputs, lambda x, bias: x.add_(bias).relu_(), mutates=(0,))
