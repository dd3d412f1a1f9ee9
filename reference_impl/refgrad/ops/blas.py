"""Matrix products."""

from __future__ import annotations

from typing import Any

from ..dtypes import Array
from ..errors import invalid_call
from ..geometry import Shape, broadcast_shapes
from ..kernel import kernel
from ..promotion import identical
from ..registry import Forms
from ..tensors import Tensor


@kernel(
    "blas",
    Forms.CALLS | Forms.OUT,
    {"input": lambda grad, mat2: grad.mm(mat2.t()), "mat2": lambda grad, input: input.t().mm(grad)},
    dtype=identical,
)
def mm(input: Array, mat2: Array) -> Any:
    if input.ndim != 2 or mat2.ndim != 2 or input.shape[1] != mat2.shape[0]:
        raise invalid_call(
            f"matrices of shapes {input.shape} and {mat2.shape} cannot be multiplied"
        )
    return input @ mat2


def _as_matrices(grad: Tensor, input_shape: Shape, other_shape: Shape) -> Tensor:
    """Restores the dimensions that vector operands took out of a product."""
    grad = grad.unsqueeze(-1) if len(other_shape) == 1 else grad
    return grad.unsqueeze(-2) if len(input_shape) == 1 else grad


def _matmul_by_input(grad: Tensor, other: Tensor, input_shape: Shape) -> Tensor:
    transposed = other.unsqueeze(0) if other.ndim == 1 else other.transpose(-1, -2)
    return _as_matrices(grad, input_shape, other.shape).matmul(transposed)


def _matmul_by_other(grad: Tensor, input: Tensor, other_shape: Shape) -> Tensor:
    transposed = input.unsqueeze(1) if input.ndim == 1 else input.transpose(-1, -2)
    product = transposed.matmul(_as_matrices(grad, input.shape, other_shape))
    return product.squeeze(-1) if len(other_shape) == 1 else product


@kernel(
    "blas",
    Forms.CALLS | Forms.OUT,
    {"input": _matmul_by_input, "other": _matmul_by_other},
    dtype=identical,
)
def matmul(input: Array, other: Array) -> Any:
    if not input.ndim or not other.ndim or input.shape[-1] != other.shape[-min(other.ndim, 2)]:
        raise invalid_call(f"shapes {input.shape} and {other.shape} cannot be multiplied")
    broadcast_shapes(input.shape[:-2], other.shape[:-2])
    return input @ other
