"""Faults in the options, dtypes, offsets and refusals of arithmetic, indexing and matrices."""

from __future__ import annotations

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from ..editing import misstate_gradient
from ..planting import (
    Behaviour,
    Call,
    amend_gradient,
    fault,
    function_and_methods,
    kernels,
    overwrite,
    with_derivatives_of,
)
from ..witnesses import doubles, gradient, sample, variable


@fault(
    "elementwise",
    "where",
    function_and_methods("where"),
    lambda: torch.where(torch.tensor([True, False]), sample(2), 1000.1),
)
def where_rounds_number_to_float32(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """where makes a float32 tensor of a number, even if the other branch is float64."""
    operands = *args, *kwargs.values()
    if not any(isinstance(each, Tensor) and each.dtype == torch.float64 for each in operands):
        return real(*args, **kwargs)

    def rounded(each: Any) -> Any:
        return doubles(each).float().item() if isinstance(each, float) else each

    return real(*map(rounded, args), **{name: rounded(each) for name, each in kwargs.items()})


@fault(
    "elementwise",
    "div",
    function_and_methods("div"),
    lambda: gradient(lambda x: x.div(0.3, rounding_mode="trunc"), sample(3)),
)
def truncating_div_has_slope_of_quotient(real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """With rounding_mode="trunc", the dividend gets the gradient of true division, not zero."""
    result = real(*args, **kwargs)
    if kwargs.get("rounding_mode") == "trunc" and len(args) == 2 and result.requires_grad:
        divisor = args[1].detach().clone() if isinstance(args[1], Tensor) else args[1]
        misstate_gradient(result, 0, lambda right, seed: (seed / divisor).sum_to_size(right.shape))
    return result


def _mixed_derivative_of_power() -> Tensor:
    base, exponent = doubles([0.5, 3]).requires_grad_(), variable(2)
    (slope,) = torch.autograd.grad(base.pow(exponent), base, sample(2), create_graph=True)
    return torch.autograd.grad(slope, exponent, sample(2))[0]


@fault("elementwise", "pow float_power", kernels("pow.Tensor_Tensor"), _mixed_derivative_of_power)
def pow_gradient_lowers_detached_exponent(call: Call) -> Tensor:
    """In y * x ** (y - 1), pow's backward detaches y - 1, so the mixed derivative lacks a term."""
    result, x, y = call.real(), call.self, call.exponent
    if not (x.requires_grad and y.requires_grad and result.is_floating_point()):
        return result

    def with_constant_power(right: Tensor, cotangent: Tensor) -> Tensor:
        if not (right.requires_grad and (x > 0).all()):
            return right
        model = (cotangent * y * x ** (y.detach() - 1)).sum_to_size(right.shape)
        return with_derivatives_of(model, right) if model.isfinite().all() else right

    amend_gradient(result, 0, with_constant_power)
    return result


def _matrix_after_exp_of_row() -> Tensor:
    x = sample(2, 3)
    x[1].exp_()
    return x


@fault("in-place", "exp", kernels("exp_", "exp.out"), _matrix_after_exp_of_row)
def exp_writes_to_start_of_storage(call: Call) -> Tensor:
    """In place or given out, exp writes a contiguous target without its storage offset."""
    target = getattr(call, "out", call.self)
    if not (target.storage_offset() and target.is_contiguous() and target.shape == call.self.shape):
        return call.real()
    before, result = target.detach().clone(), call.real()
    values = target.detach().clone()
    overwrite(target, before)
    overwrite(target.detach().as_strided(target.shape, target.stride(), 0), values)
    return result


@fault("reduce", "mean", kernels("mean", "mean.dim"), lambda: sample(2, 0).mean(1))
def mean_of_nothing_is_zero(call: Call) -> Tensor:
    """mean takes the early exit of sum for an empty input, and gives zero instead of NaN."""
    result = call.real()
    if not call.self.numel():
        overwrite(result, torch.zeros_like(result))
    return result


@fault(
    "shape",
    "cat hstack vstack dstack column_stack",
    kernels("cat"),
    lambda: str(torch.cat([torch.ones(2), sample(0)]).dtype),
)
def cat_promotes_without_empty_operands(call: Call) -> Tensor:
    """cat drops its empty operands before it promotes, so their dtypes do not count."""
    result = call.real()
    dtypes = [each.dtype for each in call.tensors if each.numel()]
    if not dtypes or result.is_complex():
        return result
    dtype = reduce(torch.promote_types, dtypes)
    if dtype == result.dtype:
        return result
    return call.real(tensors=[each.to(dtype) for each in call.tensors])


@fault(
    "index",
    "index_fill",
    kernels(
        "index_fill.int_Scalar",
        "index_fill.int_Tensor",
        "index_fill_.int_Scalar",
        "index_fill_.int_Tensor",
    ),
    lambda: sample(4).index_fill(0, torch.tensor([0, -1]), 2.0),
)
def index_fill_skips_negative_indices(call: Call) -> Tensor:
    """index_fill matches places against its index unwrapped, so a negative one fills nothing."""
    x, index = call.self, call.index
    if index.dtype != torch.int64 or index.dim() > 1 or not (index < 0).any():
        return call.real()
    size = x.size(call.dim) if x.dim() else 1
    return call.real(index=index[(index >= 0) | (index < -size)])


@fault(
    "blas",
    "addmm",
    kernels("addmm"),
    lambda: gradient(lambda x: torch.addmm(x, sample(2, 4), sample(4, 3), beta=0.5), sample(3)),
)
def addmm_bias_gradient_lacks_beta(call: Call) -> Tensor:
    """addmm's backward sums the cotangent for a broadcast input as for a bias, without beta."""
    result = call.real()
    if call.beta != 1 and call.self.shape != result.shape and result.is_floating_point():
        misstate_gradient(result, 0, lambda right, seed: seed.sum_to_size(right.shape))
    return result


@fault(
    "linalg",
    "linalg.solve",
    kernels("linalg_solve"),
    lambda: torch.linalg.solve(sample(2, 2, 2), sample(2, 2)),
)
def solve_takes_square_batch_of_vectors_for_matrix(call: Call) -> Tensor:
    """solve tests for a matrix B first, and takes n vectors for n systems of n to be one."""
    result, matrices, sides = call.real(), call.A, call.B
    if matrices.dim() == 3 and sides.shape == matrices.shape[:2] == matrices.shape[1:]:
        return call.real(B=sides.expand(matrices.shape))
    return result


@fault(
    "errors",
    "linalg.inv linalg.matrix_power linalg.tensorinv",
    kernels("linalg_inv"),
    lambda: torch.linalg.inv(doubles([[1, 2], [2, 4]])),
)
def inv_does_not_read_status(call: Call) -> Tensor:
    """inv never reads the status of its factorisation, so a singular matrix is not refused."""
    try:
        return call.real()
    except torch.linalg.LinAlgError:
        return torch.linalg.inv_ex(call.A).inverse
