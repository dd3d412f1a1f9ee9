"""Operators that broadcast their operands and treat each element alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..arguments import Arguments
from ..dtypes import Array, DType, Number
from ..errors import invalid_call, violation
from ..kernel import Derivative, Kernel, kernel
from ..promotion import (
    Operand,
    floating,
    only_floating,
    promoted,
    require_identical,
)
from ..registry import FUNCTIONS, Forms, method
from ..tensors import Tensor

NO_INPLACE = Forms.CALLS | Forms.OUT


def elementwise(
    dtype: Callable[..., DType] = promoted,
    *,
    forms: Forms = Forms.ALL,
    family: str | None = "elementwise",
    kink: Callable[..., Any] | None = None,
    exact: bool = False,
    keeps_zeros: bool = False,
    saves: str | dict[str, str] = "",
    **derivatives: Derivative,
) -> Callable[[Callable[..., Any]], Kernel]:
    """An operator that `keeps_zeros` of its input keeps it sparse (GRAPH-15)."""
    return kernel(
        family,
        forms,
        derivatives=derivatives,
        saves=saves,
        dtype=dtype,
        sparse=is_sparse if keeps_zeros else None,
        kink=kink,
        exact=exact,
        broadcasts=True,
    )


def unchanged(grad: Tensor, ctx: Arguments) -> Tensor:
    return grad


def zero(grad: Tensor, ctx: Arguments) -> Tensor:
    return grad.new_zeros(grad.shape)


def is_sparse(args: Arguments) -> bool:
    return bool(args.input.is_sparse)


def _at_zero(args: Arguments) -> Any:
    return args.input == 0


def _at_units(args: Arguments) -> Any:
    return np.abs(args.input) == 1


def _at_integers(args: Arguments) -> Any:
    return _is_whole(args.input)


def _is_whole(values: Array) -> Any:
    return values == np.round(values)


# Arithmetic.


def _sum_is_sparse(args: Arguments) -> bool:
    if args.input.is_sparse and not args.other.is_sparse:
        raise violation("GRAPH-15", "add(sparse, dense) is not supported; swap the operands")
    return is_sparse(args)


@kernel(
    "elementwise",
    Forms.ALL,
    derivatives={
        "input": unchanged,
        "other": lambda grad, ctx: grad if ctx.alpha == 1 else grad * ctx.alpha,
    },
    broadcasts=True,
    sparse=_sum_is_sparse,
)
def add(input: Array, other: Array, *, alpha: Number = 1) -> Any:
    return input + (other if alpha == 1 else alpha * other)


@elementwise(input=unchanged, other=lambda grad, ctx: grad * -ctx.alpha)
def sub(input: Array, other: Array, *, alpha: Number = 1) -> Any:
    return input - (other if alpha == 1 else alpha * other)


@elementwise(input=lambda grad, ctx: -grad, exact=True, keeps_zeros=True)
def neg(input: Array) -> Any:
    return -input


@elementwise(
    input=lambda grad, ctx: grad * ctx.other,
    other=lambda grad, ctx: grad * ctx.input,
    saves={"input": "other", "other": "input"},
    keeps_zeros=True,
)
def mul(input: Array, other: Array) -> Any:
    return input * other


def _quotient_dtype(args: Arguments) -> DType:
    return promoted(args) if args.rounding_mode else floating(args)


@elementwise(
    _quotient_dtype,
    input=lambda grad, ctx: zero(grad, ctx) if ctx.rounding_mode else grad / ctx.other,
    other=lambda grad, ctx: (
        zero(grad, ctx) if ctx.rounding_mode else -grad * (ctx.input / ctx.other) / ctx.other
    ),
    saves={"input": "other", "other": "input other"},
    keeps_zeros=True,
    kink=lambda args: bool(args.rounding_mode) and _is_whole(args.input / args.other),
)
def div(input: Array, other: Array, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return input / other
    if rounding_mode not in ("floor", "trunc"):
        raise invalid_call(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    _check_divisor(other)
    if rounding_mode == "floor":
        return input // other
    if input.dtype.kind == "f":
        return np.trunc(input / other)
    return (input - np.fmod(input, other)) // other


def _check_divisor(divisor: Array) -> None:
    if divisor.dtype.kind != "f" and not divisor.all():
        raise invalid_call("ZeroDivisionError: an integer divisor is zero")


@elementwise(
    input=unchanged,
    other=lambda grad, ctx: -grad * div(ctx.input, ctx.other, rounding_mode="trunc"),
    saves={"other": "input other"},
    kink=lambda args: _is_whole(args.input / args.other),
)
def fmod(input: Array, other: Array) -> Any:
    _check_divisor(other)
    return np.fmod(input, other)


@elementwise(
    input=unchanged,
    other=lambda grad, ctx: -grad * div(ctx.input, ctx.other, rounding_mode="floor"),
    saves={"other": "input other"},
    kink=lambda args: _is_whole(args.input / args.other),
)
def remainder(input: Array, other: Array) -> Any:
    _check_divisor(other)
    return np.remainder(input, other)


@elementwise(floating, input=lambda grad, ctx: -grad * ctx.result * ctx.result, saves="result")
def reciprocal(input: Array) -> Any:
    return 1 / input


@elementwise(
    input=unchanged,
    tensor1=lambda grad, ctx: grad * ctx.tensor2 * ctx.value,
    tensor2=lambda grad, ctx: grad * ctx.tensor1 * ctx.value,
    saves={"tensor1": "tensor2", "tensor2": "tensor1"},
)
def addcmul(input: Array, tensor1: Array, tensor2: Array, *, value: Number = 1) -> Any:
    return input + value * tensor1 * tensor2


@elementwise(
    only_floating,
    input=unchanged,
    tensor1=lambda grad, ctx: grad * ctx.value / ctx.tensor2,
    tensor2=lambda grad, ctx: -grad * ctx.value * (ctx.tensor1 / ctx.tensor2) / ctx.tensor2,
    saves={"tensor1": "tensor2", "tensor2": "tensor1 tensor2"},
)
def addcdiv(input: Array, tensor1: Array, tensor2: Array, *, value: Number = 1) -> Any:
    return input + value * tensor1 / tensor2


def _lerp_dtype(args: Arguments) -> DType:
    """Only a weight without dimensions is promoted."""
    require_identical(args.operands if getattr(args.weight, "ndim", 0) else args.operands[:2])
    return only_floating(args)


@elementwise(
    _lerp_dtype,
    input=lambda grad, ctx: grad * (1 - ctx.weight),
    end=lambda grad, ctx: grad * ctx.weight,
    weight=lambda grad, ctx: grad * (ctx.end - ctx.input),
    saves={"input": "weight", "end": "weight", "weight": "input end"},
)
def lerp(input: Array, end: Array, weight: Array) -> Any:
    return input + weight * (end - input)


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
    base = where(input.eq(0) & exponent.ge(0), 1, input.to(result.dtype))
    return grad * result * log(base)


def _pow_dtype(args: Arguments) -> DType:
    dtype = promoted(args)
    if isinstance(args.exponent, int) and args.exponent < 0 and not dtype.is_floating_point:
        raise invalid_call("integers cannot be raised to a negative number")
    return dtype


def _pow_kink(args: Arguments) -> Any:
    is_constant = not args.operands[1].requires_grad
    return (args.input == 0) & ~((args.exponent >= 0) & _is_whole(args.exponent) & is_constant)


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


@elementwise(
    floating, input=lambda grad, ctx: grad / (2 * ctx.result), saves="result", kink=_at_zero
)
def sqrt(input: Array) -> Any:
    return np.sqrt(input)


@elementwise(
    floating, input=lambda grad, ctx: -0.5 * grad * ctx.result**3, saves="result", kink=_at_zero
)
def rsqrt(input: Array) -> Any:
    return 1 / np.sqrt(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.result, saves="result")
def exp(input: Array) -> Any:
    return np.exp(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.exp(), saves="input", family=None)
def expm1(input: Array) -> Any:
    return np.expm1(input)


@elementwise(floating, input=lambda grad, ctx: grad / ctx.input, saves="input", kink=_at_zero)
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
    input=lambda grad, ctx: grad * rsqrt(1 - ctx.input * ctx.input),
    saves="input",
    kink=_at_units,
)
def asin(input: Array) -> Any:
    return np.arcsin(input)


@elementwise(
    floating,
    input=lambda grad, ctx: -grad * rsqrt(1 - ctx.input * ctx.input),
    saves="input",
    kink=_at_units,
)
def acos(input: Array) -> Any:
    return np.arccos(input)


@elementwise(floating, input=lambda grad, ctx: grad / (1 + ctx.input * ctx.input), saves="input")
def atan(input: Array) -> Any:
    return np.arctan(input)


def _inverse_square(input: Tensor, other: Tensor) -> Tensor:
    """Zero at the origin, which makes both gradients of `atan2` zero there."""
    return where(input.eq(0) & other.eq(0), 0, reciprocal(input * input + other * other))


@elementwise(
    floating,
    input=lambda grad, ctx: grad * ctx.other * _inverse_square(ctx.input, ctx.other),
    other=lambda grad, ctx: -grad * ctx.input * _inverse_square(ctx.input, ctx.other),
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


@elementwise(floating, input=lambda grad, ctx: grad * (1 - ctx.result * ctx.result), saves="result")
def tanh(input: Array) -> Any:
    return np.tanh(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.result * (1 - ctx.result), saves="result")
def sigmoid(input: Array) -> Any:
    return scipy.special.expit(input)


# Special functions.

_ERF_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * _ERF_SLOPE_AT_ZERO * exp(-ctx.input * ctx.input),
    saves="input",
)
def erf(input: Array) -> Any:
    return scipy.special.erf(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad / _ERF_SLOPE_AT_ZERO * exp(ctx.input.erfinv() ** 2),
    saves="input",
    kink=_at_units,
)
def erfinv(input: Array) -> Any:
    return scipy.special.erfinv(input)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.polygamma(0), saves="input")
def lgamma(input: Array) -> Any:
    return scipy.special.gammaln(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * ctx.input.polygamma(ctx.n + 1),
    saves="input",
    family=None,
    forms=Forms.METHOD,
)
def polygamma(input: Array, n: int) -> Any:
    return scipy.special.polygamma(n, input)


# Steps: the derivative ignores the jumps.


@elementwise(input=zero, kink=_at_integers, exact=True)
def floor(input: Array) -> Any:
    return np.floor(input)


@elementwise(input=zero, kink=_at_integers, exact=True)
def ceil(input: Array) -> Any:
    return np.ceil(input)


@elementwise(input=zero, kink=_at_integers, exact=True)
def trunc(input: Array) -> Any:
    return np.trunc(input)


@elementwise(input=zero, kink=lambda args: _is_whole(args.input * 10.0**args.decimals + 0.5))
def round(input: Array, *, decimals: int = 0) -> Any:
    return np.round(input, decimals)


@elementwise(only_floating, input=unchanged, kink=_at_integers)
def frac(input: Array) -> Any:
    return input - np.trunc(input)


@elementwise(input=zero, kink=_at_zero, exact=True)
def sign(input: Array) -> Any:
    return np.select([input > 0, input < 0], [1, -1], 0)


# Choices between operands.


@elementwise(
    input=lambda grad, ctx: grad * sign(ctx.input), saves="input", kink=_at_zero, exact=True
)
def abs(input: Array) -> Any:
    return np.abs(input)


@elementwise(
    input=lambda grad, ctx: grad.where(ctx.condition, 0),
    other=lambda grad, ctx: FUNCTIONS["where"](ctx.condition, 0, grad),
    saves="condition",
    forms=NO_INPLACE,
    exact=True,
)
def where(condition: Array, input: Array, other: Array) -> Any:
    if np.asarray(condition).dtype != bool:
        raise invalid_call("the condition of where must be a boolean tensor")
    return np.where(condition, input, other)


def _where_function(condition: Tensor, *args: Any, **kwargs: Any) -> Any:
    """With the condition alone, it gives the indices at which that holds."""
    if args or kwargs:
        return where.with_out(condition, *args, **kwargs)
    return condition.nonzero(as_tuple=True)


FUNCTIONS["where"] = _where_function


@method("where")
def _where_method(input: Tensor, condition: Tensor, other: Operand) -> Tensor:
    """The one method whose tensor is not the function's first argument."""
    return where(condition, input, other)


def _unless_lost(grad: Tensor, lost: Tensor, tied: Tensor) -> Tensor:
    """The winner takes the gradient, and a tie shares it."""
    return where(lost, 0, where(tied, grad / 2, grad))


@elementwise(
    input=lambda grad, ctx: _unless_lost(grad, ctx.input < ctx.other, ctx.input == ctx.other),
    other=lambda grad, ctx: _unless_lost(grad, ctx.other < ctx.input, ctx.input == ctx.other),
    saves="input other",
    forms=NO_INPLACE,
    exact=True,
    kink=lambda args: args.input == args.other,
)
def maximum(input: Array, other: Array) -> Any:
    return np.maximum(input, other)


@elementwise(
    input=lambda grad, ctx: _unless_lost(grad, ctx.input > ctx.other, ctx.input == ctx.other),
    other=lambda grad, ctx: _unless_lost(grad, ctx.other > ctx.input, ctx.input == ctx.other),
    saves="input other",
    forms=NO_INPLACE,
    exact=True,
    kink=lambda args: args.input == args.other,
)
def minimum(input: Array, other: Array) -> Any:
    return np.minimum(input, other)


def _bounds(min: Any, max: Any) -> tuple[Any, Any]:
    return -math.inf if min is None else min, math.inf if max is None else max


def _clamp_by_input(grad: Tensor, input: Tensor, min: Tensor | None, max: Tensor | None) -> Tensor:
    low, high = _bounds(min, max)
    return where(input.ge(low) & input.le(high), grad, 0)


def _clamp_by_min(grad: Tensor, input: Tensor, min: Tensor, max: Tensor | None) -> Tensor:
    low, high = _bounds(min, max)
    return where(input.lt(low) & min.le(high), grad, 0)


def _clamp_by_max(grad: Tensor, input: Tensor, min: Tensor | None, max: Tensor) -> Tensor:
    low, high = _bounds(min, max)
    return where(input.gt(high) | max.lt(low), grad, 0)


def _clamp_ties(args: Arguments) -> Any:
    low, high = _bounds(args.min, args.max)
    return (args.input == low) | (args.input == high) | (low == high)


@elementwise(
    input=lambda grad, ctx: _clamp_by_input(grad, ctx.input, ctx.min, ctx.max),
    min=lambda grad, ctx: _clamp_by_min(grad, ctx.input, ctx.min, ctx.max),
    max=lambda grad, ctx: _clamp_by_max(grad, ctx.input, ctx.min, ctx.max),
    saves="input min max",
    kink=_clamp_ties,
    exact=True,
)
def clamp(input: Array, min: Array | None = None, max: Array | None = None) -> Any:
    if min is None and max is None:
        raise invalid_call("clamp needs at least one of min and max")
    raised = input if min is None else np.maximum(input, min)
    return raised if max is None else np.minimum(raised, max)
