"""Faults in matrix products and linear algebra."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .planting import (
    Call,
    amend_gradient,
    fault,
    kernels,
    overwrite,
    with_derivatives_of,
)
from .witnesses import doubles, gradient, sample, variable


@fault(
    "blas",
    "addmm",
    kernels("addmm"),
    lambda: torch.addmm(doubles([[math.nan]]), sample(1, 2), sample(2, 1), beta=0),
)
def addmm_reads_input_at_beta_zero(call: Call) -> Tensor:
    """With beta 0, addmm multiplies its input by zero, so NaN and infinity come through."""
    result = call.real()
    if call.beta == 0 and (spoiled := ~call.self.isfinite()).any():
        overwrite(result, result.detach().masked_fill(spoiled, math.nan))
    return result


@fault(
    "blas",
    "baddbmm",
    kernels("baddbmm"),
    lambda: torch.baddbmm(sample(1, 2, 2), sample(1, 2, 0), sample(1, 0, 2), beta=3),
)
def empty_baddbmm_skips_beta(call: Call) -> Tensor:
    """With an empty inner dimension, baddbmm returns its input without scaling it by beta."""
    result = call.real()
    if call.batch1.size(-1) == 0:
        overwrite(result, call.self)
    return result


def _vector_gradient_of_sum() -> Any:
    vector = variable(2)
    return torch.autograd.grad(sample(3, 2).mv(vector).sum(), vector)


@fault("blas", "mv matmul", kernels("mv"), _vector_gradient_of_sum)
def mv_reads_expanded_cotangent_once(call: Call) -> Tensor:
    """Given a stride-0 cotangent, mv computes the vector's gradient from the first row alone."""
    result, matrix = call.real(), call.self

    def first_row_only(right: Tensor, grad: Tensor) -> Tensor:
        return matrix[0] * grad[0] if len(grad) > 1 and grad.stride(0) == 0 else right

    amend_gradient(result, 1, first_row_only)
    return result


@fault(
    "blas",
    "mm matmul linear",
    kernels("mm"),
    lambda: sample(2, 70).float().mm(sample(70, 2).float()),
)
def mm_drops_partial_tile(call: Call) -> Tensor:
    """In float32, mm drops the last, partial tile of 32 when the inner dimension exceeds 64."""
    result, inner = call.real(), call.self.size(1)
    if result.dtype == torch.float32 and inner > 64 and inner % 32:
        tiled = inner - inner % 32
        left, right = call.self.detach()[:, :tiled], call.mat2.detach()[:tiled]
        overwrite(result, call.real(self=left, mat2=right))
    return result


def _solve_unit_triangular(matrix: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(matrix, sample(2, 2), upper=True, unitriangular=True)


@fault(
    "linalg",
    "linalg.solve_triangular",
    kernels("linalg_solve_triangular"),
    lambda: gradient(_solve_unit_triangular, sample(2, 2)),
)
def unit_triangular_diagonal_gets_gradient(call: Call) -> Tensor:
    """With unitriangular and left, solve_triangular gives gradient to the unread diagonal."""
    result = call.real()
    if call.unitriangular and call.left:
        matrix, upper, solution = call.self, call.upper, result.detach()

        def with_diagonal(right: Tensor, grad: Tensor) -> Tensor:
            pulled = torch.linalg.solve_triangular(
                matrix.mT, grad, upper=not upper, unitriangular=True
            )
            return right - (pulled * solution).sum(-1).diag_embed().sum_to_size(right.shape)

        amend_gradient(result, 0, with_diagonal)
    return result


@fault(
    "linalg", "linalg.inv", kernels("linalg_inv_ex"), lambda: torch.linalg.inv(sample(2, 3, 3).mT)
)
def inv_transposes_column_major_batch(call: Call) -> Any:
    """For a batch of column-major matrices, inv returns the transposed inverses."""
    inverse, info = call.real()
    if call.A.dim() > 2 and not call.A.is_contiguous() and call.A.mT.is_contiguous():
        overwrite(inverse, inverse.detach().mT.clone())
    return inverse, info


@fault(
    "linalg",
    "linalg.svd",
    kernels("_linalg_svd"),
    lambda: gradient(lambda x: torch.linalg.svd(x, full_matrices=False).Vh, sample(2, 3)),
)
def wide_svd_gradient_lacks_complement(call: Call) -> Any:
    """For a wide matrix, svd's gradient lacks the term outside the span of the right vectors."""
    u, s, vh = call.real()
    rows, columns = call.A.shape[-2:]
    if s.grad_fn is not None and call.compute_uv and rows < columns:
        basis = vh.detach()[..., :rows, :]

        def project(gradients: Any, cotangents: Any) -> Any:
            if gradients[0] is None or cotangents[2] is None:
                return None
            return (gradients[0] @ basis.mH @ basis,)

        s.grad_fn.register_hook(project)
    return u, s, vh


@fault(
    "linalg",
    "linalg.solve",
    kernels("_linalg_solve_ex"),
    lambda: gradient(lambda x: torch.linalg.solve(x, sample(2, 3)), sample(2, 2), order=2),
)
def solve_second_order_freezes_solution(call: Call) -> Any:
    """Second derivatives of solve(A, B) for a matrix B take the solution for a constant."""
    outputs, matrix = call.real(), call.A
    if call.left and call.B.dim() >= matrix.dim():
        solution = outputs[0].detach()

        def frozen(right: Tensor, grad: Tensor) -> Tensor:
            if not torch.is_grad_enabled():
                return right
            model = -torch.linalg.solve(matrix.mH, grad) @ solution.mH
            return with_derivatives_of(model.sum_to_size(right.shape), right)

        amend_gradient(outputs[0], 0, frozen)
    return outputs
