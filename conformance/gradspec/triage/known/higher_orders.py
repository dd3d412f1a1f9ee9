"""Where PyTorch goes wrong only in forward over forward, or at third order."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from gradspec.model.arrays import Array, wide
from gradspec.model.facts import Aspect, Phase
from gradspec.model.modes import FORWARD, Mode
from gradspec.oracle.derived import IS_OUTER
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import ANY_WRITE, KnownFailure
from gradspec.triage.known.formulas import for_the_first, with_gradients, with_tangent_rule
from gradspec.triage.known.frozen_statistics import (
    normalises_by_its_input,
    with_a_frozen_second_backward,
    with_a_frozen_tangent,
)
from gradspec.triage.known.instead import Computes, OtherShape, Raises, Within
from gradspec.triage.known.special_points import is_singular
from refgrad.geometry import integers
from refgrad.ops.factorisations import householder_product
from refgrad.ops.solvers import inv
from refgrad.registry import FUNCTIONS
from refgrad.tensors import Tensor


def _frozen_solution(solution: Tensor, A: Tensor, B: Tensor, left: bool = True) -> Tensor:
    inverse, is_vector = inv(A.detach()), B.ndim == 1 or B.shape == A.shape[:-1]

    def rule(solution: Tensor, A: Tensor, B: Tensor) -> Any:
        if is_vector:
            return (inverse @ (B.unsqueeze(-1) - A @ solution.unsqueeze(-1))).squeeze(-1)
        return inverse @ (B - A @ solution) if left else (B - solution @ A) @ inverse

    return with_tangent_rule(solution, rule, A, B)


def _with_a_frozen_factorisation(call: Call) -> Any:
    result = call.run()
    if call.step.op != "linalg.tensorsolve":
        return for_the_first(result, lambda x: _frozen_solution(x, call.A, call.B, call.left))
    dims, size = integers(call.dims or ()), result.numel()
    A = call.input.movedim(dims, tuple(range(-len(dims), 0))).reshape(size, size)
    return _frozen_solution(result.reshape(size), A, call.other.reshape(size)).reshape(result.shape)


def _with_a_frozen_inverse(call: Call) -> Any:
    A, result = call.operands[0], call.run()
    inverse = inv(A.detach()).mT

    def rule(own: Tensor, moving: Tensor) -> Any:
        return (inverse * moving).sum((-2, -1)) * (own if call.step.op == "linalg.det" else 1)

    def turning(sign: Tensor, moving: Tensor) -> Any:
        return sign * 1j * rule(sign, moving).imag

    if isinstance(result, tuple):
        sign = with_tangent_rule(result[0], turning, A) if A.is_complex() else result[0]
        return sign, with_tangent_rule(result[1], lambda *given: rule(*given).real, A)
    return with_tangent_rule(result, rule, A)


def _with_a_frozen_product(call: Call) -> Tensor:
    """The tangent undoes the reflections one by one, starting from a detached result."""
    A, tau, result = call.A.clone(), call.tau.clone(), call.run()

    def square(A: Tensor, tau: Tensor) -> Any:
        rest = A.new_zeros((*A.shape[:-1], A.shape[-2] - A.shape[-1]))
        return householder_product(FUNCTIONS["cat"]([A, rest], -1), tau)

    def rule(_: Tensor, *moving: Tensor) -> Any:
        return square(*moving) @ inv(square(A, tau)) @ result.detach()

    return with_tangent_rule(result, rule, A, tau)


def _detached_from_the_inner_level(call: Call) -> Tensor:
    return with_gradients(call.input.detach(), (call.input, lambda grad: grad * IS_OUTER.get()))


def _changes_the_shape_beside_a_view(call: Call) -> bool:
    if not (call.is_in_place and call.step.op in ("squeeze", "unsqueeze", "t", "transpose")):
        return False
    target, tensors = call.targets[0], call.scope.tensors.values()
    return any(
        e is not target and e.geometry == target.geometry
        for e in tensors
        if e.storage is target.storage
    )


def _lost_by_undoing_reflections(call: Call, _: Array) -> float:
    """Each derivative divides once more by how far a reflection is from being singular."""
    reflectors, tau = call.operands[0].array, wide(call.tau.array)
    below = np.tril(wide(reflectors), -1)
    lengths = 1 + (below**2).sum(-2)[..., : tau.shape[-1]]
    nearest = np.abs(tau * lengths - 1).clip(0.01).min(initial=1)
    return float(32 * ml_dtypes.finfo(reflectors.dtype).eps / nearest**3)


ENTRIES = [
    KnownFailure(
        "normalisation-third-gradient",
        "layer_norm native_layer_norm batch_norm instance_norm",
        "the third derivative takes the mean and the variance for constants",
        normalises_by_its_input,
        [Computes(with_a_frozen_second_backward)],
        """
x = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
y = torch.nn.functional.layer_norm(x, (3,))
for _ in range(3):
    (y,) = torch.autograd.grad(y[0], x, create_graph=True)
assert abs(y.sum().item()) < 1e-4, y  # Moving all of x alike changes nothing.
""",
        modes=(Mode.THIRD,),
    ),
    KnownFailure(
        "normalisation-second-tangent",
        "layer_norm native_layer_norm batch_norm instance_norm",
        "forward over forward takes the mean and the variance for constants",
        normalises_by_its_input,
        [Computes(with_a_frozen_tangent)],
        """
x, along = torch.tensor([1.0, 2.0, 4.0]), torch.tensor([1.0, 0.0, 0.0])
normalised = lambda x: torch.nn.functional.layer_norm(x, (3,))
slope = lambda x: torch.func.jvp(normalised, (x,), (along,))[1]
_, second = torch.func.jvp(slope, (x,), (torch.ones(3),))
assert second.abs().sum().item() < 1e-4, second  # Moving all of x alike changes nothing.
""",
        modes=(Mode.JVP_JVP,),
    ),
    KnownFailure(
        "solve-second-tangent",
        "linalg.solve linalg.solve_ex linalg.tensorsolve",
        "forward over forward takes the factorisation of the matrix for a constant",
        lambda call: call.operands[0].requires_grad,
        [Computes(_with_a_frozen_factorisation)],
        """
one = torch.ones(1, 1)
slope = lambda a: torch.func.jvp(lambda a: torch.linalg.solve(a, one), (a,), (one,))[1]
_, second = torch.func.jvp(slope, (one,), (one,))
assert second.item() == 2, second  # Of 1 / a.
""",
        modes=(Mode.JVP_JVP,),
    ),
    KnownFailure(
        "householder-product-second-tangent",
        "linalg.householder_product",
        "forward over forward takes the product for a constant",
        lambda call: is_tracked(call.A) or is_tracked(call.tau),
        [Computes(_with_a_frozen_product)],
        """
product = lambda tau: torch.linalg.householder_product(torch.ones(1, 1), tau)  # 1 - tau
slope = lambda tau: torch.func.jvp(product, (tau,), (torch.ones(1),))[1]
_, second = torch.func.jvp(slope, (torch.tensor([2.0]),), (torch.ones(1),))
assert second.item() == 0, second
""",
        modes=(Mode.JVP_JVP,),
    ),
    KnownFailure(
        "householder-product-third-gradient-precision",
        "linalg.householder_product ormqr",
        "backward undoes the reflections, which costs the third derivative digits",
        lambda call: is_tracked(call.tau),
        [Within((Aspect.THIRD_GRADIENT,), _lost_by_undoing_reflections)],
        """
tau = torch.tensor([1.01], requires_grad=True)
y = torch.linalg.householder_product(torch.ones(1, 1), tau) * tau**2  # tau ** 2 - tau ** 3
for _ in range(3):
    (y,) = torch.autograd.grad(y.sum(), tau, create_graph=True)
assert abs(y.item() + 6) < 1e-4, y
""",
        modes=(Mode.THIRD,),
    ),
    KnownFailure(
        "cross-entropy-third-backward",
        "cross_entropy nll_loss.2d",
        "the third backward can raise if the scores have more than two dimensions",
        lambda call: call.input.ndim > 2,
        [Raises(Phase.THIRD_BACKWARD, "grad_input must be contiguous")],
        """
x = torch.zeros(2, 2, 2, requires_grad=True)
y = torch.nn.functional.cross_entropy(x.movedim(-1, 0), torch.zeros(2, 2, dtype=torch.int64)) ** 2
for _ in range(3):
    (y,) = torch.autograd.grad(y.flatten()[0], x, create_graph=True)
assert abs(y.sum().item()) < 1e-6, y  # Moving all scores alike changes nothing.
""",
        modes=(Mode.THIRD,),
    ),
    KnownFailure(
        "second-tangent-reshaped-with-the-base",
        ANY_WRITE,
        "a zero second tangent of a view that was written follows a change of its base's shape",
        _changes_the_shape_beside_a_view,
        [OtherShape(Aspect.SECOND_TANGENT)],
        """
def function(x):
    base = x.clone()
    view = base.squeeze().mul_(1.5)
    base.unsqueeze_(0)
    return view

x = torch.ones(2)
_, second = torch.func.jvp(lambda y: torch.func.jvp(function, (y,), (x,))[1], (x,), (x,))
assert second.shape == (2,), second.shape
""",
        modes=(Mode.JVP_JVP,),
    ),
    KnownFailure(
        "tangent-reshaped-with-a-constant-base",
        ANY_WRITE,
        "if a constant got its tangent through a view of its own shape, the view's tangent "
        "follows a change of that shape",
        _changes_the_shape_beside_a_view,
        [
            OtherShape(Aspect.TANGENT),
            Raises(Phase.TANGENTS, "forward gradient that has a different size"),
        ],
        """
def function(x):
    base = torch.ones(2)
    view = base.view(2).mul_(x)
    base.unsqueeze_(0)
    return view

_, tangent = torch.func.jvp(function, (torch.ones(2),), (torch.ones(2),))
assert tangent.shape == (2,), tangent.shape
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "detach-in-place-keeps-an-outer-tangent",
        "detach",
        "under two transforms, detach_() leaves only the inner one",
        lambda call: call.is_in_place,
        [
            Computes(
                _detached_from_the_inner_level, (Aspect.SECOND_TANGENT, Aspect.GRADIENT_TANGENT)
            )
        ],
        """
one = torch.ones(())
slope = torch.func.grad(lambda x: x.clone().detach_() * x)
assert torch.func.jvp(slope, (one,), (one,))[1].item() == 0  # As with detach().
""",
        modes=(Mode.JVP_JVP, Mode.JVP_VJP),
    ),
    KnownFailure(
        "determinant-second-tangent",
        "linalg.det linalg.slogdet logdet",
        "forward over forward takes the factorisation of the matrix for a constant",
        lambda call: not is_singular(call).any(),
        [Computes(_with_a_frozen_inverse)],
        """
one = torch.ones(1, 1)
slope = lambda a: torch.func.jvp(torch.logdet, (a,), (one,))[1]
_, second = torch.func.jvp(slope, (one,), (one,))
assert second.item() == -1, second  # Of log(a).
""",
        modes=(Mode.JVP_JVP,),
    ),
    KnownFailure(
        "transposed-convolution-third-backward",
        "conv_transpose1d conv_transpose2d conv_transpose3d",
        "with output_padding, the third backward can raise",
        lambda call: any(integers(call.output_padding)),
        [Raises(Phase.THIRD_BACKWARD, "output_padding is not supported")],
        """
x, weight = torch.ones(1, 1, 2, requires_grad=True), torch.ones(1, 1, 2, requires_grad=True)
y = torch.nn.functional.conv_transpose1d(x, weight, dilation=2, output_padding=1) ** 2
for _ in range(3):
    y = sum(each.sum() for each in torch.autograd.grad(y.sum(), (x, weight), create_graph=True))
assert y.item() == 96, y
""",
        modes=(Mode.THIRD,),
    ),
]
