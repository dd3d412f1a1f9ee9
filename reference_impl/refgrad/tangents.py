"""Forward mode: where tangents are kept, and how they follow from backward (FWD-1 to FWD-4).

A base's tangent is a flat tensor as large as its memory, and the tangent of any view is that
tensor in the view's geometry. So no view needs a formula, and a write to one reaches all others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from .engine import propagate, reaches_a_leaf
from .flags import Switch, is_recording, modes
from .graph import Edge
from .tensors import Tensor
from .watching import WATCHER


@dataclass
class _Cell:
    """What a base and its views have in common."""

    flat: Tensor | None = None


class Level:
    """One direction. Its tangents are ordinary tensors to the levels outside it (FWD-3)."""

    def __init__(self) -> None:
        self.outer = modes.levels
        # By `id`, as `==` compares elements. Holding the tensor keeps its `id` taken.
        self._cells: dict[int, tuple[Tensor, _Cell]] = {}

    @contextmanager
    def outside(self) -> Iterator[None]:
        """For work on tangents, which is no step of the program that hooks or an oracle see."""
        token = WATCHER.set(None)
        try:
            with Switch(levels=self.outer, saved_tensor_hooks=None, detects_anomalies=False):
                yield
        finally:
            WATCHER.reset(token)

    def _cell(self, tensor: Tensor) -> _Cell:
        if id(tensor) not in self._cells:  # A view can be older than the level.
            self.share(tensor, tensor.origin.base if tensor.origin else None)
        return self._cells[id(tensor)][1]

    def share(self, alias: Tensor, source: Tensor | None) -> None:
        """Without a `source`, the alias starts afresh with no tangent."""
        self._cells[id(alias)] = alias, _Cell() if source is None else self._cell(source)

    def tangent(self, tensor: Tensor) -> Tensor | None:
        flat = self._cell(tensor).flat
        if flat is None or modes.inference:  # FWD-5
            return None
        with self.outside():
            window = flat.as_strided(*tensor.reading.cells(tensor.geometry))
            return window.read_as(tensor.reading) if any(tensor.reading) else window

    def write(self, tensor: Tensor, tangent: Tensor | None) -> None:
        cell = self._cell(tensor)
        if cell.flat is None and tangent is not None and tensor.dtype.can_require_grad:
            real = tensor.dtype.to_real().numpy
            zeros = np.zeros(tensor.storage.data.nbytes, np.uint8).view(real)
            cell.flat = Tensor.holding(zeros, device=tensor.storage.device)
        if (window := self.tangent(tensor)) is not None:
            with self.outside():
                window.zero_() if tangent is None else window.copy_(tangent)

    def pushed(
        self, function: Callable[[list[Tensor]], Tensor], operands: Sequence[Tensor]
    ) -> Tensor | None:
        """The result's tangent: backward is linear in its cotangent, so its own backward is J."""
        given = {at: t for at, each in enumerate(operands) if (t := self.tangent(each)) is not None}
        if not given:
            return None
        with self.outside():
            keeps_graph = is_tracked([*operands, *given.values()])
            copies = [each.clone() for each in operands]  # Safe from later writes (FWD-6).
            vectors = {tracked_edge(copies[at]): each.clone() for at, each in given.items()}
            with Switch(grad=True):
                result = function(copies)
                cotangent = result.blank()
                start, end = [(tracked_edge(result), cotangent)], tracked_edge(cotangent)
                grads = propagate(start, vectors, retain_graph=True, create_graph=True)
            roots = [
                (root, vector)
                for edge, vector in vectors.items()
                if edge in grads and (root := grads[edge].gradient_edge())
            ]
            reached = propagate(roots, [end], retain_graph=True, create_graph=keeps_graph)
            for each in (*copies, cotangent):
                each.wants_grad = False  # No later pass is to take them for the program's leaves.
            return reached[end] if end in reached else result.blank()


def tracked_edge(tensor: Tensor) -> Edge:
    """Makes a constant require grad."""
    edge = tensor.requires_grad_().gradient_edge()
    assert edge
    return edge


def is_tracked(tensors: Sequence[Tensor]) -> bool:
    """Whether a later backward could want the gradient through these, or through their tangents."""
    if not is_recording():
        return False
    for level in reversed(modes.levels):  # A tangent has tangents at the levels outside its own.
        tensors = [*tensors, *(each for each in map(level.tangent, tensors) if each is not None)]
    return reaches_a_leaf(each.gradient_edge() for each in tensors)


def has_tangent(*tensors: Tensor) -> bool:
    return any(level.tangent(each) is not None for level in modes.levels for each in tensors)


def share_tangents(alias: Tensor, source: Tensor | None) -> None:
    for level in modes.levels:
        level.share(alias, source)


def copy_tangents(copy: Tensor, source: Tensor) -> None:
    for level in modes.levels:
        level.write(copy, level.tangent(source))
