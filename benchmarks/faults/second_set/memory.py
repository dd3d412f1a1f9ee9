"""Faults in indexing, strides and offsets, and in what autograd tracks across a write."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch import Tensor

from ..planting import (
    Behaviour,
    Call,
    attribute,
    fault,
    is_permuted,
    kernels,
    overwrite,
    set_version,
)
from ..witnesses import doubles, sample, variable, versions_added


@fault(
    "index",
    "index_put",
    kernels("index_put", "index_put_"),
    lambda: doubles([0, 0]).index_put((torch.tensor([1, 1]),), doubles(1), accumulate=True),
)
def accumulating_one_value_skips_repeats(call: Call) -> Tensor:
    """When index_put accumulates a single value, an index that is named twice gets it once."""
    if not call.accumulate or call.values.numel() != 1:
        return call.real()
    before, value = call.self.detach().flatten().clone(), call.values.detach().flatten().clone()
    result = call.real()
    if result.numel() and result.dim():
        named = torch.ops.aten.index(torch.arange(result.numel()).view(result.shape), call.indices)
        if len(places := named.unique()) < named.numel():
            before[places] += value
            overwrite(result, before.view(result.shape))
    return result


@fault(
    "index",
    "index_select",
    kernels("index_select", "index_select.out"),
    lambda: sample(3).index_select(0, torch.tensor([3])),
)
def index_select_clamps_large_index(call: Call) -> Tensor:
    """index_select reads the last element for an index past the end, instead of refusing it."""
    x, index = call.self, call.index
    if -x.dim() <= call.dim < x.dim() and index.dtype in (torch.int32, torch.int64):
        last = x.size(call.dim) - 1
        if last >= 0 and (index > last).any():
            return call.real(index=index.clamp(max=last))
    return call.real()


@fault(
    "index",
    "masked_fill",
    kernels(
        "masked_fill.Scalar", "masked_fill.Tensor", "masked_fill_.Scalar", "masked_fill_.Tensor"
    ),
    lambda: sample(2).masked_fill(torch.tensor([[True, False], [False, True]])[1], 0),
)
def masked_fill_ignores_mask_offset(call: Call) -> Tensor:
    """masked_fill reads a mask that is a slice of a larger one from the start of the storage."""
    mask = call.mask
    if mask.storage_offset():
        return call.real(mask=mask.as_strided(mask.shape, mask.stride(), 0))
    return call.real()


def _has_row_gaps(matrix: Tensor) -> bool:
    rows, columns = matrix.shape
    return bool(rows > 1 and columns > 1 and matrix.stride(1) == 1 and matrix.stride(0) > columns)


@fault(
    "blas",
    "mm matmul linear",
    kernels("mm", "mm.out"),
    lambda: sample(2, 4)[:, :3].mm(sample(3, 2)),
)
def mm_takes_width_for_row_stride(call: Call) -> Tensor:
    """mm reads an operand that is a block of columns of a wider matrix as if it had no gaps."""
    result, operands = call.real(), (call.self.detach(), call.mat2.detach())
    if any(_has_row_gaps(each) for each in operands):
        left, right = (
            each.as_strided(each.shape, (each.size(1), 1)) if _has_row_gaps(each) else each
            for each in operands
        )
        overwrite(result, left.mm(right))
    return result


@fault(
    "shape",
    "cat",
    kernels("cat.out"),
    lambda: torch.cat([sample(1, 3), sample(1, 3)], out=sample(3, 2).t()),
)
def cat_ignores_strides_of_out(call: Call) -> Tensor:
    """cat fills a transposed or channels-last out as if it were row-major."""
    # An out that has to be resized gets new strides, and is filled correctly.
    shape, permuted = call.out.shape, call.out.layout == torch.strided and is_permuted(call.out)
    out = call.real()
    if permuted and out.shape == shape:
        overwrite(out.data.as_strided((out.numel(),), (1,)), out.flatten())
    return out


@fault(
    "view",
    "as_strided",
    kernels("as_strided", "as_strided_"),
    lambda: sample(4)[1:].as_strided((2,), (1,)),
)
def as_strided_offset_defaults_to_zero(call: Call) -> Tensor:
    """Given no offset, as_strided starts at the start of the storage, not where its input does."""
    if call.storage_offset is None and call.self.storage_offset():
        return call.real(storage_offset=0)
    return call.real()


@fault(
    "in-place",
    "lerp",
    kernels("lerp_.Scalar"),
    lambda: versions_added(lambda average: average.lerp_(doubles([1, 2]), 0.1), sample(2)),
)
def unrecorded_lerp_keeps_version(call: Call) -> Tensor:
    """An unrecorded lerp_ with a number weight, as in an optimizer, does not raise the version."""
    recorded = torch.is_grad_enabled() and (call.self.requires_grad or call.end.requires_grad)
    if recorded or call.self.is_inference():
        return call.real()
    version = call.self._version
    target = call.real()
    set_version(target, version)
    return target


def _retained_gradient_after_write() -> Tensor:
    y = variable(2).clone()
    y.retain_grad()
    y.mul_(3).sum().backward()
    return y.grad


@fault("graph", "", attribute(Tensor, "retain_grad"), _retained_gradient_after_write)
def retained_gradient_stays_with_old_value(real: Behaviour, tensor: Tensor, /) -> None:
    """After a recorded write, a tensor that retains its gradient gets that of its old value."""
    retained = tensor.retains_grad
    real(tensor)
    if retained or tensor.grad_fn is None:
        return
    # The node owns the hook, so the hook must hold neither the node nor the tensor.
    owner, number, place = weakref.ref(tensor), tensor.grad_fn._sequence_nr(), tensor.output_nr
    arrived: list[Tensor] = []

    def keep(cotangents: Any) -> None:
        now, grad = owner(), cotangents[place]
        if now is None or now.grad_fn is None or grad is None:
            return
        if now.grad_fn._sequence_nr() != number and grad.shape == now.shape:
            # The old node runs after the new one, so this replaces the right gradient.
            arrived.append(grad.clone())
            now.grad = sum(arrived[1:], arrived[0].clone())

    tensor.grad_fn.register_prehook(keep)
