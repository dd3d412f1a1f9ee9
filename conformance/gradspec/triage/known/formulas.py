"""Parts from which wrong formulas are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradspec.model.arrays import Array
from refgrad.geometry import Geometry, contiguous, positions
from refgrad.graph import Node
from refgrad.ops.flat import constant
from refgrad.tensors import Tensor, is_recorded

Backward = Callable[[Tensor], Tensor]


class _Branch(Node):
    def __init__(self, paths: Sequence[tuple[Tensor, Backward]]) -> None:
        super().__init__([operand.gradient_edge() for operand, _ in paths])
        self.backwards = [backward for _, backward in paths]

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        return [self.backwards[edge](grads[0]) for edge in wanted]


def with_values(tensor: Tensor, values: Any) -> Tensor:
    """Other values with the same derivative."""
    result = tensor.blank()
    result.array[...] = values.array if isinstance(values, Tensor) else values
    return with_gradients(result, (tensor, lambda grad: grad))


def with_gradients(result: Tensor, *paths: tuple[Any, Backward]) -> Tensor:
    """`result`, which also sends each of these operands what its function makes of the gradient."""
    tracked = [(each, way) for each, way in paths if isinstance(each, Tensor) and is_recorded(each)]
    if not tracked:
        return result
    alias = result.aliased()
    alias.history = _Branch([(result, lambda grad: grad), *tracked]).add_result(alias)
    return alias


def spoiled(tensor: Tensor, where: Array, garbage: float) -> Tensor:
    """With garbage at these elements, and in every derivative that passes through them."""
    if not tensor.is_floating_point():
        return with_values(tensor, np.where(where, np.nan_to_num(garbage), tensor.array))
    factor = constant(np.where(where, garbage, 1).astype(tensor.dtype.numpy))
    return with_values(tensor * factor, np.where(where, garbage, tensor.array))


def packed(tensor: Tensor) -> Geometry:
    """Where a kernel that ignores strides takes the elements to be."""
    return contiguous(tuple(tensor.shape))._replace(offset=tensor.geometry.offset)


def read_at(tensor: Tensor, geometry: Geometry, garbage: float = math.nan) -> Array:
    """What the tensor's memory holds at these places, as floats."""
    cells = tensor.storage.data.astype(float)
    return np.asarray(np.append(cells, garbage)[np.minimum(positions(geometry), cells.size)])
