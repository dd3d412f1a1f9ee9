"""Tensors kept for backward, and the version check that guards them (SAVE-1 to SAVE-5)."""

from __future__ import annotations

from collections.abc import Sequence

from . import audit
from .graph import Edge, Node
from .tensors import Tensor


class SavedTensor:
    def __init__(self, tensor: Tensor, edge: Edge | None) -> None:
        self.tensor = tensor
        self.edge = edge
        self.version = tensor._version
        self.copy = Tensor.holding(tensor.array) if audit.current() else None

    def unpack(self, needed_by: str) -> Tensor:
        """The saved value, with the history it had then, so that backward is differentiable."""
        if self.tensor._version != self.version:
            audit.refuse_unless_audited(
                "SAVE-1",
                f"a tensor that {needed_by} needs has been modified by an inplace operation: "
                f"it is at version {self.tensor._version}; expected version {self.version}",
            )
        value = (self.tensor if self.copy is None else self.copy).aliased()
        value.history = self.edge
        return value


class SavingNode(Node):
    def __init__(self, edges: Sequence[Edge | None]) -> None:
        super().__init__(edges)
        self.saved: dict[str, SavedTensor] = {}
        self.freed = False

    def save(self, name: str, tensor: Tensor, edge: Edge | None) -> None:
        self.saved[name] = SavedTensor(tensor, edge)

    def unpack(self) -> dict[str, Tensor]:
        if self.freed:
            raise RuntimeError(
                "going backward through the graph a second time needs retain_graph=True"
            )
        return {name: saved.unpack(self.name()) for name, saved in self.saved.items()}

    def release(self) -> None:
        self.freed = bool(self.saved)
        self.saved = {}


def snapshot(tensor: Tensor) -> Tensor:
    """A copy that stands in for `tensor` in the graph, where a write would spoil it (INPL-12)."""
    copy = Tensor.holding(tensor.array)
    copy.history = tensor.gradient_edge()
    return copy
