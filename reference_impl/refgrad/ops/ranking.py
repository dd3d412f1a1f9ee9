"""Operators that choose elements by rank. The gradient goes to the index returned (KINK-4)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..composite import composite
from ..dtypes import Array, boolean
from ..errors import require
from ..geometry import places, wrap_dim
from ..operator import Operator
from ..registry import Forms, add_row
from ..tensors import Tensor, is_recorded
from ..watching import KINK, TIE
from .elementwise import maximum, minimum
from .flat import constant
from .reduce import Dims, amax, amin, selection


class Ranked(NamedTuple):
    values: Tensor
    indices: Tensor


def ascending(rows: Array) -> Array:
    """Equal elements keep their order, and NaN is greater than everything."""
    return np.argsort(rows, -1, kind="stable")


def descending(rows: Array) -> Array:
    return np.asarray(rows.shape[-1] - 1 - ascending(rows[..., ::-1])[..., ::-1])


def _equals(ordered: Array) -> Array:
    """For each element of sorted rows, how many in its row equal it. NaN equals nothing."""
    starts = np.ones(ordered.shape, bool)
    starts[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    run = starts.cumsum().reshape(ordered.shape)
    return np.where(ordered == ordered, np.bincount(run.ravel())[run], 0)


def _is_tied(rows: Array, chosen: Array) -> Any:
    values = np.take_along_axis(rows, chosen, -1)
    if chosen.shape[-1] == 1:
        has_equal = (rows == values).sum(-1, keepdims=True) > 1
    else:
        order, equals = ascending(rows), np.empty(rows.shape, int)
        np.put_along_axis(equals, order, _equals(np.take_along_axis(rows, order, -1)), -1)
        has_equal = np.take_along_axis(equals, chosen, -1) > 1
    return has_equal | ((values != values) & ((rows != rows).sum(-1, keepdims=True) > 1))


@composite(
    inlined=True,
    events={
        KINK: lambda args: is_recorded(args.input) and args.is_tied(),
        TIE: lambda args: not args.stable and args.is_tied(),
    },
)
def take_chosen(
    input: Tensor, flat: Array, is_tied: Callable[[], Any], stable: bool = False
) -> Tensor:
    """The elements at `flat`. `is_tied` tells where a rival could as well have been chosen."""
    return input.take_flat(flat)


def choose(
    input: Tensor, dim: int, rank: Callable[[Array], Array], *, stable: bool = False
) -> Ranked:
    """`rank` gets the elements with `dim` last, and gives the indices to keep in their place."""
    dim = wrap_dim(dim, input.ndim)
    rows = np.moveaxis(np.atleast_1d(input.array), dim, -1)
    chosen = rank(rows)
    indices = np.moveaxis(chosen, -1, dim)
    flat = np.take_along_axis(places(input.shape or (1,)), indices, dim)
    if not input.ndim:
        return Ranked(input.clone(), constant(0))
    values = take_chosen(input, flat, lambda: _is_tied(rows, chosen), stable)
    return Ranked(values, constant(indices))


def _choose_one(input: Tensor, dim: int, keepdim: bool, rank: Callable[[Array], Array]) -> Ranked:
    require(_length(input, dim), "there is no element to select", IndexError)
    chosen = choose(input, dim, lambda rows: rank(rows)[..., None])
    return chosen if keepdim else Ranked(*(each.squeeze(dim) for each in chosen))


def _length(input: Tensor, dim: int) -> int:
    return (input.shape or (1,))[wrap_dim(dim, input.ndim)]


@composite("reduce", saves="result1")
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Ranked:
    return choose(input, dim, _ORDERS[descending], stable=stable)


_ORDERS = {False: ascending, True: descending}


@composite("reduce")
def msort(input: Tensor) -> Tensor:
    return choose(input, 0, ascending).values


@composite("reduce", saves="result1")
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Ranked:
    require(0 <= k <= _length(input, dim), f"k = {k} is out of range")
    return choose(input, dim, lambda rows: _ORDERS[largest](rows)[..., :k])


@composite("reduce", saves="result1")
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Ranked:
    require(1 <= k <= _length(input, dim), f"k = {k} is out of range")
    return _choose_one(input, dim, keepdim, lambda rows: ascending(rows)[..., k - 1])


def _most_frequent(rows: Array) -> Array:
    """The smallest of the values that occur most often."""
    order = ascending(rows)
    counts = _equals(np.take_along_axis(rows, order, -1))
    return np.take_along_axis(order, counts.argmax(-1)[..., None], -1)[..., 0]


@composite("reduce", saves="result1")
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Ranked:
    return _choose_one(input, dim, keepdim, _most_frequent)


def _leaders(best: np.ufunc, rows: Array) -> Array:
    """For each place, the last element up to there that no earlier one beats. NaN beats all."""
    leads = (rows == best.accumulate(rows, -1)) | (rows != rows)
    return np.maximum.accumulate(leads * np.arange(rows.shape[-1]), -1)


@composite("reduce", saves="input result1")
def cummax(input: Tensor, dim: int) -> Ranked:
    return choose(input, dim, partial(_leaders, np.maximum))


@composite("reduce", saves="input result1")
def cummin(input: Tensor, dim: int) -> Ranked:
    return choose(input, dim, partial(_leaders, np.minimum))


def _index_of(find: Callable[..., Any], input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    require(input.dtype is not boolean, "booleans have no order")
    require(
        input.numel() if dim is None else _length(input, dim), "there is no element", IndexError
    )
    return constant(find(input.array, dim if input.ndim else None, keepdims=keepdim))


@composite("reduce", order=0)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first of equal elements."""
    return _index_of(np.argmax, input, dim, keepdim)


@composite("reduce", order=0)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first of equal elements."""
    return _index_of(np.argmin, input, dim, keepdim)


# `max`, `min` and `median` each stand for several operators, which their arguments tell apart.


@composite(saves="result1")
def max_along(input: Tensor, dim: int, keepdim: bool = False) -> Ranked:
    return _choose_one(input, dim, keepdim, lambda rows: rows.argmax(-1))


@composite(saves="result1")
def min_along(input: Tensor, dim: int, keepdim: bool = False) -> Ranked:
    return _choose_one(input, dim, keepdim, lambda rows: rows.argmin(-1))


def _middle(rows: Array) -> Array:
    """The lower of two middle elements, or a NaN if there is one."""
    order = ascending(rows)
    return np.where((rows != rows).any(-1), order[..., -1], order[..., (rows.shape[-1] - 1) // 2])


@composite(saves="result1")
def median_along(input: Tensor, dim: int, keepdim: bool = False) -> Ranked:
    return _choose_one(input, dim, keepdim, _middle)


@selection(None, Forms.NONE)
def median_of_all(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return input.flat[_middle(input.ravel())] if input.size else np.nan


def _middle_of_numbers(rows: Array) -> Array:
    middle = np.maximum((rows == rows).sum(-1, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(ascending(rows), middle, -1)[..., 0]


@composite(saves="result1")
def nanmedian_along(input: Tensor, dim: int, keepdim: bool = False) -> Ranked:
    return _choose_one(input, dim, keepdim, _middle_of_numbers)


@selection(None, Forms.NONE)
def nanmedian_of_all(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return input.flat[_middle_of_numbers(input.ravel())] if input.size else np.nan


def _overloaded(name: str, along: Operator[Any], of_all: Any, of_two: Any = None) -> None:
    def dispatch(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if of_two and ("other" in kwargs or (args and isinstance(args[0], Tensor))):
            return of_two.with_out(input, *args, **kwargs)
        return (along if args or "dim" in kwargs else of_all).with_out(input, *args, **kwargs)

    dispatch.__name__, vars(dispatch)["__wrapped__"] = name, along.function
    composite("reduce", Forms.CALLS | Forms.OUT, "result1", inlined=True)(dispatch)
    forms = Forms.CALLS | Forms.OUT if of_two else Forms.CALLS
    add_row(
        f"{name}.all", forms=forms, saves=of_all.saves, definition=of_all.function, operator=of_all
    )


_overloaded("max", max_along, amax, maximum)
_overloaded("min", min_along, amin, minimum)
_overloaded("median", median_along, median_of_all)
_overloaded("nanmedian", nanmedian_along, nanmedian_of_all)
