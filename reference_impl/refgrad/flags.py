"""The switches of the current thread: grad mode, inference mode and others (FLAG-6 to FLAG-8)."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .tangents import Level


class _Modes(threading.local):
    grad = True
    inference = False
    detects_anomalies = False  # ERR-5
    saved_tensor_hooks: tuple[Callable[[Any], Any], Callable[[Any], Any]] | None = None  # SAVE-7
    levels: tuple[Level, ...] = ()  # Of forward mode, the outermost first (FWD-7).
    in_partial_pass = False  # Whether the running backward has `inputs` (MODE-4).


modes = _Modes()


class Switch:
    """Sets modes inside a `with` block, or during each call of the function that it decorates."""

    def __init__(self, **wanted: Any) -> None:
        self.wanted = wanted
        self.previous: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        self.previous.append({name: getattr(modes, name) for name in self.wanted})
        vars(modes).update(self.wanted)

    def __exit__(self, *error: object) -> None:
        vars(modes).update(self.previous.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            with Switch(**self.wanted):
                return function(*args, **kwargs)

        @functools.wraps(function)
        def switched_while_running(*args: Any, **kwargs: Any) -> Any:
            generator = function(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    with Switch(**self.wanted):
                        item = resume(sent)
                except StopIteration as end:
                    return end.value
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as error:  # Closing arrives as one too.
                    resume, sent = generator.throw, error

        return switched_while_running if inspect.isgeneratorfunction(function) else switched


class ImmediateSwitch(Switch):
    """Takes effect when it is made, and lasts unless it is then used like any other."""

    def __init__(self, **wanted: Any) -> None:
        super().__init__(**wanted)
        super().__enter__()

    def __enter__(self) -> None:
        if not self.previous:  # It has been left, and is entered again.
            super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    return modes.grad


def is_inference_mode_enabled() -> bool:
    return modes.inference


def is_recording() -> bool:
    return modes.grad and not modes.inference


def set_grad_enabled(mode: bool) -> Switch:
    return ImmediateSwitch(grad=mode)


# Each of these also decorates without parentheses, and is then given the function.


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    return Switch(grad=False)(function) if function else Switch(grad=False)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    return Switch(grad=True)(function) if function else Switch(grad=True)


def inference_mode(mode: bool | Callable[..., Any] = True) -> Any:
    switch = Switch(inference=bool(mode), grad=not mode)
    return switch(mode) if callable(mode) else switch
