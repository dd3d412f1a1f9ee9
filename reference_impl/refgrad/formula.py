"""Functions whose arguments are handled by the names of their parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any


class Formula:
    """Asks for what it needs by naming its parameters."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.names = tuple(inspect.signature(function).parameters)

    def __call__(self, known: Mapping[str, Any]) -> Any:
        return self.function(*[known[name] for name in self.names])


class Parameters:
    """Binds like `inspect.Signature`, which alone would cost more than most operators."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.signature = inspect.signature(function)
        self.by_name = self.signature.parameters
        listed = self.by_name.values()
        self.positional = [each.name for each in listed if each.kind is not each.KEYWORD_ONLY]
        self.defaults = {
            each.name: each.default for each in listed if each.default is not each.empty
        }

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.positional, args, strict=False)) | kwargs
        bound = self.defaults | given
        if len(given) < len(args) + len(kwargs) or bound.keys() != self.by_name.keys():
            self.signature.bind(*args, **kwargs)  # Raises, and names the mistake.
        return bound

    def annotated(self, *kinds: str) -> tuple[str, ...]:
        """The parameters whose annotation mentions one of these types."""
        listed = self.by_name.values()
        return tuple(each.name for each in listed if any(k in each.annotation for k in kinds))
