"""How an operand's values lie in memory: a dense buffer, and the view of it that is the operand."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gradspec.cases.builder import require
from gradspec.model.arrays import Array, is_complex, is_floating
from gradspec.model.program import GETITEM, Form, Ref, Step
from refgrad.geometry import Geometry, MemoryFormat, positions

LAYOUTS = ("transposed", "strided", "expanded", "channels-last")
# For complex cases. An adjoint is transposed too, which matrix products take in one step.
LAZY_LAYOUTS = ("conjugated", "negated", "adjoint")
OPS = ("permute", GETITEM, "expand")
LAZY_OPS = ("conj", "_neg_view", "adjoint")


class LaidOut(NamedTuple):
    buffer: Array
    op: str | None = None
    arguments: tuple[Any, ...] = ()

    def view(self, source: str, name: str) -> Step | None:
        args = (Ref(source), *self.arguments)
        return Step(self.op, Form.METHOD, args, result=name) if self.op else None


def lay_out(values: Array, layout: str | None, whole_dims: int = 0) -> LaidOut:
    """Expanding repeats values, and so spares the last `whole_dims` dimensions."""
    rank = values.ndim
    if layout == "transposed":
        require(rank > 1)
        return _permuted(values, [*range(rank - 2), rank - 1, rank - 2])
    if layout == "channels-last":
        require(rank > 2)
        channels = int(rank > 3)
        return _permuted(values, [*range(channels), *range(channels + 1, rank), channels])
    if layout == "strided":
        subscript = np.s_[..., 1::2] if rank else 1
        buffer = np.ones((*values.shape[:-1], 2 * (values.shape or (1,))[-1] + 1), values.dtype)
        buffer[subscript] = values
        return LaidOut(buffer, GETITEM, (subscript,))
    if layout == "expanded":
        wide = [dim for dim in range(rank - whole_dims) if values.shape[dim] > 1]
        require(wide)
        return LaidOut(values.take([0], wide[0]), "expand", (values.shape,))
    if layout == "negated":
        require(is_floating(values))
        return LaidOut(np.asarray(-values), "_neg_view")
    if layout in LAZY_LAYOUTS:
        require(is_complex(values) and (rank > 1 or layout == "conjugated"))
        if layout == "adjoint":
            return LaidOut(values.conj().swapaxes(-1, -2).copy(), "adjoint")
        return LaidOut(np.asarray(values.conj()), "conj")
    return LaidOut(values)


def laid_out_as(geometry: Geometry, cells: Array) -> LaidOut:
    """The plainest way to get a tensor with this geometry on a memory that holds `cells`."""
    if not geometry.is_dense or geometry.numel != cells.size:
        return LaidOut(cells, "as_strided", tuple(geometry))
    values = np.asarray(cells[positions(geometry)])
    if geometry.is_laid_out(MemoryFormat.CONTIGUOUS):
        return LaidOut(values)
    return _permuted(values, sorted(range(values.ndim), key=lambda dim: -geometry.strides[dim]))


def _permuted(values: Array, slowest_first: list[int]) -> LaidOut:
    order = tuple(np.argsort(slowest_first).tolist())
    return LaidOut(values.transpose(slowest_first).copy(), "permute", (order,))
