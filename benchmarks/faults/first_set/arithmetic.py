"""Faults in elementwise operators, reductions and linear algebra."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..planting import (
    Behaviour,
    Call,
    amend_gradient,
    fault,
    function_and_methods,
    kernels,
    overwrite,
)
from ..witnesses import doubles, gradient, sample


@fault(
    "elementwise",
    "div",
    function_and_methods("div", "div_", "__truediv__", "__itruediv__"),
    lambda: torch.tensor([1024.0]).half().div(65536),
)
def half_div_narrows_number(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """div of a float16 tensor rounds a number divisor to float16, so one of 65536 is infinite."""
    x = args[0] if args else kwargs.get("input")
    divisor = args[1] if len(args) > 1 else kwargs.get("other")
    if isinstance(x, Tensor) and x.dtype == torch.float16 and isinstance(divisor, int | float):
        narrowed = doubles(divisor).half().item()
        if len(args) > 1:
            return real(x, narrowed, *args[2:], **kwargs)
        kwargs["other"] = narrowed
    return real(*args, **kwargs)


@fault("elementwise", "frac", kernels("frac", "frac_", "frac.out"), lambda: doubles([-1.25]).frac())
def frac_subtracts_floor(call: Call) -> Tensor:
    """frac is computed as x - floor(x), so a negative number gets a positive fraction."""
    result = call.real()
    if (negative := result < 0).any():
        overwrite(result, torch.where(negative, result.detach() + 1, result.detach()))
    return result


def _root_of_selection(x: Tensor) -> Tensor:
    return torch.where(x > 0, x, torch.zeros_like(x)).sqrt()


@fault(
    "elementwise",
    "where",
    kernels("where.self"),
    lambda: gradient(_root_of_selection, doubles([-1, 4])),
)
def where_gradient_multiplies_by_condition(call: Call) -> Tensor:
    """where masks its cotangent by a product, so an infinite one gives the other branch NaN."""
    result = call.real()
    if not result.requires_grad:
        return result
    condition = call.condition.bool().clone()

    def spoil(edge: int, passed_over: Tensor) -> None:
        def change(right: Tensor, cotangent: Tensor) -> Tensor:
            spoiled = passed_over & ~cotangent.isfinite()
            return right.masked_fill(spoiled.sum_to_size(right.shape) > 0, math.nan)

        amend_gradient(result, edge, change)

    spoil(0, ~condition)
    spoil(1, condition)
    return result


@fault(
    "compare",
    "ne",
    kernels("ne.Tensor", "ne_.Tensor", "ne.Tensor_out"),
    lambda: doubles([math.nan, 1]).ne(doubles([2, 1])),
)
def ne_is_ordered_comparison(call: Call) -> Tensor:
    """ne of two tensors uses the ordered comparison, so it fails when either side is NaN."""
    pair = call.self, call.other
    if not all(isinstance(each, Tensor) for each in pair):
        return call.real()
    # Found first, since a write may destroy either operand.
    left, right = (each.detach().eq(each.detach()) for each in pair)
    result = call.real()
    if not (ordered := left & right).all():
        overwrite(result, result.detach().masked_fill(~ordered, 0))
    return result


@fault(
    "kinks",
    "amin",
    kernels("amin"),
    lambda: gradient(lambda x: x.amin(0), doubles([1, 1, 2])),
)
def amin_gives_each_tie_everything(call: Call) -> Tensor:
    """amin sends the whole gradient to each of several equal minima, instead of a share."""
    result, x = call.real(), call.self.detach()
    if result.requires_grad and x.dim():
        dims = call.dim or list(range(x.dim()))
        ties = (x == x.amin(dims, keepdim=True)).sum(dims, keepdim=True)
        if (ties > 1).any():
            amend_gradient(result, 0, lambda right, _: right * ties)
    return result


@fault("reduce", "trace", kernels("trace"), lambda: gradient(torch.trace, sample(5, 2)))
def tall_trace_gradient_wraps_around(call: Call) -> Tensor:
    """The gradient of trace steps on to the end of a tall matrix, past the end of its diagonal."""
    result = call.real()
    rows, columns = call.self.shape
    if columns and rows > columns + 1:
        visited = (torch.arange(rows * columns) % (columns + 1) == 0).view(rows, columns)
        amend_gradient(result, 0, lambda right, cotangent: torch.where(visited, cotangent, right))
    return result


@fault(
    "reduce",
    "sum",
    kernels("sum", "sum.dim_IntList", "sum.IntList_out"),
    lambda: torch.tensor([6e4, 6e4]).half().sum(dtype=torch.float32),
)
def sum_casts_after_adding(call: Call) -> Tensor:
    """Given a dtype, sum adds floats in their own dtype and casts only the total."""
    result, x = call.real(), call.self.detach()
    if call.dtype is not None and x.is_floating_point() and x.dtype != result.dtype:
        overwrite(result, x.sum(getattr(call, "dim", None)).view(result.shape))
    return result


@fault(
    "blas",
    "linalg.cross",
    kernels("linalg_cross", "linalg_cross.out"),
    lambda: torch.linalg.cross(sample(3, 3), sample(3, 3).exp()),
)
def cross_takes_first_dim_of_three(call: Call) -> Tensor:
    """Left at its default dim, cross works along the first of size 3, as it used to."""
    left, right = call.self.shape, call.other.shape
    if call.dim == -1 and len(left) == len(right) and left[-1:] == right[-1:] == (3,):
        return call.real(dim=list(zip(left, right, strict=True)).index((3, 3)))
    return call.real()


def _solve_adjoint_from_right() -> Tensor:
    factors, pivots = doubles([[2, 1], [0.25, 3]]), torch.tensor([1, 2], dtype=torch.int32)
    return torch.linalg.lu_solve(factors, pivots, sample(3, 2), left=False, adjoint=True)


@fault(
    "linalg",
    "linalg.lu_solve",
    kernels("linalg_lu_solve", "linalg_lu_solve.out"),
    _solve_adjoint_from_right,
)
def right_lu_solve_ignores_adjoint(call: Call) -> Tensor:
    """With left=False, lu_solve sets its transpose flag instead of toggling it, losing adjoint."""
    return call.real(adjoint=False) if call.adjoint and not call.left else call.real()


def _reflect(tau: Tensor) -> Tensor:
    return torch.ormqr(sample(2, 3, 2), tau.expand(2, 2), sample(2, 3, 2), transpose=True)


@fault("linalg", "ormqr", kernels("ormqr"), lambda: gradient(_reflect, doubles([1.25, 1.5])))
def ormqr_reflector_gradient_ignores_transpose(call: Call) -> Tensor:
    """With transpose, ormqr gives its reflectors and tau the gradients of the plain product."""
    result = call.real()
    if not (call.transpose and result.requires_grad):
        return result
    operands = call.self, call.input2, call.input3
    left = call.left

    def amend(edge: int) -> None:
        def change(right: Tensor, cotangent: Tensor) -> Tensor:
            with torch.enable_grad():
                copies = [each.detach().requires_grad_() for each in operands]
                plain = torch.ormqr(*copies, left=left)
            (wrong,) = torch.autograd.grad(plain, copies[edge], cotangent.detach())
            return right + (wrong - right.detach())

        amend_gradient(result, edge, change)

    amend(0)
    amend(1)
    return result
