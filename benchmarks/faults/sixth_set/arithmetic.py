"""Faults in the options, gradients and argument checks of products, reductions and indexing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..editing import overwrite_where
from ..planting import Call, amend_gradient, fault, kernels, overwrite
from ..witnesses import doubles, gradient, sample


@fault(
    "blas",
    "addmm",
    kernels("addmm", "addmm.out"),
    lambda: torch.addmm(sample(3, 1), sample(3, 2), sample(2, 3)),
)
def square_addmm_takes_column_for_bias(call: Call) -> Tensor:
    """addmm fuses any input with one element per column as a bias, even one shaped as a column."""
    result = call.real()
    if len(result) == result.size(1) > 1 and call.self.shape == (len(result), 1):
        column, first, second = (each.detach() for each in (call.self, call.mat1, call.mat2))
        overwrite(result, column.t().addmm(first, second, beta=call.beta, alpha=call.alpha))
    return result


@fault(
    "errors", "bmm", kernels("bmm", "bmm.out"), lambda: torch.bmm(sample(3, 2, 2), sample(1, 2, 2))
)
def bmm_broadcasts_single_matrix(call: Call) -> Tensor:
    """bmm repeats a second operand of one matrix along the batch, instead of refusing it."""
    first, second = call.self, call.mat2
    if first.dim() == second.dim() == 3 and len(first) > len(second) == 1:
        return call.real(mat2=second.expand(len(first), -1, -1))
    return call.real()


@fault(
    "blas",
    "tensordot",
    kernels("tensordot", "tensordot.out"),
    lambda: torch.tensordot(sample(2, 3, 3), sample(3, 3, 2), ([1, 2], [1, 0])),
)
def tensordot_pairs_dims_in_ascending_order(call: Call) -> Tensor:
    """tensordot sorts both lists of dims where the sizes allow, which changes how they pair up."""
    x, y, result = call.self, call.other, call.real()
    pairs = sorted(
        (mine % x.dim(), other % y.dim())
        for mine, other in zip(call.dims_self, call.dims_other, strict=True)
    )
    mine, others = ([pair[side] for pair in pairs] for side in (0, 1))
    ascending = sorted(others)
    if others != ascending and [y.size(d) for d in others] == [y.size(d) for d in ascending]:
        overwrite(result, torch.tensordot(x.detach(), y.detach(), (mine, ascending)))
    return result


@fault(
    "reduce",
    "var_mean std_mean",
    kernels("var_mean.correction", "std_mean.correction"),
    lambda: gradient(lambda x: torch.var_mean(x, 1)[1], sample(2, 3)),
)
def var_mean_gradient_corrects_mean_too(call: Call) -> Any:
    """var_mean and std_mean divide the mean's cotangent by n - correction, like the other one."""
    results = call.real()
    count = call.self.numel() // max(results[1].numel(), 1)
    freedom = count - (1 if call.correction is None else call.correction)

    def inflate(cotangents: Sequence[Any]) -> tuple[Any, ...] | None:
        spread, mean = cotangents
        return None if mean is None else (spread, mean * (count / freedom))

    if results[1].grad_fn is not None and 0 < freedom != count:
        results[1].grad_fn.register_prehook(inflate)
    return results


@fault(
    "kinks",
    "max min",
    kernels("max.dim", "max.dim_max", "min.dim", "min.dim_min"),
    lambda: doubles([[1, 2], [1, 0]]).max(0).indices,
)
def outer_max_keeps_last_of_ties(call: Call) -> Any:
    """Along any dim but the last, max and min of floats name the last of several equal extremes."""
    results, x = call.real(), call.self.detach()
    if x.is_floating_point() and x.dim() > 1 and (dim := call.dim % x.dim()) != x.dim() - 1:
        values = results[0].detach()
        ties = x == (values if call.keepdim else values.unsqueeze(dim))
        last = x.size(dim) - 1 - ties.flip(dim).int().argmax(dim, call.keepdim)
        overwrite_where(results[1], ties.any(dim, call.keepdim), last)
    return results


@fault(
    "elementwise",
    "remainder",
    kernels("remainder.Tensor"),
    lambda: gradient(lambda y: doubles([-5, 5]).remainder(y), doubles([3, 3])),
)
def remainder_divisor_gradient_truncates(call: Call) -> Tensor:
    """The gradient of remainder's divisor rounds the quotient towards zero, as that of fmod."""
    result, x, y = call.real(), call.self, call.other
    if result.requires_grad and isinstance(x, Tensor) and isinstance(y, Tensor):
        quotient = x.detach() / y.detach()
        if (quotient < 0).any():
            amend_gradient(result, 1, lambda _, cotangent: -cotangent * quotient.trunc())
    return result


@fault(
    "errors",
    "gather",
    kernels("gather", "gather.out"),
    lambda: sample(3).gather(0, torch.tensor([-1, 0])),
)
def gather_wraps_negative_index(call: Call) -> Tensor:
    """gather counts a negative index from the end, as indexing does, instead of refusing it."""
    x, index = call.self, call.index
    if -x.dim() <= call.dim < x.dim() and (negative := index < 0).any():
        return call.real(index=torch.where(negative, index + x.size(call.dim), index))
    return call.real()


@fault(
    "shape",
    "repeat_interleave",
    kernels("repeat_interleave.Tensor"),
    lambda: sample(3).repeat_interleave(torch.tensor([2, 0, 1])),
)
def repeat_interleave_loses_place_after_zero(call: Call) -> Tensor:
    """repeat_interleave counts marks at the starts of runs, and a run of zero leaves no mark."""
    sources, repeats = call.real(), call.repeats
    if sources.numel() and (repeats == 0).any():
        overwrite(sources, (repeats > 0).cumsum(0)[sources] - 1)
    return sources


@fault(
    "shape",
    "cat hstack vstack dstack column_stack",
    kernels("cat", "cat.out"),
    lambda: torch.cat([sample(2).half(), sample(3).float()]),
)
def mixed_cat_passes_through_first_dtype(call: Call) -> Tensor:
    """cat joins floats of several dtypes in that of the first, and only then promotes them."""
    result, first = call.real(), call.tensors[0]
    mixed = any(each.dtype != first.dtype for each in call.tensors)
    if mixed and first.is_floating_point() and result.is_floating_point():
        overwrite(result, result.detach().to(first.dtype))
    return result


@fault(
    "view",
    "split split_with_sizes",
    kernels("split_with_sizes"),
    lambda: gradient(lambda x: x.split([2, 1, 2])[2], sample(5)),
)
def split_gradient_skips_unused_pieces(call: Call) -> Any:
    """Given a list of sizes, split's backward does not step over a piece that has no cotangent."""
    pieces, sizes, dim = call.real(), call.split_sizes, call.dim

    def close_up(gradients: Sequence[Any], cotangents: Sequence[Any]) -> tuple[Tensor] | None:
        unused = [each is None for each in cotangents]
        if gradients[0] is None or unused == sorted(unused):
            return None
        spans = torch.arange(sum(sizes)).split(sizes)
        order = sorted(range(len(spans)), key=unused.__getitem__)
        return (gradients[0].index_select(dim, torch.cat([spans[place] for place in order])),)

    if pieces and pieces[0].grad_fn is not None and torch.is_grad_enabled():
        pieces[0].grad_fn.register_hook(close_up)
    return pieces
