"""Where a tensor's elements are, by which two tensors are seen to share memory."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from refgrad.geometry import Geometry, positions


class Footprint(NamedTuple):
    device: str
    # In bytes, with the address of the first element as the offset.
    geometry: Geometry

    def overlaps(self, other: Footprint) -> bool:
        mine, theirs = self.geometry, other.geometry
        if self.device != other.device or not (mine.numel and theirs.numel):
            return False
        if mine.offset >= theirs.extent or theirs.offset >= mine.extent:
            return False
        if mine.offset == theirs.offset:
            return True
        apart = theirs._replace(offset=theirs.offset - mine.offset)
        return bool(np.isin(positions(mine._replace(offset=0)), positions(apart)).any())


def footprint(tensor: Any) -> Footprint | None:
    """`None` for a tensor that shows no address, as on a lazy device."""
    try:
        address, width, strides = tensor.data_ptr(), tensor.element_size(), tensor.stride()
    except (AttributeError, RuntimeError):
        return None
    geometry = Geometry(tuple(tensor.shape), tuple(width * each for each in strides), address)
    return Footprint(str(tensor.device), geometry) if address or not geometry.numel else None
