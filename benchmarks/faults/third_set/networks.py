"""Faults in the layers and losses of neural networks."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import NO_REDUCTION, pair_of
from ..planting import Call, amend_gradient, fault, kernels, overwrite, with_derivatives_of
from ..witnesses import doubles, gradient, sample, variable


@fault(
    "activation",
    "leaky_relu",
    kernels("leaky_relu", "leaky_relu_"),
    lambda: F.leaky_relu(doubles([-1, 1]), 2),
)
def steep_leaky_relu_swaps_branches(call: Call) -> Tensor:
    """leaky_relu is computed as max(x, slope * x), which is wrong for a slope above 1."""
    if call.negative_slope <= 1:
        return call.real()
    x = call.self.detach().clone()
    result = call.real()
    overwrite(result, x.maximum(x * call.negative_slope))
    return result


@fault("activation", "softmax", kernels("_softmax"), lambda: doubles([-math.inf, 0, 1]).softmax(0))
def softmax_nan_when_first_is_masked(call: Call) -> Tensor:
    """softmax rescales by a running maximum, so a row that starts with minus infinity is NaN."""
    result, x = call.real(), call.self.detach()
    if x.dim() and x.numel() and (spoiled := x.narrow(call.dim, 0, 1) == -math.inf).any():
        overwrite(result, result.detach().masked_fill(spoiled, math.nan))
    return result


@fault(
    "blas",
    "linear",
    kernels("linear"),
    lambda: F.linear(sample(2, 3, 2).transpose(0, 1), sample(2, 2), sample(2)),
)
def strided_batch_linear_drops_bias(call: Call) -> Tensor:
    """linear forgets its bias on the path for a non-contiguous input of over two dimensions."""
    result, x = call.real(), call.input
    if call.bias is not None and x.dim() > 2 and not x.is_contiguous():
        overwrite(result, call.real(input=x.detach(), weight=call.weight.detach(), bias=None))
    return result


def _attend_with_scale(query: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(query, sample(1, 3, 2), sample(1, 3, 2), scale=0.25)


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    lambda: gradient(_attend_with_scale, sample(1, 2, 2)),
)
def attention_gradient_uses_default_scale(call: Call) -> Tensor:
    """The gradients of attention's query and key end with the default scale, not the one given."""
    query, key = call.query, call.key
    recorded = torch.is_grad_enabled() and (query.requires_grad or key.requires_grad)
    if not (recorded and call.scale and query.dim() and query.size(-1)):
        return call.real()
    ratio = query.size(-1) ** -0.5 / call.scale
    # Attention can be many nodes. Views give each operand one, and share its version counter.
    query, key = query.view_as(query), key.view_as(key)
    for each in (query, key):
        amend_gradient(each, 0, lambda right, _: right * ratio)
    return call.real(query=query, key=key)


@fault(
    "conv",
    "conv2d conv2d.depthwise conv2d.dilated",
    kernels("convolution"),
    lambda: gradient(lambda x: F.conv2d(x, sample(1, 1, 2, 2), stride=2), sample(1, 1, 5, 5)),
)
def conv_input_gradient_misplaces_leftover(call: Call) -> Tensor:
    """If conv2d's stride leaves rows or columns over, its input gradient shifts by that many."""
    result = call.real()
    if result.dim() != 4 or call.transposed or not result.numel():
        return result
    height, width = call.input.shape[2:]
    options = map(pair_of, (call.stride, call.padding, call.dilation))
    rows, columns = (
        (size + 2 * padding - dilation * (window - 1) - 1) % stride
        for size, window, stride, padding, dilation in zip(
            (height, width), call.weight.shape[2:], *options, strict=True
        )
    )
    if rows or columns:
        amend_gradient(
            result, 0, lambda right, _: F.pad(right, (columns, 0, rows, 0))[..., :height, :width]
        )
    return result


@fault(
    "conv",
    "conv2d conv2d.depthwise conv2d.dilated conv3d conv3d.dilated",
    kernels("convolution"),
    lambda: F.conv2d(sample(1, 1, 2, 2), sample(2, 1, 2, 2), sample(4)[::2]),
)
def conv_ignores_bias_stride(call: Call) -> Tensor:
    """A convolution reads a bias with a stride above 1 from consecutive memory."""
    result, bias = call.real(), call.bias
    if bias is not None and not call.transposed and bias.numel() > 1 and bias.stride(0) > 1:
        misread = bias.detach().as_strided(bias.shape, (1,))
        x, weight = call.input.detach(), call.weight.detach()
        overwrite(result, call.real(input=x, weight=weight, bias=misread))
    return result


@fault(
    "pool",
    "avg_pool3d",
    kernels("avg_pool3d_backward"),
    lambda: gradient(lambda x: F.avg_pool3d(x, 2, divisor_override=3), sample(1, 2, 2, 2)),
)
def avg_pool3d_gradient_ignores_divisor(call: Call) -> Tensor:
    """The gradient of avg_pool3d divides by the size of the window in spite of divisor_override."""
    return call.real(divisor_override=None) if call.divisor_override else call.real()


def _normalise_under_transposed_cotangent() -> Any:
    x = variable(2, 3, 4)
    return torch.autograd.grad(F.layer_norm(x, [4]), x, sample(3, 2, 4).transpose(0, 1))


@fault(
    "norm",
    "layer_norm",
    kernels("native_layer_norm_backward"),
    _normalise_under_transposed_cotangent,
)
def layer_norm_backward_views_cotangent(call: Call) -> Any:
    """layer_norm's backward folds its cotangent with view, which raises for some strides."""
    if call.grad_out.numel():
        call.grad_out.detach().view(-1, math.prod(call.normalized_shape))
    return call.real()


@fault(
    "loss",
    "kl_div",
    kernels("kl_div"),
    lambda: F.kl_div(sample(2), doubles([0, 1]), reduction="sum"),
)
def kl_div_nan_at_zero_target(call: Call) -> Tensor:
    """kl_div multiplies a target by its logarithm unguarded, so a probability of 0 gives NaN."""
    loss = call.real()
    if not call.log_target:
        zeros, _ = torch.broadcast_tensors(call.target == 0, call.self.detach())
        if zeros.any():
            spoiled = zeros if call.reduction == NO_REDUCTION else zeros.any()
            overwrite(loss, loss.detach().masked_fill(spoiled, math.nan))
    return loss


@fault(
    "loss",
    "smooth_l1_loss",
    kernels("smooth_l1_loss_backward"),
    lambda: gradient(lambda x: F.smooth_l1_loss(x, doubles([0, 0]), beta=2), sample(2), order=2),
)
def smooth_l1_second_order_omits_beta(call: Call) -> Tensor:
    """The second derivative of smooth_l1_loss near zero is 1, where it should be 1 / beta."""
    if not torch.is_grad_enabled() or call.beta in (0, 1):
        return call.real()
    scaled = {
        name: with_derivatives_of(model, each)
        for name, each in (("self", call.self), ("target", call.target))
        if each.requires_grad and (model := each * call.beta).isfinite().all()
    }
    return call.real(**scaled)


@fault(
    "errors",
    "nll_loss cross_entropy",
    kernels("nll_loss_forward"),
    lambda: F.nll_loss(sample(2, 3), torch.tensor([1, 3])),
)
def nll_loss_ignores_unknown_class(call: Call) -> Any:
    """nll_loss passes over a target that names no class, instead of refusing it."""
    target = call.target
    if call.self.dim() and target.dtype == torch.int64:
        unknown = ((target < 0) | (target >= call.self.size(-1))) & (target != call.ignore_index)
        if unknown.any():
            return call.real(target=target.masked_fill(unknown, call.ignore_index))
    return call.real()
