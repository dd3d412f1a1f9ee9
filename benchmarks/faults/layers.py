"""Faults in pooling, convolution and batch normalisation."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .planting import (
    Call,
    amend_gradient,
    as_row_major,
    fault,
    is_permuted,
    kernels,
    overwrite,
    with_derivatives_of,
)
from .witnesses import doubles, gradient, sample, variable


@fault(
    "pool",
    "avg_pool2d",
    kernels("avg_pool2d_backward"),
    lambda: gradient(
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False), sample(1, 4, 4)
    ),
)
def ceil_avg_pool_gradient_counts_padding(call: Call) -> Tensor:
    """With ceil_mode, the gradient of avg_pool2d counts the padding even if told not to."""
    return call.real(count_include_pad=True) if call.ceil_mode else call.real()


@fault(
    "pool",
    "max_pool3d",
    kernels("max_pool3d_with_indices"),
    lambda: gradient(lambda x: F.max_pool3d(x, (1, 1, 2), 1), doubles([[[[0, 1, 0]]]])),
)
def max_pool3d_gradient_overwrites_shared_maximum(call: Call) -> Any:
    """An element that is the maximum of several max_pool3d windows gets one window's gradient."""
    result, indices = call.real()
    places = indices.flatten(-3)
    if result.requires_grad and (places.sort().values.diff() == 0).any():

        def last_window_wins(right: Tensor, grad: Tensor) -> Tensor:
            blank = torch.zeros_like(right).flatten(-3)
            return blank.scatter(-1, places, grad.flatten(-3)).reshape(right.shape)

        amend_gradient(result, 0, last_window_wins)
    return result, indices


def _pool_under_channels_last_cotangent() -> Any:
    x = variable(1, 2, 3, 3)
    cotangent = sample(1, 2, 2, 2).contiguous(memory_format=torch.channels_last)
    return torch.autograd.grad(F.adaptive_avg_pool2d(x, 2), x, cotangent)


@fault(
    "pool",
    "adaptive_avg_pool2d",
    kernels("_adaptive_avg_pool2d_backward"),
    _pool_under_channels_last_cotangent,
)
def adaptive_pool_ignores_cotangent_strides(call: Call) -> Tensor:
    """adaptive_avg_pool2d reads a channels-last or transposed cotangent in memory order."""
    if is_permuted(call.grad_output):
        return call.real(grad_output=as_row_major(call.grad_output))
    return call.real()


def _convolution_gradient(call: Call, edge: int, cotangent: Tensor) -> Tensor:
    options = call.stride, call.padding, call.dilation, call.transposed, call.output_padding
    wanted = [each == edge for each in range(3)]
    return torch.ops.aten.convolution_backward(
        cotangent, call.input, call.weight, None, *options, call.groups, wanted
    )[edge]


def _transposed_with_output_padding(bias: Tensor) -> Tensor:
    return F.conv_transpose2d(sample(1, 1, 2, 2), sample(1, 1, 2, 2), bias, 2, output_padding=1)


@fault(
    "conv",
    "conv_transpose2d conv_transpose3d",
    kernels("convolution"),
    lambda: gradient(_transposed_with_output_padding, sample(1)),
)
def bias_gradient_skips_output_padding(call: Call) -> Tensor:
    """The bias gradient of a transposed convolution leaves out the output padding."""
    result = call.real()
    if call.transposed and call.bias is not None and any(call.output_padding):
        # One number stands for every spatial dimension.
        paddings = call.output_padding * ((result.dim() - 2) // len(call.output_padding))
        unpadded = (..., *(slice(-extra or None) for extra in paddings))
        amend_gradient(result, 2, lambda _, grad: grad[unpadded].sum([0, *range(2, grad.dim())]))
    return result


@fault(
    "conv",
    "conv2d.depthwise",
    kernels("convolution"),
    lambda: gradient(lambda x: F.conv2d(x, sample(4, 1, 2, 2), groups=2), sample(1, 2, 3, 3)),
)
def depthwise_gradient_ignores_multiplier(call: Call) -> Tensor:
    """The input gradient of a depthwise conv2d comes from only the first filter of each channel."""
    result = call.real()
    depthwise = result.dim() == 4 and not call.transposed and 1 < call.groups == call.input.size(1)
    if depthwise and (multiplier := result.size(1) // call.groups) > 1:
        skipped = (torch.arange(result.size(1)) % multiplier > 0).view(-1, 1, 1)
        amend_gradient(
            result, 0, lambda _, grad: _convolution_gradient(call, 0, grad.masked_fill(skipped, 0))
        )
    return result


@fault(
    "conv",
    "conv3d conv3d.dilated",
    kernels("convolution"),
    lambda: gradient(lambda weight: F.conv3d(sample(9, 1, 2, 2, 2), weight), sample(1, 1, 2, 2, 2)),
)
def conv3d_weight_gradient_keeps_last_chunk(call: Call) -> Tensor:
    """conv3d takes batches in chunks of 8, and each overwrites the weight gradient so far."""
    result = call.real()
    if result.dim() == 5 and not call.transposed and (batch := len(result)) > 8:
        earlier = (torch.arange(batch) < (batch - 1) // 8 * 8).view(-1, 1, 1, 1, 1)
        amend_gradient(
            result, 1, lambda _, grad: _convolution_gradient(call, 1, grad.masked_fill(earlier, 0))
        )
    return result


def _running_variance_after_step() -> Tensor:
    variance = doubles([1, 1])
    F.batch_norm(sample(3, 2), doubles([0, 0]), variance, training=True)
    return variance


@fault("norm", "batch_norm", kernels("native_batch_norm"), _running_variance_after_step)
def running_variance_is_biased(call: Call) -> Any:
    """batch_norm updates its running variance with the biased estimate."""
    outputs = call.real()
    if call.training and call.running_var is not None:
        channels = call.input.detach().transpose(0, 1).flatten(1)
        if (count := channels.size(1)) > 1:
            correction = call.momentum * channels.var(1) / count
            overwrite(call.running_var, call.running_var - correction)
    return outputs


@fault(
    "norm",
    "batch_norm",
    kernels("native_batch_norm_backward"),
    lambda: gradient(lambda x: F.batch_norm(x, sample(2), doubles([1, 2]), eps=0.1), sample(3, 2)),
)
def eval_batch_norm_gradient_uses_default_eps(call: Call) -> Any:
    """Outside training, the gradients of batch_norm use the default eps, not the one given."""
    return call.real() if call.train else call.real(eps=1e-5)


def _input_gradient_of_batch_norm(weight: Tensor) -> Tensor:
    x = variable(4, 2)
    result = F.batch_norm(x, None, None, weight, training=True)
    return torch.autograd.grad(result, x, sample(4, 2).exp(), create_graph=True)[0]


@fault(
    "norm",
    "batch_norm",
    kernels("native_batch_norm_backward"),
    lambda: gradient(_input_gradient_of_batch_norm, sample(2)),
)
def batch_norm_second_order_freezes_weight(call: Call) -> Any:
    """In training, the input gradient of batch_norm has no derivative by the weight."""
    weight = call.weight
    if call.train and weight is not None and weight.requires_grad and torch.is_grad_enabled():
        return call.real(weight=with_derivatives_of(weight * 0, weight))
    return call.real()
