"""What differs for complex numbers in the engine (CPLX-1, CPLX-7). `ops/complex.py` has the rest.

A complex number is a pair of real ones, and its gradient is the pair of their gradients. So the
engine needs no other chain rule, and a view that reads the pairs otherwise only moves gradients.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .geometry import Geometry

if TYPE_CHECKING:
    from .dtypes import Array
    from .tensors import Tensor

# The lazy bits: a tensor's values are the conjugates, or the negatives, of what its memory holds.
CONJUGATE, NEGATIVE = 1, 2


def holomorphic_gradient(
    formula: Callable[[Tensor, Any], Tensor], grad: Tensor, ctx: Any
) -> Tensor:
    """The real formula gives `grad * f'(z)`, and this gives `grad * conj(f'(z))`."""
    return formula(grad.conjugated(), ctx).conjugated()


def flipped(values: Array, bits: int) -> Array:
    """From memory to values, and back."""
    conjugated = values.conj() if bits & CONJUGATE else values
    return -conjugated if bits & NEGATIVE else conjugated


class Reading(NamedTuple):
    """How a tensor's elements are read from the real numbers in its memory."""

    is_complex: bool = False
    bits: int = 0

    def cells(self, geometry: Geometry) -> Geometry:
        """Where those real numbers lie."""
        if not self.is_complex:
            return geometry
        shape, strides, offset = geometry
        return Geometry((*shape, 2), (*(2 * each for each in strides), 1), 2 * offset)

    def stored(self, values: Tensor) -> Tensor:
        return self._flipped(values).as_pairs() if self.is_complex else self._flipped(values)

    def read(self, cells: Tensor) -> Tensor:
        return self._flipped(cells.from_pairs() if self.is_complex else cells)

    def _flipped(self, values: Tensor) -> Tensor:
        conjugated = values.conjugated() if self.bits & CONJUGATE else values
        return -conjugated if self.bits & NEGATIVE else conjugated
