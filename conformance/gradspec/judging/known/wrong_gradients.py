"""Where PyTorch silently returns a wrong gradient."""

from __future__ import annotations

import numpy as np

from ...observation import FIRST_ORDER, SECOND_ORDER, Aspect
from .entry import GRADIENTS, KnownFailure, Occurrence


def _reaches(seen: Occurrence, position: int) -> bool:
    """A wrong gradient for one argument is a wrong function of the cotangent too."""
    return seen.is_wrong(*FIRST_ORDER, of=position) or seen.is_wrong(Aspect.COTANGENT_GRADIENT)


def _in_the_unread_triangle(seen: Occurrence) -> bool:
    factor = int(seen.step.op == "cholesky_solve")
    if not seen.is_wrong(*FIRST_ORDER, Aspect.SECOND_GRADIENT, of=factor):
        return False
    return not (np.triu if seen.kwargs.get("upper") else np.tril)(seen.errors()).any()


def _with_strided_parameters(seen: Occurrence) -> bool:
    input, *parameters = seen.args[:4]
    is_strided = any(each is not None and not each.is_contiguous() for each in parameters)
    has_channels_last = input.movedim(1, -1).is_contiguous()
    return is_strided and has_channels_last and seen.is_wrong(*GRADIENTS)


def _with_a_bias_alone(seen: Occurrence, weight: object, bias: object) -> bool:
    shows = seen.is_wrong(Aspect.COTANGENT_GRADIENT) or seen.raised("proper Tensor but got")
    return weight is None and getattr(bias, "requires_grad", False) and shows


def _off_by_its_epsilon(seen: Occurrence) -> bool:
    """1e-12 is added to x and to 1 - x in a denominator, which costs about 2e-12 / x ** 3."""
    if not seen.is_wrong(*SECOND_ORDER):
        return False
    x = seen.args[0].array.astype(float)
    nearest = np.clip(np.minimum(x, 1 - x), 0.05, 1).min(initial=1)
    largest_weights = 10  # Of the cotangent, the direction and the loss's own, multiplied.
    return seen.is_right_to(10) or seen.errors().max() <= largest_weights * 2e-12 / nearest**3


def _below_equal_bounds(seen: Occurrence) -> bool:
    if len(seen.args) < 3 or not _reaches(seen, 1):
        return False
    input, low, high = seen.args
    return bool(((input < low) & (low == high)).any())


def _at_zero_exponent(seen: Occurrence) -> bool:
    if not seen.is_wrong(Aspect.SECOND_GRADIENT, of=1):
        return False
    return not np.any(seen.errors(), where=seen.args[1].array != 0)


def _at_zero_to_the_zero(seen: Occurrence) -> bool:
    if not seen.is_wrong(*SECOND_ORDER):
        return False
    both_zero = (seen.args[0].eq(0) & (seen.args[1] == 0)).any()
    return bool(both_zero) and not np.any(seen.errors(), where=~np.isnan(seen.actual))


ENTRIES = [
    KnownFailure(
        "as-strided-scatter-gradient",
        "as_strided_scatter",
        "the input gets the gradient of the overwritten elements, and none for those it keeps",
        lambda seen: _reaches(seen, 0),
        """
x = torch.zeros(4, requires_grad=True)
torch.as_strided_scatter(x, torch.ones(2), (2,), (1,)).backward(torch.tensor([1.0, 2.0, 3.0, 4.0]))
assert x.grad.tolist() == [0, 0, 3, 4], x.grad
""",
    ),
    KnownFailure(
        "as-strided-scatter-source-gradient",
        "as_strided_scatter",
        "unless the input is contiguous and has no offset, the source gets the gradient of other "
        "elements",
        lambda seen: (
            (seen.args[0].storage_offset() or not seen.args[0].is_contiguous())
            and _reaches(seen, 1)
        ),
        """
src = torch.ones(2, requires_grad=True)
result = torch.as_strided_scatter(torch.zeros(2, 2).t(), src, (2,), (1,))  # The first column.
result.backward(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
assert src.grad.tolist() == [1, 3], src.grad
""",
    ),
    KnownFailure(
        "cholesky-unread-triangle",
        "cholesky_solve cholesky_inverse",
        "the triangle of the factor that is never read gets a gradient",
        _in_the_unread_triangle,
        """
factor = torch.eye(2, requires_grad=True)
torch.cholesky_solve(torch.ones(2, 1), factor).sum().backward()
assert factor.grad[0, 1].item() == 0, factor.grad
""",
    ),
    KnownFailure(
        "shrink-by-zero",
        "hardshrink softshrink",
        "with lambd=0 the function is the identity, but its slope at zero is 0",
        lambda seen: (
            seen.kwargs.get("lambd") == 0
            and seen.is_wrong(*GRADIENTS)
            and not np.any(seen.errors(), where=seen.actual != 0)
            and not seen.args[0].array.all()
        ),
        """
x = torch.zeros(1, requires_grad=True)
torch.nn.functional.hardshrink(x, 0).backward()
assert x.grad.item() == 1, x.grad
""",
    ),
    KnownFailure(
        "clamp-below-equal-bounds",
        "clamp",
        "where the input is below two equal bounds, neither bound gets the gradient",
        _below_equal_bounds,
        """
t = torch.tensor(1.0, requires_grad=True)
torch.tensor(0.0).clamp(t, t).backward()  # The result is t, whatever t is.
assert t.grad.item() == 1, t.grad
""",
        fixed_in="2.14.1",
    ),
    KnownFailure(
        "cross-entropy-target-gradient",
        "binary_cross_entropy",
        "where the input is 0 or 1 the loss is finite, but the target's gradient is not",
        lambda seen: (
            (_reaches(seen, 1) or seen.is_wrong(Aspect.SECOND_GRADIENT, of=1))
            and np.isin(seen.args[0].array.astype(float), (0, 1)).any()
            and not np.any(seen.errors(), where=np.isfinite(seen.actual))
        ),
        """
target = torch.tensor([0.5], requires_grad=True)
torch.nn.functional.binary_cross_entropy(torch.zeros(1), target).backward()  # 100 * target
assert target.grad.item() == 100, target.grad
""",
    ),
    KnownFailure(
        "batch-norm-strided-parameters",
        "batch_norm",
        "for a 2-d or channels-last input, backward ignores the strides of the weight and of the "
        "running statistics",
        _with_strided_parameters,
        """
x, weight = torch.ones(2, 2, requires_grad=True), torch.tensor([1.0, 7.0, 2.0])[::2]
y = torch.nn.functional.batch_norm(x, torch.zeros(2), torch.ones(2), weight)
y.backward(torch.ones(2, 2))
assert x.grad.round().tolist() == [[1, 2], [1, 2]], x.grad
""",
        devices=("cpu",),
    ),
    KnownFailure(
        "batch-norm-bias-alone-second-gradient",
        "batch_norm",
        "with a bias but no weight, the second backward raises or leaves the bias out",
        lambda seen: _with_a_bias_alone(seen, weight=seen.args[3], bias=seen.args[4]),
        """
bias, cotangent = torch.zeros(1, requires_grad=True), torch.ones(2, 1, requires_grad=True)
y = torch.nn.functional.batch_norm(torch.tensor([[1.0], [2.0]]), None, None, None, bias, True)
(by_bias,) = torch.autograd.grad(y, bias, cotangent, create_graph=True)  # cotangent.sum()
(second,) = torch.autograd.grad(by_bias, cotangent)
assert second.tolist() == [[1], [1]], second
""",
    ),
    KnownFailure(
        "layer-norm-bias-alone-second-gradient",
        "layer_norm",
        "with a bias but no weight, the second backward raises or leaves the bias out",
        lambda seen: _with_a_bias_alone(seen, weight=seen.args[2], bias=seen.args[3]),
        """
bias, cotangent = torch.zeros(2, requires_grad=True), torch.ones(2, requires_grad=True)
y = torch.nn.functional.layer_norm(torch.tensor([1.0, 2.0]), (2,), None, bias)
(by_bias,) = torch.autograd.grad(y, bias, cotangent, create_graph=True)  # The cotangent itself.
(second,) = torch.autograd.grad(by_bias.sum(), cotangent)
assert second.tolist() == [1, 1], second
""",
    ),
    KnownFailure(
        "embedding-frequency-second-gradient",
        "embedding",
        "scale_grad_by_freq scales the gradient, but not the derivative of that gradient",
        lambda seen: (
            seen.kwargs.get("scale_grad_by_freq") and seen.is_wrong(Aspect.COTANGENT_GRADIENT)
        ),
        """
weight, cotangent = torch.ones(1, 1, requires_grad=True), torch.ones(2, 1, requires_grad=True)
rows = torch.nn.functional.embedding(torch.tensor([0, 0]), weight, scale_grad_by_freq=True)
(by_weight,) = torch.autograd.grad(rows, weight, cotangent, create_graph=True)  # cotangent.mean()
(second,) = torch.autograd.grad(by_weight, cotangent)
assert second.tolist() == [[0.5], [0.5]], second
""",
    ),
    KnownFailure(
        "pow-mixed-derivative-at-zero-exponent",
        "pow",
        "where y is 0, the gradient of x ** y by x is treated as if it did not depend on y",
        _at_zero_exponent,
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
        "pow",
        "x ** 0 is constant, but at 0 its second derivative is NaN if the exponent is a tensor",
        _at_zero_to_the_zero,
        """
x = torch.tensor(0.0, requires_grad=True)
(first,) = torch.autograd.grad(x ** torch.tensor(0.0), x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert second.item() == 0, second
""",
    ),
    KnownFailure(
        "lgamma-second-derivative-precision",
        "lgamma",
        "in float64 the second derivative is right to only about nine digits",
        lambda seen: seen.is_wrong(Aspect.SECOND_GRADIENT) and seen.is_right_to(9),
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
        lambda seen: (
            seen.is_wrong(Aspect.SECOND_GRADIENT)
            and (seen.args[0].array > 2).any()
            and seen.is_right_to(14 if seen.args[0].dtype.name == "float64" else 5)
        ),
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
        _off_by_its_epsilon,
        """
x = torch.tensor([0.5], dtype=torch.float64, requires_grad=True)
loss = torch.nn.functional.binary_cross_entropy(x, torch.ones_like(x))  # -log(x)
(first,) = torch.autograd.grad(loss, x, create_graph=True)
(second,) = torch.autograd.grad(first, x)
assert abs(second.item() - 4) < 1e-14, second.item()
""",
    ),
]
