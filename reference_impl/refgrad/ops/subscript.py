"""Square brackets. Integers, slices, `None` and `...` are views; anything else copies."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import factories
from ..composite import composite
from ..errors import invalid_call, require
from ..geometry import Geometry
from ..operator import always
from ..promotion import Operand
from ..registry import Forms, add_row, method
from ..tensors import Tensor
from .index import index, index_put
from .viewing import view_operator


@view_operator(Forms.NONE, family=None)
def alias(input: Geometry) -> Geometry:
    return input


def _slice(input: Geometry, dim: int, bounds: slice) -> Geometry:
    if bounds.step is not None and bounds.step <= 0:
        raise invalid_call("the step of a slice must be greater than zero", ValueError)
    dims = input.dims
    size, stride = dims[dim]
    chosen = range(*bounds.indices(size))
    dims[dim] = len(chosen), stride * chosen.step
    return input.with_dims(dims, skip=chosen.start * stride)


sliced = view_operator(Forms.NONE, family=None)(_slice)


def _normalised(item: Any) -> Any:
    """Leaves views' indices alone. An integer of any type becomes an `int`, the rest tensors."""
    if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
        return item
    require(not isinstance(item, str | float), f"{item!r} is not a valid index", IndexError)
    if not isinstance(item, Tensor):
        item = factories.tensor(item if np.size(item) else np.array(item, int))
    return item if item.ndim or item.array.dtype.kind != "i" else operator.index(item)


def _dims_used(item: Any) -> int:
    if isinstance(item, Tensor) and item.array.dtype == bool:
        return item.ndim
    return int(item is not None and item is not Ellipsis)


def _view_and_rest(input: Tensor, subscript: Any) -> tuple[Tensor, list[Tensor | None]]:
    """Takes the views, and leaves the tensors that index the result. `None` skips a dimension."""
    items = [*map(_normalised, subscript if isinstance(subscript, tuple) else (subscript,))]
    used = sum(map(_dims_used, items))
    require(used <= input.ndim, f"too many indices for a tensor of rank {input.ndim}", IndexError)
    view, dim = input, 0
    rest: list[Tensor | None] = []
    for item in items:
        if isinstance(item, int):
            view = view.select(dim, item)
            continue
        if item is None:
            view = view.unsqueeze(dim)
        elif isinstance(item, Tensor) and not item.ndim:  # A lone boolean masks a new dimension.
            view, item = view.unsqueeze(dim), item.unsqueeze(0)
        elif isinstance(item, slice):
            view = sliced(view, dim, item)
        width = input.ndim - used if item is Ellipsis else 1 if item is None else _dims_used(item)
        rest += [item] if isinstance(item, Tensor) else [None] * width
        dim += width
    return view, rest if any(each is not None for each in rest) else []


@method("__getitem__")
def getitem(input: Tensor, subscript: Any) -> Tensor:
    view, rest = _view_and_rest(input, subscript)
    result: Tensor = index(view, rest) if rest else alias(input) if view is input else view
    return result


@composite(inlined=True, events={"INPL-14": always})
def setitem(input: Tensor, subscript: Any, value: Operand) -> None:
    """A write through the view that the subscript names (INPL-14)."""
    view, rest = _view_and_rest(input, subscript)
    if not isinstance(value, Tensor):
        value = input.new_full((), value)
    while value.ndim and value.shape[0] == 1:
        value = value.squeeze(0)
    if rest:
        index_put.in_place(view, rest, value)
        return
    target = alias(input) if view is input else view
    (target.copy_ if value.ndim else target.fill_)(value)


method("__setitem__")(lambda input, subscript, value: setitem(input, subscript, value))
add_row("getitem.basic", family="view", forms=Forms.METHOD, aliases=True)
add_row("setitem.basic", family="index", forms=Forms.INPLACE)
add_row("getitem.advanced", family="index", forms=Forms.METHOD, saves=("indices",))
add_row("setitem.advanced", family="index", forms=Forms.INPLACE, saves=("indices",))
