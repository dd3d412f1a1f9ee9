"""Faults in view and shape operators, and in the rules that views obey."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .planting import (
    Behaviour,
    Call,
    amend_gradient,
    attribute,
    fault,
    kernels,
    overwrite,
)
from .witnesses import gradient, sample, variable, versions_added


@fault(
    "view", "unfold", kernels("unfold"), lambda: gradient(lambda x: x.unfold(0, 3, 2), sample(7))
)
def unfold_gradient_overwrites_overlap(call: Call) -> Tensor:
    """Where unfold's windows overlap and the step is above 1, only the last one sends gradient."""
    result = call.real()
    if call.self.dim() and 1 < call.step < call.size:
        dim, size, step = call.dimension % call.self.dim(), call.size, call.step
        shape = call.self.shape
        overwritten = torch.zeros(result.shape, dtype=torch.bool)
        overwritten.movedim(dim, 0)[:-1, ..., step:] = True
        amend_gradient(
            result,
            0,
            lambda _, grad: torch.ops.aten.unfold_backward(
                grad.masked_fill(overwritten, 0), shape, dim, size, step
            ),
        )
    return result


@fault(
    "view",
    "diagonal",
    kernels("diagonal"),
    lambda: gradient(lambda x: x.diagonal(1, 1, 0), sample(3, 3)),
)
def diagonal_gradient_ignores_dim_order(call: Call) -> Tensor:
    """With dim1 after dim2, of equal sizes, diagonal's gradient lands on the mirrored diagonal."""
    result, shape = call.real(), call.self.shape
    first, second = call.dim1 % len(shape), call.dim2 % len(shape)
    if call.offset and first > second and shape[first] == shape[second]:
        amend_gradient(result, 0, lambda right, _: right.transpose(first, second))
    return result


def _write_through_reshape() -> Tensor:
    base = sample(4, 3)
    base[:, :2].reshape(2, 2, 2).neg_()
    return base


@fault("view", "reshape", kernels("reshape"), _write_through_reshape)
def reshape_copies_whenever_strided(call: Call) -> Tensor:
    """reshape of a non-contiguous tensor to a new shape copies even if the strides allow a view."""
    result, x = call.real(), call.self
    if not x.is_contiguous() and result.shape != x.shape and torch._C._is_alias_of(result, x):
        return torch.ops.aten._unsafe_view(x.contiguous(), result.shape)
    return result


@fault("shape", "triu", kernels("triu"), lambda: torch.full((2, 2), -math.inf).triu(1))
def triu_multiplies_by_mask(call: Call) -> Tensor:
    """triu multiplies by a mask, so an infinity or NaN in the dropped triangle leaves NaN."""
    result, x = call.real(), call.self.detach()
    if (spoiled := (~x.isfinite()).tril(call.diagonal - 1)).any():
        overwrite(result, result.detach().masked_fill(spoiled, math.nan))
    return result


def _write_to_flip() -> Tensor:
    original = sample(1, 3)
    original.flip(0).neg_()
    return original


@fault("shape", "flip", kernels("flip"), _write_to_flip)
def flip_of_unit_dims_aliases(call: Call) -> Tensor:
    """flip shares its input's memory when every flipped dimension has size 1."""
    result, x = call.real(), call.self
    if x.dim() and call.dims and all(x.size(dim) == 1 for dim in call.dims):
        result.data = x.data
    return result


@fault(
    "shape",
    "slice_scatter",
    kernels("slice_scatter"),
    lambda: gradient(lambda x: x.slice_scatter(sample(3), 0, 0, 5, 2), sample(6)),
)
def slice_scatter_gradient_ignores_step(call: Call) -> Tensor:
    """With a step, slice_scatter also zeroes self's gradient between the replaced elements."""
    result = call.real()
    if call.step > 1:
        span = torch.zeros(result.shape, dtype=torch.bool)
        span.movedim(call.dim, 0)[call.start : call.end] = True
        amend_gradient(result, 0, lambda right, _: right.masked_fill(span, 0))
    return result


@fault(
    "view rules",
    "detach",
    attribute(Tensor, "detach"),
    lambda: versions_added(lambda base: base[1:].detach().neg_(), sample(3)),
)
def detached_view_has_own_version(real: Behaviour, /, *args: Any, **kwargs: Any) -> Tensor:
    """detach of a view gets a version counter of its own, so writes through it go unnoticed."""
    result = real(*args, **kwargs)
    return result.data if args[0]._is_view() else result


@fault(
    "view rules", "unbind", kernels("unbind.int"), lambda: variable(2, 2).clone().unbind()[1].neg_()
)
def unbind_outputs_are_writable(call: Call) -> Any:
    """The outputs of unbind can take part in a recorded write, which should be refused."""
    views, autograd = call.real(), torch._C._autograd
    for view in views:
        if view._is_view() and autograd._get_creation_meta(view).name == "MULTI_OUTPUT_NODE":
            autograd._set_creation_meta(view, autograd.CreationMeta.DEFAULT)
    return views


def _rectify_tail(x: Tensor) -> Tensor:
    base = x.clone()
    base[2:].relu_()
    return base


@fault("view rules", "relu", kernels("relu_"), lambda: gradient(_rectify_tail, sample(4)))
def relu_through_view_blocks_rest_of_base(call: Call) -> Tensor:
    """After relu_ on a view, the elements of the base outside the view pass on no gradient."""
    view = call.real()
    base = view._base
    if base is not None and base.requires_grad and view.dtype == base.dtype:
        cells = torch.ones(base.untyped_storage().nbytes() // base.itemsize, dtype=torch.bool)
        cells.as_strided(view.shape, view.stride(), view.storage_offset()).fill_(False)
        outside = cells.as_strided(base.shape, base.stride(), base.storage_offset())
        amend_gradient(base, 0, lambda right, _: right.masked_fill(outside, 0))
    return view
