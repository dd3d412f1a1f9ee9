"""Values and derivatives keep their digits over all of float64, as mpmath shows."""

import math

import mpmath as mp
import pytest

import refgrad as torch

F, S = torch.nn.functional, torch.special
TAILS = [0.37, 1.7, 2.9, 6.1, 11.3, 19.7, 26.3, 37.3, 45.7, 103.3, 301.3, 708.3, 710.1]
POWERS = [1.3 * 10.0**each for each in (-300, -160, -40, -16, -8, -4, -2, 3, 6, 9, 16, 160, 300)]
NEAR = [at * (1 + side * 2.0**-bits) for at in (1, 2) for bits in (14, 40) for side in (1, -1)]
POINTS = [sign * each for each in TAILS + POWERS + NEAR for sign in (1, -1)]
INF, EPS = math.inf, 2.0**-52


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


def tanh_gelu(x):
    return x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf(0.044715) * x**3))


def scaled_bessel(n):
    return lambda x: mp.besseli(n, x) * mp.exp(-abs(x))


def with_logits(x):
    return F.binary_cross_entropy_with_logits(x, x.new_zeros(()))


# The reference's function, the same in mpmath, and the open interval on which to compare them.
FUNCTIONS = {
    **{
        name: (getattr(torch, name), getattr(mp, name), interval)
        for names, interval in {
            "sin cos tan atan asinh": (-INF, INF),
            "exp expm1 sinh cosh tanh erf erfc": (-1e4, 1e4),
            "asin acos atanh erfinv": (-1, 1),
            "log log10 sqrt digamma": (0, INF),
            "log1p": (-1, INF),
            "acosh": (1, INF),
        }.items()
        for name in names.split()
    },
    "sigmoid": (torch.sigmoid, sigmoid, (-1e4, 1e4)),
    "exp2": (torch.exp2, lambda x: 2**x, (-1e4, 1e4)),
    "rsqrt": (torch.rsqrt, lambda x: 1 / mp.sqrt(x), (0, INF)),
    "reciprocal": (torch.reciprocal, lambda x: 1 / x, (-INF, INF)),
    "logit": (torch.logit, lambda x: mp.log(x / (1 - x)), (0, 1)),
    "lgamma": (torch.lgamma, mp.loggamma, (0, INF)),
    "sinc": (torch.sinc, mp.sincpi, (-1e4, 1e4)),
    "erfcx": (S.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), (-30, 1e17)),
    "ndtr": (S.ndtr, mp.ncdf, (-1e4, 1e4)),
    "log_ndtr": (S.log_ndtr, lambda x: mp.log(mp.ncdf(x)), (-1e17, 30)),
    "entr": (S.entr, lambda x: -x * mp.log(x), (0, INF)),
    "i0": (torch.i0, lambda x: mp.besseli(0, x), (-1e4, 1e4)),
    "i1": (S.i1, lambda x: mp.besseli(1, x), (-1e4, 1e4)),
    "i0e": (S.i0e, scaled_bessel(0), (-1e17, 1e17)),
    "i1e": (S.i1e, scaled_bessel(1), (-1e17, 1e17)),
    "gelu": (F.gelu, lambda x: x * mp.ncdf(x), (-1e17, 1e17)),
    "tanh gelu": (lambda x: F.gelu(x, approximate="tanh"), tanh_gelu, (-1e4, 1e4)),
    "silu": (F.silu, lambda x: x * sigmoid(x), (-700, 1e4)),
    "mish": (F.mish, lambda x: x * mp.tanh(softplus(x)), (-700, 1e4)),
    "softplus": (lambda x: F.softplus(x, 1, INF), softplus, (-1e4, 1e4)),
    "logsigmoid": (F.logsigmoid, lambda x: -softplus(-x), (-1e4, 1e4)),
    "softsign": (F.softsign, lambda x: x / (1 + abs(x)), (-INF, INF)),
    "tanhshrink": (F.tanhshrink, lambda x: x - mp.tanh(x), (-1e4, 1e4)),
    "elu": (F.elu, mp.expm1, (-1e4, 0)),
    "with logits": (with_logits, softplus, (-1e4, 1e4)),
    "logaddexp": (lambda x: x.logaddexp(x.new_zeros(())), softplus, (-1e4, 1e4)),
    "hypot": (lambda x: x.hypot(x / 3), lambda x: mp.hypot(x, x / 3), (-INF, INF)),
    "norm": (lambda x: x.expand(4).norm(), lambda x: 2 * abs(x), (-INF, INF)),
    "atan2": (lambda x: x.atan2(x.new_tensor(1e200)), lambda x: mp.atan2(x, 1e200), (-INF, INF)),
    "quotient": (lambda x: 1e200 / x, lambda x: 1e200 / x, (1e-50, INF)),
    "power": (lambda x: x**1.7, lambda x: x ** mp.mpf(1.7), (0, 1e17)),
}


def exact(function, at):
    """The value and two derivatives. A difference needs room for a slope far below the value."""
    with mp.workdps(900 if not 1e-30 < abs(at) < 1e30 else 450 if abs(at) > 10 else 150):
        x = mp.mpf(at)
        step = min(abs(x), 1) * mp.mpf(10) ** -35
        below, value, above = (function(x + each) for each in (-step, 0, step))
        return value, (above - below) / (2 * step), (above - 2 * value + below) / step**2


def inaccuracies(ours, theirs, points):
    """Beyond 64 roundings of the number itself, and of the input."""
    for at in points:
        x = torch.tensor(at, dtype=torch.float64, requires_grad=True)
        value = ours(x)
        (slope,) = torch.autograd.grad(value, x)
        truth = exact(theirs, at)
        for order, found in enumerate((value.item(), slope.item())):
            # Beside a pole or a zero at 1, the input is exact and moving it excuses nothing.
            moved = 0 if abs(abs(at) - 1) < 1e-3 else abs(at * truth[order + 1])
            bound = 64 * EPS * (abs(truth[order]) + moved) + 1e-306
            if abs(truth[order]) < 1e307 and not abs(found - truth[order]) <= bound:
                yield at, order, found, float(truth[order])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_value_and_the_derivative_are_accurate(name):
    ours, theirs, (low, high) = FUNCTIONS[name]
    points = [each for each in POINTS if low < each < high]
    assert len(points) >= 10
    assert list(inaccuracies(ours, theirs, points)) == []


def test_a_formula_that_cancels_is_found_out():
    assert list(inaccuracies(lambda x: 1 - (-x).sigmoid(), sigmoid, [-45.7]))


def test_a_saturated_sigmoid_keeps_its_gradient_after_its_input_is_overwritten():
    x = torch.tensor(45.0, dtype=torch.float64, requires_grad=True)
    (x.clone().sigmoid_() * math.exp(45)).backward()
    assert x.grad.item() == pytest.approx(1)


def test_the_ends_of_lgamma_and_log_ndtr():
    assert torch.tensor([-INF, INF]).lgamma().tolist() == [INF, INF]
    x = torch.tensor([-90.0, 90.0], dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(S.log_ndtr(x).sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), x)
    assert second.tolist() == pytest.approx([-1 + 1 / 90**2, 0], abs=1e-6)
