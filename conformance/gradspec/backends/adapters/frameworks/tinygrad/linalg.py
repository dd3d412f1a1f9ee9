"""Products and linear algebra."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import spread
from gradspec.backends.adapters.frameworks.tinygrad.common import (
    if_small,
)


def _qr(A: Operand, mode: str) -> str | None:
    # It always gives the complete factors.
    is_complete = mode == "complete" or (mode == "reduced" and A.shape[-2] <= A.shape[-1])
    return if_small(A, 24, f"{A}.qr()") if is_complete else None


def _bilinear(input1: Operand, input2: Operand, weight: Operand, bias: Operand | None) -> str:
    code = f"Tensor.einsum('...i,oij,...j->...o', {input1}, {weight}, {input2})"
    return f"{code} + {bias}" if bias else code


OPERATORS: dict[str, Spelling] = {
    "matmul": "{input}.matmul({other})",
    "mm bmm": "{input}.matmul({mat2})",
    "mv": "{input}.matmul({vec})",
    "dot": "{input}.dot({tensor})",
    "outer": "Tensor.einsum('i,j->ij', {input}, {vec2})",
    "trace": lambda input: (
        f"Tensor.einsum('ii->', {input})" if len(set(input.shape)) == 1 else None
    ),
    # A weight of one dimension would multiply elementwise.
    "linear": lambda input, weight, bias: (
        f"{input}.linear({weight}.T, {bias})" if weight.ndim == 2 else None
    ),
    "scaled_dot_product_attention": (
        "{query}.scaled_dot_product_attention({key}, {value}, {attn_mask}, "
        "is_causal={is_causal}, enable_gqa={enable_gqa})"
    ),
    "linalg.qr": _qr,
    "linalg.svd": lambda A, full_matrices: if_small(A, 9, f"{A}.svd({full_matrices})"),
    "linalg.svdvals": lambda A: if_small(A, 9, f"{A}.svd(False)[1]"),
    "einsum": lambda equation, operands: f"Tensor.einsum({equation!r}, {spread(operands)})",
    "vdot": "{input}.dot({other})",
    "bilinear": _bilinear,
}

DIFFERENCES: list[Difference] = []
