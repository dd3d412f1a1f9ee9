"""Rows of a table. Three of the options make the gradient something other than the derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import inplace
from ..arguments import Arguments
from ..composite import Indices, composite
from ..dtypes import Array
from ..errors import require
from ..flags import no_grad
from ..geometry import NOWHERE, places
from ..kernel import kernel
from ..refusals import behind_checkpoint
from ..registry import FUNCTIONAL, Forms
from ..tensors import Tensor
from ..watching import SURROGATE
from .elementwise import where
from .flat import constant
from .index import checked


@composite(saves="input")
def embedding_lookup(
    input: Indices, weight: Tensor, padding_idx: int | None, scale_grad_by_freq: bool
) -> Tensor:
    rows, size = input.array, weight.shape[0]
    looked_up = weight.take_flat(places(weight.shape)[rows])
    if padding_idx is None and not scale_grad_by_freq:
        return looked_up
    share = 1 / np.bincount(rows.ravel(), minlength=size)[rows] if scale_grad_by_freq else 1.0
    share = np.where(rows == (NOWHERE if padding_idx is None else padding_idx % size), 0.0, share)
    return scaled_gradient(looked_up, share[..., None])


@kernel(derivatives={"input": lambda grad, ctx: grad * constant(ctx.share)}, exact=True)
def scaled_gradient(input: Array, share: np.ndarray[Any, Any]) -> Any:
    return input


def _has_a_surrogate(args: Arguments) -> bool:
    return args.padding_idx is not None or args.max_norm is not None or args.scale_grad_by_freq


@composite(
    "index",
    Forms.FUNCTION,
    "input",
    module=FUNCTIONAL,
    inlined=True,
    events={SURROGATE: _has_a_surrogate},
)
def embedding(
    input: Indices,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    """With `max_norm`, the rows that are looked up first shrink in `weight` itself, unrecorded."""
    require(weight.ndim == 2, "the weight must be a matrix")
    size = weight.shape[0]
    require(padding_idx is None or -size <= padding_idx < size, "padding_idx is out of range")
    used = np.isin(np.arange(size), checked(input, size))
    if max_norm is not None:
        with no_grad():
            norms = weight.norm(norm_type, 1)
            shrinks = constant(used) & (norms > max_norm)
            shrunk = weight * where(shrinks, max_norm / (norms + 1e-7), 1).unsqueeze(1)
        inplace.write(weight, shrunk.array, None)
    if sparse:
        weight = behind_checkpoint(weight, lambda grad: grad.to_sparse())
    return embedding_lookup(input, weight, padding_idx, scale_grad_by_freq)
