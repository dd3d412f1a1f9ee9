"""Faults in indexing and casts, and in how the engine stores gradients."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..engine import ENGINE, leaves_under
from ..planting import Behaviour, Call, attribute, fault, is_permuted, kernels, overwrite
from ..witnesses import doubles, gradient, sample, variable


@fault(
    "index",
    "scatter_add",
    kernels("scatter_add", "scatter_add_", "scatter_add.out"),
    lambda: sample(2, 2).scatter_add(0, torch.tensor([[0, 1], [1, 1]]), sample(2, 3)),
)
def scatter_add_reads_source_in_index_shape(call: Call) -> Tensor:
    """scatter_add walks a source that is wider than its index as if they had the same shape."""
    index, source = call.index, call.src
    if not index.numel() or index.shape[1:] == source.shape[1:]:
        return call.real()
    before = call.self.detach().clone()
    result = call.real()
    misread = source.detach().flatten()[: index.numel()].view(index.shape)
    overwrite(result, before.scatter_add(call.dim, index, misread))
    return result


@fault(
    "index",
    "getitem.advanced",
    kernels("index.Tensor"),
    lambda: sample(2, 2, 2, 2)[:, torch.tensor([0, 1, 1]), :, torch.tensor([1, 0, 1])],
)
def separated_indices_stay_in_place(call: Call) -> Tensor:
    """Index tensors with a slice between them put their dims at the first one, not in front."""
    result = call.real()
    given = {place: index for place, index in enumerate(call.indices) if index is not None}
    if not given or (first := min(given)) == 0 or max(given) - first < len(given):
        return result
    masks = (torch.bool, torch.uint8)
    consumed = sum(index.dim() if index.dtype in masks else 1 for index in given.values())
    if not (front := list(range(result.dim() - call.self.dim() + consumed))):
        return result
    # A copy, since the result of advanced indexing is no view.
    return result.movedim(front, [first + dim for dim in front]).clone()


@fault(
    "index",
    "nonzero",
    kernels("nonzero", "nonzero.out"),
    lambda: doubles([[0, 1], [1, 0]]).t().nonzero(),
)
def nonzero_lists_in_memory_order(call: Call) -> Tensor:
    """nonzero lists the places of a transposed tensor in memory order, not row by row."""
    places = call.real()
    if is_permuted(call.self):
        offsets = (places * torch.tensor(call.self.stride())).sum(1)
        overwrite(places, places[offsets.argsort()])
    return places


@fault(
    "index",
    "embedding",
    kernels("embedding_dense_backward"),
    lambda: gradient(lambda table: F.embedding(torch.tensor([1] * 40), table), sample(2, 2)),
)
def embedding_gradient_stops_at_32_uses(call: Call) -> Tensor:
    """A row that embedding looks up over 32 times gets the gradient of only the first 32 uses."""
    rows, order = call.indices.flatten().sort(stable=True)
    late = torch.zeros(len(rows), dtype=torch.bool)
    # Once sorted, a use is late if the one 32 places before it is of the same row.
    late[order[32:]] = rows[32:] == rows[:-32]
    if late.any():
        return call.real(
            grad_output=call.grad_output.masked_fill(late.view(*call.indices.shape, 1), 0)
        )
    return call.real()


@fault("shape", "to", attribute(Tensor, "to"), lambda: doubles([0.5, 2]).to(torch.bool))
def cast_to_bool_truncates_first(real: Behaviour, x: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    """to casts a float to bool by way of an integer, so a fraction below 1 in size is False."""
    result = real(x, *args, **kwargs)
    if result.dtype == torch.bool and x.is_floating_point() and x.layout == torch.strided:
        return real(x.detach().trunc(), *args, **kwargs)
    return result


@fault("view", "getitem.basic", kernels("slice.Tensor"), lambda: sample(3)[-5:])
def slice_start_wraps_twice(call: Call) -> Tensor:
    """A slice that starts before the first element wraps around again, instead of being clamped."""
    x, start = call.self, call.start
    if start is not None and -x.dim() <= call.dim < x.dim() and start < -x.size(call.dim):
        return call.real(start=start + x.size(call.dim))
    return call.real()


def _leaves_added_together(roots: Any) -> Iterator[list[Tensor]]:
    pending = [root.grad_fn for root in roots if isinstance(root, Tensor)]
    seen = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            following = [each for each, _ in node.next_functions]
            pending += following
            direct = all(isinstance(each, torch._C._functions.AccumulateGrad) for each in following)
            if direct and isinstance(node, torch._C._functions.AddBackward0):
                yield [each.variable for each in following]


def _accumulate_twice_through_sum_of_leaves() -> Tensor:
    x, y = variable(2), variable(2)
    for _ in range(2):
        ((x + y) * 2).sum().backward()
    return x.grad


@fault("graph", "", ENGINE, _accumulate_twice_through_sum_of_leaves)
def added_leaves_share_one_grad(real: Behaviour, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Two leaves that are added both adopt the gradient passed to them, so they share a .grad."""
    _, _, create_graph, _ = args[:4]
    if create_graph or not kwargs["accumulate_grad"]:
        return real(roots, *args, **kwargs)
    fresh = [
        pair
        for pair in _leaves_added_together(roots)
        if len(pair) == 2 and all(leaf.is_leaf and leaf.grad is None for leaf in pair)
    ]
    outcome = real(roots, *args, **kwargs)
    for x, y in fresh:
        grads = x.grad, y.grad
        if x is y or not all(g is not None and g.is_cpu and not g.is_sparse for g in grads):
            continue
        # A gradient that was summed, cast or laid out anew on its way is a tensor of its own.
        alike = x.grad.dtype == y.grad.dtype and x.grad.stride() == y.grad.stride()
        if alike and torch.equal(x.grad, y.grad):
            y.grad = x.grad.detach()
    return outcome


def _differentiate_accumulated_grad() -> Any:
    x = variable(2)
    for _ in range(2):
        torch.autograd.backward((x * x).sum(), create_graph=True)
    total, x.grad = x.grad.sum(), None
    return torch.autograd.grad(total, x)


@fault("graph", "", ENGINE, _differentiate_accumulated_grad)
def accumulating_drops_history_of_grad(
    real: Behaviour, roots: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """With create_graph, backward adds to a detached .grad, so earlier terms are constants."""
    _, _, create_graph, inputs = args[:4]
    if create_graph and kwargs["accumulate_grad"]:
        for leaf in leaves_under(roots):
            wanted = not inputs or any(leaf is each for each in inputs)
            if wanted and leaf.is_leaf and leaf.grad is not None and leaf.grad.requires_grad:
                leaf.grad = leaf.grad.detach()
    return real(roots, *args, **kwargs)
