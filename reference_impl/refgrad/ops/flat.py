"""Two primitives, each the other's derivative: take flat indices, and add at them.

Views, indexing, sorting and max pooling all work out their indices in NumPy and then use
these. The index NOWHERE, which is -1, names one spare element past the end.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..composite import composite
from ..dtypes import Array
from ..errors import invalid_call
from ..geometry import NOWHERE, Shape, places
from ..kernel import kernel
from ..operator import always
from ..promotion import Operand
from ..registry import Forms
from ..tensors import Tensor, is_recorded
from ..watching import KINK
from .elementwise import where

# `add.at` adds one by one, which loses digits over more terms than this. `sum` adds in pairs.
_LONG_SUM = 256


@kernel(
    forms=Forms.METHOD,
    derivatives={"input": lambda grad, ctx: grad.add_at_flat(ctx.index, ctx.shapes["input"])},
    exact=True,
)
def take_flat(input: Array, index: np.ndarray[Any, Any]) -> Any:
    """The elements at these flat indices, and zero for NOWHERE."""
    cells = np.zeros(input.size + 1, input.dtype)
    cells[:-1] = input.ravel()
    return cells[index]


@kernel(forms=Forms.METHOD, derivatives={"input": lambda grad, ctx: grad.take_flat(ctx.index)})
def add_at_flat(input: Array, index: np.ndarray[Any, Any], shape: Shape) -> Any:
    """Zeros of `shape`, with each element added at its flat index. NOWHERE drops it."""
    total = np.zeros(math.prod(shape) + 1, input.dtype)
    if index.size <= _LONG_SUM:
        np.add.at(total, index, input)
        return total[:-1].reshape(shape)
    terms, index = np.broadcast_to(input, index.shape).ravel(), index.ravel()
    np.add.at(total, index, terms)
    counts = np.bincount(index - NOWHERE)[1:]
    if (long := np.flatnonzero(counts > _LONG_SUM)).size:
        chosen = np.flatnonzero(np.isin(index, long))
        runs = terms[chosen[np.argsort(index[chosen], kind="stable")]]
        total[long] = [run.sum() for run in np.split(runs, counts[long].cumsum()[:-1])]
    return total[:-1].reshape(shape)


def constant(values: Any) -> Tensor:
    return Tensor.holding(np.asarray(values))


def rearranged(input: Tensor, rearrange: Callable[..., Array], *args: Any) -> Tensor:
    """For a function of NumPy that only moves elements, and fills any gaps with zeros."""
    try:
        return take_flat(
            input, np.asarray(rearrange(places(input.shape) - NOWHERE, *args) + NOWHERE)
        )
    except (ValueError, IndexError) as error:
        raise invalid_call(str(error)) from None


def note_kink(elements: Any, *operands: Operand) -> None:
    """For a composite that tells its cases apart in NumPy, where no comparison reports a kink."""
    if np.any(elements) and is_recorded(*(e for e in operands if isinstance(e, Tensor))):
        _kink()


@composite(inlined=True, events={KINK: always})
def _kink() -> None:
    pass


def has_duplicates(index: Array) -> bool:
    return np.unique(index).size < index.size


@composite(
    inlined=True,
    events={"UNDEF-4": lambda args: getattr(args.values, "ndim", 0) and has_duplicates(args.index)},
)
def put_flat(input: Tensor, index: Array, values: Operand) -> Tensor:
    """`input` with `values`, which are broadcast to the shape of `index`, at these flat indices."""
    if not isinstance(values, Tensor):
        values = input.new_full((), values)
    sources = np.full(input.shape, NOWHERE)
    sources.flat[index] = np.broadcast_to(places(values.shape), index.shape)
    return where(constant(sources == NOWHERE), input, values.take_flat(sources))
