"""Plain PyTorch for the examples that come without a reference, for the witnesses alone."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from buggy_functions import PAIRS
from buggy_functions.example import Tensor


def _batch_norm(x: Tensor, running_mean: Tensor, momentum: float) -> tuple[Tensor, Tensor]:
    mean = running_mean.clone()
    out = F.batch_norm(x, mean, torch.ones_like(mean), training=True, momentum=momentum)
    return out, running_mean.copy_(mean)


def _rotary(x: Tensor, positions: Tensor) -> Tensor:
    exponents = torch.arange(0, x.shape[-1], 2, dtype=torch.float64) / x.shape[-1]
    turns = torch.exp(1j * torch.outer(positions.double(), 10000**-exponents))
    turned = torch.complex(*x.to(torch.float64, copy=True).chunk(2, -1)) * turns
    return x.copy_(torch.cat([turned.real, turned.imag], -1))


def _top_k_router(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    best, experts = logits.topk(k)
    return best.softmax(-1).clone(), experts


_WITHHELD: dict[str, Callable[..., Any]] = {
    "batch_norm": _batch_norm,
    "dropout": lambda x, p: torch.where(torch.rand(x.shape) < p, 0, x / (1 - p)),
    "layer_scale": torch.mul,
    "offset_rms_norm": lambda x, weight: F.rms_norm(x, x.shape[-1:], 1 + weight, 1e-6),
    "poisson_loss": lambda rate, counts: F.poisson_nll_loss(rate.log(), counts, reduction="sum"),
    "rotary_": _rotary,
    "snake": lambda x, alpha: x + (1 - torch.cos(2 * alpha * x)) / (2 * alpha),
    "softmax_with_lse": lambda x: (x.softmax(-1), x.logsumexp(-1)),
    "squared_relu": lambda x: x.relu().square(),
    "top_k_router": _top_k_router,
    "weight_norm": lambda direction, gain: gain[:, None] * F.normalize(direction),
}


def formula(name: str) -> Callable[..., Any]:
    return PAIRS[name](False).reference or _WITHHELD[name]
