"""Faults in indexing, views and writes, and in what the engine saves and stores."""

from __future__ import annotations

import weakref
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.autograd.graph import saved_tensors_hooks

from ..engine import ENGINE
from ..planting import Behaviour, Call, amend_gradient, attribute, fault, kernels, overwrite
from ..witnesses import doubles, gradient, sample, variable


@fault(
    "index",
    "index_fill",
    kernels("index_fill.int_Tensor", "index_fill_.int_Tensor"),
    lambda: gradient(lambda value: sample(3).index_fill(0, torch.tensor([1, 1]), value), sample()),
)
def index_fill_value_gradient_counts_repeats(call: Call) -> Tensor:
    """A tensor value of index_fill gets the gradient of a repeated index once for each mention."""
    result, dim = call.real(), call.dim
    # A write through a view leaves its node on the base, where the edges are others.
    if call.value.requires_grad and result.dim() and result.numel() and not result._is_view():
        index = call.index.flatten() % result.size(dim)
        if len(index.unique()) < len(index):
            amend_gradient(result, 1, lambda _, cotangent: cotangent.index_select(dim, index).sum())
    return result


@fault(
    "index",
    "scatter",
    kernels("scatter.value", "scatter_.value"),
    lambda: gradient(lambda x: x.scatter(0, torch.tensor([1]), 2.0), sample(3)),
)
def scatter_of_number_passes_gradient_on(call: Call) -> Tensor:
    """scatter of a number passes the gradient on to the elements that it replaced."""
    result = call.real()
    if not result._is_view():
        amend_gradient(result, 0, lambda _, cotangent: cotangent)
    return result


@fault(
    "index",
    "embedding",
    kernels("embedding_renorm_"),
    lambda: F.embedding(torch.tensor([0]), doubles([[3, 4]]), max_norm=1, norm_type=1),
)
def embedding_renorm_ignores_norm_type(call: Call) -> Tensor:
    """With max_norm, embedding measures its rows by the 2-norm whatever norm_type says."""
    return call.real(norm_type=2.0)


@fault(
    "view",
    "movedim",
    kernels("movedim.intlist"),
    lambda: sample(2, 3, 4).movedim((0, 1), (1, 0)).shape,
)
def movedim_moves_one_dim_at_a_time(call: Call) -> Tensor:
    """Given several dims, movedim inserts each in the order given, and later ones shift it."""
    result, rank = call.real(), call.self.dim()
    if len(call.source) < 2:
        return result
    sources = [dim % rank for dim in call.source]
    order = [dim for dim in range(rank) if dim not in sources]
    for source, destination in zip(sources, call.destination, strict=True):
        order.insert(destination % rank, source)
    return call.self.permute(order)


@fault("shape", "repeat", kernels("repeat"), lambda: gradient(lambda x: x.repeat(2), sample(3)))
def repeat_gradient_sums_neighbours(call: Call) -> Tensor:
    """The gradient of repeat sums neighbouring elements, as if the copies were interleaved."""
    result, repeats = call.real(), call.repeats
    if result.numel() and len(repeats):
        sizes = [1] * (len(repeats) - call.self.dim()) + list(call.self.shape)
        split = [size for pair in zip(sizes, repeats, strict=True) for size in pair]
        copies = list(range(1, len(split), 2))
        amend_gradient(
            result, 0, lambda right, cotangent: cotangent.reshape(split).sum(copies).view_as(right)
        )
    return result


def _tril_of_transposed_batch() -> Tensor:
    return sample(2, 2, 2, 2).transpose(0, 1).tril_()


@fault("in-place", "tril", kernels("tril_"), _tril_of_transposed_batch)
def tril_write_lost_for_unfoldable_batch(call: Call) -> Tensor:
    """tril_ works on a copy, and never writes it back, if its batch dims do not fold into one."""
    target = call.self
    batch = [dim for dim in range(target.dim() - 2) if target.size(dim) > 1]
    if all(
        target.stride(batch[place - 1]) == target.stride(dim) * target.size(dim)
        for place, dim in enumerate(batch)
        if place
    ):
        return call.real()
    before = target.detach().clone()
    result = call.real()
    overwrite(result, before)
    return result


@fault(
    "random",
    "geometric_",
    kernels("geometric_"),
    lambda: torch.empty(64).geometric_(0.9, generator=torch.Generator().manual_seed(0)).min(),
)
def geometric_counts_failures(call: Call) -> Tensor:
    """geometric_ counts the failures instead of the trials, so its draws start at 0."""
    result = call.real()
    overwrite(result, result.detach() - 1)
    return result


@fault("errors", "narrow", kernels("narrow"), lambda: sample(3).narrow(0, 2, 2))
def narrow_clamps_long_length(call: Call) -> Tensor:
    """narrow cuts short a length that passes the end, as a slice does, instead of refusing it."""
    x, start = call.self, call.start
    if -x.dim() <= call.dim < x.dim() and abs(start) <= x.size(call.dim):
        room = -start if start < 0 else x.size(call.dim) - start
        if call.length > room:
            return call.real(length=room)
    return call.real()


def _packers_called_when_nested() -> list[str]:
    called = []

    def hooks(name: str) -> saved_tensors_hooks:
        def pack(tensor: Tensor) -> Tensor:
            called.append(name)
            return tensor.detach()

        return saved_tensors_hooks(pack, lambda tensor: tensor)

    with hooks("outer"), hooks("inner"):
        variable(2).sin()
    return called


@fault(
    "saved tensors", "", attribute(saved_tensors_hooks, "__enter__"), _packers_called_when_nested
)
def outermost_saved_tensor_hooks_win(real: Behaviour, hooks: Any, /) -> Any:
    """Where saved_tensors_hooks are nested, the outermost pair is used, not the innermost."""
    outer = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return real(hooks if outer is None else saved_tensors_hooks(*outer))


def _unlisted_leaf_has_grad() -> bool:
    x, y = variable(2), variable(2)
    (x * y).sum().backward(inputs=[x])
    return y.grad is not None


@fault("graph", "", ENGINE, _unlisted_leaf_has_grad)
def inputs_do_not_prune_accumulators(
    real: Behaviour, roots: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """backward with inputs skips unneeded nodes, but fills every leaf of a node that it runs."""
    cotangents, keep_graph, create_graph, inputs, *rest = args
    if kwargs["accumulate_grad"] and inputs:
        inputs = (*inputs, *_leaves_beside(roots, inputs))
    return real(roots, cotangents, keep_graph, create_graph, inputs, *rest, **kwargs)


def _leaves_beside(roots: Any, inputs: Any) -> list[Tensor]:
    """The unlisted leaves that are direct operands of a node on the way to `inputs`."""
    listed = {id(each) for each in inputs}
    targets = {each.grad_fn for each in inputs if isinstance(each, Tensor)} - {None}
    parents: dict[Any, list[Any]] = {}
    pending = [root.grad_fn for root in roots if isinstance(root, Tensor) and root.grad_fn]
    seen = set(pending)
    while pending:
        node = pending.pop()
        if id(getattr(node, "variable", None)) in listed:
            targets.add(node)
        for following, _ in node.next_functions:
            if following is not None:
                parents.setdefault(following, []).append(node)
                if following not in seen:
                    seen.add(following)
                    pending.append(following)
    running: set[Any] = set()
    pending = list(targets)
    while pending:
        fresh = set(parents.get(pending.pop(), ())) - running
        running |= fresh
        pending += fresh
    return [
        node.variable
        for node, above in parents.items()
        if isinstance(node, torch._C._functions.AccumulateGrad)
        and id(node.variable) not in listed
        and not running.isdisjoint(above)
    ]


def _retained_after_two_passes() -> Any:
    y = variable(2).clone()
    y.retain_grad()
    for _ in range(2):
        y.sum().backward(retain_graph=True)
    return y.grad


@fault("graph", "", attribute(Tensor, "retain_grad"), _retained_after_two_passes)
def retained_gradient_is_replaced(real: Behaviour, tensor: Tensor, /) -> None:
    """A non-leaf that retains its gradient keeps that of the last pass, instead of the sum."""
    fresh = not (tensor.is_leaf or tensor.retains_grad)
    real(tensor)
    if fresh:
        reference, version = weakref.ref(tensor), tensor._version

        def forget(_: Tensor) -> None:
            # After a write the hook stays with the old value, which retains nothing.
            if (alive := reference()) is not None and alive._version == version:
                alive.grad = None

        tensor.register_hook(forget)


class _Exponential(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        result = x.exp()
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.saved_tensors[0]


@fault(
    "functions",
    "",
    attribute(FunctionCtx, "save_for_backward"),
    lambda: gradient(lambda x: _Exponential.apply(x) * x, sample(2), order=2),
)
def saved_outputs_lose_their_history(real: Behaviour, ctx: Any, /, *tensors: Any) -> None:
    """An output that a Function saves comes back without its node, as a constant."""
    # Inside forward, an output does not require grad yet.
    real(
        ctx,
        *(
            each.detach() if isinstance(each, Tensor) and not each.requires_grad else each
            for each in tensors
        ),
    )
