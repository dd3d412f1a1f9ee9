"""Operators that make complex numbers, take them apart, or read their memory otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..complex_numbers import CONJUGATE, NEGATIVE, Reading
from ..composite import composite
from ..dtypes import Array, DType, float32, float64
from ..errors import require, violation
from ..geometry import Geometry, contiguous
from ..kernel import kernel
from ..promotion import floating, identical
from ..registry import FUNCTIONS, Forms, function_and_method, method
from ..tensors import Tensor, is_recorded
from ..views import PartsNode, view_of
from .elementwise import at_zero, elementwise, zero

# Views (CPLX-7, CPLX-8).

view = composite("complex", aliases=True, inlined=True)
view_function = composite("complex", Forms.FUNCTION, aliases=True, inlined=True)


def _reread(input: Tensor, reading: Reading, place: Callable[[Geometry], Geometry]) -> Tensor:
    alias = view_of(input, place(input.geometry), among_several=False)
    alias.read_memory_as(reading)
    if is_recorded(input):
        source = contiguous(input.geometry.shape)
        alias.history = PartsNode(input, source, reading, place(source)).add_result(alias)
    return alias


def _with_bit_flipped(input: Tensor, bit: int) -> Tensor:
    return _reread(input, Reading(input.is_complex(), input.bits ^ bit), lambda same: same)


@view
def conj(input: Tensor) -> Tensor:
    return _with_bit_flipped(input, CONJUGATE) if input.is_complex() else input


@view
def adjoint(input: Tensor) -> Tensor:
    require(input.ndim != 1, "a vector has no adjoint")
    return conj(input.mT if input.ndim else input)


@view
def _neg_view(input: Tensor) -> Tensor:
    return _with_bit_flipped(input, NEGATIVE)


@view_function
def view_as_real(input: Tensor) -> Tensor:
    require(input.is_complex(), "view_as_real is only supported for complex tensors")
    if input.is_conj():
        raise violation("CPLX-8", "view_as_real doesn't work on unresolved conjugated tensors")
    return _reread(input, Reading(False, input.bits), input.reading.cells)


def _paired(cells: Geometry) -> Geometry:
    shape, strides, offset = cells
    require(shape[-1:] == (2,), "Tensor must have a last dimension of size 2")
    steps = [stride for size, stride in cells.dims[:-1] if size != 1]
    if strides[-1] != 1 or any(each % 2 for each in (*steps, offset)):
        raise violation("CPLX-8", "Tensor must have a last stride of 1, and even others and offset")
    return Geometry(shape[:-1], tuple(each // 2 for each in strides[:-1]), offset // 2)


@view_function
def view_as_complex(input: Tensor) -> Tensor:
    require(input.dtype in (float32, float64), "the parts must be float32 or float64")
    return _reread(input, Reading(True, input.bits), _paired)


@method("read_as")
def _read_as(cells: Tensor, reading: Reading) -> Tensor:
    """The view of real numbers that a tensor with this reading is."""
    return _reread(cells, reading, _paired if reading.is_complex else lambda same: same)


@view_function
def real(input: Tensor) -> Tensor:
    if not input.is_complex():
        return input
    return view_as_real(conj(input) if input.is_conj() else input).select(-1, 0)


@view_function
def imag(input: Tensor) -> Tensor:
    require(input.is_complex(), "imag is not implemented for tensors with non-complex dtypes")
    return _neg_view(imag(conj(input))) if input.is_conj() else view_as_real(input).select(-1, 1)


def _declare_part(name: str) -> None:
    """`z.real`, and `z.real = x`, which writes."""
    part = FUNCTIONS[name]
    setattr(Tensor, name, property(part, lambda input, values: part(input).copy_(values)))


_declare_part("real")
_declare_part("imag")
FUNCTIONS["is_complex"], FUNCTIONS["is_conj"] = Tensor.is_complex, Tensor.is_conj
Tensor.H = property(lambda self: self.t().conj())  # type: ignore[attr-defined]


@view
def resolve_conj(input: Tensor) -> Tensor:
    return input.clone() if input.is_conj() else input


@view
def resolve_neg(input: Tensor) -> Tensor:
    return input.clone() if input.is_neg() else input


# Copies.


@kernel(
    "complex",
    Forms.ALL,
    derivatives={"input": lambda grad, ctx: grad.conjugated()},
    exact=True,
    broadcasts=True,
    is_holomorphic=False,
)
def conj_physical(input: Array) -> Any:
    return input.conj()


@method("conjugated")
def _conj_physical(input: Tensor, *, out: Tensor | None = None) -> Any:
    """A real tensor is its own conjugate."""
    return (
        conj_physical.with_out(input, out=out) if input.is_complex() or out is not None else input
    )


function_and_method("conj_physical", _conj_physical)


@kernel(
    forms=Forms.METHOD,
    derivatives={"input": lambda grad, ctx: grad.from_pairs()},
    exact=True,
    is_holomorphic=False,
)
def as_pairs(input: Array) -> Any:
    return np.stack([input.real, input.imag], -1)


def joined(real: Array, imag: Array) -> Array:
    """`real + 1j * imag` would spoil infinities, and the signs of zeros."""
    real, imag = np.broadcast_arrays(real, imag)
    values = np.array(real, np.complex128, order="C")
    values.imag = imag
    return values


def _of_parts(args: Arguments) -> DType:
    dtype = identical(args)
    require(dtype.to_real() in (float32, float64), "the parts must be float32 or float64")
    return dtype


@kernel(
    forms=Forms.METHOD,
    derivatives={"input": lambda grad, ctx: grad.as_pairs()},
    dtype=_of_parts,
    exact=True,
)
def from_pairs(input: Array) -> Any:
    return joined(input[..., 0], input[..., 1])


@kernel(
    "complex",
    Forms.FUNCTION | Forms.OUT,
    derivatives={"real": lambda grad, ctx: grad.real, "imag": lambda grad, ctx: grad.imag},
    saves={"real": "imag", "imag": "real"},  # PyTorch's tangent needs them.
    dtype=_of_parts,
    exact=True,
    broadcasts=True,
)
def complex(real: Array, imag: Array) -> Any:
    return joined(real, imag)


@composite("complex", Forms.FUNCTION | Forms.OUT, "abs angle result", dtype=_of_parts)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    return complex(abs * angle.cos(), abs * angle.sin())


@elementwise(
    floating,
    input=zero,
    saves="input",
    kink=at_zero,
    family="complex",
    forms=Forms.CALLS | Forms.OUT,
)
def angle(input: Array) -> Any:
    return np.where(np.isnan(input), np.nan, np.pi * (input < 0))


def squared_size(input: Tensor) -> Tensor:
    """Smooth at zero, which `abs` is not."""
    return input.real**2 + input.imag**2 if input.is_complex() else input**2
