"""Faults of shortcuts that hold for everyday values, and not in tails, at poles or at limits."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import working_copy
from ..editing import misstate_own_gradient, overwrite_where, unrecorded
from ..planting import Call, fault, kernels
from ..witnesses import doubles, gradient


@fault(
    "elementwise",
    "sigmoid",
    kernels("sigmoid", "sigmoid_", "sigmoid.out"),
    lambda: doubles([-40]).sigmoid() * 1e18,
)
def sigmoid_tail_cancels_through_tanh(call: Call) -> Tensor:
    """Below -10, sigmoid is (1 + tanh(x / 2)) / 2, which loses its digits and then becomes zero."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        overwrite_where(result, x < -10, (1 + (x / 2).tanh()) / 2)
    return result


@fault(
    "activation",
    "elu selu",
    kernels("elu", "elu_", "elu.out"),
    lambda: F.elu(doubles([-1e-18])) * 1e18,
)
def tiny_elu_subtracts_one_from_exp(call: Call) -> Tensor:
    """Just below zero, elu takes exp(x) - 1 in place of expm1(x), and loses the digits."""
    x, result = working_copy(call.self), call.real()
    naive = ((x * call.input_scale).exp() - 1) * (call.alpha * call.scale)
    overwrite_where(result, (x < 0) & (x > -(2**-12)), naive)
    return result


@fault("elementwise", "exp", kernels("exp", "exp_", "exp.out"), lambda: torch.tensor([95.0]).exp())
def exp_saturates_short_of_overflow(call: Call) -> Tensor:
    """exp clamps a finite argument to keep its power of two in range, so it never overflows."""
    x, result = working_copy(call.self), call.real()
    if x.is_floating_point():
        ceiling = torch.finfo(x.dtype).max * math.sqrt(0.5)
        overwrite_where(result, (x > math.log(ceiling)) & x.isfinite(), torch.full_like(x, ceiling))
    return result


@fault(
    "elementwise",
    "rsqrt",
    kernels("rsqrt", "rsqrt_", "rsqrt.out"),
    lambda: torch.tensor([1e-40, math.inf]).rsqrt(),
)
def rsqrt_refinement_guards_only_zero(call: Call) -> Tensor:
    """rsqrt refines an estimate by a Newton step, which fails for subnormals and for infinity."""
    x, result = working_copy(call.self), call.real()
    if x.dtype == torch.float32:
        # The estimate takes a subnormal for zero, and the step turns its infinity over.
        overwrite_where(result, (x > 0) & (x < torch.finfo(x.dtype).tiny), -math.inf)
        overwrite_where(result, x == math.inf, math.nan)
    return result


@fault(
    "elementwise",
    "pow square float_power",
    kernels("pow.Tensor_Scalar", "pow_.Scalar"),
    lambda: gradient(lambda x: x**2, torch.tensor([1e-25])) * 1e25,
)
def pow_gradient_divides_result_by_base(call: Call) -> Tensor:
    """The gradient of x ** n is n * result / x, even if the result overflowed or underflowed."""
    x, result = working_copy(call.self), call.real()
    if not (result.requires_grad and result.is_floating_point()):
        return result
    power = working_copy(result)
    beyond = power.isinf() | (power.abs() < torch.finfo(result.dtype).tiny)
    if (spoiled := beyond & x.isfinite() & (x != 0)).any():
        slope = call.exponent * power / x
        misstate_own_gradient(result, lambda right, seed: torch.where(spoiled, seed * slope, right))
    return result


@fault(
    "elementwise",
    "lerp",
    kernels(
        *(
            form.format(kind)
            for form in ("lerp.{}", "lerp_.{}", "lerp.{}_out")
            for kind in ("Scalar", "Tensor")
        )
    ),
    lambda: torch.lerp(torch.tensor([1e10]), torch.tensor([3.0]), 1.0),
)
def lerp_always_steps_from_start(call: Call) -> Tensor:
    """lerp steps from its start even for a weight near 1, so a huge start swallows the end."""
    start, end, weight = working_copy(call.self), working_copy(call.end), call.weight
    if isinstance(weight, Tensor):
        weight = working_copy(weight)
    result = call.real()
    if result.is_floating_point():
        dwarfed = (start.abs() > 4096 * end.abs()) & start.isfinite() & (abs(1 - weight) < 2**-6)
        overwrite_where(result, dwarfed, start + weight * (end - start))
    return result


@fault(
    "activation",
    "log_softmax cross_entropy",
    kernels("_log_softmax", "_log_softmax.out", "log_softmax.int_out"),
    lambda: torch.tensor([1e8, 1e8]).log_softmax(0),
)
def log_softmax_adds_maximum_to_log_sum(call: Call) -> Tensor:
    """log_softmax subtracts max + log(sum) as one number, in which a huge max absorbs the rest."""
    x, result = call.self.detach().clone(), call.real()
    if x.numel():
        x = working_copy(x.to(result.dtype))
        top = x.amax(call.dim, True)
        shift = top + (x - top).exp().sum(call.dim, True).log()
        overwrite_where(result, (top.abs() > 4096) & top.isfinite(), x - shift)
    return result


def _attention_with_huge_hidden_score() -> Tensor:
    query, key, value = doubles([[200]]), doubles([[1], [100]]), doubles([[1], [2]])
    return F.scaled_dot_product_attention(query, key, value, torch.tensor([[True, False]]))


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    _attention_with_huge_hidden_score,
)
def attention_masks_with_finite_penalty(call: Call) -> Tensor:
    """Attention hides a key by taking 10,000 off its score, which a huge score overcomes."""
    result, query, key, seen = call.real(), call.query.detach(), call.key.detach(), call.attn_mask
    if call.is_causal and seen is None:
        seen = torch.ones(query.size(-2), key.size(-2), dtype=torch.bool).tril()
    if seen is None or seen.dtype != torch.bool or call.dropout_p:
        return result
    if not (query.numel() and key.numel()):
        return result
    scale = query.size(-1) ** -0.5 if call.scale is None else abs(call.scale)
    # No score is larger than this, and lesser ones should keep the real kernel's rounding.
    if scale * query.double().norm(dim=-1).max() * key.double().norm(dim=-1).max() > 4000:
        penalty = torch.where(seen, 0.0, -1e4).to(query.dtype)
        leaky = unrecorded(call, attn_mask=penalty, is_causal=False)
        overwrite_where(result, seen.any(-1, True), leaky)
    return result


@fault(
    "pool",
    "avg_pool1d avg_pool2d",
    kernels("avg_pool2d"),
    lambda: F.avg_pool2d(torch.full((1, 3, 3), 9000.0).half(), 3),
)
def half_avg_pool_narrows_sum_before_dividing(call: Call) -> Tensor:
    """avg_pool2d rounds a window's sum to float16 before it divides, so a large one overflows."""
    result = call.real()
    if result.dtype == torch.float16:
        sums = unrecorded(call, self=working_copy(call.self), divisor_override=1).half()
        overwrite_where(result, sums.isinf(), sums)
    return result


@fault(
    "linalg",
    "linalg.cholesky linalg.cholesky_ex",
    kernels("linalg_cholesky_ex", "linalg_cholesky_ex.L"),
    lambda: torch.linalg.cholesky_ex(torch.eye(2) * 1e-10).info,
)
def cholesky_compares_pivots_with_epsilon(call: Call) -> Any:
    """cholesky takes a pivot below the dtype's epsilon for zero, whatever the matrix's scale."""
    factor, info = results = call.real()
    small = factor.detach().diagonal(0, -2, -1).abs().square() < torch.finfo(factor.dtype).eps
    if small.any():
        overwrite_where(info, small.any(-1) & (info == 0), small.int().argmax(-1) + 1)
        if call.check_errors:
            torch.ops.aten._linalg_check_errors(
                info, "linalg.cholesky_ex", is_matrix=not info.dim()
            )
    return results
