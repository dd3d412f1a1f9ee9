"""Products and linear algebra."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import (
    is_determinant_positive,
    is_hermitian,
    spread,
)


def _attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,  # JAX groups the heads whenever their numbers differ.
) -> str | None:
    if not query.ndim == key.ndim == value.ndim > 2:  # It has heads, and does not broadcast.
        return None
    # The heads come after the positions.
    operands = ", ".join(f"{each}.swapaxes(-2, -3)" for each in (query, key, value))
    if attn_mask is not None:
        operands += f", {'mask' if attn_mask.dtype == 'bool' else 'bias'}={attn_mask}"
    options = f"scale={scale}, is_causal={is_causal}"
    return f"jax.nn.dot_product_attention({operands}, {options}).swapaxes(-2, -3)"


def _may_be_vectors(A: Operand, B: Operand) -> bool:
    """`jax.scipy.linalg` still reads such a matrix as a batch of vectors, and warns of it."""
    return B.ndim == A.ndim - 1 > 1 and A.shape[-1] == B.shape[-1]


def _solve(A: Operand, B: Operand) -> str | None:
    # PyTorch reads this as a batch of vectors, and JAX as one matrix.
    return None if B.ndim > 1 and B.shape == A.shape[:-1] else f"jnp.linalg.solve({A}, {B})"


def _solve_triangular(
    A: Operand, B: Operand, upper: bool, left: bool, unitriangular: bool
) -> str | None:
    options = f"lower={not upper}, unit_diagonal={unitriangular}"
    if not left:
        source = f"jax.lax.linalg.triangular_solve({A}, {B}, {options})"
        return source if A.ndim == B.ndim else None
    source = f"jax.scipy.linalg.solve_triangular({A}, {B}, {options})"
    return None if _may_be_vectors(A, B) else source


def _lstsq(A: Operand, B: Operand, rcond: float | None, driver: str | None) -> str | None:
    if driver in ("gels", "gelsy"):  # JAX has only the method that takes singular values.
        return None
    return f"jnp.linalg.lstsq({A}, {B}, {rcond}, numpy_resid=True)"


def _eigvalsh(A: Operand, UPLO: str) -> str:
    return f"jnp.linalg.eigvalsh({A}, {UPLO!r}, symmetrize_input={is_hermitian(A)})"


def _pinv(input: Operand, rcond: float | None, hermitian: bool, rtol: float | None) -> str:
    return f"jnp.linalg.pinv({input}, {rcond if rtol is None else rtol}, {hermitian})"


OPERATORS: dict[str, Spelling] = {
    "matmul": "jnp.matmul({input}, {other})",
    "mm": "jnp.dot({input}, {mat2})",
    "bmm": "jax.lax.batch_matmul({input}, {mat2})",
    "mv": "jnp.matvec({input}, {vec})",
    "dot": "jnp.dot({input}, {tensor})",
    "outer": "jnp.outer({input}, {vec2})",
    "inner vdot kron": "jnp.{op}({input}, {other})",
    "einsum": lambda equation, operands: f"jnp.einsum({equation!r}, {spread(operands)})",
    "tensordot": "jnp.tensordot({a}, {b}, {dims})",
    "linalg.vecdot": "jnp.linalg.vecdot({x}, {y}, axis={dim})",
    "linalg.multi_dot": "jnp.linalg.multi_dot({tensors})",
    "bilinear": lambda input1, input2, weight, bias: (
        f"jnp.einsum('...i,oij,...j->...o', {input1}, {weight}, {input2})"
        + (f" + {bias}" if bias else "")
    ),
    "linear": lambda input, weight, bias: (
        f"jnp.inner({input}, {weight})" + (f" + {bias}" if bias else "")
    ),
    "linalg.cross": "jnp.linalg.cross({input}, {other}, axis={dim})",
    "scaled_dot_product_attention": _attention,
    # By default JAX reads the mean of both triangles, where PyTorch reads one.
    "linalg.cholesky": lambda A, upper: (
        f"jnp.linalg.cholesky({A}, upper={upper})"
        if is_hermitian(A)
        else None
        if upper
        else f"jnp.linalg.cholesky({A}, symmetrize_input=False)"
    ),
    "linalg.eigh": lambda A, UPLO: (
        f"jnp.linalg.eigh({A}, {UPLO!r}, symmetrize_input={is_hermitian(A)})"
    ),
    "linalg.eig": "jnp.linalg.eig({A})",
    "linalg.inv": "jnp.linalg.inv({A})",
    "linalg.svd": "jnp.linalg.svd({A}, {full_matrices})",
    "linalg.qr": lambda A, mode: None if mode == "r" else f"jnp.linalg.qr({A}, {mode!r})",
    "linalg.householder_product": "jax.lax.linalg.householder_product({A}, {tau})",
    "ormqr": ("jax.lax.linalg.ormqr({input}, {tau}, {other}, left={left}, transpose={transpose})"),
    "linalg.solve": _solve,
    "linalg.solve_triangular": _solve_triangular,
    "linalg.lstsq": _lstsq,
    "cholesky_solve": lambda B, L, upper: (
        None if _may_be_vectors(L, B) else f"jax.scipy.linalg.cho_solve(({L}, {not upper}), {B})"
    ),
    # JAX counts pivots from 0.
    "linalg.lu_factor": "lu_factor({A})",
    "linalg.lu_solve": lambda LU, pivots, B, adjoint: (
        None
        if _may_be_vectors(LU, B)
        else f"jax.scipy.linalg.lu_solve(({LU}, {pivots} - 1), {B}, {2 * adjoint})"
    ),
    "linalg.lu": "jax.scipy.linalg.lu({A})",
    "linalg.eigvalsh": _eigvalsh,
    "linalg.det linalg.slogdet linalg.svdvals": "jnp.linalg.{op}({A})",
    "logdet": lambda input: (
        f"jnp.linalg.slogdet({input})[1]" if is_determinant_positive(input) else None
    ),
    "linalg.pinv": _pinv,
    "linalg.cond": "jnp.linalg.cond({input}, {p})",
    "linalg.matrix_power": "jnp.linalg.matrix_power({input}, {n})",
    "matrix_exp": "jax.scipy.linalg.expm({input})",
    "linalg.tensorinv": "jnp.linalg.tensorinv({input}, {ind})",
    "linalg.tensorsolve": "jnp.linalg.tensorsolve({input}, {other}, {dims})",
    "linalg.vander": "jnp.vander({x}, {N}, increasing=True)",
}

DIFFERENCES: list[Difference] = []
