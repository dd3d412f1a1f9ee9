"""Products and linear algebra."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.paddle.common import keywords_of


def _attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Any,
    is_causal: bool,
    scale: Any,
    enable_gqa: bool,
) -> str | None:
    if query.ndim < 3:
        return None  # It needs a dimension for the heads.
    options = keywords_of(
        attn_mask=attn_mask, is_causal=is_causal or None, scale=scale, enable_gqa=enable_gqa or None
    )
    return f"compat_F.scaled_dot_product_attention({query}, {key}, {value}{options})"


OPERATORS: dict[str, Spelling] = {
    "matmul": "paddle.matmul({input}, {other})",
    "mm bmm": "paddle.{op}({input}, {mat2})",
    "dot": "paddle.dot({input}, {tensor})",
    "mv": "paddle.mv({input}, {vec})",
    "outer": "paddle.outer({input}, {vec2})",
    "linalg.cross": "paddle.cross({input}, {other}, {dim})",
    "addmm addmm_": "{input}.{op}({mat1}, {mat2}, {beta}, {alpha})",
    "baddbmm baddbmm_": "{input}.{op}({batch1}, {batch2}, {beta}, {alpha})",
    "linear": "compat_F.linear({input}, {weight}, {bias})",
    "scaled_dot_product_attention": _attention,
    "linalg.inv": "paddle.linalg.inv({A})",
    "linalg.solve": "paddle.linalg.solve({A}, {B}, {left})",
    "linalg.solve_triangular": (
        "paddle.linalg.triangular_solve({A}, {B}, {upper}, unitriangular={unitriangular})"
    ),
    "cholesky_solve": "paddle.linalg.cholesky_solve({B}, {L}, {upper})",
    "cholesky_inverse": "paddle.linalg.cholesky_inverse({L}, {upper})",
    "linalg.lu_solve": lambda LU, pivots, B, adjoint: (
        f"paddle.linalg.lu_solve({B}, {LU}, {pivots}, {'T' if adjoint else 'N'!r})"
    ),
    "linalg.lstsq": "paddle.linalg.lstsq({A}, {B}, {rcond}, {driver})",
    "linalg.cholesky": "paddle.linalg.cholesky({A}, {upper})",
    "linalg.lu_factor": "paddle.linalg.lu({A}, {pivot})",
    "linalg.householder_product": "paddle.linalg.householder_product({A}, {tau})",
    "ormqr": "paddle.linalg.ormqr({input}, {tau}, {other}, {left}, {transpose})",
    "linalg.qr": lambda A, mode: None if mode == "r" else f"paddle.linalg.qr({A}, {mode!r})",
    "linalg.eig": "paddle.linalg.eig({A})",
    "linalg.eigh": "paddle.linalg.eigh({A}, {UPLO})",
    "linalg.svd": "paddle.linalg.svd({A}, {full_matrices})",
}

DIFFERENCES: list[Difference] = [
    Difference(
        "cholesky_inverse",
        "the result is a function of both triangles of the factor",
        gives="torch.linalg.inv({L}.mT @ {L} if {upper} else {L} @ {L}.mT)",
    ),
]
