"""Operators that only compute a geometry. Their forms and their derivative are derived here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import audit, inplace
from .errors import invalid_call
from .geometry import Geometry, contiguous
from .graph import named
from .registry import Declaration, Forms, declare
from .tensors import Tensor, is_recorded
from .views import ViewNode, view_of

Rearrangement = Callable[..., Geometry | list[Geometry]]


class ViewOperator:
    """`addresses_memory` says that the arguments name places in memory, not elements."""

    def __init__(self, rearrange: Rearrangement, *, addresses_memory: bool) -> None:
        self.rearrange = rearrange
        self.addresses_memory = addresses_memory
        self.node_type = named(ViewNode, rearrange.__name__)

    def __call__(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        geometries = self._place(input, args, kwargs)
        several = isinstance(geometries, list)
        views = tuple(view_of(input, each, among_several=several) for each in _listed(geometries))
        if is_recorded(input):
            node = self._record(input, args, kwargs)
            for view in views:
                view.history = node.add_result(view)
        return views if several else views[0]

    def in_place(self, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        recorded = is_recorded(target)
        if recorded:
            inplace.check_recordable(target)
        (geometry,) = _listed(self._place(target, args, kwargs))
        if recorded and target.origin and self.addresses_memory and audit.current():
            self._record(target, args, kwargs)  # Notes a view that leaves its source (UNDEF-3).
        # A view needs no node: it rebuilds its history from the base, which has not changed.
        node = self._record(target, args, kwargs) if recorded and not target.origin else None
        inplace.rearrange(target, geometry)
        if node:
            target.rebase(node.add_result(target))
        return target

    def _place(
        self, input: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Geometry | list[Geometry]:
        placed = self.rearrange(input.geometry, *args, **kwargs)
        capacity = input.memory.cells.nbytes // input.dtype.itemsize
        if self.addresses_memory and any(each.extent > capacity for each in _listed(placed)):
            raise invalid_call(f"the view is out of bounds for storage of {capacity} elements")
        return placed

    def _record(self, input: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ViewNode:
        # A contiguous stand-in tells apart the elements of an input that overlaps itself.
        source = input.geometry if self.addresses_memory else contiguous(input.geometry.shape)
        if self.addresses_memory and not input.origin and source.overlaps_itself:
            audit.note_undefined("UNDEF-3")
        views = _listed(self.rearrange(source, *args, **kwargs))
        return self.node_type(input.gradient_edge(), source, views)


def _listed(geometries: Geometry | list[Geometry]) -> list[Geometry]:
    return geometries if isinstance(geometries, list) else [geometries]


def view_operator(
    forms: Forms = Forms.CALLS,
    *,
    family: str | None = "view",
    spreads_sizes: bool = False,
    addresses_memory: bool = False,
) -> Callable[[Rearrangement], ViewOperator]:
    """Declares a view by a function from its input's geometry to its own."""

    def decorate(rearrange: Rearrangement) -> ViewOperator:
        made = ViewOperator(rearrange, addresses_memory=addresses_memory)
        declaration = Declaration(
            rearrange.__name__,
            family,
            forms,
            aliases=True,
            spreads_sizes=spreads_sizes,
            definition=rearrange,
        )
        declare(declaration, made, made.in_place)
        return made

    return decorate
