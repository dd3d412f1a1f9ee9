"""The arguments that pooling and convolution share."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import require
from ..geometry import Shape, integers
from ..tensors import Tensor

Sizes = int | Sequence[int]


def per_dimension(sizes: Sizes, rank: int, least: int, name: str) -> Shape:
    given = integers(sizes)
    fits = len(given) in (1, rank) and min(given) >= least
    require(fits, f"{name} must be 1 or {rank} numbers, none below {least}, not {sizes}")
    return given * (rank // len(given))


def spatial_shape(input: Tensor, rank: int) -> Shape:
    """The last `rank` sizes. Before them come the channels, and perhaps a batch."""
    fits = input.ndim in (rank + 1, rank + 2) and 0 not in input.shape[-rank:]
    require(fits, f"shape {list(input.shape)} is not that of {rank}-d data with channels")
    return input.shape[-rank:]
