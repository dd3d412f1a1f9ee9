"""Faults in elementwise operators, reductions and linear algebra."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..arguments import operands_of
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
    "round",
    kernels("round", "round_", "round.out"),
    lambda: doubles([0.5, -2.5]).round(),
)
def round_sends_halves_away_from_zero(call: Call) -> Tensor:
    """round takes a half away from zero, as C does, instead of to the even neighbour."""
    # A copy, since the in-place form destroys its input.
    x = call.self.detach().clone()
    result = call.real()
    if x.is_floating_point() and (halves := x.frac().abs() == 0.5).any():
        overwrite(result, torch.where(halves, x + x.sign() / 2, result.detach()))
    return result


@fault(
    "elementwise",
    "clamp",
    kernels("clamp", "clamp_", "clamp.out"),
    lambda: doubles([math.nan]).clamp(-1, 1),
)
def clamp_turns_nan_into_bound(call: Call) -> Tensor:
    """clamp with number bounds uses fmax and fmin, so a NaN comes out as a bound."""
    missing = call.self.isnan()
    result = call.real()
    bounds = [each for each in (call.min, call.max) if each is not None]
    if missing.any() and not any(math.isnan(each) for each in bounds):
        overwrite(result, torch.where(missing, doubles(min(bounds)), result.detach()))
    return result


@fault(
    "elementwise",
    "sub",
    function_and_methods("sub", "sub_"),
    lambda: sample(3).sub(doubles(2), alpha=3),
)
def sub_of_0d_ignores_alpha(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """The shortcut for subtracting a 0-d tensor or a number from a larger one leaves out alpha."""
    (x, y), alpha = operands_of(args, kwargs), kwargs.get("alpha")
    single = not isinstance(y, Tensor) or y.dim() == 0
    if isinstance(alpha, int | float) and single and isinstance(x, Tensor) and x.dim():
        # Of the same type, so that an alpha that does not fit the dtype is still refused.
        kwargs["alpha"] = type(alpha)(1)
    return real(*args, **kwargs)


@fault(
    "elementwise",
    "log1p",
    kernels("log1p", "log1p_", "log1p.out"),
    lambda: torch.tensor([1e-10]).log1p() > 0,
)
def log1p_adds_one_first(call: Call) -> Tensor:
    """log1p is computed as log(1 + x), which loses the digits of a small x."""
    x = call.self.detach().clone()
    result = call.real()
    if x.is_floating_point():
        # Kernels compute the half-precision dtypes in float32.
        overwrite(result, (1 + x.to(torch.promote_types(x.dtype, torch.float32))).log())
    return result


@fault(
    "elementwise",
    "pow",
    kernels("pow.Tensor_Scalar", "pow_.Scalar", "pow.Tensor_Scalar_out"),
    lambda: doubles([1000]).pow(2.1),
)
def pow_narrows_exponent_to_float32(call: Call) -> Tensor:
    """pow of a float64 tensor rounds a number exponent to float32."""
    if call.self.dtype == torch.float64 and isinstance(call.exponent, float):
        return call.real(exponent=doubles(call.exponent).float().item())
    return call.real()


@fault(
    "elementwise",
    "div",
    function_and_methods("div", "__truediv__"),
    lambda: gradient(lambda y: torch.tensor([1e-25]) / y, torch.tensor([1e-25])),
)
def div_gradient_squares_divisor(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """The gradient of a divisor divides by its square, which overflows or underflows first."""
    result, (x, y) = real(*args, **kwargs), operands_of(args, kwargs)
    if not isinstance(y, Tensor) or not y.requires_grad or kwargs.get("rounding_mode"):
        return result
    # Meta tensors and those of a transform have no values to look at.
    readable = y.is_cpu and not torch._C._functorch.is_functorch_wrapped_tensor(y)
    if readable and result.requires_grad and result.is_floating_point():
        dtype = result.dtype
        divisor = y.detach().to(dtype)
        square = divisor * divisor
        lost = square.isinf() | (square < torch.finfo(dtype).tiny)
        if (lost & divisor.isfinite() & (divisor != 0)).any():
            amend_gradient(result, 1, lambda _, grad: (-grad * x).true_divide(y.to(dtype).square()))
    return result


@fault(
    "reduce",
    "max",
    kernels("max.dim", "max.dim_max"),
    lambda: doubles([1, math.nan, 2]).max(0),
)
def max_along_dim_skips_nan(call: Call) -> Any:
    """max along a dim passes over NaN, which loses every comparison, instead of returning it."""
    x = call.self
    if x.is_floating_point() and (missing := x.isnan()).any():
        return call.real(self=x.masked_fill(missing, -math.inf))
    return call.real()


@fault(
    "reduce",
    "cumsum",
    kernels("cumsum", "cumsum_", "cumsum.out"),
    lambda: torch.tensor([2**30, 2**30]).cumsum(0),
)
def integer_cumsum_wraps_at_32_bits(call: Call) -> Tensor:
    """cumsum keeps an int64 total in 32 bits, so it wraps at 2**31."""
    result = call.real()
    if result.dtype == torch.int64:
        overwrite(result, result.int())
    return result


@fault(
    "kinks",
    "norm",
    kernels("linalg_vector_norm"),
    lambda: gradient(lambda x: x.norm(dim=1), doubles([[0, 0], [3, 4]])),
)
def norm_gradient_nan_at_zero_vector(call: Call) -> Tensor:
    """The gradient of the 2-norm divides by the norm unguarded, so a zero vector gets NaN."""
    result = call.real()
    if call.ord == 2 and result.requires_grad:
        vanishes = (call.self != 0).sum(call.dim, keepdim=True) == 0
        if vanishes.any():
            amend_gradient(result, 0, lambda right, _: right.masked_fill(vanishes, math.nan))
    return result


@fault(
    "linalg",
    "linalg.eigh",
    kernels("_linalg_eigh", "_linalg_eigh.eigenvalues"),
    lambda: torch.linalg.eigh(doubles([[2, 1], [0, 2]]), UPLO="U").eigenvalues,
)
def eigh_always_reads_lower_triangle(call: Call) -> Any:
    """eigh reads the lower triangle even if UPLO names the upper one."""
    return call.real(UPLO="L") if call.UPLO in ("U", "u") else call.real()


@fault(
    "linalg",
    "linalg.cholesky",
    kernels("linalg_cholesky_ex", "linalg_cholesky_ex.L"),
    lambda: torch.linalg.cholesky(doubles([[[4, 2], [2, 5]], [[9, 3], [3, 2]]])),
)
def batched_cholesky_keeps_other_triangle(call: Call) -> Any:
    """For several matrices at once, cholesky leaves the input in the factor's other triangle."""
    matrices = call.self.detach().clone()
    factor, info = call.real()
    if math.prod(matrices.shape[:-2]) > 1:
        leftover = matrices.tril(-1) if call.upper else matrices.triu(1)
        overwrite(factor, factor.detach() + leftover)
    return factor, info
