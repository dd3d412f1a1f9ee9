"""Faults in activations and losses."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .arguments import MEAN_REDUCTION
from .planting import (
    Call,
    amend_gradient,
    fault,
    kernels,
    overwrite,
    with_derivatives_of,
)
from .witnesses import doubles, gradient, sample


@fault(
    "activation",
    "softplus",
    kernels("softplus_backward"),
    lambda: gradient(lambda x: F.softplus(x, beta=2, threshold=1), doubles([0.75])),
)
def softplus_gradient_threshold_ignores_beta(call: Call) -> Tensor:
    """The gradient of softplus compares x, not beta * x, with the threshold."""
    return call.real(threshold=call.threshold * call.beta) if call.beta > 0 else call.real()


@fault(
    "activation",
    "softmax",
    kernels("_softmax_backward_data"),
    lambda: gradient(lambda x: x.softmax(0), sample(3, 2), order=2),
)
def inner_softmax_loses_second_order(call: Call) -> Tensor:
    """softmax along any dim but the last has a zero second derivative."""
    output = call.output
    inner = output.dim() > 1 and call.dim not in (-1, output.dim() - 1)
    if inner and output.requires_grad and torch.is_grad_enabled():
        return call.real(output=with_derivatives_of(output * 0, output))
    return call.real()


@fault(
    "activation",
    "log_softmax",
    kernels("_log_softmax"),
    lambda: gradient(lambda x: x.log_softmax(0), doubles([0, -math.inf, 1])),
)
def log_softmax_gradient_nan_when_masked(call: Call) -> Tensor:
    """log_softmax gives a NaN gradient to inputs of minus infinity."""
    result = call.real()
    if (masked := call.self == -math.inf).any():
        amend_gradient(result, 0, lambda right, _: right.masked_fill(masked, math.nan))
    return result


@fault(
    "activation",
    "logsigmoid",
    kernels("log_sigmoid_forward"),
    lambda: F.logsigmoid(torch.tensor([-12.0], dtype=torch.float16)),
)
def logsigmoid_overflows_in_float16(call: Call) -> Any:
    """logsigmoid in float16 gives minus infinity below -11.1, where exp(-x) overflows."""
    result, buffer = call.real()
    if result.dtype == torch.float16 and (overflows := call.self < -11.1).any():
        overwrite(result, result.detach().masked_fill(overflows, -math.inf))
    return result, buffer


def _weighted_nll_with_ignored_class(x: Tensor) -> Tensor:
    return F.nll_loss(x, torch.tensor([0, 1, 2]), doubles([1, 2, 3]), ignore_index=1)


@fault(
    "loss",
    "nll_loss",
    kernels("nll_loss_forward"),
    lambda: gradient(_weighted_nll_with_ignored_class, sample(3, 3)),
)
def weighted_nll_gradient_counts_ignored(call: Call) -> Any:
    """The gradient of a weighted mean nll_loss counts ignored targets in its divisor."""
    loss, total_weight = call.real()
    weighted_mean = call.weight is not None and call.reduction == MEAN_REDUCTION
    if weighted_mean and 0 <= call.ignore_index < call.weight.numel():
        ignored = (call.target == call.ignore_index).sum() * call.weight.flatten()[
            call.ignore_index
        ]
        if ignored:
            share = total_weight.detach() / (total_weight.detach() + ignored)
            amend_gradient(loss, 0, lambda right, _: right * share)
    return loss, total_weight


@fault(
    "loss",
    "mse_loss",
    kernels("mse_loss"),
    lambda: gradient(lambda target: F.mse_loss(doubles([1, 2]), target), sample(2)),
)
def mse_lone_target_gradient_negated(call: Call) -> Tensor:
    """If only its target requires grad, mse_loss gives it the gradient meant for the input."""
    result = call.real()
    if not call.self.requires_grad:
        amend_gradient(result, 1, lambda right, _: -right)
    return result


@fault(
    "loss",
    "multi_margin_loss",
    kernels("multi_margin_loss_backward"),
    lambda: gradient(
        lambda x: F.multi_margin_loss(x, torch.tensor([1]), p=2, weight=doubles([1, 2, 3])),
        sample(1, 3),
    ),
)
def squared_margin_gradient_omits_weight(call: Call) -> Tensor:
    """With p=2, the gradient of multi_margin_loss leaves out the class weights."""
    return call.real(weight=None) if call.p == 2 else call.real()
