"""Where a tensor's elements lie in its memory. Strides and offsets count elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import lru_cache, wraps
from typing import Any, NamedTuple

import numpy as np

from .dtypes import Array
from .errors import invalid_call

Shape = tuple[int, ...]

# The flat index of an element that the indexed tensor does not have.
NOWHERE = -1
# Caches hold no index arrays with more elements, so that they stay within some megabytes.
_MOST_REMEMBERED = 2048


class Size(tuple[int, ...]):
    def numel(self) -> int:
        return math.prod(self)

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class MemoryFormat(Enum):
    PRESERVE = "preserve_format"
    CONTIGUOUS = "contiguous_format"
    CHANNELS_LAST = "channels_last"
    CHANNELS_LAST_3D = "channels_last_3d"

    __hash__ = object.__hash__  # It is part of the keys of caches, and `Enum` hashes slowly.


CHANNELS_LAST_RANKS = {MemoryFormat.CHANNELS_LAST: 4, MemoryFormat.CHANNELS_LAST_3D: 5}


class Geometry(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def dims(self) -> list[tuple[int, int]]:
        """The size and the stride of each dimension."""
        return list(zip(self.shape, self.strides, strict=True))

    @property
    def extent(self) -> int:
        """How many elements the memory must have."""
        if self.numel == 0:
            return 0
        return self.offset + sum((size - 1) * stride for size, stride in self.dims) + 1

    def with_dims(self, dims: Sequence[tuple[int, int]], skip: int = 0) -> Geometry:
        shape, strides = tuple(size for size, _ in dims), tuple(stride for _, stride in dims)
        return Geometry(shape, strides, self.offset + skip)

    def is_laid_out(self, memory_format: MemoryFormat) -> bool:
        wanted = laid_out(self, memory_format).strides
        if wanted == self.strides:
            return True
        return self.numel == 0 or all(
            size == 1 or stride == wanted[dim] for dim, (size, stride) in enumerate(self.dims)
        )

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill a range of memory, each place once."""
        return self.is_laid_out(MemoryFormat.PRESERVE)

    @property
    def is_expanded(self) -> bool:
        return self.numel > 0 and any(size > 1 and stride == 0 for size, stride in self.dims)

    @property
    def overlaps_itself(self) -> bool:
        return not self.is_dense and np.unique(positions(self)).size < self.numel


@lru_cache(maxsize=1024)
def contiguous(shape: Shape) -> Geometry:
    if any(size < 0 for size in shape):
        raise invalid_call(f"shape {list(shape)} has a negative dimension")
    return _dense(shape, reversed(range(len(shape))))


@lru_cache(maxsize=1024)
def laid_out(like: Geometry, memory_format: MemoryFormat) -> Geometry:
    """The geometry of a fresh tensor with the shape of `like`."""
    if memory_format is MemoryFormat.CONTIGUOUS:
        return contiguous(like.shape)
    if rank := CHANNELS_LAST_RANKS.get(memory_format):
        if like.ndim != rank:
            raise invalid_call(f"{memory_format.value} needs a tensor of rank {rank}")
        return _dense(like.shape, (1, *range(rank - 1, 1, -1), 0))
    if like.is_expanded:
        return contiguous(like.shape)
    by_stride = sorted(range(like.ndim), key=lambda dim: (like.strides[dim], -dim))
    return _dense(like.shape, by_stride)


def _dense(shape: Shape, fastest_first: Iterable[int]) -> Geometry:
    strides, stride = [0] * len(shape), 1
    for dim in fastest_first:
        strides[dim] = stride
        stride *= max(shape[dim], 1)
    return Geometry(shape, tuple(strides))


def _remembered_if_small(find: Callable[..., Array]) -> Callable[..., Array]:
    """For a function with a result for each element of its first argument."""
    remembered = lru_cache(maxsize=256)(find)

    @wraps(find)
    def found(geometry: Geometry, *others: Geometry) -> Array:
        return (remembered if geometry.numel <= _MOST_REMEMBERED else find)(geometry, *others)

    return found


@_remembered_if_small
def positions(geometry: Geometry) -> Array:
    """The place in memory of each element. Callers share the array."""
    found = np.array(geometry.offset)
    for size, stride in geometry.dims:
        found = np.add.outer(found, np.arange(size) * stride)
    found.flags.writeable = False
    return found


def places(shape: Sequence[int]) -> Array:
    """The flat index of each element of a tensor of this shape."""
    return np.arange(math.prod(shape)).reshape(shape)


@_remembered_if_small
def locate(part: Geometry, whole: Geometry) -> Array:
    """For each element of `part`, the flat index of the element of `whole` at the same place."""
    if whole == contiguous(whole.shape) and part.extent <= whole.extent:
        return positions(part)  # The usual case, which need not cost as much as the whole.
    index_at = np.full(max(part.extent, whole.extent), NOWHERE)
    index_at[positions(whole).ravel()] = np.arange(whole.numel)
    found = np.asarray(index_at[positions(part)])
    found.flags.writeable = False
    return found


@lru_cache(maxsize=1024)
def lies_within(part: Geometry, whole: Geometry) -> bool:
    return not (locate(part, whole) == NOWHERE).any()


@lru_cache(maxsize=1024)
def reshaped(geometry: Geometry, shape: Shape) -> Geometry | None:
    """The same elements in the same order under another shape, if strides can express that."""
    strides = list(contiguous(shape).strides)
    if geometry.is_laid_out(MemoryFormat.CONTIGUOUS):
        return Geometry(shape, tuple(strides), geometry.offset)
    wanted = positions(geometry).ravel()
    for dim, size in enumerate(shape):
        if size > 1:
            strides[dim] = int(wanted[strides[dim]] - wanted[0])
    candidate = Geometry(shape, tuple(strides), geometry.offset)
    fits = min(strides) >= 0 and np.array_equal(positions(candidate).ravel(), wanted)
    return candidate if fits else None


def infer_shape(shape: Sequence[int], numel: int) -> Shape:
    """`shape` with its -1, if it has one, replaced so that it holds `numel` elements."""
    known = math.prod(size for size in shape if size != -1)
    inferred = tuple(numel // known if size == -1 and known else size for size in shape)
    if list(shape).count(-1) > 1 or min(inferred, default=0) < 0 or math.prod(inferred) != numel:
        raise invalid_call(f"shape {list(shape)} is invalid for {numel} elements")
    return inferred


def wrap_dim(dim: int, ndim: int) -> int:
    """Counts a negative `dim` from the end. A 0-d tensor accepts 0 and -1."""
    rank = max(ndim, 1)
    if not -rank <= dim < rank:
        raise invalid_call(f"dimension {dim} is out of range [{-rank}, {rank - 1}]", IndexError)
    return dim % rank


def integers(given: Any) -> Shape:
    """One integer or several, of Python's, NumPy's or a tensor's type."""
    is_several = isinstance(given, (tuple, list, Sequence)) or getattr(given, "ndim", 0) > 0
    return tuple(map(operator.index, given if is_several else [given]))


def wrap_dims(dims: int | Sequence[int], ndim: int) -> Shape:
    wrapped = tuple(wrap_dim(dim, ndim) for dim in integers(dims))
    if len(set(wrapped)) < len(wrapped):
        raise invalid_call(f"a dimension appears more than once in {dims}")
    return wrapped


@lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise invalid_call(f"shapes {shapes} cannot be broadcast together") from None


@lru_cache(maxsize=1024)
def can_expand(shape: Shape, to: Shape) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(small in (1, large) for small, large in pairs)


def require_expandable(shape: Shape, to: Shape) -> None:
    if not can_expand(shape, to):
        raise invalid_call(f"shape {list(shape)} cannot be expanded to {list(to)}")


def gather_sizes(sizes: tuple[Any, ...]) -> Shape:
    """Sizes given either one by one, `f(2, 3)`, or as one sequence, `f((2, 3))`."""
    return Size(integers(sizes[0] if len(sizes) == 1 else sizes))
