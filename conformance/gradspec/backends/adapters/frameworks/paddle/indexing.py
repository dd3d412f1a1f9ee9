"""Indices and masks."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.paddle.common import keywords_of


def _scatter(
    op: str, input: Operand, dim: int, index: Any, src: Any, value: Any, reduce: Any
) -> str:
    source = value if src is None else src
    return f"{input}.{op}({dim}, {index}, {source}{keywords_of(reduce=reduce)})"


OPERATORS: dict[str, Spelling] = {
    "index_select": "paddle.index_select({input}, {index}, {dim})",
    "index_add index_add_": "{input}.{op}({index}, {dim}, {source}, alpha={alpha})",
    "index_fill index_fill_": "{input}.{op}({index}, {dim}, {value})",
    "index_put index_put_": "{input}.{op}({indices}, {values}, {accumulate})",
    "gather": "paddle.take_along_axis({input}, {index}, {dim}, broadcast=False)",
    "scatter scatter_": _scatter,
    "scatter_add scatter_add_": "{input}.{op}({dim}, {index}, {src})",
    "masked_select": "paddle.masked_select({input}, {mask})",
    "masked_fill masked_fill_": "{input}.{op}({mask}, {value})",
    "masked_scatter masked_scatter_": lambda op, input, mask, source: (
        # It does refuse any other mask, but by an `assert` without words.
        f"{input}.{op}({mask}, {source})" if mask.dtype == "bool" else None
    ),
    "nonzero": "paddle.nonzero({input}, {as_tuple})",
    "embedding": (
        "F.embedding({input}, {weight}, {padding_idx}, {max_norm}, {norm_type}, "
        "scale_grad_by_freq={scale_grad_by_freq})"
    ),
    "scatter_reduce": (
        "paddle.scatter_reduce({input}, {dim}, {index}, {src}, {reduce}, "
        "include_self={include_self})"
    ),
    "take": "paddle.take({input}, {index})",
    "take_along_dim": lambda input, indices, dim: (
        None if dim is None else f"paddle.take_along_dim({input}, {indices}, {dim})"
    ),
}

DIFFERENCES: list[Difference] = [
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
]
