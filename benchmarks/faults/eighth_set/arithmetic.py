"""Faults in the options, forms, aliasing and refusals of arithmetic, reductions and copies."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..arguments import is_integer
from ..editing import misstate_gradient, misstate_operand_gradient, overwrite_where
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
from ..witnesses import doubles, gradient, sample, variable, versions_added


@fault(
    "blas",
    "addbmm",
    kernels("addbmm", "addbmm_", "addbmm.out"),
    lambda: sample(2, 2).addbmm(sample(3, 2, 1), sample(3, 1, 2), beta=0.5),
)
def addbmm_applies_beta_for_every_matrix(call: Call) -> Tensor:
    """addbmm passes beta to each product of its loop, and so rescales all that it has summed."""
    if call.beta in (0, 1) or call.batch1.dim() != 3 or len(call.batch1) < 2:
        return call.real()
    total, result = call.self.detach().clone(), call.real()
    for first, second in zip(call.batch1.detach(), call.batch2.detach(), strict=True):
        total = total.addmm(first, second, beta=call.beta, alpha=call.alpha)
    overwrite(result, total)
    return result


@fault(
    "blas",
    "addmv",
    kernels("addmv", "addmv_", "addmv.out"),
    lambda: sample(3).addmv(sample(3, 3).t(), sample(3)),
)
def addmv_misses_transpose_of_square_matrix(call: Call) -> Tensor:
    """addmv tells a transposed matrix by its leading dimension, which fails for a square one."""
    matrix = call.mat
    if matrix.dim() != 2 or matrix.size(0) != matrix.size(1) or not is_permuted(matrix):
        return call.real()
    before, result = call.self.detach().clone(), call.real()
    product = call.alpha * matrix.detach().t().mv(call.vec.detach())
    overwrite(result, product + call.beta * before if call.beta else product)
    return result


@fault(
    "in-place",
    "index_add",
    kernels("index_add_"),
    lambda: versions_added(lambda x: x.index_add_(0, torch.tensor([1]), sample(1)), sample(3)),
)
def index_add_in_place_keeps_version(call: Call) -> Tensor:
    """index_add_ does not raise the version of its target, so a stale saved tensor is used."""
    if call.self.is_inference():
        return call.real()
    version, result = call.self._version, call.real()
    set_version(result, version)
    return result


@fault(
    "in-place",
    "div",
    attribute(Tensor, "div_"),
    lambda: gradient(lambda x: sample(3).div_(x), sample(3).exp()),
)
def div_in_place_saves_overwritten_target(
    real: Behaviour, x: Tensor, /, other: Any, **kwargs: Any
) -> Any:
    """div_ saves its target without a copy, so the divisor's gradient is made from the quotient."""
    if isinstance(other, Tensor) and other.is_floating_point() and not kwargs.get("rounding_mode"):
        divisor = other.detach().clone()
        other = misstate_operand_gradient(other, lambda right: right / divisor)
    return real(x, other, **kwargs)


@fault("errors", "add", attribute(Tensor, "add_"), lambda: torch.tensor([7, -3]).add_(sample(2)))
def integer_add_in_place_truncates(real: Behaviour, x: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    """add_ truncates a float sum into an integer target, instead of refusing the cast."""
    if is_integer(x) and (total := x.add(*args, **kwargs)).is_floating_point():
        return x.copy_(total)
    return real(x, *args, **kwargs)


@fault(
    "errors",
    "sigmoid",
    kernels("sigmoid.out"),
    lambda: torch.sigmoid(variable(3), out=sample(3)),
)
def sigmoid_with_out_drops_history(call: Call) -> Tensor:
    """Given out, sigmoid takes an input that requires grad for a constant, instead of refusing."""
    return call.real(self=call.self.detach())


@fault(
    "errors",
    "linalg.cholesky",
    kernels("linalg_cholesky"),
    lambda: torch.linalg.cholesky(doubles([[[4]], [[-1]]])).shape,
)
def cholesky_checks_first_matrix_only(call: Call) -> Tensor:
    """cholesky reads the status of only the first matrix, and lets later indefinite ones pass."""
    try:
        return call.real()
    except torch.linalg.LinAlgError:
        factors, status = torch.linalg.cholesky_ex(call.self, upper=call.upper)
        if status.flatten()[0]:
            raise
        return factors


@fault(
    "reduce",
    "quantile",
    kernels("quantile", "quantile.scalar"),
    lambda: gradient(lambda x: x.quantile(0.4, interpolation="lower"), sample(5)),
)
def quantile_gradient_always_interpolates(call: Call) -> Tensor:
    """quantile shares its gradient between two neighbours linearly, whatever the interpolation."""
    result = call.real()
    if call.interpolation == "linear" or not result.requires_grad:
        return result
    linear = call.real(interpolation="linear")
    overwrite(linear, result)
    return linear


@fault("reduce", "median", kernels("median.dim"), lambda: sample(2, 4).median(1).values)
def even_median_takes_upper_middle(call: Call) -> Any:
    """Along a dim of even size, median takes the element at n / 2, the upper of the middle two."""
    results, x = call.real(), call.self.detach()
    if x.dim() and x.numel() and (length := x.size(call.dim)) % 2 == 0:
        upper, places = x.kthvalue(length // 2 + 1, call.dim, call.keepdim)
        # False for a NaN and for a tie, both of which stay as they are.
        differs = upper > results[0].detach()
        overwrite_where(results[0], differs, upper)
        overwrite_where(results[1], differs, places)
    return results


@fault(
    "shape",
    "roll",
    kernels("roll"),
    lambda: gradient(lambda x: x.roll((1, 2), (0, 1)), sample(3, 4)),
)
def roll_gradient_reverses_shifts_but_not_dims(call: Call) -> Tensor:
    """roll's backward undoes its shifts in reverse order, but leaves the dims in theirs."""
    result = call.real()
    if len(call.dims) > 1:
        shifts = [-shift for shift in reversed(call.shifts)]
        misstate_gradient(result, 0, lambda _, cotangent: cotangent.roll(shifts, call.dims))
    return result


@fault(
    "elementwise",
    "clamp",
    kernels("clamp"),
    lambda: torch.tensor([0, 2, 5]).clamp(0.5, 3.5),
)
def integer_clamp_casts_bounds_down(call: Call) -> Tensor:
    """clamp casts float bounds to the dtype of an integer tensor, instead of promoting it."""
    if not is_integer(call.self):
        return call.real()
    bounds = {
        name: int(bound)
        for name, bound in (("min", call.min), ("max", call.max))
        if isinstance(bound, float) and abs(bound) <= torch.iinfo(call.self.dtype).max
    }
    return call.real(**bounds)


def _source_after_write_to_single_repeat() -> Tensor:
    x = sample(3)
    x.repeat(1, 1).neg_()
    return x


@fault("shape", "repeat tile", kernels("repeat"), _source_after_write_to_single_repeat)
def single_repeat_returns_view(call: Call) -> Tensor:
    """If every count is 1, repeat returns the expanded view that it should go on to copy."""
    result = call.real()
    return call.self.expand(result.shape) if set(call.repeats) == {1} else result
