"""Reductions, scans and ranks."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import correction_of
from gradspec.backends.adapters.frameworks.paddle.common import keywords_of


def _norm(input: Operand, p: Any, dim: Any, keepdim: bool, dtype: Any) -> str:
    # With two dimensions and a number, `paddle.norm` would give a norm of the matrix.
    name = "norm" if isinstance(p, str) else "vector_norm"
    axis = _axis(dim)
    return f"paddle.linalg.{name}({input}, {p!r}, {axis}, {keepdim}{keywords_of(dtype=dtype)})"


def _variance(
    op: str, input: Operand, dim: Any, unbiased: bool, keepdim: bool, correction: float | None
) -> str | None:
    name, _, mean = op.partition("_")
    arguments, lost = f"{input}, {dim}, keepdim={keepdim}", correction_of(unbiased, correction)
    if name == "std" and lost not in (0, 1):
        return None
    option = f"correction={lost}" if name == "var" else f"unbiased={bool(lost)}"
    code = f"paddle.{name}({arguments}, {option})"
    return f"{code}, paddle.mean({arguments})" if mean else code


def _axis(dim: Any) -> Any:
    return list(dim) if isinstance(dim, tuple) else dim


def _linalg_norm(input: Operand, ord: Any, dim: Any, keepdim: bool) -> str:
    if dim is None and ord is not None and input.ndim == 2:  # Or it would flatten the matrix.
        dim = (0, 1)
    return f"paddle.linalg.norm({input}, {ord!r}, {_axis(dim)}, {keepdim})"


def _trapezoid(op: str, y: Operand, x: Operand | None, dx: float, dim: int) -> str:
    return f"paddle.{op}({y}, {x}, {None if x else float(dx)}, {dim})"


OPERATORS: dict[str, Spelling] = {
    "sum mean prod": "paddle.{op}({input}, {dim}, keepdim={keepdim}, dtype={dtype})",
    "amax amin": "paddle.{op}({input}, {dim}, {keepdim})",
    "cumsum cumsum_": "{input}.{op}({dim}, {dtype})",
    "cumprod cumprod_": "{input}.{op}({dim}, dtype={dtype})",
    "sum_to_size": lambda input, size: (
        f"paddle.reduce_as({input}, paddle.zeros({list(size)}, {input}.dtype))"
    ),
    "trace": "paddle.trace({input})",
    "norm": _norm,
    "dist": "paddle.dist({input}, {other}, {p})",
    "max min median nanmedian": "paddle.compat.{op}({input}, {dim}, keepdim={keepdim})",
    "max.all min.all median.all nanmedian.all": "paddle.compat.{op}({input})",
    "sort": "paddle.compat.sort({input}, {dim}, {descending}, {stable})",
    "topk": "paddle.topk({input}, {k}, {dim}, {largest}, {sorted})",
    "kthvalue": "paddle.kthvalue({input}, {k}, {dim}, {keepdim})",
    "mode": "paddle.mode({input}, {dim}, {keepdim})",
    "histc": "paddle.histogram({input}, {bins}, {min}, {max})",
    "msort": "paddle.msort({input})",
    "all any argmax argmin logsumexp nanmean": "paddle.{op}({input}, {dim}, {keepdim})",
    "nansum": "paddle.nansum({input}, {dim}, {dtype}, {keepdim})",
    "aminmax": "paddle.amin({input}, {dim}, {keepdim}), paddle.amax({input}, {dim}, {keepdim})",
    # Statistics.
    "var std var_mean std_mean": _variance,
    "cov": lambda input, correction, fweights, aweights: (
        f"paddle.linalg.cov({input}, True, {bool(correction)}, {fweights}, {aweights})"
        if correction in (0, 1)
        else None
    ),
    "corrcoef": "paddle.linalg.corrcoef({input})",
    "quantile nanquantile": "paddle.{op}({input}, {q}, {dim}, {keepdim}, {interpolation})",
    # Norms and distances.
    "linalg.vector_norm": lambda x, ord, dim, keepdim, dtype: _norm(x, ord, dim, keepdim, dtype),
    "linalg.matrix_norm": lambda input, ord, dim, keepdim: (
        f"paddle.linalg.matrix_norm({input}, {ord!r}, {list(dim)}, {keepdim})"
    ),
    "linalg.norm": _linalg_norm,
    "pairwise_distance": "F.pairwise_distance({x1}, {x2}, {p}, {eps}, {keepdim})",
    "cosine_similarity": "F.cosine_similarity({x1}, {x2}, {dim}, {eps})",
    "cdist": "paddle.cdist({x1}, {x2}, {p}, {compute_mode})",
    "pdist": "paddle.pdist({input}, {p})",
    # Scans and differences.
    "cummax cummin logcumsumexp": "paddle.{op}({input}, {dim})",
    "diff": "paddle.diff({input}, {n}, {dim}, {prepend}, {append})",
    "trapezoid cumulative_trapezoid": _trapezoid,
}

DIFFERENCES: list[Difference] = [
    Difference("histc", "the counts of a histogram are integers", gives="{call}.long()"),
]
