"""`torch.utils.checkpoint`: a function that runs again in backward, in place of saving (MODE-4)."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any

from ..autograd.passes import backward
from ..errors import violation
from ..flags import Switch, is_recording, modes
from ..functions import Function, FunctionCtx
from ..randomness import numbers, replaying
from ..saved import SavedTensor
from ..tensors import Tensor

__all__ = ["checkpoint"]


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    first, state = functools.partial(function, **kwargs), copy.deepcopy(numbers())
    if not is_recording():
        return first(*args)
    saved = [SavedTensor(e, e.gradient_edge()) if isinstance(e, Tensor) else e for e in args]

    def arguments() -> list[Any]:
        return [e.unpack("checkpoint") if isinstance(e, SavedTensor) else e for e in saved]

    def again(*inputs: Any) -> Any:
        with (
            replaying(state) if preserve_rng_state else contextlib.nullcontext(),
            Switch(grad=True),
        ):
            return first(*inputs)

    if use_reentrant:
        return _reentrant(first, again, arguments).apply(*args)

    @functools.cache
    def recomputed() -> list[Tensor]:
        """A copy of all that the function saves, so that its own writes spoil nothing."""
        found: list[Tensor] = []

        def keep(tensor: Tensor) -> Tensor:
            found.append(tensor.clone())
            return found[-1]

        with Switch(saved_tensor_hooks=(keep, lambda kept: kept)):
            again(*arguments())
        return found

    count = itertools.count()
    with Switch(saved_tensor_hooks=(lambda each: next(count), lambda nr: recomputed()[nr])):
        return first(*args)


def _reentrant(
    first: Callable[..., Any], again: Callable[..., Any], arguments: Callable[[], list[Any]]
) -> type[Function]:
    class CheckpointFunction(Function):
        @staticmethod
        def forward(ctx: FunctionCtx, *args: Any) -> Any:
            return first(*args)

        @staticmethod
        def backward(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
            if modes.in_partial_pass:  # The pass below fills `.grad` of every leaf that it reaches.
                raise violation("MODE-4", "use_reentrant=True is incompatible with `inputs`")
            leaves = [
                each.detach().requires_grad_(is_needed) if isinstance(each, Tensor) else each
                for each, is_needed in zip(arguments(), ctx.needs_input_grad, strict=True)
            ]
            outputs = again(*leaves)
            pairs = zip(outputs if isinstance(outputs, tuple) else [outputs], grads, strict=True)
            tracked = [pair for pair in pairs if getattr(pair[0], "requires_grad", False)]
            backward([each for each, _ in tracked], [each for _, each in tracked])
            return tuple(each.grad if isinstance(each, Tensor) else None for each in leaves)

    return CheckpointFunction
