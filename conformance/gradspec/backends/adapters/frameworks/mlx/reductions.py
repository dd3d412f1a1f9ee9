"""Reductions, scans and ranks."""

from __future__ import annotations

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes, correction_of
from gradspec.backends.adapters.frameworks.mlx.common import along


def _reduction(op: str, input: Operand, dim: Sizes | None, keepdim: bool) -> str:
    axis = None if dim in ((), []) else dim
    return f"mx.{op.removeprefix('a')}({input}, {axis}, {keepdim})"


def _norm(input: Operand, p: float | str, dim: Sizes | None, keepdim: bool) -> str | None:
    if p == "nuc":
        return f"mx.linalg.norm({input}, 'nuc', {dim}, {keepdim})"
    if p == "fro" or (p == 2 and not isinstance(dim, int)):
        return f"mx.linalg.norm({input}, None, {dim}, {keepdim})"
    # Over two dimensions, an order names a matrix norm.
    is_vector = isinstance(dim, int) or (dim is None and input.ndim == 1)
    return f"mx.linalg.norm({input}, {p}, {dim}, {keepdim})" if is_vector else None


def _with_indices(values: str, indices: str) -> str:
    """MLX asks for `stop_gradient` on indices that come from what is differentiated."""
    return f"{values}, mx.stop_gradient({indices})"


def _kthvalue(input: Operand, k: int, dim: int, keepdim: bool) -> str | None:
    if not input.ndim:
        return None
    kth = along(input, dim, slice(k - 1, k) if keepdim else k - 1)
    call = f"partition({input}, {k - 1}, {dim})[{kth}]"
    return _with_indices(f"mx.{call}", f"mx.arg{call}")


def _topk(input: Operand, k: int, dim: int, sorted: bool) -> str | None:
    # Asked for all elements, `topk` leaves them in another order than `argpartition`.
    if sorted or not input.ndim or k in (0, input.shape[dim]):
        return None
    if not np.isfinite(input.values).all():  # The case would depend on the undefined order.
        return None
    last = along(input, dim, slice(-k, None))
    indices = f"mx.argpartition({input}, {-k}, {dim})[{last}]"
    return _with_indices(f"mx.topk({input}, {k}, {dim})", indices)


def _variance(
    op: str,
    input: Operand,
    dim: Sizes | None,
    unbiased: bool,
    keepdim: bool,
    correction: float | None,
) -> str | None:
    ddof = correction_of(unbiased, correction)
    if not isinstance(ddof, int):
        return None
    name, _, mean = op.partition("_")
    code = f"mx.{name}({input}, {dim}, {keepdim}, {ddof})"
    return f"{code}, mx.mean({input}, {dim}, {keepdim})" if mean else code


def _vector_norm(x: Operand, ord: float, dim: Sizes | None, keepdim: bool) -> str | None:
    if dim is None and not keepdim:
        return f"mx.linalg.norm({x}.flatten(), {ord})"
    return _norm(x, ord, dim, keepdim)


OPERATORS: dict[str, Spelling] = {
    "sum mean prod amax amin logsumexp": _reduction,
    "max.all min.all": "mx.{op}({input})",
    "max min": _with_indices(
        "mx.{op}({input}, {dim}, {keepdim})", "mx.arg{op}({input}, {dim}, {keepdim})"
    ),
    # Of an even count, MLX gives the mean of the middle two.
    "median.all": lambda input: f"mx.median({input})" if input.values.size % 2 else None,
    "cumsum": "mx.cumsum({input}, {dim}, dtype={dtype})",
    "trace": "mx.trace({input})",
    "norm": _norm,
    "sort": lambda input, dim, stable: _with_indices(
        f"mx.sort({input}, {dim})", f"mx.argsort({input}, {dim})"
    ),
    "kthvalue": _kthvalue,
    "topk": _topk,
    "msort": "mx.sort({input}, 0)",
    "all any": "mx.{op}({input}, {dim}, {keepdim})",
    "argmax argmin": "mx.stop_gradient(mx.{op}({input}, {dim}, {keepdim}))",
    "aminmax": "mx.minmax({input}, {dim}, {keepdim})",
    "var std var_mean std_mean": _variance,
    "dist": "mx.linalg.norm(({input} - {other}).flatten(), {p})",
    "linalg.vector_norm": _vector_norm,
    "linalg.norm linalg.matrix_norm": "mx.linalg.norm({input}, {ord}, {dim}, {keepdim})",
    "cumprod": "mx.cumprod({input}, {dim}, dtype={dtype})",
    "logcumsumexp": "mx.logcumsumexp({input}, {dim})",
    "diff": "mx.diff({input}, {n}, {dim})",
}

DIFFERENCES: list[Difference] = []
