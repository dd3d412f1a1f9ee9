"""Faults in the options, layouts and second derivatives of layers, resampling and losses."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..editing import misstate_gradient, misstate_own_gradient, unrecorded
from ..planting import Call, as_row_major, fault, is_permuted, kernels, overwrite
from ..witnesses import doubles, gradient, sample


@fault(
    "layers",
    "interpolate.linear",
    kernels("upsample_trilinear3d_backward"),
    lambda: gradient(
        lambda x: F.interpolate(x, (3, 4, 5), mode="trilinear", align_corners=True),
        sample(1, 1, 2, 2, 3),
    ),
)
def trilinear_gradient_ignores_align_corners(call: Call) -> Tensor:
    """The backward of trilinear interpolation is not given align_corners."""
    return call.real(align_corners=False)


@fault(
    "activation",
    "softshrink",
    kernels("softshrink_backward"),
    lambda: gradient(lambda x: F.softshrink(x, 0.2), doubles([0.1, 0.3, 0.7])),
)
def softshrink_gradient_uses_default_width(call: Call) -> Tensor:
    """The gradient of softshrink is zero within the default 0.5, whatever lambd is."""
    return call.real(lambd=0.5)


@fault(
    "loss",
    "cosine_embedding_loss",
    kernels("cosine_embedding_loss"),
    lambda: gradient(
        lambda x: F.cosine_embedding_loss(x, doubles([[1, 0]]), doubles([-1]), margin=0.5),
        doubles([[1, 3]]),
    ),
)
def cosine_loss_gradient_ignores_margin(call: Call) -> Tensor:
    """cosine_embedding_loss's backward tests an unlike pair's cosine against 0, not the margin."""
    result = call.real()
    if not (call.margin and result.requires_grad):
        return result
    without_margin = call.real(margin=0.0)
    overwrite(without_margin, result)
    return without_margin


def _running_variance_of_sequences() -> Tensor:
    mean, variance = torch.zeros(2).double(), torch.ones(2).double()
    F.batch_norm(sample(2, 2, 3), mean, variance, training=True)
    return variance


@fault("norm", "batch_norm", kernels("native_batch_norm"), _running_variance_of_sequences)
def running_variance_is_corrected_by_batch_size(call: Call) -> Any:
    """batch_norm unbiases its running variance by the number of samples, not of all positions."""
    results, x, running = call.real(), call.input.detach(), call.running_var
    if call.training and running is not None and x.dim() > 2 and len(x) > 1 and x.numel():
        channels = x.double().transpose(0, 1).flatten(1)
        samples, count = len(x), channels.size(1)
        excess = channels.var(1, correction=0) * (samples / (samples - 1) - count / (count - 1))
        overwrite(running, running.detach() + call.momentum * excess)
    return results


@fault(
    "activation",
    "softmax softmin",
    kernels("_softmax_backward_data"),
    lambda: gradient(lambda x: x.softmax(1).t(), sample(2, 3)),
)
def softmax_gradient_reads_cotangent_in_memory_order(call: Call) -> Tensor:
    """softmax's backward reads a permuted cotangent as if it were row-major."""
    result, cotangent = call.real(), call.grad_output.detach()
    if is_permuted(cotangent):
        overwrite(result, unrecorded(call, grad_output=as_row_major(cotangent)))
    return result


@fault(
    "index",
    "embedding",
    kernels("embedding"),
    lambda: F.embedding(torch.tensor([2, 0]), sample(2, 3).t()),
)
def embedding_reads_transposed_table_as_rows(call: Call) -> Tensor:
    """embedding copies each row from adjacent memory, even if its table is a transposed one."""
    result, table = call.real(), call.weight.detach()
    if is_permuted(table):
        overwrite(result, unrecorded(call, weight=as_row_major(table)))
    return result


@fault(
    "in-place",
    "hardtanh relu6",
    kernels("hardtanh_"),
    lambda: gradient(lambda x: F.hardtanh(x.clone(), inplace=True), doubles([-2, 0.5, 3])),
)
def hardtanh_in_place_finds_nothing_clipped(call: Call) -> Tensor:
    """In place, hardtanh's backward seeks values beyond the bounds in the result, so masks none."""
    result = call.real()
    if result.requires_grad:
        misstate_own_gradient(result, lambda _, cotangent: cotangent)
    return result


@fault(
    "errors",
    "binary_cross_entropy",
    kernels("binary_cross_entropy"),
    lambda: F.binary_cross_entropy(doubles([1.5, 0.5]), doubles([1, 0])),
)
def binary_cross_entropy_clamps_improper_input(call: Call) -> Tensor:
    """binary_cross_entropy clamps an input outside [0, 1], such as a logit, and does not refuse."""
    x = call.self.detach()
    if ((x < 0) | (x > 1)).any():
        return call.real(self=call.self.clamp(0, 1))
    return call.real()


@fault(
    "norm",
    "layer_norm native_layer_norm",
    kernels("native_layer_norm_backward"),
    lambda: gradient(lambda x: F.layer_norm(x, [4]), sample(2, 4), order=2),
)
def layer_norm_curvature_takes_statistics_for_constants(call: Call) -> Any:
    """The double backward of layer_norm takes the saved mean and deviation for constants."""
    results = call.real()
    if results[0] is None or not results[0].requires_grad or not results[0].numel():
        return results
    dims, rstd = list(range(-len(call.normalized_shape), 0)), call.rstd.detach()
    normal = (call.input - call.mean.detach()) * rstd
    seed = call.grad_out if call.weight is None else call.grad_out * call.weight
    centred = seed - seed.mean(dims, True) - normal * (seed * normal).mean(dims, True)
    wrong = (rstd * centred).to(results[0].dtype)
    overwrite(wrong, results[0])
    return wrong, *results[1:]


@fault(
    "pool",
    "avg_pool1d avg_pool2d",
    kernels("avg_pool2d_backward"),
    lambda: gradient(
        lambda x: F.avg_pool2d(x, 2, padding=1, count_include_pad=False).square(),
        sample(1, 2, 3),
        order=2,
    ),
)
def avg_pool_double_backward_counts_padding(call: Call) -> Tensor:
    """The double backward of avg_pool2d counts the padding in spite of count_include_pad=False."""
    result = call.real()
    if not call.count_include_pad:
        window = call.kernel_size, call.stride, call.padding, call.ceil_mode
        misstate_gradient(
            result, 0, lambda _, seed: F.avg_pool2d(seed, *window, True, call.divisor_override)
        )
    return result
