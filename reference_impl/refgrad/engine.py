"""The backward pass: one loop over the graph, youngest node first. It knows no operator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from .graph import Edge, Node
from .modes import recording
from .tensors import Tensor


def propagate(
    roots: Sequence[tuple[Edge, Tensor]],
    targets: Collection[Edge] | None,
    *,
    retain_graph: bool,
    create_graph: bool,
) -> dict[Edge, Tensor]:
    """Sends each root's gradient down the graph, and returns what reached the `targets`.

    With targets, only nodes that lead to one run (SAVE-5). Without, all do, accumulators included.
    """
    nodes = _oldest_first(edge.node for edge, _ in roots)
    wanted = _wanted_edges(nodes, targets)
    arrived: dict[Node, dict[int, Tensor]] = defaultdict(dict)
    reached: dict[Edge, Tensor] = {}

    def deliver(edge: Edge, grad: Tensor) -> None:
        grad, slots = _conform(grad, edge), arrived[edge.node]
        slots[edge.output_nr] = slots[edge.output_nr] + grad if edge.output_nr in slots else grad
        if targets is not None and edge in targets:
            reached[edge] = slots[edge.output_nr]

    with recording(create_graph):
        for edge, grad in roots:
            deliver(edge, grad)
        for node in reversed(nodes):
            if node not in wanted:
                continue
            grads = node.apply(arrived.pop(node), list(wanted[node]))
            for edge, grad in zip(wanted[node].values(), grads, strict=True):
                deliver(edge, grad)
            if not retain_graph:
                node.release()
    return reached


def _oldest_first(roots: Iterable[Node]) -> list[Node]:
    found = set(roots)
    pending = list(found)
    while pending:
        for edge in pending.pop().edges:
            if edge and edge.node not in found:
                found.add(edge.node)
                pending.append(edge.node)
    return sorted(found, key=lambda node: node.born)


def _wanted_edges(
    oldest_first: list[Node], targets: Collection[Edge] | None
) -> dict[Node, dict[int, Edge]]:
    """The nodes that must run, each with the edges, by position, that need a gradient."""
    wanted: dict[Node, dict[int, Edge]] = {}
    for node in oldest_first:
        edges = {
            position: edge
            for position, edge in enumerate(node.edges)
            if edge and (targets is None or edge in targets or edge.node in wanted)
        }
        if edges or targets is None:
            wanted[node] = edges
    return wanted


def _conform(grad: Tensor, edge: Edge) -> Tensor:
    """Undoes broadcasting and promotion, so that no derivative has to."""
    shape, dtype = edge.node.results[edge.output_nr]
    if grad.geometry.shape != shape:
        grad = grad.sum_to_size(shape)
    return grad if grad.dtype is dtype else grad.to(dtype)
