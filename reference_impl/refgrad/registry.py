"""The table of operators, and the names under which each is reached."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import Any, TypeVar

from .dtypes import DType
from .geometry import gather_sizes
from .tensors import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

LINALG, FUNCTIONAL = "torch.linalg", "torch.nn.functional"


class Forms(Flag):
    FUNCTION = auto()  # torch.add(x, y)
    METHOD = auto()  # x.add(y)
    INPLACE = auto()  # x.add_(y). In torch.nn.functional, relu_(x).
    OUT = auto()  # torch.add(x, y, out=z)
    CALLS = FUNCTION | METHOD
    ALL = CALLS | INPLACE | OUT


@dataclass(frozen=True)
class Declaration:
    # A suffix, as in `max.all`, marks a way of calling that has a row of its own.
    name: str
    # `None` for a helper that derivatives or Python's operators need, outside the spec.
    family: str | None
    forms: Forms
    # The tensors that backward may need, by parameter name, as "result", or as "result1" and so on.
    saves: tuple[str, ...] = ()
    # Whether the result can share memory with the first argument.
    aliases: bool = False
    # Whether the last argument, a sequence of sizes, may be spread out in a method call.
    spreads_sizes: bool = False
    module: str = "torch"
    # Up to which order a backend must differentiate it (ERR-1, ERR-3).
    order: int = 2
    # The floating-point arguments that a backend may refuse to differentiate by (ERR-2).
    fixed: tuple[str, ...] = ()
    # The function whose parameters are the operator's.
    definition: Callable[..., Any] | None = None

    @property
    def stem(self) -> str:
        return self.name.removeprefix("linalg.").partition(".")[0].rstrip("_")

    @property
    def takes_inplace_flag(self) -> bool:
        return bool(self.definition and "inplace" in inspect.signature(self.definition).parameters)


OPERATORS: dict[str, Declaration] = {}
# The functions of each module, by name.
MODULES: dict[str, dict[str, Callable[..., Any]]] = defaultdict(dict)
FUNCTIONS = MODULES["torch"]


def declare(
    declaration: Declaration,
    call: Callable[..., Any] | None = None,
    in_place: Callable[..., Any] | None = None,
) -> None:
    """Enters an operator in the table, and installs the forms that are given."""
    stem, forms, functions = declaration.stem, declaration.forms, MODULES[declaration.module]
    if declaration.family is not None:
        name = f"linalg.{stem}" if declaration.module == LINALG else declaration.name
        OPERATORS[name] = replace(declaration, name=name)
    if call and Forms.FUNCTION in forms:
        functions[stem] = call
    if call and Forms.METHOD in forms:
        setattr(Tensor, stem, _as_method(call, declaration))
    if in_place and Forms.INPLACE in forms:
        if declaration.module == FUNCTIONAL:
            functions[stem + "_"] = in_place
        else:
            setattr(Tensor, stem + "_", _as_method(in_place, declaration))


def declare_variant(name: str, **differences: Any) -> None:
    """Gives a row such as `conv2d.dilated` to some calls of the operator before the dot."""
    declare(replace(OPERATORS[name.partition(".")[0]], name=name, **differences))


def _as_method(call: Callable[..., Any], declaration: Declaration) -> Callable[..., Any]:
    def as_method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if declaration.spreads_sizes and args and not isinstance(args[0], DType | None):
            args = (gather_sizes(args),)
        return call(self, *args, **kwargs)

    return as_method


def as_written(
    family: str | None, forms: Forms = Forms.CALLS, **traits: Any
) -> Callable[[Function], Function]:
    """Declares a function as an operator with nothing added: it aliases and writes as it likes."""

    def decorate(function: Function) -> Function:
        declaration = Declaration(function.__name__, family, forms, definition=function, **traits)
        declare(declaration, function, function)
        return function

    return decorate


def method(name: str) -> Callable[[Function], Function]:
    """Installs a function as a method of tensors, without a row in the table."""

    def decorate(function: Function) -> Function:
        setattr(Tensor, name, function)
        return function

    return decorate


def also_named(name: str, **parameters: str) -> None:
    """Lets a method take keywords under the other names that PyTorch documents for them."""
    original = getattr(Tensor, name)

    @method(name)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        return original(*args, **{parameters.get(key, key): each for key, each in kwargs.items()})
