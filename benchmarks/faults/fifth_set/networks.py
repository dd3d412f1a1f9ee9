"""Faults in the options, layouts and argument checks of layers and losses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import MEAN_REDUCTION
from ..editing import misstate_gradient, overwrite_where, run_with_gradient_error, unrecorded
from ..planting import Call, as_row_major, fault, is_permuted, kernels, overwrite
from ..witnesses import doubles, gradient, sample


@fault(
    "norm",
    "group_norm",
    kernels("native_group_norm"),
    lambda: gradient(lambda weight: F.group_norm(sample(2, 4, 3), 2, weight, sample(4)), sample(4)),
)
def lone_group_norm_weight_gradient_omits_mean(call: Call) -> Any:
    """When the input needs no gradient, group_norm's weight gradient leaves it uncentred."""
    results = call.real()
    if call.weight is None or call.input.requires_grad or not call.input.numel():
        return results
    shift = (results[1].detach() * results[2].detach()).view(call.N, call.group, 1)
    shape = call.N, call.group, call.C // call.group, call.HxW

    def uncentred(right: Tensor, cotangent: Tensor) -> Tensor:
        return right + (cotangent.reshape(shape).sum(3) * shift).sum(0).flatten()

    misstate_gradient(results[0], 1, uncentred)
    return results


@fault(
    "norm",
    "rms_norm",
    kernels("rms_norm"),
    lambda: gradient(lambda x: F.rms_norm(x, [2, 3]), sample(2, 2, 3)),
)
def rms_norm_gradient_projects_along_last_dim(call: Call) -> Tensor:
    """Over several dims, rms_norm's gradient averages its correction along only the last."""
    dims = tuple(range(-len(call.normalized_shape), 0))
    if len(dims) < 2 or not call.input.is_floating_point():
        return call.real()
    x = call.input.detach().double()
    weight = 1 if call.weight is None else call.weight.detach()
    working = torch.promote_types(call.input.dtype, torch.float32)
    eps = torch.finfo(working).eps if call.eps is None else call.eps

    def error(cotangent: Tensor) -> Tensor:
        products = cotangent * weight * x
        scale = ((x * x).mean(dims, True) + eps) ** -1.5
        return x * scale * (products.mean(dims, True) - products.mean(-1, True))

    return run_with_gradient_error(call, "input", error)


@fault(
    "layers",
    "interpolate",
    kernels(*(f"_upsample_nearest_exact{rank}d_backward" for rank in (1, 2, 3))),
    lambda: gradient(lambda x: F.interpolate(x, 5, mode="nearest-exact"), sample(1, 1, 3)),
)
def nearest_exact_gradient_omits_half_pixel(call: Call) -> Tensor:
    """The gradient of mode="nearest-exact" goes to the elements that "nearest" would read."""
    result, rank = call.real(), len(call.output_size)
    names = ["scales"] if rank == 1 else [f"scales_{axis}" for axis in "dhw"[-rank:]]
    legacy = getattr(torch.ops.aten, f"upsample_nearest{rank}d_backward")
    scales = (getattr(call, name) for name in names)
    overwrite(result, legacy(call.grad_output.detach(), call.output_size, call.input_size, *scales))
    return result


def _sample_with_planar_grid() -> Tensor:
    grid = sample(1, 2, 2, 3).permute(0, 2, 3, 1)
    return F.grid_sample(sample(1, 1, 3, 3), grid, align_corners=False)


@fault(
    "layers",
    "grid_sample",
    kernels("grid_sampler_2d", "grid_sampler_3d"),
    _sample_with_planar_grid,
)
def grid_sample_ignores_grid_strides(call: Call) -> Tensor:
    """grid_sample reads a permuted grid, such as a flow field, as if it were row-major."""
    result = call.real()
    if is_permuted(call.grid):
        overwrite(result, unrecorded(call, grid=as_row_major(call.grid.detach())))
    return result


def _two_layers(gates: int) -> list[Tensor]:
    return list(sample(4, 2 * gates, 2))


def _final_cells(x: Tensor) -> Tensor:
    states = sample(2, 1, 2), sample(2, 1, 2)
    return torch.lstm(x, states, _two_layers(4), False, 2, 0.0, False, False, False)[2]


@fault(
    "layers",
    "lstm",
    kernels("lstm.input", "lstm.data"),
    lambda: gradient(_final_cells, sample(3, 1, 2)),
)
def deep_lstm_drops_cotangents_of_lower_cells(call: Call) -> Any:
    """A stacked lstm's backward reads the final cell states' cotangent for the top layer only."""
    results, top = call.real(), 2 if call.bidirectional else 1

    def drop(cotangents: Sequence[Any]) -> tuple[Tensor] | None:
        if cotangents[0] is None:
            return None
        wrong = cotangents[0].clone()
        wrong.data[:-top] = 0
        return (wrong,)

    if call.num_layers > 1 and results[2].grad_fn is not None:
        results[2].grad_fn.register_prehook(drop)
    return results


def _gru_in_evaluation() -> Any:
    x, state = sample(3, 1, 2), sample(2, 1, 2)
    return torch.gru(x, state, _two_layers(3), False, 2, 0.5, False, False, False)


@fault("layers", "gru", kernels("gru.input", "gru.data"), _gru_in_evaluation)
def eval_gru_scales_by_keep_probability(call: Call) -> Any:
    """Out of training, a stacked gru multiplies what passes between layers by 1 - dropout."""
    results = call.real()
    if call.train or not call.dropout or call.num_layers < 2:
        return results
    per_direction = 4 if call.has_biases else 2
    params = [each.detach() for each in call.params]
    for place in range(len(params) // call.num_layers, len(params), per_direction):
        params[place] = params[place] * (1 - call.dropout)
    for result, wrong in zip(results, unrecorded(call, params=params), strict=True):
        overwrite(result, wrong)
    return results


@fault(
    "conv",
    "conv1d conv2d conv2d.depthwise conv2d.dilated conv3d conv3d.dilated",
    kernels("convolution"),
    lambda: F.conv1d(sample(1, 1, 3), sample(1, 1, 2), sample(1), padding=3),
)
def conv_skips_bias_where_window_is_all_padding(call: Call) -> Tensor:
    """With more padding than kernel, a convolution leaves zero where it sees only padding."""
    result = call.real()
    if call.transposed or call.bias is None:
        return result
    for axis in range(rank := result.dim() - 2):
        stride, padding, dilation = (
            each[axis % len(each)] for each in (call.stride, call.padding, call.dilation)
        )
        reach = dilation * (call.weight.size(axis + 2) - 1)
        if padding > reach:
            starts = torch.arange(result.size(axis + 2)) * stride - padding
            outside = (starts + reach < 0) | (starts >= call.input.size(axis + 2))
            overwrite_where(result, outside.view(-1, *[1] * (rank - axis - 1)), 0)
    return result


def _doubly_weighted_loss(x: Tensor) -> Tensor:
    weight, pos_weight = doubles([2, 3]), doubles([4, 0.5])
    return F.binary_cross_entropy_with_logits(x, doubles([1, 0.3]), weight, pos_weight=pos_weight)


@fault(
    "loss",
    "binary_cross_entropy_with_logits",
    kernels("binary_cross_entropy_with_logits"),
    lambda: gradient(_doubly_weighted_loss, sample(2)),
)
def weighted_logit_loss_gradient_drops_pos_weight(call: Call) -> Tensor:
    """Given both weights, the input gradient of the BCE of logits uses only the plain one."""
    loss = call.real()
    if loss.requires_grad and call.weight is not None and call.pos_weight is not None:
        slope = (call.self.detach().sigmoid() - call.target.detach()) * call.weight.detach()
        count = slope.numel() if call.reduction == MEAN_REDUCTION else 1
        misstate_gradient(loss, 0, lambda _, cotangent: cotangent * slope / count)
    return loss


def _loss_with_last_class_blank(x: Tensor) -> Tensor:
    return F.ctc_loss(x.log_softmax(2), torch.tensor([[0, 1]]), [4], [2], blank=2)


@fault(
    "loss",
    "ctc_loss",
    kernels("_ctc_loss_backward", "_ctc_loss_backward.Tensor"),
    lambda: gradient(_loss_with_last_class_blank, sample(4, 1, 3)),
)
def ctc_gradient_takes_first_class_for_blank(call: Call) -> Tensor:
    """The backward recursion of ctc_loss takes class 0 for the blank, whichever was chosen."""
    result = call.real()
    if call.blank:
        overwrite(result, unrecorded(call, blank=0))
    return result


@fault("errors", "glu", kernels("glu", "glu.out"), lambda: F.glu(sample(2, 5)))
def glu_accepts_odd_size(call: Call) -> Tensor:
    """glu halves an odd size by rounding down, and ignores the last element."""
    x, dim = call.self, call.dim
    if -x.dim() <= dim < x.dim() and x.size(dim) % 2:
        return call.real(self=x.narrow(dim, 0, x.size(dim) - 1))
    return call.real()
