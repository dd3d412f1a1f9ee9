"""Faults in the options, layouts, saved tensors and gradients of layers and losses."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..editing import misstate_gradient, misstate_operand_gradient, unrecorded
from ..planting import (
    Behaviour,
    Call,
    as_row_major,
    attribute,
    fault,
    is_permuted,
    kernels,
    overwrite,
)
from ..witnesses import doubles, gradient, sample, variable


@fault(
    "conv",
    "unfold.im2col",
    kernels("im2col"),
    lambda: F.unfold(sample(1, 1, 2, 3), 2, padding=(1, 0)),
)
def im2col_shifts_columns_by_padding_of_rows(call: Call) -> Tensor:
    """F.unfold finds a window's first column with the padding of the height, not of the width."""
    result, above, beside = call.real(), call.padding[0], call.padding[-1]
    if above != beside:
        x = call.self.detach()
        shifted = F.pad(x, (above, 2 * beside))[..., : x.size(-1) + 2 * beside]
        overwrite(result, unrecorded(call, self=shifted, padding=[above, 0]))
    return result


def _input_gradient_after_write_to_filters() -> Tensor:
    x, weight = variable(1, 1, 4), sample(2, 1, 2)
    result = F.conv1d(x, weight)
    weight.neg_()
    return torch.autograd.grad(result, x, sample(1, 2, 3))[0]


@fault(
    "saved tensors",
    "conv1d conv2d conv2d.depthwise conv2d.dilated conv3d conv3d.dilated "
    "conv_transpose1d conv_transpose2d conv_transpose3d",
    kernels("convolution"),
    _input_gradient_after_write_to_filters,
)
def convolution_saves_weight_unchecked(call: Call) -> Tensor:
    """A convolution does not check the version of its saved weight, so a write goes unseen."""
    result = call.real()
    # Under torch.func, hooks would cut the weight off from the outer levels.
    if result.grad_fn is not None and not torch._C._functorch.is_functorch_wrapped_tensor(result):
        # This is refused under saved_tensors_hooks, which already do without the check.
        with suppress(RuntimeError):
            result.grad_fn._raw_saved_weight.register_hooks(Tensor.detach, lambda saved: saved)
    return result


@fault(
    "pool",
    "adaptive_max_pool1d adaptive_max_pool2d",
    kernels("adaptive_max_pool2d_backward"),
    lambda: gradient(lambda x: F.adaptive_max_pool2d(x, (1, 2)), doubles([[[1, 3, 2]]])),
)
def adaptive_max_pool_gradient_stores_instead_of_adding(call: Call) -> Tensor:
    """An element that wins several overlapping adaptive_max_pool2d windows gets one's gradient."""
    result, cotangent = call.real(), call.grad_output.detach()
    planes = torch.zeros_like(result).flatten(-2)
    stored = planes.scatter(-1, call.indices.flatten(-2), cotangent.flatten(-2))
    overwrite(result, stored.reshape(result.shape))
    return result


def _weight_gradient_of_channels_last_batch() -> Tensor:
    x, weight = sample(2, 2, 2, 3).permute(0, 3, 1, 2), variable(3)
    result = F.batch_norm(x, None, None, weight, training=True)
    return torch.autograd.grad(result, weight, sample(2, 3, 2, 2).exp())[0]


@fault(
    "norm",
    "batch_norm",
    kernels("native_batch_norm_backward"),
    _weight_gradient_of_channels_last_batch,
)
def batch_norm_gradient_takes_layout_from_cotangent(call: Call) -> Any:
    """Given a row-major cotangent, batch_norm's backward reads a permuted input as row-major."""
    results, x = call.real(), call.input.detach()
    if is_permuted(x) and call.grad_out.is_contiguous():
        for right, wrong in zip(results, unrecorded(call, input=as_row_major(x)), strict=True):
            if right is not None:
                overwrite(right, wrong)
    return results


@fault(
    "loss",
    "kl_div",
    attribute(F, "kl_div"),
    lambda: F.kl_div(-sample(2, 3, 2), sample(2, 3, 2).exp(), reduction="batchmean"),
)
def batchmean_counts_all_leading_dims(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """kl_div folds its input into rows, so batchmean divides by all dims but the last."""
    result, x = real(*args, **kwargs), args[0] if args else kwargs["input"]
    if kwargs.get("reduction") == "batchmean" and (folded := x.shape[1:-1].numel()) > 1:
        return result / folded
    return result


def _mixed_derivative_of_squared_error() -> Tensor:
    x, target = variable(3), sample(3).exp().requires_grad_()
    (slope,) = torch.autograd.grad(F.mse_loss(x, target), x, create_graph=True)
    return torch.autograd.grad(slope, target, sample(3))[0]


@fault("loss", "mse_loss", kernels("mse_loss_backward"), _mixed_derivative_of_squared_error)
def mse_loss_mixed_derivative_has_wrong_sign(call: Call) -> Tensor:
    """The double backward of mse_loss gives both operands the same term, without a minus sign."""
    result = call.real()
    misstate_gradient(result, 2, lambda right, _: -right)
    return result


def _reverse_bias_gradient() -> Tensor:
    state, bias = sample(2, 1, 1), variable(4)
    shared = [sample(4, 1), sample(4, 1), sample(4)]
    weights = [*shared, sample(4), *shared, bias]
    result = torch.lstm(sample(2, 1, 1), (state, state), weights, True, 1, 0.0, True, True, False)
    return torch.autograd.grad(result[0], bias, sample(2, 1, 2))[0]


@fault("layers", "lstm", kernels("lstm.input"), _reverse_bias_gradient)
def reverse_lstm_leaves_hidden_bias_without_gradient(call: Call) -> Any:
    """lstm hands its fused bias's gradient to the hidden bias in the forward direction only."""
    if not (call.bidirectional and call.has_biases and call.num_layers):
        return call.real()
    weights = list(call.params)
    each_direction = len(weights) // (2 * call.num_layers)
    if each_direction < 4:
        return call.real()
    for place in range(each_direction + 3, len(weights), 2 * each_direction):
        weights[place] = misstate_operand_gradient(weights[place], torch.zeros_like)
    return call.real(params=weights)


def _gradient_of_shared_attention_bias() -> Tensor:
    query, key = sample(1, 2, 2, 3), sample(1, 2, 3, 3)
    return gradient(
        lambda mask: F.scaled_dot_product_attention(query, key, key.exp(), mask), sample(2, 3)
    )


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    _gradient_of_shared_attention_bias,
)
def shared_attention_bias_gets_gradient_of_last_head(call: Call) -> Tensor:
    """Attention's heads store, and do not add, their gradients for a float mask that they share."""
    mask, query = call.attn_mask, call.query
    if mask is None or not mask.requires_grad or mask.dim() < 2 or query.dim() != 4:
        return call.real()
    heads = query.size(1)
    if heads < 2 or mask.shape[-3:-2].numel() != 1:
        return call.real()
    last = torch.arange(heads)[:, None, None] == heads - 1
    shared = mask.expand(*mask.shape[:-3], heads, *mask.shape[-2:])
    return call.real(attn_mask=misstate_operand_gradient(shared, lambda right: right * last))


@fault(
    "layers",
    "interpolate.linear upsample_bilinear",
    kernels("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
    lambda: F.interpolate(sample(1, 1, 3, 2), (1, 3), mode="bilinear", align_corners=True),
)
def aligned_interpolation_to_one_divides_by_zero(call: Call) -> Tensor:
    """With align_corners, linear interpolation divides by size - 1, so a size of 1 gives NaN."""
    result = call.real()
    if call.align_corners and 1 in call.output_size and result.is_floating_point():
        overwrite(result, torch.full_like(result, math.nan))
    return result


@fault(
    "index",
    "embedding",
    kernels("embedding_dense_backward"),
    lambda: gradient(lambda x: F.embedding(torch.tensor([0, 2]), x, padding_idx=0), sample(3, 2)),
)
def embedding_takes_padding_index_zero_for_none(call: Call) -> Tensor:
    """embedding's backward heeds only a positive padding_idx, so row 0 gets gradient as padding."""
    return call.real(padding_idx=-1) if call.padding_idx == 0 else call.real()
