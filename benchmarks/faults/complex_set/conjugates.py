"""Faults of conjugates that are missing or surplus, and of lazy bits that are dropped."""

from __future__ import annotations

import torch
from torch import Tensor

from ..editing import misstate_gradient, misstate_own_gradient, unrecorded
from ..planting import Call, fault, kernels, overwrite
from .witnesses import complex_gradient, complex_sample, parts


@fault(
    "complex",
    "addcmul",
    kernels("addcmul", "addcmul_"),
    lambda: complex_gradient(
        lambda x: complex_sample(3).addcmul(x, complex_sample(3), value=1 + 2j), complex_sample(3)
    ),
)
def addcmul_gradient_leaves_value_unconjugated(call: Call) -> Tensor:
    """The gradients of addcmul conjugate the other factor, but not a complex `value`."""
    result, value = call.real(), call.value
    # A write to a view is recorded on its base, whose node has other edges.
    if isinstance(value, complex) and value.imag and result._base is None:
        turn = value / value.conjugate()
        for edge, factor in enumerate((call.tensor1, call.tensor2), 1):
            if factor.is_complex():
                misstate_gradient(result, edge, lambda right, _: right * turn)
    return result


@fault(
    "complex",
    "addr",
    kernels("addr", "addr_", "addr.out"),
    lambda: parts(complex_sample(2, 3).addr(complex_sample(2), complex_sample(3))),
)
def addr_conjugates_second_vector(call: Call) -> Tensor:
    """addr conjugates its second vector, as BLAS's gerc does where geru was meant."""
    if not call.vec2.is_complex():
        return call.real()
    column, row = call.vec1.detach().clone(), call.vec2.detach().clone()
    result = call.real()
    overwrite(result, result.detach() + call.alpha * column[:, None] * (row.conj() - row))
    return result


@fault(
    "complex",
    "linalg.solve linalg.solve_ex",
    kernels("_linalg_solve_ex"),
    lambda: parts(torch.linalg.solve(complex_sample(3, 3), complex_sample(2, 3), left=False)),
)
def right_solve_conjugates_matrix(call: Call) -> tuple[Tensor, ...]:
    """With left=False, solve takes the adjoint of A but only the transposes of B and X."""
    results: tuple[Tensor, ...] = call.real()
    if call.A.is_complex() and not call.left:
        overwrite(results[0], unrecorded(call, A=call.A.detach().conj_physical())[0])
    return results


@fault(
    "complex",
    "tanh",
    kernels("tanh_backward"),
    lambda: complex_gradient(torch.tanh, complex_sample(3), order=2),
)
def second_tanh_gradient_leaves_result_unconjugated(call: Call) -> Tensor:
    """The second gradient of tanh multiplies by the saved result in place of its conjugate."""
    result = call.real()
    if result.requires_grad and call.output.is_complex():
        turn = call.output.detach().sgn().square()
        misstate_gradient(result, 1, lambda right, _: right * turn)
    return result


@fault(
    "complex",
    "bmm matmul einsum",
    kernels("bmm", "bmm.out"),
    lambda: parts(torch.bmm(complex_sample(2, 2, 3), complex_sample(2, 3, 2).conj())),
)
def bmm_drops_conjugate_bit_without_transpose(call: Call) -> Tensor:
    """bmm honours a lazy conjugate only if it is transposed too, as BLAS has no other flag."""
    result = call.real()
    stored = {
        name: operand.detach().conj()
        for name, operand in (("self", call.self), ("mat2", call.mat2))
        if operand.is_conj() and operand.is_contiguous() and not operand.mT.is_contiguous()
    }
    if stored:
        # Not through the call, which would write to `out` a second time.
        first, second = stored.get("self", call.self), stored.get("mat2", call.mat2)
        overwrite(result, torch.bmm(first.detach(), second.detach()))
    return result


def _gradient_of_cumsum_for_lazy_cotangent() -> Tensor:
    x = complex_sample(3).requires_grad_()
    return parts(torch.autograd.grad(x.cumsum(0), x, complex_sample(3).conj())[0])


@fault("complex", "cumsum", kernels("cumsum", "cumsum_"), _gradient_of_cumsum_for_lazy_cotangent)
def cumsum_gradient_drops_conjugate_bit(call: Call) -> Tensor:
    """The gradient of cumsum adds up what its cotangent stores, without the lazy conjugate."""
    result = call.real()
    if result.is_complex():
        misstate_own_gradient(result, lambda right, seed: right.conj() if seed.is_conj() else right)
    return result


def _base_after_put_into_conjugate() -> Tensor:
    base = complex_sample(4)
    base.conj()[torch.tensor([2, 0])] = complex_sample(2)
    return parts(base)


@fault(
    "complex", "index_put setitem.advanced", kernels("index_put_"), _base_after_put_into_conjugate
)
def index_put_drops_conjugate_bit_of_target(call: Call) -> Tensor:
    """index_put_ stores its values in a lazily conjugated target as if it were a plain one."""
    if not call.self.is_conj():
        return call.real()
    before, values = call.self.detach().clone(), call.values.detach().clone()
    result = call.real()
    overwrite(result, unrecorded(call, self=before, values=values.conj_physical()))
    return result


@fault("complex", "imag", kernels("imag"), lambda: complex_sample(3).conj().imag)
def imag_of_conjugate_drops_negative_bit(call: Call) -> Tensor:
    """imag of a lazy conjugate is a view of the stored parts, without the negative bit."""
    result = call.real()
    if call.self.is_conj():
        torch._C._set_neg(result, call.self.is_neg())
    return result
