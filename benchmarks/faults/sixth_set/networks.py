"""Faults in the options, forms, layouts and gradients of layers and losses."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION
from ..editing import overwrite_where, unrecorded
from ..planting import Call, amend_gradient, fault, is_permuted, kernels, overwrite
from ..witnesses import doubles, gradient, sample

MEAN_OF_BAG = 1  # ATen's code for embedding_bag's mode="mean"


@fault(
    "activation",
    "gelu",
    kernels("gelu.out"),
    lambda: F.gelu(sample(3), approximate="tanh", out=sample(3)),
)
def gelu_into_out_drops_approximation(call: Call) -> Tensor:
    """Given out, gelu computes the exact form in spite of approximate="tanh"."""
    return call.real(approximate="none") if call.approximate == "tanh" else call.real()


@fault(
    "activation",
    "softplus",
    kernels("softplus_backward"),
    lambda: gradient(lambda x: F.softplus(x, beta=2), sample(3), order=2),
)
def softplus_second_derivative_omits_beta(call: Call) -> Tensor:
    """The second derivative of softplus lacks the factor beta that the chain rule brings."""
    result, beta = call.real(), call.beta
    if beta not in (0, 1):
        amend_gradient(result, 1, lambda right, _: right / beta)
    return result


@fault(
    "activation",
    "prelu",
    kernels("prelu"),
    lambda: F.prelu(sample(1, 2, 2, 3).permute(0, 3, 1, 2), sample(3)),
)
def permuted_prelu_finds_channel_by_offset(call: Call) -> Tensor:
    """prelu derives an element's channel from its offset, as if channels-last were row-major."""
    result, x, slopes = call.real(), call.self.detach(), call.weight.detach()
    if slopes.numel() > 1 and is_permuted(x):
        offsets = torch.arange(x.numel()).as_strided(x.shape, x.stride())
        channels = offsets // math.prod(x.shape[2:]) % x.size(1)
        overwrite_where(result, x < 0, slopes[channels] * x)
    return result


def _running_mean_of_instances() -> Tensor:
    mean = sample(2)
    F.instance_norm(sample(3, 2, 4), mean, sample(2).exp())
    return mean


@fault("norm", "instance_norm", kernels("instance_norm"), _running_mean_of_instances)
def instance_norm_tracks_last_sample_only(call: Call) -> Tensor:
    """Each sample overwrites instance_norm's update of its running statistics, so the last wins."""
    x, tracked = call.input.detach(), (call.running_mean, call.running_var)
    if not call.use_input_stats or any(each is None for each in tracked):
        return call.real()
    mean, variance = (each.detach().clone() for each in tracked)
    result = call.real()
    if len(x) > 1 and x.numel():
        unrecorded(call, input=x[-1:], running_mean=mean, running_var=variance)
        overwrite(call.running_mean, mean)
        overwrite(call.running_var, variance)
    return result


def _attention_with_shared_heads() -> Tensor:
    keys = sample(1, 2, 3, 2)
    return F.scaled_dot_product_attention(sample(1, 4, 1, 2), keys, keys, enable_gqa=True)


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    _attention_with_shared_heads,
)
def grouped_attention_deals_heads_in_turn(call: Call) -> Tensor:
    """With enable_gqa, a query head finds its key and value by remainder, not by quotient."""
    result = call.real()
    if not call.enable_gqa or call.dropout_p or not result.numel():
        return result
    heads = torch.arange(call.query.size(-3))
    if any(1 < each.size(-3) < len(heads) for each in (call.key, call.value)):
        key, value = (
            each.detach().index_select(-3, heads % each.size(-3)) for each in (call.key, call.value)
        )
        overwrite(result, unrecorded(call, key=key, value=value))
    return result


@fault(
    "conv",
    "conv_transpose1d conv_transpose2d conv_transpose3d",
    kernels("convolution"),
    lambda: F.conv_transpose1d(sample(1, 1, 3), sample(1, 1, 3), None, 2, 1, 1),
)
def transposed_conv_appends_blank_output_padding(call: Call) -> Tensor:
    """A transposed convolution crops its padding first, so output_padding holds only the bias."""
    result = call.real()
    if not call.transposed:
        return result
    rank = result.dim() - 2
    blank = 0 if call.bias is None else call.bias.detach().view(-1, *[1] * rank)
    for axis, size in enumerate(result.shape[2:]):
        appended = torch.arange(size) >= size - call.output_padding[axis % len(call.output_padding)]
        overwrite_where(result, appended.view(-1, *[1] * (rank - axis - 1)), blank)
    return result


@fault(
    "index",
    "embedding_bag",
    kernels("_embedding_bag", "_embedding_bag_forward_only"),
    lambda: F.embedding_bag(torch.tensor([[0, 1, 2]]), sample(3, 2), padding_idx=1),
)
def bag_mean_counts_padding(call: Call) -> Any:
    """embedding_bag leaves padding_idx out of a bag's sum, but not out of its mean's divisor."""
    results = call.real()
    if call.mode == MEAN_OF_BAG and call.padding_idx >= 0 and results[0].numel():
        starts = call.offsets[: len(results[0])].long()
        bounds = F.pad(starts, (0, 1), value=len(call.indices))
        kept = F.pad((call.indices != call.padding_idx).cumsum(0), (1, 0))[bounds].diff()
        share = kept.double() / bounds.diff().clamp(min=1)
        overwrite(results[0], results[0].detach() * share[:, None])
    return results


def _gru_with_biases() -> Tensor:
    params = [sample(6, 2), sample(6, 2), sample(6), sample(6)]
    return torch.gru(sample(2, 1, 2), sample(1, 1, 2), params, True, 1, 0.0, False, False, False)[0]


@fault("layers", "gru", kernels("gru.input", "gru.data"), _gru_with_biases)
def gru_folds_hidden_bias_past_reset_gate(call: Call) -> Any:
    """gru adds its two biases together in advance, so the reset gate misses the hidden one."""
    results = call.real()
    if not call.has_biases or (call.train and call.dropout):
        return results
    params = [each.detach() for each in call.params]
    for place in range(2, len(params), 4):
        params[place] = params[place] + params[place + 1]
        params[place + 1] = torch.zeros_like(params[place + 1])
    for result, wrong in zip(results, unrecorded(call, params=params), strict=True):
        overwrite(result, wrong)
    return results


@fault(
    "loss",
    "cross_entropy",
    kernels("cross_entropy_loss"),
    lambda: F.cross_entropy(sample(2, 2), doubles([[0.3, 0.7], [1, 0]]), doubles([2, 3])),
)
def soft_cross_entropy_averages_by_weight(call: Call) -> Tensor:
    """For probabilities, a weighted mean cross_entropy divides by total weight, as for indices."""
    loss, target, weight = call.real(), call.target.detach(), call.weight
    if weight is None or call.reduction != MEAN_REDUCTION or not target.is_floating_point():
        return loss
    if target.numel():
        rows = target.movedim(min(1, target.dim() - 1), -1).double()
        overwrite(loss, loss.detach() / (rows * weight.detach()).sum(-1).mean())
    return loss


@fault(
    "loss",
    "huber_loss",
    kernels("huber_loss_backward"),
    lambda: gradient(lambda x: F.huber_loss(x, doubles([0, 0]), delta=2), doubles([1, 3])),
)
def huber_gradient_has_unit_slope_outside(call: Call) -> Tensor:
    """Beyond delta, the gradient of huber_loss has the slope 1 of smooth_l1_loss, not delta."""
    result = call.real()
    outside = (call.self.detach() - call.target.detach()).abs() > call.delta
    overwrite_where(result, outside, result.detach() / call.delta)
    return result
