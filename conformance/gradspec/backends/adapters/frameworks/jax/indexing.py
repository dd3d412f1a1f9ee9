"""Indices and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand, Subscript
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.formulas import (
    MASKED_FILL_PROMOTES,
    dropping_writes,
    flattened,
    integer_indices,
    picked,
    places_in,
    plain,
    reading_beyond,
    spare_slot,
)
from gradspec.backends.adapters.frameworks.jax.common import has_no_axis

_UPDATES = {"sum": "add", "prod": "multiply", "amax": "max", "amin": "min"}


def _at(input: Operand, dim: int, index: object) -> str:
    return f"{input}.at[{Subscript((*[slice(None)] * range(input.ndim)[dim], index))}]"


def _lines_up(input: Operand, dim: int, index: Operand) -> bool:
    """In the other dimensions JAX broadcasts an index, where PyTorch leaves out the rest."""
    others = set(range(min(input.ndim, index.ndim))) - {dim % max(input.ndim, 1)}
    return all(input.shape[each] == index.shape[each] for each in others)


def _scatter(input: Operand, dim: int, index: Operand, src: Any, value: Any) -> str | None:
    is_src_cropped = getattr(src, "shape", index.shape) != index.shape
    if has_no_axis(input) or is_src_cropped or not _lines_up(input, dim, index):
        return None
    values = value if src is None else src
    return f"jnp.put_along_axis({input}, {index}, {values}, {dim}, inplace=False)"


def _scatter_reduce(
    input: Operand, dim: int, index: Operand, src: Operand, reduce: str
) -> str | None:
    if has_no_axis(input) or src.shape != index.shape or reduce not in _UPDATES:
        return None
    places = [f"jnp.indices({index.shape})[{each}]" for each in range(input.ndim)]
    places[dim] = str(index)
    return f"{input}.at[{', '.join(places)}].{_UPDATES[reduce]}({src})"


def _diagonal_scatter(
    input: Operand, src: Operand, offset: int, dim1: int, dim2: int
) -> str | None:
    if (input.ndim, offset) != (2, 0) or {dim1, dim2} not in ({0, 1}, {0, -1}, {-2, 1}, {-2, -1}):
        return None
    return f"jnp.fill_diagonal({input}, {src}, inplace=False)"


def _is_beyond(index: object, size: int) -> bool:
    values = np.asarray(index.values if isinstance(index, Operand) else index)
    return bool(((values < -size) | (values >= size)).any())


def _is_subscript_beyond(input: Operand, index: Sequence[Any]) -> bool:
    try:
        input.values[plain(index)]
    except IndexError as error:
        return "out of bounds" in str(error)
    return False


def _is_beyond_dim(input: Operand, dim: int, index: object) -> bool:
    return -input.ndim <= dim < input.ndim and _is_beyond(index, input.shape[dim])


def _is_beyond_all(input: Operand, index: Operand) -> bool:
    return _is_beyond(index, input.values.size)


def _has_indices_apart(index: Subscript) -> bool:
    """Whether a number stands apart from an array. PyTorch applies the number first."""
    places = [at for at, each in enumerate(index) if isinstance(each, int | list | Operand)]
    return any(isinstance(each, int) for each in index) and places[-1] - places[0] >= len(places)


def _as_in_numpy(input: Operand, index: Sequence[Any]) -> str:
    """With each index clamped to its dimension."""
    parts = list(plain(index))
    for position, dim in integer_indices(input, index):
        parts[position] = np.clip(parts[position], -input.shape[dim], input.shape[dim] - 1)
    return picked(input, places_in(input)[tuple(parts)])


def _reading_filler(call: str, input: Operand, dim: int | None, index: Operand) -> str:
    """NaN, the least integer, or true."""
    filler = {"b": True, "i": -(2 ** (8 * input.values.itemsize - 1))}
    return reading_beyond(call, input, dim, index, filler.get(input.values.dtype.kind, "nan"))


def _dropping_puts(call: str, input: Operand, indices: Sequence[Operand]) -> str:
    slots = (spare_slot(input, dim, indices[at]) for at, dim in integer_indices(input, indices))
    return f"{''.join(slots)}{call}[{Subscript(map(slice, input.shape))}]"


_OUT_OF_RANGE = "an index that is out of range"


def _index_reduce(
    input: Operand, dim: int, index: Operand, source: Operand, reduce: str
) -> str | None:
    if has_no_axis(input) or reduce not in _UPDATES:
        return None
    return f"{_at(input, dim, index)}.{_UPDATES[reduce]}({source})"


def _put(input: Operand, index: Operand, source: Operand, accumulate: bool) -> str:
    if accumulate:
        return f"{input}.ravel().at[{index}].add({source}).reshape({input.shape})"
    return f"jnp.put({input}, {index}, {source}, inplace=False)"


OPERATORS: dict[str, Spelling] = {
    "getitem.basic getitem.advanced": "{input}[{index}]",
    "index_select": lambda input, dim, index: (
        # A 0-d index drops the dimension, as in NumPy.
        f"jnp.take({input}, {index}, {dim})" if index.ndim else None
    ),
    "embedding": "jnp.take({weight}, {input}, 0)",
    "gather": lambda input, dim, index: (
        f"jnp.take_along_axis({input}, {index}, {dim})" if _lines_up(input, dim, index) else None
    ),
    "masked_select": lambda input, mask: (
        f"jnp.extract({mask}, {input})" if mask.shape == input.shape else None
    ),
    "nonzero": lambda input, as_tuple: f"jnp.{'nonzero' if as_tuple else 'argwhere'}({input})",
    "masked_fill": "jnp.where({mask}, {value}, {input})",
    "masked_scatter": lambda input, mask, source: (
        f"jnp.place({input}, {mask}, {source}, inplace=False)"
        if mask.shape == input.shape
        else None
    ),
    "scatter": _scatter,
    "scatter_add": lambda input, dim, index, src: _scatter_reduce(input, dim, index, src, "sum"),
    "scatter_reduce": _scatter_reduce,
    "index_add": lambda input, dim, index, source: (
        None if has_no_axis(input) else f"{_at(input, dim, index)}.add({source})"
    ),
    "index_copy": lambda input, dim, index, source: (
        None if has_no_axis(input) else f"{_at(input, dim, index)}.set({source})"
    ),
    "index_fill": lambda input, dim, index, value: (
        None if has_no_axis(input) else f"{_at(input, dim, index)}.set({value})"
    ),
    "index_put": lambda input, indices, values, accumulate: (
        f"{input}.at[{Subscript(indices)}].{'add' if accumulate else 'set'}({values})"
    ),
    "select_scatter": lambda input, src, dim, index: f"{_at(input, dim, index)}.set({src})",
    "slice_scatter": lambda input, src, dim, start, end, step: (
        f"{_at(input, dim, slice(start, end, step))}.set({src})"
    ),
    "diagonal_scatter": _diagonal_scatter,
    "index_reduce": _index_reduce,
    "take": "jnp.take({input}, {index})",
    "take_along_dim": lambda input, indices, dim: (
        f"jnp.take_along_axis({input}, {indices}{'.ravel()' if dim is None else ''}, {dim})"
    ),
    "put": _put,
}

DIFFERENCES: list[Difference] = [
    MASKED_FILL_PROMOTES,
    Difference(
        "getitem.advanced",
        "a number among index arrays counts as one of them, as in NumPy",
        _has_indices_apart,
        gives=_as_in_numpy,
    ),
    Difference(
        "getitem.basic getitem.advanced",
        "a subscript that is out of range is clamped",
        _is_subscript_beyond,
        gives=_as_in_numpy,
    ),
    Difference(
        "index_select gather",
        f"reading at {_OUT_OF_RANGE} gives a filler, such as NaN",
        _is_beyond_dim,
        gives=_reading_filler,
    ),
    Difference(
        "take",
        f"reading at {_OUT_OF_RANGE} gives a filler, such as NaN",
        _is_beyond_all,
        gives=lambda call, input, index: _reading_filler(call, input, None, index),
    ),
    Difference(
        "take_along_dim",
        f"reading at {_OUT_OF_RANGE} gives a filler, such as NaN",
        lambda input, indices, dim: (
            _is_beyond_all(input, indices) if dim is None else _is_beyond_dim(input, dim, indices)
        ),
        gives=lambda call, input, indices, dim: _reading_filler(call, input, dim, indices),
    ),
    Difference(
        "put",
        f"`jnp.put` clamps {_OUT_OF_RANGE}",
        lambda input, index, accumulate: not accumulate and _is_beyond_all(input, index),
        gives="{index} = {index}.clamp(-{input}.numel(), {input}.numel() - 1); {call}",
    ),
    Difference(
        "put",
        f"a write to {_OUT_OF_RANGE} is dropped",
        lambda input, index, accumulate: accumulate and _is_beyond_all(input, index),
        gives=lambda call, input, index: (
            f"{input} = {input}.flatten()\n"
            f"{dropping_writes(call, flattened(input), 0, index)}.reshape({input.shape})"
        ),
    ),
    Difference(
        "embedding",
        f"reading at {_OUT_OF_RANGE} gives a filler, such as NaN",
        lambda input, weight: _is_beyond_dim(weight, 0, input),
        gives=lambda call, input, weight: _reading_filler(call, weight, 0, input),
    ),
    Difference(
        "scatter scatter_add scatter_reduce index_add index_copy index_fill index_reduce",
        f"a write to {_OUT_OF_RANGE} is dropped",
        _is_beyond_dim,
        gives=dropping_writes,
    ),
    Difference(
        "select_scatter",
        f"a write to {_OUT_OF_RANGE} is dropped",
        _is_beyond_dim,
        gives="{input}.clone()",
    ),
    Difference(
        "index_put",
        f"a write to {_OUT_OF_RANGE} is dropped",
        lambda input, indices: _is_subscript_beyond(input, indices),
        gives=_dropping_puts,
    ),
]
