"""Arithmetic, steps and choices, which broadcast their operands and treat each element alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Arguments
from ..composite import composite, limits_of
from ..dtypes import Array, DType, Number, boolean
from ..errors import invalid_call, require, violation
from ..kernel import Derivative, Kernel, kernel
from ..promotion import (
    Operand,
    floating,
    keeping_float64,
    of_input,
    only_floating,
    promote,
    promoted,
    require_floating,
    require_identical,
    result_type,
)
from ..registry import FUNCTIONS, Forms, function_and_method, method
from ..tensors import Tensor
from ..watching import KINK

NO_INPLACE = Forms.CALLS | Forms.OUT


def elementwise(
    dtype: Callable[..., DType] = promoted,
    *,
    forms: Forms = Forms.ALL,
    family: str | None = "elementwise",
    module: str = "torch",
    kink: Callable[..., Any] | None = None,
    exact: bool = False,
    keeps_zeros: bool = False,
    saves: str | dict[str, str] = "",
    copies: str | None = None,
    **derivatives: Derivative,
) -> Callable[[Callable[..., Any]], Kernel]:
    """An operator that `keeps_zeros` of its input keeps it sparse (GRAPH-15)."""
    return kernel(
        family,
        forms,
        module=module,
        derivatives=derivatives,
        saves=saves,
        copies=copies,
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


def at_zero(args: Arguments) -> Any:
    return args.input == 0


def _at_integers(args: Arguments) -> Any:
    return is_whole(args.input)


def is_whole(values: Array) -> Any:
    return values == np.round(values)


@elementwise(accurate=unchanged, usual=unchanged, family=None, forms=Forms.NONE)
def refined(accurate: Array, usual: Array) -> Any:
    """Two ways to one number, of which one is detached. To be as good as `usual` is enough for
    OP-1, though that cancels or overflows somewhere. OP-7 asks for more.
    """
    return accurate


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


def _with_a_number(args: Arguments) -> DType:
    return result_type(args.input, args.other)


@composite("elementwise", Forms.FUNCTION, dtype=_with_a_number)
def rsub(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    return sub(other, input, alpha=alpha)


@composite("elementwise", aliases=True, inlined=True)
def positive(input: Tensor) -> Tensor:
    require(input.dtype is not boolean, "a boolean has no sign")
    return input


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


@elementwise(input=lambda grad, ctx: grad * 2 * ctx.input, saves="input")
def square(input: Array) -> Any:
    return input * input


@composite("elementwise", Forms.ALL, dtype=floating)
def deg2rad(input: Tensor) -> Tensor:
    return input * (math.pi / 180)


@composite("elementwise", Forms.ALL, dtype=floating)
def rad2deg(input: Tensor) -> Tensor:
    return input * (180 / math.pi)


@keeping_float64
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
    kink=lambda args: bool(args.rounding_mode) and is_whole(args.input / args.other),
)
def div(input: Array, other: Array, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return input / other
    if rounding_mode not in ("floor", "trunc"):
        raise invalid_call(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    if input.dtype.kind == "c":
        raise violation("CPLX-6", "a complex quotient cannot be rounded")
    _check_divisor(other)
    if rounding_mode == "floor":
        return input // other
    if input.dtype.kind == "f":
        return np.trunc(input / other)
    return (input - np.fmod(input, other)) // other


@composite("elementwise", Forms.ALL, order=0, dtype=_with_a_number)
def floor_divide(input: Operand, other: Operand) -> Tensor:
    return div(input, other, rounding_mode="floor")


def _check_divisor(divisor: Array) -> None:
    if divisor.dtype.kind != "f" and not divisor.all():
        raise invalid_call("ZeroDivisionError: an integer divisor is zero")


@elementwise(
    input=unchanged,
    other=lambda grad, ctx: -grad * div(ctx.input, ctx.other, rounding_mode="trunc"),
    saves={"other": "input other"},
    kink=lambda args: is_whole(args.input / args.other),
)
def fmod(input: Array, other: Array) -> Any:
    _check_divisor(other)
    return np.fmod(input, other)


@elementwise(
    input=unchanged,
    other=lambda grad, ctx: -grad * div(ctx.input, ctx.other, rounding_mode="floor"),
    saves={"other": "input other"},
    kink=lambda args: is_whole(args.input / args.other),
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


def _addcdiv_dtype(args: Arguments) -> DType:
    """The quotient of two integers is refused too, since it once was rounded."""
    require_floating(promote([args.tensor1, args.tensor2]))
    return only_floating(args)


@elementwise(
    _addcdiv_dtype,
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
    """From the nearer end, which a large other end then does not drown."""
    way = end - input
    return np.where(np.abs(weight) < 0.5, input + weight * way, end - (1 - weight) * way)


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


@elementwise(input=zero, kink=lambda args: is_whole(args.input * 10.0**args.decimals + 0.5))
def round(input: Array, *, decimals: int = 0) -> Any:
    rounded = np.round(input, decimals)
    return np.where(np.isinf(rounded), input, rounded)


@elementwise(only_floating, input=unchanged, kink=_at_integers)
def frac(input: Array) -> Any:
    return input - np.trunc(input)


@elementwise(input=zero, kink=at_zero, exact=True)
def sign(input: Array) -> Any:
    return np.select([input > 0, input < 0], [1, -1], 0)


@composite("elementwise", Forms.ALL, "input result")
def sgn(input: Tensor) -> Tensor:
    if not input.is_complex():
        return sign(input)
    is_zero = input.eq(0)  # CPLX-5
    return where(is_zero, 0, input / abs(where(is_zero, 1, input)))


class Float(NamedTuple):
    mantissa: Tensor
    exponent: Tensor


@composite(
    "elementwise",
    saves="result1",
    dtype=only_floating,
    events={KINK: lambda args: np.isin(np.frexp(args.input.array)[0], (0, 0.5, -0.5))},
)
def frexp(input: Tensor) -> Float:
    exponent = np.asarray(np.frexp(input.array)[1])
    # The whole power would overflow for a subnormal number.
    first, second = (Tensor.holding(np.exp2(-1.0 * e)) for e in (exponent // 2, -(-exponent // 2)))
    return Float(input * first * second, Tensor.holding(exponent))


# Choices between operands.


@elementwise(
    input=lambda grad, ctx: grad * sign(ctx.input), saves="input", kink=at_zero, exact=True
)
def abs(input: Array) -> Any:
    return np.abs(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * sign(ctx.input) * sign(ctx.result),
    other=zero,
    saves={"input": "input result"},
    kink=lambda args: (args.input == 0) | (args.other == 0),
    exact=True,
)
def copysign(input: Array, other: Array) -> Any:
    return np.copysign(input, other)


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


_CHOICE: dict[str, Any] = {
    "saves": "input other",
    "forms": NO_INPLACE,
    "exact": True,
    "kink": lambda args: args.input == args.other,
}


def _unless_lost(grad: Tensor, lost: Tensor, tied: Tensor) -> Tensor:
    """The winner takes the gradient, and a tie shares it."""
    return where(lost, 0, where(tied, grad / 2, grad))


@elementwise(
    input=lambda grad, ctx: _unless_lost(grad, ctx.input < ctx.other, ctx.input == ctx.other),
    other=lambda grad, ctx: _unless_lost(grad, ctx.other < ctx.input, ctx.input == ctx.other),
    **_CHOICE,
)
def maximum(input: Array, other: Array) -> Any:
    return np.maximum(input, other)


@elementwise(
    input=lambda grad, ctx: _unless_lost(grad, ctx.input > ctx.other, ctx.input == ctx.other),
    other=lambda grad, ctx: _unless_lost(grad, ctx.other > ctx.input, ctx.input == ctx.other),
    **_CHOICE,
)
def minimum(input: Array, other: Array) -> Any:
    return np.minimum(input, other)


@elementwise(
    input=lambda grad, ctx: where(ctx.input.ge(ctx.other) | ctx.other.isnan(), grad, 0),
    other=lambda grad, ctx: where(ctx.input.ge(ctx.other) | ctx.other.isnan(), 0, grad),
    **_CHOICE,
)
def fmax(input: Array, other: Array) -> Any:
    return np.fmax(input, other)


@elementwise(
    input=lambda grad, ctx: where(ctx.input.le(ctx.other) | ctx.other.isnan(), grad, 0),
    other=lambda grad, ctx: where(ctx.input.le(ctx.other) | ctx.other.isnan(), 0, grad),
    **_CHOICE,
)
def fmin(input: Array, other: Array) -> Any:
    return np.fmin(input, other)


@composite("elementwise", Forms.ALL, "input", dtype=of_input)
def nan_to_num(
    input: Tensor,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    if not input.dtype.can_require_grad:
        return input
    largest = float(limits_of(input).max)
    cells = input.reading.stored(input)  # The parts of a complex number are replaced apart.
    finite = np.nan_to_num(
        cells.array,
        nan=nan or 0,
        posinf=largest if posinf is None else posinf,
        neginf=-largest if neginf is None else neginf,
    )
    return input.reading.read(where(cells.isfinite(), cells, Tensor.holding(np.asarray(finite))))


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


def _also(name: str, call: Callable[..., Any], in_place: Callable[..., Any]) -> None:
    function_and_method(name, call)
    method(f"{name}_")(lambda *args, **kwargs: in_place(*args, **kwargs))


_also("true_divide", div.with_out, div.in_place)
_also("clamp_min", clamp.with_out, clamp.in_place)
_also(
    "clamp_max",
    lambda input, max, **out: clamp.with_out(input, max=max, **out),
    lambda input, max: clamp.in_place(input, max=max),
)
