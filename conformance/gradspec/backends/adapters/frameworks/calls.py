"""What the arguments of PyTorch's calls come to, in the terms that other frameworks use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from refgrad.geometry import Shape

Sizes = int | Sequence[int]


def per_dim(sizes: Sizes, rank: int) -> Shape:
    return (sizes,) * rank if isinstance(sizes, int) else tuple(sizes)


def spread(tensors: Sequence[Operand]) -> str:
    return ", ".join(map(str, tensors))


def correction_of(unbiased: bool, correction: float | None) -> float:
    return int(unbiased) if correction is None else correction


def rms_eps(input: Operand, eps: float | None) -> float:
    default = np.finfo(np.float64 if input.dtype in ("float64", "complex128") else np.float32).eps
    return float(default) if eps is None else eps


def pad_widths(input: Operand, pad: Sequence[int]) -> list[tuple[int, int]]:
    """Before and after each dimension. PyTorch starts with the last."""
    widths = list(zip(pad[::2], pad[1::2], strict=True))
    return [(0, 0)] * (input.ndim - len(widths)) + widths[::-1]


def resized(input: Operand, size: Any, scale_factor: Any, recomputes: bool | None) -> Shape | None:
    """The sides after `interpolate`. `None` if its scale is not their ratio to the input's."""
    sides = input.shape[2:]
    if scale_factor is None:
        return per_dim(size, len(sides))
    exact = [float(each) for each in np.multiply(sides, scale_factor)]
    is_ratio = recomputes or all(each.is_integer() for each in exact)
    return tuple(map(math.floor, exact)) if is_ratio else None


def is_multiple(sides: Shape, input: Operand) -> bool:
    """Whether each pixel is repeated equally often, so that all rules for the nearest agree."""
    return all(new % old == 0 for new, old in zip(sides, input.shape[2:], strict=True))


def is_determinant_positive(input: Operand) -> bool:
    """Elsewhere `logdet` is not the second result of `slogdet`."""
    if input.is_complex:
        return False
    with np.errstate(all="ignore"):
        return bool((np.linalg.slogdet(input.values.astype(float))[0] > 0).all())


def is_hermitian(matrices: Operand) -> bool:
    return np.array_equal(matrices.values, matrices.values.swapaxes(-1, -2).conj())
