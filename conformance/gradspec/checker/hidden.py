"""Finds what shapes the gradient of a user's code without being a step that can be recorded."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterable
from typing import Any

from gradspec.backends.pytorch.global_state import (
    DEFAULT_DEVICE,
    FUNCTION_MODES,
    GRAD_MODES,
    KERNEL_SWITCHES,
    SAVED_TENSOR_HOOKS,
    GlobalState,
)
from gradspec.blackbox.subclasses import is_subclass
from gradspec.blackbox.tensors import is_floating, nodes_behind, storage_of
from gradspec.model.errors import UsageError

_UNSEEN = "TorchScript, an extension or another thread"
UNSEEN_WRITE = f"a write was not recorded: it is by {_UNSEEN}"
_COMPILED = "torch.compile cannot be recorded; check the plain code, with a compile: backend"
# A function mode in the code sees each call first, so what it makes of it is recorded.
_HARMLESS = {*GRAD_MODES, FUNCTION_MODES, SAVED_TENSOR_HOOKS, DEFAULT_DEVICE}
_HARMLESS |= {each.name for each in KERNEL_SWITCHES}


def made_in_the_code(tensor: Any) -> UsageError:
    return UsageError(
        f"the code makes a tensor of the subclass {type(tensor).__name__}, which cannot be "
        "recorded; pass one in"
    )


class Lookout:
    """Each method raises `UsageError` where the recording would part from the code."""

    def __init__(self, torch: Any, device: str) -> None:
        self.torch, self.state = torch, GlobalState(torch, device)
        self._settings = self.state.snapshot()
        self._start = self._sequence_number()
        # The nodes of inputs and of recorded steps. A backend may use custom Functions for those.
        self._nodes: set[Any] = set()
        # By `id`: the arguments, and all that stands in for an input.
        self._leaves: dict[int, Any] = {}
        # By storage: a tensor, and its version after the last step that was recorded.
        self._versions: dict[int, tuple[Any, int]] = {}

    def accept(self, tensors: Iterable[Any]) -> None:
        """Their history and their values are accounted for."""
        for tensor in tensors:
            self._nodes.add(tensor.grad_fn)
            if not tensor.is_inference():
                self._versions[storage_of(tensor)] = tensor, tensor._version

    def accept_input(self, tensor: Any) -> None:
        self._leaves[id(tensor)] = tensor
        self.accept([tensor])

    def accept_write(self) -> None:
        """The views of a subclass share a version, but need not show that they share memory."""
        self.accept([tensor for tensor, _ in self._versions.values()])

    def require_plain(self, tensor: Any) -> None:
        torch = self.torch
        if tensor.layout != torch.strided or tensor.is_nested:
            raise UsageError("sparse and nested tensors cannot be checked")
        if tensor.is_complex() and not is_floating(tensor):
            raise UsageError(f"{tensor.dtype} cannot be checked; use complex64 or complex128")
        functorch = getattr(torch._C, "_functorch", None)
        if functorch and functorch.is_functorch_wrapped_tensor(tensor):
            raise UsageError("a transform of torch.func cannot be recorded")

    def require_accounted_for(self, tensor: Any) -> None:
        """Nothing but recorded steps has made or changed it since the call began."""
        self._require_no_function(tensor.grad_fn)
        if noted := self._versions.get(storage_of(tensor)):
            self._require_unwritten(*noted)

    def require_older(self, tensor: Any) -> None:
        """A tensor from outside becomes an input, which cuts off its history."""
        node = tensor.grad_fn
        if node is None or node in self._nodes:
            return
        is_new = self._start is not None and (
            self._start < node._sequence_nr() < (self._sequence_number() or 0)
        )
        if is_new or self._leads_to_an_input(tensor):
            if is_subclass(tensor) and is_new:
                raise made_in_the_code(tensor)
            self._require_no_function(node)
            raise UsageError(
                f"a tensor has a history ({node.name()}) that was not recorded: it comes from "
                f"{_UNSEEN}, or was computed from an argument before the call"
            )
        self._nodes.add(node)

    def has_hook(self, tensor: Any) -> bool:
        hooks = ("_backward_hooks", "_post_accumulate_grad_hooks")
        return any(getattr(tensor, each, None) for each in hooks) or self._has_node_hook(tensor)

    def require_own_dtype(self, tensor: Any, name: str) -> None:
        if tensor.is_leaf and getattr(tensor, "grad_dtype", None) not in (None, tensor.dtype):
            raise UsageError(f"the grad_dtype of {name} cannot be recorded")

    def require_nothing_written(self) -> None:
        for noted in self._versions.values():
            self._require_unwritten(*noted)

    def require_uncompiled(self) -> None:
        for frame, _ in traceback.walk_stack(None):
            is_dynamos = frame.f_globals.get("__package__") == "torch._dynamo"
            if is_dynamos and frame.f_code.co_name in ("compile_wrapper", "_compile"):
                raise UsageError(_COMPILED)

    def switches(self) -> tuple[str, ...]:
        """The statements that choose kernels as the code has done."""
        changed = {each.name: each.after for each in self.state.changes(self._settings)}
        chosen = (each for each in KERNEL_SWITCHES if each.name in changed)
        return tuple(each.write.replace("value", repr(changed[each.name])) for each in chosen)

    def require_ordinary_context(self) -> None:
        """The steps are replayed in the context of the whole check."""
        if self._is_autocasting():
            raise UsageError("autocast cannot be recorded; cast the model instead")
        if self.torch.is_grad_enabled() and self._has_saved_tensor_hooks():
            raise UsageError("saved-tensor hooks cannot be recorded; check the code without them")
        for change in self.state.changes(self._settings):
            if change.name not in _HARMLESS:
                raise UsageError(
                    f"the code changes {change.name}, which cannot be recorded; "
                    "make the change around the whole check instead"
                )

    def _require_no_function(self, node: Any) -> None:
        is_custom = isinstance(node, self.torch.autograd.function.BackwardCFunction)
        if is_custom and node not in self._nodes:
            unseen = (
                f"the custom Function behind {node.name()} ran where recording cannot see; "
                "from torch 2.14, look up its `apply` in the checked code, and not before"
            )
            raise UsageError(_COMPILED if node.name() == "CompiledFunctionBackward" else unseen)

    def _require_unwritten(self, tensor: Any, version: int) -> None:
        if tensor._version != version:
            raise UsageError(UNSEEN_WRITE)

    def _sequence_number(self) -> int | None:
        """Each thread numbers its nodes in order. Old releases do not show the numbers."""
        with self.torch.inference_mode(False):
            node = self.torch.ones(1, device="cpu", requires_grad=True).view(1).grad_fn
        return int(node._sequence_nr()) if hasattr(node, "_sequence_nr") else None

    def _leads_to_an_input(self, tensor: Any) -> bool:
        leaves = (getattr(each, "variable", None) for each in nodes_behind([tensor]))
        return any(id(each) in self._leaves for each in leaves)

    def _has_node_hook(self, tensor: Any) -> bool:
        """One before a leaf's accumulator. Python's hooks on a node share a dict."""
        if not (tensor.is_leaf and tensor.requires_grad) or tensor.is_inference():
            return False
        if is_subclass(tensor):  # It may have no views.
            return False
        with self.torch.inference_mode(False):
            accumulator = tensor.view_as(tensor).grad_fn.next_functions[0][0]
        if not hasattr(accumulator, "register_prehook"):
            return False
        with accumulator.register_prehook(print) as handle:
            return len(handle.hooks_dict_ref()) > 1

    def _has_saved_tensor_hooks(self) -> bool:
        graph = self.torch.autograd.graph
        try:
            with getattr(graph, "disable_saved_tensors_hooks", contextlib.nullcontext)(""):
                return False
        except RuntimeError:
            return True

    def _is_autocasting(self) -> bool:
        torch = self.torch
        if hasattr(torch._C, "_is_any_autocast_enabled"):
            return bool(torch._C._is_any_autocast_enabled())
        return bool(torch.is_autocast_enabled() or torch.is_autocast_cpu_enabled())
