"""Operators that copy, cast or join tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import dtypes, inplace
from ..arguments import Arguments
from ..composite import composite
from ..devices import CPU, Device, transferred
from ..dtypes import Array, DType
from ..errors import invalid_call
from ..geometry import MemoryFormat, Shape, wrap_dim
from ..kernel import kernel
from ..promotion import of_input, promoted
from ..registry import Forms, method
from ..tensors import Tensor
from ..watching import report
from .elementwise import is_sparse, unchanged


@kernel("shape", Forms.CALLS, derivatives={"input": unchanged}, exact=True, sparse=is_sparse)
def clone(input: Array, *, memory_format: MemoryFormat = MemoryFormat.PRESERVE) -> Any:
    return input


@composite("shape", Forms.METHOD, aliases=True, inlined=True)
def contiguous(input: Tensor, *, memory_format: MemoryFormat = MemoryFormat.CONTIGUOUS) -> Tensor:
    if input.is_contiguous(memory_format):
        return input  # VIEW-13
    return clone(input, memory_format=memory_format)


@kernel(
    derivatives={"input": unchanged},
    dtype=lambda args: args.dtype,
    device=lambda args: transferred(args.input, args.device),
    sparse=is_sparse,
)
def to_copy(input: Array, device: str | None, dtype: DType, memory_format: MemoryFormat) -> Any:
    return input


@composite("shape", Forms.METHOD, aliases=True, inlined=True)
def to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Takes a dtype, another tensor, or a device and a dtype."""
    if args and isinstance(args[0], Tensor):
        args = (args[0].device, args[0].dtype, *args[1:])
    if args and isinstance(args[0], DType):
        args = (None, *args)
    return _to(input, *args, **kwargs)


def _to(
    input: Tensor,
    device: str | None = None,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat = MemoryFormat.PRESERVE,
) -> Tensor:
    device = None if device is None else Device(device)
    in_format = memory_format is MemoryFormat.PRESERVE or input.is_contiguous(memory_format)
    if dtype in (None, input.dtype) and device in (None, input.device) and in_format and not copy:
        return input  # VIEW-13
    return to_copy(input, device, dtype or input.dtype, memory_format)


def _declare_cast(name: str, dtype: DType) -> None:
    method(name)(lambda input, **memory_format: to(input, dtype, **memory_format))


for _name, _dtype in dtypes.C_NAMES.items():
    _declare_cast(_name, _dtype)

method("coalesce")(lambda input: input)  # A sparse tensor here has each element once.
method("cpu")(lambda input: to(input, CPU))


@kernel(
    forms=Forms.METHOD,
    derivatives={"input": lambda grad, ctx: grad.to_dense()},
    exact=True,
    dtype=of_input,
    sparse=lambda args: True,
)
def to_sparse(input: Array) -> Any:
    return input


@kernel(forms=Forms.METHOD, derivatives={"input": unchanged}, exact=True)
def to_dense(input: Array) -> Any:
    return input


# `cat` passes over a tensor of this shape, whatever the rank of the others.
_IGNORED = (0,)


def joined_dtype(args: Arguments) -> DType:
    if not args.operands:
        raise invalid_call("there must be at least one tensor to join", ValueError)
    return promoted(args)


def _own_part(grad: Tensor, position: int, tensors_shape: list[Shape], dim: int) -> Tensor:
    if tensors_shape[position] == _IGNORED:
        return grad.new_zeros(_IGNORED)
    lengths = [0 if shape == _IGNORED else shape[dim] for shape in tensors_shape]
    return grad.narrow(dim, sum(lengths[:position]), lengths[position])


@kernel(
    "shape",
    Forms.FUNCTION | Forms.OUT,
    derivatives={
        "tensors": lambda grad, ctx: _own_part(grad, ctx.position, ctx.shapes["tensors"], ctx.dim)
    },
    dtype=joined_dtype,
    exact=True,
)
def cat(tensors: list[Array], dim: int = 0) -> Any:
    parts = [part for part in tensors if part.shape != _IGNORED]
    if not parts:
        return tensors[0]
    axis = wrap_dim(dim, parts[0].ndim)
    others = {(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    if len(others) > 1 or not parts[0].ndim:
        raise invalid_call(f"shapes {[part.shape for part in parts]} cannot be joined along {dim}")
    return np.concatenate(parts, axis)


@composite("shape", Forms.INPLACE, spreads_sizes=True, order=0, inlined=True)
def resize_(
    input: Tensor, size: Sequence[int], *, memory_format: MemoryFormat | None = None
) -> Tensor:
    before = input.storage.data.nbytes
    inplace.resize(input, tuple(size), memory_format)
    if input.storage.data.nbytes > before:
        report("UNDEF-7")
    return input
