"""Attention, without dropout. Fused kernels have no second derivative, so none is required."""

from __future__ import annotations

import math

import numpy as np

from .. import dtypes
from ..arguments import Arguments
from ..composite import Indices, composite
from ..dtypes import DType
from ..errors import require
from ..geometry import require_expandable
from ..promotion import require_floating, require_identical
from ..registry import FUNCTIONAL, Forms
from ..tensors import Tensor
from .elementwise import where
from .flat import constant


def _dtype(args: Arguments) -> DType:
    allowed = (dtypes.boolean, dtypes.float32, args.query.dtype)
    require(
        args.attn_mask is None or args.attn_mask.dtype in allowed, "the mask has an unfit dtype"
    )
    return require_floating(require_identical([args.query, args.key, args.value]))


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    require(min(shared.ndim, query.ndim) > 2, "grouped queries need a dimension of heads")
    heads, groups = query.shape[-3], shared.shape[-3]
    require(groups and heads % groups == 0, f"{groups} groups do not divide {heads} heads")
    return shared.index_select(-3, constant(np.arange(groups).repeat(heads // groups)))


@composite(
    "blas",
    Forms.FUNCTION,
    "query key value attn_mask result",
    module=FUNCTIONAL,
    dtype=_dtype,
    order=1,
)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | Indices | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """A query that may attend to no key gives zeros."""
    require(not dropout_p, "the reference has attention without dropout", NotImplementedError)
    require(min(query.ndim, key.ndim, value.ndim) > 1, "expected sequences of vectors")
    if enable_gqa:
        key, value = _for_each_head(key, query), _for_each_head(value, query)
    scores = query @ key.mT * (1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale)
    if is_causal:
        require(attn_mask is None, "causal attention takes no mask")
        attn_mask = constant(np.tri(*scores.shape[-2:], dtype=bool))
    if attn_mask is not None:
        require_expandable(attn_mask.shape, scores.shape)
        is_added = attn_mask.is_floating_point()
        scores = scores + (attn_mask if is_added else where(attn_mask, 0.0, -math.inf))
    is_blind = constant((scores.array == -math.inf).all(-1, keepdims=True))
    scores = where(is_blind, 0, scores)
    # Not `softmax`: fused kernels keep only the logarithm of each sum, and round accordingly.
    largest = constant(scores.array.max(-1, keepdims=True, initial=-math.inf))
    logarithm = (scores - largest).exp().sum(-1, True).log() + largest
    return where(is_blind, 0, (scores - logarithm).exp()) @ value
