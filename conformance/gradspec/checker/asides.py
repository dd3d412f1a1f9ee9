"""What a user's code does with a tensor, other than the steps that the reference has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gradspec.blackbox.tensors import is_floating, storage_of, torch
from gradspec.checker.sources import source_line
from gradspec.checker.translation import is_pytorchs, name_of_function
from gradspec.model.errors import UsageError
from gradspec.model.program import depending_on

if TYPE_CHECKING:
    from gradspec.checker.recorder import Recorder

HOOKS = ("register_hook", "register_prehook", "register_post_accumulate_grad_hook")
_TO_NUMPY = ("numpy", "__array__")


class _Node:
    """What the code gets for a `grad_fn`, whose other uses would not be recorded."""

    def __init__(self, node: Any, recorder: Recorder) -> None:
        self.name, self._node, self._recorder = node.name, node, recorder

    def __getattr__(self, name: str) -> Any:
        if name not in HOOKS:
            self._recorder.refuse(f"the use of grad_fn.{name} cannot be recorded")
        self._recorder.asides.note_hook(source_line())
        return getattr(self._node, name)


class Asides:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._tensors = recorder, recorder.tensors
        self.unjudged: list[str] = []
        self.warnings: list[str] = []

    def note_hook(self, owner: str) -> None:
        self.unjudged.append(f"the backward hook of {owner}; gradients are judged without it")

    def run(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """The arguments hold stand-ins."""
        name, recorder = name_of_function(function), self._recorder
        if name in HOOKS:
            self.note_hook(source_line())
            return torch.ones(1, requires_grad=True).register_hook(print)  # For its handle.
        if name in _TO_NUMPY and self._has_history(args[0]):
            what = "a value that depends on a tracked input leaves through NumPy"
            self.warnings.append(f"{source_line()}: {what}, and no gradient comes back")
        if name in ("grad_fn", "_base"):  # They name what is there, and make nothing.
            found = function(*args)
            return _Node(found, recorder) if name == "grad_fn" and found is not None else found
        result = recorder.cutter.run(
            function, args, kwargs, name, is_users=not is_pytorchs(function)
        )
        if isinstance(result, np.ndarray):
            result.flags.writeable = False  # A write through it would not be recorded.
        return result

    def set_flag(self, tensor: Any, wanted: bool) -> Any:
        """A tensor that starts to require grad is an input from then on."""
        tensors, name = self._tensors, self._recorder.admit(tensor)
        old = tensors.stand_in(tensor)
        if old.requires_grad and not wanted:
            raise UsageError("clearing requires_grad cannot be recorded; use detach()")
        if wanted and not old.requires_grad:
            new = self._recorder.cutter.input(old.detach().requires_grad_(), name)
            tensors.aliased |= {storage_of(old), storage_of(new)}
            tensors.replace(tensor, new)
        return tensor

    def _has_history(self, tensor: Any) -> bool:
        """Whether it would require grad, but for `detach` and `no_grad`."""
        tracked = self._tensors.program.tracked
        steps = (step for _, step in depending_on(tracked, self._recorder.steps))
        reached = {*tracked, *(name for step in steps for name in step.results + step.targets)}
        return is_floating(tensor) and self._tensors.name_of(tensor) in reached
