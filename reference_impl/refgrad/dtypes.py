"""Element types, and how operands of different types meet."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .errors import invalid_call

Array = NDArray[Any]
Number = bool | int | float
NUMBER_TYPES = (int, float, complex, np.number, np.bool_)


class Category(IntEnum):
    BOOLEAN = 0
    INTEGER = 1
    FLOATING = 2
    COMPLEX = 3


class DType:
    def __init__(self, name: str, category: Category) -> None:
        self.name = name
        self.category = category
        self.numpy = np.dtype(getattr(ml_dtypes, name, name))
        self.itemsize = self.numpy.itemsize
        self.is_floating_point = category is Category.FLOATING
        self.is_complex = category is Category.COMPLEX
        self.can_require_grad = category >= Category.FLOATING

    def to_real(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> DType:
        return complex128 if self.to_real() is float64 else complex64

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Dtypes are compared by identity, so a copy has to be the original."""
        return of_array, (np.empty(0, self.numpy),)


boolean = DType("bool", Category.BOOLEAN)
uint8 = DType("uint8", Category.INTEGER)
int8 = DType("int8", Category.INTEGER)
int16 = DType("int16", Category.INTEGER)
int32 = DType("int32", Category.INTEGER)
int64 = DType("int64", Category.INTEGER)
float16 = DType("float16", Category.FLOATING)
bfloat16 = DType("bfloat16", Category.FLOATING)
float32 = DType("float32", Category.FLOATING)
float64 = DType("float64", Category.FLOATING)
complex64 = DType("complex64", Category.COMPLEX)
complex128 = DType("complex128", Category.COMPLEX)

FLOATS = (float16, bfloat16, float32, float64)
ALL = (boolean, uint8, int8, int16, int32, int64, *FLOATS, complex64, complex128)
# Each of these names both a dtype, `torch.long`, and a cast, `x.long()`.
C_NAMES = {
    "bool": boolean,
    "short": int16,
    "int": int32,
    "long": int64,
    "half": float16,
    "bfloat16": bfloat16,
    "float": float32,
    "double": float64,
    "cfloat": complex64,
    "cdouble": complex128,
}

_BY_NUMPY = {each.numpy: each for each in ALL}
_default = float32


def get_default_dtype() -> DType:
    return _default


def set_default_dtype(dtype: DType) -> None:
    global _default
    if not dtype.is_floating_point:
        raise invalid_call("the default dtype must be a floating-point type", TypeError)
    _default = dtype


def of_array(array: Array) -> DType:
    if (dtype := _BY_NUMPY.get(array.dtype)) is None:
        raise invalid_call(f"tensors cannot hold elements of type {array.dtype}", TypeError)
    return dtype


def widest(dtype: DType) -> DType:
    """Of its kind. Integers and booleans stay as they are."""
    return float64 if dtype.is_floating_point else complex128 if dtype.is_complex else dtype


@np.errstate(all="ignore")
def cast(array: Array, dtype: DType) -> Array:
    """To a real dtype, it drops the imaginary part (CPLX-3)."""
    drops = array.dtype.kind == "c" and not dtype.is_complex and dtype is not boolean
    return (array.real if drops else array).astype(dtype.numpy, copy=False)


def of_result(values: Array, dtype: DType) -> DType:
    """For an operator that computes in `dtype`. `abs` makes real numbers, and `polar` complex."""
    return dtype.to_complex() if values.dtype.kind == "c" else dtype.to_real()


def of_number(number: object) -> DType:
    if isinstance(number, bool | np.bool_):
        return boolean
    if isinstance(number, int | np.integer):
        return int64
    if isinstance(number, float | np.floating):
        return _default
    if isinstance(number, complex | np.complexfloating):
        return _default.to_complex()
    raise invalid_call(f"expected a tensor or a number, not {type(number).__name__}", TypeError)


@cache
def promote_types(first: DType, second: DType) -> DType:
    if {first.category, second.category} == {Category.FLOATING, Category.COMPLEX}:
        return promote_types(first.to_complex(), second.to_complex())
    if first.category != second.category:
        return first if first.category > second.category else second
    if {first, second} == {float16, bfloat16}:
        return float32
    return _BY_NUMPY[np.promote_types(first.numpy, second.numpy)]


def promote_ranked(ranked: Iterable[tuple[int, DType]]) -> DType:
    """Types of one rank promote each other. A later rank counts only by a higher category."""
    by_rank: dict[int, DType] = {}
    for rank, dtype in ranked:
        by_rank[rank] = promote_types(by_rank.get(rank, dtype), dtype)
    in_order = [by_rank[rank] for rank in sorted(by_rank)]
    highest = max(in_order, key=lambda dtype: dtype.category)
    if highest.is_complex:  # It takes the precision of the first that has one (CPLX-3).
        return next(each for each in in_order if each.can_require_grad).to_complex()
    return highest


def can_cast(source: DType, target: DType) -> bool:
    return source.category <= target.category
