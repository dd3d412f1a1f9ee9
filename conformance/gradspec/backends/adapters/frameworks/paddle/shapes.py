"""Views, copies and rearrangements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import spread
from gradspec.backends.adapters.frameworks.paddle.common import is_number, keywords_of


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


def _pad(input: Operand, pad: Sequence[int], mode: str, value: float | None) -> str | None:
    if mode == "circular" and min(pad, default=0) < 0:
        return None  # Paddle wraps before it crops, and PyTorch after.
    return f"compat_F.pad({input}, {pad}, {mode!r}{keywords_of(value=value)})"


OPERATORS: dict[str, Spelling] = {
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
    "broadcast_to": lambda input, size: f"paddle.broadcast_to({input}, {list(size)})",
    "reshape_as": lambda input, other: _reshaping(input, "reshape", other.shape),
    "ravel": "paddle.ravel({input})",
    "linalg.diagonal": "paddle.linalg.diagonal({A}, {offset}, {dim1}, {dim2})",
    "tensor_split": "paddle.tensor_split({input}, {indices_or_sections}, {dim})",
    "vsplit hsplit dsplit": "paddle.{op}({input}, {indices_or_sections})",
    "atleast_1d atleast_2d atleast_3d": lambda op, tensors: f"paddle.{op}({spread(tensors)})",
    "broadcast_tensors": lambda tensors: f"paddle.broadcast_tensors({list(tensors)})",
    "meshgrid": lambda tensors, indexing: (
        f"paddle.meshgrid({spread(tensors)}{keywords_of(indexing=indexing)})"
    ),
    # Copies of views.
    "alias_copy": "{input}.clone()",
    "t_copy": "{input}.t().clone()",
    "permute_copy": lambda input, dims: f"paddle.transpose({input}, {list(dims)}).clone()",
    "transpose_copy": lambda input, dim0, dim1: (
        f"{_transpose('transpose', input, dim0, dim1)}.clone()"
    ),
    "squeeze_copy": "{input}.squeeze({dim}).clone()",
    "unsqueeze_copy": "{input}.unsqueeze({dim}).clone()",
    "expand_copy": lambda input, size: f"{input}.expand({list(size)}).clone()",
    "view_copy": lambda input, size: (
        (view := _reshaping(input, "reshape", size)) and f"{view}.clone()"
    ),
    "diagonal_copy": "{input}.diagonal({offset}, {dim1}, {dim2}).clone()",
    "unfold_copy": "{input}.unfold({dimension}, {size}, {step}).clone()",
    "split_with_sizes_copy": (
        "[each.clone() for each in paddle.split({input}, {split_sizes}, {dim})]"
    ),
    "unbind_copy": "[each.clone() for each in paddle.unbind({input}, {dim})]",
    # Copies and fills.
    "to": lambda input, dtype, copy: f"{input}.to({dtype}{keywords_of(copy=copy or None)})",
    "zeros_like": "paddle.zeros_like({input}, {dtype})",
    "zero_": "{input}.zero_()",
    "new_ones": lambda input, size: f"{input}.new_ones({list(size)})",
    "fill_": lambda input, value: f"{input}.fill_({value})" if is_number(value) else None,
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
    "vstack hstack dstack column_stack block_diag cartesian_prod": lambda op, tensors: (
        f"paddle.{op}({list(tensors)})"
    ),
    "combinations": "paddle.combinations({input}, {r}, {with_replacement})",
    "fliplr": "paddle.flip({input}, 1)",
    "flipud": "paddle.flip({input}, 0)",
    "rot90": lambda input, k, dims: f"paddle.rot90({input}, {k}, {list(dims)})",
    "roll": lambda input, shifts, dims: (
        f"paddle.roll({input}, {shifts}, {None if dims == () else dims})"
    ),
    "tile": lambda input, dims: f"paddle.tile({input}, {list(dims)})",
    "repeat_interleave": lambda input, repeats, dim, output_size: (
        f"paddle.repeat_interleave({input}, {repeats}, {dim}{keywords_of(output_size=output_size)})"
    ),
    "pixel_shuffle": "F.pixel_shuffle({input}, {upscale_factor})",
    "pixel_unshuffle": "F.pixel_unshuffle({input}, {downscale_factor})",
    "channel_shuffle": "F.channel_shuffle({input}, {groups})",
    "diagflat": "paddle.diagflat({input}, {offset})",
    "diag_embed": "paddle.diag_embed({input}, {offset}, {dim1}, {dim2})",
    "pad pad.reflect pad.replicate pad.circular": _pad,
    "constant_pad_nd": "compat_F.pad({input}, {pad}, value={value})",
    "slice_scatter": _slice_scatter,
    "select_scatter": "paddle.select_scatter({input}, {src}, {dim}, {index})",
    "diagonal_scatter": "paddle.diagonal_scatter({input}, {src}, {offset}, {dim1}, {dim2})",
    "uniform_": "{input}.uniform_({from_}, {to})",
    "normal_ log_normal_": "{input}.{op}({mean}, {std})",
    "exponential_": "{input}.exponential_({lambd})",
    "geometric_": "{input}.geometric_({p})",
}

DIFFERENCES: list[Difference] = [
    Difference(
        "t",
        "the transpose of a vector is that very tensor, and not a view",
        lambda input: input.ndim < 2,
        gives="{input}",
    ),
]
