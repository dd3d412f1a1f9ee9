"""Operators that copy elements to other places."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..composite import composite
from ..errors import require
from ..geometry import NOWHERE, places, wrap_dim, wrap_dims
from ..operator import always
from ..promotion import of_input
from ..registry import Forms
from ..tensors import Storage, Tensor, VersionCounter
from .flat import constant, put_flat
from .shape import cat, joined_dtype


@composite("shape", Forms.CALLS, spreads_sizes=True)
def flip(input: Tensor, dims: Sequence[int]) -> Tensor:
    flipped = np.flip(places(input.shape or (1,)), wrap_dims(dims, input.ndim))
    return input.take_flat(flipped.reshape(input.shape))


@composite("shape", Forms.METHOD, spreads_sizes=True)
def repeat(input: Tensor, repeats: Sequence[int]) -> Tensor:
    fits = len(repeats) >= input.ndim and min(repeats, default=0) >= 0
    require(fits, f"shape {list(input.shape)} cannot be repeated {list(repeats)} times")
    return input.take_flat(np.tile(places(input.shape), repeats))


@composite("shape", Forms.FUNCTION | Forms.OUT, dtype=joined_dtype)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    require(len({each.shape for each in tensors}) == 1, "stack needs tensors of one shape")
    return cat([each.unsqueeze(dim) for each in tensors], dim)


# Parts of matrices. Counting places from 1 lets NumPy's zeros stand for NOWHERE.


@composite("shape")
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    require(input.ndim in (1, 2), "diag takes a vector or a matrix")
    return input.take_flat(np.diag(places(input.shape) - NOWHERE, diagonal) + NOWHERE)


@composite("shape", Forms.ALL)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    require(input.ndim >= 2, "tril takes matrices")
    return input.take_flat(np.tril(places(input.shape) - NOWHERE, diagonal) + NOWHERE)


@composite("shape", Forms.ALL)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    require(input.ndim >= 2, "triu takes matrices")
    return input.take_flat(np.triu(places(input.shape) - NOWHERE, diagonal) + NOWHERE)


# A clone, and a write through a view of it (VIEW-16).


def _require_alike(src: Tensor, view: Tensor) -> None:
    require(src.shape == view.shape, f"src has shape {list(src.shape)}, not {list(view.shape)}")


def _scattered(input: Tensor, view_of_places: Tensor, src: Tensor) -> Tensor:
    _require_alike(src, view_of_places)
    return put_flat(input, view_of_places.array, src)


@composite("shape", dtype=of_input)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    subscript = (*[slice(None)] * wrap_dim(dim, input.ndim), slice(start, end, step))
    return _scattered(input, constant(places(input.shape))[subscript], src)


@composite("shape", Forms.CALLS, dtype=of_input)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    return _scattered(input, constant(places(input.shape)).select(dim, index), src)


@composite("shape", Forms.CALLS, dtype=of_input)
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    return _scattered(input, constant(places(input.shape)).diagonal(offset, dim1, dim2), src)


@composite(
    "shape",
    inlined=True,
    is_opaque=True,
    events={"VIEW-16": always, "UNDEF-1": lambda args: args.input.geometry.overlaps_itself},
)
def as_strided_scatter(
    input: Tensor,
    src: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """The arguments name places in memory, so the clone keeps the input's whole geometry."""
    if input.geometry.overlaps_itself:
        input = input.clone()
    memory = Storage(input.storage.data.copy(), input.storage.device)
    clone = Tensor(memory, input.geometry, input.dtype, VersionCounter())
    view = clone.copy_(input).as_strided(size, stride, storage_offset)
    _require_alike(src, view)
    view.copy_(src)
    return clone
