"""Running totals along a dimension, and the differences that undo them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..composite import composite
from ..dtypes import Array, DType, Number
from ..errors import require
from ..geometry import wrap_dim, wrap_dims
from ..kernel import kernel
from ..promotion import floating, identical_floating, promoted, summed
from ..registry import FUNCTIONS, Forms
from ..tensors import Tensor
from .flat import constant
from .shape import cat


@kernel(
    "reduce",
    Forms.ALL,
    derivatives={"input": lambda grad, ctx: grad.flip(ctx.dim).cumsum(ctx.dim).flip(ctx.dim)},
    dtype=summed,
)
def cumsum(input: Array, dim: int, *, dtype: DType | None = None) -> Any:
    return np.cumsum(input, wrap_dim(dim, input.ndim)).reshape(input.shape)


def _scanned(input: Tensor, dim: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The totals at odd places are those of the pairs. Nothing is undone by dividing."""
    terms = input.movedim(dim, 0)
    if not input.ndim or (size := len(terms)) < 2:
        return terms.movedim(0, dim)
    odd = _scanned(combine(terms[:-1:2], terms[1::2]), 0, combine)
    even = combine(odd[: (size - 1) // 2], terms[2::2])
    places = np.argsort(np.r_[0:size:2, 1:size:2])
    return cat([terms[:1], even, odd])[constant(places)].movedim(0, dim)


@composite("reduce", Forms.ALL, "input result", dtype=summed)
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    return _scanned(input, dim, Tensor.__mul__)


@composite("reduce", saves="input result", dtype=identical_floating)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    return _scanned(input, dim, FUNCTIONS["logaddexp"])


def _neighbours(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    require(input.ndim, "a 0-d tensor has no neighbours")
    size = input.shape[wrap_dim(dim, input.ndim)]
    return input.narrow(dim, 0, max(size - 1, 0)), input.narrow(dim, min(size, 1), max(size - 1, 0))


@composite("reduce", dtype=promoted)
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    require(input.ndim and n >= 0, "expected a tensor with dimensions, and n >= 0")
    wrap_dim(dim, input.ndim)
    if n:
        input = cat([each for each in (prepend, input, append) if each is not None], dim)
    for _ in range(n):
        earlier, later = _neighbours(input, dim)
        input = later - earlier
    return input


def _trapezoids(y: Tensor, x: Tensor | None, dx: Number, dim: int) -> tuple[Tensor, int]:
    """Their areas, and the dimension along which they lie."""
    left, right = _neighbours(y, dim)
    dim = wrap_dim(dim, y.ndim) - y.ndim
    if x is None:
        return (left + right) * dx / 2, dim
    if x.ndim == 1:
        require(len(x) == y.shape[dim], "there must be one point for each value")
        x = x.reshape(-1, *[1] * (-dim - 1))
    x = x.reshape(*[1] * (y.ndim - x.ndim), *x.shape) if x.ndim < y.ndim else x
    return (left + right) * diff.function(x, 1, dim) / 2, dim


@composite("reduce", Forms.FUNCTION, dtype=floating)
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Number = 1, dim: int = -1) -> Tensor:
    areas, dim = _trapezoids(y, x, dx, dim)
    return areas.sum(dim)


FUNCTIONS["trapz"] = trapezoid


@composite("reduce", Forms.FUNCTION, dtype=floating)
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number = 1, dim: int = -1
) -> Tensor:
    return cumsum(*_trapezoids(y, x, dx, dim))


def _slopes(values: Tensor, spacing: Tensor | Number, edge_order: int) -> Tensor:
    """Along the last dimension: of the parabola through each point and its neighbours."""
    require(values.shape[-1] > edge_order, f"edge_order {edge_order} needs more points")
    if isinstance(spacing, Tensor):
        require(spacing.shape == values.shape[-1:], "there must be one coordinate for each point")
        gaps = diff.function(spacing)
    else:
        gaps = constant(np.full(values.shape[-1] - 1, float(spacing)))
    chords = diff.function(values) / gaps
    bends = diff.function(chords) / (gaps[:-1] + gaps[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * gaps[0], last + bends[..., -1:] * gaps[-1]
    return cat([first, chords[..., :-1] + bends * gaps[:-1], last], -1)


@composite("reduce", Forms.FUNCTION, "input", dtype=floating)
def gradient(
    input: Tensor,
    *,
    spacing: Number | Sequence[Number | Tensor] | None = None,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    dims = range(input.ndim) if dim is None else wrap_dims(dim, input.ndim)
    steps = spacing if isinstance(spacing, Sequence) else [spacing or 1] * len(dims)
    require(
        (input.ndim or not dims) and len(steps) == len(dims),
        "there must be one spacing for each dimension",
    )
    require(edge_order in (1, 2), f"edge_order is 1 or 2, not {edge_order}")
    return tuple(
        _slopes(input.movedim(each, -1), step, edge_order).movedim(-1, each)
        for each, step in zip(dims, steps, strict=True)
    )
