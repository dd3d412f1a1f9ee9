"""Sliding windows as flat indices, for pooling and convolution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..dtypes import Array
from ..errors import require
from ..geometry import NOWHERE, Shape, integers, places
from ..tensors import Tensor

Sizes = int | Sequence[int]


def per_dimension(sizes: Sizes, rank: int, least: int, name: str) -> Shape:
    given = integers(sizes)
    fits = len(given) in (1, rank) and min(given) >= least
    require(fits, f"{name} must be 1 or {rank} numbers, none below {least}, not {sizes}")
    return given * (rank // len(given))


def spatial_shape(input: Tensor, rank: int) -> Shape:
    """The last `rank` sizes. Before them come the channels, and perhaps a batch."""
    fits = input.ndim in (rank + 1, rank + 2) and 0 not in input.shape[-rank:]
    require(fits, f"shape {list(input.shape)} is not that of {rank}-d data with channels")
    return input.shape[-rank:]


def sliding(count: int, kernel: int, stride: int, before: int, dilation: int) -> Array:
    """Along one dimension, a row of coordinates for each window. Padding lies outside the size."""
    require(count > 0, "the window is larger than the padded input")
    return np.add.outer(np.arange(count) * stride - before, np.arange(kernel) * dilation)


def window_indices(coordinates: Sequence[Array], spatial: Shape) -> Array:
    """Joins the dimensions: for each window, a row of indices into one plane, or NOWHERE."""
    rank = len(spatial)
    flat, inside = np.zeros((), int), np.ones((), bool)
    for dim, (along, size) in enumerate(zip(coordinates, spatial, strict=True)):
        shape = [1] * 2 * rank
        shape[dim], shape[rank + dim] = along.shape
        along = along.reshape(shape)
        flat, inside = flat * size + along, inside & (along >= 0) & (along < size)
    return np.where(inside, flat, NOWHERE).reshape(*flat.shape[:rank], math.prod(flat.shape[rank:]))


def in_every_plane(indices: Array, shape: Shape, rank: int) -> Array:
    """Indices into one plane, as indices into all planes of a tensor of this shape."""
    starts = places(shape[:-rank]) * math.prod(shape[-rank:])
    return np.where(indices == NOWHERE, NOWHERE, np.add.outer(starts, indices))
