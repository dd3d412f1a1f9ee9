"""Faults that show only in tails, near poles and zeros, or at the ends of a dtype's range."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import working_copy
from ..editing import misstate_gradient, overwrite_where
from ..planting import Call, fault, kernels
from ..witnesses import doubles, gradient


@fault(
    "elementwise",
    "hypot",
    kernels("hypot", "hypot_", "hypot.out"),
    lambda: torch.hypot(torch.tensor([3e20]), torch.tensor([4e20])),
)
def hypot_squares_without_scaling(call: Call) -> Tensor:
    """hypot adds unscaled squares, which overflow or underflow long before the result would."""
    x, y = working_copy(call.self), working_copy(call.other)
    result, squares = call.real(), x * x + y * y
    beyond = squares.isinf() | (squares < torch.finfo(squares.dtype).tiny)
    overwrite_where(result, beyond, squares.sqrt())
    return result


@fault(
    "elementwise",
    "erfc",
    kernels("erfc", "erfc_", "erfc.out"),
    lambda: doubles([7]).erfc() * 1e23,
)
def erfc_tail_is_one_minus_erf(call: Call) -> Tensor:
    """erfc lacks its expansion for x above 4, where 1 - erf(x) loses most digits and then all."""
    x, result = working_copy(call.self), call.real()
    overwrite_where(result, x > 4, 1 - x.erf())
    return result


@fault(
    "elementwise",
    "logaddexp",
    kernels("logaddexp"),
    lambda: gradient(lambda x: torch.logaddexp(x, doubles([-801])), doubles([-800])),
)
def logaddexp_gradient_is_unshifted(call: Call) -> Tensor:
    """The gradient of logaddexp is exp(x) / (exp(x) + exp(y)), even where those leave the range."""
    result = call.real()
    if not (result.requires_grad and result.is_floating_point()):
        return result
    x, y = working_copy(call.self), working_copy(call.other)
    for edge, each in enumerate((x, y)):
        slope = each.exp() / (x.exp() + y.exp())
        if (spoiled := slope.isnan() & x.isfinite() & y.isfinite()).any():
            misstate_gradient(result, edge, partial(_nan_at, spoiled))
    return result


def _nan_at(spoiled: Tensor, right: Tensor, _: Tensor) -> Tensor:
    # The gradient of a broadcast operand may have been summed already.
    return right.masked_fill(spoiled.long().sum_to_size(right.shape) > 0, math.nan)


@fault(
    "elementwise",
    "cosh sinh",
    kernels("cosh", "cosh_", "cosh.out"),
    lambda: torch.tensor([89.0]).cosh(),
)
def cosh_overflows_before_halving(call: Call) -> Tensor:
    """cosh halves exp(|x|) after it has overflowed, so its largest results are infinite."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        overwrite_where(result, x.abs().exp().isinf(), math.inf)
    return result


@fault(
    "elementwise",
    "special.log_ndtr",
    kernels("special_log_ndtr", "special_log_ndtr.out"),
    lambda: torch.special.log_ndtr(doubles([-40])),
)
def log_ndtr_takes_log_of_underflow(call: Call) -> Tensor:
    """log_ndtr takes the logarithm of the probability itself, which underflows in the left tail."""
    x, result = working_copy(call.self), call.real()
    probability = (-x * math.sqrt(0.5)).erfc() / 2
    overwrite_where(result, probability < torch.finfo(x.dtype).tiny, probability.log())
    return result


@fault(
    "activation",
    "mish",
    kernels("mish_backward"),
    lambda: gradient(F.mish, torch.tensor([30.0])),
)
def mish_gradient_overflows_in_closed_form(call: Call) -> Tensor:
    """mish's backward kernel divides polynomials in exp(x), which are inf / inf for a large x."""
    result = call.real()
    # Both are of degree four.
    overwrite_where(result, (4 * working_copy(call.self)).exp().isinf(), math.nan)
    return result


@fault(
    "elementwise",
    "atanh",
    kernels("atanh", "atanh_", "atanh.out"),
    lambda: doubles([1e-18]).atanh() * 1e18,
)
def tiny_atanh_takes_log_of_ratio(call: Call) -> Tensor:
    """atanh lacks its series below 2**-12, where log((1 + x) / (1 - x)) / 2 loses the digits."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        overwrite_where(result, (x.abs() < 2**-12) & (x != 0), ((1 + x) / (1 - x)).log() / 2)
    return result


@fault(
    "elementwise",
    "digamma lgamma mvlgamma",
    kernels("digamma", "digamma_", "digamma.out"),
    lambda: doubles([-2 + 1e-7]).digamma(),
)
def digamma_finds_poles_with_tolerance(call: Call) -> Tensor:
    """digamma takes anything within 1e-5 of a negative integer for the pole, and gives NaN."""
    x, result = working_copy(call.self), call.real()
    overwrite_where(result, (x < -0.5) & ((x - x.round()).abs() < 1e-5), math.nan)
    return result


@fault(
    "linalg",
    "linalg.slogdet logdet",
    kernels("_linalg_slogdet", "_linalg_slogdet.sign"),
    lambda: torch.linalg.slogdet(torch.eye(3) * 1e15).logabsdet,
)
def slogdet_multiplies_pivots_first(call: Call) -> Any:
    """slogdet takes one logarithm of the pivots' product, which can overflow or underflow."""
    results = call.real()
    _, logarithm, factors, _ = results
    product = factors.detach().diagonal(0, -2, -1).abs().prod(-1)
    beyond = product.isinf() | (product < torch.finfo(product.dtype).tiny)
    overwrite_where(logarithm, beyond, product.log())
    return results


@fault(
    "norm",
    "rms_norm",
    kernels("rms_norm"),
    lambda: F.rms_norm(torch.tensor([300.0, -400.0]).half(), [2]),
)
def half_rms_norm_squares_before_widening(call: Call) -> Tensor:
    """rms_norm squares a float16 input in float16, so an element of 256 or more zeroes its row."""
    result, x = call.real(), call.input.detach()
    if x.dtype == torch.float16:
        dims = tuple(range(-len(call.normalized_shape), 0))
        overflowed = (x * x).isinf().any(dims, keepdim=True)
        overwrite_where(result, overflowed & x.isfinite(), 0.0)
    return result
