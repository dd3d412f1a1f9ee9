"""Reductions, scans and ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.jax.common import has_no_axis


def _norm(input: Operand, p: Any, dim: Any, keepdim: bool) -> str:
    if p == "nuc":
        return f"jnp.linalg.norm({input}, 'nuc', {dim}, {keepdim})"
    order = 2 if p == "fro" else p
    return f"jnp.linalg.vector_norm({input}, axis={dim}, keepdims={keepdim}, ord={order})"


def _sort(input: Operand, dim: int, descending: bool, stable: bool) -> str:
    arguments = f"{input}, {dim}, stable={stable}, descending={descending}"
    return f"jnp.sort({arguments}), jnp.argsort({arguments})"


def _median(input: Operand) -> str | None:
    # `jnp.median` takes the mean of the two middle elements.
    return f"jnp.quantile({input}, 0.5, method='lower')" if input.values.size else None


def _histc(input: Operand, bins: int, min: float, max: float) -> str | None:
    if min == max and np.unique(input.values).size < 2:  # Each widens an empty range its own way.
        return None
    return f"jnp.histogram({input}, {bins}, {None if min == max else (min, max)})[0]"


OPERATORS: dict[str, Spelling] = {
    "sum prod": "jnp.{op}({input}, {dim}, {dtype}, keepdims={keepdim})",
    "mean": lambda input, dim, keepdim, dtype: (
        None
        if has_no_axis(input) and dim is not None
        else f"jnp.mean({input}, {dim}, {dtype}, keepdims={keepdim})"
    ),
    "amax amin": "jnp.{op}({input}, {dim}, keepdims={keepdim})",
    "max.all min.all trace": "jnp.{op}({input})",
    "max min": (
        "jnp.{op}({input}, {dim}, keepdims={keepdim}), "
        "jnp.arg{op}({input}, {dim}, keepdims={keepdim})"
    ),
    "median.all": _median,
    "cumsum": "jnp.cumsum({input}, {dim}, {dtype})",
    "norm": _norm,
    "histc": _histc,
    "sort": _sort,
    # It always sorts, which is one of the orders that `sorted=False` allows.
    "topk": lambda input, k, dim, sorted: f"jax.lax.top_k({input}, {k}, axis={dim})",
}

DIFFERENCES: list[Difference] = []
