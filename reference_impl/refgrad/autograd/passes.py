"""`backward` and `grad`, as `torch.autograd` spells them."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence

from ..engine import propagate
from ..errors import violation
from ..factories import ones_like, zeros_like
from ..flags import Switch
from ..graph import AccumulateGrad, Edge
from ..registry import FUNCTIONS, method
from ..tensors import Tensor

Tensors = Tensor | Sequence[Tensor]
Gradients = Tensor | Sequence[Tensor | None] | None

_CYCLE = "backward() with create_graph=True makes a reference cycle between a leaf and its .grad"


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradient to `.grad` of every leaf that is reached, or of `inputs` alone."""
    roots = _roots(tensors, grad_tensors)
    targets = None if inputs is None else dict(_targets(inputs))
    for tensor in (targets or {}).values():
        tensor.retain_grad()
    if create_graph:
        warnings.warn(_CYCLE, stacklevel=2)
    retain = create_graph if retain_graph is None else retain_graph
    with Switch(in_partial_pass=targets is not None):
        reached = propagate(roots, targets, retain_graph=retain, create_graph=create_graph)
    with Switch(grad=create_graph):
        for (node, _), gradient in reached.items():
            if isinstance(node, AccumulateGrad):
                node.apply({0: gradient}, [])


@method("backward")
def _backward_from(
    tensor: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    backward(tensor, gradient, retain_graph, create_graph, inputs=inputs)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor | None, ...]:
    """Returns the gradient for each of `inputs`, and leaves `.grad` alone."""
    if materialize_grads and allow_unused is False:
        message = "materialize_grads=True contradicts allow_unused=False"
        raise violation("GRAPH-10", message, ValueError)
    outputs, targets = _listed(outputs), _targets(inputs)
    retain = create_graph if retain_graph is None else retain_graph

    def one_pass(starts: Gradients, retain: bool) -> dict[Edge, Tensor]:
        return partial_pass(_roots(outputs, starts), dict(targets), retain, create_graph)

    if is_grads_batched:  # MODE-2
        *others, last = _rows(grad_outputs)
        passes = [*(one_pass(row, True) for row in others), one_pass(last, retain)]
        with Switch(grad=create_graph):
            reached = {e: FUNCTIONS["stack"]([each[e] for each in passes]) for e in passes[0]}
    else:
        reached = one_pass(grad_outputs, retain)
    for position, (edge, tensor) in enumerate(targets):
        if edge in reached:
            continue
        if materialize_grads:
            reached[edge] = zeros_like(tensor, requires_grad=create_graph)
        elif not allow_unused:
            raise violation(
                "GRAPH-10",
                f"input {position} appears to not have been used in the graph; "
                "pass allow_unused=True to get None for it",
            )
    return tuple(reached.get(edge) for edge, _ in targets)


def partial_pass(
    roots: Sequence[tuple[Edge, Tensor]], targets: Collection[Edge], retain: bool, record: bool
) -> dict[Edge, Tensor]:
    with Switch(in_partial_pass=True):
        return propagate(roots, targets, retain_graph=retain, create_graph=record)


def Variable(data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
    """The wrapper of old, which now only detaches (FLAG-9)."""
    if volatile:
        warnings.warn("volatile was removed and has no effect; use no_grad()", stacklevel=2)
    return data.detach().requires_grad_(requires_grad)


def _listed(tensors: Tensors) -> Sequence[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _rows(grads: Gradients) -> list[Sequence[Tensor]]:
    """The starting gradients of each pass, from their first dimensions."""
    given = [grads] if isinstance(grads, Tensor) else grads or [None]
    batches = [each.unbind() for each in given if each is not None and each.ndim and len(each)]
    if len(batches) != len(given) or len({len(each) for each in batches}) != 1:
        raise violation("MODE-2", "batched gradients need first dimensions of one size, not 0")
    return list(zip(*batches, strict=True))


def _roots(outputs: Tensors, grads: Gradients) -> list[tuple[Edge, Tensor]]:
    outputs = _listed(outputs)
    given = [grads] if isinstance(grads, Tensor) else grads or [None] * len(outputs)
    if len(given) != len(outputs):
        raise violation("GRAPH-3", f"got {len(outputs)} tensors but {len(given)} gradients")
    roots = []
    for position, (output, start) in enumerate(zip(outputs, given, strict=True)):
        edge = output.gradient_edge()
        if edge is None:
            raise violation(
                "GRAPH-3", f"output {position} does not require grad and does not have a grad_fn"
            )
        if start is None and output.numel() != 1:
            raise violation(
                "GRAPH-3", "a starting gradient can be left out only for scalar outputs"
            )
        if output.is_complex() != (start is not None and start.is_complex()):
            raise violation(
                "CPLX-2",
                "grad can be implicitly created only for real scalar outputs"
                if start is None
                else "For complex Tensors, both grad_output and output need a complex dtype",
            )
        if start is not None and start.shape != output.shape:
            raise violation(
                "GRAPH-3",
                f"Mismatch in shape: output {position} has {list(output.shape)}, "
                f"its gradient {list(start.shape)}",
            )
        roots.append((edge, ones_like(output) if start is None else start))
    return roots


def _targets(inputs: Tensors) -> list[tuple[Edge, Tensor]]:
    targets = []
    for position, tensor in enumerate(_listed(inputs)):
        edge = tensor.gradient_edge()
        if edge is None:
            raise violation("GRAPH-6", f"input {position} does not require grad")
        targets.append((edge, tensor))
    if not targets:
        raise violation("GRAPH-7", "`inputs` cannot be empty")
    return targets
