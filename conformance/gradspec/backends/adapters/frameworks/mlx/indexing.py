"""Indices and masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand, Subscript
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.formulas import MASKED_FILL_PROMOTES, plain
from gradspec.backends.adapters.frameworks.mlx.common import along, class_axis, loaded

_UPDATES = {"sum": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}


def _assigned(input: Operand, index: Subscript, value: Any) -> str:
    return f"assigned({input}, np.s_[{index}], {value})"


def _assigned_along(input: Operand, dim: int, index: Any, value: Any) -> str | None:
    return _assigned(input, along(input, dim, index), value) if input.ndim else None


def _has_mask(index: Sequence[Any]) -> bool:
    return any(isinstance(each, Operand) and each.dtype == "bool" for each in index)


def _getitem(input: Operand, index: Subscript) -> str | None:
    # As in NumPy, an integer counts as an array, which decides where the picked dimensions go.
    picks = [at for at, each in enumerate(index) if isinstance(each, int | list | Operand)]
    is_apart = picks and picks[-1] - picks[0] >= len(picks)
    return None if is_apart and any(isinstance(e, int) for e in index) else f"{input}[{index}]"


def _index_put(
    input: Operand, indices: Sequence[Operand], values: Operand, accumulate: bool
) -> str | None:
    if accumulate:
        # A mask serves only for assignment.
        return None if _has_mask(indices) else f"{input}.at[{Subscript(indices)}].add({values})"
    return _assigned(input, Subscript(indices), values)


def _spans(input: Operand, dim: int, index: Operand) -> bool:
    """MLX broadcasts an index in the other dimensions, where PyTorch takes a corner."""
    if input.ndim != index.ndim or not -input.ndim <= dim < input.ndim:
        return True
    return np.array_equal(np.delete(input.shape, dim), np.delete(index.shape, dim))


def _scatter(input: Operand, dim: int, index: Operand, src: Any, value: Any) -> str | None:
    src = value if src is None else src
    if not _spans(input, dim, index) or (isinstance(src, Operand) and src.shape != index.shape):
        return None
    values = src if isinstance(src, Operand) else f"mx.array(np.array({src}), {input}.dtype)"
    return f"mx.put_along_axis({input}, {index}, {values}, {dim})"


def _scatter_reduce(
    input: Operand, dim: int, index: Operand, src: Operand, reduce: str
) -> str | None:
    if not input.ndim or src.shape != index.shape or reduce not in _UPDATES:
        return None
    # The other dimensions get indices here, and one that is out of range would damage the heap.
    if input.ndim != index.ndim or np.delete(np.greater(index.shape, input.shape), dim).any():
        return None
    places = [
        f"mx.arange({size})[:{', None' * (index.ndim - 1 - axis)}]"
        for axis, size in enumerate(index.shape)
    ]
    places[dim] = str(index)
    return f"{input}.at[{', '.join(places)}].{_UPDATES[reduce]}({src})"


def _index_reduce(
    input: Operand, dim: int, index: Operand, source: Operand, reduce: str
) -> str | None:
    if not input.ndim or reduce not in _UPDATES:
        return None
    return f"{input}.at[{along(input, dim, index)}].{_UPDATES[reduce]}({source})"


def _put(input: Operand, index: Operand, source: Operand, accumulate: bool) -> str:
    if accumulate:
        return f"{input}.flatten().at[{index}].add({source}).reshape({input.shape})"
    return f"mx.put_along_axis({input}, {index}.flatten(), {source}.flatten(), None)"


def _is_beyond(index: Any, size: int) -> bool:
    values = np.asarray(index.values if isinstance(index, Operand) else index)
    return bool(((values < -size) | (values >= size)).any())


def _is_beyond_along(input: Operand, dim: int, index: Any) -> bool:
    return -input.ndim <= dim < input.ndim and _is_beyond(index, input.shape[dim])


def _subscript_is_beyond(input: Operand, index: Sequence[Any]) -> bool:
    try:
        input.values[plain(index)]
    except IndexError as error:
        return "out of bounds" in str(error)
    return False


def _strides_beyond(
    input: Operand, size: Sequence[int], stride: Sequence[int], storage_offset: int | None
) -> bool:
    reaches = [(count - 1) * step for count, step in zip(size, stride, strict=False)]
    first = (storage_offset or 0) + sum(min(each, 0) for each in reaches)
    last = (storage_offset or 0) + sum(max(each, 0) for each in reaches)
    return 0 not in size and not 0 <= first <= last < input.values.size


def _class_is_beyond(input: Operand, target: Operand) -> bool:
    return _is_beyond_along(input, class_axis(input), target)


_UNCHECKED = "indices are not checked, and one that is out of range is undefined"


_OUT_OF_RANGE: dict[str, Callable[..., object]] = {
    "index_select index_add index_copy index_fill gather scatter select select_scatter": (
        _is_beyond_along
    ),
    "scatter_add scatter_reduce index_reduce": _is_beyond_along,
    "take put": lambda input, index: _is_beyond(index, input.values.size),
    "take_along_dim": lambda input, indices, dim: (
        _is_beyond(indices, input.values.size)
        if dim is None
        else _is_beyond_along(input, dim, indices)
    ),
    "getitem.basic getitem.advanced": _subscript_is_beyond,
    "index_put": lambda input, indices: _subscript_is_beyond(input, indices),
    "embedding": lambda input, weight: _is_beyond_along(weight, 0, input),
    "nll_loss nll_loss.2d cross_entropy": _class_is_beyond,
    "as_strided": _strides_beyond,
}


OPERATORS: dict[str, Spelling] = {
    "getitem.basic": "{input}[{index}]",
    "getitem.advanced": _getitem,
    "index_select": lambda input, dim, index: (
        f"mx.take({input}, {index}, {dim})" if index.ndim else None
    ),
    "gather": lambda input, dim, index: (
        f"mx.take_along_axis({input}, {index}, {dim})" if _spans(input, dim, index) else None
    ),
    "take": "mx.take({input}, {index})",
    "take_along_dim": lambda input, indices, dim: (
        f"mx.take_along_axis({input}, {indices}{'.flatten()' if dim is None else ''}, {dim})"
    ),
    "put": _put,
    "scatter": _scatter,
    "scatter_add": lambda input, dim, index, src: _scatter_reduce(input, dim, index, src, "sum"),
    "scatter_reduce": _scatter_reduce,
    "index_reduce": _index_reduce,
    "index_add": lambda input, dim, index, source: (
        f"{input}.at[{along(input, dim, index)}].add({source})" if input.ndim else None
    ),
    "index_copy": lambda input, dim, index, source: _assigned_along(input, dim, index, source),
    "index_fill": _assigned_along,
    "index_put": _index_put,
    "masked_fill": "mx.where({mask}, {value}, {input})",
    "masked_scatter": lambda input, mask, source: (
        f"assigned({input}, {mask}, {source}.flatten())" if mask.shape == input.shape else None
    ),
    "embedding": lambda input, weight: f"{loaded('Embedding(1, 1)', weight=weight)}({input})",
    "slice_scatter": lambda input, src, dim, start, end, step: _assigned_along(
        input, dim, slice(start, end, step), src
    ),
    "select_scatter": lambda input, src, dim, index: _assigned_along(input, dim, index, src),
}

DIFFERENCES: list[Difference] = [
    *(Difference(ops, _UNCHECKED, when, undefined=True) for ops, when in _OUT_OF_RANGE.items()),
    MASKED_FILL_PROMOTES,
]
