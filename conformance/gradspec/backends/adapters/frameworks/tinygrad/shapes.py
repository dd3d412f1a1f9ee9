"""Views, copies and rearrangements."""

from __future__ import annotations

from collections.abc import Sequence

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.calls import spread
from gradspec.backends.adapters.frameworks.tinygrad.common import (
    along,
    moved,
)


def _narrow(input: Operand, dim: int, start: int, length: int) -> str | None:
    first = start + input.shape[dim] if start < 0 else start
    return along(input, dim, f"{first}:{first + length}")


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


def _unbind(input: Operand, dim: int) -> str:
    return f"[{', '.join(str(along(input, dim, each)) for each in range(input.shape[dim]))}]"


OPERATORS: dict[str, Spelling] = {
    # Copies
    "clone contiguous detach": "{input}.{op}()",
    "to": lambda input, dtype: dtype and f"{input}.cast({dtype})",
    "zeros_like": "{input}.zeros_like(dtype={dtype})",
    "cat stack": _joined,
    "repeat": "{input}.repeat({repeats})",
    "diag": _diag,
    "tril triu": "{input}.{op}({diagonal})",
    "alias_copy": "{input}.clone()",
    "diagflat": "{input}.flatten().diag()",
    "fliplr": "{input}.flip(1)",
    "flipud": "{input}.flip(0)",
    "roll": lambda input, shifts, dims: f"{input}.roll({shifts}, {None if dims == () else dims})",
    "tile": lambda input, dims: f"{input}.repeat({(1,) * (input.ndim - len(dims)) + tuple(dims)})",
    "repeat_interleave": lambda input, repeats, dim: (
        f"{input}.repeat_interleave({repeats}, {dim})" if isinstance(repeats, int) else None
    ),
    "pad pad.reflect pad.replicate pad.circular": lambda input, pad, mode, value: (
        f"{input}.pad({pad}, {mode!r}, {value or 0})"
    ),
    "constant_pad_nd": "{input}.pad({pad}, value={value})",
    "pixel_shuffle": (
        "{input}.rearrange('... (c a b) h w -> ... c (h a) (w b)', "
        "a={upscale_factor}, b={upscale_factor})"
    ),
    "pixel_unshuffle": (
        "{input}.rearrange('... c (h a) (w b) -> ... (c a b) h w', "
        "a={downscale_factor}, b={downscale_factor})"
    ),
    "channel_shuffle": "{input}.rearrange('n (g c) ... -> n (c g) ...', g={groups})",
    # Views
    "permute permute_copy": "{input}.permute({dims})",
    "flip": "{input}.flip({dims})",
    "transpose transpose_copy": "{input}.transpose({dim0}, {dim1})",
    "t t_copy": lambda input: f"{input}.T" if input.ndim == 2 else None,
    "movedim": lambda input, source, destination: (
        f"{input}.permute({moved(input.ndim, source, destination)})"
    ),
    "squeeze squeeze_copy": _squeeze,
    "unsqueeze unsqueeze_copy": "{input}.unsqueeze({dim})",
    "expand expand_copy broadcast_to": "{input}.expand({size})",
    "view view_copy": "{input}.view({size})",
    "expand_as": "{input}.expand({other}.shape)",
    "view_as reshape_as": "{input}.view({other}.shape)",
    "reshape": "{input}.reshape({shape})",
    "flatten": "{input}.flatten({start_dim}, {end_dim})",
    "unflatten": "{input}.unflatten({dim}, {sizes})",
    "narrow": _narrow,
    "select": along,
    "diagonal diagonal_copy": "{input}.diagonal({offset}, {dim1}, {dim2})",
    "unfold unfold_copy": "{input}.unfold({dimension}, {size}, {step})",
    "split": "{input}.split({split_size}, {dim})",
    "split_with_sizes split_with_sizes_copy": "{input}.split({split_sizes}, {dim})",
    "chunk": "tuple({input}.chunk({chunks}, {dim}))",
    "unbind unbind_copy": _unbind,
    "ravel": "{input}.flatten()",
    "linalg.diagonal": "{A}.diagonal({offset}, {dim1}, {dim2})",
    "meshgrid": lambda tensors, indexing: (
        f"Tensor.meshgrid({spread(tensors)}, indexing={indexing or 'ij'!r})"
    ),
}

DIFFERENCES: list[Difference] = []
