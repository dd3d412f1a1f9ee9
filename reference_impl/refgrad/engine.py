"""The backward pass: one loop over the graph, youngest node first. It knows no operator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

import numpy as np

from .errors import violation
from .flags import Switch, modes
from .geometry import can_expand
from .graph import AccumulateGrad, Edge, Node, summed
from .tensors import Tensor


def propagate(
    roots: Sequence[tuple[Edge, Tensor]],
    targets: Collection[Edge] | None,
    *,
    retain_graph: bool,
    create_graph: bool,
) -> dict[Edge, Tensor]:
    """Sends each root's gradient down the graph, and returns what reached the `targets`.

    With targets, only nodes that lead to one run (GRAPH-7, SAVE-5). Without, all do, accumulators
    included. By the time a node's turn comes, every younger one has delivered.
    """
    nodes = _oldest_first(edge.node for edge, _ in roots)
    wanted = _wanted_edges(nodes, targets)
    captured = {edge.node for edge in targets or ()}
    arrived: dict[Node, dict[int, Tensor]] = defaultdict(dict)
    reached: dict[Edge, Tensor] = {}

    def deliver(edge: Edge, grad: Tensor) -> None:
        node, nr = edge
        if grad.kind != node.results[nr]:
            grad = _conform(grad, edge)
        slots = arrived[node]
        slots[nr] = summed(slots[nr], grad) if nr in slots else grad

    def run(node: Node, grads: dict[int, Tensor], edges: dict[int, Edge]) -> None:
        """A gradient of `None` is none at all, which is not the same as zeros (GRAPH-10)."""
        for position, grad in zip(edges, node.apply(grads, list(edges)), strict=True):
            if grad is None:
                continue
            if modes.detects_anomalies and np.isnan(grad.array).any():
                raise violation("ERR-5", f"{node.name()} returned nan values for input {position}")
            deliver(edges[position], grad)

    with Switch(grad=create_graph):  # GRAPH-9
        for edge, grad in roots:
            deliver(edge, grad)
        for node in reversed(nodes):
            if node not in wanted and node not in captured:
                continue
            grads = arrived.pop(node, {})
            if node.hooks or node.retaining:
                grads = {nr: node.receive(nr, each) for nr, each in grads.items()}
            if node in captured:
                reached |= {Edge(node, nr): each for nr, each in grads.items()}
            if node in wanted:
                if grads or node.always_runs:
                    run(node, grads, wanted[node])
                if not retain_graph:
                    node.release()
    return reached


def reaches_a_leaf(edges: Iterable[Edge | None]) -> bool:
    """Whether a pass from here would end at a leaf that still requires grad."""
    nodes = _oldest_first(edge.node for edge in edges if edge)
    return any(isinstance(node, AccumulateGrad) and node.variable.wants_grad for node in nodes)


def _oldest_first(roots: Iterable[Node]) -> list[Node]:
    found = set(roots)
    pending = list(found)
    while pending:
        for edge in pending.pop().edges:
            if edge and edge.node not in found:
                found.add(edge.node)
                pending.append(edge.node)
    return sorted(found, key=attrgetter("born"))


def _wanted_edges(
    oldest_first: list[Node], targets: Collection[Edge] | None
) -> dict[Node, dict[int, Edge]]:
    """The nodes that must run, each with the edges, by position, that need a gradient."""
    wanted: dict[Node, dict[int, Edge]] = {}
    for node in oldest_first:
        edges = {}
        for position, edge in enumerate(node.edges):
            if edge and (targets is None or edge.node in wanted or edge in targets):
                edges[position] = edge
        if edges or targets is None:
            wanted[node] = edges
    return wanted


def _conform(grad: Tensor, edge: Edge) -> Tensor:
    """Undoes broadcasting, promotion and transfers, so that no derivative has to (GRAPH-12)."""
    shape, dtype, device = edge.node.results[edge.output_nr]
    if grad.geometry.shape != shape:
        if not can_expand(shape, grad.shape):
            shapes = f"of shape {list(grad.shape)} for a tensor of shape {list(shape)}"
            raise violation("FUNC-2", f"a node returned an invalid gradient, {shapes}")
        grad = grad.sum_to_size(shape)
    return grad if grad.dtype is dtype and grad.device == device else grad.to(device, dtype)
