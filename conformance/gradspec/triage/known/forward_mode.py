"""Where PyTorch's tangent is wrong, or cannot be had, although backward is right."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import refgrad
from gradspec.model.arrays import Array
from gradspec.model.facts import FORWARD_ONLY, TANGENTS, Aspect, Phase
from gradspec.model.modes import FORWARD, RECORDED, Mode
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import ANY_STEP, ANY_WRITE, KnownFailure
from gradspec.triage.known.formulas import (
    Backward,
    is_at_the_origin,
    is_certain,
    spoiled,
    with_gradients,
    with_tangent,
    with_tangent_rule,
)
from gradspec.triage.known.hooks import was_reshaped
from gradspec.triage.known.instead import Computes, OtherDtype, Raises
from gradspec.triage.known.wrong_gradients import as_if_the_input_were_contiguous
from refgrad.geometry import positions
from refgrad.tensors import Tensor


def _operands_that_are_the_target(call: Call) -> list[str]:
    target = call.targets[0]
    return [
        name
        for name, each in call.arguments.items()
        if name != "input" and isinstance(each, Tensor) and each.storage is target.storage
        if np.array_equal(positions(each.geometry), positions(target.geometry))
    ]


def _reading_the_new_value(call: Call) -> Tensor:
    aliases = _operands_that_are_the_target(call)
    names = [name for name, each in call.arguments.items() if isinstance(each, Tensor)]

    def rule(result: Tensor, *operands: Tensor) -> Any:
        if call.step.op == "hypot":
            return base / result * operands[0] + operands[1]
        if call.step.op == "div" and not call.rounding_mode:
            return (operands[0] - operands[1] * result) / result
        if call.step.op == "ldexp":
            return operands[0] * result.exp2() + result * math.log(2) * operands[1]
        if "pow" not in call.step.op:
            return call.run(**dict(zip(names, operands, strict=True)))
        return operands[0] ** result + (result * base.log()).where(base.ne(0), 0) * operands[1]

    base, operands = call.input.clone(), [call.arguments[name] for name in names]
    at_result = [names.index(name) for name in aliases]
    return with_tangent_rule(call.run(), rule, *operands, at_result=at_result)


def _with_frozen_products(call: Call) -> Tensor:
    """Backward divides products by a factor, and only that factor has a tangent."""
    operands = {name: call.arguments[name] for name in ("input", "src")}

    def by(name: str) -> Backward:
        def backward(grad: Tensor) -> Any:
            with refgrad.enable_grad():
                still = {n: each.detach().clone().requires_grad_() for n, each in values.items()}
                product = call.run(**still)
            (slope,) = refgrad.autograd.grad(product, still[name], grad, create_graph=True)
            factor = values[name].where(values[name].ne(0), 1)
            return slope * (factor.detach() / factor)

        return backward

    values = {name: each.clone() for name, each in operands.items()}
    result = with_gradients(call.run().detach(), *((e, by(name)) for name, e in values.items()))
    return with_tangent(result, result * 0)


def _with_two_factors_swapped(call: Call) -> Tensor:
    lower = (call.L.mH if call.upper else call.L).clone()

    def rule(inverse: Tensor, moving: Tensor) -> Any:
        half = -inverse @ moving @ inverse @ lower.mH
        return half + half.mH

    return with_tangent_rule(call.run(), rule, lower)


def _with_nan_tangents(tensor: Tensor, where: Array) -> Tensor:
    return with_tangent(tensor, spoiled(tensor, where, np.nan))


def _with_nan_tangents_of_losses(call: Call, where: Array) -> Tensor:
    losses = call.run()
    return _with_nan_tangents(losses, where if losses.ndim else np.asarray(True))


def _has_a_zero_target(call: Call) -> bool:
    return not call.log_target and is_tracked(call.target) and not call.target.array.all()


def _mixes_dtypes(call: Call) -> bool:
    return len({each.dtype for each in call.operands if each.dtype.can_require_grad}) > 1


def _writes_a_view_after_another_write(call: Call) -> bool:
    is_due = call.program.way.variant == RECORDED and any(each.targets for each in call.earlier)
    return is_due and any(each.origin for each in call.targets)


def _meets_a_python_float(call: Call) -> bool:
    """Those losses are written in Python, with numbers of their own."""
    if call.step.op.endswith("_loss"):
        return call.operands[0].ndim <= ("triplet" in call.step.op)
    return not call.operands[0].ndim and float in map(type, call.step.args)


ENTRIES = [
    KnownFailure(
        "tangent-of-a-target-that-is-an-operand",
        "mul div pow float_power remainder fmod atan2 addcmul addcdiv lerp hypot ldexp xlogy",
        "where the target of a write is also an operand, the tangent takes its new value",
        lambda call: call.is_in_place and _operands_that_are_the_target(call),
        [Computes(_reading_the_new_value)],
        """
square = lambda x: (y := x.clone()).mul_(y)
_, tangent = torch.func.jvp(square, (torch.tensor(3.0),), (torch.tensor(1.0),))
assert tangent.item() == 6, tangent
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "cholesky-inverse-tangent",
        "cholesky_inverse",
        "the tangent multiplies two matrices in the wrong order, so only a factor that commutes "
        "with the result gets the right one",
        lambda call: call.L.requires_grad,
        [Computes(_with_two_factors_swapped)],
        """
factor, along = torch.tensor([[1.0, 0.0], [1.0, 1.0]]), torch.tensor([[1.0, 0.0], [0.0, 0.0]])
_, tangent = torch.func.jvp(torch.cholesky_inverse, (factor,), (along,))
assert tangent[1, 1].item() == 0, tangent  # That element is 1 / factor[1, 1] ** 2.
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "as-strided-scatter-tangent",
        "as_strided_scatter",
        "unless a constant input is contiguous and has no offset, the source's tangent goes to "
        "other elements",
        lambda call: (
            not call.input.requires_grad
            and (call.input.storage_offset() or not call.input.is_contiguous())
        ),
        [
            Computes(lambda call: with_tangent(call.run(), as_if_the_input_were_contiguous(call))),
            Raises(Phase.TANGENTS, "out of bounds for storage"),
        ],
        """
first_column = lambda src: torch.as_strided_scatter(torch.zeros(2, 2).t(), src, (2,), (1,))
value, tangent = torch.func.jvp(first_column, (torch.ones(2),), (torch.ones(2),))
assert tangent.tolist() == value.tolist(), tangent
""",
        since="1.13",
        modes=FORWARD,
    ),
    KnownFailure(
        "atan2-tangent-at-the-origin",
        "atan2",
        "at the origin the tangent is NaN, even along a line on which the function is constant",
        lambda call: is_at_the_origin(call).any(),
        [Computes(lambda call: _with_nan_tangents(call.run(), is_at_the_origin(call)))],
        """
zero, one = torch.tensor(0.0), torch.tensor(1.0)
_, tangent = torch.func.jvp(lambda x: torch.atan2(zero, x * x), (zero,), (one,))
assert tangent.item() == 0, tangent
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "kl-div-tangent-at-a-zero-target",
        "kl_div",
        "where a target that has a tangent is 0, the result's tangent is NaN",
        _has_a_zero_target,
        [Computes(lambda call: _with_nan_tangents_of_losses(call, call.target.array == 0))],
        """
loss = lambda target: torch.nn.functional.kl_div(torch.zeros(2), target, reduction="sum")
_, tangent = torch.func.jvp(loss, (torch.tensor([0.0, 1.0]),), (torch.tensor([0.0, 1.0]),))
assert tangent.item() == 1, tangent
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "cross-entropy-tangent-at-a-certain-input",
        "binary_cross_entropy",
        "where the input is 0 or 1, a constant target can make the tangent NaN",
        lambda call: not is_tracked(call.target) and is_certain(call).any(),
        [Computes(lambda call: _with_nan_tangents_of_losses(call, is_certain(call)))],
        """
fw = torch.autograd.forward_ad
with fw.dual_level():
    x = fw.make_dual(torch.tensor([0.0, 0.5]), torch.tensor([0.0, 1.0]))
    loss = torch.nn.functional.binary_cross_entropy(x, torch.zeros(2), reduction="sum")
    assert fw.unpack_dual(loss).tangent.item() == 2, loss
""",
        modes=(Mode.JVP,),
    ),
    KnownFailure(
        "tangent-in-an-operands-dtype",
        "mul div pow remainder fmod atan2 addcmul addcdiv addr lerp copy_ norm hypot ldexp xlogy "
        "linalg.vector_norm linalg.norm linalg.matrix_norm",
        "where a write or `dtype=` casts the result, the tangent is not cast",
        lambda call: (
            call.arguments.get("dtype") not in (None, call.operands[0].dtype)
            or (call.is_in_place and _mixes_dtypes(call))
        ),
        [OtherDtype(TANGENTS)],
        """
x = torch.ones(2, dtype=torch.float64)
value, tangent = torch.func.jvp(lambda x: torch.ones(2).copy_(x), (x,), (x,))
assert tangent.dtype == value.dtype, tangent.dtype
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "addr-tangent-with-a-wider-0-d-input",
        "addr",
        "a 0-d input widens the result, and not its tangent",
        lambda call: not call.input.ndim and call.run().dtype != call.vec1.outer(call.vec2).dtype,
        [OtherDtype(FORWARD_ONLY)],
        """
x, v = torch.tensor(1.0, dtype=torch.float64), torch.ones(2)
value, tangent = torch.func.jvp(lambda x: torch.addr(x, v, v), (x,), (x,))
assert tangent.dtype == value.dtype, tangent.dtype
""",
        modes=(Mode.JVP, Mode.JVP_JVP),
    ),
    KnownFailure(
        "tangent-in-a-numbers-dtype",
        "add sub mul div gaussian_nll_loss triplet_margin_with_distance_loss",
        "under func.jvp, a 0-d tensor and a Python float give a tangent in float64",
        _meets_a_python_float,
        [OtherDtype(TANGENTS)],
        """
x = torch.tensor(1.0)
value, tangent = torch.func.jvp(lambda x: x * 2.5, (x,), (x,))
assert tangent.dtype == value.dtype, tangent.dtype
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "loss-gradient-tangent-in-an-operands-dtype",
        "mse_loss smooth_l1_loss",
        "with operands of two dtypes, the tangent of a gradient has the other one",
        _mixes_dtypes,
        [OtherDtype((Aspect.GRADIENT_TANGENT,))],
        """
x, target = torch.ones(2), torch.zeros(2, dtype=torch.float64)
gradient = torch.func.grad(lambda x: torch.nn.functional.mse_loss(x, target))
value, tangent = torch.func.jvp(gradient, (x,), (x,))
assert tangent.dtype == value.dtype, tangent.dtype
""",
        modes=(Mode.JVP_VJP,),
    ),
    KnownFailure(
        "old-view-of-a-tangent-taken-for-a-leaf",
        ANY_WRITE,
        "if a dual also requires grad, a write to an older view after one to its base can be "
        "refused as if that were a leaf",
        _writes_a_view_after_another_write,
        [Raises(Phase.TANGENTS, "a leaf Variable that requires grad is being used")],
        """
fw = torch.autograd.forward_ad
with fw.dual_level():
    base = fw.make_dual(torch.ones(2, requires_grad=True), torch.ones(2)).clone()
    view = base[:1]
    base.div_(2)
    view.fill_(fw.make_dual(torch.tensor(1.0), torch.tensor(3.0)))
    assert fw.unpack_dual(base).tangent.tolist() == [3, 0.5]
""",
        modes=(Mode.JVP,),
    ),
    KnownFailure(
        "masked-scatter-forward-over-reverse",
        "masked_scatter",
        "the source's gradient cannot have a tangent unless the source has the result's shape",
        lambda call: call.source.requires_grad,
        [Raises(Phase.FORWARD_OVER_REVERSE, "forward gradient that has a different size")],
        """
mask, source = torch.tensor([True, False]), torch.ones(3)
gradient = torch.func.grad(lambda x: (torch.zeros(2).masked_scatter(mask, x) ** 2).sum())
assert torch.func.jvp(gradient, (source,), (source,))[1].tolist() == [2, 0, 0]
""",
        modes=(Mode.JVP_VJP,),
    ),
    KnownFailure(
        "write-to-a-zero-tensor",
        ANY_STEP,
        "a formula writes to the read-only zeros that stand for a missing derivative, and raises",
        lambda call: any(map(is_tracked, call.operands)),
        [
            Raises(each, "ZeroTensors are immutable")
            for each in (Phase.TANGENTS, Phase.THIRD_BACKWARD)
        ],
        """
x, target = torch.ones(2, 1), torch.zeros(2, 2)
gradient = torch.func.grad(lambda x: torch.nn.functional.mse_loss(x.expand(2, 2), target))
assert torch.func.jvp(gradient, (x,), (x,))[1].tolist() == [[1], [1]]
""",
        modes=(*FORWARD, Mode.THIRD),
    ),
    KnownFailure(
        "scattered-product-drops-its-tangent",
        "scatter_reduce",
        "the tangent of a product is zero with no error, or in place raises",
        lambda call: call.reduce == "prod",
        [
            Computes(_with_frozen_products, TANGENTS),
            Raises(Phase.TANGENTS, "proper Tensor but got None"),
        ],
        """
product = lambda x: torch.ones(1).scatter_reduce(0, torch.tensor([0]), x, "prod")
_, tangent = torch.func.jvp(product, (torch.ones(1),), (torch.ones(1),))
assert tangent.item() == 1, tangent
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "logcumsumexp-tangent-of-nothing",
        "logcumsumexp",
        "along an empty dimension, forward mode raises",
        lambda call: not call.input.numel(),
        [Raises(Phase.TANGENTS, "to have non-zero size")],
        """
_, tangent = torch.func.jvp(lambda x: x.logcumsumexp(0), (torch.ones(0),), (torch.ones(0),))
assert tangent.shape == (0,)
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "conv1d-of-a-bias-forward-over-reverse",
        "conv1d conv_transpose1d",
        "in float32, forward over reverse raises if the bias requires grad and the weight does not",
        lambda call: is_tracked(call.bias) and not call.weight.requires_grad,
        [Raises(Phase.FORWARD_OVER_REVERSE, "forward gradient that has a different size")],
        """
x, weight, bias = torch.ones(2, 2, 4), torch.ones(1, 2, 2), torch.ones(1)
gradient = torch.func.grad(lambda bias: (torch.nn.functional.conv1d(x, weight, bias) ** 2).sum())
assert torch.func.jvp(gradient, (bias,), (bias,))[1].item() == 12
""",
        devices=("cpu",),
        modes=(Mode.JVP_VJP,),
    ),
    KnownFailure(
        "group-norm-tangent-of-channels-last",
        "group_norm",
        "forward mode raises for a channels-last input",
        lambda call: not call.input.is_contiguous(),
        [Raises(Phase.TANGENTS, "view size is not compatible")],
        """
x = torch.ones(1, 2, 2, 2).contiguous(memory_format=torch.channels_last)
_, tangent = torch.func.jvp(lambda x: torch.nn.functional.group_norm(x, 1), (x,), (x,))
assert tangent.sum().item() == 0
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "tangent-of-a-reshaped-view-of-a-constant",
        ANY_WRITE,
        "if a constant got its tangent through a view whose shape then changes in place, the "
        "next write raises",
        lambda call: any(each.origin for each in was_reshaped(call)),
        [Raises(Phase.TANGENTS, "forward gradient that has a different size")],
        """
def function(x):
    base = torch.zeros(2, 3)
    base.view(2, 3).add_(x).t_()
    return base.mul_(2)

_, tangent = torch.func.jvp(function, (torch.ones(2, 3),), (torch.ones(2, 3),))
assert tangent.tolist() == [[2] * 3] * 2, tangent
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "ctc-loss-under-func-jvp",
        "ctc_loss",
        "under func.jvp it raises an internal error, even if no operand has a tangent",
        lambda call: True,
        [Raises(Phase.TANGENTS, "Cannot access data pointer")],
        """
def function(x):
    return x + torch.nn.functional.ctc_loss(torch.zeros(1, 1, 2), torch.tensor([[1]]), (1,), (1,))

assert torch.func.jvp(function, (torch.ones(()),), (torch.ones(()),))[1].item() == 1
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "view-copy-tangent-of-a-strided-input",
        "view_copy",
        "forward mode raises where the input cannot be viewed in that shape, although it is copied",
        lambda call: not call.input.is_contiguous(),
        [Raises(Phase.TANGENTS, "view size is not compatible")],
        """
x = torch.ones(2, 3).t()
assert torch.func.jvp(lambda x: torch.view_copy(x, (6,)), (x,), (x,))[1].shape == (6,)
""",
        modes=FORWARD,
    ),
]
