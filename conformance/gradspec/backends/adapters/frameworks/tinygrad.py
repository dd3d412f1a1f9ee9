"""tinygrad, without `TinyJit` and without `assign`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Framework
from gradspec.backends.adapters.frameworks.formulas import (
    MASKED_FILL_PROMOTES,
    integer_indices,
    lengthened,
    picked,
    places_in,
    plain,
    shortened,
    spare_slot,
)

_SETUP = """\
from importlib import metadata
from tinygrad import Context, Tensor, dtypes, nn

def vjp(function, inputs, cotangents):
    pairs = zip(function(*inputs), cotangents)
    parts = [output.gradient(*inputs, gradient=cotangent) for output, cotangent in pairs]
    return [sum(each[1:], each[0]) for each in zip(*parts)]

def loaded(layer, **state):
    Tensor.manual_seed(0)  # Forgets the lazy draws of the initial weights.
    vars(layer).update(state)
    return layer
"""

# By their words, as internal errors have the same types.
_REFUSALS = [
    "^IndexError: .* is not supported",
    "^RuntimeError: (base needs to be float|self.ndim must equal|expect self.dtype)",
    "^ValueError: cannot broadcast",
    "^AssertionError: (Input Tensor shape|kernel size cannot|flip args|self.ndim, index.ndim)",
]
_OUT_OF_RANGE = "an index that is out of range reads as 0 and writes nothing"


def _device(device: str) -> str:
    """`cpu` is the emulator, which needs no compiler. `CPU` is tinygrad's own, with clang."""
    name = "PYTHON" if device == "cpu" else device
    # No kernel cache on disk, and no pool of compiling processes beside our workers.
    return f"import os\nos.environ.update(DEV={name!r}, CACHELEVEL='0', PARALLEL='0')"


def _if_small(input: Operand, limit: int, code: str) -> str | None:
    """Beyond `limit` elements the emulator takes minutes, and a timeout would count as a crash."""
    return code if input.values.size <= limit else None


def _binary(op: str, input: Operand | float, other: Operand | float) -> str:
    name = "mod" if op == "remainder" else op
    if isinstance(input, Operand):
        return f"{input}.{name}({other})"
    return f"{other}.{name}({input}, reverse=True)"


def _div(input: Operand | float, other: Operand | float, rounding_mode: str | None) -> str:
    if rounding_mode is None:
        return _binary("div", input, other)
    return f"{input}.div({other}, rounding_mode={rounding_mode!r})"


def _softplus(input: Operand, beta: float, threshold: float) -> str | None:
    # There is no threshold. Beyond 40 it makes no difference in any dtype.
    scaled = input.values.astype(float) * beta
    return None if ((threshold < scaled) & (scaled < 40)).any() else f"{input}.softplus({beta})"


def _in_mode(function: str, training: bool) -> str:
    return f"Context(TRAINING=1)({function})" if training else function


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
    if training and (running_mean or running_var):
        return None  # It would write to them.
    state = f"weight={weight}, bias={bias}"
    if not training:
        state += f", running_mean={running_mean}, running_var={running_var}"
    layer = f"nn.BatchNorm({input.shape[1]}, {eps}, track_running_stats={not training})"
    return f"loaded({layer}, {state})({input})"


def _layer_norm(
    input: Operand,
    normalized_shape: Sequence[int],
    weight: Operand | None,
    bias: Operand | None,
    eps: float,
) -> str | None:
    if (weight is None) != (bias is None):
        return None
    layer = f"nn.LayerNorm({tuple(normalized_shape)}, {eps})"
    return f"loaded({layer}, weight={weight}, bias={bias})({input})"


def _nll_loss(
    input: Operand, target: Operand, weight: Operand | None, ignore_index: int, reduction: str
) -> str | None:
    call = f"{input}.nll_loss({target}, {weight}, {ignore_index}, {reduction!r})"
    return call if input.ndim > 1 else None  # It needs a batch.


def _cross_entropy(
    input: Operand, target: Operand, ignore_index: int, reduction: str, label_smoothing: float
) -> str | None:
    options = f"reduction={reduction!r}, label_smoothing={label_smoothing}"
    if ignore_index == -100:
        return f"{input}.cross_entropy({target}, {options})"
    # Only this one ignores a class, and it takes the classes last.
    scores = input if input.ndim < 3 else f"{input}.permute({_moved(input.ndim, 1, -1)})"
    return f"{scores}.sparse_categorical_crossentropy({target}, {ignore_index}, {options})"


def _conv(
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> str:
    options = f"stride={stride}, dilation={dilation}, groups={groups}"
    if padding != "same":
        padding = 0 if padding == "valid" else padding
        return f"{input}.conv2d({weight}, {bias}, padding={padding}, {options})"
    # Only the layer knows this padding.
    sizes = f"{weight.shape[1] * groups}, {weight.shape[0]}, {weight.shape[2:]}"
    layer = f"nn.Conv2d({sizes}, padding='same', {options})"
    return f"loaded({layer}, weight={weight}, bias={bias})({input})"


def _window(op: str, kernel_size: Any, stride: Any, padding: Any) -> str:
    """The `2d` functions serve every rank, which they read from the kernel."""
    kernel = (kernel_size,) * int(op[-2]) if isinstance(kernel_size, int) else kernel_size
    return f"{kernel}, {stride}, padding={padding}"


def _max_unpool(
    op: str,
    input: Operand,
    indices: Operand,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    output_size: Any,
) -> str | None:
    if input.ndim != int(op[-2]) + 2:
        return None  # It would take an image without a batch for a batch of lower rank.
    window = _window(op, kernel_size, stride, padding)
    return f"{input}.max_unpool2d({indices}, {window}, output_size={output_size})"


def _along(input: Operand, dim: int, index: object) -> str | None:
    if not -input.ndim <= dim < input.ndim:
        return None
    return f"{input}[{':, ' * (dim % input.ndim)}{index}]"


def _narrow(input: Operand, dim: int, start: int, length: int) -> str | None:
    first = start + input.shape[dim] if start < 0 else start
    return _along(input, dim, f"{first}:{first + length}")


def _moved(ndim: int, source: Any, destination: Any) -> tuple[int, ...]:
    if ndim == 0:
        return ()
    sources, destinations = (
        [range(ndim)[dim] for dim in ([dims] if isinstance(dims, int) else dims)]
        for dims in (source, destination)
    )
    order = [dim for dim in range(ndim) if dim not in sources]
    for place, dim in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, dim)
    return tuple(order)


def _squeeze(input: Operand, dim: int | Sequence[int] | None) -> str | None:
    dims = dim if isinstance(dim, Sequence) else [dim]
    return f"{input}.squeeze({dims[0]})" if len(dims) == 1 else None


def _joined(op: str, tensors: Sequence[Operand], dim: int) -> str | None:
    # Only PyTorch skips an empty vector among tensors of another rank.
    has_one_rank = len({each.ndim for each in tensors}) == 1
    return f"Tensor.{op}({', '.join(map(str, tensors))}, dim={dim})" if has_one_rank else None


def _diag(input: Operand, diagonal: int) -> str | None:
    if input.ndim == 2:
        return f"{input}.diagonal({diagonal})"
    return None if diagonal else f"{input}.diag()"


def _qr(A: Operand, mode: str) -> str | None:
    # It always gives the complete factors.
    is_complete = mode == "complete" or (mode == "reduced" and A.shape[-2] <= A.shape[-1])
    return _if_small(A, 24, f"{A}.qr()") if is_complete else None


def _scatter(
    input: Operand, dim: int, index: Operand, src: Operand | None, value: Any, reduce: str | None
) -> str | None:
    source = value if src is None else src
    return _if_small(index, 64, f"{input}.scatter({dim}, {index}, {source}, {reduce!r})")


def _getitem(input: Operand, index: Sequence[Any]) -> str | None:
    has_mask = any(isinstance(each, Operand) and each.dtype == "bool" for each in index)
    return None if has_mask else f"{input}[{index}]"


def _is_beyond(index: Operand, size: int) -> bool:
    return bool(((index.values < 0) | (index.values >= size)).any())


def _is_subscript_beyond(input: Operand, index: Sequence[Any]) -> bool:
    taking = [each for each in index if each is not None]
    for position, each in enumerate(taking):
        if isinstance(each, Operand):
            is_from_end = any(earlier is ... for earlier in taking[:position])
            size = input.shape[position - len(taking) * is_from_end]
            if ((each.values < -size) | (each.values >= size)).any():
                return True
    return False


def _subscript_reading_zero(input: Operand, index: Sequence[Any]) -> str:
    parts, places = list(plain(index)), places_in(input)
    for position, dim in integer_indices(input, index):
        size, part = input.shape[dim], np.asarray(parts[position])
        parts[position] = np.where((-size <= part) & (part < size), part % max(size, 1), size)
        places = np.insert(places, size, input.values.size, dim)
    return picked(input, places[tuple(parts)])


def _is_class_beyond(input: Operand, target: Operand, ignore_index: int) -> bool:
    counted = replace(target, values=target.values[target.values != ignore_index])
    return "int" in target.dtype and _is_beyond(counted, input.shape[:2][-1])


def _nll_loss_reading_zero(
    call: str, input: Operand, target: Operand, weight: Operand | None, ignore_index: int
) -> str:
    lines = f"ignored = {target} == {ignore_index}\n{spare_slot(input, 1, target, wraps=False)}"
    lines += f"{target} = {target}.masked_fill(ignored, {ignore_index})\n"
    return lines + (lengthened(weight, 0) if weight else "") + call


def _cross_entropy_reading_zero(
    input: Operand, target: Operand, ignore_index: int, reduction: str, label_smoothing: float
) -> str | None:
    """A class that there is not has a row of zeros for its probabilities."""
    if ignore_index != -100:
        return None
    dim = min(input.ndim - 1, 1)
    classes = f"torch.arange({input.shape[dim]}).reshape({(-1,) + (1,) * (input.ndim - dim - 1)})"
    probabilities = f"({target}.unsqueeze({dim}) == {classes}).to({input}.dtype)"
    options = f"{reduction=}, {label_smoothing=}"
    return f"torch.nn.functional.cross_entropy({input}, {probabilities}, {options})"


def _unpooled_sides(
    input: Operand, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> list[int]:
    pooled = np.array(input.shape[2:])
    natural = (pooled - 1) * (stride or kernel_size) + kernel_size - 2 * np.array(padding)
    return [int(each) for each in (output_size or natural)[-len(pooled) :]]


def _is_place_beyond(
    input: Operand, indices: Operand, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> bool:
    sides = _unpooled_sides(input, kernel_size, stride, padding, output_size)
    return _is_beyond(indices, math.prod(sides))


def _unpooling_in_range(
    input: Operand, indices: Operand, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> str:
    sides = _unpooled_sides(input, kernel_size, stride, padding, output_size)
    hits = f"{indices}.flatten(2).unsqueeze(-1) == torch.arange({math.prod(sides)})"
    sums = f"torch.where({hits}, {input}.flatten(2).unsqueeze(-1), 0).sum(2)"
    return f"{sums}.reshape({(*input.shape[:2], *sides)})"


def _is_beyond_dim(input: Operand, dim: int, index: Operand) -> bool:
    return -input.ndim <= dim < input.ndim and _is_beyond(index, input.shape[dim])


ADAPTER = Framework(
    device=_device,
    setup=_SETUP,
    # There is no `__version__`, and a checkout has no distribution either.
    version="next((each.version for each in metadata.distributions(name='tinygrad')), 'unknown')",
    dtypes={
        name: f"dtypes.{name}"
        for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "bool")
    },
    dtypes_lacked_on={"METAL": "float64"},
    # A 0-d array becomes a constant, and equal constants are one node. `clone` gives it a buffer.
    tensor=lambda array, dtype: (
        f"Tensor({array}, dtype={dtype})"
        + ("" if array.startswith(("np.array([", "np.zeros")) else ".clone()")
    ),
    # A constant has no device, and `numpy` alone would compile it for `CPU`.
    to_numpy="({tensor} if {tensor}.device else {tensor}.clone()).numpy()",
    dtype_name="'bfloat16' if {tensor}.dtype == dtypes.bfloat16 else None",
    vjp="vjp({function}, [{inputs}], {cotangents})",
    seed="Tensor.manual_seed({seed})",
    order=2,
    # It has a second derivative, through every Jacobi rotation, but that takes minutes to compile.
    once_differentiable="linalg.svd",
    symbols="+ - * / % ** @ == != < <= > >=",
    refuses="|".join(_REFUSALS),
    operators={
        # Elementwise
        "abs neg sign reciprocal sqrt rsqrt exp log erf floor ceil trunc round": "{input}.{op}()",
        "sin cos tan asin acos atan sinh cosh tanh": "{input}.{op}()",
        "add sub mul fmod remainder maximum minimum": _binary,
        "div": _div,
        "pow": lambda input, exponent: _binary("pow", input, exponent),
        "lerp": "{input}.lerp({end}, {weight})",
        "clamp": "{input}.clamp({min}, {max})",
        "where": "{condition}.where({input}, {other})",
        "eq": "{input} == {other}",
        "ne": "{input} != {other}",
        "lt": "{input} < {other}",
        "le": "{input} <= {other}",
        "gt": "{input} > {other}",
        "ge": "{input} >= {other}",
        # Activations and normalisations
        "relu sigmoid logsigmoid silu": "{input}.{op}()",
        "hardtanh": "{input}.hardtanh({min_val}, {max_val})",
        "leaky_relu": "{input}.leaky_relu({negative_slope})",
        "elu": "{input}.elu({alpha})",
        "gelu": "{input}.gelu({approximate})",
        "softplus": _softplus,
        "softmax log_softmax": lambda op, input, dim, dtype: (
            None if dim is None else f"{input}.{op}({dim}, {dtype})"
        ),
        "dropout": lambda input, p, training: (
            f"{_in_mode('Tensor.dropout', training)}({input}, {p})"
        ),
        "batch_norm": _batch_norm,
        "layer_norm": _layer_norm,
        # Products and factorisations
        "matmul": "{input}.matmul({other})",
        "mm bmm": "{input}.matmul({mat2})",
        "mv": "{input}.matmul({vec})",
        "dot": "{input}.dot({tensor})",
        "outer": "Tensor.einsum('i,j->ij', {input}, {vec2})",
        "trace": lambda input: (
            f"Tensor.einsum('ii->', {input})" if len(set(input.shape)) == 1 else None
        ),
        # A weight of one dimension would multiply elementwise.
        "linear": lambda input, weight, bias: (
            f"{input}.linear({weight}.T, {bias})" if weight.ndim == 2 else None
        ),
        "scaled_dot_product_attention": (
            "{query}.scaled_dot_product_attention({key}, {value}, {attn_mask}, "
            "is_causal={is_causal}, enable_gqa={enable_gqa})"
        ),
        "linalg.qr": _qr,
        "linalg.svd": lambda A, full_matrices: _if_small(A, 9, f"{A}.svd({full_matrices})"),
        # Convolution and pooling
        "conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _conv,
        "conv_transpose2d conv_transpose3d": (
            "{input}.conv_transpose2d({weight}, {bias}, groups={groups}, stride={stride}, "
            "dilation={dilation}, padding={padding}, output_padding={output_padding})"
        ),
        "avg_pool2d avg_pool3d": (
            lambda op, input, kernel_size, stride, padding, ceil_mode, count_include_pad: (
                f"{input}.avg_pool2d({_window(op, kernel_size, stride, padding)}, "
                f"ceil_mode={ceil_mode}, count_include_pad={count_include_pad})"
            )
        ),
        "max_pool2d max_pool3d": (
            lambda op, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices: (
                f"{input}.max_pool2d({_window(op, kernel_size, stride, padding)}, "
                f"dilation={dilation}, ceil_mode={ceil_mode}, return_indices={return_indices})"
            )
        ),
        "max_unpool2d max_unpool3d": _max_unpool,
        # Losses
        "binary_cross_entropy": "{input}.binary_crossentropy({target}, {reduction})",
        "nll_loss nll_loss.2d": _nll_loss,
        "cross_entropy": _cross_entropy,
        # Reductions and ranks
        "sum prod": "{input}.{op}({dim}, {keepdim}, {dtype})",
        "mean": "{input}.mean({dim}, {keepdim})",
        "cumsum": "{input}.cumsum({dim})",
        "amax amin": lambda op, input, dim, keepdim: f"{input}.{op[1:]}({dim}, {keepdim})",
        "max.all min.all": "{input}.{op}()",
        "max min": "({input}.{op}({dim}, {keepdim}), {input}.arg{op}({dim}, {keepdim}))",
        # It is always stable.
        "sort": lambda input, dim, descending, stable: _if_small(
            input, 64, f"{input}.sort({dim}, {descending})"
        ),
        "topk": lambda input, k, dim, largest, sorted: _if_small(
            input, 64, f"{input}.topk({k}, {dim}, {largest}, {sorted})"
        ),
        # Indices and masks
        "getitem.basic getitem.advanced": _getitem,
        "index_select": lambda input, dim, index: (
            _along(input, dim, index) if index.ndim == 1 else None
        ),
        "gather": "{input}.gather({dim}, {index})",
        "scatter": _scatter,
        "scatter_add": "{input}.scatter_reduce({dim}, {index}, {src}, 'sum')",
        "masked_select": lambda input, mask: _if_small(input, 64, f"{input}.masked_select({mask})"),
        "masked_fill": "{input}.masked_fill({mask}, {value})",
        "nonzero": lambda input: _if_small(input, 64, f"{input}.nonzero()"),
        "embedding": "loaded(nn.Embedding(*{weight}.shape), weight={weight})({input})",
        # Copies
        "clone contiguous detach": "{input}.{op}()",
        "to": lambda input, dtype: dtype and f"{input}.cast({dtype})",
        "zeros_like": "{input}.zeros_like(dtype={dtype})",
        "cat stack": _joined,
        "repeat": "{input}.repeat({repeats})",
        "diag": _diag,
        "tril triu": "{input}.{op}({diagonal})",
        # Views
        "permute flip": "{input}.{op}({dims})",
        "transpose": "{input}.transpose({dim0}, {dim1})",
        "t": lambda input: f"{input}.T" if input.ndim == 2 else None,
        "movedim": lambda input, source, destination: (
            f"{input}.permute({_moved(input.ndim, source, destination)})"
        ),
        "squeeze": _squeeze,
        "unsqueeze": "{input}.unsqueeze({dim})",
        "expand view": "{input}.{op}({size})",
        "expand_as": "{input}.expand({other}.shape)",
        "view_as": "{input}.view({other}.shape)",
        "reshape": "{input}.reshape({shape})",
        "flatten": "{input}.flatten({start_dim}, {end_dim})",
        "unflatten": "{input}.unflatten({dim}, {sizes})",
        "narrow": _narrow,
        "select": _along,
        "diagonal": "{input}.diagonal({offset}, {dim1}, {dim2})",
        "unfold": "{input}.unfold({dimension}, {size}, {step})",
        "split": "{input}.split({split_size}, {dim})",
        "split_with_sizes": "{input}.split({split_sizes}, {dim})",
        "chunk": "tuple({input}.chunk({chunks}, {dim}))",
    },
    differences=[
        MASKED_FILL_PROMOTES,
        Difference(
            "getitem.advanced", _OUT_OF_RANGE, _is_subscript_beyond, gives=_subscript_reading_zero
        ),
        Difference(
            "index_select",
            _OUT_OF_RANGE,
            _is_beyond_dim,
            gives=lambda call, input, dim, index: spare_slot(input, dim, index) + call,
        ),
        Difference(
            "gather",
            _OUT_OF_RANGE,
            _is_beyond_dim,
            gives=lambda call, input, dim, index: spare_slot(input, dim, index, wraps=False) + call,
        ),
        Difference(
            "scatter scatter_add",
            _OUT_OF_RANGE,
            _is_beyond_dim,
            gives=lambda call, input, dim, index: (
                spare_slot(input, dim, index, wraps=False) + shortened(call, input, dim)
            ),
        ),
        Difference(
            "embedding",
            _OUT_OF_RANGE,
            lambda input, weight: _is_beyond_dim(weight, 0, input),
            gives=lambda call, input, weight: spare_slot(weight, 0, input, wraps=False) + call,
        ),
        Difference(
            "nll_loss nll_loss.2d", _OUT_OF_RANGE, _is_class_beyond, gives=_nll_loss_reading_zero
        ),
        Difference(
            "cross_entropy",
            _OUT_OF_RANGE,
            # It ignores no class unless it is told to, so PyTorch's default is out of range.
            lambda input, target, ignore_index: _is_class_beyond(
                input, target, 0 if ignore_index == -100 else ignore_index
            ),
            gives=_cross_entropy_reading_zero,
        ),
        Difference(
            "max_unpool2d max_unpool3d", _OUT_OF_RANGE, _is_place_beyond, gives=_unpooling_in_range
        ),
    ],
)
