"""Where PyTorch's formula breaks down at a single point, mostly by dividing by zero."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import (
    FIRST_ORDER,
    HIGHER_ORDER,
    RECORDED_FIRST_ORDER,
    Aspect,
    Phase,
)
from gradspec.model.modes import Mode
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import (
    for_the_first,
    is_at_the_origin,
    is_certain,
    spoiled,
    with_a_spoiled_gradient,
    with_gradients,
    with_nan_curvature,
    with_nan_slopes,
    with_tangent_rule,
    with_values,
)
from gradspec.triage.known.instead import Computes, Overflows, Raises, ReadsGarbage, Vanishes
from refgrad.dtypes import float16
from refgrad.ops.flat import constant
from refgrad.ops.norms import p_norm
from refgrad.tensors import Tensor

# For a call, the elements at which its formula breaks down.
Points = Callable[[Call], Any]
_UNRECORDED = tuple(
    each for each in (*FIRST_ORDER, Aspect.TANGENT) if each not in RECORDED_FIRST_ORDER
)
_BY_BACKWARD = (Aspect.SECOND_GRADIENT, Aspect.THIRD_GRADIENT)


def _with_nan_in_the_result(at: Array, result: Tensor) -> Any:
    """The reference's own formula may mask what passes through it."""
    return with_nan_slopes(result, at.reshape(result.shape) if at.size == result.numel() else at)


def _nan_at(points: Points, *names: str) -> Callable[[Call], Any]:
    """Of the operands with these names, to whose shapes the points broadcast."""

    def formula(call: Call) -> Any:
        at = np.asarray(points(call))
        results = call.run(**{name: with_nan_slopes(call.arguments[name], at) for name in names})
        return for_the_first(results, partial(_with_nan_in_the_result, at))

    return formula


def _is_zero(call: Call) -> Any:
    return call.input.array == 0


def _is_constant(call: Call) -> Any:
    dim = None if isinstance(call.dim, bool) else call.dim
    input = call.input.detach()
    parts = (input.real, input.imag) if input.is_complex() else (input,)
    return bool(input.numel()) and np.all(
        [e.amax(dim, True).eq(e.amin(dim, True)).array for e in parts], 0
    )


def _with_nan_by_the_cotangent(call: Call) -> Any:
    def spoil(deviation: Tensor) -> Tensor:
        at = np.reshape(_is_constant(call), deviation.shape)
        return with_nan_curvature(deviation, call.input.clone(), by_cotangent=at)

    return for_the_first(call.run(), spoil)


def _has_no_length(call: Call) -> Any:
    dims = call.dim
    if call.step.op == "renorm":
        dims = [each for each in range(call.input.ndim) if each != dims % call.input.ndim]
    return call.input.detach().abs().sum(dims, True).array == 0


def _has_no_high_norm(call: Call) -> Any:
    return _has_no_length(call) & (call.p > 2)


def _rows(call: Call) -> list[Tensor]:
    shape = np.broadcast_shapes(call.x1.shape, call.x2.shape)
    return [each.expand(shape) for each in (call.x1, call.x2)]


def _lengths(call: Call) -> list[Array]:
    return [p_norm(each.detach().double(), 2, call.dim, True).array for each in _rows(call)]


def _with_the_slope_of_the_length(call: Call) -> Any:
    def direction(row: Tensor) -> Tensor:
        length = p_norm(row, 2, call.dim, True)
        return row / with_values(length, np.maximum(length.array, call.eps))

    one, other = (direction(each.to(call.run().dtype)) for each in _rows(call))
    return (one * other).sum(call.dim)


def _with_nan_for_no_length(call: Call) -> Any:
    result = call.run()
    for row, length in zip(_rows(call), _lengths(call), strict=True):
        result = with_nan_curvature(result, row.clone(), by_operand=length == 0)
    return result


def _with_nan_slopes_for_no_length(call: Call) -> Any:
    at = np.any([each == 0 for each in _lengths(call)], 0)
    x1, x2 = (with_nan_slopes(each, at) for each in _rows(call))
    return call.run(x1=x1, x2=x2)


def _has_equal_rows(call: Call) -> bool:
    rows = [
        each.array.reshape(-1, each.shape[-1])
        for each in call.arguments.values()
        if isinstance(each, Tensor) and each.numel()
    ]
    pairs = itertools.combinations(rows, 2)
    return any((one[:, None] == other).all(-1).any() for one, other in pairs)


def _with_nan_at_zero_results(call: Call) -> Any:
    return with_nan_slopes(call.run(), call.run().array == 0)


def _with_a_line_at_zero(call: Call) -> Any:
    """Its value and slope at zero are right. Reverse mode has NaN from the branch not taken."""
    at, input = _is_zero(call), call.input
    line = input * 0 + 1 if call.step.op == "sinc" else input / 2
    if call.step.op == "sinc" and not call.program.way.mode.is_forward:
        return _nan_at(_is_zero, "input")(call)
    return line.where(constant(at), call.run())


def is_singular(call: Call) -> Any:
    A = call.operands[0].array
    A = A.astype(np.float32) if A.itemsize == 2 else A
    return np.bool_(A.size and np.isfinite(A).all()) and np.linalg.matrix_rank(A) < A.shape[-1]


def _flat_where_singular(call: Call) -> Any:
    return call.run().detach().where(constant(is_singular(call)), call.run())


def _has_two_zeros_in_a_product(call: Call) -> Any:
    return call.reduce == "prod" and np.count_nonzero(call.operands[-1].array == 0) > 1


def _through_logarithms(input: Tensor, dim: int) -> Tensor:
    """Backward sums the positive and the negative cotangents apart, with this very operator."""
    input, lowest = input.clone(), float(ml_dtypes.finfo(input.dtype.numpy).min)

    def backward(grad: Tensor) -> Any:
        def part(is_in_it: Tensor) -> Any:
            terms = grad.abs().log().where(is_in_it, lowest) - result
            return (_through_logarithms(terms.flip(dim), dim).flip(dim) + input).exp()

        return part(grad.gt(0)) - part(grad.lt(0)) if grad.ndim and grad.numel() else grad

    result = with_gradients(input.detach().logcumsumexp(dim), (input, backward))
    return result.clone()


def _by_logarithms_or_chance(call: Call) -> Any:
    """Among equal neighbours, rounding decides whether a cotangent cancels to zero."""
    input = call.input
    if input.is_complex() or (input.ndim and not np.diff(input.array, axis=call.dim).all()):
        return call.run(input=input + with_values(input.sin() * call.garbage, 0))
    return _through_logarithms(input, call.dim)


def _moving_only_the_first_zero(call: Call) -> Any:
    """From there on, the tangent is that of this one factor."""
    result, factors, dim = call.run(), call.operands[0].clone(), call.arguments.get("dim", -1)
    if call.step.op == "linalg.vander":
        column = factors.reshape(*result.shape[:-1], 1).expand(result.shape)
        factors = column.where(constant(np.arange(result.shape[-1]) > 0), 1)
    zeros_so_far = factors.eq(0).cumsum(dim)
    is_first = factors.eq(0) & zeros_so_far.eq(1)

    def rule(_: Tensor, moving: Tensor) -> Any:
        after = moving.where(is_first, factors).cumprod(dim)
        return after.where(zeros_so_far.gt(0), moving.cumprod(dim)).to(result.dtype)

    return with_tangent_rule(result, rule, factors)


def spoiled_where_singular(call: Call) -> Any:
    result = call.run()
    is_spoiled = is_singular(call)
    input = with_values(spoiled(call.A, is_spoiled[..., None, None], call.garbage), call.A)
    return with_values(spoiled(call.run(A=input), is_spoiled, call.garbage), result)


def _any(points: Points) -> Callable[[Call], Any]:
    return lambda call: np.any(points(call))


ENTRIES = [
    KnownFailure(
        "det-of-a-singular-matrix",
        "linalg.det",
        "without create_graph, a singular matrix can get zeros in place of its cofactors",
        _any(is_singular),
        # Rounding decides for each matrix whether its determinant is zero.
        [
            Computes(_flat_where_singular, _UNRECORDED),
            Vanishes(spoiled_where_singular, _UNRECORDED),
        ],
        """
x = torch.ones(2, 2, requires_grad=True)
torch.linalg.det(x).backward()  # a * d - b * c
assert x.grad.round().tolist() == [[1, -1], [-1, 1]], x.grad
""",
    ),
    KnownFailure(
        "sinc-and-i1-at-zero",
        "sinc special.i1 special.i1e",
        "at zero only the first derivative is right, and a higher one is NaN or 0",
        _any(_is_zero),
        [Computes(_with_a_line_at_zero, HIGHER_ORDER)],
        """
x = torch.tensor(0.0, requires_grad=True)
(first,) = torch.autograd.grad(x.sinc(), x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert abs(second.item() + 3.289868) < 1e-5, second  # -pi ** 2 / 3
""",
    ),
    KnownFailure(
        "hypot-at-the-origin",
        "hypot",
        "at the origin the derivatives are NaN, where those of a norm are 0",
        _any(is_at_the_origin),
        [Computes(_nan_at(is_at_the_origin, "input", "other"))],
        """
x = torch.tensor(0.0, requires_grad=True)
(torch.hypot(x, x) ** 2).backward()  # 2 * x ** 2
assert x.grad.item() == 0, x.grad
""",
    ),
    KnownFailure(
        "copysign-second-gradient-at-zero",
        "copysign",
        "where the input is zero, the second gradient is NaN",
        _any(_is_zero),
        [Computes(_nan_at(_is_zero, "input"), _BY_BACKWARD)],
        """
x = torch.tensor(0.0, requires_grad=True)
(first,) = torch.autograd.grad(x.copysign(1.0) ** 4, x, create_graph=True)  # Of x ** 4.
assert torch.autograd.grad(first, x)[0].item() == 0
""",
    ),
    KnownFailure(
        "logit-at-minus-zero",
        "logit",
        "with create_graph, and in forward mode, the slope at -0.0 is minus infinity",
        lambda call: call.eps is None and np.signbit(call.input.array).any(),
        [
            Computes(
                lambda call: call.input.log() - (-call.input).log1p(),
                (*RECORDED_FIRST_ORDER, *HIGHER_ORDER, Aspect.TANGENT),
            )
        ],
        """
x = torch.tensor(-0.0, requires_grad=True)
(slope,) = torch.autograd.grad(x.logit(), x, create_graph=True)  # The function rises.
assert slope.item() > 0, slope
""",
    ),
    KnownFailure(
        "logit-second-gradient-outside-eps",
        "logit",
        "at 0 and 1, where eps makes the function constant, the second gradient is NaN",
        lambda call: call.eps and is_certain(call).any(),
        [Computes(_nan_at(is_certain, "input"), (*_BY_BACKWARD, Aspect.COTANGENT_GRADIENT))],
        """
x = torch.tensor(0.0, requires_grad=True)
(first,) = torch.autograd.grad(x.logit(0.25), x, create_graph=True)
assert torch.autograd.grad(first, x)[0].item() == 0
""",
    ),
    KnownFailure(
        "std-second-gradient-at-zero",
        "std std_mean",
        "where all values are equal, the second gradient is NaN, even if they always are",
        _any(_is_constant),
        [Computes(_with_nan_by_the_cotangent, (*_BY_BACKWARD, Aspect.COTANGENT_GRADIENT))],
        """
x, cotangent = torch.ones(1, requires_grad=True), torch.ones((), requires_grad=True)
(first,) = torch.autograd.grad(x.expand(2).std(), x, cotangent, create_graph=True)  # Always 0.
assert torch.autograd.grad(first, cotangent)[0].item() == 0
""",
    ),
    KnownFailure(
        "rescaling-second-gradient-at-zero",
        "normalize renorm",
        "a slice of zeros, near which the function is linear, has NaN as its second gradient",
        lambda call: np.isfinite(call.p) and call.p != 1 and _has_no_length(call).any(),
        [
            Computes(_nan_at(_has_no_length, "input"), _BY_BACKWARD),
            Computes(_nan_at(_has_no_high_norm, "input"), (Aspect.COTANGENT_GRADIENT,)),
        ],
        """
x = torch.zeros(1, 2, requires_grad=True)
(first,) = torch.autograd.grad((x.renorm(2, 0, 1) ** 2).sum(), x, create_graph=True)  # 2 * x
assert torch.autograd.grad(first.sum(), x)[0].tolist() == [[2, 2]]
""",
    ),
    KnownFailure(
        "normalize-zeros-in-float16",
        "normalize",
        "eps is rounded to float16, so that zeros are divided by zero",
        lambda call: (
            call.input.dtype is float16 and not np.float16(call.eps) and _has_no_length(call).any()
        ),
        [Computes(lambda call: spoiled(call.run(), _has_no_length(call), np.nan))],
        """
y = torch.nn.functional.normalize(torch.zeros(1, 2, dtype=torch.float16))
assert y.tolist() == [[0, 0]], y
""",
    ),
    KnownFailure(
        "cosine-similarity-of-a-short-vector",
        "cosine_similarity",
        "a length below eps counts as eps, but is differentiated as if it still changed",
        lambda call: any((each < call.eps).any() for each in _lengths(call)),
        [Computes(_with_the_slope_of_the_length)],
        """
x = torch.tensor([0.5], requires_grad=True)
torch.nn.functional.cosine_similarity(x, torch.ones(1), 0, eps=1).backward()  # x, up to 1
assert x.grad.item() == 1, x.grad
""",
    ),
    KnownFailure(
        "cosine-similarity-second-gradient-at-zero",
        "cosine_similarity",
        "a vector of zeros, near which the function is linear, has NaN as its second gradient",
        lambda call: not all(each.all() for each in _lengths(call)),
        [
            Computes(_with_nan_slopes_for_no_length, (Aspect.THIRD_GRADIENT,)),
            Computes(_with_nan_for_no_length, _BY_BACKWARD),
        ],
        """
x = torch.zeros(1, requires_grad=True)
y = torch.nn.functional.cosine_similarity(x, torch.ones(1), 0, eps=1) ** 2
(first,) = torch.autograd.grad(y, x, create_graph=True)
assert torch.autograd.grad(first, x)[0].item() == 2
""",
    ),
    KnownFailure(
        "cdist-of-equal-rows-second-gradient",
        "cdist",
        "for more than 25 rows, two equal ones give NaN as the second gradient",
        lambda call: max(call.x1.size(-2), call.x2.size(-2)) > 25 and _has_equal_rows(call),
        [Computes(_with_nan_at_zero_results, (Aspect.COTANGENT_GRADIENT, Aspect.THIRD_GRADIENT))],
        """
x, cotangent = torch.zeros(26, 1, requires_grad=True), torch.ones(26, 26, requires_grad=True)
(first,) = torch.autograd.grad(torch.cdist(x * 0, x * 0), x, cotangent, create_graph=True)
try:
    (second,) = torch.autograd.grad(first.sum(), cotangent)
except RuntimeError:  # As for fewer rows.
    second = torch.zeros(())
assert second.sum().item() == 0, second
""",
    ),
    KnownFailure(
        "distance-of-equal-rows-in-float16",
        "pairwise_distance triplet_margin_loss triplet_margin_with_distance_loss",
        "two equal rows are eps apart, and the second backward overflows as it divides by that",
        lambda call: call.operands[0].dtype is float16 and _has_equal_rows(call),
        [Overflows(with_a_spoiled_gradient, HIGHER_ORDER)],
        """
x = torch.ones(1, 2, dtype=torch.float16, requires_grad=True)
y = torch.nn.functional.pairwise_distance(x, x)  # A constant.
(first,) = torch.autograd.grad(y, x, create_graph=True)
assert torch.autograd.grad(first.sum(), x)[0].tolist() == [[0, 0]]
""",
    ),
    KnownFailure(
        "scattered-product-of-two-zeros",
        "scatter_reduce index_reduce",
        "the second backward of a product raises if two of its factors are zero",
        _has_two_zeros_in_a_product,
        [Raises(Phase.SECOND_BACKWARD, "Double backward is unsupported")],
        """
x = torch.zeros(2, requires_grad=True)
y = torch.ones(1).scatter_reduce(0, torch.tensor([0, 0]), x, "prod")
(first,) = torch.autograd.grad(y, x, create_graph=True)
assert torch.autograd.grad(first.sum(), x)[0].tolist() == [1, 1]
""",
    ),
    KnownFailure(
        "cumprod-second-tangent-at-zero",
        "cumprod linalg.vander",
        "from the first zero on, forward over forward leaves terms out",
        lambda call: not call.operands[0].array.all(),
        [Computes(_moving_only_the_first_zero, (Aspect.SECOND_TANGENT,))],
        """
x, along = torch.zeros(2), torch.ones(2)
slope = lambda x: torch.func.jvp(lambda x: x.cumprod(0), (x,), (along,))[1]
_, second = torch.func.jvp(slope, (x,), (along,))
assert second.tolist() == [0, 2], second
""",
        modes=(Mode.JVP_JVP,),
    ),
    KnownFailure(
        "logcumsumexp-third-gradient",
        "logcumsumexp",
        "backward takes the logarithm of the cotangent, so the third gradient is NaN or wrong",
        lambda call: True,
        [ReadsGarbage(_by_logarithms_or_chance, (Aspect.THIRD_GRADIENT,))],
        """
x = torch.ones(1, requires_grad=True)
y = x.logcumsumexp(0) ** 3  # x ** 3
for _ in range(3):
    (y,) = torch.autograd.grad(y, x, create_graph=True)
assert abs(y.item() - 6) < 1e-4, y
""",
        modes=(Mode.THIRD,),
    ),
    KnownFailure(
        "det-higher-derivatives-if-singular",
        "linalg.det",
        "the third gradient and the second tangent of a singular matrix divide by a rounding error",
        _any(is_singular),
        [ReadsGarbage(spoiled_where_singular, (Aspect.THIRD_GRADIENT, Aspect.SECOND_TANGENT))],
        """
x = torch.ones(2, 2)
slope = lambda x: torch.func.jvp(torch.linalg.det, (x,), (torch.eye(2),))[1]
_, second = torch.func.jvp(slope, (x,), (torch.eye(2),))
assert abs(second.item() - 2) < 1e-3, second  # Of (1 + t) ** 2 - 1.
""",
        modes=(Mode.JVP_JVP, Mode.THIRD),
    ),
]
