"""Each view as a copy. Functionalisation turns views into these, for backends without aliases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..composite import composite
from ..registry import Forms
from ..tensors import Tensor

copying = composite("shape", Forms.FUNCTION)


@copying
def alias_copy(input: Tensor) -> Tensor:
    return input


@copying
def permute_copy(input: Tensor, dims: Sequence[int]) -> Tensor:
    return input.permute(dims)


@copying
def transpose_copy(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return input.transpose(dim0, dim1)


@copying
def t_copy(input: Tensor) -> Tensor:
    return input.t()


@copying
def squeeze_copy(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    return input.squeeze(dim)


@copying
def unsqueeze_copy(input: Tensor, dim: int) -> Tensor:
    return input.unsqueeze(dim)


@copying
def expand_copy(input: Tensor, size: Sequence[int]) -> Tensor:
    return input.expand(size)


@copying
def view_copy(input: Tensor, size: Sequence[int]) -> Tensor:
    return input.reshape(size)


@copying
def diagonal_copy(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return input.diagonal(offset, dim1, dim2)


@copying
def unfold_copy(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    return input.unfold(dimension, size, step)


@copying
def split_with_sizes_copy(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> Any:
    return input.split_with_sizes(split_sizes, dim)


@copying
def unbind_copy(input: Tensor, dim: int = 0) -> Any:
    return input.unbind(dim)
