"""Faults in the options, layouts and gradients of normalisations, windows, attention and losses."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION, NO_REDUCTION, pair_of
from ..editing import run_with_gradient_error, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import doubles, gradient, sample


def _is_channels_last(x: Tensor) -> bool:
    return x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()


@fault(
    "norm",
    "batch_norm instance_norm",
    kernels("native_batch_norm_backward"),
    lambda: gradient(
        lambda w: F.batch_norm(sample(3, 2), sample(2), sample(2).exp(), w), sample(2)
    ),
)
def frozen_batch_norm_weight_gradient_uses_batch_mean(call: Call) -> Any:
    """Outside training, batch_norm's weight gradient still centres the input by its own mean."""
    gradients, x = call.real(), call.input.detach()
    if call.train or gradients[1] is None or not x.numel():
        return gradients
    dims = [0, *range(2, x.dim())]
    shift = call.running_mean.detach() - x.double().mean(dims)
    scale = (call.running_var.detach().double() + call.eps).rsqrt()
    error = call.grad_out.detach().double().sum(dims) * shift * scale
    overwrite(gradients[1], gradients[1].detach() + error)
    return gradients


@fault(
    "conv",
    "conv1d conv2d conv2d.depthwise conv2d.dilated conv3d conv3d.dilated",
    kernels("convolution_backward"),
    lambda: gradient(lambda w: F.conv1d(sample(1, 2, 6), w, dilation=2, groups=2), sample(2, 1, 2)),
)
def grouped_conv_weight_gradient_ignores_dilation(call: Call) -> Any:
    """The weight gradient of a grouped convolution reads adjacent inputs in spite of dilation."""
    gradients = call.real()
    if call.transposed or call.groups == 1 or max(call.dilation) == 1 or not call.output_mask[1]:
        return gradients
    x = call.input.detach()
    rank = x.dim() - 2
    for axis in range(rank):
        padding, dilation = (each[axis % len(each)] for each in (call.padding, call.dilation))
        # Undilated windows end sooner, and there must be as many of them as before.
        unread = (dilation - 1) * (call.weight.size(axis + 2) - 1)
        x = F.pad(x, [0, 0] * (rank - axis - 1) + [padding, padding])
        x = x.narrow(axis + 2, 0, x.size(axis + 2) - unread)
    overwrite(gradients[1], unrecorded(call, input=x, padding=[0] * rank, dilation=[1] * rank)[1])
    return gradients


@fault(
    "pool",
    "avg_pool1d avg_pool2d",
    kernels("avg_pool2d"),
    lambda: F.avg_pool2d(sample(1, 3, 3), 2, ceil_mode=True),
)
def ceiled_avg_pool_counts_overhang(call: Call) -> Tensor:
    """With ceil_mode, avg_pool2d counts as padding the part of a window that is past even that."""
    result = call.real()
    if call.ceil_mode and call.count_include_pad and call.divisor_override is None:
        overwrite(result, unrecorded(call, divisor_override=math.prod(pair_of(call.kernel_size))))
    return result


def _pool_over_nan() -> Tensor:
    x = sample(1, 2, 2, 2)
    x[0, 0, 1, 0] = math.nan
    return F.max_pool2d(x.permute(0, 3, 1, 2), 2)


@fault("pool", "max_pool2d", kernels("max_pool2d_with_indices"), _pool_over_nan)
def channels_last_max_pool_passes_over_nan(call: Call) -> Any:
    """The channels-last kernel of max_pool2d lacks the test for NaN, which then never wins."""
    results, x = call.real(), call.self.detach()
    if _is_channels_last(x) and (missing := x.isnan()).any():
        without = unrecorded(call, self=x.masked_fill(missing, -math.inf))
        for result, wrong in zip(results, without, strict=True):
            overwrite(result, wrong)
    return results


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    lambda: F.scaled_dot_product_attention(sample(2, 4), sample(3, 4), sample(3, 2), sample(2, 3)),
)
def attention_scales_additive_mask(call: Call) -> Tensor:
    """Attention adds a float mask before it scales the scores, and so scales a finite bias too."""
    result, mask = call.real(), call.attn_mask
    if mask is None or not mask.is_floating_point() or call.dropout_p or not call.query.numel():
        return result
    bias, scale = mask.detach(), call.query.size(-1) ** -0.5 if call.scale is None else call.scale
    overwrite(result, unrecorded(call, attn_mask=torch.where(bias.isfinite(), bias * scale, bias)))
    return result


def _cubic_taps(source: int, size: int, scale: float | None) -> Tensor:
    """The weights along one axis, with a row for each output, if none reads before the start."""
    step = 1 / scale if scale else source / size
    places = ((torch.arange(size).double() + 0.5) * step - 0.5).clamp(min=0)[:, None]
    taps = places.floor() + torch.arange(-1, 3)
    gaps = (places - taps).abs()
    near = (1.25 * gaps - 2.25) * gaps * gaps + 1
    far = -0.75 * (((gaps - 5) * gaps + 8) * gaps - 4)
    columns = taps.long().clamp(0, source - 1)
    return gaps.new_zeros(size, source).scatter_add(1, columns, torch.where(gaps <= 1, near, far))


@fault(
    "layers",
    "interpolate.bicubic",
    kernels("upsample_bicubic2d"),
    lambda: F.interpolate(sample(1, 1, 3, 3), (5, 6), mode="bicubic"),
)
def bicubic_clamps_coordinate_like_linear(call: Call) -> Tensor:
    """Bicubic enlargement raises a negative source coordinate to zero, as only linear should."""
    result, x = call.real(), call.self.detach()
    sources, sizes = x.shape[2:], result.shape[2:]
    grows = any(size > source for source, size in zip(sources, sizes, strict=True))
    if grows and not call.align_corners and x.is_floating_point() and x.isfinite().all():
        rows, columns = map(_cubic_taps, sources, sizes, (call.scales_h, call.scales_w))
        overwrite(result, rows @ x.double() @ columns.t())
    return result


@fault(
    "loss",
    "cross_entropy",
    kernels("cross_entropy_loss"),
    lambda: F.cross_entropy(sample(2, 2), torch.arange(2), doubles([2, 5]), label_smoothing=0.2),
)
def smoothing_takes_weight_of_target(call: Call) -> Tensor:
    """cross_entropy weighs its whole smoothing term by the target's class, not each by its own."""
    loss, target = call.real(), call.target
    if call.weight is None or not call.label_smoothing or target.is_floating_point():
        return loss
    terms = unrecorded(call, weight=None, reduction=NO_REDUCTION).double()
    ignored = target == call.ignore_index
    weights = call.weight.detach().take(target.long().masked_fill(ignored, 0)) * ~ignored
    terms = terms * weights.view(terms.shape)
    if call.reduction != NO_REDUCTION:
        terms = terms.sum() / (weights.sum() if call.reduction == MEAN_REDUCTION else 1)
    overwrite(loss, terms)
    return loss


def _losses_without_first_class(x: Tensor) -> Tensor:
    return F.nll_loss(x, torch.tensor([0, 2]), ignore_index=0, reduction="none")


@fault(
    "loss",
    "nll_loss nll_loss.2d cross_entropy",
    kernels("nll_loss_backward", "nll_loss2d_backward"),
    lambda: gradient(_losses_without_first_class, sample(2, 3)),
)
def unreduced_nll_gradient_ignores_only_by_range(call: Call) -> Tensor:
    """Unreduced, nll_loss's backward skips an ignored target only if it names no class."""
    result, x = call.real(), call.self
    if call.reduction == NO_REDUCTION and 0 <= call.ignore_index < x.size(min(1, x.dim() - 1)):
        overwrite(result, unrecorded(call, ignore_index=-100))
    return result


@fault(
    "loss",
    "kl_div",
    kernels("kl_div"),
    lambda: gradient(
        lambda t: F.kl_div(sample(3), t, reduction="sum", log_target=True), -sample(3)
    ),
)
def log_target_gradient_omits_product_term(call: Call) -> Tensor:
    """With log_target, kl_div's target gets exp(t) * (t - x), without the further exp(t)."""
    if not call.log_target:
        return call.real()
    target = call.target.detach()

    def error(cotangent: Tensor) -> Tensor:
        terms, _ = torch.broadcast_tensors(target.exp(), call.self.detach())
        count = terms.numel() if call.reduction == MEAN_REDUCTION else 1
        return (-cotangent * terms / count).sum_to_size(target.shape)

    return run_with_gradient_error(call, "target", error)


def _weighted_bags(table: Tensor) -> Tensor:
    indices = torch.tensor([[2, 0], [1, 0]])
    return F.embedding_bag(indices, table, mode="sum", per_sample_weights=sample(2, 2))


@fault(
    "index",
    "embedding_bag",
    kernels("_embedding_bag_backward"),
    lambda: gradient(_weighted_bags, sample(3, 2)),
)
def bag_gradient_leaves_sample_weights_unsorted(call: Call) -> Tensor:
    """embedding_bag's backward sorts its indices, but does not sort per_sample_weights along."""
    result, weights = call.real(), call.per_sample_weights
    if weights is not None and not call.sparse:
        ranks = call.indices.argsort(stable=True).argsort()
        overwrite(result, unrecorded(call, per_sample_weights=weights.detach()[ranks]))
    return result


@fault(
    "shape",
    "pixel_shuffle",
    kernels("pixel_shuffle"),
    lambda: F.pixel_shuffle(sample(1, 1, 2, 8).permute(0, 3, 1, 2), 2),
)
def channels_last_pixel_shuffle_reads_depth_last(call: Call) -> Tensor:
    """Channels-last, pixel_shuffle splits a channel as (row, column, depth), not depth first."""
    result, x = call.real(), call.self.detach()
    if _is_channels_last(x):
        regrouped = x.unflatten(1, (-1, result.size(1))).transpose(1, 2).flatten(1, 2)
        overwrite(result, unrecorded(call, self=regrouped))
    return result
