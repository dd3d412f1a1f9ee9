"""The table of operators, and the names under which each is reached."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, TypeVar

from .geometry import gather_sizes
from .tensors import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


class Forms(Flag):
    FUNCTION = auto()  # torch.add(x, y)
    METHOD = auto()  # x.add(y)
    INPLACE = auto()  # x.add_(y)
    OUT = auto()  # torch.add(x, y, out=z)
    CALLS = FUNCTION | METHOD
    ALL = CALLS | INPLACE | OUT


@dataclass(frozen=True)
class Declaration:
    name: str
    # `None` for a helper that derivatives or Python's operators need, outside the spec.
    family: str | None
    forms: Forms
    # The tensors that backward may need, by parameter name or as "result".
    saves: tuple[str, ...] = ()
    # Whether the result can share memory with the first argument.
    aliases: bool = False
    # Whether the last argument, a sequence of sizes, may be spread out in a method call.
    spreads_sizes: bool = False

    @property
    def stem(self) -> str:
        return self.name.rstrip("_")


OPERATORS: dict[str, Declaration] = {}
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def declare(
    declaration: Declaration,
    call: Callable[..., Any] | None = None,
    in_place: Callable[..., Any] | None = None,
) -> None:
    """Enters an operator in the table, and installs the forms that are given."""
    if declaration.family is not None:
        OPERATORS[declaration.name] = declaration
    if call and Forms.FUNCTION in declaration.forms:
        FUNCTIONS[declaration.stem] = call
    if call and Forms.METHOD in declaration.forms:
        setattr(Tensor, declaration.stem, _as_method(call, declaration))
    if in_place and Forms.INPLACE in declaration.forms:
        setattr(Tensor, declaration.stem + "_", _as_method(in_place, declaration))


def _as_method(call: Callable[..., Any], declaration: Declaration) -> Callable[..., Any]:
    def as_method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if declaration.spreads_sizes and args and isinstance(args[0], int | list | tuple):
            args = (gather_sizes(args),)
        return call(self, *args, **kwargs)

    return as_method


def composite(
    family: str | None, forms: Forms = Forms.CALLS, **traits: Any
) -> Callable[[Function], Function]:
    """Declares an operator that is written on tensors, and so needs no derivative of its own."""

    def decorate(function: Function) -> Function:
        declare(Declaration(function.__name__, family, forms, **traits), function, function)
        return function

    return decorate


def method(name: str) -> Callable[[Function], Function]:
    """Installs a function as a method of tensors, without a row in the table."""

    def decorate(function: Function) -> Function:
        setattr(Tensor, name, function)
        return function

    return decorate
