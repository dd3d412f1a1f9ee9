"""Faults that take a complex operand, or a Fourier transform."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradspec.model.arrays import Array, wide
from gradspec.model.facts import DERIVATIVES, FIRST_ORDER, HIGHER_ORDER, Aspect, Phase
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import (
    Backward,
    spoiled,
    with_gradients,
    with_nan_slopes,
    with_tangent,
)
from gradspec.triage.known.instead import (
    Accepts,
    Computes,
    Differentiates,
    OtherVersion,
    Overflows,
    Raises,
    ReadsGarbage,
    Within,
)
from gradspec.triage.known.special_points import is_singular, spoiled_where_singular
from refgrad.autograd import grad as gradients
from refgrad.dtypes import complex64
from refgrad.ops.flat import constant
from refgrad.ops.solvers import solved
from refgrad.registry import FUNCTIONS
from refgrad.tensors import Tensor

# Each adds 1 to the input or to its square, which turns an imaginary -0.0 into 0.0.
_SLOPES: dict[str, Callable[[Tensor], Tensor]] = {
    "asin": lambda z: (-z * z + 1).rsqrt(),
    "acos": lambda z: -(-z * z + 1).rsqrt(),
    "asinh": lambda z: (z * z + 1).rsqrt(),
    "acosh": lambda z: (z + 1).rsqrt() * (z + -1).rsqrt(),
}


def _is_complex(call: Call) -> bool:
    return any(each.is_complex() for each in call.operands)


def _is_on_an_axis(call: Call) -> Any:
    values = call.input.array
    return call.input.is_complex() and ((values.real == 0) | (values.imag == 0)).any()


def _without_the_sign_of_zero(call: Call) -> Tensor:
    z = call.input.clone()
    return with_gradients(call.run().detach(), (z, lambda g: g * _SLOPES[call.step.op](z).conj()))


def _by_the_real_formula(call: Call) -> Tensor:
    """Backward multiplies by the slope, and not by its conjugate."""
    tracked = {name: each.clone() for name, each in call.arguments.items() if is_tracked(each)}
    right = call.run(**tracked)

    def by(operand: Tensor) -> Backward:
        def backward(grad: Tensor) -> Any:
            found: Any = gradients(right, operand, grad.conj(), create_graph=True)
            return found[0].conj()

        return backward

    return with_gradients(right.detach(), *((each, by(each)) for each in tracked.values()))


def _without_the_conjugate_of_alpha(call: Call) -> Any:
    source = call.source
    turned = with_gradients(
        source.detach(), (source, lambda g: g * (call.alpha / call.alpha.conjugate()))
    )
    return call.run(source=turned)


def _with_a_skew_part(call: Call) -> Any:
    A, results = call.operands[0].clone(), call.run()

    def backward(grad: Tensor) -> Tensor:
        lower, by_lower = (each.mH if call.upper else each for each in (factor, grad))
        projected = (lower.mH @ by_lower).tril()
        mirrored = (projected + projected.tril(-1).mH) / 2
        return solved(lower.mH, solved(lower.mH, mirrored.mH).mH)

    right = results[0] if isinstance(results, tuple) else results
    factor = with_tangent(with_gradients(right.detach(), (A, backward)), right)
    return (factor.clone(), results[1]) if isinstance(results, tuple) else factor.clone()


def _shared_among_repeats(call: Call) -> Any:
    repeated = [dim for dim, stride in enumerate(call.input.geometry.strides) if not stride]
    shared = call.input, lambda grad: grad.mean(repeated, True).expand(grad.shape)
    return call.run(input=with_gradients(call.input.detach(), shared))


def _by_the_sign_of_the_result(call: Call) -> Tensor:
    size, angle = call.abs.clone(), call.angle.clone()
    result: Tensor
    by_size = size, lambda grad: (grad.conj() * result.sgn()).real
    by_angle = angle, lambda grad: (grad.conj() * result * 1j).real
    result = with_gradients(call.run().detach(), by_size, by_angle)
    return result.clone()


def _with_nan_slopes_at_zero(call: Call) -> Any:
    size, angle = FUNCTIONS["broadcast_tensors"](call.abs, call.angle)
    at_zero = size.array == 0
    return call.run(abs=with_nan_slopes(size, at_zero), angle=with_nan_slopes(angle, at_zero))


def _spoiled_at_a_zero_base(call: Call, *, at_exponent: Any = None) -> Any:
    base, exponent = (np.asarray(getattr(e, "array", e)) for e in (call.input, call.exponent))
    is_spoiled = (base == 0) & (at_exponent is None or exponent == at_exponent)
    return spoiled(call.run(), is_spoiled, call.garbage)


def _left_of_the_phases(times: float) -> Callable[[Call, Array], float]:
    def bound(call: Call, _: Array) -> float:
        largest = np.linalg.svd(call.A.array, compute_uv=False).max(initial=0)
        return float(times * min(call.A.shape[-2:]) * call.limits.eps) * float(largest) ** 2

    return bound


def _lost_beside_the_phase(call: Call, sizes: Array) -> Any:
    return call.limits.eps * np.abs(call.input.array.imag).max(initial=0) * sizes


def _overflows_inside(call: Call) -> Array:
    values = wide(call.input.array).real
    exponents = (
        np.abs(values - wide(call.other.array).real) if call.step.op == "logaddexp" else -values
    )
    return np.asarray((exponents > np.log(float(call.limits.max))) & _is_complex(call))


def _has_a_real_operand_with_a_gradient(call: Call) -> bool:
    return _is_complex(call) and any(is_tracked(e) and not e.is_complex() for e in call.operands)


def _writes_nothing(call: Call) -> Any:
    return constant(call.out.array)


def _has_one_dimension(call: Call) -> bool:
    named = call.dim if call.dim is not None else call.s or call.input.shape
    return len(named) == 1


def _ends_by_conjugating(call: Call) -> bool:
    """The fault is in `conj_physical`, the last step of a real signal's inverse transform."""
    if call.step.op in ("fft.ihfft2", "fft.ihfftn"):
        return _has_one_dimension(call)
    return call.step.op != "fft.ifft" or not call.input.is_complex()


def _with_nan_slices(call: Call, *, only_shrunk: bool) -> Any:
    """On an axis, an element's size needs no rounding."""
    values = wide(call.input.array)
    others = tuple(each for each in range(values.ndim) if each != call.dim % values.ndim)
    norms = np.abs(values).max(others, keepdims=True, initial=0)
    is_largest = np.abs(values) >= norms * (1 - float(call.limits.eps))
    is_lost = (is_largest & (values.real != 0) & (values.imag != 0)).any(others, keepdims=True)
    is_lost &= norms > call.maxnorm * only_shrunk
    return with_nan_slopes(call.run(input=with_nan_slopes(call.input, is_lost)), is_lost)


ENTRIES = [
    KnownFailure(
        "gradient-from-the-other-side-of-a-cut",
        "asin acos asinh acosh",
        "on a branch cut, the value follows the sign of the zero and the gradient does not",
        _is_on_an_axis,
        [Computes(_without_the_sign_of_zero, DERIVATIVES)],
        """
z = torch.tensor([complex(2, 0.0), complex(2, 1e-6)], requires_grad=True)
z.asin().imag.sum().backward()  # The two values agree.
assert torch.allclose(z.grad[0], z.grad[1], atol=1e-4), z.grad
""",
    ),
    KnownFailure(
        "index-add-with-a-complex-alpha",
        "index_add",
        "the gradient of the source is multiplied by alpha, and not by its conjugate",
        lambda call: isinstance(call.alpha, complex) and call.alpha.imag,
        [Differentiates(_without_the_conjugate_of_alpha)],
        """
z = torch.tensor([1j], requires_grad=True)
torch.zeros_like(z).index_add(0, torch.tensor([0]), z, alpha=1j).real.backward()  # -z.imag
assert z.grad.item() == -1j, z.grad
""",
    ),
    KnownFailure(
        "complex-write-skips-the-refusal",
        "silu index_reduce",
        "in place, a complex call is recorded with the real formula, where it is otherwise refused",
        lambda call: _is_complex(call) and call.is_in_place,
        [Computes(_by_the_real_formula, DERIVATIVES)],
        """
z = torch.tensor([1j], requires_grad=True)
(right,) = torch.autograd.grad((z.conj() * z.conj().sigmoid()).real, z)
try:
    torch.nn.functional.silu(z.clone().conj(), inplace=True).real.backward()
except RuntimeError:  # As without `inplace`.
    z.grad = right
assert torch.allclose(z.grad, right), (z.grad, right)
""",
    ),
    KnownFailure(
        "cholesky-gradient-is-not-hermitian",
        "linalg.cholesky linalg.cholesky_ex",
        "the factor's diagonal is real, but the imaginary part of its cotangent has a gradient",
        _is_complex,
        [Differentiates(_with_a_skew_part)],
        """
a = torch.tensor([[4 + 0j]], requires_grad=True)
torch.linalg.cholesky(a).imag.backward()  # Always 0.
assert a.grad.item() == 0, a.grad
""",
    ),
    KnownFailure(
        "polar-at-zero",
        "polar",
        "the gradient of a size of zero is zero, although the result is linear in it",
        lambda call: (call.abs.array <= 0).any(),
        [
            # Elsewhere a third gradient of zero is left to the rounding of its divisions.
            Computes(_with_nan_slopes_at_zero, (Aspect.THIRD_GRADIENT,), is_patchy=True),
            Differentiates(_by_the_sign_of_the_result),
        ],
        """
size = torch.tensor(0.0, requires_grad=True)
torch.polar(size, torch.tensor(0.0)).real.backward()  # size * cos(0)
assert size.grad.item() == 1, size.grad
""",
    ),
    KnownFailure(
        "stft-of-an-expanded-input",
        "stft",
        "without centring, elements that share memory get the mean of their gradients",
        lambda call: not call.center and call.input.geometry.is_expanded,
        [Differentiates(_shared_among_repeats)],
        """
x = torch.ones(1, 1).expand(2, 1).requires_grad_()
torch.stft(x, 1, 1, window=torch.ones(1), center=False, return_complex=True)[0].real.backward()
assert x.grad.tolist() == [[1], [0]], x.grad
""",
    ),
    KnownFailure(
        "complex-power-of-zero",
        "pow float_power",
        "0 ** 0 is NaN, and so is the gradient of 0 ** y by a y that is not real",
        lambda call: _is_complex(call) and np.any(getattr(call.input, "array", call.input) == 0),
        [
            Overflows(partial(_spoiled_at_a_zero_base, at_exponent=0)),
            Overflows(_spoiled_at_a_zero_base, DERIVATIVES),
        ],
        """
zero = torch.tensor(0j)
assert (zero**zero).item() == 1, zero**zero  # As for Python's numbers, and for real tensors.
""",
    ),
    KnownFailure(
        "complex-svd-gradient-grows-with-the-matrix",
        "linalg.svd",
        "the phases cancel only up to rounding, and what is left is multiplied by a singular value",
        _is_complex,
        [
            Within((*FIRST_ORDER, Aspect.COTANGENT_GRADIENT), _left_of_the_phases(4)),
            Within(HIGHER_ORDER, _left_of_the_phases(64)),
            Within((Aspect.THIRD_GRADIENT,), _left_of_the_phases(1024)),
        ],
        """
a = (torch.tensor([[1 + 2j, 3 - 1j], [2 - 5j, 1 + 1j]]) * 1e5).requires_grad_()
u, s, vh = torch.linalg.svd(a)
(u * s @ vh).backward(torch.full((2, 2), 1 + 2j))  # The identity.
assert (a.grad - (1 + 2j)).abs().max() < 1e-2, a.grad
""",
    ),
    KnownFailure(
        "complex-det-second-gradient-if-singular",
        "linalg.det",
        "the second gradient of a singular complex matrix is wrong in its leading digits",
        lambda call: _is_complex(call) and np.any(is_singular(call)),
        [ReadsGarbage(spoiled_where_singular, (Aspect.SECOND_GRADIENT, Aspect.GRADIENT_TANGENT))],
        """
a = torch.tensor([[1j, 2], [1j, 2]], dtype=torch.complex128, requires_grad=True)
(first,) = torch.autograd.grad(torch.linalg.det(a).real, a, create_graph=True)
(second,) = torch.autograd.grad(first[0, 0].imag, a)  # That element is conj(a[1, 1]).
assert (second - torch.tensor([[0, 0], [0, -1j]])).abs().max() < 1e-6, second
""",
    ),
    KnownFailure(
        "complex-exponential-overflows-inside",
        "sigmoid silu logaddexp",
        "one over an exponential that has overflowed is NaN, where for real numbers it is 0",
        lambda call: _overflows_inside(call).any(),
        [Overflows(lambda call: spoiled(call.run(), _overflows_inside(call), call.garbage))],
        """
y = torch.tensor(-100 + 1j).sigmoid()
assert y.abs() < 1e-30, y
""",
    ),
    KnownFailure(
        "real-operand-of-a-complex-result",
        "where ldexp logaddexp dist fill_ index_fill masked_fill diagonal_scatter "
        "as_strided_scatter setitem.basic",
        "backward raises, since it hands a real operand a complex gradient",
        _has_a_real_operand_with_a_gradient,
        [Raises(Phase.BACKWARD, "input_is_complex == grad_is_complex")],
        """
x = torch.tensor(1.0, requires_grad=True)
torch.where(torch.tensor(True), x, torch.tensor(1j)).real.backward()
assert x.grad.item() == 1
""",
    ),
    KnownFailure(
        "complex-value-of-real-factors",
        "addcdiv addcmul",
        "backward casts a complex `value` to the dtype of a real factor, and raises",
        lambda call: isinstance(call.value, complex) and _has_a_real_operand_with_a_gradient(call),
        [Raises(Phase.BACKWARD, "value cannot be converted")],
        """
x = torch.tensor(2.0, requires_grad=True)
torch.addcdiv(torch.tensor(0j), x, torch.tensor(1.0), value=1j).imag.backward()  # x
assert x.grad.item() == 1
""",
    ),
    KnownFailure(
        "phase-check-of-a-large-matrix",
        "linalg.eigh linalg.eig linalg.svd",
        "backward takes a rounding error above 0.01 for a loss that depends on a phase, and raises",
        lambda call: np.abs(call.A.array).max(initial=0) * call.limits.eps > 1e-4,
        [Raises(Phase.BACKWARD, "specified up to multiplication")],
        """
a = (torch.tensor([[2, 1 + 3j], [1 - 3j, 7]]) * 1e7).requires_grad_()
values, vectors = torch.linalg.eigh(a)
(vectors * values @ vectors.mH).backward(torch.tensor([[1, 2j], [3, 4 + 1j]]))
assert abs(a.grad[0, 0].item() - 1) < 1e-3
""",
    ),
    KnownFailure(
        "complex-logsumexp-of-a-large-phase",
        "logsumexp",
        "the gradient subtracts the result's small phase from a large one, which rounds it",
        _is_complex,
        [Within(FIRST_ORDER, _lost_beside_the_phase)],
        """
z = torch.tensor([1e6j], requires_grad=True)
z.logsumexp(0).real.backward()  # z.real
assert abs(z.grad.item() - 1) < 1e-4, z.grad
""",
    ),
    KnownFailure(
        "complex64-renorm-by-the-largest-element",
        "renorm",
        "backward seeks the largest element by a size that is rounded otherwise, and finds none",
        lambda call: call.input.dtype is complex64 and call.p == np.inf,
        [
            Computes(partial(_with_nan_slices, only_shrunk=True), (*FIRST_ORDER, Aspect.TANGENT)),
            Computes(partial(_with_nan_slices, only_shrunk=False), HIGHER_ORDER),
        ],
        """
z = torch.complex(torch.arange(1, 100.0), torch.tensor(0.7)).unsqueeze(1).requires_grad_()
z.renorm(float("inf"), 0, 0.5).real.sum().backward()
assert z.grad.isfinite().all(), z.grad
""",
    ),
    KnownFailure(
        "several-outs-with-a-conjugate-bit",
        "linalg.eig linalg.lu linalg.qr linalg.svd lu_unpack geqrf",
        "out= takes a tensor with the conjugate bit for one result, but not for two",
        lambda call: isinstance(call.out, tuple) and sum(e.is_conj() for e in call.out) > 1,
        [Raises(Phase.BODY, "more than one mutable tensors")],
        """
q, r = (torch.zeros(1, 1, dtype=torch.complex64).conj() for _ in "qr")
torch.linalg.qr(torch.tensor([[1j]]), out=(q, r))
assert torch.allclose(q @ r, torch.tensor(1j))
""",
    ),
    KnownFailure(
        "out-of-a-transform-accepts-tracked-arguments",
        "conj_physical fft.ihfft fft.ihfft2 fft.ihfftn fft.ifft",
        "out= takes an input that requires grad",
        lambda call: call.out is not None and _ends_by_conjugating(call),
        [Accepts("INPL-8")],
        """
x, out = torch.ones(2, requires_grad=True), torch.zeros(2, dtype=torch.complex64)
try:
    torch.fft.ihfft(x, out=out)
except RuntimeError:
    pass
else:
    raise AssertionError("it was accepted")
""",
    ),
    KnownFailure(
        "ihfftn-over-one-dimension-ignores-out",
        "fft.ihfftn fft.ihfft2",
        "over one dimension, nothing is written to out=",
        lambda call: call.out is not None and _has_one_dimension(call),
        [Computes(_writes_nothing), OtherVersion(has_risen=False)],
        """
out = torch.zeros(2, dtype=torch.complex64)
torch.fft.ihfftn(torch.ones(2), out=out)
assert out.tolist() == [1, 0], out
""",
    ),
]
