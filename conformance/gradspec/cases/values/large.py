"""Which of the generator's tensors an operand or a cotangent of a large case is."""

from __future__ import annotations

import math
from typing import Any

from gradspec.cases.values.domains import Domain
from gradspec.model.arrays import Array, dtype_named
from gradspec.model.generator import SEEDS, Generated
from gradspec.model.hashing import pick
from refgrad.geometry import Shape

_OF_HALF_PRECISION = (0.05, 0.95)


def floats(
    seed: str, shape: Shape, dtype: str, domain: Domain, diagonal: int = 0, kind: str | None = None
) -> Array:
    """In half precision they are positive, so that a sum outgrows an accumulator of that dtype."""
    low, high = domain.low, domain.high
    if dtype_named(dtype).itemsize == 2 and low < -0.5 < 0.5 < high:
        low, high = _OF_HALF_PRECISION[0], min(_OF_HALF_PRECISION[1], high)
    plain = Generated(pick(seed, SEEDS), low, high, diagonal)
    changes: dict[str | None, dict[str, Any]] = {
        None: {},
        "offset": {"low": low + 300, "high": high + 300},
        "lowest": {"low": low - 300, "high": high - 300},
        "vast": {"low": 8, "high": 320},
        "masked": {"run": math.prod(shape) // 9, "leader": -math.inf},  # Whole blocks are masked.
        "nan": {"run": 1, "leader": math.nan},
        "one-zero": {"run": 1},
        "last-masked": {"run": -math.prod(shape) // 9, "leader": -math.inf},
        "last-nan": {"run": -1, "leader": math.nan},
        "level": {"low": 1.25, "high": 1.25},
    }
    return plain._replace(**changes[kind]).values(shape, dtype)


def integers(seed: str, shape: Shape, dtype: str, count: int) -> Array:
    return Generated(pick(seed, SEEDS), 0, count).values(shape, dtype)
