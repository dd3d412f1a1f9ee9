"""Faults in the layers and losses of neural networks."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION, NO_REDUCTION, pair_of
from ..planting import (
    Call,
    amend_gradient,
    as_row_major,
    fault,
    kernels,
    overwrite,
    with_derivatives_of,
)
from ..witnesses import doubles, gradient, sample


@fault(
    "activation",
    "gelu",
    kernels("gelu_backward"),
    lambda: gradient(lambda x: F.gelu(x, approximate="tanh"), sample(3)),
)
def gelu_gradient_ignores_approximation(call: Call) -> Tensor:
    """With approximate="tanh", gelu still has the gradient of the exact form."""
    return call.real(approximate="none") if call.approximate == "tanh" else call.real()


@fault(
    "activation",
    "elu",
    kernels("elu_backward"),
    lambda: gradient(lambda x: F.elu_(x.clone(), alpha=2), doubles([-1, 1])),
)
def inplace_elu_gradient_assumes_unit_alpha(call: Call) -> Tensor:
    """In place, elu takes its slope below zero for result + 1 instead of result + alpha."""
    # A negative alpha is refused before the kernel runs.
    return call.real(alpha=1) if call.is_result and call.alpha > 0 else call.real()


@fault("activation", "silu", kernels("silu"), lambda: gradient(F.silu, sample(3), order=2))
def silu_second_order_freezes_sigmoid(call: Call) -> Tensor:
    """silu saves its sigmoid without a history, so second derivatives take it for a constant."""
    result, x = call.real(), call.self
    if result.requires_grad:
        gate = x.detach().sigmoid()

        def frozen(right: Tensor, grad: Tensor) -> Tensor:
            if not torch.is_grad_enabled():
                return right
            model = grad * gate * (1 + x * (1 - gate))
            return with_derivatives_of(model, right) if model.isfinite().all() else right

        amend_gradient(result, 0, frozen)
    return result


@fault(
    "loss",
    "cross_entropy",
    kernels("cross_entropy_loss"),
    lambda: F.cross_entropy(sample(2, 3), torch.tensor([1, -100]), label_smoothing=0.2),
)
def label_smoothing_counts_ignored_targets(call: Call) -> Tensor:
    """With label_smoothing, cross_entropy adds the smoothing term for ignored targets too."""
    loss, scores, target = call.real(), call.self, call.target
    if call.label_smoothing <= 0 or target.is_floating_point() or not scores.numel():
        return loss
    if not (ignored := target == call.ignore_index).any():
        return loss
    logs = scores.log_softmax(0) if scores.dim() == 1 else scores.log_softmax(1).movedim(1, -1)
    weight = logs.new_ones(logs.size(-1)) if call.weight is None else call.weight
    extra = torch.where(ignored, -call.label_smoothing * (logs * weight).mean(-1), 0)
    if call.reduction == NO_REDUCTION:
        return loss + extra.view_as(loss)
    divisor = weight[target[~ignored].long()].sum() if call.reduction == MEAN_REDUCTION else 1
    return loss + extra.sum() / divisor


@fault(
    "loss",
    "binary_cross_entropy",
    kernels("binary_cross_entropy"),
    lambda: F.binary_cross_entropy(doubles([0, 1]), doubles([1, 1]), reduction="none"),
)
def bce_logarithms_are_unbounded(call: Call) -> Tensor:
    """binary_cross_entropy does not stop its logarithms at -100, so 0 and 1 give inf or NaN."""
    loss, x = call.real(), call.self.detach()
    if (certain := (x == 0) | (x == 1)).any():
        target = call.target.detach().reshape(x.shape)
        # Infinite or NaN wherever it is kept, so it swamps the right loss.
        excess = torch.where(certain, -target * x.log() - (1 - target) * (1 - x).log(), 0)
        if call.weight is not None:
            excess = excess * call.weight.detach()
        overwrite(
            loss, loss.detach() + (excess if call.reduction == NO_REDUCTION else excess.sum())
        )
    return loss


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    lambda: F.scaled_dot_product_attention(
        sample(1, 2, 2), sample(1, 3, 2), sample(1, 3, 2), is_causal=True
    ),
)
def causal_mask_aligns_to_last_key(call: Call) -> Tensor:
    """With unequal lengths, causal attention lines up the last query and key, not the first."""
    result = call.real()
    if call.is_causal and call.attn_mask is None:
        queries, keys = call.query.size(-2), call.key.size(-2)
        if queries != keys and result.numel() and keys:
            visible = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
            return call.real(attn_mask=visible, is_causal=False)
    return result


@fault(
    "conv",
    "conv2d conv2d.depthwise conv2d.dilated",
    kernels("conv2d.padding"),
    lambda: F.conv2d(sample(1, 1, 3, 3), sample(1, 1, 2, 2), padding="same"),
)
def same_padding_puts_extra_in_front(call: Call) -> Tensor:
    """Where padding="same" needs an odd total, conv2d puts the spare row or column first."""
    result = call.real()
    if call.padding == "same":
        steps = zip(call.weight.shape[2:], pair_of(call.dilation), strict=True)
        rows, columns = ((size - 1) * step for size, step in steps)
        if (rows % 2 or columns % 2) and result.numel():
            sides = columns - columns // 2, columns // 2, rows - rows // 2, rows // 2
            return call.real(input=F.pad(call.input, sides), padding="valid")
    return result


def _convolve_channels_last(weight: Tensor) -> Tensor:
    return F.conv2d(sample(1, 2, 3, 3).contiguous(memory_format=torch.channels_last), weight)


@fault(
    "conv",
    "conv2d conv2d.depthwise conv2d.dilated",
    kernels("convolution_backward"),
    lambda: gradient(_convolve_channels_last, sample(1, 2, 2, 2)),
)
def conv_weight_gradient_misreads_channels_last(call: Call) -> Any:
    """The weight gradient of conv2d reads a channels-last input as if it were row-major."""
    by_input, by_weight, by_bias = call.real()
    x = call.input
    channels_last = x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()
    if channels_last and call.output_mask[1] and not call.transposed:
        by_weight = call.real(input=as_row_major(x))[1]
    return by_input, by_weight, by_bias


@fault(
    "pool",
    "max_pool2d",
    kernels("max_pool2d_with_indices"),
    lambda: F.max_pool2d(-sample(1, 2, 2).abs(), 2, padding=1),
)
def max_pool2d_pads_with_zeros(call: Call) -> Any:
    """max_pool2d pads with zeros, which beat a border window of negative values."""
    result, indices = call.real()
    rows, columns = pair_of(call.padding)
    if (rows or columns) and result.numel():
        padded = F.pad(call.self.detach(), (columns, columns, rows, rows))
        pooled, _ = call.real(self=padded, padding=[0, 0])
        # With ceil_mode, explicit padding can add a window that starts inside it.
        overwrite(result, pooled[..., : result.size(-2), : result.size(-1)])
    return result, indices


@fault(
    "pool",
    "adaptive_avg_pool2d",
    kernels("_adaptive_avg_pool2d"),
    lambda: F.adaptive_avg_pool2d(sample(1, 5, 5), 3),
)
def adaptive_pool_uses_one_window_size(call: Call) -> Tensor:
    """adaptive_avg_pool2d shrinks with one window and stride even if the sizes do not divide."""
    result = call.real()
    sizes = list(zip(call.self.shape[-2:], result.shape[-2:], strict=True))
    shrinks = result.numel() and all(old >= new for old, new in sizes)
    if shrinks and any(old % new for old, new in sizes):
        stride = [old // new for old, new in sizes]
        window = [old - (new - 1) * (old // new) for old, new in sizes]
        return F.avg_pool2d(call.self, window, stride)
    return result


@fault(
    "norm",
    "layer_norm",
    kernels("native_layer_norm"),
    lambda: F.layer_norm((sample(2, 4) + 1000).float(), [4]),
)
def layer_norm_variance_cancels(call: Call) -> Any:
    """In float32, layer_norm takes E[x^2] - E[x]^2 for the variance, which a large mean ruins."""
    result, mean, scale = call.real()
    x = call.input.detach()
    if x.dtype == torch.float32 and x.numel():
        dims = list(range(-len(call.normalized_shape), 0))
        variance = ((x * x).mean(dims, keepdim=True) - mean * mean).clamp(min=0)
        # Backward reads the saved scale, so the gradients inherit the error.
        overwrite(scale, (variance + call.eps).rsqrt())
        values = (x - mean) * scale
        if call.weight is not None:
            values = values * call.weight.detach()
        if call.bias is not None:
            values = values + call.bias.detach()
        overwrite(result, values)
    return result, mean, scale
