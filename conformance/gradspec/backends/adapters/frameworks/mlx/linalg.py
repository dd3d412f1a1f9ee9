"""Products and linear algebra."""

from __future__ import annotations

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import is_determinant_positive, spread
from gradspec.backends.adapters.frameworks.mlx.common import loaded


def _solve(A: Operand, B: Operand) -> str | None:
    # Only PyTorch reads a matrix on the right as a batch of vectors.
    is_vectors = B.ndim > 1 and B.shape == A.shape[:-1]
    return None if is_vectors else f"mx.linalg.solve({A}, {B})"


def _addmm(input: Operand, a: Operand, b: Operand, alpha: complex, beta: complex) -> str | None:
    if isinstance(alpha, complex) or isinstance(beta, complex):
        return None
    return f"mx.addmm({input}, {a}, {b}, {alpha}, {beta})"


def _is_square(matrices: Operand) -> bool:
    return len(set(matrices.shape[-2:])) < 2


def _linear(input: Operand, weight: Operand, bias: Operand | None) -> str | None:
    if weight.ndim != 2 or not weight.shape[1]:
        return None
    made = f"Linear({weight.shape[1]}, {weight.shape[0]}, {bias is not None})"
    return f"{loaded(made, weight=weight, bias=bias)}({input})"


def _attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> str | None:
    # MLX's causal mask lines up the last query with the last key, and PyTorch's the first.
    if is_causal and (attn_mask is not None or query.shape[-2] != key.shape[-2]):
        return None
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    options = f"scale={scale}, mask={'causal' if is_causal else attn_mask!r}"
    return f"mx.fast.scaled_dot_product_attention({query}, {key}, {value}, {options})"


def _masks_every_key(attn_mask: Operand | None) -> bool:
    if attn_mask is None or attn_mask.dtype != "bool":
        return False
    return not np.atleast_1d(attn_mask.values).any(-1).all()


def _attending_evenly(
    call: str, query: Operand, key: Operand, value: Operand, attn_mask: Operand, enable_gqa: bool
) -> str:
    even = f"scaled_dot_product_attention({query} * 0, {key}, {value}, {enable_gqa=})"
    return f"torch.where({attn_mask}.sum(-1, True) > 0, {call}, torch.nn.functional.{even})"


def _bilinear(input1: Operand, input2: Operand, weight: Operand, bias: Operand | None) -> str:
    # Its weight has the second input's dimension first.
    layer = loaded(
        f"Bilinear(1, 1, 1, {bias is not None})", weight=f"{weight}.swapaxes(1, 2)", bias=bias
    )
    return f"{layer}({input1}, {input2})"


OPERATORS: dict[str, Spelling] = {
    "dot": "mx.inner({input}, {tensor})",
    "mv": "mx.matmul({input}, {vec})",
    "mm bmm": "mx.matmul({input}, {mat2})",
    "outer": "mx.outer({input}, {vec2})",
    "addmm": lambda input, mat1, mat2, alpha, beta: _addmm(input, mat1, mat2, alpha, beta),
    "addmv": lambda input, mat, vec, alpha, beta: _addmm(input, mat, vec, alpha, beta),
    "baddbmm": lambda input, batch1, batch2, alpha, beta: _addmm(
        input, batch1, batch2, alpha, beta
    ),
    "linalg.cross": "mx.linalg.cross({input}, {other}, {dim})",
    "inner": "mx.inner({input}, {other})",
    "vdot": "mx.vecdot({input}, {other})",
    "kron": "mx.kron({input}, {other})",
    "einsum": lambda equation, operands: f"mx.einsum({equation!r}, {spread(operands)})",
    "tensordot": lambda a, b, dims: (
        f"mx.tensordot({a}, {b}, {dims if isinstance(dims, int) else list(map(list, dims))})"
    ),
    "linalg.vecdot": "mx.vecdot({x}, {y}, {dim})",
    "bilinear": _bilinear,
    "linear": _linear,
    "scaled_dot_product_attention": _attention,
    "linalg.solve": _solve,
    "linalg.solve_triangular": "mx.linalg.solve_triangular({A}, {B}, upper={upper})",
    "linalg.inv": "mx.linalg.inv({A})",
    "linalg.cholesky": "mx.linalg.cholesky({A}, {upper})",
    "cholesky_inverse": "mx.linalg.cholesky_inv({L}, {upper})",
    "linalg.eigh": "mx.linalg.eigh({A}, {UPLO})",
    "linalg.eig": "mx.linalg.eig({A})",
    "linalg.lu_factor": "mx.linalg.lu_factor({A})",
    "linalg.qr": "mx.linalg.qr({A})",
    "linalg.svd": lambda A, full_matrices: (
        f"mx.linalg.svd({A})" if full_matrices or _is_square(A) else None
    ),
    "linalg.svdvals": "mx.linalg.svd({A}, compute_uv=False)",
    "linalg.eigvalsh": "mx.linalg.eigvalsh({A}, {UPLO})",
    "linalg.det linalg.slogdet": "mx.linalg.{op}({A})",
    "logdet": lambda input: (
        f"mx.linalg.slogdet({input})[1]" if is_determinant_positive(input) else None
    ),
    "linalg.pinv": "mx.linalg.pinv({input})",
}

DIFFERENCES: list[Difference] = [
    Difference(
        "linalg.eig",
        "there is no complex dtype wider than complex64",
        lambda A: A.dtype == "float64",
        gives="single = {A}.float(); torch.linalg.eig(single.double())",
    ),
    Difference(
        "scaled_dot_product_attention",
        "a query with every key masked attends to all keys alike",
        _masks_every_key,
        gives=_attending_evenly,
    ),
]
