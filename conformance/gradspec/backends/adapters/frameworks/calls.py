"""What the arguments of PyTorch's calls come to, in the terms that other frameworks use."""

from __future__ import annotations

from collections.abc import Sequence

from refgrad.geometry import Shape

Sizes = int | Sequence[int]


def per_dim(sizes: Sizes, rank: int) -> Shape:
    return (sizes,) * rank if isinstance(sizes, int) else tuple(sizes)
