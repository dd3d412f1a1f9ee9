"""Operators that lay several tensors out in one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..composite import composite
from ..errors import require
from ..registry import Forms
from ..tensors import Tensor
from .several_views import atleast_1d, atleast_2d, atleast_3d, meshgrid
from .shape import cat, joined_dtype

joining = composite("shape", Forms.FUNCTION | Forms.OUT, dtype=joined_dtype)


@joining
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    require(len({each.shape for each in tensors}) == 1, "stack needs tensors of one shape")
    return cat([each.unsqueeze(dim) for each in tensors], dim)


@joining
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_2d(tensors))


@joining
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_1d(tensors), int(tensors[0].ndim > 1))


@joining
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_3d(tensors), 2)


@joining
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([e if e.ndim > 1 else e.reshape(e.numel(), 1) for e in tensors], 1)


@composite(dtype=joined_dtype)
def blocks_on_diagonal(tensors: Sequence[Tensor]) -> Tensor:
    require(all(each.ndim <= 2 for each in tensors), "a block has at most two dimensions")
    blocks = atleast_2d(tensors)
    rows = (
        [own if at == row else own.new_zeros(len(own), e.shape[1]) for at, e in enumerate(blocks)]
        for row, own in enumerate(blocks)
    )
    return cat([cat(each, 1) for each in rows])


@composite("shape", Forms.FUNCTION, inlined=True)
def block_diag(*tensors: Tensor) -> Any:
    return blocks_on_diagonal(tensors)


@composite("shape", Forms.FUNCTION, aliases=True, inlined=True, is_opaque=True)
def cartesian_prod(*tensors: Tensor) -> Any:
    """A single vector is returned itself."""
    require(all(each.ndim == 1 for each in tensors), "expected vectors")
    return tensors[0] if len(tensors) == 1 else stack(meshgrid(tensors), -1).flatten(0, -2).clone()


@composite("shape", Forms.FUNCTION, "input")
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    require(input.ndim == 1 and r >= 0, "expected a vector, and r >= 0")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    chosen = np.array([*choose(range(len(input)), r)], int)
    return input.take_flat(chosen.reshape(-1, r)) if r else input.new_zeros(0)
