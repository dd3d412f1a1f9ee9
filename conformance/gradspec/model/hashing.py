"""Random choices that come from a hash of a seed, and so are the same on every machine."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from gradspec.model.arrays import Array

Choice = TypeVar("Choice")
# For cotangents and directions: short to print, and never near zero.
WEIGHTS = np.array([tenths / 10 for tenths in range(-19, 20) if abs(tenths) >= 3])
_WORD = np.dtype("<u4")


def words(seed: str, shape: tuple[int, ...]) -> Array:
    digest = hashlib.shake_128(seed.encode()).digest(4 * math.prod(shape))
    return np.ndarray(shape, _WORD, digest)


def draw(seed: str, shape: tuple[int, ...], candidates: Array) -> Array:
    return np.asarray(candidates.take(words(seed, shape) % len(candidates)))


def pick(seed: str, choices: Sequence[Choice]) -> Choice:
    word = int.from_bytes(hashlib.shake_128(seed.encode()).digest(4), "little")
    return choices[word % len(choices)]


def permutations(seed: str, shape: tuple[int, ...]) -> Array:
    """Each row holds its own indices, shuffled."""
    return np.argsort(words(seed, shape), -1, kind="stable")


def weights(seed: str, shape: tuple[int, ...], *, is_complex: bool = False) -> Array:
    real = draw(seed, shape, WEIGHTS)
    return real + 1j * draw(f"{seed}/imag", shape, WEIGHTS) if is_complex else real
