"""The recorded graph. A node turns the gradients of its results into those of its inputs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from .dtypes import DType
from .geometry import Shape
from .modes import is_grad_enabled

if TYPE_CHECKING:
    from .tensors import Tensor

_clock = itertools.count()


class Edge(NamedTuple):
    """Where a tensor's gradient goes: to one result of one node."""

    node: Node
    output_nr: int


class Node:
    def __init__(self, edges: Sequence[Edge | None]) -> None:
        self.edges = edges
        self.results: list[tuple[Shape, DType]] = []
        # Edges only lead to older nodes, so age orders the graph.
        self.born = next(_clock)

    def add_result(self, result: Tensor) -> Edge:
        self.results.append((result.geometry.shape, result.dtype))
        return Edge(self, len(self.results) - 1)

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> list[Tensor]:
        """From the gradients that arrived, by `output_nr`, those for the `wanted` edges."""
        raise NotImplementedError

    def release(self) -> None:
        """Frees whatever was saved for `apply`."""

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple(edge or (None, 0) for edge in self.edges)


class AccumulateGrad(Node):
    """Ends every path to a leaf, and adds what arrives to its `.grad`."""

    def __init__(self, variable: Tensor) -> None:
        super().__init__(())
        self.variable = variable
        self.add_result(variable)

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> list[Tensor]:
        if self.variable.requires_grad:  # FLAG-5: it may have been cleared since forward.
            accumulate(self.variable, grads[0])
        return []


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    if tensor.grad is None:
        tensor.grad = grad.clone()
    elif is_grad_enabled():
        # The graph being recorded may have saved the old gradient.
        tensor.grad = tensor.grad + grad
    else:
        tensor.grad.add_(grad)


NodeT = TypeVar("NodeT", bound=Node)


def named(kind: type[NodeT], operator: str) -> type[NodeT]:
    """`kind` under PyTorch's name for the operator's node, such as `AsStridedBackward0`."""
    suffix = "Backwards" if operator == "copy_" else "Backward0"
    return type(operator.title().replace("_", "") + suffix, (kind,), {})
