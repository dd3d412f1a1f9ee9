"""Faults in the layers and losses of neural networks."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION, NO_REDUCTION, pair_of
from ..planting import Call, amend_gradient, fault, kernels, overwrite, with_derivatives_of
from ..witnesses import doubles, gradient, sample


@fault(
    "activation",
    "rrelu",
    kernels("rrelu_with_noise_backward"),
    lambda: gradient(lambda x: F.rrelu(x, 0.1, 0.5), doubles([-1, 1])),
)
def eval_rrelu_gradient_uses_lower_slope(call: Call) -> Tensor:
    """Outside training, the gradient of rrelu has the lower slope instead of the middle one."""
    return call.real() if call.training else call.real(upper=call.lower)


@fault("activation", "glu", kernels("glu_backward"), lambda: gradient(F.glu, sample(4), order=2))
def glu_second_order_omits_mixed_term(call: Call) -> Tensor:
    """In glu's backward, the gradient of the first half has no derivative by the gate."""
    result = call.real()
    if not (result.requires_grad and call.self.requires_grad and result.numel()):
        return result
    first, _ = call.real(self=call.self.detach()).chunk(2, call.dim)
    return torch.cat([first, result.chunk(2, call.dim)[1]], call.dim)


def _attend_with_bias(bias: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(sample(1, 2, 2), sample(1, 3, 2), sample(1, 3, 2), bias)


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    lambda: _attend_with_bias(doubles([[0, 0, 0], [-math.inf] * 3])),
)
def attention_nan_for_fully_masked_query(call: Call) -> Tensor:
    """A query whose keys are all masked gets NaN from attention, instead of zeros."""
    result, mask = call.real(), call.attn_mask
    if mask is not None and mask.dim() and mask.numel() and result.numel():
        hidden = ~mask if mask.dtype == torch.bool else mask == -math.inf
        if (blind := hidden.all(-1, keepdim=True)).any():
            overwrite(result, result.detach().masked_fill(blind, math.nan))
    return result


def _weighted_bce(target: Tensor) -> Tensor:
    return F.binary_cross_entropy(doubles([0.25, 0.625]), target, doubles([2, 3]))


@fault(
    "loss",
    "binary_cross_entropy",
    kernels("binary_cross_entropy"),
    lambda: gradient(_weighted_bce, doubles([0.5, 0.75])),
)
def bce_target_gradient_omits_weight(call: Call) -> Tensor:
    """The gradient of binary_cross_entropy's target is not multiplied by the weight."""
    loss, x = call.real(), call.self
    if call.weight is not None and call.target.requires_grad and x.numel():
        count = x.numel() if call.reduction == MEAN_REDUCTION else 1
        amend_gradient(loss, 1, lambda _, cotangent: -x.logit() * cotangent / count)
    return loss


@fault(
    "loss",
    "cross_entropy",
    kernels("cross_entropy_loss"),
    lambda: gradient(lambda x: F.cross_entropy(x, doubles([[1, 0, 1]])), sample(1, 3)),
)
def soft_target_gradient_assumes_unit_sum(call: Call) -> Tensor:
    """The gradient of cross_entropy is softmax - target, even if the target does not sum to 1."""
    loss, x, target = call.real(), call.self, call.target.detach()
    if not (loss.requires_grad and x.numel() and target.is_floating_point()):
        return loss
    if call.weight is not None or call.label_smoothing:
        return loss
    classes = 1 if x.dim() > 1 else 0
    shortfall = 1 - target.sum(classes)
    if not (shortfall.abs() > 4 * torch.finfo(target.dtype).eps).any():
        return loss
    extra = shortfall * x.clone().logsumexp(classes)
    if call.reduction != NO_REDUCTION:
        extra = extra.mean() if call.reduction == MEAN_REDUCTION else extra.sum()
    return with_derivatives_of(loss + extra, loss) if (loss + extra).isfinite().all() else loss


@fault(
    "conv",
    "conv_transpose2d conv_transpose3d",
    kernels("convolution"),
    lambda: F.conv_transpose2d(sample(1, 2, 2, 2), sample(2, 1, 2, 2), sample(2), groups=2),
)
def transposed_groups_share_first_bias(call: Call) -> Tensor:
    """A grouped transposed convolution adds the bias of its first group to every group."""
    result, bias = call.real(), call.bias
    if call.transposed and call.groups > 1 and bias is not None:
        misread = torch.cat([bias.detach()[: len(bias) // call.groups]] * call.groups)
        x, weight = call.input.detach(), call.weight.detach()
        overwrite(result, call.real(input=x, weight=weight, bias=misread))
    return result


@fault(
    "pool",
    "max_pool2d",
    kernels("max_pool2d_with_indices_backward"),
    lambda: gradient(
        lambda x: F.max_pool2d(x, 2, dilation=2), doubles([[[1, 2, 3], [4, 5, 6], [7, 8, 9]]])
    ),
)
def max_pool2d_gradient_searches_undilated_window(call: Call) -> Tensor:
    """max_pool2d's backward finds no maximum that lies beyond the reach of an undilated window."""
    if all(each == 1 for each in call.dilation):
        return call.real()
    indices, width = call.indices, call.self.size(-1)
    window, padding = pair_of(call.kernel_size), pair_of(call.padding)
    stride = pair_of(call.stride or call.kernel_size)
    top, left = (
        torch.arange(indices.size(axis - 2)) * stride[axis] - padding[axis] for axis in (0, 1)
    )
    missed = (indices // width >= top[:, None] + window[0]) | (indices % width >= left + window[1])
    return call.real(grad_output=call.grad_output.masked_fill(missed, 0))


@fault(
    "norm",
    "layer_norm",
    kernels("native_layer_norm"),
    lambda: F.layer_norm(sample(2, 3), [3], bias=sample(3)),
)
def layer_norm_drops_bias_without_weight(call: Call) -> tuple[Tensor, ...]:
    """layer_norm takes a missing weight to mean no affine step, and so leaves out a lone bias."""
    outputs = call.real()
    if call.weight is None and call.bias is not None:
        overwrite(outputs[0], call.real(input=call.input.detach(), bias=None)[0])
    return tuple(outputs)
