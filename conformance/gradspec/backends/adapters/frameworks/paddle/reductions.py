"""Reductions, scans and ranks."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.paddle.common import keywords_of


def _norm(input: Operand, p: Any, dim: Any, keepdim: bool, dtype: Any) -> str:
    # With two dimensions and a number, `paddle.norm` would give a norm of the matrix.
    name = "norm" if isinstance(p, str) else "vector_norm"
    axis = list(dim) if isinstance(dim, tuple) else dim
    return f"paddle.linalg.{name}({input}, {p!r}, {axis}, {keepdim}{keywords_of(dtype=dtype)})"


OPERATORS: dict[str, Spelling] = {
    "sum mean prod": "paddle.{op}({input}, {dim}, keepdim={keepdim}, dtype={dtype})",
    "amax amin": "paddle.{op}({input}, {dim}, {keepdim})",
    "cumsum cumsum_": "{input}.{op}({dim}, {dtype})",
    "sum_to_size": lambda input, size: (
        f"paddle.reduce_as({input}, paddle.zeros({list(size)}, {input}.dtype))"
    ),
    "trace": "paddle.trace({input})",
    "norm": _norm,
    "dist": "paddle.dist({input}, {other}, {p})",
    "max min median": "paddle.compat.{op}({input}, {dim}, keepdim={keepdim})",
    "max.all min.all median.all": "paddle.compat.{op}({input})",
    "sort": "paddle.compat.sort({input}, {dim}, {descending}, {stable})",
    "topk": "paddle.topk({input}, {k}, {dim}, {largest}, {sorted})",
    "kthvalue": "paddle.kthvalue({input}, {k}, {dim}, {keepdim})",
    "mode": "paddle.mode({input}, {dim}, {keepdim})",
    "histc": "paddle.histogram({input}, {bins}, {min}, {max})",
}

DIFFERENCES: list[Difference] = [
    Difference("histc", "the counts of a histogram are integers", gives="{call}.long()"),
]
