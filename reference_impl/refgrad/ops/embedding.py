"""Rows of a table, alone or in bags. Three options give a gradient that is not the derivative."""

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
from .scattering import reduced_at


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
    weight = _prepared(input, weight, padding_idx, max_norm, norm_type, sparse)
    return embedding_lookup(input, weight, padding_idx, scale_grad_by_freq)


def _prepared(
    input: Indices,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    sparse: bool,
) -> Tensor:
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
    return behind_checkpoint(weight, lambda grad: grad.to_sparse()) if sparse else weight


@composite(saves="input weight offsets factors", order=1)
def bags_of(
    input: Indices,
    weight: Tensor,
    offsets: Indices | None,
    factors: Tensor | None,
    options: Arguments,
) -> Tensor:
    if offsets is None:
        require(input.ndim == 2, "without offsets, each row of a matrix is a bag", ValueError)
        bounds = np.arange(len(input) + 1) * input.shape[1]
    else:
        require(input.ndim == offsets.ndim == 1, "offsets cut a vector into bags", ValueError)
        bounds = checked(offsets, input.numel() + 1)
        bounds = bounds if options.include_last_offset else np.append(bounds, input.numel())
        require(len(bounds) and not bounds[:-1][:1].any(), "the first bag must start at 0")
        require((np.diff(bounds) >= 0).all(), "the offsets cannot fall")
    rows = embedding_lookup.function(input, weight, None, options.scale_grad_by_freq)
    if factors is not None:
        require(options.mode == "sum", "only a sum takes weights", NotImplementedError)
        require(factors.shape == input.shape, "there must be one weight an index", ValueError)
        rows = rows * factors.unsqueeze(-1)
    padding = NOWHERE if options.padding_idx is None else options.padding_idx % len(weight)
    counted = np.flatnonzero(input.array.ravel()[: bounds[-1]] != padding)
    bags = weight.new_zeros(len(bounds) - 1, weight.shape[1])
    flat = places(bags.shape)[bounds.searchsorted(counted, "right") - 1]
    rows = rows.flatten(0, -2).index_select(0, constant(counted))
    return reduced_at(bags, flat, rows, options.mode, False)


@composite(
    "index",
    Forms.FUNCTION,
    "input weight offsets per_sample_weights",
    module=FUNCTIONAL,
    order=1,
    inlined=True,
    events={SURROGATE: lambda args: args.max_norm is not None or args.scale_grad_by_freq},
)
def embedding_bag(
    input: Indices,
    weight: Tensor,
    offsets: Indices | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    """An index that is `padding_idx` is in no bag, and an empty bag gives zeros."""
    require(mode in ("sum", "mean", "max"), f"there is no mode {mode!r}", ValueError)
    is_plain = not (scale_grad_by_freq or sparse)
    require(mode != "max" or is_plain, "a maximum has only the plain gradient", ValueError)
    weight = _prepared(input, weight, padding_idx, max_norm, norm_type, sparse)
    return bags_of(input, weight, offsets, per_sample_weights, Arguments(locals(), []))
