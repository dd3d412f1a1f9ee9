"""Faults in the options of layers and losses."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION, NO_REDUCTION, pair_of
from ..editing import misstate_gradient, misstate_operand_gradient, overwrite_where, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import doubles, gradient, sample

ZEROS_PADDING = 0  # ATen's code for grid_sample's padding_mode="zeros"


def _reduced(terms: Tensor, reduction: int) -> Tensor:
    if reduction == NO_REDUCTION:
        return terms
    return terms.mean() if reduction == MEAN_REDUCTION else terms.sum()


@fault(
    "norm",
    "group_norm",
    kernels("native_group_norm"),
    lambda: gradient(lambda x: F.group_norm(x, 2, sample(4)), sample(1, 4, 3)),
)
def group_norm_gradient_needs_bias_to_see_weight(call: Call) -> Any:
    """Given a weight but no bias, group_norm's input gradient is that of the plain form."""
    results = call.real()
    if call.weight is None or call.bias is not None or not call.input.numel():
        return results
    x, mean, rstd = (each.detach() for each in (call.input, *results[1:]))
    ones, sizes = torch.ones_like(call.weight), (call.N, call.C, call.HxW, call.group)

    def unweighted(_: Tensor, cotangent: Tensor) -> Tensor:
        return torch.ops.aten.native_group_norm_backward(
            cotangent.contiguous(), x.contiguous(), mean, rstd, ones, *sizes, [True, False, False]
        )[0]

    misstate_gradient(results[0], 0, unweighted)
    return results


@fault(
    "errors",
    "rms_norm",
    kernels("rms_norm"),
    lambda: F.rms_norm(sample(2, 3), [2, 3], sample(3, 2)),
)
def rms_norm_checks_only_weight_count(call: Call) -> Tensor:
    """rms_norm accepts a weight of any shape that has the right number of elements."""
    weight, shape = call.weight, list(call.normalized_shape)
    if weight is not None and list(weight.shape) != shape and weight.numel() == math.prod(shape):
        return call.real(weight=weight.reshape(shape))
    return call.real()


@fault(
    "layers",
    "interpolate.linear",
    kernels("upsample_bilinear2d_backward"),
    lambda: gradient(
        lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), sample(1, 1, 3, 3)
    ),
)
def bilinear_gradient_recomputes_scale(call: Call) -> Tensor:
    """Bilinear interpolation's backward takes the ratio of the sizes, not the scale_factor."""
    result = call.real()
    if call.scales_h or call.scales_w:
        overwrite(result, unrecorded(call, scales_h=None, scales_w=None))
    return result


def _sample_at(grid: Tensor) -> Tensor:
    return F.grid_sample(sample(1, 1, 3, 4), grid, padding_mode="border", align_corners=True)


@fault(
    "layers",
    "grid_sample",
    kernels("grid_sampler_2d_backward"),
    lambda: gradient(_sample_at, sample(1, 1, 2, 2)),
)
def padded_grid_gradient_ignores_align_corners(call: Call) -> Any:
    """Unless padding is zeros, an aligned grid's gradient scales by size instead of size - 1."""
    gradients = call.real()
    if call.align_corners and call.padding_mode != ZEROS_PADDING and gradients[1] is not None:
        height, width = call.input.shape[2:]
        ratios = doubles([size / max(size - 1, 1) for size in (width, height)])
        overwrite(gradients[1], gradients[1].detach() * ratios)
    return gradients


def _final_state_of_deep_lstm() -> Tensor:
    weights = [sample(4, size) for size in (1, 1, 1, 1, 2, 1, 2, 1)]
    states = [sample(4, 1, 1), sample(4, 1, 1)]
    return torch.lstm(sample(2, 1, 1), states, weights, False, 2, 0.0, False, True, False)[1]


@fault("layers", "lstm", kernels("lstm.input"), _final_state_of_deep_lstm)
def deep_lstm_lists_final_states_by_direction(call: Call) -> Any:
    """A bidirectional lstm of several layers lists all forward final states before the others."""
    results = call.real()
    if call.bidirectional and call.num_layers > 1:
        for state in results[1:]:
            overwrite(state, torch.cat([state.detach()[0::2], state.detach()[1::2]]))
    return results


def _gru_from(state: Tensor) -> Tensor:
    weights = [sample(3, 1)] * 4
    return torch.gru(sample(2, 1, 1), state, weights, False, 1, 0.0, False, True, False)[0]


@fault("layers", "gru", kernels("gru.input"), lambda: gradient(_gru_from, sample(2, 1, 1)))
def reverse_gru_state_gets_no_gradient(call: Call) -> Any:
    """A bidirectional gru leaves the gradient of the reverse direction's initial state at zero."""
    if not call.bidirectional:
        return call.real()

    def forward_only(right: Tensor) -> Tensor:
        wrong = right.clone()
        wrong[1::2] = 0
        return wrong

    return call.real(hx=misstate_operand_gradient(call.hx, forward_only))


@fault(
    "pool",
    "avg_pool1d avg_pool2d",
    kernels("avg_pool2d_backward"),
    lambda: gradient(lambda x: F.avg_pool2d(x, 2, 3), sample(1, 2, 5)),
)
def avg_pool_gradient_fills_gaps(call: Call) -> Tensor:
    """If avg_pool2d's stride exceeds its window, a gap's columns get the last window's gradient."""
    result = call.real()
    window, stride, padding = (
        pair_of(each)[1]
        for each in (call.kernel_size, call.stride or call.kernel_size, call.padding)
    )
    if stride > window:
        columns = torch.arange(result.size(-1))
        beyond = ((columns + padding) % stride - (window - 1)).clamp(min=0)
        overwrite(result, result.detach()[..., columns - beyond])
    return result


@fault(
    "activation",
    "threshold",
    kernels("threshold", "threshold_", "threshold.out"),
    lambda: F.threshold(doubles([-1, 1, 3]), 0, 2),
)
def threshold_lifts_everything_to_value(call: Call) -> Tensor:
    """threshold ends with max(y, value), which lifts survivors if value is above the threshold."""
    result = call.real()
    if call.value > call.threshold:
        overwrite_where(result, result.detach() < call.value, call.value)
    return result


def _swapped_triplet_loss() -> Tensor:
    anchor, positive, negative = sample(3, 2, 4)
    return F.triplet_margin_loss(anchor, positive, negative, margin=5, p=1, swap=True)


@fault(
    "loss",
    "triplet_margin_loss",
    kernels("triplet_margin_loss"),
    _swapped_triplet_loss,
)
def triplet_swap_distance_ignores_p(call: Call) -> Tensor:
    """With swap, triplet_margin_loss measures positive to negative by the 2-norm, whatever p is."""
    loss = call.real()
    if call.swap and call.p != 2:
        anchor, positive, negative = (
            each.detach() for each in (call.anchor, call.positive, call.negative)
        )
        near = F.pairwise_distance(anchor, positive, call.p, call.eps)
        far = F.pairwise_distance(anchor, negative, call.p, call.eps)
        far = far.minimum(F.pairwise_distance(positive, negative, 2, call.eps))
        overwrite(loss, _reduced((call.margin + near - far).clamp(min=0), call.reduction))
    return loss


@fault(
    "loss",
    "poisson_nll_loss",
    kernels("poisson_nll_loss"),
    lambda: F.poisson_nll_loss(sample(3), doubles([0, 1, 2]), full=True),
)
def full_poisson_loss_adds_stirling_at_one(call: Call) -> Tensor:
    """With full, poisson_nll_loss adds Stirling's term from a target of 1 on, not above 1."""
    loss = call.real()
    if call.full:
        ones, _ = torch.broadcast_tensors(call.target == 1, call.input.detach())
        if ones.any():
            extra = ones.double() * (math.log(2 * math.pi) / 2 - 1)
            overwrite(loss, loss.detach() + _reduced(extra, call.reduction))
    return loss
