"""Powers, logarithms, and circular and hyperbolic functions of each element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array, DType, complex128, float64
from ..errors import invalid_call, require
from ..kernel import Kernel
from ..promotion import Operand, floating, keeping_float64, only_floating, promoted, result_type
from ..registry import Forms, method
from ..tensors import Tensor
from .elementwise import (
    NO_INPLACE,
    at_zero,
    elementwise,
    is_whole,
    reciprocal,
    refined,
    unchanged,
    where,
)
from .flat import constant, note_kink


def at_units(args: Arguments) -> Any:
    return np.abs(args.input) == 1


# Powers and logarithms.


@elementwise(input=unchanged, family=None, forms=Forms.NONE, exact=True)
def decremented(input: Array) -> Any:
    """Exact, since a whole exponent that the oracle's noise had moved would give NaN below zero."""
    return input - 1


def _pow_by_base(grad: Tensor, input: Tensor, exponent: Tensor) -> Tensor:
    # x ** 0 is constant even at x = 0, where the formula would give 0 * inf.
    base = input if exponent.array.all() else where(input.eq(0) & exponent.eq(0), 1, input)
    return grad * exponent * base ** decremented(exponent)


def _pow_by_exponent(grad: Tensor, input: Tensor, exponent: Tensor, result: Tensor) -> Tensor:
    # 0 ** y is constant for y > 0, where the formula would give 0 * -inf.
    base = where(input.eq(0) & exponent.real.ge(0), 1, input.to(result.dtype))
    return grad * result * log(base)


@keeping_float64
def _pow_dtype(args: Arguments) -> DType:
    dtype = promoted(args)
    if isinstance(args.exponent, int) and args.exponent < 0 and not dtype.can_require_grad:
        raise invalid_call("integers cannot be raised to a negative number")
    return dtype


def _pow_kink(args: Arguments) -> Any:
    is_constant = not args.operands[1].requires_grad
    return (args.input == 0) & ~((args.exponent >= 0) & is_whole(args.exponent) & is_constant)


@elementwise(
    _pow_dtype,
    input=lambda grad, ctx: _pow_by_base(grad, ctx.input, ctx.exponent),
    exponent=lambda grad, ctx: _pow_by_exponent(grad, ctx.input, ctx.exponent, ctx.result),
    saves={"input": "input exponent", "exponent": "input exponent result"},
    kink=_pow_kink,
)
def pow(input: Array, exponent: Array) -> Any:
    if input.dtype.kind == "i":  # NumPy refuses negative powers of integers; they truncate.
        return np.where((exponent < 0) & (np.abs(input) != 1), 0, input ** np.abs(exponent))
    return input**exponent


def _double(args: Arguments) -> DType:
    return complex128 if result_type(args.input, args.exponent).is_complex else float64


@composite("elementwise", Forms.ALL, "input exponent result", dtype=_double)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    return pow(input, exponent)


@method("float_power_")
def _float_power_in_place(input: Tensor, exponent: Operand) -> Any:
    require(input.dtype.to_real() is float64, "the target of float_power_ must be double")
    return float_power.in_place(input, exponent)


def _over_length(grad: Tensor, side: Tensor, length: Tensor) -> Tensor:
    return grad * (side / where(constant(length.array == 0), 1, length))


@elementwise(
    only_floating,
    input=lambda grad, ctx: _over_length(grad, ctx.input, ctx.result),
    other=lambda grad, ctx: _over_length(grad, ctx.other, ctx.result),
    saves={"input": "input result", "other": "other result"},
    kink=lambda args: (args.input == 0) & (args.other == 0),
)
def hypot(input: Array, other: Array) -> Any:
    return np.hypot(input, other)


@elementwise(
    floating, input=lambda grad, ctx: grad / (2 * ctx.result), saves="result", kink=at_zero
)
def sqrt(input: Array) -> Any:
    return np.sqrt(input)


@elementwise(
    floating, input=lambda grad, ctx: -0.5 * grad * ctx.result**3, saves="result", kink=at_zero
)
def rsqrt(input: Array) -> Any:
    return 1 / np.sqrt(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.result, saves="result")
def exp(input: Array) -> Any:
    return np.exp(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.exp(), saves="input result")
def expm1(input: Array) -> Any:
    return np.expm1(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.result * math.log(2), saves="result")
def exp2(input: Array) -> Any:
    return np.exp2(input)


@composite("elementwise", Forms.ALL, "input other result", dtype=floating)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    return input * exp2(other)


@elementwise(floating, input=lambda grad, ctx: grad / ctx.input, saves="input", kink=at_zero)
def log(input: Array) -> Any:
    return np.log(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad / (ctx.input + 1),
    saves="input",
    kink=lambda args: args.input == -1,
)
def log1p(input: Array) -> Any:
    return np.log1p(input)


def _divided(input: Tensor, number: float) -> Tensor:
    """Part by part, since a complex division would make a NaN of an infinity."""
    return input.reading.read(input.reading.stored(input) / number)


@composite("elementwise", Forms.ALL, "input", dtype=floating)
def log2(input: Tensor) -> Tensor:
    return _divided(log(input), math.log(2))


@composite("elementwise", Forms.ALL, "input", dtype=floating)
def log10(input: Tensor) -> Tensor:
    return _divided(log(input), math.log(10))


@elementwise(
    only_floating,
    input=lambda grad, ctx: grad * (ctx.input - ctx.other).sigmoid(),
    other=lambda grad, ctx: grad * (ctx.other - ctx.input).sigmoid(),
    saves="input other",
    forms=NO_INPLACE,
)
def logaddexp(input: Array, other: Array) -> Any:
    return np.logaddexp(input, other)


@composite("elementwise", saves="input other", dtype=only_floating)
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    return logaddexp(input * math.log(2), other * math.log(2)) / math.log(2)


@composite("elementwise", Forms.ALL, "input", dtype=floating)
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    chance = input + 0.0 if eps is None else input.clamp(eps, 1 - eps)  # -0.0 is no other pole.
    return log(chance) - log1p(-chance)


def times_logarithm(input: Operand, other: Operand, logarithm: Kernel, pole: int) -> Tensor:
    """Zero where `input` is, even if `other` is at or below the logarithm's pole."""
    factor, argument = (e if isinstance(e, Tensor) else constant(float(e)) for e in (input, other))
    is_infinite = (argument.array <= pole) | (argument.array == math.inf)
    vanishes = factor.detach().eq(0) & constant(is_infinite)
    note_kink(vanishes.array, input, other)
    return factor * logarithm(where(vanishes, pole + 1, argument))


@composite("elementwise", Forms.ALL, "input other", dtype=floating)
def xlogy(input: Operand, other: Operand) -> Tensor:
    return times_logarithm(input, other, log, 0)


# Circular and hyperbolic functions.


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.cos(), saves="input")
def sin(input: Array) -> Any:
    return np.sin(input)


@elementwise(floating, input=lambda grad, ctx: -grad * ctx.input.sin(), saves="input")
def cos(input: Array) -> Any:
    return np.cos(input)


@elementwise(floating, input=lambda grad, ctx: grad * (1 + ctx.result * ctx.result), saves="result")
def tan(input: Array) -> Any:
    return np.tan(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * rsqrt((1 - ctx.input) * (1 + ctx.input)),
    saves="input",
    kink=at_units,
)
def asin(input: Array) -> Any:
    return np.arcsin(input)


@elementwise(
    floating,
    input=lambda grad, ctx: -grad * rsqrt((1 - ctx.input) * (1 + ctx.input)),
    saves="input",
    kink=at_units,
)
def acos(input: Array) -> Any:
    return np.arccos(input)


@elementwise(floating, input=lambda grad, ctx: grad / (1 + ctx.input * ctx.input), saves="input")
def atan(input: Array) -> Any:
    return np.arctan(input)


def _over_square(side: Tensor, input: Tensor, other: Tensor) -> Tensor:
    """Zero at the origin, which makes both gradients of `atan2` zero there."""
    is_origin = input.eq(0) & other.eq(0)
    length = where(is_origin, 1, hypot(input.detach(), other.detach()))
    usual = side * where(is_origin, 0, reciprocal(input * input + other * other))
    return refined(side.detach() / length / length, usual)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * _over_square(ctx.other, ctx.input, ctx.other),
    other=lambda grad, ctx: -grad * _over_square(ctx.input, ctx.input, ctx.other),
    saves="input other",
    kink=lambda args: (args.input == 0) & (args.other <= 0),
)
def atan2(input: Array, other: Array) -> Any:
    return np.arctan2(input, other)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.cosh(), saves="input")
def sinh(input: Array) -> Any:
    return np.sinh(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.sinh(), saves="input")
def cosh(input: Array) -> Any:
    return np.cosh(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * refined(cosh(ctx.input) ** -2, 1 - ctx.result * ctx.result),
    saves="result",
    copies="input",
)
def tanh(input: Array) -> Any:
    return np.tanh(input)


@elementwise(floating, input=lambda grad, ctx: grad / hypot(ctx.input, 1), saves="input")
def asinh(input: Array) -> Any:
    return np.arcsinh(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * rsqrt(ctx.input - 1) * rsqrt(ctx.input + 1),
    saves="input",
    kink=at_units,
)
def acosh(input: Array) -> Any:
    return np.arccosh(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad / ((1 - ctx.input) * (1 + ctx.input)),
    saves="input",
    kink=at_units,
)
def atanh(input: Array) -> Any:
    return np.arctanh(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * ctx.result * refined((-ctx.input).sigmoid(), 1 - ctx.result),
    saves="result",
    copies="input",
)
def sigmoid(input: Array) -> Any:
    return scipy.special.expit(input)
