"""Indices and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.formulas import (
    MASKED_FILL_PROMOTES,
    integer_indices,
    picked,
    places_in,
    plain,
    reading_beyond,
    shortened,
    spare_slot,
)
from gradspec.backends.adapters.frameworks.tinygrad.common import (
    OUT_OF_RANGE,
    along,
    if_small,
    is_beyond,
)


def _scatter(
    input: Operand, dim: int, index: Operand, src: Operand | None, value: Any, reduce: str | None
) -> str | None:
    source = value if src is None else src
    return if_small(index, 64, f"{input}.scatter({dim}, {index}, {source}, {reduce!r})")


def _getitem(input: Operand, index: Sequence[Any]) -> str | None:
    has_mask = any(isinstance(each, Operand) and each.dtype == "bool" for each in index)
    return None if has_mask else f"{input}[{index}]"


def _is_subscript_beyond(input: Operand, index: Sequence[Any]) -> bool:
    taking = [each for each in index if each is not None]
    for position, each in enumerate(taking):
        if isinstance(each, Operand):
            is_from_end = any(earlier is ... for earlier in taking[:position])
            size = input.shape[position - len(taking) * is_from_end]
            if ((each.values < -size) | (each.values >= size)).any():
                return True
    return False


def _subscript_reading_zero(input: Operand, index: Sequence[Any]) -> str:
    parts, places = list(plain(index)), places_in(input)
    for position, dim in integer_indices(input, index):
        size, part = input.shape[dim], np.asarray(parts[position])
        parts[position] = np.where((-size <= part) & (part < size), part % max(size, 1), size)
        places = np.insert(places, size, input.values.size, dim)
    return picked(input, places[tuple(parts)])


def _is_beyond_dim(input: Operand, dim: int, index: Operand) -> bool:
    return -input.ndim <= dim < input.ndim and is_beyond(index, input.shape[dim])


def _take_along_dim(input: Operand, indices: Operand, dim: int | None) -> str | None:
    if dim is None:
        return f"{input}.flatten().gather(0, {indices}.flatten())"
    # `gather` does not broadcast.
    fits = np.array_equal(np.delete(input.shape, dim), np.delete(indices.shape, dim))
    return f"{input}.gather({dim}, {indices})" if fits else None


OPERATORS: dict[str, Spelling] = {
    "getitem.basic getitem.advanced": _getitem,
    "index_select": lambda input, dim, index: along(input, dim, index) if index.ndim == 1 else None,
    "gather": "{input}.gather({dim}, {index})",
    "scatter": _scatter,
    "scatter_add": "{input}.scatter_reduce({dim}, {index}, {src}, 'sum')",
    "scatter_reduce": lambda input, dim, index, src, reduce, include_self: if_small(
        index, 64, f"{input}.scatter_reduce({dim}, {index}, {src}, {reduce!r}, {include_self})"
    ),
    "take": "{input}.flatten()[{index}]",
    "take_along_dim": _take_along_dim,
    "masked_select": lambda input, mask: if_small(input, 64, f"{input}.masked_select({mask})"),
    "masked_fill": "{input}.masked_fill({mask}, {value})",
    "nonzero": lambda input: if_small(input, 64, f"{input}.nonzero()"),
    "embedding": "loaded(nn.Embedding(*{weight}.shape), weight={weight})({input})",
}

DIFFERENCES: list[Difference] = [
    MASKED_FILL_PROMOTES,
    Difference(
        "getitem.advanced", OUT_OF_RANGE, _is_subscript_beyond, gives=_subscript_reading_zero
    ),
    Difference(
        "index_select",
        OUT_OF_RANGE,
        _is_beyond_dim,
        gives=lambda call, input, dim, index: spare_slot(input, dim, index) + call,
    ),
    Difference(
        "take",
        OUT_OF_RANGE,
        lambda input, index: is_beyond(index, input.values.size),
        gives=lambda call, input, index: reading_beyond(call, input, None, index),
    ),
    Difference(
        "take_along_dim",
        OUT_OF_RANGE,
        lambda input, indices, dim: (
            is_beyond(indices, input.values.size)
            if dim is None
            else _is_beyond_dim(input, dim, indices)
        ),
        gives=lambda call, input, indices, dim: reading_beyond(
            call, input, dim, indices, wraps=False
        ),
    ),
    Difference(
        "gather",
        OUT_OF_RANGE,
        _is_beyond_dim,
        gives=lambda call, input, dim, index: spare_slot(input, dim, index, wraps=False) + call,
    ),
    Difference(
        "scatter scatter_add scatter_reduce",
        OUT_OF_RANGE,
        _is_beyond_dim,
        gives=lambda call, input, dim, index: (
            spare_slot(input, dim, index, wraps=False) + shortened(call, input, dim)
        ),
    ),
    Difference(
        "embedding",
        OUT_OF_RANGE,
        lambda input, weight: _is_beyond_dim(weight, 0, input),
        gives=lambda call, input, weight: spare_slot(weight, 0, input, wraps=False) + call,
    ),
]
