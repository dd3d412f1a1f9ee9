"""Complex numbers as pairs of real ones, in a last dimension of 2.

The gradient of a complex number is the pair of the gradients of its parts (CPLX-1). So differences
and comparisons of the pairs need to know nothing of complex numbers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gradspec.model.arrays import Array, is_complex
from refgrad.ops.complex import joined


def as_pairs(values: Array) -> Array:
    """Real values stay as they are."""
    return np.stack([values.real, values.imag], -1) if is_complex(values) else values


def from_pairs(pairs: Array) -> Array:
    return joined(pairs[..., 0], pairs[..., 1])


class Place(NamedTuple):
    indices: list[int]
    # "real" or "imag", in a complex tensor.
    part: str

    @property
    def code(self) -> str:
        return str(self.indices or "") + f".{self.part}" * bool(self.part)

    def within(self, whole: str) -> str:
        part = {"": "", "real": "the real part of ", "imag": "the imaginary part of "}[self.part]
        return part + whole + f" at {self.indices}" * bool(self.indices)


def place_of(at: int, shape: tuple[int, ...], *, has_pairs: bool) -> Place:
    index = [int(each) for each in np.unravel_index(at, shape)]
    return Place(index[:-1], ("real", "imag")[index[-1]]) if has_pairs else Place(index, "")
