"""Elementwise operators and comparisons."""

from __future__ import annotations

from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.formulas import FLOORS_THE_QUOTIENT

OPERATORS: dict[str, Spelling] = {
    "abs ceil floor trunc sign reciprocal sqrt rsqrt exp log log1p": "mx.{op}({input})",
    "sin cos tan asin acos atan sinh cosh tanh sigmoid erf erfinv": "mx.{op}({input})",
    "add remainder atan2 maximum minimum matmul": "mx.{op}({input}, {other})",
    "neg": "mx.negative({input})",
    "sub": "mx.subtract({input}, {other})",
    "mul": "mx.multiply({input}, {other})",
    "div": lambda input, other, rounding_mode: {
        None: f"mx.divide({input}, {other})",
        "floor": f"mx.floor_divide({input}, {other})",
    }.get(rounding_mode),
    "pow": "mx.power({input}, {exponent})",
    "round": "mx.round({input}, {decimals})",
    "clamp": "mx.clip({input}, {min}, {max})",
    "where": "mx.where({condition}, {input}, {other})",
    "eq": "mx.equal({input}, {other})",
    "ne": "mx.not_equal({input}, {other})",
    "lt": "mx.less({input}, {other})",
    "le": "mx.less_equal({input}, {other})",
    "gt": "mx.greater({input}, {other})",
    "ge": "mx.greater_equal({input}, {other})",
    "positive square expm1 log2 log10 asinh acosh atanh": "mx.{op}({input})",
    "sgn": "mx.sign({input})",
    "deg2rad": "mx.radians({input})",
    "rad2deg": "mx.degrees({input})",
    "exp2": "mx.power(2.0, {input})",
    "rsub": "mx.subtract({other}, {input})",
    "floor_divide logaddexp": "mx.{op}({input}, {other})",
    "nan_to_num": lambda input, nan, posinf, neginf: (
        f"mx.nan_to_num({input}, {nan or 0.0}, {posinf}, {neginf})"
    ),
    "isnan isinf isfinite logical_not": "mx.{op}({input})",
    "bitwise_not": "mx.bitwise_invert({input})",
    "logical_and logical_or logical_xor": "mx.{op}({input}, {other})",
    "bitwise_and bitwise_or bitwise_xor": "mx.{op}({input}, {other})",
}

DIFFERENCES: list[Difference] = [*FLOORS_THE_QUOTIENT]
