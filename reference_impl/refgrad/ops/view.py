"""Views. Each is a function from its input's geometry to its own, or is built from such views."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ..composite import composite
from ..dtypes import DType
from ..errors import invalid_call, violation
from ..geometry import Geometry, MemoryFormat, infer_shape, reshaped, wrap_dim, wrap_dims
from ..registry import FUNCTIONS, LINALG, Forms
from ..tensors import Tensor
from ..watching import WATCHER
from .viewing import view_operator

WITH_INPLACE = Forms.CALLS | Forms.INPLACE


def _existing_dim(dim: int, input: Geometry, kind: type[Exception] = RuntimeError) -> int:
    if input.ndim == 0:
        raise invalid_call("a 0-d tensor has no dimension to cut", kind)
    return wrap_dim(dim, input.ndim)


# Reordering dimensions.


def _permuted(input: Geometry, order: Sequence[int]) -> Geometry:
    dims = input.dims
    return input.with_dims([dims[dim] for dim in order])


@view_operator(spreads_sizes=True)
def permute(input: Geometry, dims: Sequence[int]) -> Geometry:
    if len(dims) != input.ndim:
        raise invalid_call(f"{list(dims)} does not order {input.ndim} dimensions")
    return _permuted(input, wrap_dims(dims, input.ndim))


@view_operator(WITH_INPLACE)
def transpose(input: Geometry, dim0: int, dim1: int) -> Geometry:
    first, second = wrap_dim(dim0, input.ndim), wrap_dim(dim1, input.ndim)
    swapped = {first: second, second: first}
    return _permuted(input, [swapped.get(dim, dim) for dim in range(input.ndim)])


@view_operator(WITH_INPLACE)
def t(input: Geometry) -> Geometry:
    if input.ndim > 2:
        raise invalid_call(f"t takes at most 2 dimensions, not {input.ndim}")
    return input.with_dims(input.dims[::-1])


@view_operator()
def movedim(
    input: Geometry, source: int | Sequence[int], destination: int | Sequence[int]
) -> Geometry:
    sources, places = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(sources) != len(places):
        raise invalid_call(f"cannot move {len(sources)} dimensions to {len(places)} places")
    moved = dict(zip(places, sources, strict=True))
    rest = (dim for dim in range(input.ndim) if dim not in sources)
    order = [moved[place] if place in moved else next(rest) for place in range(input.ndim)]
    return _permuted(input, order)


# Adding, dropping and regrouping dimensions.


@view_operator(WITH_INPLACE, spreads_sizes=True)
def squeeze(input: Geometry, dim: int | Sequence[int] | None = None) -> Geometry:
    named = range(input.ndim) if dim is None else wrap_dims(dim, input.ndim)
    kept = [each for each, size in enumerate(input.shape) if size != 1 or each not in named]
    return _permuted(input, kept)


@view_operator(WITH_INPLACE)
def unsqueeze(input: Geometry, dim: int) -> Geometry:
    place, dims = wrap_dim(dim, input.ndim + 1), input.dims
    dims.insert(place, (1, math.prod(dims[place]) if place < input.ndim else 1))
    return input.with_dims(dims)


@view_operator(Forms.METHOD, spreads_sizes=True)
def expand(input: Geometry, size: Sequence[int]) -> Geometry:
    added = len(size) - input.ndim
    impossible = f"shape {list(input.shape)} cannot be expanded to {list(size)}"
    if added < 0 or any(each < 0 for each in size[:added]):
        raise invalid_call(impossible)
    dims = [(each, 0) for each in size[:added]]
    for wanted, (present, stride) in zip(size[added:], input.dims, strict=True):
        if wanted in (-1, present):
            dims.append((present, stride))
        elif present == 1 and wanted >= 0:
            dims.append((wanted, 0))
        else:
            raise invalid_call(impossible)
    return input.with_dims(dims)


@composite("view", Forms.METHOD, aliases=True, inlined=True)
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return input.expand(other.shape)


@composite("view", aliases=True, spreads_sizes=True, inlined=True)
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return input.expand(size)


def _view(input: Geometry, size: Sequence[int]) -> Geometry:
    geometry = reshaped(input, infer_shape(size, input.numel))
    if geometry is None:
        raise violation("VIEW-13", "view size is not compatible with the strides; use reshape")
    return geometry


_regroup = view_operator(Forms.NONE, family=None)(_view)


@composite("view", Forms.METHOD, aliases=True, spreads_sizes=True, inlined=True)
def view(input: Tensor, size: Sequence[int] | DType = (), *, dtype: DType | None = None) -> Tensor:
    wanted = dtype or size
    if isinstance(wanted, DType):
        return _reinterpreted(input, wanted)
    regrouped: Tensor = _regroup(input, wanted)
    return regrouped


def _reinterpreted(input: Tensor, dtype: DType) -> Tensor:
    """The same bytes as another dtype: no history, but the same version counter (VIEW-12)."""
    if input.bits:
        raise violation("CPLX-8", "a tensor with a lazy bit cannot be viewed as another dtype")
    old, new, geometry = input.dtype.itemsize, dtype.itemsize, input.geometry
    if old != new:
        shape, strides, offset = geometry
        in_bytes = [count * old for count in (offset, *shape[-1:], *strides[:-1])]
        if strides[-1:] != (1,) or any(count % new for count in in_bytes):
            raise invalid_call(f"this geometry of {input.dtype} cannot be viewed as {dtype}")
        offset, last, *outer = (count // new for count in in_bytes)
        geometry = Geometry((*shape[:-1], last), (*outer, 1), offset)
    return Tensor(input.storage, geometry, dtype, input.counter)


@composite("view", Forms.METHOD, aliases=True, inlined=True)
def view_as(input: Tensor, other: Tensor) -> Tensor:
    return view(input, other.shape)


@composite("view", aliases=True, spreads_sizes=True, inlined=True)
def reshape(input: Tensor, shape: Sequence[int]) -> Tensor:
    """A view where strides allow one, and a copy elsewhere (VIEW-13)."""
    if reshaped(input.geometry, infer_shape(shape, input.numel())) is not None:
        return view(input, shape)
    copy = view(input.clone(memory_format=MemoryFormat.CONTIGUOUS), shape)
    copy.origin = None  # Nothing else can reach the clone, so the result is its own base.
    return copy


@composite("view", Forms.METHOD, aliases=True, inlined=True)
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    return reshape(input, other.shape)


@composite("view", aliases=True, inlined=True)
def ravel(input: Tensor) -> Tensor:
    return view(input.contiguous(), (input.numel(),))


@composite("view", aliases=True, inlined=True)
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, end = wrap_dim(start_dim, input.ndim), wrap_dim(end_dim, input.ndim) + 1
    if start >= end:
        raise invalid_call("start_dim cannot come after end_dim")
    if input.ndim and start + 1 == end:
        return input
    shape = input.shape
    return reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


@composite("view", aliases=True, inlined=True)
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    dim, shape = _existing_dim(dim, input.geometry), input.shape
    if not sizes:
        raise invalid_call("unflatten needs at least one size")
    return view(input, (*shape[:dim], *infer_shape(sizes, shape[dim]), *shape[dim + 1 :]))


# Choosing elements.


def _narrowed(input: Geometry, dim: int, start: int, length: int) -> Geometry:
    dims = input.dims
    dims[dim] = length, input.strides[dim]
    return input.with_dims(dims, skip=start * input.strides[dim])


def _selected(input: Geometry, dim: int, index: int) -> Geometry:
    dims = input.dims
    _, stride = dims.pop(dim)
    return input.with_dims(dims, skip=index * stride)


@view_operator()
def narrow(input: Geometry, dim: int, start: int, length: int) -> Geometry:
    dim = _existing_dim(dim, input)
    size, start = input.shape[dim], int(start)
    if not -size <= start <= size:
        raise invalid_call(f"start {start} is out of range for size {size}", IndexError)
    start = start + size if start < 0 else start
    if not 0 <= length <= size - start:
        raise invalid_call(f"{length} elements from {start} do not fit in size {size}")
    return _narrowed(input, dim, start, length)


@view_operator()
def select(input: Geometry, dim: int, index: int) -> Geometry:
    dim = _existing_dim(dim, input, IndexError)
    size = input.shape[dim]
    if not -size <= index < size:
        raise invalid_call(f"index {index} is out of range for size {size}", IndexError)
    return _selected(input, dim, index % size)


@view_operator()
def diagonal(input: Geometry, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Geometry:
    first, second = wrap_dims((dim1, dim2), input.ndim)
    dims = input.dims
    (rows, row_stride), (columns, column_stride) = dims[first], dims[second]
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(rows - row, columns - column), 0)
    others = [each for dim, each in enumerate(dims) if dim not in (first, second)]
    skip = row * row_stride + column * column_stride if length else 0
    return input.with_dims([*others, (length, row_stride + column_stride)], skip)


@view_operator(Forms.METHOD)
def unfold(input: Geometry, dimension: int, size: int, step: int) -> Geometry:
    dim, dims = wrap_dim(dimension, input.ndim), input.dims
    length, stride = dims[dim] if dims else (1, 1)
    if not 0 <= size <= length or step <= 0:
        raise invalid_call(f"windows of size {size} and step {step} do not fit in size {length}")
    if dims:
        dims[dim] = (length - size) // step + 1, stride * step
    return input.with_dims([*dims, (size, stride)])


@view_operator(WITH_INPLACE, addresses_memory=True)
def as_strided(
    input: Geometry, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Geometry:
    offset = input.offset if storage_offset is None else storage_offset
    if len(size) != len(stride) or min((*size, *stride, offset)) < 0:
        raise invalid_call("as_strided needs one stride for each size, and nothing negative")
    return Geometry(tuple(size), tuple(stride), offset)


# Several views at once (VIEW-7).


def _pieces(input: Geometry, lengths: Sequence[int], dim: int) -> list[Geometry]:
    dim = _existing_dim(dim, input)
    if sum(lengths) != input.shape[dim] or min(lengths, default=0) < 0:
        raise invalid_call(f"sizes {list(lengths)} do not add up to {input.shape[dim]}")
    ends = itertools.accumulate(lengths)
    return [
        _narrowed(input, dim, end - length, length)
        for end, length in zip(ends, lengths, strict=True)
    ]


def _equal_pieces(input: Geometry, length: int, dim: int) -> list[Geometry]:
    size = input.shape[_existing_dim(dim, input)]
    if length < 0 or (length == 0 and size):
        raise invalid_call(f"size {size} cannot be cut into pieces of {length}")
    lengths = [min(length, size - start) for start in range(0, size, length)] if size else [0]
    return _pieces(input, lengths, dim)


@view_operator()
def split_with_sizes(input: Geometry, split_sizes: Sequence[int], dim: int = 0) -> list[Geometry]:
    return _pieces(input, split_sizes, dim)


@view_operator()
def split(input: Geometry, split_size: int | Sequence[int], dim: int = 0) -> list[Geometry]:
    if isinstance(split_size, Sequence):
        return _pieces(input, split_size, dim)
    return _equal_pieces(input, int(split_size), dim)


def _split_function(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> Any:
    """The function names its parameters unlike the method."""
    return split(tensor, split_size_or_sections, dim)


FUNCTIONS["split"] = _split_function


@view_operator()
def chunk(input: Geometry, chunks: int, dim: int = 0) -> list[Geometry]:
    size = input.shape[_existing_dim(dim, input)]
    if chunks <= 0:
        raise invalid_call(f"chunks must be greater than 0, not {chunks}")
    if size == 0:
        return _pieces(input, [0] * chunks, dim)
    return _equal_pieces(input, math.ceil(size / chunks), dim)


@view_operator()
def unbind(input: Geometry, dim: int = 0) -> list[Geometry]:
    dim = _existing_dim(dim, input, IndexError)
    return [_selected(input, dim, index) for index in range(input.shape[dim])]


# Leaving the graph.


def _detach_in_place(input: Tensor) -> Tensor:
    if input.origin:
        raise violation("VIEW-11", "Can't detach views in-place; use detach()")
    if input.history and (watcher := WATCHER.get()):
        watcher.on_detach(input.counter)
    input.rebase(None)
    input.wants_grad = input.retains_grad = False
    return input


@composite("view", WITH_INPLACE, order=0, aliases=True, inlined=True, in_place=_detach_in_place)
def detach(input: Tensor) -> Tensor:
    """Shares memory and version counter, but is no view as far as history goes (VIEW-10)."""
    return input.aliased()


def _linalg_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    return diagonal(A, offset, dim1, dim2)


_linalg_diagonal.__name__ = "diagonal"
composite("view", Forms.FUNCTION, module=LINALG, aliases=True, inlined=True)(_linalg_diagonal)
