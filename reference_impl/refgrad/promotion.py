"""The dtype in which an operator computes. A declaration picks one of these as its `dtype`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from . import dtypes
from .arguments import Arguments
from .dtypes import DType, Number
from .errors import invalid_call, require
from .tensors import Tensor

Operand = Tensor | Number
Rule = Callable[[Arguments], DType]
KEEP_FLOAT64: set[Rule] = set()


def keeping_float64(rule: Rule) -> Rule:
    """For a rule that gives float64 for such tensors and real numbers, unless `dtype` is given."""
    KEEP_FLOAT64.add(rule)
    return rule


def result_type(tensor: Operand, other: Operand) -> DType:
    return promote([tensor, other])


def promote(operands: Sequence[Operand]) -> DType:
    """Tensors with dimensions decide, then 0-d tensors, then Python numbers."""
    if (shared := _shared_dtype(operands)) and shared.can_require_grad:
        return shared
    return dtypes.promote_ranked(
        (0 if each.ndim else 1, each.dtype)
        if isinstance(each, Tensor)
        else (2, dtypes.of_number(each))
        for each in operands
    )


def _shared_dtype(operands: Sequence[Operand]) -> DType | None:
    """That of all the tensors, if they have only one and no number can change it."""
    shared = None
    for each in operands:
        if isinstance(each, complex):
            return None
        if isinstance(each, Tensor) and each.dtype is not shared:
            if shared:
                return None
            shared = each.dtype
    return shared


def require_identical(operands: Sequence[Tensor]) -> DType:
    found = {operand.dtype for operand in operands}
    if len(found) > 1:
        raise invalid_call(f"expected operands of one dtype, not {sorted(map(str, found))}")
    return found.pop()


def require_floating(dtype: DType) -> DType:
    """Here and below, that includes the complex dtypes, for an operator that takes them."""
    if not dtype.can_require_grad:
        raise invalid_call(f"expected floating-point operands, not {dtype}")
    return dtype


@keeping_float64
def promoted(args: Arguments) -> DType:
    return promote(args.operands)


def promoted_alike(args: Arguments) -> DType:
    """A 0-d tensor counts as any other, since it is given dimensions first."""
    found: list[DType] = [each.dtype for each in args.operands]
    return reduce(dtypes.promote_types, found)


@keeping_float64
def floating(args: Arguments) -> DType:
    """As `promoted`, but integers and booleans become the default dtype."""
    dtype = promote(args.operands)
    return dtype if dtype.can_require_grad else dtypes.get_default_dtype()


@keeping_float64
def only_floating(args: Arguments) -> DType:
    return require_floating(promote(args.operands))


@keeping_float64
def identical(args: Arguments) -> DType:
    return require_identical(args.operands)


@keeping_float64
def identical_floating(args: Arguments) -> DType:
    return require_floating(require_identical(args.operands))


@keeping_float64
def floating_or_given(args: Arguments) -> DType:
    return require_floating(args.dtype or args.input.dtype)


@keeping_float64
def summed(args: Arguments) -> DType:
    """Integers and booleans are added and multiplied as int64."""
    natural = of_input(args) if args.input.dtype.can_require_grad else dtypes.int64
    return vars(args).get("dtype") or natural


def of_filled(args: Arguments) -> DType:
    is_lost = not args.input.is_complex() and np.any(
        np.imag(getattr(args.value, "array", args.value))
    )
    require(not is_lost, "a complex value cannot be converted to a real dtype")
    return of_input(args)


def of_input(args: Arguments) -> DType:
    dtype: DType = args.input.dtype
    return dtype
