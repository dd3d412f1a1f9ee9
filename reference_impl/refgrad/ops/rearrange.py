"""Operators that copy elements to other places."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..composite import Indices, composite
from ..errors import require
from ..geometry import integers, places, wrap_dim, wrap_dims
from ..operator import always
from ..promotion import of_input
from ..registry import FUNCTIONAL, Forms
from ..tensors import Storage, Tensor, VersionCounter
from .flat import constant, put_flat, rearranged


@composite("shape", Forms.CALLS, spreads_sizes=True)
def flip(input: Tensor, dims: Sequence[int]) -> Tensor:
    flipped = np.flip(places(input.shape or (1,)), wrap_dims(dims, input.ndim))
    return input.take_flat(flipped.reshape(input.shape))


@composite("shape", Forms.METHOD, spreads_sizes=True)
def repeat(input: Tensor, repeats: Sequence[int]) -> Tensor:
    fits = len(repeats) >= input.ndim and min(repeats, default=0) >= 0
    require(fits, f"shape {list(input.shape)} cannot be repeated {list(repeats)} times")
    return input.take_flat(np.tile(places(input.shape), repeats))


@composite("shape", Forms.CALLS)
def fliplr(input: Tensor) -> Tensor:
    return rearranged(input, np.fliplr)


@composite("shape", Forms.CALLS)
def flipud(input: Tensor) -> Tensor:
    return rearranged(input, np.flipud)


@composite("shape", Forms.CALLS)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    return rearranged(input, np.rot90, k, wrap_dims(dims, input.ndim))


@composite("shape", Forms.CALLS)
def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] = ()) -> Tensor:
    """Without `dims`, it rolls the flattened tensor."""
    steps, axes = integers(shifts), integers(dims)
    require(len(steps) == max(len(axes), 1), "there must be one shift for each dimension")
    return rearranged(input, np.roll, steps, axes or None)


@composite("shape", Forms.CALLS, spreads_sizes=True)
def tile(input: Tensor, dims: Sequence[int]) -> Tensor:
    return rearranged(input, np.tile, dims)


@composite("shape", Forms.CALLS)
def repeat_interleave(
    input: Tensor, repeats: Indices | int, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    counts = np.asarray(getattr(repeats, "array", repeats))
    require(counts.dtype.kind == "i", "the counts must be integers")
    require(dim is None or input.ndim, "a 0-d tensor has no dimension to repeat", IndexError)
    repeated = rearranged(input, np.repeat, counts, dim)
    require(output_size in (None, repeated.shape[dim or 0]), f"the size is not {output_size}")
    return repeated


# Between channels and places.

shuffle = composite("shape", Forms.FUNCTION, module=FUNCTIONAL)


def _images(input: Tensor, factor: int) -> tuple[list[int], int, int, int]:
    require(input.ndim >= 3 and factor > 0, "expected images with channels, and a positive factor")
    *batch, channels, height, width = input.shape
    return batch, channels, height, width


@shuffle
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    side = upscale_factor
    batch, channels, height, width = _images(input, side)
    parts = input.reshape(*batch, channels // side**2, side, side, height, width)
    shape = (*batch, channels // side**2, height * side, width * side)
    require(channels % side**2 == 0, f"{channels} channels make no squares of side {side}")
    return parts.movedim((-4, -3), (-3, -1)).reshape(shape)


@shuffle
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    side = downscale_factor
    batch, channels, height, width = _images(input, side)
    require(height % side == width % side == 0, f"the images have no squares of side {side}")
    parts = input.reshape(*batch, channels, height // side, side, width // side, side)
    shape = (*batch, channels * side**2, height // side, width // side)
    return parts.movedim((-3, -1), (-4, -3)).reshape(shape)


@shuffle
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    require(input.ndim > 2 and groups > 0, "expected a batch of channels with places")
    return input.unflatten(1, (groups, input.shape[1] // groups)).transpose(1, 2).flatten(1, 2)


# Parts of matrices.


@composite("shape")
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    require(input.ndim in (1, 2), "diag takes a vector or a matrix")
    return rearranged(input, np.diag, diagonal)


@composite("shape", Forms.CALLS)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return rearranged(input, np.diagflat, offset)


@composite("shape", Forms.CALLS)
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    require(input.ndim, "expected vectors", IndexError)
    side = input.shape[-1] + abs(offset)
    zeros = input.new_zeros(*input.shape[:-1], side, side)
    return diagonal_scatter.function(zeros, input, offset, -2, -1).movedim((-2, -1), (dim1, dim2))


@composite("shape", Forms.ALL)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    require(input.ndim >= 2, "tril takes matrices")
    return rearranged(input, np.tril, diagonal)


@composite("shape", Forms.ALL)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    require(input.ndim >= 2, "triu takes matrices")
    return rearranged(input, np.triu, diagonal)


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
    clone.bits = input.bits
    view = clone.copy_(input).as_strided(size, stride, storage_offset)
    _require_alike(src, view)
    view.copy_(src)
    return clone
