"""Losses, and the softmax under them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from buggy_functions.device import require_rows, store, wide
from buggy_functions.example import Draw, Example, Tensor


def softcap_cross_entropy(buggy: bool) -> Example:
    """Backward leaves out the derivative of the cap, which is near 1 for small logits."""

    class SoftcapCrossEntropy(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, logits: Tensor, labels: Tensor, cap: float) -> Tensor:
            ctx.save_for_backward(logits, labels)
            ctx.cap = cap
            capped = cap * torch.tanh(logits.float() / cap)
            return -capped.log_softmax(1).gather(1, labels[:, None])[:, 0].to(logits.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
            logits, labels = ctx.saved_tensors
            tanh = torch.tanh(logits.float() / ctx.cap)
            slope = (ctx.cap * tanh).softmax(1) - F.one_hot(labels, logits.shape[1])
            if not buggy:
                slope = slope * (1 - tanh**2)
            return grad.float()[:, None] * slope, None, None

    def reference(logits: Tensor, labels: Tensor, cap: float) -> Tensor:
        return F.cross_entropy(cap * torch.tanh(logits / cap), labels, reduction="none")

    draw = Draw(15)
    inputs = (draw.normal(6, 10), draw.integers(10, 6), 30.0)
    return Example(SoftcapCrossEntropy, inputs, reference, widest=torch.float32)


def cross_entropy(buggy: bool) -> Example:
    """Forward keeps the gradient in the caller's logits to save memory, and tells nobody."""

    class CrossEntropy(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
            logits, counted = logits.contiguous(), labels[:, None] != -100
            labels = torch.where(counted, labels[:, None], 0)
            log_probs = wide(logits).log_softmax(1)
            slope = log_probs.exp().scatter_add(1, labels, -torch.ones_like(log_probs[:, :1]))
            buffer = logits.detach() if buggy else torch.empty_like(logits)
            ctx.save_for_backward(store(buffer, slope * counted))
            return -torch.where(counted, log_probs.gather(1, labels), 0).sum().to(logits.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
            return grad * ctx.saved_tensors[0], None

    draw = Draw(16)
    return Example(
        CrossEntropy,
        (draw.normal(6, 10), draw.integers(10, 6)),
        lambda logits, labels: F.cross_entropy(logits, labels, reduction="sum"),
        shapes=("rows 10", "rows"),
    )


def kl_divergence(buggy: bool) -> Example:
    """Every row is scaled by the first row's gradient. After linkedin/Liger-Kernel#1298."""

    class KlDivergence(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, log_probs: Tensor, target: Tensor) -> Tensor:
            require_rows(log_probs, alike=target)
            if (target <= 0).any():
                raise ValueError("the target's probabilities must be positive")
            ctx.save_for_backward(log_probs, target)
            return (target * (wide(target).log() - log_probs)).sum(1).to(log_probs.dtype)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
            log_probs, target = ctx.saved_tensors
            scale = grad[:1, None] if buggy else grad[:, None]
            return -scale * target, scale * (wide(target).log() + 1 - log_probs)

    draw = Draw(17)
    inputs = (draw.normal(4, 6).log_softmax(1), draw.normal(4, 6).softmax(1))
    return Example(
        KlDivergence,
        tuple(tensor.detach().requires_grad_() for tensor in inputs),
        lambda log_probs, target: F.kl_div(log_probs, target, reduction="none").sum(1),
    )


def poisson_loss(buggy: bool) -> Example:
    """Backward scales the saved gradient in place, so a second backward scales it twice."""

    class PoissonLoss(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, rate: Tensor, counts: Tensor) -> Tensor:
            if (rate <= 0).any():
                raise ValueError("the rate must be positive")
            if counts.is_floating_point():
                raise TypeError("the counts must be integers")
            ctx.save_for_backward(1 - counts / wide(rate))
            return (rate - counts * wide(rate).log()).sum().to(rate.dtype)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
            (slope,) = ctx.saved_tensors
            return store(slope if buggy else torch.empty_like(slope), slope * grad), None

    draw = Draw(18)
    return Example(PoissonLoss, (draw.uniform(0.5, 4, 3, 5), draw.integers(6, 3, 5)))


def softmax_with_lse(buggy: bool) -> Example:
    """Backward returns early without the first output's gradient, though the second has one."""

    class SoftmaxWithLse(torch.autograd.Function):
        @staticmethod
        def forward(x: Tensor) -> tuple[Tensor, Tensor]:
            return x.softmax(-1), x.logsumexp(-1)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx: Any, grad_probs: Tensor, grad_lse: Tensor) -> Tensor:
            if grad_probs is None and (buggy or grad_lse is None):
                return None
            probs = wide(ctx.saved_tensors[0]).softmax(-1)
            factor = 0 if grad_lse is None else grad_lse[..., None]
            if grad_probs is not None:
                factor = factor + (grad_probs - (grad_probs * probs).sum(-1, keepdim=True))
            return probs * factor

    return Example(SoftmaxWithLse, (Draw(19).normal(4, 7),))
