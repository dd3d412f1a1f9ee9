"""The arguments of one call, by the names of the operator's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any


class Arguments:
    """Each argument is an attribute. `operands` lists those that have a derivative."""

    __slots__ = ("__dict__", "operands")

    def __init__(self, by_name: dict[str, Any], operands: list[Any]) -> None:
        self.__dict__, self.operands = by_name, operands

    if TYPE_CHECKING:

        def __getattr__(self, parameter: str) -> Any: ...


class Parameters:
    """Binds like `inspect.Signature`, which alone would cost more than most operators."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.signature = inspect.signature(function)
        self.by_name = dict(self.signature.parameters)
        listed = self.by_name.values()
        self.positional = [each.name for each in listed if each.kind is not each.KEYWORD_ONLY]
        self.defaults = {
            each.name: each.default for each in listed if each.default is not each.empty
        }
        # The calls that are known to fit, by their number of arguments and their keywords.
        self._fitting: set[Hashable] = set()

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> dict[str, Any]:
        if (form := (len(args), *kwargs) if kwargs else len(args)) not in self._fitting:
            self.signature.bind(*args, **kwargs or {})  # Raises, and names the mistake.
            self._fitting.add(form)
        bound, positional = self.defaults.copy(), self.positional
        for at, each in enumerate(args):
            bound[positional[at]] = each
        if kwargs:
            bound.update(kwargs)
        return bound

    def annotated(self, *kinds: str) -> tuple[str, ...]:
        """The parameters whose annotation mentions one of these types."""
        listed = self.by_name.values()
        return tuple(each.name for each in listed if any(k in each.annotation for k in kinds))
