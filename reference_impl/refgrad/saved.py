"""Tensors kept for backward, and the version check that guards them (SAVE-1 to SAVE-7)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .errors import violation
from .flags import Switch, modes
from .graph import Edge, Node
from .tangents import copy_tangents, share_tangents
from .tensors import Tensor
from .watching import WATCHER, refuse_unless_watched


class SavedTensor:
    def __init__(self, tensor: Tensor, edge: Edge | None) -> None:
        if tensor.counter.is_inference:
            raise violation("FLAG-7", "Inference tensors cannot be saved for backward")
        self.edge, self.counter, self.version = edge, tensor.counter, tensor.counter.writes
        self.unpack_hook: Callable[[Any], Tensor] | None = None
        self.packed = tensor
        if hooks := modes.saved_tensor_hooks:  # SAVE-7
            pack_hook, self.unpack_hook = hooks
            with Switch(grad=False, saved_tensor_hooks=None):
                self.packed = pack_hook(tensor)
        watcher = WATCHER.get()
        self.copy = _copy_of(tensor) if watcher and watcher.on_save(self.counter) else None

    def unpack(self, needed_by: str) -> Tensor:
        """The saved value, with the history it had then, so that backward is differentiable."""
        tensor: Tensor = self.unpack_hook(self.packed) if self.unpack_hook else self.packed
        # What a hook has copied is safe from writes to the original.
        if tensor.counter is self.counter and self.counter.writes != self.version:
            refuse_unless_watched(
                "SAVE-1",
                f"a tensor that {needed_by} needs has been modified by an inplace operation: "
                f"it is at version {self.counter.writes}; expected version {self.version}",
            )
        if self.copy is None and not tensor.origin and tensor.gradient_edge() == self.edge:
            return tensor
        source = tensor if self.copy is None else self.copy
        value = source.aliased()
        value.history = self.edge
        if modes.levels:  # FWD-4
            share_tangents(value, source)
        return value


def _copy_of(tensor: Tensor) -> Tensor:
    copy = Tensor.holding(tensor.array, None, tensor.storage.device)
    if modes.levels:
        copy_tangents(copy, tensor)
    return copy


class SavingNode(Node):
    def __init__(self, edges: Sequence[Edge | None]) -> None:
        super().__init__(edges)
        self.saved: dict[str, SavedTensor] = {}
        self.freed = False

    def save(self, name: str, tensor: Tensor, edge: Edge | None) -> None:
        self.saved[name] = SavedTensor(tensor, edge)

    def unpack(self) -> dict[str, Tensor]:
        if self.freed:
            raise violation(
                "GRAPH-8", "going backward through the graph a second time needs retain_graph=True"
            )
        if not self.saved:
            return {}
        needed_by = self.name()
        return {name: saved.unpack(needed_by) for name, saved in self.saved.items()}

    def release(self) -> None:
        self.freed = bool(self.saved)
        self.saved = {}


def snapshot(tensor: Tensor) -> Tensor:
    """A copy that stands in for `tensor` in the graph, where a write would spoil it (INPL-12)."""
    copy = _copy_of(tensor)
    copy.history = tensor.gradient_edge()
    return copy
