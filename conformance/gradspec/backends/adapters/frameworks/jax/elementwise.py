"""Elementwise operators and comparisons."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.backends.adapters.declaration import Difference, Spelling


def _div(input: Any, other: Any, rounding_mode: str | None) -> str | None:
    if rounding_mode == "trunc":  # Only the quotient of integers is rounded that way.
        are_integers = all(getattr(each, "dtype", "").startswith("int") for each in (input, other))
        return f"jax.lax.div({input}, {other})" if are_integers else None
    return f"jnp.{'floor_divide' if rounding_mode else 'divide'}({input}, {other})"


def _is_integer_to_negative(input: Any, exponent: Any) -> bool:
    base, power = (np.asarray(getattr(each, "values", each)) for each in (input, exponent))
    return base.dtype.kind in "bi" and power.dtype.kind == "i" and bool((power < 0).any())


OPERATORS: dict[str, Spelling] = {
    "abs acos asin atan ceil cos cosh exp floor log log1p": "jnp.{op}({input})",
    "reciprocal sign sin sinh sqrt tan tanh trunc": "jnp.{op}({input})",
    "neg": "jnp.negative({input})",
    "rsqrt lgamma": "jax.lax.{op}({input})",
    "erf erfinv": "jax.scipy.special.{op}({input})",
    "round": "jnp.round({input}, {decimals})",
    "frac": "jnp.modf({input})[0]",
    "add atan2 fmod maximum minimum remainder": "jnp.{op}({input}, {other})",
    "sub": "jnp.subtract({input}, {other})",
    "mul": "jnp.multiply({input}, {other})",
    "div": _div,
    "pow": "jnp.power({input}, {exponent})",
    "clamp": "jnp.clip({input}, {min}, {max})",
    "where": "jnp.where({condition}, {input}, {other})",
    "eq": "jnp.equal({input}, {other})",
    "ne": "jnp.not_equal({input}, {other})",
    "lt": "jnp.less({input}, {other})",
    "le": "jnp.less_equal({input}, {other})",
    "gt": "jnp.greater({input}, {other})",
    "ge": "jnp.greater_equal({input}, {other})",
    "positive square deg2rad rad2deg frexp expm1 exp2 log2 log10": "jnp.{op}({input})",
    "asinh acosh atanh sinc i0": "jnp.{op}({input})",
    "sgn": "jnp.sign({input})",
    "rsub": "jnp.subtract({other}, {input})",
    "floor_divide copysign fmax fmin hypot ldexp": "jnp.{op}({input}, {other})",
    "logaddexp logaddexp2": "jnp.{op}({input}, {other})",
    "float_power": "jnp.float_power({input}, {exponent})",
    "nan_to_num": lambda input, nan, posinf, neginf: (
        f"jnp.nan_to_num({input}, nan={nan or 0.0}, {posinf=}, {neginf=})"
    ),
    "isnan isinf isfinite logical_not bitwise_not": "jnp.{op}({input})",
    "logical_and logical_or logical_xor": "jnp.{op}({input}, {other})",
    "bitwise_and bitwise_or bitwise_xor": "jnp.{op}({input}, {other})",
    # Special functions.
    "erfc digamma logit special.erfcx special.entr": "jax.scipy.special.{op}({input})",
    "special.ndtr special.log_ndtr special.ndtri": "jax.scipy.special.{op}({input})",
    "special.i0e special.i1 special.i1e": "jax.scipy.special.{op}({input})",
    "xlogy special.xlog1py": "jax.scipy.special.{op}({input}, {other})",
    "polygamma": "jax.scipy.special.polygamma({n}, {input})",
    "mvlgamma": "jax.scipy.special.multigammaln({input}, {p})",
}

DIFFERENCES: list[Difference] = [
    Difference(
        "digamma",
        "`digamma` is NaN at zero, as at its other poles",
        lambda input: (input.values == 0).any(),
        gives="result = {call}; result + torch.zeros_like(result).masked_fill({input} == 0, nan)",
    ),
    Difference(
        "pow",
        "an integer to a negative power has no defined value",
        _is_integer_to_negative,
        undefined=True,
    ),
]
