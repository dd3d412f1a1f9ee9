"""Where PyTorch's formula is right, but loses more digits than the problem demands."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import scipy

from gradspec.model.arrays import Array, wide
from gradspec.model.facts import DERIVATIVES, HIGHER_ORDER, VALUES, Aspect
from gradspec.model.modes import FORWARD, Mode
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import with_tangent_rule, with_values
from gradspec.triage.known.instead import Computes, Within
from refgrad.dtypes import float64
from refgrad.tensors import Tensor

# No product of a cotangent and two directions is larger.
_WEIGHTS = 10


def _eps(call: Call) -> float:
    dtype = call.run().dtype
    return float(ml_dtypes.finfo(dtype.numpy).eps) if dtype.can_require_grad else 0


def _sizes_of(call: Call) -> Array:
    """Of the finite elements of the input."""
    sizes = np.abs(wide(call.input.array))
    return np.asarray(sizes[np.isfinite(sizes)])


def _by_element(call: Call, sizes: Array, bounds: Array) -> Array:
    """From a bound for each element of the input. Behind a view or a copy, the largest holds."""
    is_aligned = call.step.operands[0] in call.program.tracked and bounds.shape == sizes.shape
    bounds = np.where(np.isfinite(wide(call.input.array)), bounds, 0)
    return bounds if is_aligned else np.asarray(bounds.max(initial=0))


def _lost_by_subtracting_one(call: Call, sizes: Array) -> Array:
    """`sigmoid(x) - 1` is off by a rounding error of 1, and at worst is zero."""
    lost = 1e-14 if call.input.dtype is float64 else 1e-5
    return sizes.clip(max=lost * sizes.max(initial=1))


def _digits_of_one_term(call: Call, sizes: Array) -> Array:
    """The second derivative, times two vectors, is added to a term that may cancel it."""
    curvature = scipy.special.polygamma(1, call.input.array - (call.arguments.get("p", 1) - 1) / 2)
    return np.asarray(1e-8 * np.nan_to_num(curvature, posinf=0).max(initial=0))


def _cost_of_the_epsilon(call: Call, sizes: Array, order: int = 2) -> Array:
    """1e-12 is added to x and to 1 - x in a denominator, and its derivative is the error."""
    x = wide(call.input.array)
    nearest = np.clip(np.minimum(x, 1 - x), 0.05, 1).min(initial=1)
    # At 0 and 1 an element is of the order of 1e12, which is no scale for the others.
    scale = np.maximum(sizes, sizes.max(initial=0, where=sizes < 1e6))
    return np.asarray(
        np.maximum(1e-10 * scale, _WEIGHTS * math.factorial(order) * 1e-12 / nearest ** (order + 1))
    )


OF_CURVATURE = tuple(each for each in HIGHER_ORDER if each is not Aspect.COTANGENT_GRADIENT)


def _nine_digits(call: Call, sizes: Array) -> Array:
    return np.asarray(1e-9 * sizes.max(initial=0) + _digits_of_one_term(call, sizes))


def _lost_in_the_result(call: Call, _: Array) -> float:
    return float(_WEIGHTS * _eps(call) * max(abs(call.arguments.get("alpha", 1)), 1))


def _lost_near_zero(call: Call, _: Array, order: int) -> float:
    """Each derivative is a difference over the input."""
    nearest = _sizes_of(call).min(initial=1, where=_sizes_of(call) > 0)
    return float(4 * _WEIGHTS * math.factorial(order) * _eps(call) / nearest**order)


def _lost_in_a_quotient(call: Call, sizes: Array) -> Array:
    lost = 2 * _WEIGHTS * _eps(call) / (1 + np.abs(wide(call.input.array)))
    return _by_element(call, sizes, lost)


@np.errstate(over="ignore")
def _lost_in_a_squared_exponent(call: Call, sizes: Array) -> Array:
    """The formula takes `exp` of the difference of two squares of the input."""
    shares = np.expm1(16 * _eps(call) * wide(call.input.array).clip(max=0) ** 2)
    return np.asarray(_by_element(call, sizes, shares) * np.maximum(sizes, _WEIGHTS))


def _lost_in_its_powers(call: Call, sizes: Array, order: int) -> Array:
    """A higher derivative is a difference of terms of about that power of the input."""
    lost = _WEIGHTS * _eps(call) * np.abs(wide(call.input.array).clip(max=0)) ** (order + 2)
    return _by_element(call, sizes, lost)


@np.errstate(over="ignore")
def _lost_in_the_exponent(call: Call, sizes: Array) -> Array:
    """The formula takes `exp` of the difference of two terms as large as the input."""
    share = np.expm1(16 * _eps(call) * _sizes_of(call).max(initial=0))
    return np.asarray(share * max(sizes.max(initial=0), _WEIGHTS))


def _lost_by_dividing(call: Call, _: Array, order: int = 3) -> float:
    factors = [
        e for e in call.arguments.values() if isinstance(e, Tensor) and e.dtype.can_require_grad
    ]
    values = np.abs(np.concatenate([each.array.ravel() for each in factors]))
    products = np.abs(call.run().array).max(initial=1)
    return float(
        8 * _WEIGHTS * _eps(call) * products / values.min(initial=1, where=values > 0) ** order
    )


def _with_a_padded_denominator(call: Call) -> Any:
    input = call.input.clone()

    def rule(_: Tensor, moving: Tensor) -> Any:
        weights = (input if input.is_complex() else input - input.amax(call.dim, True)).exp()
        return (weights * moving).cumsum(call.dim) / (weights.cumsum(call.dim) + 1e-13)

    return with_tangent_rule(call.run(), rule, input) if input.numel() else call.run()


def _cost_of_the_padding(call: Call, _: Array) -> float:
    """Backward scans too, over the negated results."""
    spread = np.ptp(call.input.array.real) + np.log(_WEIGHTS * call.input.numel())
    return float(_WEIGHTS * min(1, 1e-13 * np.exp(min(spread, 100))))


def _with_a_short_series(call: Call) -> Tensor:
    """Six steps of the recurrence, and the asymptotic series up to its fifth term."""
    x = call.input.array
    right = np.where(x < 0.5, 1 - x, x)
    far = right + 6
    series = (1 + 1 / (2 * far) + (1 / 6 - (1 / 30 - 1 / (42 * far**2)) / far**2) / far**2) / far
    error = (series - scipy.special.polygamma(1, far)) * np.where(x < 0.5, -1, 1)
    return with_values(call.run(), call.run().array + error)


_SECOND = tuple(each for each in HIGHER_ORDER if each is not Aspect.THIRD_GRADIENT)
_NEAR_ZERO = [
    Within(DERIVATIVES, partial(_lost_near_zero, order=1)),
    Within(_SECOND, partial(_lost_near_zero, order=2)),
    Within((Aspect.THIRD_GRADIENT,), partial(_lost_near_zero, order=3)),
]

ENTRIES = [
    KnownFailure(
        "lgamma-second-derivative-precision",
        "lgamma mvlgamma",
        "in float64 the second derivative is right to only about nine digits",
        lambda call: call.input.dtype is float64,
        [
            Within(OF_CURVATURE, lambda _, sizes: 1e-9 * sizes.max(initial=0)),
            Within((Aspect.GRADIENT_TANGENT, Aspect.THIRD_GRADIENT), _digits_of_one_term),
        ],
        """
x = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
(first,) = torch.autograd.grad(x.lgamma(), x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert abs(second.item() - 1.6449340668482264) < 1e-14, second.item()  # pi ** 2 / 6
""",
    ),
    KnownFailure(
        "logsigmoid-second-derivative-precision",
        "logsigmoid",
        "the second derivative loses a digit for each 2.3 that the input exceeds zero",
        lambda call: (call.input.array > 2).any(),
        [Within(OF_CURVATURE, _lost_by_subtracting_one)],
        """
x = torch.tensor(20.0, requires_grad=True)
(first,) = torch.autograd.grad(torch.nn.functional.logsigmoid(x), x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert abs(second.item() / -2.0611536e-09 - 1) < 1e-5, second.item()  # Nearly -exp(-20)
""",
    ),
    KnownFailure(
        "cross-entropy-second-derivative-precision",
        "binary_cross_entropy",
        "in float64 the second derivatives are right to only about ten digits",
        lambda call: call.input.dtype is float64,
        [
            Within(HIGHER_ORDER, _cost_of_the_epsilon),
            Within((Aspect.THIRD_GRADIENT,), partial(_cost_of_the_epsilon, order=3)),
        ],
        """
x = torch.tensor([0.5], dtype=torch.float64, requires_grad=True)
loss = torch.nn.functional.binary_cross_entropy(x, torch.ones_like(x))  # -log(x)
(first,) = torch.autograd.grad(loss, x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert abs(second.item() - 4) < 1e-14, second.item()
""",
    ),
    KnownFailure(
        "trigamma-precision",
        "polygamma",
        "in float64, polygamma(1, x) is right to only about nine digits",
        lambda call: call.n == 1 and call.input.dtype is float64,
        [Computes(_with_a_short_series)],
        """
y = torch.polygamma(1, torch.tensor(1.0, dtype=torch.float64))
assert abs(y.item() - 1.6449340668482264) < 1e-14, y.item()  # pi ** 2 / 6
""",
    ),
    KnownFailure(
        "digamma-derivative-precision",
        "digamma polygamma",
        "in float64 the derivative of digamma is right to only about nine digits",
        lambda call: not call.arguments.get("n") and call.input.dtype is float64,
        [Within(DERIVATIVES, _nine_digits)],
        """
x = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
x.digamma().backward()
assert abs(x.grad.item() - 1.6449340668482264) < 1e-14, x.grad.item()  # pi ** 2 / 6
""",
    ),
    KnownFailure(
        "digamma-near-its-zero",
        "digamma",
        "near its zero at 1.46, the value is a difference that cancels",
        lambda call: (np.abs(_sizes_of(call) - 1.46) < 0.25).any(),
        [Within(VALUES, lambda call, _: 4 * _eps(call))],
        """
y = torch.tensor(1.5, dtype=torch.float64).digamma()
assert abs(y.item() - 0.03648997397857652) < 1e-16, y.item()  # 2 - euler_gamma - 2 * log(2)
""",
    ),
    KnownFailure(
        "hardsigmoid-slope-in-float32",
        "hardsigmoid",
        "in float64 the slope is 1/6 rounded to float32",
        lambda call: call.input.dtype is float64,
        [Computes(lambda c: with_values(c.run() * (6 * float(np.float32(1 / 6))), c.run()))],
        """
x = torch.tensor(0.0, dtype=torch.float64, requires_grad=True)
torch.nn.functional.hardsigmoid(x).backward()
assert abs(x.grad.item() - 1 / 6) < 1e-15, x.grad.item()
""",
    ),
    KnownFailure(
        "celu-slope-in-float32",
        "celu",
        "in float64 the derivatives take alpha rounded to float32",
        lambda call: call.input.dtype is float64 and float(np.float32(call.alpha)) != call.alpha,
        [Within(DERIVATIVES, lambda _, sizes: 2.0**-22 * max(sizes.max(initial=0), 1))],
        """
x = torch.tensor(-1.8, dtype=torch.float64, requires_grad=True)
torch.nn.functional.celu(x, 0.9).backward()
assert abs(x.grad.item() - 0.1353352832366127) < 1e-14, x.grad.item()  # exp(-2)
""",
    ),
    KnownFailure(
        "expm1-derivative-precision",
        "expm1 elu celu selu",
        "far below zero the derivative is lost, as it is taken from the result: for the "
        "activations, only in place",
        lambda call: (
            (call.input.array < -2).any() and (call.step.op == "expm1" or call.is_in_place)
        ),
        [Within(DERIVATIVES, _lost_in_the_result)],
        """
x = torch.tensor(-20.0, requires_grad=True)
x.expm1().backward()
assert abs(x.grad.item() / 2.0611536e-09 - 1) < 1e-5, x.grad  # exp(-20)
""",
    ),
    KnownFailure(
        "softsign-derivative-precision",
        "softsign",
        "the derivative is a difference that cancels for a large input",
        lambda call: _sizes_of(call).max(initial=0) > 8,
        [Within(DERIVATIVES, _lost_in_a_quotient)],
        """
x = torch.tensor(1e8, requires_grad=True)
torch.nn.functional.softsign(x).backward()
assert abs(x.grad.item() / 1e-16 - 1) < 1e-5, x.grad
""",
    ),
    KnownFailure(
        "derivatives-near-zero-precision",
        "sinc special.i1 special.i1e",
        "near zero the derivatives are differences that cancel",
        lambda call: _sizes_of(call).min(initial=1) < 1,
        [*_NEAR_ZERO],
        """
x = torch.tensor(1e-5, requires_grad=True)
x.sinc().backward()
assert abs(x.grad.item() / -3.2898681e-05 - 1) < 1e-3, x.grad  # -x * pi ** 2 / 3
""",
    ),
    KnownFailure(
        "log-ndtr-derivative-precision",
        "special.log_ndtr",
        "far below zero the derivative loses its digits, and in the end its size",
        lambda call: (call.input.array < -4).any(),
        [
            Within(DERIVATIVES, _lost_in_a_squared_exponent),
            Within(OF_CURVATURE, partial(_lost_in_its_powers, order=2)),
            Within((Aspect.THIRD_GRADIENT,), partial(_lost_in_its_powers, order=3)),
        ],
        """
x = torch.tensor(-1e4, requires_grad=True)
torch.special.log_ndtr(x).backward()
assert abs(x.grad.item() / 1e4 - 1) < 1e-3, x.grad
""",
    ),
    KnownFailure(
        "logcumsumexp-derivative-precision",
        "logcumsumexp",
        "the gradient loses as many digits as the input has before the point",
        lambda call: _sizes_of(call).max(initial=0) > 8,
        [Within(DERIVATIVES, _lost_in_the_exponent)],
        """
x = torch.tensor([1e7], requires_grad=True)
x.logcumsumexp(0).backward(torch.tensor([0.7]))  # The result is x.
assert abs(x.grad.item() - 0.7) < 1e-5, x.grad
""",
    ),
    KnownFailure(
        "logcumsumexp-tangent-precision",
        "logcumsumexp",
        "1e-13 is added to the tangent's denominator, which before a large element is all of it",
        lambda call: True,
        [
            Computes(_with_a_padded_denominator),
            Within((Aspect.SECOND_TANGENT, Aspect.GRADIENT_TANGENT), _cost_of_the_padding),
        ],
        """
x = torch.tensor([0.0, 40.0], dtype=torch.float64)
_, tangent = torch.func.jvp(lambda x: x.logcumsumexp(0), (x,), (torch.ones_like(x),))
assert abs(tangent[0].item() - 1) < 1e-6, tangent  # The first result is x[0].
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "product-second-derivative-precision",
        "cumprod copysign",
        "backward divides the result by each factor, so a small one costs the second derivative "
        "digits",
        lambda call: _sizes_of(call).min(initial=1) < 1 / 16,
        [Within(OF_CURVATURE, partial(_lost_by_dividing, order=1))],
        """
x = torch.tensor([3e-5, 0.7], requires_grad=True)
y = x.cumprod(0)[1] + x[0] ** 2
for _ in range(2):
    y = torch.autograd.grad(y, x, create_graph=True)[0][0]
assert abs(y.item() - 2) < 1e-4, y
""",
    ),
    KnownFailure(
        "i0-third-gradient-precision",
        "i0 special.i0e",
        "near zero the third derivative is a difference that cancels",
        lambda call: _sizes_of(call).min(initial=1) < 1 / 16,
        [Within((Aspect.THIRD_GRADIENT,), partial(_lost_near_zero, order=1))],
        """
x = torch.tensor(3e-5, requires_grad=True)
y = x.i0()
for _ in range(3):
    (y,) = torch.autograd.grad(y, x, create_graph=True)
assert abs(y.item() - 1.125e-5) < 1e-6, y  # 3 * x / 8
""",
        modes=(Mode.THIRD,),
    ),
    KnownFailure(
        "product-third-gradient-precision",
        "prod cumprod linalg.vander scatter_reduce index_reduce copysign polar",
        "backward divides the result by each factor, which costs the third derivative digits",
        lambda call: call.arguments.get("reduce", "prod") == "prod",
        [Within((Aspect.THIRD_GRADIENT,), _lost_by_dividing)],
        """
x = torch.tensor([0.003, 0.7], requires_grad=True)
y = x.cumprod(0)[1] + x[0] ** 3
for _ in range(3):
    y = torch.autograd.grad(y, x, create_graph=True)[0][0]
assert abs(y.item() - 6) < 1e-4, y
""",
        modes=(Mode.THIRD,),
    ),
    KnownFailure(
        "cross-entropy-with-a-large-pos-weight",
        "binary_cross_entropy_with_logits",
        "the gradient is a difference of two terms that grow with pos_weight",
        lambda call: call.pos_weight is not None and (call.pos_weight.array > 8).any(),
        [Within(DERIVATIVES, lambda call, _: _WEIGHTS * _eps(call) * call.pos_weight.array.max())],
        """
x = torch.tensor([99.0], requires_grad=True)
loss = torch.nn.functional.binary_cross_entropy_with_logits
loss(x, torch.tensor([0.5]), pos_weight=torch.tensor([1e9])).backward()  # x / 2
assert x.grad.item() == 0.5, x.grad
""",
    ),
    KnownFailure(
        "eig-gradient-of-the-vectors-alone",
        "linalg.eig",
        "if the eigenvalues have no cotangent, a rounding residue stands in for it, which does not "
        "shrink with the gradient of a large matrix",
        lambda call: np.abs(call.A.array).max(initial=0) > 1e3,
        [
            Within(
                (Aspect.PARTIAL_GRADIENT, Aspect.ACCUMULATED_GRADIENT),
                lambda call, _: 16 * float(call.limits.eps),
            )
        ],
        """
def gradient(scale):
    x = torch.tensor([[1.0, 2, 0], [-3, 1, 1], [2, 0, 3]], dtype=torch.float64, requires_grad=True)
    vectors = torch.linalg.eig(x * scale)[1]
    return torch.autograd.grad((vectors @ vectors.mH).real.sum(), x)[0]

assert torch.allclose(gradient(2.0**60), gradient(1.0))  # No scale changes an eigenvector.
""",
        modes=(Mode.PARTIAL,),
    ),
]
