"""Operators that read or write the elements which tensors of indices, or masks, name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import dtypes
from ..arguments import Arguments
from ..composite import Indices, composite
from ..dtypes import Array, Number
from ..errors import invalid_call, require
from ..geometry import broadcast_shapes, can_expand, places, require_expandable, wrap_dim
from ..promotion import Operand, of_filled
from ..refusals import behind_checkpoint, without_derivative
from ..registry import FUNCTIONAL, Forms, also_named
from ..tensors import Tensor
from .elementwise import where
from .flat import constant, has_duplicates, put_flat, rearranged

NO_OUT = Forms.CALLS | Forms.INPLACE


def checked(index: Indices, size: int, *, wraps: bool = False) -> Array:
    """The indices into a dimension of this size. If it `wraps`, negative ones count backwards."""
    values = index.array
    require(index.dtype in (dtypes.int32, dtypes.int64), f"indices cannot be {index.dtype}")
    inside = (values >= -size * wraps) & (values < size)
    require(inside.all(), f"an index is out of range for size {size}", IndexError)
    return np.asarray(values % max(size, 1))


def _mask(mask: Indices) -> Array:
    require(mask.dtype is dtypes.boolean, f"a mask must be boolean, not {mask.dtype}")
    return mask.array


@composite("index", Forms.FUNCTION, module=FUNCTIONAL, inlined=True)
def one_hot(input: Indices, num_classes: int = -1) -> Tensor:
    require(input.dtype is dtypes.int64, "the classes must be int64")
    require(input.numel() or num_classes > 0, "no elements tell no number of classes")
    count = int(input.array.max()) + 1 if num_classes == -1 else num_classes
    return input.new_tensor(checked(input, count)[..., None] == np.arange(count))


# Whole slices along a dimension.


def slices_at(input: Tensor, dim: int, index: Indices, *, wraps: bool = False) -> Array:
    dim, flat = wrap_dim(dim, input.ndim), places(input.shape or (1,))
    require(index.ndim <= 1, "the index must be a vector", IndexError)
    require(input.ndim or index.numel() == 1, "a 0-d tensor takes one index", IndexError)
    chosen = flat.take(checked(index, flat.shape[dim], wraps=wraps).ravel(), dim)
    return chosen if input.ndim else chosen.reshape(())


def fitted(source: Tensor, flat: Array) -> Tensor:
    fits = (source.shape or (1,)) == (flat.shape or (1,))
    require(fits, f"the source has shape {list(source.shape)}, not {list(flat.shape)}")
    return source.reshape(flat.shape)


@composite("index", saves="index")
def index_select(input: Tensor, dim: int, index: Indices) -> Tensor:
    return input.take_flat(slices_at(input, dim, index))


@composite("index", Forms.ALL, "index source")
def index_add(
    input: Tensor, dim: int, index: Indices, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    flat = slices_at(input, dim, index)
    scaled = fitted(source, flat) if alpha == 1 else fitted(source, flat) * alpha
    return input + scaled.add_at_flat(flat, input.shape)


@composite("index", Forms.ALL, "index source")
def index_copy(input: Tensor, dim: int, index: Indices, source: Tensor) -> Tensor:
    flat = slices_at(input, dim, index)
    return put_flat(input, flat, fitted(source, flat))


also_named("index_copy", tensor2="source")
also_named("index_copy_", tensor="source")


@np.errstate(over="ignore", invalid="ignore")
def _overflows(args: Arguments) -> Any:
    input, value = args.operands[0], args.operands[1].array if args.operands[1:] else args.value
    size = np.abs(np.asarray(value, complex))
    return np.isfinite(size) & np.isinf(size.astype(input.dtype.numpy))


_FILLS: dict[str, Any] = {
    "dtype": of_filled,
    "checks_overlap": False,
    "events": {"UNDEF-7": _overflows},
}


def _single(value: Operand) -> Operand:
    require(getattr(value, "ndim", 0) == 0, "the value must be a number or a 0-d tensor")
    return value


@composite("index", NO_OUT, "index", **_FILLS)
def index_fill(input: Tensor, dim: int, index: Indices, value: Operand) -> Tensor:
    flat = slices_at(input.reshape(input.shape or 1), dim, index, wraps=True)
    return put_flat(input, flat, _single(value))


# Single elements along a dimension.


def elements_at(input: Tensor, dim: int, index: Indices) -> Array:
    dim, flat = wrap_dim(dim, input.ndim), places(input.shape or (1,))
    if not index.numel():
        return np.zeros(index.shape, int)
    along = np.atleast_1d(checked(index, flat.shape[dim]))
    fits = along.ndim == flat.ndim and all(
        along.shape[each] <= flat.shape[each] for each in range(flat.ndim) if each != dim
    )
    require(fits, f"an index of shape {list(index.shape)} does not fit {list(input.shape)}")
    coordinates: list[Any] = list(np.indices(along.shape))
    coordinates[dim] = along
    return np.reshape(flat[tuple(coordinates)], index.shape)


def corner_of(src: Tensor, index: Indices) -> Tensor:
    """The part of the source that has an index."""
    flat, wanted = places(src.shape or (1,)), index.shape or (1,)
    if not index.numel():
        return src.take_flat(np.zeros(index.shape, int))
    corner = flat[tuple(map(slice, wanted[: flat.ndim]))]
    require(corner.shape == wanted, f"the source is smaller than the index, {list(index.shape)}")
    return src.take_flat(corner.reshape(index.shape))


@composite("index", saves="input index")
def gather(input: Tensor, dim: int, index: Indices, *, sparse_grad: bool = False) -> Tensor:
    if sparse_grad:
        input = behind_checkpoint(input, lambda grad: grad.to_sparse())
    return input.take_flat(elements_at(input, dim, index))


@composite("index", Forms.ALL, "index")
def scatter(
    input: Tensor,
    dim: int,
    index: Indices,
    src: Operand | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    flat, source = elements_at(input, dim, index), value if src is None else src
    if source is None:
        raise invalid_call("scatter needs a tensor or a number to write", TypeError)
    source = corner_of(source, index) if isinstance(source, Tensor) else source
    if reduce is None:
        return put_flat(input, flat, source)
    require(reduce in ("add", "multiply"), f"reduce is 'add' or 'multiply', not {reduce!r}")
    require(not isinstance(source, Tensor), "reduce takes a number; use scatter_add for tensors")
    times = constant(np.bincount(flat.ravel(), minlength=input.numel()).reshape(input.shape))
    number = input.new_full((), source)
    reduced = (input + times * number if reduce == "add" else input * number**times).to(input.dtype)
    return without_derivative(reduced, "scatter")


@composite("index", Forms.ALL, "index")
def scatter_add(input: Tensor, dim: int, index: Indices, src: Tensor) -> Tensor:
    return input + corner_of(src, index).add_at_flat(elements_at(input, dim, index), input.shape)


@composite("index", saves="input indices")
def take_along_dim(input: Tensor, indices: Indices, dim: int | None = None) -> Tensor:
    """The other dimensions are broadcast."""
    require(indices.dtype is dtypes.int64, f"indices cannot be {indices.dtype}")
    if dim is None:
        return input.take_flat(checked(indices, input.numel(), wraps=True).ravel())
    require(input.ndim == indices.ndim > 0, "the indices must have the rank of the input")
    along = checked(indices, input.shape[wrap_dim(dim, input.ndim)], wraps=True)
    return rearranged(input, np.take_along_axis, along, dim)


# Flat indices.


def _flat(input: Tensor, index: Indices) -> Array:
    require(index.dtype is dtypes.int64, f"indices cannot be {index.dtype}")
    return checked(index, input.numel(), wraps=True)


@composite("index", saves="input index")
def take(input: Tensor, index: Indices) -> Tensor:
    return input.take_flat(_flat(input, index))


@composite("index", NO_OUT, "index source")
def put(input: Tensor, index: Indices, source: Tensor, accumulate: bool = False) -> Tensor:
    require(index.numel() == source.numel(), "there must be one index for each value", IndexError)
    flat, values = _flat(input, index).ravel(), source.reshape(source.numel())
    return (
        input + values.add_at_flat(flat, input.shape)
        if accumulate
        else put_flat(input, flat, values)
    )


# Masks.


@composite("index", saves="input mask")
def masked_select(input: Tensor, mask: Indices) -> Tensor:
    shape = broadcast_shapes(input.shape, mask.shape)
    chosen = np.broadcast_to(places(input.shape), shape)[np.broadcast_to(_mask(mask), shape)]
    return input.take_flat(chosen)


@composite("index", NO_OUT, "mask", **_FILLS)
def masked_fill(input: Tensor, mask: Indices, value: Operand) -> Tensor:
    filler = _single(value) if isinstance(value, Tensor) else input.new_full((), value)
    return where(constant(_mask(mask)), filler, input)


@composite("index", NO_OUT, "mask")
def masked_scatter(input: Tensor, mask: Indices, source: Tensor) -> Tensor:
    shape = broadcast_shapes(input.shape, mask.shape)
    flat = np.flatnonzero(np.broadcast_to(_mask(mask), shape))
    require(flat.size <= source.numel(), f"the source needs {flat.size} elements")
    return put_flat(input.expand(shape), flat, source.take_flat(np.arange(flat.size)))


also_named("masked_scatter", tensor="source")


@composite()
def argwhere(input: Tensor) -> Tensor:
    return constant(np.argwhere(input.array))


@composite("index", Forms.CALLS | Forms.OUT, order=0, inlined=True)
def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    if as_tuple:
        return argwhere(input if input.ndim else input.unsqueeze(0)).unbind(1)
    return argwhere.with_out(input, out=out)


# One tensor for each dimension, as in square brackets.


def _named(input: Tensor, indices: Sequence[Indices | None]) -> Array:
    require(len(indices) <= input.ndim, "there are more indices than dimensions", IndexError)
    subscript = tuple(slice(None) if each is None else each.array for each in indices)
    try:
        return np.asarray(places(input.shape)[subscript])
    except IndexError as error:
        raise invalid_call(str(error), IndexError) from None


@composite(saves="indices")
def index(input: Tensor, indices: Sequence[Indices | None]) -> Tensor:
    return input.take_flat(_named(input, indices))


def _puts_a_variable_twice(args: Arguments) -> bool:
    """Even if the value is a single one."""
    is_variable = args.values.requires_grad and not args.accumulate
    flat = _named(args.input, args.indices) if is_variable else np.zeros(0)
    return has_duplicates(flat) and can_expand(args.values.shape, flat.shape)


@composite(
    "index", NO_OUT, "indices", checks_overlap=False, events={"UNDEF-4": _puts_a_variable_twice}
)
def index_put(
    input: Tensor, indices: Sequence[Indices | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    flat = _named(input, indices)
    require_expandable(values.shape, flat.shape)
    if accumulate:
        return input + values.expand(flat.shape).add_at_flat(flat, input.shape)
    return put_flat(input, flat, values)
