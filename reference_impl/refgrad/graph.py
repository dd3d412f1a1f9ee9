"""The recorded graph. A node turns the gradients of its results into those of its inputs."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .devices import Device
from .dtypes import DType
from .errors import violation
from .flags import is_recording
from .geometry import Shape

if TYPE_CHECKING:
    from .tensors import Tensor

_clock = itertools.count()


class Edge(NamedTuple):
    """Where a tensor's gradient goes: to one result of one node."""

    node: Node
    output_nr: int


# What a gradient has in common with its tensor (GRAPH-12, GRAPH-16).
Kind = tuple[Shape, DType, Device]


class Hook:
    """A function in a list, which is also the handle that takes it out again."""

    def __init__(self, function: Callable[..., Any], among: list[Hook]) -> None:
        self.function, self.among = function, among
        among.append(self)

    def remove(self) -> None:
        if self in self.among:
            self.among.remove(self)

    def __enter__(self) -> Hook:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class Node:
    # Whether `apply` runs even if no gradient has arrived.
    always_runs = False

    def __init__(self, edges: Sequence[Edge | None]) -> None:
        self.edges = edges
        self.results: list[Kind] = []
        # By `output_nr`. Hooks stay here for good, and a tensor only until it is written (INPL-13).
        self.hooks: dict[int, list[Hook]] = {}
        self.retaining: dict[int, weakref.ref[Tensor]] = {}
        # Edges only lead to older nodes, so age orders the graph.
        self.born = next(_clock)

    def add_result(self, result: Tensor) -> Edge:
        self.results.append(result.kind)
        return Edge(self, len(self.results) - 1)

    def receive(self, output_nr: int, grad: Tensor) -> Tensor:
        """Shows a result's whole gradient to its hooks, which may replace it (GRAPH-11)."""
        for hook in list(self.hooks.get(output_nr, ())):
            replaced = hook.function(grad)
            if replaced is None:
                continue
            if (replaced.kind, replaced.is_sparse) != (grad.kind, grad.is_sparse):
                what = "size" if replaced.shape != grad.shape else "type"
                raise violation("GRAPH-11", f"a hook has changed the {what} of the gradient")
            grad = replaced
        if output_nr in self.retaining and (tensor := self.retaining[output_nr]()) is not None:
            accumulate(tensor, grad)  # GRAPH-5
        return grad

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        """From the gradients that arrived, by `output_nr`, those for the `wanted` edges."""
        raise NotImplementedError

    def release(self) -> None:
        """Frees whatever was saved for `apply` (GRAPH-8)."""

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple(edge or (None, 0) for edge in self.edges)


class AccumulateGrad(Node):
    """Ends every path to a leaf, and adds what arrives to its `.grad` (GRAPH-1)."""

    def __init__(self, variable: Tensor) -> None:
        super().__init__(())
        self.variable = variable
        self.add_result(variable)
        self.hooks[0] = variable.leaf_hooks  # They outlive any one accumulator.

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        if not self.variable.is_leaf:
            raise violation("FLAG-5", "a leaf has been moved into the graph interior since forward")
        if self.variable.requires_grad:  # FLAG-5: it may have been cleared since forward.
            accumulate(self.variable, grads[0])
            for hook in list(self.variable.post_accumulate_hooks):
                if hook.function(self.variable) is not None:
                    raise violation("GRAPH-11", "a post-accumulate hook should return None")
        return []


def summed(first: Tensor, second: Tensor) -> Tensor:
    """Sparse only if both are. A dense operand has to come first (GRAPH-15)."""
    return second + first if first.is_sparse else first + second


_accumulating = threading.RLock()  # GRAPH-17


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """GRAPH-4. A first gradient is copied, since it may share its memory (GRAPH-14)."""
    with _accumulating:
        old = tensor.stored_grad
        if old is None:
            tensor.stored_grad = grad.clone() if grad.is_sparse else tensor.blank().copy_(grad)
        elif is_recording() or (old.is_sparse and not grad.is_sparse) or not tensor.is_leaf:
            # A graph that is being recorded may have saved the old gradient.
            tensor.stored_grad = summed(old, grad)
        else:
            old.add_(grad)


NodeT = TypeVar("NodeT", bound=Node)


def named(kind: type[NodeT], operator: str) -> type[NodeT]:
    """`kind` under PyTorch's name for the operator's node, such as `AsStridedBackward0`."""
    suffix = "Backwards" if operator == "copy_" else "Backward0"
    return type(operator.title().replace("_", "") + suffix, (kind,), {})
