"""Faults of formulas that hold for ordinary numbers, but not for huge, tiny or non-finite ones."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import NO_REDUCTION, working_copy
from ..editing import overwrite_where, run_with_gradient_error, unrecorded
from ..planting import Behaviour, Call, fault, function_and_methods, kernels, overwrite
from ..witnesses import doubles, gradient


@fault(
    "activation",
    "relu",
    kernels("relu", "relu_"),
    lambda: doubles([math.nan, 1]).relu(),
)
def relu_turns_nan_into_zero(call: Call) -> Tensor:
    """relu keeps what compares above zero and clears the rest, a NaN included."""
    result = call.real()
    if result.is_floating_point():
        overwrite_where(result, result.detach().isnan(), 0.0)
    return result


@fault(
    "elementwise",
    "lgamma",
    kernels("lgamma", "lgamma_", "lgamma.out"),
    lambda: torch.tensor([50.0]).lgamma(),
)
def lgamma_takes_logarithm_of_overflowed_gamma(call: Call) -> Tensor:
    """lgamma is the logarithm of gamma itself, which overflows above 35 in float32, or 171."""
    result = call.real()
    if result.is_floating_point():
        logarithm = working_copy(result)
        overwrite_where(result, logarithm.exp().isposinf(), math.inf)
    return result


@fault(
    "elementwise",
    "floor_divide",
    function_and_methods("floor_divide", "floor_divide_", "__floordiv__"),
    lambda: torch.tensor([2**60 + 7]).floor_divide(torch.tensor([3])),
)
def integer_floor_divide_goes_through_double(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """floor_divide converts int64 operands to double, which rounds those above 2**53."""
    operands = [each.detach().clone() if isinstance(each, Tensor) else each for each in args]
    result = real(*args, **kwargs)
    if len(args) == 2 and isinstance(result, Tensor) and result.dtype == torch.int64:
        x, y = (torch.as_tensor(each, dtype=torch.float64) for each in operands)
        quotient = (x / y).floor()
        # Casting a quotient that was rounded up to 2**63 would be undefined.
        overwrite_where(result, quotient.abs() < 2.0**63, quotient.long())
    return result


@fault("shape", "to", kernels("_to_copy"), lambda: torch.tensor([1e5, -7e4]).half())
def cast_to_half_saturates(call: Call) -> Tensor:
    """A cast to float16 saturates at 65,504, so a finite number that is too large stays finite."""
    result, x = call.real(), call.self.detach()
    if result.dtype == torch.float16 and x.is_floating_point() and result.is_cpu:
        cast = result.detach()
        overwrite_where(result, cast.isinf() & x.isfinite(), cast.clamp(-65504, 65504))
    return result


@fault(
    "reduce",
    "cumsum cumulative_trapezoid",
    kernels("cumsum", "cumsum_", "cumsum.out"),
    lambda: doubles([1, math.inf, 2]).cumsum(0),
)
def compensated_cumsum_spoils_infinity(call: Call) -> Tensor:
    """cumsum's compensation term is inf - inf once the total is infinite, so the rest is NaN."""
    result = call.real()
    if result.is_floating_point() and result.dim():
        totals = result.detach().movedim(call.dim, -1)
        overwrite_where(totals[..., 1:], totals[..., :-1].isinf(), math.nan)
    return result


@fault(
    "reduce",
    "sort msort",
    kernels("sort", "sort.stable"),
    lambda: doubles([2, -math.nan, 1]).sort().indices,
)
def sort_puts_negative_nan_lowest(call: Call) -> Any:
    """sort orders floats by their bits, so a NaN with the sign bit set is lowest, not highest."""
    results, x = call.real(), call.self.detach()
    if x.is_floating_point() and (signed := x.isnan() & x.signbit()).any():
        indices = unrecorded(call, self=x.masked_fill(signed, -math.inf))[1]
        overwrite(results[0], x.gather(call.dim, indices))
        overwrite(results[1], indices)
    return results


@fault(
    "loss",
    "nll_loss cross_entropy",
    kernels("nll_loss_forward"),
    lambda: F.nll_loss(doubles([[-0.5, -math.inf]]), torch.tensor([0])),
)
def nll_loss_multiplies_by_one_hot_target(call: Call) -> Any:
    """nll_loss picks its class by a one-hot product, so -inf in any other class gives NaN."""
    results, x, target = call.real(), call.self.detach(), call.target
    others = torch.arange(x.size(-1)) != target[..., None]
    spoiled = (x.isinf() & others).any(-1) & (target != call.ignore_index)
    by_row = call.reduction == NO_REDUCTION and x.dim() == 2
    overwrite_where(results[0], spoiled if by_row else spoiled.any(), math.nan)
    return results


@fault(
    "loss",
    "binary_cross_entropy_with_logits",
    kernels("binary_cross_entropy_with_logits"),
    lambda: gradient(
        lambda x: F.binary_cross_entropy_with_logits(x, torch.zeros(2)), torch.tensor([100.0, 1.0])
    ),
)
def logit_loss_gradient_divides_overflowed_exponentials(call: Call) -> Tensor:
    """The gradient of the BCE of logits uses exp(x) / (1 + exp(x)), which is NaN for a large x."""
    overflowed = working_copy(call.self).exp().isinf()
    if not overflowed.any():
        return call.real()
    return run_with_gradient_error(call, "self", lambda _: torch.where(overflowed, math.nan, 0.0))


@fault(
    "activation",
    "gelu",
    kernels("gelu", "gelu_", "gelu.out"),
    lambda: F.gelu(torch.tensor([12.0]), approximate="tanh"),
)
def tanh_gelu_overflows_in_its_exponential(call: Call) -> Tensor:
    """gelu's tanh form takes tanh from exp(2u) unclamped, so a large x gives inf / inf."""
    if call.approximate != "tanh":
        return call.real()
    x, result = working_copy(call.self), call.real()
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    overwrite_where(result, (2 * inner).exp().isinf(), math.nan)
    return result


@fault(
    "linalg",
    "linalg.eigh linalg.eigvalsh",
    kernels("_linalg_eigh"),
    lambda: torch.linalg.eigvalsh(torch.tensor([[2.0, 1.0], [1.0, 3.0]]) * 1e-9) * 1e9,
)
def eigh_takes_tiny_matrix_for_diagonal(call: Call) -> Any:
    """eigh stops at an absolute tolerance, so it takes a matrix below epsilon to be diagonal."""
    results, x = call.real(), call.A.detach()
    if not (x.is_floating_point() and x.numel()):
        return results
    read = x.tril() if call.UPLO.upper() == "L" else x.triu()
    tiny = (read.abs() < torch.finfo(x.dtype).eps).flatten(-2).all(-1, True)
    values, order = x.diagonal(0, -2, -1).sort()
    overwrite_where(results[0], tiny, values)
    if call.compute_v:
        overwrite_where(results[1], tiny[..., None], torch.eye(x.size(-1)).to(x)[order].mT)
    return results
