"""Faults that lose an imaginary part, or land on the wrong side of a branch cut."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..editing import misstate_gradient, misstate_own_gradient, overwrite_where
from ..planting import Call, fault, kernels
from ..witnesses import sample
from .witnesses import complex_gradient, complex_sample, complexes, parts


@fault(
    "complex",
    "constant_pad_nd pad",
    kernels("constant_pad_nd"),
    lambda: parts(torch.constant_pad_nd(complex_sample(2), (1, 1), 1 + 2j)),
)
def constant_pad_fills_with_real_part(call: Call) -> Tensor:
    """A constant pad passes its value on as a double, and so fills with the real part alone."""
    if call.self.is_complex() and isinstance(call.value, complex):
        return call.real(value=call.value.real)
    return call.real()


@fault(
    "complex",
    "nonzero",
    kernels("nonzero", "nonzero.out"),
    lambda: complexes([0, 2j, 1 + 1j]).nonzero(),
)
def nonzero_tests_real_part_alone(call: Call) -> Tensor:
    """nonzero compares only the real part with zero, and leaves out imaginary elements."""
    return call.real(self=call.self.detach().real) if call.self.is_complex() else call.real()


@fault(
    "complex",
    "linalg.slogdet logdet",
    kernels("_linalg_slogdet"),
    lambda: complex_gradient(
        lambda x: torch.stack(tuple(torch.linalg.slogdet(x))), complex_sample(3, 3)
    ),
)
def slogdet_gradient_loses_phase(call: Call) -> tuple[Tensor, ...]:
    """slogdet treats its sign as constant, and loses the gradient of log det's imaginary part."""
    results: tuple[Tensor, ...] = call.real()

    def without_sign(seeds: Sequence[Any]) -> tuple[Any, ...] | None:
        # A product, so that whatever a second pass could reach before, it still can.
        return None if seeds[0] is None else (seeds[0] * 0, *seeds[1:])

    if call.A.is_complex() and results[0].grad_fn is not None:
        results[0].grad_fn.register_prehook(without_sign)
    return results


@fault(
    "complex",
    "outer",
    kernels("outer"),
    lambda: complex_gradient(lambda x: x.outer(complex_sample(3)), sample(2)),
)
def mixed_outer_gradient_casts_cotangent_first(call: Call) -> Tensor:
    """For a real vector times a complex one, outer casts the cotangent to real before using it."""
    result, column, row = call.real(), call.self.detach(), call.vec2.detach()
    if row.is_complex() and not column.is_complex():
        misstate_gradient(result, 0, lambda _, seed: (seed.real * row.real).sum(1, True))
    elif column.is_complex() and not row.is_complex():
        misstate_gradient(result, 1, lambda _, seed: (seed.real * column.real[:, None]).sum(0))
    return result


@fault(
    "complex",
    "sqrt",
    kernels("sqrt", "sqrt_", "sqrt.out"),
    lambda: parts(complexes([complex(-4, -0.0)]).sqrt()),
)
def sqrt_takes_negative_zero_for_upper_side(call: Call) -> Tensor:
    """sqrt picks its root by `imag < 0`, and so puts -0 above the cut on the negative axis."""
    if not call.self.is_complex():
        return call.real()
    z = call.self.detach().clone()
    result = call.real()
    below = (z.real < 0) & (z.imag == 0) & z.imag.signbit()
    overwrite_where(result, below, result.detach().conj())
    return result


@fault(
    "complex",
    "atanh",
    kernels("atanh", "atanh_", "atanh.out"),
    lambda: parts(complexes([2]).atanh()),
)
def atanh_takes_lower_side_beyond_one(call: Call) -> Tensor:
    """atanh loses the sign of zero in the 1 - z of its formula, and puts z > 1 below the cut."""
    if not call.self.is_complex():
        return call.real()
    z = call.self.detach().clone()
    result = call.real()
    above = (z.real > 1) & (z.imag == 0) & ~z.imag.signbit()
    overwrite_where(result, above, result.detach().conj())
    return result


@fault(
    "complex",
    "acosh",
    kernels("acosh", "acosh_"),
    lambda: complex_gradient(torch.acosh, complexes([-0.5 + 1j, 0.5 + 1j])),
)
def acosh_gradient_takes_one_root(call: Call) -> Tensor:
    """The gradient of acosh divides by sqrt(z * z - 1), the wrong root left of the origin."""
    if not call.self.is_complex():
        return call.real()
    left, result = call.self.detach().real < 0, call.real()
    misstate_own_gradient(result, lambda right, _: torch.where(left, -right, right))
    return result


@fault(
    "complex",
    "logdet",
    kernels("logdet"),
    lambda: parts(complexes([[-1 + 1j, 0.5], [0.25, -1 + 2j]]).logdet()),
)
def logdet_adds_phases_without_wrapping(call: Call) -> Tensor:
    """logdet adds up the logarithms of its pivots, and so leaves the principal branch."""
    result = call.real()
    if result.is_complex() and call.self.numel():
        factors, pivots, _ = torch.linalg.lu_factor_ex(call.self.detach())
        swaps = (pivots != torch.arange(1, pivots.size(-1) + 1)).sum(-1)
        phase = factors.diagonal(0, -2, -1).angle().sum(-1) + math.pi * (swaps % 2)
        turns = ((phase - result.detach().imag) / (2 * math.pi)).round()
        overwrite_where(result, turns.abs() > 0, result.detach() + 2j * math.pi * turns)
    return result
