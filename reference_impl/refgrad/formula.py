"""Small functions that ask for what they need by naming their parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any


class Formula:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.names = tuple(inspect.signature(function).parameters)

    def __call__(self, known: Mapping[str, Any]) -> Any:
        return self.function(*[known[name] for name in self.names])
