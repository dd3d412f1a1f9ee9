"""Products and linear algebra."""

from __future__ import annotations

import math
from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import is_determinant_positive, spread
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


def _masks_every_key(attn_mask: Operand | None) -> bool:
    if attn_mask is None or not attn_mask.ndim or not attn_mask.values.size:
        return False
    values = attn_mask.values
    return bool((~values if attn_mask.dtype == "bool" else values == -math.inf).all(-1).any())


def _pinv(input: Operand, rcond: float | None, hermitian: bool, rtol: float | None) -> str:
    options = keywords_of(rcond=rcond if rtol is None else rtol, hermitian=hermitian or None)
    return f"paddle.linalg.pinv({input}{options})"


def _lu_solve(LU: Operand, pivots: Operand, B: Operand, adjoint: bool) -> str:
    transposed = "C" if LU.is_complex else "T"
    return f"paddle.linalg.lu_solve({B}, {LU}, {pivots}, {transposed if adjoint else 'N'!r})"


OPERATORS: dict[str, Spelling] = {
    "matmul": "paddle.matmul({input}, {other})",
    "mm bmm": "paddle.{op}({input}, {mat2})",
    "dot": "paddle.dot({input}, {tensor})",
    "mv": "paddle.mv({input}, {vec})",
    "outer": "paddle.outer({input}, {vec2})",
    "linalg.cross": "paddle.cross({input}, {other}, {dim})",
    "addmm addmm_": "{input}.{op}({mat1}, {mat2}, {beta}, {alpha})",
    "baddbmm baddbmm_": "{input}.{op}({batch1}, {batch2}, {beta}, {alpha})",
    "inner kron": "paddle.{op}({input}, {other})",
    "vdot": lambda input, other: f"paddle.dot({input}{'.conj()' * input.is_complex}, {other})",
    "einsum": lambda equation, operands: f"paddle.einsum({equation!r}, {spread(operands)})",
    "tensordot": "paddle.tensordot({a}, {b}, {dims})",
    "linalg.vecdot": "paddle.linalg.vecdot({x}, {y}, {dim})",
    "linalg.multi_dot": lambda tensors: f"paddle.linalg.multi_dot({list(tensors)})",
    "bilinear": lambda input1, input2, weight, bias: (
        f"F.bilinear({input1}, {input2}, {weight}, {bias and f'{bias}.unsqueeze(0)'})"
    ),
    "linear": "compat_F.linear({input}, {weight}, {bias})",
    "scaled_dot_product_attention": _attention,
    "linalg.inv": "paddle.linalg.inv({A})",
    "linalg.solve": "paddle.linalg.solve({A}, {B}, {left})",
    "linalg.solve_triangular": (
        "paddle.linalg.triangular_solve({A}, {B}, {upper}, unitriangular={unitriangular})"
    ),
    "cholesky_solve": "paddle.linalg.cholesky_solve({B}, {L}, {upper})",
    "cholesky_inverse": "paddle.linalg.cholesky_inverse({L}, {upper})",
    "linalg.lu_solve": _lu_solve,
    "linalg.lstsq": "paddle.linalg.lstsq({A}, {B}, {rcond}, {driver})",
    "linalg.cholesky": "paddle.linalg.cholesky({A}, {upper})",
    "linalg.lu_factor": "paddle.linalg.lu({A}, {pivot})",
    "linalg.householder_product": "paddle.linalg.householder_product({A}, {tau})",
    "ormqr": "paddle.linalg.ormqr({input}, {tau}, {other}, {left}, {transpose})",
    "linalg.qr": lambda A, mode: None if mode == "r" else f"paddle.linalg.qr({A}, {mode!r})",
    "linalg.eig": "paddle.linalg.eig({A})",
    "linalg.eigh": "paddle.linalg.eigh({A}, {UPLO})",
    "linalg.svd": "paddle.linalg.svd({A}, {full_matrices})",
    "linalg.det linalg.svdvals": "paddle.linalg.{op}({A})",
    "linalg.eigvalsh": "paddle.linalg.eigvalsh({A}, {UPLO})",
    "linalg.slogdet": "paddle.compat.slogdet({A})",
    "logdet": lambda input: (
        f"paddle.compat.slogdet({input})[1]" if is_determinant_positive(input) else None
    ),
    "linalg.lu_factor_ex": "paddle.linalg.lu({A}, {pivot}, get_infos=True)",
    "linalg.lu": "paddle.linalg.lu_unpack(*paddle.linalg.lu({A}, {pivot}))",
    "lu_unpack": "paddle.linalg.lu_unpack({LU_data}, {LU_pivots})",
    "linalg.pinv": _pinv,
    "linalg.cond": "paddle.linalg.cond({input}, {p})",
    "linalg.matrix_power": "paddle.linalg.matrix_power({input}, {n})",
    "matrix_exp": "paddle.linalg.matrix_exp({input})",
    "linalg.vander": "paddle.vander({x}, {N}, increasing=True)",
}

DIFFERENCES: list[Difference] = [
    Difference(
        "scaled_dot_product_attention",
        "a query with every key masked has no softmax",
        _masks_every_key,
        undefined=True,
    ),
    Difference(
        "cholesky_inverse",
        "the result is a function of both triangles of the factor",
        gives="torch.linalg.inv({L}.mH @ {L} if {upper} else {L} @ {L}.mH)",
    ),
]
