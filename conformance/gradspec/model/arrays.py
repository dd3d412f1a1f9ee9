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
    """Complex numbers are, too."""
    return array.dtype.kind in "fc" or array.dtype == ml_dtypes.bfloat16


def is_complex(array: Any) -> bool:
    return bool(np.iscomplexobj(array))


def wide(array: Any) -> Array:
    """In float64, or in complex128."""
    given = np.asarray(array)
    return np.asarray(given, complex if given.dtype.kind == "c" else float)


@cache
def dtype_of_parts(name: str) -> np.dtype[Any]:
    """A real dtype stays as it is."""
    return np.empty(0, dtype_named(name)).real.dtype


@np.errstate(invalid="ignore", over="ignore")
def gaps(expected: Array | bool, actual: Array | bool) -> Array:
    """How far apart each two elements are. NaN is infinitely far from all but itself."""
    first, second = wide(expected), wide(actual)
    agree = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(agree, 0, np.fmin(np.abs(first - second), np.inf))


def largest_finite(array: Array | bool) -> float:
    sizes = np.abs(wide(array))
    return float(sizes[np.isfinite(sizes)].max(initial=0))
