"""Views, copies and rearrangements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes, pad_widths, spread
from gradspec.backends.adapters.frameworks.mlx.common import along


def _narrow(input: Operand, dim: int, start: int, length: int) -> str:
    end = start + length
    return f"{input}[{along(input, dim, slice(start, None if start < 0 <= end else end))}]"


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


def _pad(input: Operand, pad: Sequence[int], mode: str, value: float | None) -> str:
    if mode != "constant":
        return f"mx.pad({input}, {pad_widths(input, pad)}, {mode.replace('replicate', 'edge')!r})"
    return f"mx.pad({input}, {pad_widths(input, pad)}, constant_values={value or 0})"


def _split_along(op: str, input: Operand, indices_or_sections: Sizes) -> str:
    axis = {"vsplit": 0, "hsplit": min(input.ndim - 1, 1), "dsplit": 2}[op]
    return f"mx.split({input}, {indices_or_sections}, {axis})"


def _tensor_split(input: Operand, indices_or_sections: Sizes, dim: int) -> str:
    cuts = indices_or_sections
    if isinstance(cuts, int) and input.shape[dim] % cuts:  # A count must divide the size.
        parts = np.array_split(range(input.shape[dim]), cuts)
        return _split_with_sizes(input, [len(each) for each in parts], dim)
    return f"mx.split({input}, {cuts}, {dim})"


OPERATORS: dict[str, Spelling] = {
    # Copies.
    "clone alias_copy": "mx.array({input})",
    "contiguous": "mx.contiguous({input})",
    "to": lambda input, dtype, copy: dtype and f"{input}.astype({dtype})",
    "zeros_like": "mx.zeros_like({input}, {dtype})",
    "new_ones": "mx.ones({size}, {input}.dtype)",
    "cat": "mx.concatenate({tensors}, {dim})",
    "stack": "mx.stack({tensors}, {dim})",
    "flip": "mx.flip({input}, {dims})",
    "repeat": "mx.tile({input}, {repeats})",
    "diag tril triu": "mx.{op}({input}, {diagonal})",
    "diagflat": "mx.diag({input}.flatten(), {offset})",
    "vstack": "mx.concatenate([mx.atleast_2d(each) for each in {tensors}], 0)",
    "hstack": lambda tensors: (
        f"mx.concatenate([mx.atleast_1d(each) for each in {tensors}], {int(tensors[0].ndim > 1)})"
    ),
    "dstack": "mx.concatenate([mx.atleast_3d(each) for each in {tensors}], 2)",
    "fliplr": "mx.flip({input}, 1)",
    "flipud": "mx.flip({input}, 0)",
    "roll": lambda input, shifts, dims: (
        f"mx.roll({input}, {shifts}, {None if dims == () else dims})"
    ),
    "tile": "mx.tile({input}, {dims})",
    "repeat_interleave": lambda input, repeats, dim: (
        f"mx.repeat({input}, {repeats}, {dim})" if isinstance(repeats, int) else None
    ),
    "pad pad.reflect pad.replicate": _pad,
    "constant_pad_nd": lambda input, pad, value: _pad(input, pad, "constant", value),
    # What are views in PyTorch.
    "detach": "mx.stop_gradient({input})",
    "permute permute_copy": "mx.transpose({input}, {dims})",
    "transpose transpose_copy": "mx.swapaxes({input}, {dim0}, {dim1})",
    "t t_copy": "{input}.T",
    "movedim": lambda input, source, destination: (
        f"mx.moveaxis({input}, {source}, {destination})" if isinstance(source, int) else None
    ),
    "squeeze squeeze_copy": "mx.squeeze({input}, {dim})",
    "unsqueeze unsqueeze_copy": "mx.expand_dims({input}, {dim})",
    "expand expand_copy broadcast_to": _expand,
    "expand_as": "mx.broadcast_to({input}, {other}.shape)",
    "reshape": "mx.reshape({input}, {shape})",
    "view view_copy": "mx.reshape({input}, {size})",
    "view_as reshape_as": "mx.reshape({input}, {other}.shape)",
    "flatten": "mx.flatten({input}, {start_dim}, {end_dim})",
    "unflatten": "mx.unflatten({input}, {dim}, {sizes})",
    "narrow": _narrow,
    "select": lambda input, dim, index: f"{input}[{along(input, dim, index)}]",
    "diagonal diagonal_copy": "mx.diagonal({input}, {offset}, {dim1}, {dim2})",
    "as_strided": _as_strided,
    "split": _split,
    "split_with_sizes split_with_sizes_copy": _split_with_sizes,
    "chunk": _chunk,
    "unbind unbind_copy": "mx.unstack({input}, axis={dim})",
    "tensor_split": _tensor_split,
    "vsplit hsplit dsplit": _split_along,
    "ravel": "mx.flatten({input})",
    "linalg.diagonal": "mx.diagonal({A}, {offset}, {dim1}, {dim2})",
    "atleast_1d atleast_2d atleast_3d": lambda op, tensors: f"mx.{op}({spread(tensors)})",
    "broadcast_tensors": lambda tensors: f"mx.broadcast_arrays({spread(tensors)})",
    "meshgrid": lambda tensors, indexing: (
        f"mx.meshgrid({spread(tensors)}, indexing={indexing or 'ij'!r})"
    ),
}

DIFFERENCES: list[Difference] = []
