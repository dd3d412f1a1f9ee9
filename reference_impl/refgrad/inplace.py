"""Writes: which are refused, and what one does to versions and history (INPL-1 to INPL-11)."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from . import dtypes
from .devices import common_device
from .dtypes import Array
from .errors import violation
from .flags import is_inference_mode_enabled
from .geometry import Geometry, MemoryFormat, Shape, contiguous, laid_out
from .graph import Edge
from .tangents import has_tangent
from .tensors import Tensor, is_recorded
from .views import record_on_base
from .watching import WATCHER, report


def check_recordable(target: Tensor, tense: str = "is being used") -> None:
    """Refuses a recorded write that would replace a history which has to stay."""
    if target.origin:
        target.origin.check_rewirable("is being modified inplace with grad mode enabled")
        if target.requires_grad and target.origin.base.is_leaf:
            raise violation(
                "VIEW-6", "a view of a leaf Variable that requires grad is being written in place"
            )
    if target.requires_grad and target.is_leaf:
        raise violation(
            "INPL-2", f"a leaf Variable that requires grad {tense} as the target of a write"
        )


def is_same_window(first: Tensor, second: Tensor) -> bool:
    is_alike = first.geometry == second.geometry and first.is_complex() == second.is_complex()
    return first.storage is second.storage and is_alike


def check_overlap(target: Tensor, operands: Iterable[Tensor]) -> None:
    """Refuses the overlaps that strides reveal cheaply, and notes the others as undefined."""
    if target.geometry.is_expanded:
        raise violation(
            "INPL-10", "more than one element of the written-to tensor lies at one memory location"
        )
    for operand in operands:
        if operand.storage is not target.storage or is_same_window(operand, target):
            continue
        if not np.shares_memory(operand.memory, target.memory):
            continue
        is_plain = not (operand.bits or target.bits)  # Or a backend may work on a copy.
        if operand.geometry.is_dense and target.geometry.is_dense and is_plain:
            raise violation(
                "INPL-10",
                "some elements of the input tensor and the written-to tensor share a location",
            )
        report("UNDEF-2")


def check_fits(target: Tensor, values: Array) -> None:
    if values.shape != target.shape:
        raise violation(
            "INPL-11",
            f"the target's shape {list(target.shape)} "
            f"doesn't match the broadcast shape {list(values.shape)}",
        )
    _check_castable(target, values)


def _check_castable(target: Tensor, values: Array) -> None:
    dtype = dtypes.of_array(values)
    if not dtypes.can_cast(dtype, target.dtype):
        raise violation(
            "INPL-11", f"a {dtype} result can't be cast to the desired output type {target.dtype}"
        )


def _check_writable(target: Tensor) -> None:
    if target.is_inference() and not is_inference_mode_enabled():
        raise violation("FLAG-8", "Inplace update to inference tensor outside InferenceMode")


def write(target: Tensor, values: Array, history: Edge | None) -> None:
    _check_writable(target)
    if WATCHER.get() and target.geometry.overlaps_itself:
        report("UNDEF-1")
    with np.errstate(over="ignore"):
        target.store(values)
    note_write(target, history)


def note_write(target: Tensor, history: Edge | None) -> None:
    """With a `history` the write is recorded (INPL-3), and without one it is not (INPL-4)."""
    target.counter.writes += 1
    if history is None:
        if target.requires_grad:
            report("INPL-4")
    elif target.origin:
        record_on_base(target, target.origin.base, history)
    else:
        target.rebase(history)


def rearrange(target: Tensor, geometry: Geometry) -> None:
    """Changes only the target's geometry, which counts as a write (INPL-9)."""
    _check_writable(target)
    report("INPL-9")
    target.geometry = geometry
    target.counter.writes += 1


def resize(target: Tensor, shape: Shape, memory_format: MemoryFormat | None = None) -> None:
    """Gives the target a dense geometry at its old offset, in memory that grows if it must."""
    dense = contiguous(shape)  # A size that cannot be is invalid, whatever the guards say.
    if target.requires_grad:
        raise violation("INPL-7", "cannot resize variables that require grad")
    if has_tangent(target):
        raise violation("FWD-2", "cannot resize a tensor that has a forward grad")
    if shape == target.shape and memory_format is None:
        return
    dense = laid_out(dense, memory_format or MemoryFormat.CONTIGUOUS)
    geometry = dense._replace(offset=target.geometry.offset)
    cells = target.storage.data
    missing = geometry.extent * target.dtype.itemsize - cells.nbytes
    if missing > 0:
        target.storage.data = np.pad(cells, (0, -(-missing // cells.itemsize)))
    rearrange(target, geometry)


def refuse_recorded_out() -> None:
    raise violation(
        "INPL-8", "calls with out=... arguments don't support automatic differentiation"
    )


def write_out(out: Tensor, values: Array, operands: Sequence[Tensor]) -> None:
    """The write of an `out=` form, which adopts the result's shape (INPL-8)."""
    if dtypes.of_array(values).can_require_grad and is_recorded(out):
        refuse_recorded_out()
    _check_castable(out, values)
    common_device([out, *operands])
    check_overlap(out, operands)
    if out.shape != values.shape:
        if out.numel():
            message = f"an output of shape {list(out.shape)} was resized to {list(values.shape)}"
            warnings.warn(message, stacklevel=3)
        resize(out, values.shape)
    write(out, values, None)
