"""The functions and formulas of each element that do not carry over to complex numbers as they are.

On a branch cut, the sign of a zero chooses the side (CPLX-4). Arithmetic on the input would lose
that sign, so an inverse function takes its derivative from its result.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..dtypes import Array
from ..kernel import Derivative, Kernel
from ..tensors import Tensor
from ..watching import KINK, ON_A_CUT
from . import activation, elementwise, transcendental
from .complex import angle, joined
from .elementwise import at_zero, where

Condition = Callable[[Arguments], Any]


def _vary(
    real: Kernel,
    function: Callable[..., Any] | None = None,
    *,
    slope: Derivative | None = None,
    gradient: Derivative | None = None,
    kink: Condition | None = None,
    cut: Condition | None = None,
) -> None:
    """A `slope` reads like a real formula. A `gradient` is for what is not holomorphic."""
    variant = copy.copy(real)
    real.for_complex = variant.for_complex = variant
    variant.function = function or real.function
    if formula := slope or gradient:
        variant.derivatives, variant.is_holomorphic = {"input": formula}, not gradient
    if slope:
        variant.saves, variant.saves_for = ("input", "result"), {"input": ["input", "result"]}
    variant.rounds, variant.keeps_float64 = True, False
    variant.events = {**real.events, **{k: v for k, v in [(KINK, kink), (ON_A_CUT, cut)] if v}}


def _on_the_real_axis(holds: Callable[[Array], Any]) -> Condition:
    return lambda args: (args.input.imag == 0) & holds(args.input.real)


def _on_the_imaginary_axis(holds: Callable[[Array], Any]) -> Condition:
    return lambda args: (args.input.real == 0) & holds(args.input.imag)


def _at(*points: complex) -> Condition:
    return lambda args: np.isin(args.input, points)


_NEGATIVE = _on_the_real_axis(lambda x: x < 0)
_BEYOND_UNITS: dict[str, Any] = {
    "cut": _on_the_real_axis(lambda x: np.abs(x) > 1),
    "kink": _at(1, -1),
}
_BEYOND_I: dict[str, Any] = {
    "cut": _on_the_imaginary_axis(lambda y: np.abs(y) > 1),
    "kink": _at(1j, -1j),
}


def log1p(input: Array) -> Any:
    x, y = input.real, input.imag
    near_zero = np.log1p(x * (2 + x) + y * y) / 2
    size = np.where(np.abs(input) < 0.5, near_zero, np.log(np.hypot(1 + x, y)))
    return joined(size, np.arctan2(y, 1 + x))


def logaddexp(input: Array, other: Array) -> Any:
    """Its imaginary part is defined only up to a whole turn."""
    is_first = input.real >= other.real
    larger, smaller = np.where(is_first, input, other), np.where(is_first, other, input)
    return larger + log1p(np.asarray(np.exp(smaller - larger)))


def sigmoid(input: Array) -> Any:
    small = np.exp(np.where(input.real < 0, input, -input))
    return np.where(input.real < 0, small, 1) / (1 + small)


def _angle_by_input(grad: Tensor, ctx: Arguments) -> Tensor:
    is_zero = ctx.input.eq(0)  # CPLX-5
    return where(is_zero, 0, grad * 1j / where(is_zero, 1, ctx.input.conjugated()))


def _softsign_by_input(grad: Tensor, ctx: Arguments) -> Tensor:
    divisor: Tensor = 1 + ctx.input.abs()
    along: Tensor = ctx.input.sgn() * (grad.conjugated() * ctx.input).real
    return (grad - along / divisor) / divisor


_vary(elementwise.abs, gradient=lambda grad, ctx: grad * ctx.input.sgn())
_vary(angle, lambda input: np.angle(input), gradient=_angle_by_input, kink=at_zero, cut=_NEGATIVE)
_vary(activation.softsign, gradient=_softsign_by_input)
_vary(activation.beyond_tanh, lambda input: input - np.tanh(input))
_vary(transcendental.sigmoid, sigmoid)
_vary(transcendental.logaddexp, logaddexp)
_vary(transcendental.log1p, log1p, cut=_on_the_real_axis(lambda x: x < -1))
for _each in (transcendental.log, transcendental.sqrt, transcendental.rsqrt):
    _vary(_each, cut=_NEGATIVE)
_vary(
    transcendental.pow,
    cut=lambda args: _NEGATIVE(args) & (args.exponent != args.exponent.real.round()),
)
_vary(transcendental.asin, slope=lambda grad, ctx: grad / ctx.result.cos(), **_BEYOND_UNITS)
_vary(transcendental.acos, slope=lambda grad, ctx: -grad / ctx.result.sin(), **_BEYOND_UNITS)
_vary(transcendental.atanh, **_BEYOND_UNITS)
_vary(transcendental.atan, **_BEYOND_I)
_vary(transcendental.asinh, slope=lambda grad, ctx: grad / ctx.result.cosh(), **_BEYOND_I)
_vary(
    transcendental.acosh,
    slope=lambda grad, ctx: grad / ctx.result.sinh(),
    kink=_at(1, -1),
    cut=_on_the_real_axis(lambda x: x < 1),
)
