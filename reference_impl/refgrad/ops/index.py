"""Indexing: the two flat primitives that views differentiate with, and square brackets."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from .. import audit
from ..dtypes import Array
from ..errors import invalid_call
from ..geometry import Geometry, Shape
from ..kernel import kernel
from ..promotion import Operand
from ..registry import Declaration, Forms, declare, method
from ..tensors import Tensor
from ..view_operator import view_operator

# In both primitives the index NOWHERE, which is -1, names one spare element past the end.


@kernel(
    None,
    Forms.METHOD,
    {"input": lambda grad, index, input_shape: grad.add_at_flat(index, input_shape)},
)
def take_flat(input: Array, index: np.ndarray[Any, Any]) -> Any:
    """The elements at these flat indices, and zero for NOWHERE."""
    return np.append(input, input.dtype.type(0))[index]


@kernel(None, Forms.METHOD, {"input": lambda grad, index: grad.take_flat(index)})
def add_at_flat(input: Array, index: np.ndarray[Any, Any], shape: Shape) -> Any:
    """Zeros of `shape`, with each element added at its flat index. NOWHERE drops it."""
    total = np.zeros(math.prod(shape) + 1, input.dtype)
    np.add.at(total, index, input)
    return total[:-1].reshape(shape)


@view_operator(Forms(0), family=None)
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


sliced = view_operator(Forms(0), family=None)(_slice)


@method("__getitem__")
def getitem(input: Tensor, index: Any) -> Tensor:
    """Integers, slices, `None` and `...` are each one view."""
    items = index if isinstance(index, tuple) else (index,)
    indexed = sum(item is not None and item is not Ellipsis for item in items)
    if indexed > input.ndim:
        raise invalid_call(f"too many indices for a tensor of rank {input.ndim}", IndexError)
    result, dim = input, 0
    for item in items:
        if item is Ellipsis:
            dim += input.ndim - indexed
        elif item is None:
            result, dim = result.unsqueeze(dim), dim + 1
        elif isinstance(item, slice):
            result, dim = sliced(result, dim, item), dim + 1
        else:
            result = result.select(dim, _integer(item))
    return alias(input) if result is input else result


def _integer(item: Any) -> int:
    if np.ndim(item) or np.asarray(item).dtype == bool:
        raise NotImplementedError("the reference has no indexing by tensors, lists or booleans")
    if np.asarray(item).dtype.kind not in "iu":
        raise invalid_call(f"{item!r} is not a valid index", IndexError)
    return operator.index(item)


@method("__setitem__")
def setitem(input: Tensor, index: Any, value: Operand) -> None:
    """A write through the view that the index names (INPL-14)."""
    audit.note_exercised("INPL-14")
    target = getitem(input, index)
    if not isinstance(value, Tensor) or value.ndim == 0:
        target.fill_(value)
        return
    while value.ndim > target.ndim and value.shape[0] == 1:
        value = value.squeeze(0)
    target.copy_(value)


declare(Declaration("getitem.basic", "view", Forms.METHOD, aliases=True))
declare(Declaration("setitem.basic", "index", Forms.INPLACE))
