"""Turns a function from a tensor's geometry to that of its view into an operator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import inplace
from ..composite import composite
from ..errors import invalid_call
from ..geometry import Geometry, Size, contiguous
from ..graph import named
from ..operator import Operator
from ..registry import Forms
from ..tensors import Tensor, is_recorded
from ..views import ViewNode, view_of

Rearrangement = Callable[..., Geometry | list[Geometry]]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# Arguments of these types mean the same whenever they are equal.
_PLAIN = frozenset({int, Size})


def view_operator(
    forms: Forms = Forms.CALLS,
    *,
    family: str | None = "view",
    spreads_sizes: bool = False,
    addresses_memory: bool = False,
) -> Callable[[Rearrangement], Operator[Any]]:
    """`addresses_memory` says that the arguments name places in memory, not elements."""

    def decorate(rearrange: Rearrangement) -> Operator[Any]:
        node_type = named(ViewNode, rearrange.__name__)

        def place(input: Tensor, args: Args, kwargs: Kwargs) -> Geometry | list[Geometry]:
            placed = _rearranged(rearrange, input.geometry, args, kwargs)
            if addresses_memory:
                _require_in_bounds(input, _listed(placed))
            return placed

        def record(input: Tensor, placed: Any, args: Args, kwargs: Kwargs) -> ViewNode:
            # A contiguous stand-in tells apart the elements of an input that overlaps itself.
            source = input.geometry if addresses_memory else contiguous(input.geometry.shape)
            if source != input.geometry:
                placed = _rearranged(rearrange, source, args, kwargs)
            return node_type(input, source, _listed(placed))

        @functools.wraps(rearrange)
        def view(input: Tensor, *args: Any, **kwargs: Any) -> Any:
            placed = place(input, args, kwargs)
            several = isinstance(placed, list)
            views = [view_of(input, each, among_several=several) for each in _listed(placed)]
            if is_recorded(input):
                node = record(input, placed, args, kwargs)
                for each in views:
                    each.history = node.add_result(each)
            return tuple(views) if several else views[0]

        def in_place(target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            recorded = is_recorded(target)
            if recorded:
                inplace.check_recordable(target)
            (geometry,) = _listed(place(target, args, kwargs))
            node = record(target, geometry, args, kwargs) if recorded else None
            inplace.rearrange(target, geometry)
            if node and not target.origin:  # A view rebuilds its history from the base.
                target.rebase(node.add_result(target))
            return target

        return composite(
            family,
            forms,
            inlined=True,
            aliases=True,
            spreads_sizes=spreads_sizes,
            in_place=in_place,
        )(view)

    return decorate


def _rearranged(
    rearrange: Rearrangement, geometry: Geometry, args: Args, kwargs: Kwargs
) -> Geometry | list[Geometry]:
    """Derivatives take the same few views over and over."""
    if kwargs or not _PLAIN.issuperset(map(type, args)):
        return rearrange(geometry, *args, **kwargs)
    return _remembered(rearrange, geometry, args)


@functools.lru_cache(maxsize=1024)
def _remembered(
    rearrange: Rearrangement, geometry: Geometry, args: Args
) -> Geometry | list[Geometry]:
    return rearrange(geometry, *args)


def _require_in_bounds(input: Tensor, views: list[Geometry]) -> None:
    capacity = input.storage.data.nbytes // input.dtype.itemsize
    if any(each.extent > capacity for each in views):
        raise invalid_call(f"the view is out of bounds for storage of {capacity} elements")


def _listed(geometries: Geometry | list[Geometry]) -> list[Geometry]:
    return geometries if isinstance(geometries, list) else [geometries]
