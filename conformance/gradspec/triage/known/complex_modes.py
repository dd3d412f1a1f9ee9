"""Faults that take a complex operand or a lazy bit, and another mode than `vjp`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gradspec.cases.programs.parts import COMPLEX_VIEWS
from gradspec.model.facts import TANGENTS, Aspect, Phase
from gradspec.model.modes import Mode
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import ANY_STEP, ANY_WRITE, KnownFailure
from gradspec.triage.known.formulas import Backward, with_gradients, with_tangent
from gradspec.triage.known.instead import Computes, Instead, OtherDtype, Raises
from refgrad.ops.flat import constant
from refgrad.tensors import Tensor

_FORWARD = (Mode.JVP, Mode.JVP_JVP, Mode.JVP_VJP)
# PyTorch's inverse transforms of a real signal return a conjugate view.
_REREADING = (*COMPLEX_VIEWS, "fft.ifft", "fft.ihfft")


def _may_view_a_lazy_tensor(call: Call) -> bool:
    """The formulas of a complex step take conjugates of their own."""
    return call.step.makes_complex or any(any(each.reading) for each in call.operands)


def _follows_a_complex_view(call: Call) -> bool:
    return any(step.op.startswith(_REREADING) for step in call.earlier)


def _is_real_in_a_complex_step(operand: Any, call: Call) -> bool:
    return is_tracked(operand) and not operand.is_complex() and call.run().is_complex()


def _without_the_imaginary_share_of_a_real_operand(call: Call) -> Any:
    result = call.run()

    def spread(operand: Any) -> Any:
        tensor = operand if isinstance(operand, Tensor) else constant(operand)
        like = result if tensor.is_complex() else result.real
        return tensor.to(like.dtype).expand(result.shape).clone()

    return _power(spread(call.input), spread(call.exponent)).clone()


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    """The slopes are powers again, whose tangents have the same fault."""
    is_zero = base.array == 0

    def by_base() -> Any:
        is_constant = constant(is_zero & (exponent.array == 0))
        return exponent * _power(base.masked_fill(is_constant, 1), exponent - 1)

    def by_exponent() -> Any:
        is_constant = constant(is_zero & (exponent.array.real >= 0))
        return result * base.masked_fill(is_constant, 1).to(result.dtype).log()

    def path(operand: Tensor, slope: Callable[[], Any], is_faulty: bool) -> tuple[Tensor, Backward]:
        def backward(grad: Tensor) -> Any:
            if operand.is_complex():
                return grad * slope().conj()
            return grad.real * slope().real if is_faulty else (grad * slope().conj()).real

        return operand, backward

    value = base.detach() ** exponent.detach()
    right, faulty = (
        with_gradients(value, path(base, by_base, each), path(exponent, by_exponent, each))
        for each in (False, True)
    )
    result: Tensor = with_tangent(right, faulty)
    return result


_REAL_SHARE: list[Instead] = [
    Computes(_without_the_imaginary_share_of_a_real_operand, TANGENTS),
    # With a number as the other operand that share is the whole, and only one level casts it.
    OtherDtype((Aspect.SECOND_TANGENT,), when=lambda call: len(call.operands) == 1),
]

ENTRIES = [
    KnownFailure(
        "view-of-a-lazy-tensor-under-two-transforms",
        ANY_STEP,
        "under jvp of jvp or of grad, a view of a tensor with a lazy bit fails an assertion",
        _may_view_a_lazy_tensor,
        [
            Raises(Phase.FORWARD_OVER_FORWARD, "has_fw_view"),
            Raises(Phase.FORWARD_OVER_REVERSE, "has_fw_view"),
        ],
        """
z = torch.tensor([1j])
slope = lambda y: torch.func.jvp(lambda x: x[0], (y,), (z,))[1]
assert torch.func.jvp(slope, (z.conj(),), (z,))[1].item() == 0
""",
        modes=(Mode.JVP_JVP, Mode.JVP_VJP),
    ),
    KnownFailure(
        "written-complex-view-under-func-vjp",
        ANY_WRITE,
        "func.vjp fails an assertion on a view such as conj or real whose base has been written",
        _follows_a_complex_view,
        [
            Raises(Phase.FORWARD_OVER_REVERSE, "new_fn INTERNAL ASSERT"),
            Raises(Phase.PER_SAMPLE, "new_fn INTERNAL ASSERT"),
        ],
        """
def doubled(z):
    base = z.clone()
    view = base.real
    base.mul_(2)
    return view

_, backward = torch.func.vjp(doubled, torch.tensor([1j]))
assert backward(torch.ones(1))[0].item() == 2
""",
        modes=(Mode.JVP_VJP, Mode.VMAP),
    ),
    KnownFailure(
        "tangent-of-a-real-base-to-a-complex-power",
        "pow",
        "the base's share of the tangent loses its imaginary part",
        lambda call: _is_real_in_a_complex_step(call.input, call),
        _REAL_SHARE,
        """
x = torch.tensor([1.0])
_, tangent = torch.func.jvp(lambda x: x ** torch.tensor([1j]), (x,), (x,))
assert abs(tangent.item() - 1j) < 1e-6, tangent
""",
        modes=_FORWARD,
    ),
    KnownFailure(
        "tangent-of-a-complex-base-to-a-real-power",
        "pow",
        "the exponent's share of the tangent loses its imaginary part",
        lambda call: _is_real_in_a_complex_step(call.exponent, call),
        _REAL_SHARE,
        """
y = torch.tensor([2.0])
_, tangent = torch.func.jvp(lambda y: 1j**y, (y,), (y,))
assert abs(tangent.item() + 3.141593j) < 1e-5, tangent  # 2 * 1j**2 * log(1j)
""",
        modes=_FORWARD,
    ),
    KnownFailure(
        "real-tangent-of-a-complex-result",
        "add sub rsub",
        "a real tensor and a complex number give a complex result with a real tangent",
        lambda call: call.step.makes_complex and not call.operands[0].is_complex(),
        [OtherDtype(TANGENTS)],
        """
x = torch.tensor([1.0])
value, tangent = torch.func.jvp(lambda x: torch.rsub(x, 1j), (x,), (x,))
assert tangent.dtype == value.dtype, tangent.dtype
""",
        modes=_FORWARD,
    ),
]
