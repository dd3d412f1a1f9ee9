"""MLX, op by op and without `compile`, with its arrays taken as immutable."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand, Subscript
from gradspec.backends.adapters.declaration import Difference, Framework, Spelling
from gradspec.backends.adapters.frameworks.formulas import MASKED_FILL_PROMOTES, plain

_ALL = slice(None)
Sizes = int | Sequence[int]

# Subscripts.


def _along(input: Operand, dim: int, index: Any) -> Subscript:
    """Raises for a dimension that there is not, which only an invalid call names."""
    return Subscript((_ALL,) * range(input.ndim)[dim] + (index,))


def _assigned(input: Operand, index: Subscript, value: Any) -> str:
    return f"assigned({input}, np.s_[{index}], {value})"


def _assigned_along(input: Operand, dim: int, index: Any, value: Any) -> str | None:
    return _assigned(input, _along(input, dim, index), value) if input.ndim else None


def _has_mask(index: Sequence[Any]) -> bool:
    return any(isinstance(each, Operand) and each.dtype == "bool" for each in index)


def _getitem(input: Operand, index: Subscript) -> str | None:
    # As in NumPy, an integer counts as an array, which decides where the picked dimensions go.
    picks = [at for at, each in enumerate(index) if isinstance(each, int | list | Operand)]
    is_apart = picks and picks[-1] - picks[0] >= len(picks)
    return None if is_apart and any(isinstance(e, int) for e in index) else f"{input}[{index}]"


def _index_put(
    input: Operand, indices: Sequence[Operand], values: Operand, accumulate: bool
) -> str | None:
    if accumulate:
        # A mask serves only for assignment.
        return None if _has_mask(indices) else f"{input}.at[{Subscript(indices)}].add({values})"
    return _assigned(input, Subscript(indices), values)


def _narrow(input: Operand, dim: int, start: int, length: int) -> str:
    end = start + length
    return f"{input}[{_along(input, dim, slice(start, None if start < 0 <= end else end))}]"


def _spans(input: Operand, dim: int, index: Operand) -> bool:
    """MLX broadcasts an index in the other dimensions, where PyTorch takes a corner."""
    if input.ndim != index.ndim or not -input.ndim <= dim < input.ndim:
        return True
    return np.array_equal(np.delete(input.shape, dim), np.delete(index.shape, dim))


def _scatter(input: Operand, dim: int, index: Operand, src: Any, value: Any) -> str | None:
    src = value if src is None else src
    if not _spans(input, dim, index) or (isinstance(src, Operand) and src.shape != index.shape):
        return None
    values = src if isinstance(src, Operand) else f"mx.array(np.array({src}), {input}.dtype)"
    return f"mx.put_along_axis({input}, {index}, {values}, {dim})"


def _is_beyond(index: Any, size: int) -> bool:
    values = np.asarray(index.values if isinstance(index, Operand) else index)
    return bool(((values < -size) | (values >= size)).any())


def _is_beyond_along(input: Operand, dim: int, index: Any) -> bool:
    return -input.ndim <= dim < input.ndim and _is_beyond(index, input.shape[dim])


def _subscript_is_beyond(input: Operand, index: Sequence[Any]) -> bool:
    try:
        input.values[plain(index)]
    except IndexError as error:
        return "out of bounds" in str(error)
    return False


def _strides_beyond(
    input: Operand, size: Sequence[int], stride: Sequence[int], storage_offset: int | None
) -> bool:
    reaches = [(count - 1) * step for count, step in zip(size, stride, strict=False)]
    first = (storage_offset or 0) + sum(min(each, 0) for each in reaches)
    last = (storage_offset or 0) + sum(max(each, 0) for each in reaches)
    return 0 not in size and not 0 <= first <= last < input.values.size


# Shapes.


def _expand(input: Operand, size: Sequence[int]) -> str:
    old = (-1,) * (len(size) - input.ndim) + input.shape
    shape = tuple(old[axis] if each == -1 else each for axis, each in enumerate(size))
    return f"mx.broadcast_to({input}, {shape})"


def _split_with_sizes(input: Operand, split_sizes: Sequence[int], dim: int) -> str:
    return f"mx.split({input}, {list(accumulate(split_sizes))[:-1]}, {dim})"


def _split(input: Operand, split_size: Sizes, dim: int) -> str:
    if not isinstance(split_size, int):
        return _split_with_sizes(input, split_size, dim)
    return f"mx.split({input}, {list(range(split_size, input.shape[dim], split_size))}, {dim})"


def _chunk(input: Operand, chunks: int, dim: int) -> str:
    size = input.shape[dim]
    if size % chunks == 0:
        return f"mx.split({input}, {chunks}, {dim})"
    return _split(input, math.ceil(size / chunks), dim)


def _as_strided(
    input: Operand, size: Sequence[int], stride: Sequence[int], storage_offset: int | None
) -> str | None:
    # MLX strides over the elements in their order, whatever the memory behind them.
    if not input.is_contiguous:
        return None
    return f"mx.as_strided({input}, {size}, {stride}, {storage_offset or 0})"


# Arithmetic, reductions and linear algebra.


def _floors_otherwise(input: Any, other: Any, rounding_mode: str | None) -> bool:
    if rounding_mode != "floor":
        return False
    x, y = (each.values if isinstance(each, Operand) else each for each in (input, other))
    with np.errstate(all="ignore"):
        return not np.array_equal(np.floor(x / y), x // y, equal_nan=True)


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
    kth = _along(input, dim, slice(k - 1, k) if keepdim else k - 1)
    call = f"partition({input}, {k - 1}, {dim})[{kth}]"
    return _with_indices(f"mx.{call}", f"mx.arg{call}")


def _topk(input: Operand, k: int, dim: int, sorted: bool) -> str | None:
    # Asked for all elements, `topk` leaves them in another order than `argpartition`.
    if sorted or not input.ndim or k in (0, input.shape[dim]):
        return None
    if not np.isfinite(input.values).all():  # The case would depend on the undefined order.
        return None
    last = _along(input, dim, slice(-k, None))
    indices = f"mx.argpartition({input}, {-k}, {dim})[{last}]"
    return _with_indices(f"mx.topk({input}, {k}, {dim})", indices)


def _solve(A: Operand, B: Operand) -> str | None:
    # Only PyTorch reads a matrix on the right as a batch of vectors.
    is_vectors = B.ndim > 1 and B.shape == A.shape[:-1]
    return None if is_vectors else f"mx.linalg.solve({A}, {B})"


def _is_square(matrices: Operand) -> bool:
    return len(set(matrices.shape[-2:])) < 2


# Layers.


def _layer(made: str, **parameters: Operand | None) -> str:
    given = ", ".join(f"{name}={each}" for name, each in parameters.items() if each is not None)
    return f"nn.{made}.update(dict({given}))" if given else f"nn.{made}"


def _linear(input: Operand, weight: Operand, bias: Operand | None) -> str | None:
    if weight.ndim != 2 or not weight.shape[1]:
        return None
    made = f"Linear({weight.shape[1]}, {weight.shape[0]}, {bias is not None})"
    return f"{_layer(made, weight=weight, bias=bias)}({input})"


def _channels_last(function: str, input: Operand, *arguments: Any) -> str:
    given = ", ".join(map(str, [f"mx.moveaxis({input}, 1, -1)", *arguments]))
    return f"mx.moveaxis({function}({given}), -1, 1)"


def _pool(
    op: str, input: Operand, kernel_size: Sizes, stride: Sizes | None, padding: Sizes
) -> str | None:
    layer = f"nn.{op[:3].title()}Pool{op[-2:]}({kernel_size}, {stride or None}, {padding})"
    return _channels_last(layer, input) if input.ndim == int(op[-2]) + 2 else None


def _convolution(
    op: str,
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> str | None:
    if padding == "same" or input.ndim != weight.ndim:
        return None
    options = (stride, 0 if padding == "valid" else padding, dilation)
    kernel = f"mx.moveaxis({weight}, 1, -1)"
    if bias is None:
        return _channels_last(f"mx.{op}", input, kernel, *options, groups)
    if groups > 1 and op == "conv3d":
        return None
    # Only the layers take a bias.
    made = f"Conv{op[-2:]}({groups}, {groups}, 1, {', '.join(map(str, options))}"
    made += f", {groups})" if groups > 1 else ")"
    return _channels_last(f"nn.{made}.update(dict(weight={kernel}, bias={bias}))", input)


def _transposed_convolution(
    op: str,
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
) -> str | None:
    if input.ndim != weight.ndim:
        return None
    options = f"{stride}, {padding}, {dilation}, {output_padding}"
    kernel = f"mx.moveaxis({weight}, 0, -1)"
    if bias is None:
        return _channels_last(f"mx.{op}", input, kernel, options)
    made = f"ConvTranspose{op[-2:]}(1, 1, 1, {options})"
    return _channels_last(f"nn.{made}.update(dict(weight={kernel}, bias={bias}))", input)


def _batch_norm(
    input: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None,
    bias: Operand | None,
    training: bool,
    momentum: float,
    eps: float,
) -> str | None:
    if (weight is None) != (bias is None) or (training and running_mean is not None):
        return None
    made = f"BatchNorm({input.shape[1]}, {eps}, {momentum}, {weight is not None}, {not training})"
    state = {"running_mean": running_mean, "running_var": running_var}
    layer = _layer(made, weight=weight, bias=bias, **state)
    return _channels_last(f"{layer}.train({training})", input)


def _prelu(input: Operand, weight: Operand) -> str:
    if input.ndim < 2:
        return f"nn.prelu({input}, {weight}{'' if input.ndim else '.squeeze()'})"
    return _channels_last("nn.prelu", input, weight)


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


def _prelu_as_a_sum(input: Operand, weight: Operand) -> str:
    slopes = f"{weight}.reshape({(-1,) + (1,) * (input.ndim - 2) if input.ndim else ()})"
    return f"{input}.clamp(min=0) + {slopes} * {input}.clamp(max=0)"


# Losses.


def _class_axis(input: Operand) -> int:
    return min(input.ndim - 1, 1)


def _classified(
    op: str, input: Operand, target: Operand, ignore_index: int, options: str
) -> str | None:
    # With probabilities as targets, MLX takes it that they sum to 1.
    if "int" not in target.dtype or (target.values == ignore_index).any():
        return None
    return f"nn.losses.{op}({input}, {target}, axis={_class_axis(input)}, {options})"


def _class_is_beyond(input: Operand, target: Operand) -> bool:
    return _is_beyond_along(input, _class_axis(input), target)


def _kl_div(input: Operand, target: Operand, reduction: str, log_target: bool) -> str | None:
    # MLX takes logarithms as targets, and sums over one dimension before it reduces.
    is_batched = reduction == "batchmean" and input.ndim == 2
    if not log_target or not (reduction == "sum" or is_batched):
        return None
    return f"nn.losses.kl_div_loss({input}, {target}, -1, {'mean' if is_batched else 'sum'!r})"


_OPERATORS: dict[str, Spelling] = {
    # Elementwise.
    "abs ceil floor trunc sign reciprocal sqrt rsqrt exp log log1p": "mx.{op}({input})",
    "sin cos tan asin acos atan sinh cosh tanh sigmoid erf erfinv": "mx.{op}({input})",
    "add remainder atan2 maximum minimum matmul": "mx.{op}({input}, {other})",
    "neg": "mx.negative({input})",
    "sub": "mx.subtract({input}, {other})",
    "mul": "mx.multiply({input}, {other})",
    "div": lambda input, other, rounding_mode: {
        None: f"mx.divide({input}, {other})",
        "floor": f"mx.floor_divide({input}, {other})",
    }.get(rounding_mode),
    "pow": "mx.power({input}, {exponent})",
    "round": "mx.round({input}, {decimals})",
    "clamp": "mx.clip({input}, {min}, {max})",
    "where": "mx.where({condition}, {input}, {other})",
    "eq": "mx.equal({input}, {other})",
    "ne": "mx.not_equal({input}, {other})",
    "lt": "mx.less({input}, {other})",
    "le": "mx.less_equal({input}, {other})",
    "gt": "mx.greater({input}, {other})",
    "ge": "mx.greater_equal({input}, {other})",
    # Activations and normalisations.
    "relu silu softplus": "nn.{op}({input})",
    "logsigmoid": "nn.log_sigmoid({input})",
    "elu": "nn.elu({input}, {alpha})",
    "leaky_relu": "nn.leaky_relu({input}, {negative_slope})",
    "prelu": _prelu,
    "gelu": lambda input, approximate: {
        "none": f"nn.gelu({input})",
        "tanh": f"nn.gelu_approx({input})",
    }.get(approximate),
    "glu": "nn.glu({input}, {dim})",
    "hardtanh": "nn.hard_tanh({input}, {min_val}, {max_val})",
    "hardshrink": "nn.hard_shrink({input}, {lambd})",
    "softshrink": "nn.softshrink({input}, {lambd})",
    "softmax": lambda input, dim: None if dim is None else f"mx.softmax({input}, {dim})",
    "log_softmax": lambda input, dim: None if dim is None else f"nn.log_softmax({input}, {dim})",
    "dropout": "nn.Dropout({p}).train({training})({input})",
    "layer_norm": lambda input, normalized_shape, weight, bias, eps: (
        f"mx.fast.layer_norm({input}, {weight}, {bias}, {eps})"
        if tuple(normalized_shape) == input.shape[-1:]
        else None
    ),
    "batch_norm": _batch_norm,
    # Products.
    "dot": "mx.inner({input}, {tensor})",
    "mv": "mx.matmul({input}, {vec})",
    "mm bmm": "mx.matmul({input}, {mat2})",
    "outer": "mx.outer({input}, {vec2})",
    "addmm": "mx.addmm({input}, {mat1}, {mat2}, {alpha}, {beta})",
    "addmv": "mx.addmm({input}, {mat}, {vec}, {alpha}, {beta})",
    "baddbmm": "mx.addmm({input}, {batch1}, {batch2}, {alpha}, {beta})",
    "linalg.cross": "mx.linalg.cross({input}, {other}, {dim})",
    "linear": _linear,
    "scaled_dot_product_attention": _attention,
    # Windows.
    "conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
    "conv_transpose2d conv_transpose3d": _transposed_convolution,
    "avg_pool2d avg_pool3d max_pool2d max_pool3d": _pool,
    # Reductions.
    "sum mean prod amax amin": _reduction,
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
    # Linear algebra.
    "linalg.solve": _solve,
    "linalg.solve_triangular": "mx.linalg.solve_triangular({A}, {B}, upper={upper})",
    "linalg.inv": "mx.linalg.inv({A})",
    "linalg.cholesky": "mx.linalg.cholesky({A}, {upper})",
    "cholesky_inverse": "mx.linalg.cholesky_inv({L}, {upper})",
    "linalg.eigh": "mx.linalg.eigh({A}, {UPLO})",
    "linalg.eig": "mx.linalg.eig({A})",
    "real imag": "mx.{op}({input})",
    "linalg.lu_factor": "mx.linalg.lu_factor({A})",
    "linalg.qr": "mx.linalg.qr({A})",
    "linalg.svd": lambda A, full_matrices: (
        f"mx.linalg.svd({A})" if full_matrices or _is_square(A) else None
    ),
    # Losses.
    "l1_loss mse_loss": "nn.losses.{op}({input}, {target}, {reduction})",
    "smooth_l1_loss": "nn.losses.smooth_l1_loss({input}, {target}, {beta}, {reduction})",
    "binary_cross_entropy": (
        "nn.losses.binary_cross_entropy({input}, {target}, {weight}, False, {reduction})"
    ),
    "kl_div": _kl_div,
    "nll_loss nll_loss.2d": lambda op, input, target, ignore_index, reduction: _classified(
        op, input, target, ignore_index, f"{reduction=}"
    ),
    "cross_entropy": lambda op, input, target, ignore_index, reduction, label_smoothing: (
        _classified(op, input, target, ignore_index, f"{label_smoothing=}, {reduction=}")
    ),
    # Indices and masks.
    "getitem.basic": "{input}[{index}]",
    "getitem.advanced": _getitem,
    "index_select": lambda input, dim, index: (
        f"mx.take({input}, {index}, {dim})" if index.ndim else None
    ),
    "gather": lambda input, dim, index: (
        f"mx.take_along_axis({input}, {index}, {dim})" if _spans(input, dim, index) else None
    ),
    "scatter": _scatter,
    "index_add": lambda input, dim, index, source: (
        f"{input}.at[{_along(input, dim, index)}].add({source})" if input.ndim else None
    ),
    "index_copy": lambda input, dim, index, source: _assigned_along(input, dim, index, source),
    "index_fill": _assigned_along,
    "index_put": _index_put,
    "masked_fill": "mx.where({mask}, {value}, {input})",
    "masked_scatter": lambda input, mask, source: (
        f"assigned({input}, {mask}, {source}.flatten())" if mask.shape == input.shape else None
    ),
    "embedding": lambda input, weight: f"{_layer('Embedding(1, 1)', weight=weight)}({input})",
    "slice_scatter": lambda input, src, dim, start, end, step: _assigned_along(
        input, dim, slice(start, end, step), src
    ),
    "select_scatter": lambda input, src, dim, index: _assigned_along(input, dim, index, src),
    # Copies.
    "clone": "mx.array({input})",
    "contiguous": "mx.contiguous({input})",
    "to": lambda input, dtype, copy: dtype and f"{input}.astype({dtype})",
    "zeros_like": "mx.zeros_like({input}, {dtype})",
    "new_ones": "mx.ones({size}, {input}.dtype)",
    "cat": "mx.concatenate({tensors}, {dim})",
    "stack": "mx.stack({tensors}, {dim})",
    "flip": "mx.flip({input}, {dims})",
    "repeat": "mx.tile({input}, {repeats})",
    "diag tril triu": "mx.{op}({input}, {diagonal})",
    # What are views in PyTorch.
    "detach": "mx.stop_gradient({input})",
    "permute": "mx.transpose({input}, {dims})",
    "transpose": "mx.swapaxes({input}, {dim0}, {dim1})",
    "t": "{input}.T",
    "movedim": lambda input, source, destination: (
        f"mx.moveaxis({input}, {source}, {destination})" if isinstance(source, int) else None
    ),
    "squeeze": "mx.squeeze({input}, {dim})",
    "unsqueeze": "mx.expand_dims({input}, {dim})",
    "expand": _expand,
    "expand_as": "mx.broadcast_to({input}, {other}.shape)",
    "reshape": "mx.reshape({input}, {shape})",
    "view": "mx.reshape({input}, {size})",
    "view_as": "mx.reshape({input}, {other}.shape)",
    "flatten": "mx.flatten({input}, {start_dim}, {end_dim})",
    "unflatten": "mx.unflatten({input}, {dim}, {sizes})",
    "narrow": _narrow,
    "select": lambda input, dim, index: f"{input}[{_along(input, dim, index)}]",
    "diagonal": "mx.diagonal({input}, {offset}, {dim1}, {dim2})",
    "as_strided": _as_strided,
    "split": _split,
    "split_with_sizes": _split_with_sizes,
    "chunk": _chunk,
    "unbind": "mx.unstack({input}, axis={dim})",
}

_UNCHECKED = "indices are not checked, and one that is out of range is undefined"
_OUT_OF_RANGE: dict[str, Callable[..., object]] = {
    "index_select index_add index_copy index_fill gather scatter select select_scatter": (
        _is_beyond_along
    ),
    "getitem.basic getitem.advanced": _subscript_is_beyond,
    "index_put": lambda input, indices: _subscript_is_beyond(input, indices),
    "embedding": lambda input, weight: _is_beyond_along(weight, 0, input),
    "nll_loss nll_loss.2d cross_entropy": _class_is_beyond,
    "as_strided": _strides_beyond,
}


def _device(device: str) -> str:
    kind, _, index = device.partition(":")
    chosen = f"mx.Device(mx.{kind}, {int(index)})" if index else f"mx.{kind}"
    without_tf32 = "import os\nos.environ['MLX_ENABLE_TF32'] = '0'\n" * (kind == "gpu")
    return f"{without_tf32}import mlx.core as mx\nmx.set_default_device({chosen})"


ADAPTER = Framework(
    device=_device,
    # The activations would each call a C++ compiler, for seconds at every new dtype and layout.
    setup="""\
import mlx.nn as nn
mx.disable_compile()
def assigned(array, index, value):
    array = mx.array(array)
    array[index] = value
    return array
""",
    version="mx.__version__",
    hardware="mx.device_info().get('device_name')",
    dtypes={
        **{name: f"mx.{name}" for name in ("float64", "float32", "float16", "bfloat16")},
        **{name: f"mx.{name}" for name in ("int64", "int32")},
        "bool": "mx.bool_",
    },
    dtypes_lacked_on={"gpu": "float64"},
    # Without the dtype, NumPy's float64 would become float32.
    tensor="mx.array({array}, {dtype})",
    # NumPy cannot read bfloat16 from MLX, and an error that arises while it reads would abort.
    to_numpy="np.reshape({tensor}.tolist(), {tensor}.shape)",
    dtype_name="str({tensor}.dtype).split('.')[-1]",
    vjp="mx.vjp({function}, [{inputs}], {cotangents})[1]",
    jvp="mx.jvp({function}, [{inputs}], {tangents})[1]",
    vmap="mx.vmap({function}, tuple({dims}))",
    checkpoint="mx.checkpoint({function})",
    order=2,
    symbols="+ - * / % ** @ == != < <= > >=",
    lacks=(
        r"(?i)not (yet )?implemented|\bNYI\b|unsupported data type|Arrays must have type"
        # `linalg.solve` has no derivative, and its pivots are the first to say so.
        r"|VJP with respect to indices"
        r"|not yet supported on the GPU|GPU scatter does not yet support"
    ),
    # What `scatter` says of an empty array is about shapes that MLX itself made.
    refuses=r"^(ValueError|IndexError): (?!\[scatter\] Updates .* too large)",
    operators=_OPERATORS,
    differences=[
        *(Difference(ops, _UNCHECKED, when, undefined=True) for ops, when in _OUT_OF_RANGE.items()),
        MASKED_FILL_PROMOTES,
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
        Difference(
            "div",
            "floor division is the floor of the rounded quotient",
            _floors_otherwise,
            gives="torch.floor({input} / {other})",
        ),
        Difference(
            "leaky_relu",
            "leaky_relu is the larger of x and slope * x",
            lambda input, negative_slope: (
                negative_slope > 1 or (negative_slope == 0 and np.isinf(input.values).any())
            ),
            gives="scaled = {input} * {negative_slope}; {input}.where({input} >= scaled, scaled)",
        ),
        Difference(
            "prelu",
            "prelu adds weight * min(0, x), so a weight that is not finite spoils a positive x",
            lambda weight: not np.isfinite(weight.values).all(),
            gives=_prelu_as_a_sum,
        ),
        Difference(
            "softplus",
            "softplus has no threshold above which it is x",
            # Further up, no dtype can tell the two apart.
            lambda input: ((input.values > 20) & (input.values < 40)).any(),
            gives="torch.nn.functional.softplus({input}, threshold=40)",
        ),
    ],
)
