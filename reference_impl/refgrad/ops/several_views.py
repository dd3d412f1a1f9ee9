"""Operators that give a plain view for each part or each operand, so VIEW-7 does not apply."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ..composite import composite
from ..errors import require
from ..geometry import Shape, broadcast_shapes, wrap_dim
from ..promotion import require_identical
from ..registry import Forms
from ..tensors import Tensor

Cuts = int | Sequence[int]
of_parts = composite("view", aliases=True, inlined=True)
of_operands = composite("view", Forms.FUNCTION, aliases=True, inlined=True)


@of_parts
def tensor_split(
    input: Tensor, indices_or_sections: Cuts | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Cuts before each index, or into so many parts, of which the first are one longer."""
    require(input.ndim, "a 0-d tensor has no dimension to cut")
    dim, cuts = wrap_dim(dim, input.ndim), indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, Tensor) else cuts
    if isinstance(cuts, int):
        require(cuts > 0, f"there cannot be {cuts} parts")
        length, longer = divmod(input.shape[dim], cuts)
        cuts = [part * length + min(part, longer) for part in range(1, cuts)]
    ranges = itertools.pairwise([0, *cuts, input.shape[dim]])
    return tuple(input[(*[slice(None)] * dim, slice(*each))] for each in ranges)


def _split_evenly(input: Tensor, cuts: Cuts, dim: int, least_rank: int) -> tuple[Tensor, ...]:
    require(input.ndim >= least_rank, f"expected at least {least_rank} dimensions")
    fits = not isinstance(cuts, int) or (cuts and input.shape[dim] % cuts == 0)
    require(fits, f"size {input.shape[dim]} has no {cuts} equal parts")
    return tensor_split(input, cuts, dim)


@of_parts
def vsplit(input: Tensor, indices_or_sections: Cuts) -> tuple[Tensor, ...]:
    return _split_evenly(input, indices_or_sections, 0, 2)


@of_parts
def hsplit(input: Tensor, indices_or_sections: Cuts) -> tuple[Tensor, ...]:
    return _split_evenly(input, indices_or_sections, int(input.ndim > 1), 1)


@of_parts
def dsplit(input: Tensor, indices_or_sections: Cuts) -> tuple[Tensor, ...]:
    return _split_evenly(input, indices_or_sections, 2, 3)


def listed(tensors: Sequence[Any]) -> Sequence[Tensor]:
    """They may be given one by one, or as one list."""
    return tensors[0] if len(tensors) == 1 and not isinstance(tensors[0], Tensor) else tensors


def _each_with(places_by_rank: Sequence[Shape], tensors: Sequence[Any]) -> Any:
    def lifted(tensor: Tensor) -> Tensor:
        for dim in places_by_rank[tensor.ndim] if tensor.ndim < len(places_by_rank) else ():
            tensor = tensor.unsqueeze(dim)
        return tensor

    is_one = len(tensors) == 1 and isinstance(tensors[0], Tensor)
    return lifted(tensors[0]) if is_one else tuple(map(lifted, listed(tensors)))


@of_operands
def atleast_1d(*tensors: Tensor) -> Any:
    return _each_with([(0,)], tensors)


@of_operands
def atleast_2d(*tensors: Tensor) -> Any:
    return _each_with([(0, 0), (0,)], tensors)


@of_operands
def atleast_3d(*tensors: Tensor) -> Any:
    return _each_with([(0, 0, 0), (0, -1), (-1,)], tensors)


@of_operands
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """One that has the full shape already is returned itself."""
    shape = broadcast_shapes(*(each.shape for each in tensors))
    return tuple(each if each.shape == shape else each.expand(shape) for each in tensors)


@of_operands
def meshgrid(*tensors: Tensor, indexing: str | None = None) -> tuple[Tensor, ...]:
    vectors = listed(tensors)
    require(vectors and all(each.ndim <= 1 for each in vectors), "expected vectors")
    require(indexing in (None, "ij", "xy"), f"indexing is 'ij' or 'xy', not {indexing!r}")
    require_identical(vectors)
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = dims[:2][::-1]
    shape = [vectors[dim].numel() for dim in dims]
    return tuple(
        each.view([size if at == dim else 1 for at, size in enumerate(shape)]).expand(shape)
        for each, dim in zip(vectors, dims, strict=True)
    )
