"""Special functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array
from ..errors import require
from ..operator import Operator
from ..promotion import Operand, floating
from ..registry import MODULES, SPECIAL, Forms, method
from ..tensors import Tensor
from .elementwise import at_zero, elementwise, refined, where, zero
from .flat import constant
from .transcendental import at_units, exp, log, log1p, times_logarithm

_OF_MODULE: dict[str, Any] = {"forms": Forms.FUNCTION | Forms.OUT, "module": SPECIAL}


def special(saves: str = "input") -> Callable[[Callable[..., Any]], Operator[Any]]:
    return composite("elementwise", saves=saves, dtype=floating, **_OF_MODULE)


# The error function, and the normal distribution.

_ERF_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * _ERF_SLOPE_AT_ZERO * exp(-ctx.input * ctx.input),
    saves="input",
)
def erf(input: Array) -> Any:
    return scipy.special.erf(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad / _ERF_SLOPE_AT_ZERO * exp(ctx.input.erfinv() ** 2),
    saves="input",
    kink=at_units,
)
def erfinv(input: Array) -> Any:
    return scipy.special.erfinv(input)


@elementwise(
    floating,
    input=lambda grad, ctx: -grad * _ERF_SLOPE_AT_ZERO * exp(-ctx.input * ctx.input),
    saves="input",
)
def erfc(input: Array) -> Any:
    return scipy.special.erfc(input)


@elementwise(input=zero, family=None, forms=Forms.NONE)
def erfcx_slope(input: Array) -> Any:
    """Above 2 it comes from the continued fraction of `erfcx`, in which nothing cancels."""
    value, fraction = scipy.special.erfcx(input), np.zeros_like(input)
    for k in range(80, 0, -1):
        fraction = k / 2 / (input + fraction)
    return np.where(input > 2, -2 * fraction * value, 2 * input * value - _ERF_SLOPE_AT_ZERO)


@elementwise(
    floating,
    input=lambda grad, ctx: (
        grad
        * refined(erfcx_slope(ctx.input.detach()), 2 * ctx.input * ctx.result - _ERF_SLOPE_AT_ZERO)
    ),
    saves="input result",
    **_OF_MODULE,
)
def erfcx(input: Array) -> Any:
    return scipy.special.erfcx(input)


@special()
def ndtr(input: Tensor) -> Tensor:
    return refined(erfc(input / -math.sqrt(2)), 1 + erf(input.detach() / math.sqrt(2))) / 2


def _log_ndtr_by_input(grad: Tensor, ctx: Arguments) -> Any:
    """`erfcx` overflows far above zero, and the density underflows far below."""
    is_above = ctx.input.gt(0)
    above, below = ctx.input.where(is_above, 0), ctx.input.where(~is_above, 0)
    density = exp(above * above / -2) / math.sqrt(2 * math.pi)
    ratio = math.sqrt(2 / math.pi) / erfcx(below / -math.sqrt(2))
    return grad * (density / ndtr(above)).where(is_above, ratio)


@elementwise(floating, input=_log_ndtr_by_input, saves="input result", **_OF_MODULE)
def log_ndtr(input: Array) -> Any:
    return scipy.special.log_ndtr(input)


@elementwise(
    floating,
    input=lambda grad, ctx: grad * math.sqrt(2 * math.pi) * exp(ctx.result * ctx.result / 2),
    saves="result",
    kink=lambda args: (args.input == 0) | (args.input == 1),
    **_OF_MODULE,
)
def ndtri(input: Array) -> Any:
    return scipy.special.ndtri(input)


# The gamma function.


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.digamma(), saves="input")
def lgamma(input: Array) -> Any:
    """Beside its zeros at 1 and 2, SciPy's loses digits, and the Taylor series does not."""
    near, powers = np.asarray(input - np.clip(np.round(input), 1, 2)), np.arange(2, 12)
    series = (-near[..., None]) ** powers @ (scipy.special.zeta(powers) / powers)
    series += np.where(input > 1.5, np.log1p(near), 0) - np.euler_gamma * near
    beside_the_pole = np.abs(input) < 1e-300  # SciPy's overflows there.
    usual = np.where(beside_the_pole, -np.log(np.abs(input)), scipy.special.gammaln(input))
    usual = np.where(np.isinf(input), np.inf, usual)  # As in C99.
    return np.where(np.abs(near) < 0.02, series, usual)


@elementwise(floating, input=lambda grad, ctx: grad * ctx.input.polygamma(1), saves="input")
def digamma(input: Array) -> Any:
    return scipy.special.digamma(input)


def _next_polygamma(grad: Tensor, ctx: Arguments) -> Tensor:
    return grad * polygamma(ctx.n + 1, ctx.input)


@elementwise(floating, input=_next_polygamma, saves="input", forms=Forms.FUNCTION | Forms.OUT)
def polygamma(n: int, input: Array) -> Any:
    require(n >= 0, f"n cannot be {n}")
    return scipy.special.polygamma(n, input)


method("polygamma")(lambda input, n: polygamma(n, input))
MODULES[SPECIAL]["polygamma"] = polygamma.with_out


@composite("elementwise", Forms.ALL, "input", dtype=floating)
def mvlgamma(input: Tensor, p: int) -> Any:
    require(p >= 1, f"p cannot be {p}")
    return sum(lgamma(input - k / 2) for k in range(p)) + p * (p - 1) / 4 * math.log(math.pi)


# Entropy.


@elementwise(
    floating,
    input=lambda grad, ctx: -grad * (1 + log(ctx.input)),
    saves="input",
    kink=at_zero,
    **_OF_MODULE,
)
def entr(input: Array) -> Any:
    return scipy.special.entr(input)


@special("input other")
def xlog1py(input: Operand, other: Operand) -> Tensor:
    return times_logarithm(input, other, log1p, -1)


# Bessel functions. The derivative of each comes from its two neighbours, and needs no division.


def _by_spherical_neighbours(grad: Tensor, ctx: Arguments) -> Any:
    below = spherical_bessel(ctx.input, ctx.n - 1) * ctx.n if ctx.n else 0
    above = spherical_bessel(ctx.input, ctx.n + 1) * (ctx.n + 1)
    return grad * (below - above) / (2 * ctx.n + 1)


@elementwise(input=_by_spherical_neighbours, saves="input", family=None, forms=Forms.NONE)
def spherical_bessel(input: Array, n: int) -> Any:
    side = np.where(input.real < 0, -1, 1)
    values = scipy.special.spherical_jn(n, input * side) * side ** (n % 2)
    values = np.where(np.abs(input) < 1e-8, input**n / math.prod(range(1, 2 * n + 2, 2)), values)
    return np.where(np.isinf(input), np.nan, values)  # As for the sine.


@composite("elementwise", Forms.ALL, "input", dtype=floating)
def sinc(input: Tensor) -> Tensor:
    """By the distance from the nearest whole number, which no product with pi has rounded."""
    whole = np.round(input.array.real)
    rest, is_near_zero = input - constant(whole), constant(whole == 0)
    share = where(is_near_zero, 1, rest * constant((-1) ** whole) / where(is_near_zero, 1, input))
    usual = spherical_bessel(input.detach() * math.pi, 0)
    return refined(spherical_bessel(rest * math.pi, 0) * share, usual)


def _by_neighbours(grad: Tensor, ctx: Arguments) -> Tensor:
    below, above = (bessel(ctx.input, abs(ctx.n + each), ctx.is_scaled) for each in (-1, 1))
    slope = (below + above) / 2
    if not ctx.is_scaled:
        return grad * slope
    usual = slope - ctx.input.sign() * ctx.result
    far = far_bessel_slope(ctx.input.detach(), ctx.n)
    return grad * refined(far.where(constant(np.abs(ctx.input.array) > 30), usual.detach()), usual)


def _far_terms(size: Array, n: int) -> Any:
    """Of the asymptotic series of the scaled function. Term `k` has the power `-k - 1/2`."""
    k = np.arange(1, 20)
    ratios = ((2 * k - 1) ** 2 - 4 * n * n) / (8 * k) / size[..., None]
    return np.insert(ratios.cumprod(-1), 0, 1, -1) / np.sqrt(2 * np.pi * size[..., None])


@elementwise(input=zero, family=None, forms=Forms.NONE)
def far_bessel_slope(input: Array, n: int) -> Any:
    terms = _far_terms(np.asarray(np.abs(input)), n)
    return terms @ (-0.5 - np.arange(terms.shape[-1])) / input * np.sign(input) ** (n % 2)


@elementwise(
    input=_by_neighbours,
    saves="input result",
    family=None,
    forms=Forms.NONE,
    kink=lambda args: args.is_scaled and at_zero(args),
)
def bessel(input: Array, n: int, is_scaled: bool) -> Any:
    """The modified one of the first kind. If it is scaled, by `exp(-abs(input))`."""
    size = np.asarray(np.abs(input))
    far = _far_terms(size, n).sum(-1) if (size > 1e8).any() else 0
    near = (size / 2) ** n / math.factorial(n) * np.exp(-size)
    scaled = np.select([size > 1e8, size < 1e-8], [far, near], scipy.special.ive(n, size))
    scaled = scaled * np.sign(input) ** (n % 2)
    return scaled if is_scaled else scaled * np.exp(size / 2) * np.exp(size / 2)


@composite("elementwise", Forms.ALL, "input", dtype=floating)
def i0(input: Tensor) -> Tensor:
    return bessel(input, 0, False)


@special("input result")
def i0e(input: Tensor) -> Tensor:
    return bessel(input, 0, True)


@special("input result")
def i1(input: Tensor) -> Tensor:
    return bessel(input, 1, False)


@special("input result")
def i1e(input: Tensor) -> Tensor:
    return bessel(input, 1, True)
