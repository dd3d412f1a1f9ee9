"""Comparisons, and the logic that combines their results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array, DType
from ..errors import invalid_call
from ..kernel import kernel
from ..promotion import promoted
from ..registry import Forms
from ..tensors import Tensor
from .elementwise import zero

# A boolean result has no history (FLAG-3). The in-place form keeps the target's dtype, and with
# it a history that passes back zeros (INPL-6).
comparison = kernel(
    "compare",
    Forms.ALL,
    derivatives={"input": zero, "other": zero},
    order=0,
    exact=True,
    broadcasts=True,
    write_rule="INPL-6",
    kink=lambda args: args.input == args.other,
)


@comparison
def eq(input: Array, other: Array) -> Any:
    return input == other


@comparison
def ne(input: Array, other: Array) -> Any:
    return input != other


@comparison
def lt(input: Array, other: Array) -> Any:
    return input < other


@comparison
def le(input: Array, other: Array) -> Any:
    return input <= other


@comparison
def gt(input: Array, other: Array) -> Any:
    return input > other


@comparison
def ge(input: Array, other: Array) -> Any:
    return input >= other


def _integral(args: Arguments) -> DType:
    dtype = promoted(args)
    if dtype.can_require_grad:
        raise invalid_call(f"bitwise operators take integers and booleans, not {dtype}")
    return dtype


def _bitwise(
    *operands: str, family: str | None = "compare"
) -> Callable[[Callable[..., Any]], object]:
    derivatives = dict.fromkeys(operands, zero)
    return kernel(
        family, Forms.ALL, derivatives=derivatives, dtype=_integral, order=0, broadcasts=True
    )


@_bitwise("input")
def bitwise_not(input: Array) -> Any:
    return ~input


@_bitwise("input", "other")
def bitwise_and(input: Array, other: Array) -> Any:
    return input & other


@_bitwise("input", "other")
def bitwise_or(input: Array, other: Array) -> Any:
    return input | other


@_bitwise("input", "other")
def bitwise_xor(input: Array, other: Array) -> Any:
    return input ^ other


@_bitwise("input", "other", family=None)
def bitwise_left_shift(input: Array, other: Array) -> Any:
    return input << other


@_bitwise("input", "other", family=None)
def bitwise_right_shift(input: Array, other: Array) -> Any:
    return input >> other


def _logical(*operands: str) -> Callable[[Callable[..., Any]], object]:
    traits: dict[str, Any] = {"exact": True, "broadcasts": True, "write_rule": "INPL-6"}
    derivatives = dict.fromkeys(operands, zero)
    return kernel("compare", Forms.CALLS | Forms.OUT, derivatives=derivatives, order=0, **traits)


@_logical("input")
def logical_not(input: Array) -> Any:
    return np.logical_not(input)


@_logical("input", "other")
def logical_and(input: Array, other: Array) -> Any:
    return np.logical_and(input, other)


@_logical("input", "other")
def logical_or(input: Array, other: Array) -> Any:
    return np.logical_or(input, other)


@_logical("input", "other")
def logical_xor(input: Array, other: Array) -> Any:
    return np.logical_xor(input, other)


predicate = kernel("compare", Forms.CALLS, derivatives={"input": zero}, order=0, exact=True)


@predicate
def isnan(input: Array) -> Any:
    return np.isnan(input)


@predicate
def isinf(input: Array) -> Any:
    return np.isinf(input)


@predicate
def isfinite(input: Array) -> Any:
    return np.isfinite(input)


@composite(forms=Forms.CALLS, inlined=True)
def equal(input: Tensor, other: Tensor) -> bool:
    return np.array_equal(input.array, other.array)


@composite(forms=Forms.CALLS, inlined=True)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return np.allclose(input.array, other.array, rtol, atol, equal_nan)
