"""JAX, op by op and without `jit`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand, Subscript
from gradspec.backends.adapters.declaration import Difference, Framework
from gradspec.backends.adapters.frameworks.formulas import (
    MASKED_FILL_PROMOTES,
    dropping_writes,
    integer_indices,
    picked,
    places_in,
    plain,
    spare_slot,
)
from refgrad.geometry import Shape

Sizes = int | Sequence[int]
# On the CPU both say "cpu".
_HARDWARE = (
    "', '.join(dict.fromkeys(line for each in jnp.zeros(()).devices()"
    " for line in [each.device_kind, *each.client.platform_version.splitlines()]))"
)


def _device(device: str) -> str:
    platform, _, index = device.partition(":")
    lines = ["import jax", f"jax.config.update('jax_platforms', {platform!r})"]
    if platform != "cpu":  # Each worker would claim three quarters of the memory.
        lines[:0] = ["import os", "os.environ.setdefault('XLA_PYTHON_CLIENT_PREALLOCATE', 'false')"]
    if index:
        lines.append(f"jax.config.update('jax_default_device', jax.devices()[{int(index)}])")
    return "\n".join(lines)


def _div(input: Any, other: Any, rounding_mode: str | None) -> str | None:
    if rounding_mode == "trunc":  # Only the quotient of integers is rounded that way.
        are_integers = all(getattr(each, "dtype", "").startswith("int") for each in (input, other))
        return f"jax.lax.div({input}, {other})" if are_integers else None
    return f"jnp.{'floor_divide' if rounding_mode else 'divide'}({input}, {other})"


def _is_integer_to_negative(input: Any, exponent: Any) -> bool:
    base, power = (np.asarray(getattr(each, "values", each)) for each in (input, exponent))
    return base.dtype.kind in "bi" and power.dtype.kind == "i" and bool((power < 0).any())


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


def _expand(input: Operand, size: Shape) -> str:
    kept = (-1,) * (len(size) - input.ndim) + input.shape
    shape = tuple(old if new == -1 else new for old, new in zip(kept, size, strict=True))
    return f"jnp.broadcast_to({input}, {shape})"


def _flatten(input: Operand, start_dim: int, end_dim: int) -> str:
    if (start_dim, end_dim) == (0, -1):
        return f"jnp.ravel({input})"
    dims = range(max(input.ndim, 1))
    return f"jax.lax.collapse({input}, {dims[start_dim]}, {dims[end_dim] + 1})"


def _unflatten(input: Operand, dim: int, sizes: Shape) -> str:
    dim = range(input.ndim)[dim]
    return f"jnp.reshape({input}, {(*input.shape[:dim], *sizes, *input.shape[dim + 1 :])})"


def _split(input: Operand, split_size: Sizes, dim: int) -> str:
    if not isinstance(split_size, int):
        return f"jax.lax.split({input}, {split_size}, {dim})"
    return f"jnp.split({input}, {list(range(split_size, input.shape[dim], split_size))}, {dim})"


def _chunk(input: Operand, chunks: int, dim: int) -> str:
    # `jnp.array_split` shares out a rest among all the parts.
    if input.shape[dim] % chunks:
        return _split(input, -(-input.shape[dim] // chunks), dim)
    return f"jnp.split({input}, {chunks}, {dim})"


def _at(input: Operand, dim: int, index: object) -> str:
    return f"{input}.at[{Subscript((*[slice(None)] * range(input.ndim)[dim], index))}]"


def _has_no_axis(input: Operand) -> bool:
    """PyTorch indexes a 0-d tensor as if it had one dimension. JAX does not."""
    return input.ndim == 0


def _lines_up(input: Operand, dim: int, index: Operand) -> bool:
    """In the other dimensions JAX broadcasts an index, where PyTorch leaves out the rest."""
    others = set(range(min(input.ndim, index.ndim))) - {dim % max(input.ndim, 1)}
    return all(input.shape[each] == index.shape[each] for each in others)


def _scatter(input: Operand, dim: int, index: Operand, src: Any, value: Any) -> str | None:
    is_src_cropped = getattr(src, "shape", index.shape) != index.shape
    if _has_no_axis(input) or is_src_cropped or not _lines_up(input, dim, index):
        return None
    values = value if src is None else src
    return f"jnp.put_along_axis({input}, {index}, {values}, {dim}, inplace=False)"


def _scatter_add(input: Operand, dim: int, index: Operand, src: Operand) -> str | None:
    if _has_no_axis(input) or src.shape != index.shape:
        return None
    places = [f"jnp.indices({index.shape})[{each}]" for each in range(input.ndim)]
    places[dim] = str(index)
    return f"{input}.at[{', '.join(places)}].add({src})"


def _diagonal_scatter(
    input: Operand, src: Operand, offset: int, dim1: int, dim2: int
) -> str | None:
    if (input.ndim, offset) != (2, 0) or {dim1, dim2} not in ({0, 1}, {0, -1}, {-2, 1}, {-2, -1}):
        return None
    return f"jnp.fill_diagonal({input}, {src}, inplace=False)"


def _is_beyond(index: object, size: int) -> bool:
    values = np.asarray(index.values if isinstance(index, Operand) else index)
    return bool(((values < -size) | (values >= size)).any())


def _is_subscript_beyond(input: Operand, index: Sequence[Any]) -> bool:
    try:
        input.values[plain(index)]
    except IndexError as error:
        return "out of bounds" in str(error)
    return False


def _is_beyond_dim(input: Operand, dim: int, index: object) -> bool:
    return -input.ndim <= dim < input.ndim and _is_beyond(index, input.shape[dim])


def _has_indices_apart(index: Subscript) -> bool:
    """Whether a number stands apart from an array. PyTorch applies the number first."""
    places = [at for at, each in enumerate(index) if isinstance(each, int | list | Operand)]
    return any(isinstance(each, int) for each in index) and places[-1] - places[0] >= len(places)


def _as_in_numpy(input: Operand, index: Sequence[Any]) -> str:
    """With each index clamped to its dimension."""
    parts = list(plain(index))
    for position, dim in integer_indices(input, index):
        parts[position] = np.clip(parts[position], -input.shape[dim], input.shape[dim] - 1)
    return picked(input, places_in(input)[tuple(parts)])


def _reading_filler(call: str, input: Operand, dim: int, index: Operand) -> str:
    """NaN, the least integer, or true."""
    filler = {"b": True, "i": -(2 ** (8 * input.values.itemsize - 1))}
    return spare_slot(input, dim, index, filler.get(input.values.dtype.kind, "nan")) + call


def _dropping_puts(call: str, input: Operand, indices: Sequence[Operand]) -> str:
    slots = (spare_slot(input, dim, indices[at]) for at, dim in integer_indices(input, indices))
    return f"{''.join(slots)}{call}[{Subscript(map(slice, input.shape))}]"


def _moved_back_in(input: Operand, dim: int, start: int, length: int) -> str:
    first = 0 if start < 0 else input.shape[dim] - length
    return f"{input}.narrow({dim}, {first}, {length})"


def _each(sizes: Sizes, rank: int) -> Shape:
    return (sizes,) * rank if isinstance(sizes, int) else tuple(sizes)


def _convolution(
    op: str,
    input: Operand,
    weight: Operand,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> str:
    rank = int(op[-2])
    sides = (
        padding.upper()
        if isinstance(padding, str)
        else [(each, each) for each in _each(padding, rank)]
    )
    return (
        f"jax.lax.conv_general_dilated({input}, {weight}, {_each(stride, rank)}, {sides!r}, "
        f"rhs_dilation={_each(dilation, rank)}, feature_group_count={groups})"
    )


def _transposed_convolution(
    op: str,
    input: Operand,
    weight: Operand,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
) -> str | None:
    rank = int(op[-2])
    if input.ndim != rank + 2:  # It needs a batch.
        return None
    pads = zip(_each(padding, rank), _each(output_padding, rank), strict=True)
    layouts = tuple(each + "DHW"[-rank:] for each in ("NC", "OI", "NC"))
    return (
        f"jax.lax.conv_transpose({input}, {weight}, {_each(stride, rank)}, "
        f"{[(pad, pad - extra) for pad, extra in pads]}, {_each(dilation, rank)}, {layouts}, "
        "transpose_kernel=True, use_consistent_padding=True)"
    )


def _max_pool(
    op: str,
    input: Operand,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
) -> str:
    rank = int(op[-2])
    planes = input.ndim - rank
    window, steps, gaps = (
        (1,) * planes + _each(each, rank) for each in (kernel_size, stride or kernel_size, dilation)
    )
    sides = [(each, each) for each in (0,) * planes + _each(padding, rank)]
    return (
        f"jax.lax.reduce_window({input}, -inf, jax.lax.max, {window}, {steps}, {sides}, "
        f"window_dilation={gaps})"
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


def _layer_norm(input: Operand, normalized_shape: Shape, eps: float) -> str:
    axes = tuple(range(-len(normalized_shape), 0))
    # The default algorithm is documented as the less accurate one.
    return f"jax.nn.standardize({input}, {axes}, epsilon={eps}, algorithm='stable')"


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


_OUT_OF_RANGE = "an index that is out of range"

ADAPTER = Framework(
    device=_device,
    setup="""\
import jax.numpy as jnp
jax.config.update('jax_enable_x64', True)
jax.config.update('jax_default_matmul_precision', 'highest')  # A GPU would use TF32.
def lu_factor(a):
    factors, pivots = jax.scipy.linalg.lu_factor(a)
    return factors, pivots + 1
""",
    version="jax.__version__",
    hardware=_HARDWARE,
    dtypes={
        name: f"jnp.{name}"
        for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "bool")
    },
    tensor="jnp.array({array}, {dtype})",
    to_numpy="np.asarray({tensor})",
    vjp="jax.vjp({function}, {inputs})[1]({cotangents})",
    jvp="jax.jvp({function}, [{inputs}], {tangents})[1]",
    vmap="jax.vmap({function}, tuple({dims}))",
    checkpoint="jax.checkpoint({function})",
    order=2,
    lacks="^NotImplementedError|can't apply forward-mode autodiff"
    # Under a transform, no shape may depend on values.
    "|^NonConcreteBooleanIndexError|^TracerBoolConversionError|^ConcretizationTypeError",
    symbols="+ - * / % ** @ == != < <= > >=",
    refuses="^(TypeError|ValueError)",
    operators={
        # Elementwise.
        "abs acos asin atan ceil cos cosh exp floor log log1p": "jnp.{op}({input})",
        "reciprocal sign sin sinh sqrt tan tanh trunc": "jnp.{op}({input})",
        "neg": "jnp.negative({input})",
        "rsqrt lgamma": "jax.lax.{op}({input})",
        "erf erfinv": "jax.scipy.special.{op}({input})",
        "round": "jnp.round({input}, {decimals})",
        "frac": "jnp.modf({input})[0]",
        "add atan2 fmod maximum minimum remainder": "jnp.{op}({input}, {other})",
        "sub": "jnp.subtract({input}, {other})",
        "mul": "jnp.multiply({input}, {other})",
        "div": _div,
        "pow": "jnp.power({input}, {exponent})",
        "clamp": "jnp.clip({input}, {min}, {max})",
        "where": "jnp.where({condition}, {input}, {other})",
        "eq": "jnp.equal({input}, {other})",
        "ne": "jnp.not_equal({input}, {other})",
        "lt": "jnp.less({input}, {other})",
        "le": "jnp.less_equal({input}, {other})",
        "gt": "jnp.greater({input}, {other})",
        "ge": "jnp.greater_equal({input}, {other})",
        # Activations and normalisation.
        "relu sigmoid silu softplus": "jax.nn.{op}({input})",
        "hardtanh": "jax.nn.hard_tanh({input})",
        "logsigmoid": "jax.nn.log_sigmoid({input})",
        "leaky_relu": "jax.nn.leaky_relu({input}, {negative_slope})",
        "elu": "jax.nn.elu({input}, {alpha})",
        "gelu": lambda input, approximate: f"jax.nn.gelu({input}, {approximate == 'tanh'})",
        "glu softmax log_softmax": "jax.nn.{op}({input}, {dim})",
        "layer_norm": _layer_norm,
        # Reductions and ranks.
        "sum prod": "jnp.{op}({input}, {dim}, {dtype}, keepdims={keepdim})",
        "mean": lambda input, dim, keepdim, dtype: (
            None
            if _has_no_axis(input) and dim is not None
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
        # Products and windows.
        "matmul": "jnp.matmul({input}, {other})",
        "mm": "jnp.dot({input}, {mat2})",
        "bmm": "jax.lax.batch_matmul({input}, {mat2})",
        "mv": "jnp.matvec({input}, {vec})",
        "dot": "jnp.dot({input}, {tensor})",
        "outer": "jnp.outer({input}, {vec2})",
        "linear": "jnp.inner({input}, {weight})",
        "linalg.cross": "jnp.linalg.cross({input}, {other}, axis={dim})",
        "scaled_dot_product_attention": _attention,
        "conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
        "conv_transpose2d conv_transpose3d": _transposed_convolution,
        "max_pool2d max_pool3d": _max_pool,
        # Linear algebra. By default JAX reads the mean of both triangles, where PyTorch reads one.
        "linalg.cholesky": lambda A, upper: (
            f"jnp.linalg.cholesky({A}, upper={upper})"
            if np.array_equal(A.values, A.values.swapaxes(-1, -2))
            else None
            if upper
            else f"jnp.linalg.cholesky({A}, symmetrize_input=False)"
        ),
        "linalg.eigh": lambda A, UPLO: (
            f"jnp.linalg.eigh({A}, {UPLO!r}, "
            f"symmetrize_input={np.array_equal(A.values, A.values.swapaxes(-1, -2))})"
        ),
        "linalg.eig": "jnp.linalg.eig({A})",
        "real imag": "jnp.{op}({input})",
        "linalg.inv": "jnp.linalg.inv({A})",
        "linalg.svd": "jnp.linalg.svd({A}, {full_matrices})",
        "linalg.qr": lambda A, mode: None if mode == "r" else f"jnp.linalg.qr({A}, {mode!r})",
        "linalg.householder_product": "jax.lax.linalg.householder_product({A}, {tau})",
        "ormqr": (
            "jax.lax.linalg.ormqr({input}, {tau}, {other}, left={left}, transpose={transpose})"
        ),
        "linalg.solve": _solve,
        "linalg.solve_triangular": _solve_triangular,
        "linalg.lstsq": _lstsq,
        "cholesky_solve": lambda B, L, upper: (
            None
            if _may_be_vectors(L, B)
            else f"jax.scipy.linalg.cho_solve(({L}, {not upper}), {B})"
        ),
        # JAX counts pivots from 0.
        "linalg.lu_factor": "lu_factor({A})",
        "linalg.lu_solve": lambda LU, pivots, B, adjoint: (
            None
            if _may_be_vectors(LU, B)
            else f"jax.scipy.linalg.lu_solve(({LU}, {pivots} - 1), {B}, {int(adjoint)})"
        ),
        # Shapes. None of these gives a view that can be written to.
        "permute": "jnp.transpose({input}, {dims})",
        "transpose": lambda input, dim0, dim1: (
            None if _has_no_axis(input) else f"jnp.swapaxes({input}, {dim0}, {dim1})"
        ),
        "t": "jnp.transpose({input})",
        "movedim": "jnp.moveaxis({input}, {source}, {destination})",
        "squeeze": "jnp.squeeze({input}, {dim})",
        "unsqueeze": "jnp.expand_dims({input}, {dim})",
        "expand": _expand,
        "expand_as": "jnp.broadcast_to({input}, {other}.shape)",
        "reshape": "jnp.reshape({input}, {shape})",
        "view": "jnp.reshape({input}, {size})",
        "view_as": "jnp.reshape({input}, {other}.shape)",
        "flatten": _flatten,
        "unflatten": _unflatten,
        "narrow": "jax.lax.dynamic_slice_in_dim({input}, {start}, {length}, {dim})",
        "select": "jax.lax.index_in_dim({input}, {index}, {dim}, keepdims=False)",
        "diagonal": "jnp.diagonal({input}, {offset}, {dim1}, {dim2})",
        "split": _split,
        "split_with_sizes": "jax.lax.split({input}, {split_sizes}, {dim})",
        "chunk": _chunk,
        "unbind": "jnp.unstack({input}, axis={dim})",
        "detach": "jax.lax.stop_gradient({input})",
        # Copies.
        "clone": "jnp.copy({input})",
        "to": lambda input, dtype, copy: dtype and f"jnp.astype({input}, {dtype}, copy={copy})",
        "zeros_like": "jnp.zeros_like({input}, {dtype})",
        "new_ones": "jnp.ones({size}, {input}.dtype)",
        "cat": "jnp.concatenate({tensors}, {dim})",
        "stack": "jnp.stack({tensors}, {dim})",
        "flip": "jnp.flip({input}, {dims})",
        "repeat": "jnp.tile({input}, {repeats})",
        "diag tril triu": "jnp.{op}({input}, {diagonal})",
        # Indices and masks.
        "getitem.basic getitem.advanced": "{input}[{index}]",
        "index_select": lambda input, dim, index: (
            # A 0-d index drops the dimension, as in NumPy.
            f"jnp.take({input}, {index}, {dim})" if index.ndim else None
        ),
        "embedding": "jnp.take({weight}, {input}, 0)",
        "gather": lambda input, dim, index: (
            f"jnp.take_along_axis({input}, {index}, {dim})"
            if _lines_up(input, dim, index)
            else None
        ),
        "masked_select": lambda input, mask: (
            f"jnp.extract({mask}, {input})" if mask.shape == input.shape else None
        ),
        "nonzero": lambda input, as_tuple: f"jnp.{'nonzero' if as_tuple else 'argwhere'}({input})",
        "masked_fill": "jnp.where({mask}, {value}, {input})",
        "masked_scatter": lambda input, mask, source: (
            f"jnp.place({input}, {mask}, {source}, inplace=False)"
            if mask.shape == input.shape
            else None
        ),
        "scatter": _scatter,
        "scatter_add": _scatter_add,
        "index_add": lambda input, dim, index, source: (
            None if _has_no_axis(input) else f"{_at(input, dim, index)}.add({source})"
        ),
        "index_copy": lambda input, dim, index, source: (
            None if _has_no_axis(input) else f"{_at(input, dim, index)}.set({source})"
        ),
        "index_fill": lambda input, dim, index, value: (
            None if _has_no_axis(input) else f"{_at(input, dim, index)}.set({value})"
        ),
        "index_put": lambda input, indices, values, accumulate: (
            f"{input}.at[{Subscript(indices)}].{'add' if accumulate else 'set'}({values})"
        ),
        "select_scatter": lambda input, src, dim, index: f"{_at(input, dim, index)}.set({src})",
        "slice_scatter": lambda input, src, dim, start, end, step: (
            f"{_at(input, dim, slice(start, end, step))}.set({src})"
        ),
        "diagonal_scatter": _diagonal_scatter,
    },
    differences=[
        MASKED_FILL_PROMOTES,
        Difference(
            "pow",
            "an integer to a negative power has no defined value",
            _is_integer_to_negative,
            undefined=True,
        ),
        Difference(
            "getitem.advanced",
            "a number among index arrays counts as one of them, as in NumPy",
            _has_indices_apart,
            gives=_as_in_numpy,
        ),
        Difference(
            "getitem.basic getitem.advanced",
            "a subscript that is out of range is clamped",
            _is_subscript_beyond,
            gives=_as_in_numpy,
        ),
        Difference(
            "index_select gather",
            f"reading at {_OUT_OF_RANGE} gives a filler, such as NaN",
            _is_beyond_dim,
            gives=_reading_filler,
        ),
        Difference(
            "embedding",
            f"reading at {_OUT_OF_RANGE} gives a filler, such as NaN",
            lambda input, weight: _is_beyond_dim(weight, 0, input),
            gives=lambda call, input, weight: _reading_filler(call, weight, 0, input),
        ),
        Difference(
            "scatter scatter_add index_add index_copy index_fill",
            f"a write to {_OUT_OF_RANGE} is dropped",
            _is_beyond_dim,
            gives=dropping_writes,
        ),
        Difference(
            "select_scatter",
            f"a write to {_OUT_OF_RANGE} is dropped",
            _is_beyond_dim,
            gives="{input}.clone()",
        ),
        Difference(
            "index_put",
            f"a write to {_OUT_OF_RANGE} is dropped",
            lambda input, indices: _is_subscript_beyond(input, indices),
            gives=_dropping_puts,
        ),
        Difference(
            "narrow",
            "a slice that would reach outside is moved back in",
            lambda input, dim, start: abs(start) > input.shape[dim],
            gives=_moved_back_in,
        ),
    ],
)

JITTED = replace(ADAPTER, jit="jax.jit({function})")
