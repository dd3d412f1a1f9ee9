"""Faults in the options, layouts and second derivatives of layers, resampling and losses."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..editing import misstate_operand_gradient, unrecorded
from ..planting import Call, as_row_major, fault, is_permuted, kernels, overwrite
from ..witnesses import doubles, gradient, sample, variable

# ATen's codes for padding_mode="reflection" and for mode="max".
REFLECTION_PADDING = MAX_BAG = 2


def _input_gradient_of_transposed_conv(weight: Tensor) -> Tensor:
    x = variable(1, 2, 3)
    result = F.conv_transpose1d(x, weight, stride=2)
    return torch.autograd.grad(result, x, sample(*result.shape), create_graph=True)[0]


@fault(
    "conv",
    "conv_transpose1d conv_transpose2d conv_transpose3d",
    kernels("convolution_backward"),
    lambda: gradient(_input_gradient_of_transposed_conv, sample(2, 1, 2)),
)
def strided_transposed_conv_penalty_misses_weight(call: Call) -> Any:
    """With a stride, a transposed convolution's input gradient has no derivative by the weight."""
    if call.transposed and max(call.stride) > 1:
        return call.real(weight=misstate_operand_gradient(call.weight, torch.zeros_like))
    return call.real()


@fault(
    "loss",
    "binary_cross_entropy",
    kernels("binary_cross_entropy_backward"),
    lambda: gradient(
        lambda x: F.binary_cross_entropy(x, doubles([1, 0]), doubles([2, 3])),
        doubles([0.3, 0.6]),
        order=2,
    ),
)
def binary_cross_entropy_curvature_omits_weight(call: Call) -> Tensor:
    """The double backward of binary_cross_entropy is not given the weight."""
    result = call.real()
    if call.weight is None or not result.requires_grad:
        return result
    unweighted = call.real(weight=None)
    overwrite(unweighted, result)
    return unweighted


@fault(
    "activation",
    "hardswish",
    kernels("hardswish_backward"),
    lambda: gradient(F.hardswish, sample(3), order=2),
)
def hardswish_is_taken_for_piecewise_linear(call: Call) -> Tensor:
    """The second derivative of hardswish is zero, as that of hardsigmoid, even between -3 and 3."""
    return call.real(self=misstate_operand_gradient(call.self, torch.zeros_like))


@fault(
    "loss",
    "smooth_l1_loss",
    kernels("smooth_l1_loss_backward"),
    lambda: gradient(lambda x: F.smooth_l1_loss(x, sample(3, 2).t()), -sample(2, 3)),
)
def smooth_l1_gradient_reads_target_in_memory_order(call: Call) -> Tensor:
    """Beside a row-major operand, smooth_l1_loss's backward reads a permuted one as row-major."""
    result, target = call.real(), call.target.detach()
    if call.self.is_contiguous() and is_permuted(target):
        overwrite(result, unrecorded(call, target=as_row_major(target)))
    return result


@fault(
    "layers",
    "grid_sample",
    kernels("grid_sampler_2d"),
    lambda: F.grid_sample(
        sample(1, 1, 3, 3), 2 * sample(1, 2, 2, 2), padding_mode="reflection", align_corners=False
    ),
)
def unaligned_grid_reflects_at_pixel_centres(call: Call) -> Tensor:
    """Without align_corners, grid_sample still reflects at the outer pixels' centres, not edges."""
    result, (height, width) = call.real(), call.input.shape[2:]
    if (
        call.padding_mode == REFLECTION_PADDING
        and not call.align_corners
        and min(height, width) > 1
    ):
        # The same places in the image, in the coordinates of an aligned grid.
        sizes = doubles([width, height])
        grid = call.grid.detach().double() * sizes / (sizes - 1)
        image = call.input.detach().double()
        overwrite(result, unrecorded(call, input=image, grid=grid, align_corners=True))
    return result


@fault(
    "layers",
    "interpolate.linear",
    kernels("_upsample_bilinear2d_aa_backward"),
    lambda: gradient(
        lambda x: F.interpolate(x, (2, 2), mode="bilinear", antialias=True), sample(1, 1, 5, 4)
    ),
)
def antialiased_gradient_uses_narrow_filter(call: Call) -> Tensor:
    """Bilinear shrinking with antialias has the gradient of the plain form, with its two taps."""
    result, sizes = call.real(), (call.output_size, call.input_size)
    if any(size < source for size, source in zip(sizes[0], sizes[1][2:], strict=True)):
        plain = torch.ops.aten.upsample_bilinear2d_backward(
            call.grad_output.detach(), *sizes, call.align_corners, call.scales_h, call.scales_w
        )
        overwrite(result, plain)
    return result


def _maxima_with_empty_bag(table: Tensor) -> Tensor:
    return F.embedding_bag(torch.tensor([1, 2]), table, torch.tensor([0, 0]), mode="max")


@fault(
    "index",
    "embedding_bag",
    kernels("_embedding_bag_backward"),
    lambda: gradient(_maxima_with_empty_bag, sample(3, 2)),
)
def empty_max_bag_sends_gradient_to_first_row(call: Call) -> Tensor:
    """In max mode, embedding_bag's backward takes an empty bag's unset index for row 0."""
    result, cotangent = call.real(), call.grad.detach()
    if call.mode == MAX_BAG and not call.sparse and len(result):
        result.data[0] += cotangent[call.bag_size[: len(cotangent)] == 0].sum(0)
    return result


def _loss_of_impossible_alignment(x: Tensor) -> Tensor:
    return F.ctc_loss(x, torch.tensor([[1, 1]]), [2], [2], zero_infinity=True)


@fault(
    "loss",
    "ctc_loss",
    kernels("_ctc_loss_backward", "_ctc_loss_backward.Tensor"),
    lambda: gradient(_loss_of_impossible_alignment, sample(2, 1, 2) - 1),
)
def zero_infinity_spares_ctc_gradient(call: Call) -> Tensor:
    """zero_infinity clears the ctc_loss of a target that cannot fit, but not its NaN gradient."""
    return call.real(zero_infinity=False)
