"""Views, copies and rearrangements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes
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


OPERATORS: dict[str, Spelling] = {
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
    "select": lambda input, dim, index: f"{input}[{along(input, dim, index)}]",
    "diagonal": "mx.diagonal({input}, {offset}, {dim1}, {dim2})",
    "as_strided": _as_strided,
    "split": _split,
    "split_with_sizes": _split_with_sizes,
    "chunk": _chunk,
    "unbind": "mx.unstack({input}, axis={dim})",
}

DIFFERENCES: list[Difference] = []
