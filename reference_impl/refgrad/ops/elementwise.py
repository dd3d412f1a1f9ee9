"""Operators that broadcast their operands and treat each element alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from ..dtypes import Array, DType, Number
from ..errors import invalid_call, violation
from ..kernel import Kernel, kernel
from ..promotion import Operand, floating, identical, only_floating, promoted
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
    **derivatives: Callable[..., Tensor],
) -> Callable[[Callable[..., Any]], Kernel]:
    """An operator that `keeps_zeros` of its input keeps it sparse (GRAPH-15)."""
    sparse = (lambda input: input.is_sparse) if keeps_zeros else (lambda: False)
    traits: dict[str, Any] = {"dtype": dtype, "kink": kink, "exact": exact, "sparse": sparse}
    return kernel(family, forms, derivatives, broadcasts=True, **traits)


def unchanged(grad: Tensor) -> Tensor:
    return grad


def zero(grad: Tensor) -> Tensor:
    return grad.new_zeros(grad.shape)


def _is_zero(input: Array) -> Any:
    return input == 0


def _is_unit(input: Array) -> Any:
    return np.abs(input) == 1


def _is_whole(input: Array) -> Any:
    return input == np.round(input)


# Arithmetic.


def _sum_is_sparse(input: Tensor, other: Tensor) -> bool:
    if input.is_sparse and not other.is_sparse:
        raise violation("GRAPH-15", "add(sparse, dense) is not supported; swap the operands")
    return input.is_sparse


@kernel(
    "elementwise",
    Forms.ALL,
    {"input": unchanged, "other": lambda grad, alpha: grad if alpha == 1 else grad * alpha},
    broadcasts=True,
    sparse=_sum_is_sparse,
)
def add(input: Array, other: Array, *, alpha: Number = 1) -> Any:
    return input + (other if alpha == 1 else alpha * other)


@elementwise(input=unchanged, other=lambda grad, alpha: grad * -alpha)
def sub(input: Array, other: Array, *, alpha: Number = 1) -> Any:
    return input - (other if alpha == 1 else alpha * other)


@elementwise(input=lambda grad: -grad, exact=True, keeps_zeros=True)
def neg(input: Array) -> Any:
    return -input


@elementwise(
    input=lambda grad, other: grad * other, other=lambda grad, input: grad * input, keeps_zeros=True
)
def mul(input: Array, other: Array) -> Any:
    return input * other


def _quotient_dtype(operands: Sequence[Operand], rounding_mode: str | None) -> DType:
    return promoted(operands) if rounding_mode else floating(operands)


@elementwise(
    _quotient_dtype,
    keeps_zeros=True,
    input=lambda grad, other, rounding_mode: zero(grad) if rounding_mode else grad / other,
    other=lambda grad, input, other, rounding_mode: (
        zero(grad) if rounding_mode else -grad * (input / other) / other
    ),
    kink=lambda input, other, rounding_mode: bool(rounding_mode) and _is_whole(input / other),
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
    other=lambda grad, input, other: -grad * div(input, other, rounding_mode="trunc"),
    kink=lambda input, other: _is_whole(input / other),
)
def fmod(input: Array, other: Array) -> Any:
    _check_divisor(other)
    return np.fmod(input, other)


@elementwise(
    input=unchanged,
    other=lambda grad, input, other: -grad * div(input, other, rounding_mode="floor"),
    kink=lambda input, other: _is_whole(input / other),
)
def remainder(input: Array, other: Array) -> Any:
    _check_divisor(other)
    return np.remainder(input, other)


@elementwise(floating, input=lambda grad, result: -grad * result * result)
def reciprocal(input: Array) -> Any:
    return 1 / input


@elementwise(
    input=unchanged,
    tensor1=lambda grad, tensor2, value: grad * tensor2 * value,
    tensor2=lambda grad, tensor1, value: grad * tensor1 * value,
)
def addcmul(input: Array, tensor1: Array, tensor2: Array, *, value: Number = 1) -> Any:
    return input + value * tensor1 * tensor2


@elementwise(
    only_floating,
    input=unchanged,
    tensor1=lambda grad, tensor2, value: grad * value / tensor2,
    tensor2=lambda grad, tensor1, tensor2, value: -grad * value * (tensor1 / tensor2) / tensor2,
)
def addcdiv(input: Array, tensor1: Array, tensor2: Array, *, value: Number = 1) -> Any:
    return input + value * tensor1 / tensor2


def _lerp_dtype(input: Tensor, end: Tensor, weight: Operand) -> DType:
    """Only a weight without dimensions is promoted."""
    identical([input, end, *([weight] if isinstance(weight, Tensor) and weight.ndim else [])])
    return only_floating([input, end, weight])


@elementwise(
    _lerp_dtype,
    input=lambda grad, weight: grad * (1 - weight),
    end=lambda grad, weight: grad * weight,
    weight=lambda grad, input, end: grad * (end - input),
)
def lerp(input: Array, end: Array, weight: Array) -> Any:
    return input + weight * (end - input)


# Powers and logarithms.


@elementwise(family=None, forms=Forms(0), exact=True, input=unchanged)
def decremented(input: Array) -> Any:
    """Exact, since a whole exponent that an audit's noise had moved would give NaN below zero."""
    return input - 1


def _pow_by_base(grad: Tensor, input: Tensor, exponent: Tensor) -> Tensor:
    # x ** 0 is constant even at x = 0, where the formula would give 0 * inf.
    base = where(input.eq(0) & exponent.eq(0), 1, input)
    return grad * exponent * base ** decremented(exponent)


def _pow_by_exponent(grad: Tensor, input: Tensor, exponent: Tensor, result: Tensor) -> Tensor:
    # 0 ** y is constant for y > 0, where the formula would give 0 * -inf.
    base = where(input.eq(0) & exponent.ge(0), 1, input.to(result.dtype))
    return grad * result * log(base)


def _pow_dtype(operands: Sequence[Operand], exponent: Operand) -> DType:
    dtype = promoted(operands)
    if isinstance(exponent, int) and exponent < 0 and not dtype.is_floating_point:
        raise invalid_call("integers cannot be raised to a negative number")
    return dtype


def _pow_kink(input: Array, exponent: Array, tracked: set[str]) -> Any:
    is_polynomial = (exponent >= 0) & _is_whole(exponent) & ("exponent" not in tracked)
    return (input == 0) & ~is_polynomial


@elementwise(
    _pow_dtype,
    input=_pow_by_base,
    exponent=_pow_by_exponent,
    kink=_pow_kink,
)
def pow(input: Array, exponent: Array) -> Any:
    if input.dtype.kind == "i":  # NumPy refuses negative powers of integers; they truncate.
        return np.where((exponent < 0) & (np.abs(input) != 1), 0, input ** np.abs(exponent))
    return input**exponent


@elementwise(floating, input=lambda grad, result: grad / (2 * result), kink=_is_zero)
def sqrt(input: Array) -> Any:
    return np.sqrt(input)


@elementwise(floating, input=lambda grad, result: -0.5 * grad * result**3, kink=_is_zero)
def rsqrt(input: Array) -> Any:
    return 1 / np.sqrt(input)


@elementwise(floating, input=lambda grad, result: grad * result)
def exp(input: Array) -> Any:
    return np.exp(input)


@elementwise(floating, family=None, input=lambda grad, input: grad * input.exp())
def expm1(input: Array) -> Any:
    return np.expm1(input)


@elementwise(floating, input=lambda grad, input: grad / input, kink=_is_zero)
def log(input: Array) -> Any:
    return np.log(input)


@elementwise(floating, input=lambda grad, input: grad / (input + 1), kink=lambda input: input == -1)
def log1p(input: Array) -> Any:
    return np.log1p(input)


# Circular and hyperbolic functions.


@elementwise(floating, input=lambda grad, input: grad * input.cos())
def sin(input: Array) -> Any:
    return np.sin(input)


@elementwise(floating, input=lambda grad, input: -grad * input.sin())
def cos(input: Array) -> Any:
    return np.cos(input)


@elementwise(floating, input=lambda grad, result: grad * (1 + result * result))
def tan(input: Array) -> Any:
    return np.tan(input)


@elementwise(floating, input=lambda grad, input: grad * rsqrt(1 - input * input), kink=_is_unit)
def asin(input: Array) -> Any:
    return np.arcsin(input)


@elementwise(floating, input=lambda grad, input: -grad * rsqrt(1 - input * input), kink=_is_unit)
def acos(input: Array) -> Any:
    return np.arccos(input)


@elementwise(floating, input=lambda grad, input: grad / (1 + input * input))
def atan(input: Array) -> Any:
    return np.arctan(input)


def _inverse_square(input: Tensor, other: Tensor) -> Tensor:
    """Zero at the origin, which makes both gradients of `atan2` zero there."""
    return where(input.eq(0) & other.eq(0), 0, reciprocal(input * input + other * other))


@elementwise(
    floating,
    input=lambda grad, input, other: grad * other * _inverse_square(input, other),
    other=lambda grad, input, other: -grad * input * _inverse_square(input, other),
    kink=lambda input, other: (input == 0) & (other <= 0),
)
def atan2(input: Array, other: Array) -> Any:
    return np.arctan2(input, other)


@elementwise(floating, input=lambda grad, input: grad * input.cosh())
def sinh(input: Array) -> Any:
    return np.sinh(input)


@elementwise(floating, input=lambda grad, input: grad * input.sinh())
def cosh(input: Array) -> Any:
    return np.cosh(input)


@elementwise(floating, input=lambda grad, result: grad * (1 - result * result))
def tanh(input: Array) -> Any:
    return np.tanh(input)


@elementwise(floating, input=lambda grad, result: grad * result * (1 - result))
def sigmoid(input: Array) -> Any:
    return scipy.special.expit(input)


# Special functions.

_ERF_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)


@elementwise(floating, input=lambda grad, input: grad * _ERF_SLOPE_AT_ZERO * exp(-input * input))
def erf(input: Array) -> Any:
    return scipy.special.erf(input)


@elementwise(
    floating,
    input=lambda grad, input: grad / _ERF_SLOPE_AT_ZERO * exp(input.erfinv() ** 2),
    kink=_is_unit,
)
def erfinv(input: Array) -> Any:
    return scipy.special.erfinv(input)


@elementwise(floating, input=lambda grad, input: grad * input.polygamma(0))
def lgamma(input: Array) -> Any:
    return scipy.special.gammaln(input)


@elementwise(
    floating,
    family=None,
    forms=Forms.METHOD,
    input=lambda grad, input, n: grad * input.polygamma(n + 1),
)
def polygamma(input: Array, n: int) -> Any:
    return scipy.special.polygamma(n, input)


# Steps: the derivative ignores the jumps.


@elementwise(input=zero, kink=_is_whole, exact=True)
def floor(input: Array) -> Any:
    return np.floor(input)


@elementwise(input=zero, kink=_is_whole, exact=True)
def ceil(input: Array) -> Any:
    return np.ceil(input)


@elementwise(input=zero, kink=_is_whole, exact=True)
def trunc(input: Array) -> Any:
    return np.trunc(input)


@elementwise(input=zero, kink=lambda input, decimals: _is_whole(input * 10.0**decimals + 0.5))
def round(input: Array, *, decimals: int = 0) -> Any:
    return np.round(input, decimals)


@elementwise(only_floating, input=unchanged, kink=_is_whole)
def frac(input: Array) -> Any:
    return input - np.trunc(input)


@elementwise(input=zero, kink=_is_zero, exact=True)
def sign(input: Array) -> Any:
    return np.select([input > 0, input < 0], [1, -1], 0)


# Choices between operands.


@elementwise(input=lambda grad, input: grad * sign(input), kink=_is_zero, exact=True)
def abs(input: Array) -> Any:
    return np.abs(input)


@elementwise(
    forms=NO_INPLACE,
    exact=True,
    input=lambda grad, condition: grad.where(condition, 0),
    other=lambda grad, condition: grad.where(~condition, 0),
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
    forms=NO_INPLACE,
    exact=True,
    input=lambda grad, input, other: _unless_lost(grad, input < other, input == other),
    other=lambda grad, input, other: _unless_lost(grad, other < input, input == other),
    kink=lambda input, other: input == other,
)
def maximum(input: Array, other: Array) -> Any:
    return np.maximum(input, other)


@elementwise(
    forms=NO_INPLACE,
    exact=True,
    input=lambda grad, input, other: _unless_lost(grad, input > other, input == other),
    other=lambda grad, input, other: _unless_lost(grad, other > input, input == other),
    kink=lambda input, other: input == other,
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


def _clamp_ties(input: Array, min: Array | None, max: Array | None) -> Any:
    low, high = _bounds(min, max)
    return (input == low) | (input == high) | (low == high)


@elementwise(
    input=_clamp_by_input, min=_clamp_by_min, max=_clamp_by_max, kink=_clamp_ties, exact=True
)
def clamp(input: Array, min: Array | None = None, max: Array | None = None) -> Any:
    if min is None and max is None:
        raise invalid_call("clamp needs at least one of min and max")
    raised = input if min is None else np.maximum(input, min)
    return raised if max is None else np.minimum(raised, max)
