"""Parts of the formulas by which several adapters say what a framework gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference
from gradspec.model.arrays import Array

MASKED_FILL_PROMOTES = Difference(
    "masked_fill",
    "a masked fill is a `where`, which promotes integers and does not truncate the value",
    lambda input: input.values.dtype.kind in "bi",
    gives="torch.where({mask}, {value}, {input})",
)


_FLOOR = "floor division is the floor of the rounded quotient"


def _floors_otherwise(input: Any, other: Any, rounding_mode: str | None) -> bool:
    if rounding_mode != "floor":
        return False
    x, y = (each.values if isinstance(each, Operand) else each for each in (input, other))
    with np.errstate(all="ignore"):
        return not np.array_equal(np.floor(x / y), x // y, equal_nan=True)


FLOORS_THE_QUOTIENT = [
    Difference(
        "div",
        _FLOOR,
        _floors_otherwise,
        gives="torch.floor({input} / {other})",
    ),
    Difference(
        "floor_divide",
        _FLOOR,
        lambda input, other: _floors_otherwise(input, other, "floor"),
        gives="torch.floor({input} / {other})",
    ),
]


def flattened(input: Operand) -> Operand:
    return replace(input, values=input.values.ravel())


def places_in(input: Operand) -> Array:
    return np.arange(input.values.size).reshape(input.shape)


def picked(input: Operand, places: Array) -> str:
    """The elements at these flat places. The place after the last one holds 0."""
    index = f"torch.tensor({np.ravel(places).tolist()}, dtype=torch.int64)"
    elements = f"torch.cat([{input}.flatten(), {input}.new_zeros(1)])"
    return f"{elements}[{index}].reshape({np.shape(places)})"


def plain(index: Sequence[Any]) -> tuple[Any, ...]:
    """A subscript as NumPy takes it."""
    return tuple(each.values if isinstance(each, Operand) else each for each in index)


def integer_indices(input: Operand, index: Sequence[Any]) -> Iterator[tuple[int, int]]:
    """For each number or array of numbers in a subscript: its position there, and its dimension."""
    parts = [np.asarray(each) for each in plain(index)]
    taken = [
        0 if each is None or each is ... else part.ndim if part.dtype == bool else 1
        for each, part in zip(index, parts, strict=True)
    ]
    dim = 0
    for position, each in enumerate(index):
        if parts[position].dtype.kind == "i":
            yield position, dim
        dim += input.ndim - sum(taken) if each is ... else taken[position]


def spare_slot(
    input: Operand, dim: int, index: Operand, filler: object = 0, *, wraps: bool = True
) -> str:
    """Statements that lengthen `input` by one, and point each index that is out of range there."""
    size = input.shape[dim]
    inside = f"({index} >= {-size * wraps}) & ({index} < {size})"
    return (
        f"{lengthened(input, dim, filler)}"
        f"{index} = torch.where({inside}, {index} % {max(size, 1)}, {size})\n"
    )


def reading_beyond(
    call: str,
    input: Operand,
    dim: int | None,
    index: Operand,
    filler: object = 0,
    *,
    wraps: bool = True,
) -> str:
    """Reads `filler` at an index that is out of range. Without `dim`, the input is flat."""
    if dim is None:
        slot = spare_slot(flattened(input), 0, index, filler, wraps=wraps)
        return f"{input} = {input}.flatten()\n{slot}{call}"
    return spare_slot(input, dim, index, filler, wraps=wraps) + call


def lengthened(input: Operand, dim: int, filler: object = 0) -> str:
    return (
        f"shape = list({input}.shape); shape[{dim}] = 1\n"
        f"{input} = torch.cat([{input}, {input}.new_full(shape, {filler})], {dim})\n"
    )


def dropping_writes(call: str, input: Operand, dim: int, index: Operand) -> str:
    return spare_slot(input, dim, index) + shortened(call, input, dim)


def shortened(call: str, input: Operand, dim: int) -> str:
    return f"{call}.narrow({dim}, 0, {input.shape[dim]})"
