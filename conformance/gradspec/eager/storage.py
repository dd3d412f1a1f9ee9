"""Where a tensor's elements are, by which two tensors are seen to share memory."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from refgrad.geometry import Geometry, Shape, positions


class Footprint(NamedTuple):
    device: str
    # The address of the first element, and one beyond that of the last.
    start: int
    end: int
    # In bytes, from the start.
    layout: Geometry

    def overlaps(self, other: Footprint) -> bool:
        if self.device != other.device or max(self.start, other.start) >= min(self.end, other.end):
            return False
        if self.start == other.start:
            return True
        apart = other.layout._replace(offset=other.start - self.start)
        return bool(np.isin(positions(self.layout), positions(apart)).any())


def footprint(tensor: Any) -> Footprint | None:
    """`None` for a tensor that shows no address, as on a lazy device."""
    try:
        address, width, strides = tensor.data_ptr(), tensor.element_size(), tensor.stride()
        device = str(tensor.device)
        # Without memory, a view's address is its offset from a null pointer.
        if device != "cpu" and hasattr(tensor, "untyped_storage"):
            address = address if tensor.untyped_storage().data_ptr() else 0
    except (AttributeError, RuntimeError):
        return None
    layout, extent = _in_bytes(
        tuple(tensor.shape), tuple(strides), width, "complex" in str(tensor.dtype)
    )
    is_placed = address or not layout.numel
    # There an address is a buffer's handle plus an offset, and handles lie close together.
    if device.startswith("mps"):
        device += f" in {address - width * tensor.storage_offset()}"
    return Footprint(device, address, address + extent, layout) if is_placed else None


@lru_cache(maxsize=1024)
def _in_bytes(shape: Shape, strides: Shape, width: int, is_complex: bool) -> tuple[Geometry, int]:
    """The imaginary part has an address of its own."""
    layout = Geometry(shape, tuple(width * each for each in strides))
    layout = layout.with_dims([*layout.dims, (2, width // 2)]) if is_complex else layout
    return layout, layout.extent
