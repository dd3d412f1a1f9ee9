"""Shows the recorder what no `TorchFunctionMode` sees.

That is custom Functions, checkpoints, hooks, and assignments to `real` and `imag`.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

from gradspec.blackbox.tensors import torch
from gradspec.checker.checkpoints import checkpointed

if TYPE_CHECKING:
    from gradspec.checker.recorder import Recorder

_NON_REENTRANT = "_checkpoint_without_reentrant_generator"


class _Part:
    """Stands for `Tensor.real` or `Tensor.imag`, and assigns by calls that a mode sees."""

    def __init__(self, name: str) -> None:
        self._original = getattr(torch.Tensor, name)

    def __get__(self, tensor: Any, kind: type | None = None) -> Any:
        return self._original.__get__(tensor, kind)

    def __set__(self, tensor: Any, value: Any) -> None:
        part = self.__get__(tensor)
        (part.copy_ if torch.is_tensor(value) else part.fill_)(value)


@contextlib.contextmanager
def detours(recorder: Recorder) -> Iterator[None]:
    """Where a release lacks one of these places, `Lookout` refuses what would have passed there."""
    thread, checkpoints = threading.get_ident(), importlib.import_module("torch.utils.checkpoint")
    # `Function.apply` may have been bound long ago, but it looks this one up on each call.
    base = getattr(torch.autograd.function, "_SingleLevelFunction", None)
    if base and not isinstance(vars(torch.autograd.Function)["apply"], classmethod):
        # From 2.14 it is C++ that looks nothing up, so one that was bound earlier gets past.
        base = torch.autograd.Function
    place = f"{_NON_REENTRANT}_impl"  # From 2.14, `checkpoint` calls this one.
    place = place if hasattr(checkpoints, place) else _NON_REENTRANT
    generator = getattr(checkpoints, place, None)

    ended = threading.Event()  # A black box keeps the `apply` that it was recorded with.

    def is_recorded() -> bool:
        return threading.get_ident() == thread and not (recorder.is_paused or ended.is_set())

    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_recorded():
            return super(base, cls).apply(*args, **kwargs)  # type: ignore[arg-type]
        if cls is not checkpoints.CheckpointFunction:
            return recorder.custom_function(cls, args, kwargs)
        function, preserves, *given = args
        with recorder.paused():  # Without a tracked argument, it is known to give no gradients.
            is_tracked = any(each.requires_grad for each in given if torch.is_tensor(each))
        with (
            torch.set_grad_enabled(is_tracked and torch.is_grad_enabled()),
            checkpointed(recorder, function, given, {}, preserves=preserves),
        ):
            return function(*given)

    def non_reentrant(*args: Any, **kwargs: Any) -> Iterator[None]:
        assert generator
        if not is_recorded():
            yield from generator(*args, **kwargs)
            return
        given = inspect.signature(generator).bind(*args, **kwargs).arguments
        arguments = given["fn"], given.get("args", ()), given.get("kwargs", {})
        with checkpointed(recorder, *arguments, preserves=given["preserve_rng_state"]):
            yield

    def without_hooks(name: str, nothing: Any) -> Any:
        real = getattr(torch.nn.Module, name)

        def hooks(module: Any) -> Any:
            found = real(module)
            if not is_recorded() or found == nothing:
                return found
            recorder.asides.note_hook(f"the module {type(module).__name__}")
            return nothing

        return mock.patch.object(torch.nn.Module, name, hooks)

    with contextlib.ExitStack() as patches:
        patches.callback(ended.set)
        for name in ("real", "imag"):
            patches.enter_context(mock.patch.object(torch.Tensor, name, _Part(name)))
        if base:
            patches.enter_context(mock.patch.object(base, "apply", classmethod(apply)))
            patches.enter_context(without_hooks("_get_backward_hooks", ([], [])))
            patches.enter_context(without_hooks("_get_backward_pre_hooks", []))
        if generator:
            patches.enter_context(mock.patch.object(checkpoints, place, non_reentrant))
        yield
