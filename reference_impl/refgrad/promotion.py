"""The dtype in which an operator computes. A declaration picks one of these as its `dtype`."""

from __future__ import annotations

from collections.abc import Sequence

from . import dtypes
from .dtypes import DType, Number
from .errors import invalid_call
from .tensors import Tensor

Operand = Tensor | Number


def promoted(operands: Sequence[Operand]) -> DType:
    """Tensors with dimensions decide, then 0-d tensors, then Python numbers."""
    if isinstance(first := operands[0], Tensor) and all(
        isinstance(each, Tensor) and each.dtype is first.dtype for each in operands
    ):
        return first.dtype
    return dtypes.promote_ranked(
        (0 if each.ndim else 1, each.dtype)
        if isinstance(each, Tensor)
        else (2, dtypes.of_number(each))
        for each in operands
    )


def floating(operands: Sequence[Operand]) -> DType:
    """As `promoted`, but integers and booleans become the default dtype."""
    dtype = promoted(operands)
    return dtype if dtype.is_floating_point else dtypes.get_default_dtype()


def only_floating(operands: Sequence[Operand]) -> DType:
    dtype = promoted(operands)
    if not dtype.is_floating_point:
        raise invalid_call(f"expected floating-point operands, not {dtype}")
    return dtype


def identical(operands: Sequence[Tensor]) -> DType:
    found = {operand.dtype for operand in operands}
    if len(found) > 1:
        raise invalid_call(f"expected operands of one dtype, not {sorted(map(str, found))}")
    return found.pop()


def identical_floating(operands: Sequence[Tensor]) -> DType:
    identical(operands)
    return only_floating(operands)


def floating_or_given(input: Tensor, dtype: DType | None) -> DType:
    chosen = dtype or input.dtype
    if not chosen.is_floating_point:
        raise invalid_call(f"expected a floating-point dtype, not {chosen}")
    return chosen


def summed(input: Tensor, dtype: DType | None = None) -> DType:
    """Integers and booleans are added and multiplied as int64."""
    return dtype or (input.dtype if input.dtype.is_floating_point else dtypes.int64)


def of_input(input: Tensor) -> DType:
    return input.dtype


def result_type(tensor: Operand, other: Operand) -> DType:
    return promoted([tensor, other])
