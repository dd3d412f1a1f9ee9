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
}

DIFFERENCES: list[Difference] = [
    Difference(
        "pow",
        "an integer to a negative power has no defined value",
        _is_integer_to_negative,
        undefined=True,
    ),
]
