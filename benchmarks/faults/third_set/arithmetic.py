"""Faults in elementwise operators, reductions and linear algebra."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..arguments import operands_of
from ..planting import Behaviour, Call, fault, function_and_methods, kernels, overwrite
from ..witnesses import doubles, sample


def _is_integral(operand: Any) -> bool:
    if isinstance(operand, Tensor):
        return not (operand.is_floating_point() or operand.is_complex())
    return isinstance(operand, int)


@fault(
    "elementwise",
    "div",
    function_and_methods("div", "div_"),
    lambda: torch.tensor([-7]).div(2, rounding_mode="floor"),
)
def integer_floor_division_truncates(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """div of integers with rounding_mode="floor" rounds a negative quotient towards zero."""
    if kwargs.get("rounding_mode") == "floor" and all(map(_is_integral, operands_of(args, kwargs))):
        kwargs["rounding_mode"] = "trunc"
    return real(*args, **kwargs)


@fault(
    "elementwise",
    "mul",
    function_and_methods("mul", "__mul__"),
    lambda: (sample(2).float() * doubles(2)).dtype,
)
def mul_by_0d_widens_result(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """mul promotes a 0-d tensor like any other, so a float64 one widens a float32 product."""
    result, (x, y) = real(*args, **kwargs), operands_of(args, kwargs)
    floats = all(isinstance(each, Tensor) and each.is_floating_point() for each in (x, y))
    if floats and kwargs.get("out") is None:
        dtype = torch.promote_types(x.dtype, y.dtype)
        if dtype != result.dtype:
            return real(x.to(dtype), y.to(dtype))
    return result


@fault(
    "elementwise",
    "fmod",
    kernels(
        "fmod.Tensor",
        "fmod.Scalar",
        "fmod_.Tensor",
        "fmod_.Scalar",
        "fmod.Tensor_out",
        "fmod.Scalar_out",
    ),
    lambda: torch.tensor([1e9]).fmod(7),
)
def fmod_subtracts_rounded_product(call: Call) -> Tensor:
    """fmod is computed as x - trunc(x / y) * y, which cancels when the quotient is large."""
    dtype = torch.result_type(call.self, call.other)
    if not dtype.is_floating_point:
        return call.real()
    # Kernels compute the half-precision dtypes in float32.
    working = torch.promote_types(dtype, torch.float32)
    other = call.other if isinstance(call.other, Tensor) else doubles(call.other)
    # Copies, since a write may destroy either operand.
    x, y = (each.detach().to(dtype).to(working, copy=True) for each in (call.self, other))
    result = call.real()
    overwrite(result, torch.where(y.isinf(), result.detach(), x - (x / y).trunc() * y))
    return result


@fault(
    "elementwise",
    "clamp",
    kernels("clamp.Tensor", "clamp_.Tensor", "clamp.Tensor_out"),
    lambda: sample(2).clamp(doubles([2, -1]), doubles([1, 1])),
)
def crossed_tensor_bounds_give_lower(call: Call) -> Tensor:
    """clamp applies a tensor lower bound last, so that one wins where the bounds are crossed."""
    if call.min is None or call.max is None:
        return call.real()
    low, high = call.min.detach().clone(), call.max.detach().clone()
    result = call.real()
    if (crossed := (low > high) & ~result.isnan()).any():
        overwrite(result, torch.where(crossed, low.to(result.dtype), result.detach()))
    return result


def _tangent_by_lerp_weight() -> Any:
    with forward_ad.dual_level():
        weight = forward_ad.make_dual(doubles([0.25, 0.75]), sample(2))
        return forward_ad.unpack_dual(doubles([1, 2]).lerp(doubles([3, 5]), weight)).tangent


@fault("elementwise", "lerp", kernels("lerp.Tensor"), _tangent_by_lerp_weight)
def lerp_tangent_omits_weight(call: Call) -> Tensor:
    """In forward mode, lerp leaves out the term for the tangent of a tensor weight."""
    weight, tangent = forward_ad.unpack_dual(call.weight)
    if tangent is None:
        return call.real()
    return call.real(weight=forward_ad.make_dual(weight, torch.zeros_like(tangent)))


def _addcdiv_into_numerator() -> Tensor:
    numerator = doubles([3, 4])
    return torch.addcdiv(sample(2), numerator, doubles([2, 5]), out=numerator)


@fault("in-place", "addcdiv", kernels("addcdiv.out"), _addcdiv_into_numerator)
def addcdiv_out_clobbers_operand(call: Call) -> Tensor:
    """addcdiv starts by copying its input to out, which spoils an operand that is also out."""
    operands = call.tensor1, call.tensor2
    clobbered = [each.numel() > 0 and each.is_set_to(call.out) for each in operands]
    if not any(clobbered):
        return call.real()
    start, *before = (each.detach().clone() for each in (call.self, *operands))
    out = call.real()
    read = (start.to(out.dtype) if hit else old for hit, old in zip(clobbered, before, strict=True))
    overwrite(out, torch.addcdiv(start, *read, value=call.value))
    return out


@fault(
    "reduce",
    "amax",
    kernels("amax", "amax.out"),
    lambda: doubles([[-math.inf, -math.inf], [1, 2]]).amax(1),
)
def amax_starts_from_lowest_finite(call: Call) -> Tensor:
    """amax starts from the lowest finite number, and returns it for a row of minus infinity."""
    result = call.real()
    if result.is_floating_point() and (unbeaten := result == -math.inf).any():
        overwrite(result, result.detach().masked_fill(unbeaten, torch.finfo(result.dtype).min))
    return result


@fault(
    "reduce", "mean", kernels("mean.dim", "mean.out"), lambda: sample(2, 2, 2, 2, 2).mean((1, 3))
)
def high_rank_mean_merges_separate_dims(call: Call) -> Tensor:
    """Above four dimensions, mean merges the reduced ones as if they were all neighbours."""
    result, x = call.real(), call.self.detach()
    if x.dim() > 4 and x.numel() and call.dim:
        dims = sorted(dim % x.dim() for dim in call.dim)
        if dims[-1] - dims[0] >= len(dims):
            outer, count = math.prod(x.shape[: dims[0]]), math.prod(x.size(dim) for dim in dims)
            merged = x.reshape(outer, count, -1).mean(1, dtype=result.dtype)
            overwrite(result, merged.view(result.shape))
    return result


@fault("reduce", "prod", kernels("prod.dim_int", "prod.int_out"), lambda: sample(2, 0).prod(1))
def prod_along_empty_dim_is_zero(call: Call) -> Tensor:
    """prod along a dim of size 0 takes the early exit of sum, and gives zeros instead of ones."""
    result = call.real()
    if not call.self.numel():
        overwrite(result, torch.zeros_like(result))
    return result


def _matrix_after_lu_factor() -> Tensor:
    matrix = sample(3, 3).t()
    torch.linalg.lu_factor(matrix)
    return matrix


@fault(
    "linalg",
    "linalg.lu_factor",
    kernels("linalg_lu_factor_ex", "linalg_lu_factor_ex.out"),
    _matrix_after_lu_factor,
)
def lu_factor_destroys_column_major_input(call: Call) -> Any:
    """lu_factor skips the copy of an input that is already column-major, and so overwrites it."""
    outputs, matrix = call.real(), call.A
    if matrix.mT.is_contiguous() and not matrix.is_contiguous():
        overwrite(matrix, outputs[0])
    return outputs


@fault(
    "linalg",
    "cholesky_solve",
    kernels("cholesky_solve", "cholesky_solve.out"),
    lambda: sample(2, 2, 1).cholesky_solve(sample(2, 2, 2).exp().triu(), upper=True),
)
def batched_cholesky_solve_ignores_upper(call: Call) -> Tensor:
    """For several factors at once, cholesky_solve reads the lower triangle in spite of upper."""
    if call.upper and math.prod(call.input2.shape[:-2]) > 1:
        return call.real(upper=False)
    return call.real()
