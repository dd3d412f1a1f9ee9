"""What a kernel on an accelerator does, in terms of PyTorch's CPU operations."""

import random
from collections.abc import Iterable
from typing import Any

import torch

from buggy_functions.example import Tensor

HALVES = (torch.float16, torch.bfloat16)
SINGLE = (torch.float32,)

# No seed reaches the order in which a device runs its blocks.
_SCHEDULER = random.Random()


def require(dtypes: tuple[Any, ...], *tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype not in dtypes:
            raise TypeError(f"the kernel supports only {dtypes}, not {tensor.dtype}")


def require_rows(x: Tensor, *vectors: Tensor, alike: Tensor = None) -> None:
    """Refuse what a kernel over a matrix's rows cannot broadcast."""
    if x.ndim != 2 or any(vector.shape != x.shape[1:] for vector in vectors):
        raise ValueError("the kernel takes a matrix, and vectors as long as its rows")
    if alike is not None and alike.shape != x.shape:
        raise ValueError("the kernel takes matrices of one shape")


def wide(tensor: Tensor) -> Tensor:
    """The tensor in float32 or wider, which may be the tensor itself."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def load(matrix: Tensor, row_stride: int) -> Tensor:
    """Read `pointer + row * row_stride + column`, with zeros past the end of the allocation."""
    if matrix.numel() == 0:
        return matrix
    rows, cols = matrix.shape
    allocated = matrix.untyped_storage().nbytes() // matrix.element_size() - matrix.storage_offset()
    memory = matrix.new_zeros((rows - 1) * row_stride + cols)
    readable = min(allocated, len(memory))
    memory[:readable] = matrix.as_strided((readable,), (1,))
    return memory.as_strided((rows, cols), (row_stride, 1))


def store(target: Tensor, values: Tensor) -> Tensor:
    """Write through a pointer, which the version counter does not see."""
    target.data.copy_(values)
    return target


def shuffled(items: Iterable[int]) -> list[int]:
    """An order in which atomic additions might land."""
    order = list(items)
    _SCHEDULER.shuffle(order)
    return order
