"""Views: tensors that share a base's memory, version counter and history (VIEW-1 to VIEW-9).

The base owns the history. A write through a view is recorded on the base, and every view catches
up with the base when its own history is next needed:

    before `view.mul_(w)`            after

    base: B                          base: CopySlices --elements outside the view--> B
    view: Select -> B                          `--elements inside--> Mul -> Select -> B
                                     view: AsStrided -> CopySlices
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce

import numpy as np

from .complex_numbers import Reading
from .dtypes import Array
from .errors import violation
from .flags import is_inference_mode_enabled, is_recording, modes
from .geometry import NOWHERE, Geometry, lies_within, locate, places
from .graph import Edge, Node, named
from .registry import FUNCTIONS
from .tangents import share_tangents
from .tensors import Tensor
from .watching import refuse_unless_watched, report

_FEW_PARTS = 4


class Creation(Enum):
    ORDINARY = auto()
    MULTI_OUTPUT = auto()
    NO_GRAD = auto()
    INFERENCE = auto()
    CUSTOM = auto()


@dataclass(slots=True)
class Origin:
    """What makes a tensor a view."""

    base: Tensor
    creation: Creation
    # The version of the base that the view's history describes.
    version: int

    def refresh(self, view: Tensor) -> None:
        """Rebuilds the view's history if anything was written since it was made (VIEW-3)."""
        if self.version == view.counter.writes or not (view.history or self.base.requires_grad):
            return
        self.check_rewirable("its base or another view of its base has been modified inplace")
        report("VIEW-3")
        if self.base.geometry.overlaps_itself:
            report("UNDEF-1")
        if view.reading == self.base.reading:
            node: Node = AsStrided(self.base, self.base.geometry, [view.geometry])
        else:
            node = PartsNode(self.base, self.base.geometry, view.reading, view.geometry)
        view.rebase(node.add_result(view))
        self.version = view.counter.writes

    def check_rewirable(self, event: str) -> None:
        if self.creation in (Creation.NO_GRAD, Creation.INFERENCE):
            mode = self.creation.name.lower()
            raise violation("VIEW-9", f"a view was created in {mode} mode and {event}")
        if self.creation is Creation.CUSTOM:
            raise violation("FUNC-7", f"a view was created inside a custom Function and {event}")
        if self.creation is Creation.MULTI_OUTPUT:
            refuse_unless_watched(
                "VIEW-7", f"a view comes from a function that returns multiple views, and {event}"
            )


def view_of(source: Tensor, geometry: Geometry, *, among_several: bool) -> Tensor:
    """A view without history yet. A view of a view has the same base (VIEW-1)."""
    if not is_recording():
        creation = Creation.INFERENCE if is_inference_mode_enabled() else Creation.NO_GRAD
    elif among_several:
        creation = Creation.MULTI_OUTPUT
    else:
        creation = source.origin.creation if source.origin else Creation.ORDINARY
    view = source.aliased(geometry)
    view.origin = Origin(
        source.origin.base if source.origin else source, creation, source.counter.writes
    )
    if modes.levels:
        share_tangents(view, source)
    return view


class ViewNode(Node):
    """The derivative of every view: each element's gradient is added where it lies (VIEW-14)."""

    def __init__(self, input: Tensor, source: Geometry, views: Sequence[Geometry]) -> None:
        super().__init__([input.gradient_edge()])
        if not input.origin and source.overlaps_itself:
            report("UNDEF-3")
        self.shape = source.shape
        self.indices = [_locate_inside(view, source) for view in views]

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        if len(grads) > _FEW_PARTS:  # Each would be as large as the whole.
            index = np.concatenate([self.indices[nr].ravel() for nr in grads])
            joined = FUNCTIONS["cat"]([grad.reshape(-1) for grad in grads.values()])
            return [joined.add_at_flat(index, self.shape) for _ in wanted]
        parts = [grad.add_at_flat(self.indices[nr], self.shape) for nr, grad in grads.items()]
        return [reduce(Tensor.__add__, parts) for _ in wanted]


AsStrided = named(ViewNode, "as_strided")


class PartsNode(ViewNode):
    """For a view that reads memory otherwise than its source does, as `conj` and `imag` do."""

    def __init__(self, input: Tensor, source: Geometry, reading: Reading, view: Geometry) -> None:
        self.whole, self.part = input.reading, reading
        super().__init__(input, self.whole.cells(source), [reading.cells(view)])

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        cells = super().apply({0: self.part.stored(grads[0])}, wanted)
        return [self.whole.read(each) for each in cells if each is not None]


class CopySlices(Node):
    """The base after a write through a view: the written values inside, the old ones outside."""

    def __init__(self, base: Tensor, view: Tensor, written: Edge) -> None:
        super().__init__([base.gradient_edge(), written])
        is_alike = base.reading == view.reading
        self.readings = [Reading()] * 2 if is_alike else [base.reading, view.reading]
        whole, part = map(Reading.cells, self.readings, (base.geometry, view.geometry))
        inside, everywhere = _locate_inside(part, whole), places(whole.shape)
        outside = np.where(np.isin(everywhere, inside), NOWHERE, everywhere)
        self.indices = [outside, inside]

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        cells = self.readings[0].stored(grads[0])
        return [self.readings[edge].read(cells.take_flat(self.indices[edge])) for edge in wanted]


def record_on_base(view: Tensor, base: Tensor, written: Edge) -> None:
    """Makes a write through `view` part of the base's history (VIEW-4)."""
    report("VIEW-4")
    if base.geometry.overlaps_itself:
        report("UNDEF-1")
    base.rebase(CopySlices(base, view, written).add_result(base))
    view.current_history()  # Moves `retain_grad` on at once.


def _locate_inside(view: Geometry, source: Geometry) -> Array:
    if not lies_within(view, source):
        report("UNDEF-3")
    return locate(view, source)
