"""Comparisons, and the logic that combines their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..dtypes import Array, DType
from ..errors import invalid_call
from ..kernel import kernel
from ..promotion import Operand, promoted
from ..registry import Forms, as_written
from ..tensors import Tensor
from .elementwise import zero

# A boolean result has no history (FLAG-3). The in-place form keeps the target's dtype, and with
# it a history that passes back zeros (INPL-6).
comparison = kernel(
    "compare",
    Forms.ALL,
    {"input": zero, "other": zero},
    order=0,
    exact=True,
    broadcasts=True,
    write_rule="INPL-6",
    kink=lambda input, other: input == other,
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


def _integral(operands: Sequence[Operand]) -> DType:
    dtype = promoted(operands)
    if dtype.is_floating_point:
        raise invalid_call(f"bitwise operators take integers and booleans, not {dtype}")
    return dtype


def _bitwise(*operands: str) -> Callable[[Callable[..., Any]], object]:
    return kernel(None, Forms.ALL, dict.fromkeys(operands, zero), dtype=_integral, broadcasts=True)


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


@_bitwise("input", "other")
def bitwise_left_shift(input: Array, other: Array) -> Any:
    return input << other


@_bitwise("input", "other")
def bitwise_right_shift(input: Array, other: Array) -> Any:
    return input >> other


@kernel(None, Forms.CALLS, {"input": zero}, exact=True)
def isnan(input: Array) -> Any:
    return np.isnan(input)


@kernel(None, Forms.CALLS, {"input": zero}, exact=True)
def isfinite(input: Array) -> Any:
    return np.isfinite(input)


@as_written(None)
def all(input: Tensor) -> Tensor:
    return Tensor.holding(np.asarray(input.array.all()), device=input.device)


@as_written(None)
def any(input: Tensor) -> Tensor:
    return Tensor.holding(np.asarray(input.array.any()), device=input.device)


@as_written(None)
def equal(input: Tensor, other: Tensor) -> bool:
    return np.array_equal(input.array, other.array)


@as_written(None)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return np.allclose(input.array, other.array, rtol, atol, equal_nan)
