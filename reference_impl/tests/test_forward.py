"""Forward mode and the nesting of transforms, against finite differences."""

import numpy as np
import pytest

import refgrad as torch
from refgrad.differences import central

F, fw, func = torch.nn.functional, torch.autograd.forward_ad, torch.func
SHAPE = (3, 3)


def write_through_views(x):
    y = x.sin()
    older = y.t()[1]
    y.diagonal().mul_(x[0])
    y[1:, ::2] += x[2, :2].exp()
    return y * older


def write_to_a_constant(x):
    y = x.new_ones((4, 4))
    older = y[1:]
    y[:3, 1:] = x * x
    y[2] = 5.0
    return older.tanh()


def write_after_a_change_of_geometry(x):
    y = x.t().reshape(9).view(3, 3).t_()
    y[0].copy_(x[1] ** 3)
    return F.softplus(y).index_put_((torch.tensor([0, 2]),), x[:2].cos(), accumulate=True)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad

    jvp = backward


FUNCTIONS = {
    "kernels": lambda x: (x.exp() @ x / (2 + x.sin())).sum(0),
    "a list": lambda x: torch.cat([x * x, x.new_ones(SHAPE), x]).cumsum(0),
    "composites": lambda x: F.layer_norm(x, (3,), x[0]).log_softmax(0),
    "several results": lambda x: torch.linalg.qr(x).R * x.sort(1).values,
    "overlapping views": lambda x: x.view(9).unfold(0, 4, 2).expand(2, 3, 4) ** 2,
    "a composite in place": lambda x: F.silu(x * x, inplace=True),
    "a custom function": lambda x: Cube.apply(x.sin()),
    "a checkpoint": lambda x: torch.utils.checkpoint.checkpoint(
        write_through_views, x, use_reentrant=False
    ),
    "writes through views": write_through_views,
    "writes to a constant": write_to_a_constant,
    "writes after a change of geometry": write_after_a_change_of_geometry,
}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def points(count):
    numbers = np.random.default_rng(0)
    return [torch.tensor(numbers.uniform(-1, 1, SHAPE)) for _ in range(count)]


def assert_is_slope(tangent, function, x, along):
    slope = central(lambda step: function(x + step * along).array, 1e-6)
    assert slope.any()
    np.testing.assert_allclose(tangent.array, slope, rtol=1e-6, atol=1e-7, strict=True)


def gradient_of(function):
    return func.grad(lambda x: function(x).sin().sum())


@every_function
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_tangent_is_the_slope(function, requires_grad):
    x, along = points(2)
    with fw.dual_level():
        result = function(fw.make_dual(x.clone().requires_grad_(requires_grad), along))
        primal, tangent = fw.unpack_dual(result)
    assert primal.tolist() == function(x).tolist()
    assert requires_grad or not tangent.requires_grad
    assert_is_slope(tangent, function, x, along)


@every_function
def test_forward_over_forward(function):
    x, inner, outer = points(3)

    def slope(at):
        return func.jvp(function, (at,), (inner * at,))[1]

    assert_is_slope(func.jvp(slope, (x,), (outer,))[1], slope, x, outer)


@every_function
def test_forward_over_reverse(function):
    x, along = points(2)
    value, tangent = func.jvp(gradient_of(function), (x,), (along,))
    assert not (value.requires_grad or tangent.requires_grad)
    assert_is_slope(tangent, gradient_of(function), x, along)


@every_function
def test_reverse_over_forward(function):
    x, inner, along = points(3)

    def slope(at):
        return func.jvp(function, (at,), (inner * at,))[1].sum()

    assert_is_slope((func.grad(slope)(x) * along).sum(), slope, x, along)


def test_a_gradient_by_the_outermost_direction_alone():
    x, start, along = points(3)

    def curvature(direction):
        return func.jvp(gradient_of(write_through_views), (x,), (direction,))[1].sum()

    assert_is_slope((func.grad(curvature)(start) * along).sum(), curvature, start, along)


def test_an_inner_gradient_depends_on_what_it_captures():
    x, w, along = points(3)

    def outer(weight):
        return func.grad(lambda each: (each * weight).sin().sum())(x).sum()

    assert_is_slope((func.grad(outer)(w) * along).sum(), outer, w, along)


def test_a_tangent_uses_up_no_random_numbers():
    def noisy(x):
        return x.clone().normal_() + x * torch.rand(SHAPE)

    x, along = points(2)
    torch.manual_seed(0)
    plain = noisy(x)
    torch.manual_seed(0)
    assert func.jvp(noisy, (x,), (along,))[0].tolist() == plain.tolist()
