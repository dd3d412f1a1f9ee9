"""Reductions, scans and ranks."""

from __future__ import annotations

from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import correction_of
from gradspec.backends.adapters.frameworks.tinygrad.common import (
    if_small,
)

OPERATORS: dict[str, Spelling] = {
    "sum prod": "{input}.{op}({dim}, {keepdim}, {dtype})",
    "mean": "{input}.mean({dim}, {keepdim})",
    "cumsum": "{input}.cumsum({dim})",
    "amax amin": lambda op, input, dim, keepdim: f"{input}.{op[1:]}({dim}, {keepdim})",
    "max.all min.all": "{input}.{op}()",
    "max min": "({input}.{op}({dim}, {keepdim}), {input}.arg{op}({dim}, {keepdim}))",
    # It is always stable.
    "sort": lambda input, dim, descending, stable: if_small(
        input, 64, f"{input}.sort({dim}, {descending})"
    ),
    "topk": lambda input, k, dim, largest, sorted: if_small(
        input, 64, f"{input}.topk({k}, {dim}, {largest}, {sorted})"
    ),
    "msort": lambda input: if_small(input, 64, f"{input}.sort(0)[0]"),
    "all any argmax argmin logsumexp": "{input}.{op}({dim}, {keepdim})",
    "aminmax": "({input}.min({dim}, {keepdim}), {input}.max({dim}, {keepdim}))",
    "var std var_mean std_mean": lambda op, input, dim, unbiased, keepdim, correction: (
        f"{input}.{op}({dim}, {keepdim}, {correction_of(unbiased, correction)})"
    ),
    "cumprod cummax cummin logcumsumexp": lambda op, input, dim: if_small(
        input, 64, f"{input}.{op}({dim})"
    ),
}

DIFFERENCES: list[Difference] = []
