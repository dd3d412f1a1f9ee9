import pytest

import refgrad as torch
from refgrad.autograd import Function, GradcheckError, gradcheck, gradgradcheck


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def square_with(backward):
    class Square(Function):
        @staticmethod
        def forward(x):
            return x * x

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    return Square.apply


def test_a_right_function_passes_and_its_inputs_are_left_alone():
    def function(a, scale, b, index):
        return (a * b.exp() * scale).softmax(0), a[index], a > 0

    inputs = (leaf(0.5, -1.0), 3, leaf(0.25), torch.tensor([1, 1]))
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)
    assert (inputs[0].tolist(), inputs[0].grad, inputs[0]._version) == ([0.5, -1], None, 0)


@pytest.mark.parametrize(
    "backward",
    [lambda grad, x: 2.01 * grad * x, lambda grad, x: 2 * grad.flip(0) * x, lambda grad, x: None],
)
def test_a_wrong_gradient_is_rejected(backward):
    with pytest.raises(GradcheckError, match=r"Jacobian mismatch at element \[0\] of input 0"):
        gradcheck(square_with(backward), leaf(1.0, 2.0))
    assert not gradcheck(square_with(backward), leaf(1.0, 2.0), raise_exception=False)


@pytest.mark.parametrize(
    "backward", [lambda grad, x: 2 * grad * x.detach(), lambda grad, x: 2 * grad.detach() * x]
)
def test_a_lost_second_order_term_is_rejected_by_gradgradcheck_alone(backward):
    assert gradcheck(square_with(backward), leaf(1.0, 2.0))
    assert not gradgradcheck(square_with(backward), leaf(1.0, 2.0), raise_exception=False)


def test_a_jump_is_called_inconclusive():
    with pytest.raises(GradcheckError, match="inconclusive"):
        gradcheck(torch.floor, leaf(1.0))


@pytest.mark.parametrize("wrong", [torch.ones(1), torch.ones(1, requires_grad=True)])
def test_inputs_that_cannot_be_checked_are_refused(wrong):
    with pytest.raises(ValueError, match=r"require gradient|float64"):
        gradcheck(torch.sin, wrong)
