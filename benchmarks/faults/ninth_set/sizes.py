"""Faults in the chunks, counters and other algorithms that kernels use for large tensors."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..editing import misstate_operand_gradient, overwrite_where, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import gradient, large_gradient, large_sample

# ATen's code for mode="mean".
MEAN_BAG = 1


@fault("shape", "stack", kernels("stack"), lambda: torch.stack(large_sample(130).unbind())[-3:])
def long_stack_reuses_table_of_inputs(call: Call) -> Tensor:
    """stack copies 128 tensors at a time, but fills its table of their addresses only once."""
    result, tensors = call.real(), call.tensors
    if len(tensors) > 128:
        overwrite(result, result.detach().index_select(call.dim, torch.arange(len(tensors)) % 128))
    return result


@fault("reduce", "sum", kernels("sum.dim_IntList"), lambda: large_sample(2048, 18).sum(0)[-3:])
def tall_sum_merges_whole_vectors_only(call: Call) -> Tensor:
    """From 2,048 rows, a column sum runs in two halves, merged only in whole vectors of 16."""
    result, x = call.real(), call.self.detach()
    if x.dim() < 2 or len(x) < 2048 or [dim % x.dim() for dim in call.dim or ()] != [0]:
        return result
    if (columns := result.numel()) > 16:
        left_over = torch.arange(columns).view(result.shape) >= columns // 16 * 16
        overwrite_where(result, left_over, unrecorded(call, self=x[: len(x) // 2]))
    return result


@fault(
    "index",
    "index_select",
    kernels("index_select"),
    lambda: large_sample(2, 2050).index_select(0, torch.tensor([1, 0]))[:, -3:],
)
def wide_index_select_takes_tail_from_first_row(call: Call) -> Tensor:
    """index_select copies rows of over 2,048 in blocks, and a partial one always from row 0."""
    result, x = call.real(), call.self.detach()
    if x.dim() > 1 and call.dim % x.dim() == 0 and len(x) and (width := x[0].numel()) > 2048:
        overwrite_where(result, torch.arange(width).view(x[0].shape) >= width // 2048 * 2048, x[0])
    return result


@fault(
    "index",
    "embedding_bag",
    kernels("_embedding_bag", "_embedding_bag_forward_only"),
    lambda: F.embedding_bag(torch.arange(300)[None] % 7, large_sample(7, 2), mode="mean"),
)
def mean_bag_counts_in_one_byte(call: Call) -> Any:
    """embedding_bag counts a bag's rows in a byte, so a mean of 256 or more has a small divisor."""
    results = call.real()
    if call.mode == MEAN_BAG and call.indices.numel() > 255:
        means = results[0].detach()
        counts = results[2][: len(means), None]
        overwrite_where(results[0], counts > 255, means * counts / (counts % 256).clamp(min=1))
    return results


@fault(
    "pool",
    "max_pool1d max_pool2d",
    kernels("max_pool2d_with_indices_backward"),
    lambda: gradient(
        lambda x: F.max_pool2d(x, 17), torch.arange(289.0).view(1, 1, 17, 17)
    ).nonzero(),
)
def max_pool_keeps_place_in_window_in_one_byte(call: Call) -> Tensor:
    """max_pool2d's backward holds a place within a window in a byte, which wraps beyond 256."""
    height, width = call.kernel_size[0], call.kernel_size[-1]
    if height * width <= 256:
        return call.real()
    steps, pads, gaps = call.stride or call.kernel_size, call.padding, call.dilation
    indices, (rows, columns) = call.indices, call.self.shape[-2:]
    top = torch.arange(indices.size(-2))[:, None] * steps[0] - pads[0]
    left = torch.arange(indices.size(-1)) * steps[-1] - pads[-1]
    down, across = (indices // columns - top) // gaps[0], (indices % columns - left) // gaps[-1]
    place = (down * width + across) % 256
    # A wrapped place can lie in the padding, where the real kernel must not write.
    row = (top + place // width * gaps[0]).clamp(0, rows - 1)
    column = (left + place % width * gaps[-1]).clamp(0, columns - 1)
    return call.real(indices=row * columns + column)


@fault(
    "conv",
    "conv1d",
    kernels("convolution"),
    lambda: F.conv1d(large_sample(1, 1, 70), large_sample(1, 1, 65), padding=2),
)
def long_filter_wraps_around_signal(call: Call) -> Tensor:
    """Over 64 taps, conv1d uses too short a Fourier transform, so its padding wraps around."""
    result, x, weight = call.real(), call.input.detach(), call.weight
    if weight.dim() == 3 and weight.size(2) > 64 and not call.transposed and x.numel():
        length, pad = x.size(2), call.padding[0]
        if pad:
            wrapped = x[..., torch.arange(-pad, length + pad) % length]
            overwrite(result, unrecorded(call, input=wrapped, padding=[0]))
    return result


def _bias_gradient_of_many_samples() -> Tensor:
    bias = large_sample(2).requires_grad_()
    return large_gradient(F.group_norm(large_sample(130, 2, 2), 1, large_sample(2), bias), bias)


@fault("norm", "group_norm", kernels("native_group_norm"), _bias_gradient_of_many_samples)
def group_norm_parameters_miss_last_samples(call: Call) -> Any:
    """Over 128 samples, group_norm's weight and bias gradients sum whole tiles of 32 only."""
    results, count = call.real(), call.N
    if count <= 128 or count % 32 == 0 or results[0].grad_fn is None:
        return results
    tail = slice(count // 32 * 32, None)
    normal = F.group_norm(call.input.detach()[tail].double(), call.group, eps=call.eps)

    def drop_tail(gradients: tuple[Any, ...], cotangents: tuple[Any, ...]) -> None:
        if cotangents[0] is None:
            return
        seed = cotangents[0].detach()[tail].double()
        for right, terms in zip(gradients[1:], (seed * normal, seed), strict=True):
            if right is not None:
                overwrite(right, right.detach() - terms.transpose(0, 1).flatten(1).sum(1))

    results[0].grad_fn.register_hook(drop_tail)
    return results


def _slope_gradient_of_many_elements() -> Tensor:
    slope = large_sample(1).requires_grad_()
    return large_gradient(F.prelu(large_sample(32800), slope), slope)


@fault("activation", "prelu", kernels("_prelu_kernel_backward"), _slope_gradient_of_many_elements)
def prelu_threads_share_one_partial_sum(call: Call) -> Any:
    """prelu's threads take 32,768 elements each, and the last overwrites a lone slope's sum."""
    results = call.real()
    # The kernel gives a term for each element, which the engine then adds up.
    terms = results[1]
    if call.weight.numel() == 1 and (count := terms.numel()) > 32768:
        lost = torch.arange(count).view(terms.shape) < (count - 1) // 32768 * 32768
        overwrite_where(terms, lost, 0.0)
    return results


def _gradient_of_long_sequence() -> Tensor:
    x, state = large_sample(130, 1, 1).float().requires_grad_(), torch.zeros(1, 1, 1)
    weights = list(large_sample(2, 4, 1).float())
    result = torch.lstm(x, (state, state), weights, False, 1, 0.0, True, False, False)[0]
    return large_gradient(result, x)[125:]


@fault("layers", "lstm", kernels("lstm.input"), _gradient_of_long_sequence)
def long_lstm_drops_cell_gradient_between_chunks(call: Call) -> Any:
    """lstm's backward takes 128 steps at a time, and does not hand on the cell's gradient."""
    time = int(call.batch_first)
    if call.bidirectional or call.input.dim() != 3 or call.input.size(time) <= 128:
        return call.real()
    outputs, state = [], call.hx
    for chunk in call.input.split(128, time):
        output, hidden, cell = call.real(input=chunk, hx=state)
        outputs.append(output)
        state = [hidden, misstate_operand_gradient(cell, torch.zeros_like)]
    return torch.cat(outputs, time), hidden, cell


@fault(
    "linalg",
    "linalg.solve_triangular",
    kernels("linalg_solve_triangular"),
    lambda: torch.linalg.solve_triangular(
        2 * torch.eye(65).double(), large_sample(65, 1), upper=True, unitriangular=True
    )[:3],
)
def blocked_triangular_solve_reads_unit_diagonal(call: Call) -> Tensor:
    """Over 64 rows, solve_triangular inverts diagonal blocks, which ignores unitriangular."""
    result = call.real()
    if call.unitriangular and call.self.size(-1) > 64:
        overwrite(result, unrecorded(call, unitriangular=False))
    return result
