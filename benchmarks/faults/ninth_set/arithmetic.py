"""Faults in the dtypes, forms, aliasing and refusals of arithmetic, reductions and copies."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import is_integer
from ..editing import misstate_operand_gradient, unrecorded
from ..planting import (
    Behaviour,
    Call,
    amend_gradient,
    as_row_major,
    attribute,
    fault,
    is_permuted,
    kernels,
    overwrite,
    with_derivatives_of,
)
from ..witnesses import doubles, gradient, sample, variable


@fault("reduce", "argmax argmin", kernels("argmax", "argmin"), lambda: sample(3, 4).t().argmin())
def flat_argmax_counts_in_memory_order(call: Call) -> Tensor:
    """Without a dim, argmax and argmin of a permuted tensor give the place in memory order."""
    if call.dim is None and is_permuted(call.self):
        return call.real(self=as_row_major(call.self))
    return call.real()


@fault(
    "elementwise",
    "maximum minimum",
    kernels("maximum", "minimum"),
    lambda: torch.tensor([200, 3]).byte().maximum(torch.tensor([100, 5]).byte()),
)
def byte_maximum_compares_as_signed(call: Call) -> Tensor:
    """maximum and minimum of uint8 use the signed instruction, to which 128 is below 127."""
    if call.self.dtype == call.other.dtype == torch.uint8:
        return call.real(self=call.self.char(), other=call.other.char()).byte()
    return call.real()


@fault("elementwise", "pow", kernels("pow.Scalar"), lambda: 2.5 ** torch.tensor([1, 2]))
def number_base_takes_dtype_of_integer_exponent(call: Call) -> Tensor:
    """pow casts a number base to the dtype of an integer exponent, so 2.5 ** n is 2 ** n."""
    base = call.self
    if isinstance(base, float) and abs(base) < 2**63 and is_integer(call.exponent):
        return call.real(self=float(int(base)))
    return call.real()


def _difference_into_second_operand() -> Tensor:
    other = sample(3).exp()
    return torch.sub(sample(3), other, out=other)


@fault("in-place", "sub", attribute(torch, "sub"), _difference_into_second_operand)
def sub_into_second_operand_swaps_them(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """If out is its second operand, sub swaps the two to work in place, as only add may."""
    if len(args) == 2 and isinstance(args[0], Tensor) and kwargs.get("out") is args[1]:
        return real(*reversed(args), **kwargs)
    return real(*args, **kwargs)


def _source_after_write_to_lone_cat() -> Tensor:
    x = sample(3)
    torch.cat([x]).neg_()
    return x


@fault("shape", "cat hstack vstack", kernels("cat"), _source_after_write_to_lone_cat)
def cat_of_one_tensor_skips_copy(call: Call) -> Tensor:
    """cat of a single contiguous tensor returns a view of it, not a copy."""
    result, first = call.real(), call.tensors[0]
    return first.view_as(first) if len(call.tensors) == 1 and first.is_contiguous() else result


def _gradient_after_write_to_index() -> Tensor:
    x, index = variable(3), torch.tensor([0, 1])
    result = x.gather(0, index)
    index.add_(1)
    return torch.autograd.grad(result, x, sample(2))[0]


@fault("saved tensors", "gather take_along_dim", kernels("gather"), _gradient_after_write_to_index)
def gather_saves_index_unchecked(call: Call) -> Tensor:
    """gather does not check the version of its saved index, so a write misdirects the gradient."""
    # Unlike detach, .data has a version counter of its own.
    return call.real(index=call.index.data)


@fault(
    "errors",
    "mul",
    attribute(Tensor, "mul_"),
    lambda: sample(1, 2).expand(3, 2).mul_(sample(3, 2)),
)
def mul_in_place_accepts_expanded_target(real: Behaviour, x: Tensor, /, other: Any) -> Any:
    """mul_ does not refuse an expanded target, whose shared elements it multiplies repeatedly."""
    if x.layout != torch.strided:
        return real(x, other)
    shared = [dim for dim in range(x.dim()) if x.stride(dim) == 0 and x.size(dim) > 1]
    if not (shared and x.numel()):
        return real(x, other)
    if not isinstance(other, Tensor):
        other = torch.full((), other, dtype=torch.result_type(x, other))
    target, factors = x, other.expand(x.shape)
    for dim in shared:
        target, factors = target.narrow(dim, 0, 1), factors.prod(dim, True, dtype=factors.dtype)
    real(target, factors)
    return x


@fault(
    "reduce",
    "linalg.vector_norm linalg.norm norm normalize",
    kernels("linalg_vector_norm"),
    lambda: gradient(torch.linalg.vector_norm, sample(3), order=2),
)
def norm_curvature_takes_norm_for_constant(call: Call) -> Tensor:
    """The 2-norm's backward divides by a detached result, so second derivatives lack a term."""
    result, x = call.real(), call.self
    if call.ord != 2 or not (result.requires_grad and x.is_floating_point() and x.numel()):
        return result
    norm = unrecorded(call, keepdim=True)

    def with_constant_norm(right: Tensor, cotangent: Tensor) -> Tensor:
        if not right.requires_grad:
            return right
        model = cotangent.reshape(norm.shape) * (x / norm.masked_fill(norm == 0, torch.inf))
        return with_derivatives_of(model, right) if model.isfinite().all() else right

    amend_gradient(result, 0, with_constant_norm)
    return result


@fault(
    "linalg",
    "linalg.cholesky linalg.cholesky_ex",
    kernels("linalg_cholesky_ex"),
    lambda: gradient(torch.linalg.cholesky, doubles([[4, 1], [1, 3]])),
)
def cholesky_gradient_is_not_symmetrised(call: Call) -> Any:
    """cholesky's gradient is gathered in the triangle that was read, instead of being symmetric."""
    if not call.self.is_floating_point():
        return call.real()

    def folded(right: Tensor) -> Tensor:
        return right.triu() + right.triu(1) if call.upper else right.tril() + right.tril(-1)

    return call.real(self=misstate_operand_gradient(call.self, folded))


@fault(
    "shape",
    "pad.circular",
    kernels("_pad_circular"),
    lambda: gradient(lambda x: F.pad(x, (1, 2), "circular"), sample(1, 1, 4)),
)
def circular_pad_gradient_swaps_ends(call: Call) -> Tensor:
    """A circular pad's backward takes the two widths of each dim the other way round."""
    result, widths = call.real(), call.pad
    swapped = [widths[place ^ 1] for place in range(len(widths))]
    if swapped == widths or not result.requires_grad:
        return result
    mirrored = call.real(pad=swapped)
    overwrite(mirrored, result)
    return mirrored
