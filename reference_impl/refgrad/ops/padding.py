"""Padding. A negative width cuts elements off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..composite import composite
from ..dtypes import Array
from ..errors import require
from ..geometry import NOWHERE, places
from ..registry import FUNCTIONAL, MODULES, Forms, add_row
from ..tensors import Tensor
from .elementwise import where
from .flat import constant


def _sources(size: int, before: int, after: int, mode: str) -> Array:
    """For each place along a padded dimension, the place that it copies."""
    at, widest = np.arange(-before, size + after), max(before, after)
    if mode == "constant":
        require(size + min(before, 0) + min(after, 0) >= 0, "more is cut off than there is")
        return np.where((at >= 0) & (at < size), at, NOWHERE)
    if mode == "circular":
        size, start = size + min(before, 0) + min(after, 0), -min(before, 0)
        require(0 <= size >= widest, "circular padding wraps at most once")
        return start + (at - start) % max(size, 1)
    require(size and at.size, "there must be elements, before padding and after")
    if mode == "replicate":
        return at.clip(0, size - 1)
    require(widest < size, "the padding must be narrower than what it reflects")
    return np.asarray(size - 1 - np.abs(size - 1 - np.abs(at)))


@composite("shape", Forms.FUNCTION, "input", module=FUNCTIONAL)
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`pad` has the widths before and after, for the last dimension first."""
    rank = len(pad) // 2
    require(len(pad) % 2 == 0 and rank <= input.ndim, f"{len(pad)} widths do not fit")
    require(mode in ("constant", *_COPYING), f"there is no mode {mode!r}", NotImplementedError)
    if mode != "constant":
        fits = 1 <= rank <= 3 and input.ndim - rank in (1, 2) and not value
        require(fits, f"mode {mode!r} takes images with channels, and no value")
        require(mode == "circular" or input.shape[-rank - 1], "there must be a channel")
    flat = places(input.shape)
    for dim, before, after in zip(range(-1, -rank - 1, -1), pad[::2], pad[1::2], strict=True):
        spare = np.insert(flat, flat.shape[dim], NOWHERE, dim)
        flat = spare.take(_sources(flat.shape[dim], before, after, mode), dim)
    padded = input.take_flat(flat)
    return where(constant(flat == NOWHERE), input.new_full((), value), padded) if value else padded


_COPYING = ("reflect", "replicate", "circular")
for _mode in _COPYING:
    add_row(f"pad.{_mode}")


@composite("shape", Forms.FUNCTION)
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Any:
    return MODULES[FUNCTIONAL]["pad"](input, pad, value=value)
