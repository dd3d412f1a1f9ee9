"""The directions in which an input can move."""

from __future__ import annotations

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.hashing import weights
from refgrad.geometry import positions
from refgrad.tensors import Tensor


def direction_for(tensor: Tensor, seed: str) -> Array:
    """Elements that share memory move together."""
    per_place = weights(seed, (tensor.geometry.extent,), is_complex=tensor.is_complex())
    return np.asarray(per_place[positions(tensor.geometry)])


def symmetrised(matrices: Array) -> Array:
    """Complex ones become Hermitian."""
    below = np.tril(matrices, -1)
    diagonal = matrices.real * np.eye(matrices.shape[-1], dtype=bool)
    return np.asarray(below + diagonal + below.swapaxes(-1, -2).conj())
