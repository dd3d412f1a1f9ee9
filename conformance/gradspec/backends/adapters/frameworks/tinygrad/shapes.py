"""Views, copies and rearrangements."""

from __future__ import annotations

from collections.abc import Sequence

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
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


OPERATORS: dict[str, Spelling] = {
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
        f"{input}.permute({moved(input.ndim, source, destination)})"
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
    "select": along,
    "diagonal": "{input}.diagonal({offset}, {dim1}, {dim2})",
    "unfold": "{input}.unfold({dimension}, {size}, {step})",
    "split": "{input}.split({split_size}, {dim})",
    "split_with_sizes": "{input}.split({split_sizes}, {dim})",
    "chunk": "tuple({input}.chunk({chunks}, {dim}))",
}

DIFFERENCES: list[Difference] = []
