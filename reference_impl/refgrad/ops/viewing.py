"""Turns a function from a tensor's geometry to that of its view into an operator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import inplace
from ..composite import composite
from ..errors import invalid_call
from ..geometry import Geometry, contiguous
from ..graph import named
from ..operator import Operator
from ..registry import Forms
from ..tensors import Tensor, is_recorded
from ..views import ViewNode, view_of

Rearrangement = Callable[..., Geometry | list[Geometry]]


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

        def place(input: Tensor, *args: Any, **kwargs: Any) -> Geometry | list[Geometry]:
            placed = rearrange(input.geometry, *args, **kwargs)
            capacity = input.storage.data.nbytes // input.dtype.itemsize
            if addresses_memory and any(each.extent > capacity for each in _listed(placed)):
                raise invalid_call(f"the view is out of bounds for storage of {capacity} elements")
            return placed

        def record(input: Tensor, placed: Any, *args: Any, **kwargs: Any) -> ViewNode:
            # A contiguous stand-in tells apart the elements of an input that overlaps itself.
            source = input.geometry if addresses_memory else contiguous(input.geometry.shape)
            if source != input.geometry:
                placed = rearrange(source, *args, **kwargs)
            return node_type(input, source, _listed(placed))

        @functools.wraps(rearrange)
        def view(input: Tensor, *args: Any, **kwargs: Any) -> Any:
            placed = place(input, *args, **kwargs)
            several = isinstance(placed, list)
            views = [view_of(input, each, among_several=several) for each in _listed(placed)]
            if is_recorded(input):
                node = record(input, placed, *args, **kwargs)
                for each in views:
                    each.history = node.add_result(each)
            return tuple(views) if several else views[0]

        def in_place(target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            recorded = is_recorded(target)
            if recorded:
                inplace.check_recordable(target)
            (geometry,) = _listed(place(target, *args, **kwargs))
            node = record(target, geometry, *args, **kwargs) if recorded else None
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


def _listed(geometries: Geometry | list[Geometry]) -> list[Geometry]:
    return geometries if isinstance(geometries, list) else [geometries]
