"""Elementwise operators and comparisons."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.paddle.common import is_number, keywords_of
from gradspec.model.program import SYMBOLS

_FUNCTIONS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "remainder": "remainder",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less_than",
    "le": "less_equal",
    "gt": "greater_than",
    "ge": "greater_equal",
}


def _binary(op: str, input: Any, other: Any, **options: Any) -> str | None:
    """The functions take only tensors. Numbers go with the symbols, or with `scale_`."""
    stem, keywords = op.removesuffix("_"), keywords_of(**options)
    if not (is_number(input) or is_number(other)):
        name = _FUNCTIONS[stem]
        if op == stem:
            return f"paddle.{name}({input}, {other}{keywords})"
        return f"{input}.{name}_({other}{keywords})"
    if keywords:
        return None
    if op == stem:
        return f"{input} {SYMBOLS[op]} {other}"
    if isinstance(other, complex):  # `scale_` takes only a real number.
        return None
    scalings = {"mul_": f"{other}", "add_": f"bias={other}", "sub_": f"bias={-other}"}
    return f"{input}.scale_({scalings[op]})" if op in scalings else None


def _clip(op: str, input: Operand, min: Any, max: Any) -> str | None:
    if isinstance(min, Operand) or isinstance(max, Operand):
        return None  # A tensor would only stand for a number.
    return f"{input}.{op.replace('clamp', 'clip')}({min}, {max})"


def _of_tensors(op: str, input: Any, other: Any) -> str | None:
    return None if is_number(input) or is_number(other) else f"paddle.{op}({input}, {other})"


OPERATORS: dict[str, Spelling] = {
    "abs neg reciprocal sqrt rsqrt exp log log1p sin cos tan asin acos atan sinh cosh tanh "
    "sigmoid erf erfinv lgamma floor ceil trunc frac sign": "paddle.{op}({input})",
    "abs_ neg_ reciprocal_ sqrt_ rsqrt_ exp_ log_ log1p_ sin_ cos_ tan_ asin_ acos_ atan_ "
    "sinh_ cosh_ tanh_ sigmoid_ erfinv_ lgamma_ floor_ ceil_ trunc_ frac_": "{input}.{op}()",
    "erf_": "paddle.erf_({input})",
    "round round_": "{input}.{op}({decimals})",
    "add add_ sub sub_": lambda op, input, other, alpha: _binary(
        op, input, other, alpha=None if alpha == 1 else alpha
    ),
    "div div_": lambda op, input, other, rounding_mode: _binary(
        op, input, other, rounding_mode=rounding_mode
    ),
    # The comparisons in place are left out, as they turn their target into booleans.
    "mul mul_ remainder remainder_ eq ne lt le gt ge": lambda op, input, other: _binary(
        op, input, other
    ),
    "pow": lambda input, exponent: (
        f"({input}) ** {exponent}" if is_number(input) else f"paddle.pow({input}, {exponent})"
    ),
    "pow_": "{input}.pow_({exponent})",
    "atan2 maximum minimum": "paddle.{op}({input}, {other})",
    "lerp lerp_": lambda op, input, end, weight: (
        f"{input}.{op}({end}, {float(weight) if isinstance(weight, int) else weight})"
    ),
    "clamp clamp_": _clip,
    "where": "paddle.where({condition}, {input}, {other})",
    "positive square sgn frexp": "paddle.{op}({input})",
    # They are documented for numbers alone.
    "deg2rad rad2deg": lambda op, input: None if input.dtype == "bool" else f"paddle.{op}({input})",
    "expm1 log2 log10 asinh acosh atanh": "paddle.{op}({input})",
    "square_ expm1_ log2_ log10_ asinh_ acosh_ atanh_": "paddle.{op}({input})",
    "exp2": "2.0 ** {input}",
    "rsub": lambda input, other, alpha: _binary(
        "sub", other, input, alpha=None if alpha == 1 else alpha
    ),
    "floor_divide": "{input} // {other}",
    "floor_divide_ fmax fmin hypot hypot_ ldexp ldexp_ logaddexp": _of_tensors,
    "copysign copysign_": "paddle.{op}({input}, {other})",
    "nan_to_num nan_to_num_": lambda op, input, nan, posinf, neginf: (
        f"paddle.{op}({input}, {nan or 0.0}, {posinf}, {neginf})"
    ),
    "isnan isinf isfinite logical_not bitwise_not bitwise_not_": "paddle.{op}({input})",
    "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor": _of_tensors,
    "bitwise_and_ bitwise_or_ bitwise_xor_": _of_tensors,
    # Special functions.
    "digamma digamma_ sinc sinc_ i0 i0_ special.i0e special.i1 special.i1e": "paddle.{op}({input})",
    "logit logit_": "paddle.{op}({input}, {eps})",
    "polygamma": "paddle.polygamma({input}, {n})",
    "mvlgamma": "paddle.multigammaln({input}, {p})",
    "mvlgamma_": "paddle.multigammaln_({input}, {p})",
}

DIFFERENCES: list[Difference] = [
    Difference(
        "frexp",
        "`frexp` has slope 0 at zero, and other exponents for what is not finite",
        lambda input: not (np.isfinite(input.values) & (input.values != 0)).all(),
        gives=(
            "mantissa, exponent = {call}\n"
            "exponent = (exponent + {input}.isinf()).to({input}.dtype)\n"
            "mantissa.where({input} != 0, 0), exponent.masked_fill({input}.isnan(), nan)"
        ),
    ),
]
