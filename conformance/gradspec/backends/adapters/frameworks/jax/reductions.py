"""Reductions, scans and ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import correction_of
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


def _variance(
    op: str, input: Operand, dim: Any, unbiased: bool, keepdim: bool, correction: float | None
) -> str | None:
    if has_no_axis(input) and dim is not None:
        return None
    name, _, mean = op.partition("_")
    arguments = f"{input}, {dim}, keepdims={keepdim}"
    code = f"jnp.{name}({arguments}, correction={correction_of(unbiased, correction)})"
    return f"{code}, jnp.mean({arguments})" if mean else code


def _kthvalue(input: Operand, k: int, dim: int, keepdim: bool) -> str | None:
    if has_no_axis(input):
        return None
    calls = (f"jnp.{name}({input}, {k - 1}, {dim})" for name in ("partition", "argpartition"))
    return ", ".join(f"jax.lax.index_in_dim({each}, {k - 1}, {dim}, {keepdim})" for each in calls)


def _gradient(input: Operand, spacing: Any, dim: Any) -> str | None:
    if isinstance(spacing, Sequence):
        return None
    code = f"jnp.gradient({input}, {'' if spacing is None else f'{spacing}, '}axis={dim})"
    # For one dimension it gives no list.
    return f"[{code}]" if (input.ndim if dim is None else np.size(dim)) == 1 else code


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
    "msort": "jnp.sort({input}, 0)",
    "kthvalue": _kthvalue,
    "all any": "jnp.{op}({input}, {dim}, keepdims={keepdim})",
    "argmax argmin": lambda op, input, dim, keepdim: (
        None
        if has_no_axis(input) and dim is not None
        else f"jnp.{op}({input}, {dim}, keepdims={keepdim})"
    ),
    "aminmax": (
        "jnp.min({input}, {dim}, keepdims={keepdim}), jnp.max({input}, {dim}, keepdims={keepdim})"
    ),
    "nansum nanmean": "jnp.{op}({input}, {dim}, {dtype}, keepdims={keepdim})",
    "logsumexp": "jax.nn.logsumexp({input}, {dim}, keepdims={keepdim})",
    # Statistics.
    "var std var_mean std_mean": _variance,
    "cov": "jnp.cov({input}, ddof={correction}, fweights={fweights}, aweights={aweights})",
    "corrcoef": "jnp.corrcoef({input})",
    "quantile nanquantile": (
        "jnp.{op}({input}, {q}, {dim}, method={interpolation}, keepdims={keepdim})"
    ),
    "nanmedian.all": lambda input: (
        f"jnp.nanquantile({input}, 0.5, method='lower')" if input.values.size else None
    ),
    # Norms.
    "dist": "jnp.linalg.vector_norm({input} - {other}, ord={p})",
    "linalg.vector_norm": "jnp.linalg.vector_norm({x}, axis={dim}, keepdims={keepdim}, ord={ord})",
    "linalg.norm linalg.matrix_norm": "jnp.linalg.norm({input}, {ord}, {dim}, {keepdim})",
    # Scans and differences.
    "cumprod": "jnp.cumprod({input}, {dim}, {dtype})",
    "logcumsumexp": lambda input, dim: (
        None if has_no_axis(input) else f"jax.lax.cumlogsumexp({input}, {range(input.ndim)[dim]})"
    ),
    "diff": "jnp.diff({input}, {n}, {dim}, {prepend}, {append})",
    "trapezoid": "jnp.trapezoid({y}, {x}, {dx}, {dim})",
    "gradient": _gradient,
}

DIFFERENCES: list[Difference] = []
