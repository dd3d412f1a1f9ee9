"""How a program watches or changes gradients on their way (GRAPH-5, GRAPH-11, INPL-13)."""

from __future__ import annotations

from collections.abc import Callable

from .errors import violation
from .graph import Hook
from .registry import method
from .tensors import Tensor


def _require_tracked(tensor: Tensor) -> None:
    if not tensor.requires_grad:
        message = "cannot register a hook on a tensor that doesn't require gradient"
        raise violation("GRAPH-11", message)


@method("register_hook")
def register_hook(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> Hook:
    _require_tracked(tensor)
    if history := tensor.current_history():
        return Hook(hook, history.node.hooks.setdefault(history.output_nr, []))
    return Hook(hook, tensor.leaf_hooks)


@method("register_post_accumulate_grad_hook")
def register_post_accumulate_grad_hook(tensor: Tensor, hook: Callable[[Tensor], None]) -> Hook:
    _require_tracked(tensor)
    if not tensor.is_leaf:
        raise violation("GRAPH-11", "post accumulate grad hooks cannot be put on non-leaf tensors")
    return Hook(hook, tensor.post_accumulate_hooks)


@method("retain_grad")
def retain_grad(tensor: Tensor) -> None:
    if not tensor.requires_grad:
        raise violation("GRAPH-5", "can't retain_grad on Tensor that has requires_grad=False")
    if history := tensor.current_history():
        tensor.retains_grad = True
        tensor.rebase(history)
