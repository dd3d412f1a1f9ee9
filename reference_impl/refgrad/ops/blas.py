"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array, DType, Number
from ..errors import invalid_call, require
from ..geometry import Shape, broadcast_shapes, require_expandable, wrap_dim
from ..kernel import kernel
from ..promotion import identical, promoted, promoted_alike
from ..registry import FUNCTIONAL, LINALG, Forms
from ..tensors import Tensor
from .elementwise import where
from .flat import constant


def _as_matrices(grad: Tensor, input_shape: Shape, other_shape: Shape) -> Tensor:
    """Restores the dimensions that vector operands took out of a product."""
    grad = grad.unsqueeze(-1) if len(other_shape) == 1 else grad
    return grad.unsqueeze(-2) if len(input_shape) == 1 else grad


def _matmul_by_input(grad: Tensor, other: Tensor, input_shape: Shape) -> Tensor:
    transposed = other.unsqueeze(0) if other.ndim == 1 else other.transpose(-1, -2)
    return _as_matrices(grad, input_shape, other.shape).matmul(transposed)


def _matmul_by_other(grad: Tensor, input: Tensor, other_shape: Shape) -> Tensor:
    if input.ndim > 2 and len(other_shape) == 2:  # Or each sample would get a whole matrix.
        input, grad = input.flatten(0, -2), grad.flatten(0, -2)
    transposed = input.unsqueeze(1) if input.ndim == 1 else input.transpose(-1, -2)
    product = transposed.matmul(_as_matrices(grad, input.shape, other_shape))
    return product.squeeze(-1) if len(other_shape) == 1 else product


@kernel(
    "blas",
    Forms.CALLS | Forms.OUT,
    derivatives={
        "input": lambda grad, ctx: _matmul_by_input(grad, ctx.other, ctx.shapes["input"]),
        "other": lambda grad, ctx: _matmul_by_other(grad, ctx.input, ctx.shapes["other"]),
    },
    saves={"input": "other", "other": "input"},
    dtype=identical,
)
def matmul(input: Array, other: Array) -> Any:
    if not input.ndim or not other.ndim or input.shape[-1] != other.shape[-min(other.ndim, 2)]:
        raise invalid_call(f"shapes {input.shape} and {other.shape} cannot be multiplied")
    broadcast_shapes(input.shape[:-2], other.shape[:-2])
    return input @ other


def _product(left: Tensor, right: Tensor, ranks: tuple[int, int]) -> Tensor:
    """`matmul` for operands of exactly these ranks, without broadcasting."""
    fits = (left.ndim, right.ndim) == ranks and left.shape[:-2] == right.shape[:-2]
    require(fits, f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    return matmul(left, right)


def _identical_or_given(args: Arguments) -> DType:
    found = identical(args)
    return args.out_dtype or found


@composite("blas", saves="input tensor")
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    return _product(input, tensor, (1, 1))


@composite("blas", saves="input vec")
def mv(input: Tensor, vec: Tensor) -> Tensor:
    return _product(input, vec, (2, 1))


@kernel(
    "blas",
    Forms.CALLS | Forms.OUT,
    derivatives={
        "input": lambda grad, ctx: grad @ ctx.mat2.mT,
        "mat2": lambda grad, ctx: ctx.input.mT @ grad,
    },
    saves={"input": "mat2", "mat2": "input"},
    dtype=_identical_or_given,
)
def mm(input: Array, mat2: Array, out_dtype: DType | None = None) -> Any:
    fits = input.ndim == mat2.ndim == 2 and input.shape[1] == mat2.shape[0]
    require(fits, f"shapes {list(input.shape)} and {list(mat2.shape)} cannot be multiplied")
    return input @ mat2


@composite("blas", saves="input mat2", dtype=_identical_or_given)
def bmm(input: Tensor, mat2: Tensor, out_dtype: DType | None = None) -> Tensor:
    return _product(input, mat2, (3, 3))


@composite("blas", saves="input vec2", dtype=promoted)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    require(input.ndim == vec2.ndim == 1, "outer takes two vectors")
    return input.unsqueeze(1) * vec2


@composite("blas", Forms.FUNCTION | Forms.OUT, "input other", module=LINALG)
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    require(input.ndim == other.ndim > 0, "cross takes tensors of one rank")
    dim = wrap_dim(dim, input.ndim)
    require(input.shape[dim] == other.shape[dim] == 3, f"dimension {dim} must have size 3")
    forward, backward = ((*[slice(None)] * dim, order) for order in ([1, 2, 0], [2, 0, 1]))
    return input[forward] * other[backward] - input[backward] * other[forward]


@composite("blas", Forms.FUNCTION | Forms.OUT, "input weight", module=FUNCTIONAL)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    require(weight.ndim in (1, 2), "the weight must be a matrix or a vector")
    product = matmul(input, weight.t())
    return product if bias is None else _blend(bias, product, 1, 1)


# `beta * input + alpha * product`.


def _scales_infinity_by_zero(args: Arguments) -> bool:
    return args.alpha == 0 and not np.isfinite(args.product.array).all()


@composite(inlined=True, events={"UNDEF-7": _scales_infinity_by_zero})
def _blend(input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    require_expandable(input.shape, product.shape)
    # With beta 0 the input is not read, so that NaN in it does no harm.
    return where(constant(beta == 0), 0, input) * beta + product * alpha


@composite("blas", Forms.ALL, "mat vec")
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    return _blend(input, mv.function(mat, vec), beta, alpha)


@composite("blas", Forms.ALL, "vec1 vec2", dtype=promoted_alike)
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    return _blend(input, outer.function(vec1, vec2), beta, alpha)


@composite("blas", Forms.ALL, "mat1 mat2", dtype=_identical_or_given)
def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    out_dtype: DType | None = None,
    *,
    beta: Number = 1,
    alpha: Number = 1,
) -> Tensor:
    return _blend(input, mm(mat1, mat2), beta, alpha)


@composite("blas", Forms.ALL, "batch1 batch2", dtype=_identical_or_given)
def baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    out_dtype: DType | None = None,
    *,
    beta: Number = 1,
    alpha: Number = 1,
) -> Tensor:
    return _blend(input, bmm.function(batch1, batch2), beta, alpha)


@composite("blas", Forms.ALL, "batch1 batch2")
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    return _blend(input, bmm.function(batch1, batch2).sum(0), beta, alpha)
