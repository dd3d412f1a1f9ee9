"""Views, copies and rearrangements."""

from __future__ import annotations

from collections.abc import Sequence

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import Sizes, pad_widths, spread
from gradspec.backends.adapters.frameworks.jax.common import has_no_axis
from refgrad.geometry import Shape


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


def _moved_back_in(input: Operand, dim: int, start: int, length: int) -> str:
    first = 0 if start < 0 else input.shape[dim] - length
    return f"{input}.narrow({dim}, {first}, {length})"


def _pad(input: Operand, pad: Sequence[int], mode: str, value: float | None) -> str:
    widths = pad_widths(input, pad)
    if mode != "constant":
        name = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
        return f"jnp.pad({input}, {widths}, {name!r})"
    if min(pad, default=0) >= 0:
        return f"jnp.pad({input}, {widths}, constant_values={value or 0})"
    # Only this one crops.
    filler = f"jnp.array({value or 0}, {input}.dtype)"
    return f"jax.lax.pad({input}, {filler}, {[(*each, 0) for each in widths]})"


OPERATORS: dict[str, Spelling] = {
    # None of these gives a view that can be written to.
    "permute permute_copy": "jnp.transpose({input}, {dims})",
    "transpose transpose_copy": lambda input, dim0, dim1: (
        None if has_no_axis(input) else f"jnp.swapaxes({input}, {dim0}, {dim1})"
    ),
    "t t_copy": "jnp.transpose({input})",
    "movedim": "jnp.moveaxis({input}, {source}, {destination})",
    "squeeze squeeze_copy": "jnp.squeeze({input}, {dim})",
    "unsqueeze unsqueeze_copy": "jnp.expand_dims({input}, {dim})",
    "expand expand_copy broadcast_to": _expand,
    "expand_as": "jnp.broadcast_to({input}, {other}.shape)",
    "reshape": "jnp.reshape({input}, {shape})",
    "view view_copy": "jnp.reshape({input}, {size})",
    "view_as reshape_as": "jnp.reshape({input}, {other}.shape)",
    "flatten": _flatten,
    "unflatten": _unflatten,
    "narrow": "jax.lax.dynamic_slice_in_dim({input}, {start}, {length}, {dim})",
    "select": "jax.lax.index_in_dim({input}, {index}, {dim}, keepdims=False)",
    "diagonal diagonal_copy": "jnp.diagonal({input}, {offset}, {dim1}, {dim2})",
    "split": _split,
    "split_with_sizes split_with_sizes_copy": "jax.lax.split({input}, {split_sizes}, {dim})",
    "chunk": _chunk,
    "unbind unbind_copy": "jnp.unstack({input}, axis={dim})",
    "tensor_split": "jnp.array_split({input}, {indices_or_sections}, {dim})",
    "vsplit hsplit dsplit": "jnp.{op}({input}, {indices_or_sections})",
    "ravel": "jnp.ravel({input})",
    "linalg.diagonal": "jnp.diagonal({A}, {offset}, {dim1}, {dim2})",
    "atleast_1d atleast_2d atleast_3d": lambda op, tensors: f"jnp.{op}({spread(tensors)})",
    "broadcast_tensors": lambda tensors: f"jnp.broadcast_arrays({spread(tensors)})",
    "meshgrid": lambda tensors, indexing: (
        f"jnp.meshgrid({spread(tensors)}, indexing={indexing or 'ij'!r})"
    ),
    "detach": "jax.lax.stop_gradient({input})",
    # Copies.
    "clone alias_copy": "jnp.copy({input})",
    "to": lambda input, dtype, copy: dtype and f"jnp.astype({input}, {dtype}, copy={copy})",
    "zeros_like": "jnp.zeros_like({input}, {dtype})",
    "new_ones": "jnp.ones({size}, {input}.dtype)",
    "cat": "jnp.concatenate({tensors}, {dim})",
    "stack": "jnp.stack({tensors}, {dim})",
    "flip": "jnp.flip({input}, {dims})",
    "repeat": "jnp.tile({input}, {repeats})",
    "diag tril triu": "jnp.{op}({input}, {diagonal})",
    "diagflat": "jnp.diagflat({input}, {offset})",
    "vstack hstack dstack column_stack": "jnp.{op}({tensors})",
    "block_diag": lambda tensors: f"jax.scipy.linalg.block_diag({spread(tensors)})",
    "fliplr flipud": "jnp.{op}({input})",
    "rot90": "jnp.rot90({input}, {k}, {dims})",
    "roll": lambda input, shifts, dims: (
        f"jnp.roll({input}, {shifts}, {None if dims == () else dims})"
    ),
    "tile": "jnp.tile({input}, {dims})",
    "repeat_interleave": "jnp.repeat({input}, {repeats}, {dim}, total_repeat_length={output_size})",
    "pad pad.reflect pad.replicate pad.circular": _pad,
    "constant_pad_nd": lambda input, pad, value: _pad(input, pad, "constant", value),
}

DIFFERENCES: list[Difference] = [
    Difference(
        "narrow",
        "a slice that would reach outside is moved back in",
        lambda input, dim, start: abs(start) > input.shape[dim],
        gives=_moved_back_in,
    ),
]
