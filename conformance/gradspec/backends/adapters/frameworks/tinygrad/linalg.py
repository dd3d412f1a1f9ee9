"""Products and linear algebra."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.tinygrad.common import (
    if_small,
)


def _qr(A: Operand, mode: str) -> str | None:
    # It always gives the complete factors.
    is_complete = mode == "complete" or (mode == "reduced" and A.shape[-2] <= A.shape[-1])
    return if_small(A, 24, f"{A}.qr()") if is_complete else None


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
}

DIFFERENCES: list[Difference] = []
