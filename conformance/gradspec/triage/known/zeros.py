"""Where PyTorch masks the gradient of a power or a norm at zero, and not the next derivative."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import HIGHER_ORDER, Aspect
from gradspec.model.modes import Mode
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import with_gradients, with_nan_curvature, with_values
from gradspec.triage.known.instead import Computes, Differentiates, GivesNaN
from refgrad.ops.flat import constant
from refgrad.tensors import Tensor


def _has_a_zero_exponent(call: Call, *, at_zero: bool) -> bool:
    if not (is_tracked(call.input) and isinstance(call.exponent, Tensor)):
        return False
    # Each derivative lowers the exponent by one.
    is_zero = np.isin(call.exponent.array, (0, 1) if call.program.way.mode is Mode.THIRD else 0)
    return bool((is_zero & ((call.input.array == 0) == at_zero)).any())


def _masked_power(base: Tensor, exponent: Tensor) -> Tensor:
    """Each gradient is computed everywhere, and then set to zero where that gave no number."""

    def by_base(grad: Tensor) -> Tensor:
        return (grad * (exponent * _masked_power(base, exponent - 1)).conj()).where(
            exponent.ne(0), 0
        )

    def by_exponent(grad: Tensor) -> Tensor:
        return grad * (power * base.log()).where(base.ne(0) | exponent.real.lt(0), 0).conj()

    power = base.detach() ** exponent.detach()
    power = with_gradients(power, (base, by_base), (exponent, by_exponent))
    return power


def _with_masked_gradients(call: Call) -> Any:
    right = call.run()
    base, exponent = (each.to(right.dtype).clone() for each in (call.input, call.exponent))
    if call.program.way.mode is Mode.JVP_JVP:  # Forward mode masks the NaN as well.
        is_zero = base.eq(0)
        return right.where(is_zero, _masked_power(base.where(~is_zero, 1), exponent))
    return _masked_power(base, exponent).clone()


def _has_a_zero_base(call: Call) -> bool:
    is_by_tensors = isinstance(call.input, Tensor) and is_tracked(call.exponent)
    return is_by_tensors and bool((call.input.eq(0) & call.exponent.real.gt(0)).any())


_EUCLIDEAN = (None, "fro", 2)
_NORMS = "norm dist linalg.vector_norm linalg.norm"


def _order_of(call: Call) -> Any:
    return call.arguments.get("p", call.arguments.get("ord"))


def _vanishing(call: Call) -> tuple[Tensor, Array]:
    """What a norm is taken of, and which of its elements are in a norm that is zero."""
    if call.step.op == "dist":
        return call.input - call.other, call.run().array == 0
    return (call.x if "x" in call.arguments else call.input).clone(), call.run(
        keepdim=True
    ).array == 0


def _with_nan_curvature(call: Call) -> Tensor:
    """The first gradient is right. Where a norm is zero, one of its two derivatives is NaN."""
    result, (operand, vanishes) = call.run(), _vanishing(call)
    is_high = _order_of(call) not in _EUCLIDEAN and _order_of(call) > 2
    return with_nan_curvature(
        result,
        operand,
        by_operand=vanishes & (operand.array == 0) & (not is_high),
        by_cotangent=(result.array == 0) & is_high,
    )


def _has_a_vanishing_norm(call: Call) -> bool:
    is_a_root = _order_of(call) not in ("nuc", 0, 1, math.inf, -math.inf)
    return is_a_root and not call.run().array.all()


def _with_nan_through_a_zero(call: Call) -> Any:
    """Adds a zero whose derivatives are NaN, by each zero of a norm that vanishes."""
    operand, vanishes = _vanishing(call)
    nans = np.where(vanishes & (operand.array == 0), np.nan, 0).astype(operand.dtype.numpy)
    return call.run() + with_values((operand.sin() * constant(nans)).sum(), 0)


def _has_a_norm_that_gives_nan(call: Call) -> bool:
    """Each mode has its orders. Of no elements, only an order below 1 does."""
    if not _has_a_vanishing_norm(call):
        return False
    order = 2 if _order_of(call) in (None, "fro") else _order_of(call)
    in_mode = {Mode.JVP_JVP: 0 < order < 1, Mode.JVP_VJP: 0 < order != 2}
    return bool(
        in_mode.get(call.program.way.mode, True) and order < (3 if call.operands[0].numel() else 1)
    )


_NESTED = (Aspect.SECOND_TANGENT, Aspect.GRADIENT_TANGENT, Aspect.THIRD_GRADIENT)
ENTRIES = [
    KnownFailure(
        "pow-mixed-derivative-at-zero-exponent",
        "pow float_power",
        "where y is 0, the gradient of x ** y by x is treated as if it did not depend on y",
        lambda call: is_tracked(call.exponent) and _has_a_zero_exponent(call, at_zero=False),
        [Computes(_with_masked_gradients, HIGHER_ORDER)],
        """
x = torch.tensor(2.0, requires_grad=True)
y = torch.tensor(0.0, requires_grad=True)
(by_x,) = torch.autograd.grad(x**y, x, create_graph=True)  # y * x ** (y - 1)
(mixed,) = torch.autograd.grad(by_x, y)
assert mixed.item() == 0.5, mixed  # 1 / x, as the other order of differentiation gives
""",
    ),
    KnownFailure(
        "pow-second-derivative-at-zero",
        "pow float_power",
        "x ** 0 is constant, but at 0 its second derivative is NaN if the exponent is a tensor",
        lambda call: _has_a_zero_exponent(call, at_zero=True),
        [Computes(_with_masked_gradients, HIGHER_ORDER)],
        """
x = torch.tensor(0.0, requires_grad=True)
(first,) = torch.autograd.grad(x ** torch.tensor(0.0), x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert second.item() == 0, second
""",
    ),
    KnownFailure(
        "pow-second-derivative-at-zero-base",
        "pow float_power",
        "0 ** y is 0 for every positive y, but its second derivative by y is NaN",
        _has_a_zero_base,
        [Computes(_with_masked_gradients, HIGHER_ORDER)],
        """
y = torch.tensor(2.0, requires_grad=True)
(first,) = torch.autograd.grad(torch.tensor(0.0) ** y, y, create_graph=True)
(second,) = torch.autograd.grad(first, y)
assert second.item() == 0, second
""",
    ),
    KnownFailure(
        "norm-second-derivative-at-zero",
        _NORMS,
        "where a norm of another order than 2 is zero, its second gradient is NaN, even if the "
        "norm is constant",
        lambda call: _order_of(call) not in _EUCLIDEAN and _has_a_vanishing_norm(call),
        [Differentiates(_with_nan_curvature)],
        """
x, cotangent = torch.ones(2, requires_grad=True), torch.ones((), requires_grad=True)
(first,) = torch.autograd.grad(torch.dist(x, x, 3), x, cotangent, create_graph=True)  # Always 0.
(second,) = torch.autograd.grad(first.sum(), cotangent)
assert second.item() == 0, second
""",
    ),
    KnownFailure(
        "euclidean-norm-second-derivative-at-zero",
        _NORMS,
        "where a norm of order 2 is zero, its second gradient is NaN, even if the norm is constant",
        lambda call: _order_of(call) in _EUCLIDEAN and _has_a_vanishing_norm(call),
        [Differentiates(_with_nan_curvature)],
        """
x = torch.ones(2, requires_grad=True)
(first,) = torch.autograd.grad(torch.dist(x, x), x, create_graph=True)  # It is 0 for every x.
(second,) = torch.autograd.grad(first.sum(), x)
assert second.tolist() == [0, 0], second
""",
        since="1.13",
    ),
    KnownFailure(
        "norm-higher-derivatives-at-zero",
        _NORMS,
        "a norm that is zero gives NaN, even where it stays zero whatever the inputs are",
        _has_a_norm_that_gives_nan,
        [Computes(_with_nan_through_a_zero, _NESTED), GivesNaN((Aspect.SECOND_TANGENT,))],
        """
x = torch.ones(2)
slope = lambda x: torch.func.jvp(lambda x: torch.dist(x, x, 0.5), (x,), (torch.ones(2),))[1]
_, second = torch.func.jvp(slope, (x,), (x,))
assert second.item() == 0, second
""",
        modes=(Mode.JVP_JVP, Mode.JVP_VJP, Mode.THIRD),
    ),
]
