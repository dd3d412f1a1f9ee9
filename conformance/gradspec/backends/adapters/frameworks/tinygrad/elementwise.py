"""Elementwise operators and comparisons."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.formulas import FLOORS_THE_QUOTIENT


def _binary(op: str, input: Operand | float, other: Operand | float) -> str:
    name = "mod" if op == "remainder" else op
    if isinstance(input, Operand):
        return f"{input}.{name}({other})"
    return f"{other}.{name}({input}, reverse=True)"


def _div(input: Operand | float, other: Operand | float, rounding_mode: str | None) -> str:
    if rounding_mode is None:
        return _binary("div", input, other)
    return f"{input}.div({other}, rounding_mode={rounding_mode!r})"


OPERATORS: dict[str, Spelling] = {
    "abs neg sign reciprocal sqrt rsqrt exp log erf floor ceil trunc round": "{input}.{op}()",
    "sin cos tan asin acos atan sinh cosh tanh": "{input}.{op}()",
    "add sub mul fmod remainder maximum minimum": _binary,
    "div": _div,
    "pow": lambda input, exponent: _binary("pow", input, exponent),
    "lerp": "{input}.lerp({end}, {weight})",
    "clamp": "{input}.clamp({min}, {max})",
    "where": "{condition}.where({input}, {other})",
    "eq": "{input} == {other}",
    "ne": "{input} != {other}",
    "lt": "{input} < {other}",
    "le": "{input} <= {other}",
    "gt": "{input} > {other}",
    "ge": "{input} >= {other}",
    "square exp2 log2 log10 asinh acosh atanh": "{input}.{op}()",
    "sgn": "{input}.sign()",
    "rsub": "{input}.sub({other}, reverse=True)",
    "floor_divide": "{input} // {other}",
    "copysign logaddexp": "{input}.{op}({other})",
    "isnan isinf isfinite logical_not bitwise_not": "{input}.{op}()",
    "bitwise_and bitwise_or bitwise_xor": "{input}.{op}({other})",
    "logical_and logical_or logical_xor": lambda op, input, other: (
        f"{input}.bool().{op.replace('logical', 'bitwise')}({other}.bool())"
    ),
}

DIFFERENCES: list[Difference] = [*FLOORS_THE_QUOTIENT]
