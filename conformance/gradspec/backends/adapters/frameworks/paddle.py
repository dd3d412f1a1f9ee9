"""PaddlePaddle in dynamic mode. `paddle.compat` serves where it has PyTorch's form of a call."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Framework
from gradspec.model.program import SYMBOLS

_FUNCTIONS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "remainder": "remainder",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less_than",
    "le": "less_equal",
    "gt": "greater_than",
    "ge": "greater_equal",
}


def _is_number(argument: Any) -> bool:
    return isinstance(argument, int | float)


def _options(**options: Any) -> str:
    """Keyword arguments to append to a call. Those that are `None` are left out."""
    return "".join(f", {name}={each!r}" for name, each in options.items() if each is not None)


def _binary(op: str, input: Any, other: Any, **options: Any) -> str | None:
    """The functions take only tensors. Numbers go with the symbols, or with `scale_`."""
    stem, keywords = op.removesuffix("_"), _options(**options)
    if not (_is_number(input) or _is_number(other)):
        name = _FUNCTIONS[stem]
        if op == stem:
            return f"paddle.{name}({input}, {other}{keywords})"
        return f"{input}.{name}_({other}{keywords})"
    if keywords:
        return None
    if op == stem:
        return f"{input} {SYMBOLS[op]} {other}"
    scalings = {"mul_": f"{other}", "add_": f"bias={other}", "sub_": f"bias={-other}"}
    return f"{input}.scale_({scalings[op]})" if op in scalings else None


def _clip(op: str, input: Operand, min: Any, max: Any) -> str | None:
    if isinstance(min, Operand) or isinstance(max, Operand):
        return None  # A tensor would only stand for a number.
    return f"{input}.{op.replace('clamp', 'clip')}({min}, {max})"


def _transpose(op: str, input: Operand, dim0: int, dim1: int) -> str:
    order = list(range(input.ndim))
    if order:
        order[dim0], order[dim1] = order[dim1], order[dim0]
    return f"{input}.{op}({order})"


def _select(input: Operand, dim: int, index: int) -> str:
    before = range(input.ndim)[dim]
    return f"{input}[{':, ' * before}{index}]"


def _as_strided(input: Operand, size: Any, stride: Any, storage_offset: int | None) -> str:
    # The offset is in bytes, and counts from the start of the memory even when it is left out.
    offset = f"{input}.offset" if storage_offset is None else storage_offset * input.values.itemsize
    return f"paddle.as_strided({input}, {list(size)}, {list(stride)}, {offset})"


def _reshaping(input: Operand, method: str, sizes: Any) -> str | None:
    if 0 in sizes and input.values.size:
        return None  # A size of 0 means "as in the input", unless that is empty.
    if sizes and tuple(sizes) == input.shape and input.values.size:
        sizes = [-1, *sizes[1:]]  # Its own shape would give the tensor itself, and not a view.
    return f"{input}.{method}({list(sizes)})"


def _slice_scatter(
    input: Operand, src: Operand, dim: int, start: int | None, end: int | None, step: int
) -> str:
    ends = f"[{start or 0}], [{input.shape[dim] if end is None else end}]"
    return f"paddle.slice_scatter({input}, {src}, [{dim}], {ends}, [{step}])"


def _scatter(
    op: str, input: Operand, dim: int, index: Any, src: Any, value: Any, reduce: Any
) -> str:
    source = value if src is None else src
    return f"{input}.{op}({dim}, {index}, {source}{_options(reduce=reduce)})"


def _norm(input: Operand, p: Any, dim: Any, keepdim: bool, dtype: Any) -> str:
    # With two dimensions and a number, `paddle.norm` would give a norm of the matrix.
    name = "norm" if isinstance(p, str) else "vector_norm"
    axis = list(dim) if isinstance(dim, tuple) else dim
    return f"paddle.linalg.{name}({input}, {p!r}, {axis}, {keepdim}{_options(dtype=dtype)})"


def _convolution(
    op: str,
    input: Operand,
    weight: Operand,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> str | None:
    if padding == "same" and dilation != 1:
        return None  # Padding "same" resets the dilation to 1.
    options = _options(stride=stride, padding=padding, dilation=dilation, groups=groups)
    return f"F.{op}({input}, {weight}, {bias}{options})"


def _avg_pool(
    op: str,
    input: Operand,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> str:
    options = _options(exclusive=not count_include_pad, divisor_override=divisor_override)
    return f"F.{op}({input}, {kernel_size}, {stride}, {padding}, {ceil_mode}{options})"


def _batch_norm(
    input: Operand,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> str | None:
    if running_mean is None or running_var is None:
        return None
    operands = f"{input}, {running_mean}, {running_var}, {weight}, {bias}"
    # Paddle's momentum is the share of the old value.
    return f"F.batch_norm({operands}, {training}, {1.0 - momentum}, {eps})"


def _with_biased_variance(call: str, input: Operand, running_var: Operand, momentum: float) -> str:
    """PyTorch's update, less the part that Bessel's correction adds."""
    dims, count = [0, *range(2, input.ndim)], input.values.size // max(input.shape[1], 1)
    return (
        f"normalised = {call}; data = {input}.detach().double()\n"
        f"variance = ((data - data.mean({dims}, True)) ** 2).mean({dims})\n"
        f"{running_var}.data.sub_(variance * {momentum / max(count - 1, 1)})\n"
        "normalised"
    )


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
    options = _options(
        attn_mask=attn_mask, is_causal=is_causal or None, scale=scale, enable_gqa=enable_gqa or None
    )
    return f"compat_F.scaled_dot_product_attention({query}, {key}, {value}{options})"


def _has_window_in_padding(
    input: Operand, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool
) -> bool:
    kernels, steps, pads = map(np.array, (kernel_size, stride or kernel_size, padding))
    if any(each.ndim and each.size != input.ndim - 2 for each in (kernels, steps, pads)):
        return False
    sizes = np.array(input.shape[2:])
    last_starts = np.ceil((sizes + 2 * pads - kernels) / steps) * steps - pads
    return ceil_mode and bool((last_starts >= sizes).any())


def _weighs_nothing(target: Operand, ignore_index: int, reduction: str) -> bool:
    """Paddle takes such a mean to be 0, and PyTorch takes it to be NaN."""
    return reduction == "mean" and bool((target.values == ignore_index).all())


def _nll_loss(
    input: Operand, target: Operand, weight: Any, ignore_index: int, reduction: str
) -> str | None:
    if _weighs_nothing(target, ignore_index, reduction):
        return None
    return f"F.nll_loss({input}, {target}, {weight}, {ignore_index}, {reduction!r})"


def _cross_entropy(
    input: Operand,
    target: Operand,
    weight: Any,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
) -> str | None:
    is_soft = "float" in target.dtype
    if _weighs_nothing(target, ignore_index, reduction):
        return None
    if weight is not None and (is_soft or label_smoothing):
        return None  # It weighs each sample, and not each class.
    if is_soft and not np.allclose(target.values.astype(float).sum(min(1, target.ndim - 1)), 1):
        return None  # Soft labels must add up to 1.
    options = _options(soft_label=is_soft or None, label_smoothing=label_smoothing or None)
    arguments = f"{input}, {target}, {weight}, {ignore_index}, {reduction!r}"
    return f"F.cross_entropy({arguments}, axis={1 if input.ndim > 2 else -1}{options})"


ADAPTER = Framework(
    setup="""\
import paddle
import paddle.compat.nn.functional as compat_F
import paddle.nn.functional as F
paddle.disable_signal_handler()  # It can hang once memory is corrupt.
def to_numpy(tensor):
    return (tensor.astype("float32") if tensor.dtype == paddle.bfloat16 else tensor).numpy()
def grad(outputs, inputs, cotangents, create_graph=False):
    pairs = [(y, v) for y, v in zip(outputs, cotangents) if y is not None and not y.stop_gradient]
    if not pairs:
        return [None] * len(inputs)
    # The clones are distinct even where two outputs are one tensor, which Paddle would refuse.
    outputs, cotangents = [y.clone() for y, _ in pairs], [v for _, v in pairs]
    with paddle.enable_grad():  # An error in backward can leave recording off.
        return paddle.grad(
            outputs, inputs, cotangents, create_graph=create_graph, allow_unused=True
        )
""",
    version="paddle.__version__",
    dtypes={
        name: f"paddle.{name}"
        for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "bool")
    },
    tensor="paddle.to_tensor({array}, {dtype})",
    to_numpy="to_numpy({tensor})",
    dtype_name="{tensor}.dtype.name.lower()",
    track="{tensor}.stop_gradient = False",
    no_grad="paddle.no_grad()",
    seed="paddle.seed({seed})",
    vjp="grad({function}({inputs}), [{inputs}], {cotangents}, create_graph={create_graph})",
    order=2,
    # Paddle says of each that its gradient has no gradient.
    once_differentiable="""
        asin atan atan2 ceil cosh erf erfinv floor frac lerp lgamma log1p reciprocal remainder round
        sinh tan trunc dropout gelu hardshrink hardtanh layer_norm log_softmax logsigmoid prelu
        rrelu softmax softshrink threshold addmm baddbmm dot linalg.cross mv
        scaled_dot_product_attention amax amin cumsum dist kthvalue max.all median median.all
        min.all mode norm prod sort sum_to_size topk trace as_strided diagonal expand_as flatten
        narrow unfold setitem.basic copy_ diag diagonal_scatter fill_ select_scatter slice_scatter
        tril triu zero_ geometric_ log_normal_ normal_ uniform_ embedding masked_scatter scatter
        adaptive_max_pool2d avg_pool3d conv2d.depthwise conv_transpose2d conv_transpose3d max_pool2d
        max_pool3d max_unpool2d max_unpool3d binary_cross_entropy cross_entropy kl_div
        multi_margin_loss multilabel_margin_loss nll_loss nll_loss.2d smooth_l1_loss
        cholesky_inverse cholesky_solve linalg.cholesky linalg.eigh linalg.inv linalg.lu_factor
        linalg.lu_solve linalg.qr linalg.solve linalg.solve_triangular linalg.svd
    """,
    # `expand`, `split` and `chunk` copy.
    mutable_views=(
        "getitem.basic select narrow diagonal t transpose permute movedim squeeze unsqueeze view "
        "view_as reshape flatten unflatten unfold as_strided unbind detach contiguous to"
    ),
    version_check="has been modified by an inplace operation",
    symbols="+ - * / % ** @ == != < <= > >=",
    lacks=(
        r"^NotImplementedError|\(Unimplemented\)|kernel .* is not registered"
        # Second derivatives that are missing for some calls only.
        r"|doesn't have any grad op|_double_grad only support|`is_test = True` CANNOT be used"
    ),
    # A null pointer comes as a `ValueError` too.
    refuses=(
        r"^(TypeError|ValueError|AssertionError)(?!.*null)|^IndexError: \(OutOfRange\)"
        r"|cannot reshape tensor of 0 elements"
    ),
    operators={
        # Elementwise.
        "abs neg reciprocal sqrt rsqrt exp log log1p sin cos tan asin acos atan sinh cosh tanh "
        "sigmoid erf erfinv lgamma floor ceil trunc frac sign real imag": "paddle.{op}({input})",
        "abs_ neg_ reciprocal_ sqrt_ rsqrt_ exp_ log_ log1p_ sin_ cos_ tan_ asin_ acos_ atan_ "
        "sinh_ cosh_ tanh_ sigmoid_ erfinv_ lgamma_ floor_ ceil_ trunc_ frac_": "{input}.{op}()",
        "erf_": "paddle.erf_({input})",
        "round round_": "{input}.{op}({decimals})",
        "add add_ sub sub_": lambda op, input, other, alpha: _binary(
            op, input, other, alpha=None if alpha == 1 else alpha
        ),
        "div div_": lambda op, input, other, rounding_mode: _binary(
            op, input, other, rounding_mode=rounding_mode
        ),
        # The comparisons in place are left out, as they turn their target into booleans.
        "mul mul_ remainder remainder_ eq ne lt le gt ge": lambda op, input, other: _binary(
            op, input, other
        ),
        "pow": lambda input, exponent: (
            f"({input}) ** {exponent}" if _is_number(input) else f"paddle.pow({input}, {exponent})"
        ),
        "pow_": "{input}.pow_({exponent})",
        "atan2 maximum minimum": "paddle.{op}({input}, {other})",
        "lerp lerp_": lambda op, input, end, weight: (
            f"{input}.{op}({end}, {float(weight) if _is_number(weight) else weight})"
        ),
        "clamp clamp_": _clip,
        "where": "paddle.where({condition}, {input}, {other})",
        # Activations and normalisations.
        "relu relu_ silu": "F.{op}({input})",
        "silu_": "F.silu({input}, inplace=True)",
        "logsigmoid": "F.log_sigmoid({input})",
        "threshold": "F.thresholded_relu({input}, {threshold}, {value})",
        "threshold_": "F.thresholded_relu_({input}, {threshold}, {value})",
        "hardtanh hardtanh_": "F.{op}({input}, {min_val}, {max_val})",
        "hardshrink softshrink": "F.{op}({input}, {lambd})",
        "leaky_relu leaky_relu_": "F.{op}({input}, {negative_slope})",
        "elu elu_": "F.{op}({input}, {alpha})",
        "prelu": "F.prelu({input}, {weight})",
        "rrelu": "F.rrelu({input}, {lower}, {upper}, {training})",
        "softplus": "F.softplus({input}, {beta}, {threshold})",
        "gelu": "F.gelu({input}, {approximate})",
        "glu": "F.glu({input}, {dim})",
        "softmax log_softmax": "F.{op}({input}, {dim}, {dtype})",
        "dropout": "F.dropout({input}, {p}, training={training})",
        "dropout_": "F.dropout({input}, {p}, training={training}, inplace=True)",
        "layer_norm": "F.layer_norm({input}, {normalized_shape}, {weight}, {bias}, {eps})",
        "batch_norm": _batch_norm,
        # Products.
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
        # Reductions.
        "sum mean prod": "paddle.{op}({input}, {dim}, keepdim={keepdim}, dtype={dtype})",
        "amax amin": "paddle.{op}({input}, {dim}, {keepdim})",
        "cumsum cumsum_": "{input}.{op}({dim}, {dtype})",
        "sum_to_size": lambda input, size: (
            f"paddle.reduce_as({input}, paddle.zeros({list(size)}, {input}.dtype))"
        ),
        "trace": "paddle.trace({input})",
        "norm": _norm,
        "dist": "paddle.dist({input}, {other}, {p})",
        "max min median": "paddle.compat.{op}({input}, {dim}, keepdim={keepdim})",
        "max.all min.all median.all": "paddle.compat.{op}({input})",
        "sort": "paddle.compat.sort({input}, {dim}, {descending}, {stable})",
        "topk": "paddle.topk({input}, {k}, {dim}, {largest}, {sorted})",
        "kthvalue": "paddle.kthvalue({input}, {k}, {dim}, {keepdim})",
        "mode": "paddle.mode({input}, {dim}, {keepdim})",
        "histc": "paddle.histogram({input}, {bins}, {min}, {max})",
        # Views.
        "getitem.basic getitem.advanced": "{input}[{index}]",
        "setitem.basic setitem.advanced": "{input}[{index}] = {value}",
        "select": _select,
        "detach detach_ t t_ contiguous clone": "{input}.{op}()",
        "permute": lambda input, dims: f"paddle.transpose({input}, {list(dims)})",
        "transpose transpose_": _transpose,
        "movedim": "paddle.moveaxis({input}, {source}, {destination})",
        "squeeze squeeze_ unsqueeze unsqueeze_": "{input}.{op}({dim})",
        "expand": lambda input, size: f"{input}.expand({list(size)})",
        "expand_as view_as": "{input}.{op}({other})",
        "view": lambda input, size: _reshaping(input, "view", size),
        "reshape": lambda input, shape: _reshaping(input, "reshape", shape),
        "flatten": "{input}.flatten({start_dim}, {end_dim})",
        "unflatten": "{input}.unflatten({dim}, {sizes})",
        "narrow": "{input}.narrow({dim}, {start}, {length})",
        "diagonal": "{input}.diagonal({offset}, {dim1}, {dim2})",
        "unfold": "{input}.unfold({dimension}, {size}, {step})",
        "as_strided": _as_strided,
        # An empty dimension gives no parts, where PyTorch gives an empty one.
        "split": lambda input, split_size, dim: (
            f"paddle.compat.split({input}, {split_size}, {dim})" if input.shape[dim] else None
        ),
        "split_with_sizes": "paddle.split({input}, {split_sizes}, {dim})",
        "chunk": "paddle.chunk({input}, {chunks}, {dim})",
        "unbind": "paddle.unbind({input}, {dim})",
        # Copies and fills.
        "to": lambda input, dtype, copy: f"{input}.to({dtype}{_options(copy=copy or None)})",
        "zeros_like": "paddle.zeros_like({input}, {dtype})",
        "zero_": "{input}.zero_()",
        "new_ones": lambda input, size: f"{input}.new_ones({list(size)})",
        "fill_": lambda input, value: f"{input}.fill_({value})" if _is_number(value) else None,
        # `Tensor.copy_` is not recorded. `assign` is, but it neither broadcasts nor converts.
        "copy_": lambda input, src: (
            f"paddle.assign({src}, {input})"
            if (input.shape, input.dtype) == (src.shape, src.dtype)
            else None
        ),
        "resize_": lambda input, size: f"{input}.resize_({list(size)})",
        "cat": "paddle.concat({tensors}, {dim})",
        "stack": "paddle.stack({tensors}, {dim})",
        "flip": lambda input, dims: f"paddle.flip({input}, {list(dims)})",
        "repeat": lambda input, repeats: f"paddle.tile({input}, {list(repeats)})",
        "diag tril triu": "paddle.{op}({input}, {diagonal})",
        "tril_ triu_": "{input}.{op}({diagonal})",
        "slice_scatter": _slice_scatter,
        "select_scatter": "paddle.select_scatter({input}, {src}, {dim}, {index})",
        "diagonal_scatter": "paddle.diagonal_scatter({input}, {src}, {offset}, {dim1}, {dim2})",
        "uniform_": "{input}.uniform_({from_}, {to})",
        "normal_ log_normal_": "{input}.{op}({mean}, {std})",
        "exponential_": "{input}.exponential_({lambd})",
        "geometric_": "{input}.geometric_({p})",
        # Indices and masks.
        "index_select": "paddle.index_select({input}, {index}, {dim})",
        "index_add index_add_": "{input}.{op}({index}, {dim}, {source}, alpha={alpha})",
        "index_fill index_fill_": "{input}.{op}({index}, {dim}, {value})",
        "index_put index_put_": "{input}.{op}({indices}, {values}, {accumulate})",
        "gather": "paddle.take_along_axis({input}, {index}, {dim}, broadcast=False)",
        "scatter scatter_": _scatter,
        "scatter_add scatter_add_": "{input}.{op}({dim}, {index}, {src})",
        "masked_select": "paddle.masked_select({input}, {mask})",
        "masked_fill masked_fill_": "{input}.{op}({mask}, {value})",
        "masked_scatter masked_scatter_": "{input}.{op}({mask}, {source})",
        "nonzero": "paddle.nonzero({input}, {as_tuple})",
        "embedding": (
            "F.embedding({input}, {weight}, {padding_idx}, {max_norm}, {norm_type}, "
            "scale_grad_by_freq={scale_grad_by_freq})"
        ),
        # Convolution and pooling.
        "conv2d conv2d.dilated conv2d.depthwise conv3d conv3d.dilated": _convolution,
        "conv_transpose2d": (
            "F.conv2d_transpose({input}, {weight}, {bias}, {stride}, {padding}, "
            "{output_padding}, groups={groups}, dilation={dilation})"
        ),
        "conv_transpose3d": (
            "F.conv3d_transpose({input}, {weight}, {bias}, {stride}, {padding}, "
            "{output_padding}, groups={groups}, dilation={dilation})"
        ),
        "avg_pool2d avg_pool3d": _avg_pool,
        "max_pool2d max_pool3d": (
            "F.{op}({input}, {kernel_size}, {stride}, {padding}, {return_indices}, {ceil_mode})"
        ),
        "max_unpool2d max_unpool3d": (
            "F.{op}({input}, {indices}, {kernel_size}, {stride}, {padding}, "
            "output_size={output_size})"
        ),
        "adaptive_avg_pool2d": "F.adaptive_avg_pool2d({input}, {output_size})",
        "adaptive_max_pool2d": "F.adaptive_max_pool2d({input}, {output_size}, {return_indices})",
        # Losses.
        "l1_loss mse_loss soft_margin_loss": "F.{op}({input}, {target}, {reduction})",
        # It is defined as Huber's loss divided by `beta`.
        "smooth_l1_loss": lambda input, target, reduction, beta: (
            f"F.smooth_l1_loss({input}, {target}, {reduction!r}, {beta}, is_huber=False)"
            if beta
            else None
        ),
        "kl_div": "F.kl_div({input}, {target}, {reduction}, {log_target})",
        "binary_cross_entropy": "F.{op}({input}, {target}, {weight}, {reduction})",
        "nll_loss nll_loss.2d": _nll_loss,
        "cross_entropy": _cross_entropy,
        "multi_margin_loss": lambda input, target, p, margin, weight, reduction: (
            f"F.multi_margin_loss({input}, {target}, {p}, {margin}, {weight}, {reduction!r})"
            if input.ndim > 1
            else None
        ),
        "multilabel_margin_loss": "F.multi_label_margin_loss({input}, {target}, {reduction})",
        # Linear algebra.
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
    },
    differences=[
        Difference(
            "avg_pool2d avg_pool3d max_pool2d max_pool3d",
            "`ceil_mode` adds a last window even beyond the input, where it has nothing to pool",
            _has_window_in_padding,
            undefined=True,
        ),
        Difference(
            "cholesky_inverse",
            "the result is a function of both triangles of the factor",
            gives="torch.linalg.inv({L}.mT @ {L} if {upper} else {L} @ {L}.mT)",
        ),
        Difference(
            "t",
            "the transpose of a vector is that very tensor, and not a view",
            lambda input: input.ndim < 2,
            gives="{input}",
        ),
        Difference("histc", "the counts of a histogram are integers", gives="{call}.long()"),
        Difference(
            "batch_norm",
            "the running variance follows the biased variance of the batch",
            lambda input, training, momentum: training and momentum and input.values.size,
            gives=_with_biased_variance,
        ),
        Difference(
            "embedding",
            "the padding index gives zeros, whatever its row holds",
            lambda input, weight, padding_idx: (
                padding_idx is not None and (input.values == padding_idx % weight.shape[0]).any()
            ),
            gives=lambda call, input, weight, padding_idx: (
                f"{call}.masked_fill(({input} == {padding_idx % weight.shape[0]})[..., None], 0)"
            ),
        ),
        Difference(
            "cross_entropy",
            "the losses for soft labels keep the dimension of the classes, with size 1",
            lambda target, reduction, label_smoothing: (
                reduction == "none" and ("float" in target.dtype or label_smoothing)
            ),
            gives=lambda call, input: f"{call}.unsqueeze({min(input.ndim - 1, 1)})",
        ),
    ],
)
