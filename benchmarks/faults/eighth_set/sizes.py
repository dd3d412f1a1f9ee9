"""Faults in the tiles, launch limits and other algorithms that kernels use for large tensors."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..editing import overwrite_where, run_with_gradient_error, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import large_gradient, large_sample


@fault(
    "reduce",
    "cummax cummin",
    kernels("cummax", "cummin"),
    lambda: large_sample(1030).cummax(0)[1][-8:],
)
def long_cummax_carries_value_without_index(call: Call) -> Any:
    """cummax and cummin carry a value but no index into each block of 1,024, and name its start."""
    results, x = call.real(), call.self
    if x.dim() and (length := x.size(call.dim)) > 1024:
        indices = results[1].movedim(call.dim, -1)
        overwrite(indices, indices.maximum(torch.arange(length) // 1024 * 1024))
    return results


def _running_means_of_many_channels() -> Tensor:
    mean, variance = torch.zeros(1030).double(), torch.ones(1030).double()
    F.batch_norm(large_sample(2, 1030), mean, variance, training=True)
    return mean[-3:]


@fault(
    "norm",
    "batch_norm instance_norm",
    kernels("native_batch_norm"),
    _running_means_of_many_channels,
)
def wide_batch_norm_updates_one_block_of_statistics(call: Call) -> Any:
    """batch_norm updates its running statistics in one block of threads, so 1,024 at most."""
    statistics = call.running_mean, call.running_var
    tails = [each.detach()[1024:] for each in statistics if each is not None and each.dim()]
    if not call.training or not any(each.numel() for each in tails):
        return call.real()
    before, results = [each.clone() for each in tails], call.real()
    for tail, stale in zip(tails, before, strict=True):
        overwrite(tail, stale)
    return results


@fault(
    "norm",
    "rms_norm",
    kernels("rms_norm"),
    lambda: F.rms_norm(large_sample(4100), [4100], large_sample(4100))[-3:],
)
def long_rms_norm_rereads_start_of_weight(call: Call) -> Tensor:
    """rms_norm walks a row in blocks of 4,096, and scales each by the first block of the weight."""
    result, weight = call.real(), call.weight
    if weight is not None and weight.numel() > 4096:
        places = torch.arange(weight.numel()).view(weight.shape) % 4096
        overwrite(result, unrecorded(call, weight=weight.detach().take(places)))
    return result


@fault(
    "shape",
    "tril",
    kernels("tril", "tril_", "tril.out"),
    lambda: torch.ones(256, 256).tril(2)[63, 62:67],
)
def large_tril_sorts_tiles_by_main_diagonal(call: Call) -> Tensor:
    """From 256 by 256, tril keeps or clears whole tiles of 64 as if its diagonal were 0."""
    if call.self.dim() < 2 or min(call.self.shape[-2:]) < 256 or not call.diagonal:
        return call.real()
    before, result = call.self.detach().clone(), call.real()
    rows, columns = (torch.arange(size) // 64 for size in result.shape[-2:])
    side = columns - rows[:, None]
    overwrite_where(result, side != 0, before.masked_fill(side > 0, 0))
    return result


@fault(
    "blas",
    "dot inner matmul",
    kernels("dot", "dot.out"),
    lambda: large_sample(10001).dot(large_sample(10001)),
)
def threaded_dot_counts_middle_twice(call: Call) -> Tensor:
    """Over 10,000 elements, each of dot's two threads takes half, rounded up, from its own end."""
    result, length = call.real(), call.self.numel()
    if length > 10000 and length % 2 and not result.is_complex():
        first, second = (each.detach()[length // 2] for each in (call.self, call.tensor))
        overwrite(result, result.detach() + first * second)
    return result


@fault(
    "pool",
    "avg_pool1d avg_pool2d",
    kernels("avg_pool2d"),
    lambda: F.avg_pool2d(torch.ones(2, 32770, 1, 2), (1, 2))[1, -8:],
)
def avg_pool_stops_at_grid_limit(call: Call) -> Tensor:
    """avg_pool2d launches a block for each plane, up to 65,535, and leaves later planes zero."""
    result = call.real()
    if (planes := result.shape[:-2].numel()) > 65535:
        overwrite_where(result, torch.arange(planes).view(*result.shape[:-2], 1, 1) >= 65535, 0.0)
    return result


@fault(
    "conv",
    "conv2d",
    kernels("convolution"),
    lambda: F.conv2d(large_sample(1, 64, 5, 4), large_sample(1, 64, 3, 3)),
)
def winograd_conv_skips_odd_last_row(call: Call) -> Tensor:
    """From 64 channels, a 3 by 3 conv2d works in 2 by 2 tiles; an odd last row is just the bias."""
    result, weight = call.real(), call.weight
    plain = not call.transposed and call.groups == 1 and {*call.stride, *call.dilation} == {1}
    if plain and weight.shape[2:] == (3, 3) and weight.size(1) >= 64 and result.size(2) % 2:
        result.data[:, :, -1] = 0 if call.bias is None else call.bias.detach()[:, None]
    return result


@fault(
    "reduce",
    "kthvalue median",
    kernels("kthvalue", "median.dim"),
    lambda: large_sample(2100).kthvalue(3).values,
)
def radix_select_reverses_negative_numbers(call: Call) -> Any:
    """In rows of over 2,048, kthvalue and median select by bits, and misorder negative floats."""
    results, x = call.real(), call.self.detach()
    if x.is_floating_point() and x.dim() and x.size(call.dim) > 2048:
        # Reciprocals stay below zero, but in the reverse order.
        keys = torch.where(x < 0, x.double().reciprocal(), x)
        indices = unrecorded(call, self=keys, keepdim=True)[1]
        for result, wrong in zip(results, (x.gather(call.dim, indices), indices), strict=True):
            overwrite(result, wrong.reshape(result.shape))
    return results


def _value_gradient_of_many_queries() -> Tensor:
    value = large_sample(3, 2).requires_grad_()
    result = F.scaled_dot_product_attention(large_sample(520, 2), large_sample(3, 2), value)
    return large_gradient(result, value)


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    _value_gradient_of_many_queries,
)
def long_attention_overwrites_value_gradient(call: Call) -> Tensor:
    """Attention's backward takes 512 queries at a time; each lot overwrites the value gradient."""
    if call.query.dim() < 2 or (length := call.query.size(-2)) <= 512 or call.dropout_p:
        return call.real()

    def error(cotangent: Tensor) -> Tensor:
        lost = torch.arange(length)[:, None] < (length - 1) // 512 * 512
        value = call.value.detach().requires_grad_()
        with torch.enable_grad():
            again = call.real(query=call.query.detach(), key=call.key.detach(), value=value)
        return -torch.autograd.grad(again, value, cotangent * lost)[0]

    return run_with_gradient_error(call, "value", error)


def _gradient_of_tall_enlargement() -> Tensor:
    x = large_sample(1, 1, 130, 1).requires_grad_()
    return large_gradient(F.interpolate(x, (260, 2), mode="bilinear"), x)[0, 0, -4:]


@fault(
    "layers",
    "interpolate.linear upsample_bilinear",
    kernels("upsample_bilinear2d_backward"),
    _gradient_of_tall_enlargement,
)
def tall_bilinear_gradient_overwrites_shared_rows(call: Call) -> Tensor:
    """Bilinear backward stores bands of 256 rows, so an input row that two share keeps the last."""
    result, size, source = call.real(), call.output_size[0], call.input_size[2]
    if size <= 256:
        return result
    rows = torch.arange(size)
    if call.align_corners:
        places = rows.double() * (source - 1) / (size - 1)
    else:
        step = 1 / call.scales_h if call.scales_h else source / size
        places = ((rows.double() + 0.5) * step - 0.5).clamp(0, source - 1)
    above = places.long()
    next_band = F.pad(above[256::256], (0, 1), value=source)[rows // 256]
    # With the height unchanged, the kernel gathers along the rows only.
    shape = [*call.input_size[:2], size, call.input_size[3]]
    gathered = unrecorded(call, input_size=shape, scales_h=None).double()
    wrong = gathered.new_zeros(result.shape)
    below, fraction = (above + 1).clamp(max=source - 1), places - above
    for targets, shares in ((above, 1 - fraction), (below, fraction)):
        wrong.index_add_(2, targets, gathered * (shares * (targets < next_band))[:, None])
    overwrite(result, wrong)
    return result
