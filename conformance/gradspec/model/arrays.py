"""Tensors outside any backend, as NumPy arrays."""

from __future__ import annotations

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to work it out."""
    return dtype.name


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """With a module or without, as `torch.float32` or `float32`."""
    return np.dtype(name.rpartition(".")[2])


def is_floating(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype == ml_dtypes.bfloat16


@np.errstate(invalid="ignore", over="ignore")
def gaps(expected: Array | bool, actual: Array | bool) -> Array:
    """How far apart each two elements are. NaN is infinitely far from all but itself."""
    first, second = np.asarray(expected, float), np.asarray(actual, float)
    agree = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(agree, 0, np.fmin(np.abs(first - second), np.inf))


def largest_finite(array: Array | bool) -> float:
    sizes = np.abs(np.asarray(array, float))
    return float(sizes[np.isfinite(sizes)].max(initial=0))
