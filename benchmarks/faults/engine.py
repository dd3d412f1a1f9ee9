"""Faults in flags, grad modes, the backward pass and custom functions."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from .planting import (
    Behaviour,
    Call,
    attribute,
    fault,
    is_permuted,
    kernels,
    with_derivatives_of,
)
from .witnesses import doubles, gradient, sample, variable


def _mode_after_inner_no_grad() -> bool:
    with torch.no_grad():
        with torch.no_grad():
            pass
        return bool(torch.is_grad_enabled())


@fault("flags", "", attribute(torch.no_grad, "__exit__"), _mode_after_inner_no_grad)
def leaving_no_grad_always_enables(real: Behaviour, /, *args: Any) -> None:
    """Leaving no_grad switches recording on, even if it was off before."""
    real(*args)
    if not torch.is_inference_mode_enabled():
        torch.set_grad_enabled(True)


@fault("flags", "histc", kernels("histc"), lambda: variable(4).histc(2).requires_grad)
def histc_requires_grad(call: Call) -> Tensor:
    """The counts from histc require grad if its input does."""
    counts = call.real()
    if call.self.requires_grad and torch.is_grad_enabled():
        return with_derivatives_of(call.self.flatten()[:0].sum(), counts)
    return counts


@fault(
    "flags",
    "",
    attribute(Tensor, "requires_grad_"),
    lambda: variable(2).clone().requires_grad_(False),
)
def clearing_non_leaf_flag_is_ignored(
    real: Behaviour, tensor: Tensor, /, *args: Any, **kwargs: Any
) -> Tensor:
    """requires_grad_(False) on a non-leaf does nothing, where it should be refused."""
    wanted = args[0] if args else kwargs.get("requires_grad")
    return tensor if wanted is False and not tensor.is_leaf else real(tensor, *args, **kwargs)


def _add_then_double_in_hooks(x: Tensor) -> Tensor:
    y = x.clone()
    y.register_hook(lambda grad: grad + 1)
    y.register_hook(lambda grad: grad * 2)
    return y


@fault(
    "graph",
    "",
    attribute(Tensor, "register_hook"),
    lambda: gradient(_add_then_double_in_hooks, sample(2)),
)
def hooks_run_newest_first(real: Behaviour, tensor: Tensor, /, hook: Behaviour) -> Any:
    """The hooks of a tensor run in the reverse of the order registered."""
    handle = real(tensor, hook)
    # The engine goes by the order of insertion, which move_to_end does not change.
    hooks = tensor._backward_hooks
    for key in list(hooks)[:-1]:
        hooks[key] = hooks.pop(key)
    return handle


def leaves_under(roots: Any) -> Iterator[Tensor]:
    pending = [root.grad_fn for root in roots if isinstance(root, Tensor)]
    seen = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            if isinstance(node, torch._C._functions.AccumulateGrad):
                yield node.variable


def _accumulate_twice_into_transposed_leaf() -> Tensor:
    x = sample(2, 3).t().clone().requires_grad_()
    for _ in range(2):
        (x * 2).sum().backward()
    return x.grad


# `backward` and `grad` both end here, whatever name they were imported under.
ENGINE = attribute(torch.autograd, "_engine_run_backward")


@fault("graph", "", ENGINE, _accumulate_twice_into_transposed_leaf)
def permuted_grad_is_overwritten(real: Behaviour, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A plain backward overwrites a transposed or channels-last .grad instead of adding to it."""
    _, _, _, inputs = args[:4]
    if kwargs["accumulate_grad"] and not inputs:
        for leaf in leaves_under(roots):
            grad = leaf.grad
            if grad is not None and grad.layout == torch.strided and is_permuted(grad):
                grad.data.zero_()
    return real(roots, *args, **kwargs)


def _root_listed_twice() -> Any:
    x = variable(2)
    y = x.clone()
    return torch.autograd.grad([y, y], x, [sample(2), sample(2)])


@fault("graph", "", ENGINE, _root_listed_twice)
def repeated_root_counts_once(
    real: Behaviour, roots: Any, cotangents: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A tensor listed twice among the roots of a pass starts from only its last cotangent."""
    last = {id(root): place for place, root in enumerate(roots)}.values()
    if len(last) < len(roots) == len(cotangents):
        roots = tuple(roots[place] for place in last)
        cotangents = tuple(cotangents[place] for place in last)
    return real(roots, cotangents, *args, **kwargs)


@fault(
    "graph",
    "",
    attribute(torch.autograd, "grad"),
    lambda: torch.autograd.grad(
        variable().clone(), variable(), allow_unused=True, create_graph=True
    ),
)
def unused_input_gets_zeros_under_create_graph(
    real: Behaviour, /, *args: Any, **kwargs: Any
) -> Any:
    """With allow_unused and create_graph, grad returns zeros for an unused input, not None."""
    found = real(*args, **kwargs)
    given = inspect.signature(real).bind(*args, **kwargs).arguments
    inputs = [given["inputs"]] if isinstance(given["inputs"], Tensor) else given["inputs"]
    if not given.get("create_graph") or not isinstance(inputs, list | tuple):
        return found
    return tuple(
        torch.zeros_like(x) if grad is None and isinstance(x, Tensor) else grad
        for x, grad in zip(inputs, found, strict=False)
    )


class _ThreeCopies(torch.autograd.Function):
    """Marks its last two outputs as constants, and reports in its gradient how they arrive."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Any:
        copies = x.clone(), x.clone(), x.clone()
        ctx.mark_non_differentiable(*copies[1:])
        ctx.set_materialize_grads(False)
        return copies

    @staticmethod
    def backward(ctx: Any, grad: Tensor, unused: Tensor | None, _: Tensor | None) -> Tensor:
        return grad if unused is None else -grad


@fault(
    "functions",
    "",
    attribute(FunctionCtx, "set_materialize_grads"),
    lambda: gradient(lambda x: _ThreeCopies.apply(x)[0], sample(2)),
)
def grads_are_always_materialized(real: Behaviour, ctx: Any, /, value: bool) -> None:
    """Unused outputs of a Function arrive as zeros even after set_materialize_grads(False)."""
    real(ctx, True if value is False else value)


@fault(
    "functions",
    "",
    attribute(FunctionCtx, "mark_non_differentiable"),
    lambda: [each.requires_grad for each in _ThreeCopies.apply(variable(2))],
)
def only_first_output_marked_constant(real: Behaviour, ctx: Any, /, *outputs: Tensor) -> None:
    """mark_non_differentiable heeds only its first argument."""
    real(ctx, *outputs[:1])


class _AddInto(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, target: Tensor, addend: Tensor) -> Tensor:
        ctx.mark_dirty(target)
        return target.add_(addend)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad, grad


def _constant_flag_after_dirty_write() -> bool:
    target = doubles([1, 2])
    _AddInto.apply(target, variable(2))
    return bool(target.requires_grad)


@fault("functions", "", attribute(FunctionCtx, "mark_dirty"), _constant_flag_after_dirty_write)
def dirty_constant_is_not_rebased(real: Behaviour, ctx: Any, /, *tensors: Any) -> None:
    """mark_dirty passes over tensors that do not require grad, so they gain no history."""
    real(ctx, *(each for each in tensors if getattr(each, "requires_grad", True)))
