"""The table of operators, and the names under which each is reached."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property
from typing import Any, TypeVar

from .complex_support import Support, support_of
from .dtypes import DType
from .geometry import gather_sizes
from .tensors import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

LINALG, SPECIAL, FUNCTIONAL = "torch.linalg", "torch.special", "torch.nn.functional"
FFT = "torch.fft"
# Their operators are named as `linalg.inv` is.
_PREFIXES = {LINALG: "linalg.", SPECIAL: "special.", FFT: "fft."}


class Forms(Flag):
    NONE = 0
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
    # Up to which order a backend must differentiate it (ERR-1, ERR-3).
    order: int = 2
    # The function whose parameters are the operator's.
    definition: Callable[..., Any] | None = None
    module: str = "torch"
    # Whether the result can share memory with the first argument.
    aliases: bool = False
    # Whether the last argument, a sequence of sizes, may be spread out in a method call.
    spreads_sizes: bool = False
    # The floating-point arguments that a backend may refuse to differentiate by (ERR-2).
    fixed: tuple[str, ...] = ()
    # The kernel or the composite, from which the spec's definitions are written.
    operator: Any = None

    @cached_property
    def stem(self) -> str:
        return self.name.removeprefix(_PREFIXES.get(self.module, "")).partition(".")[0].rstrip("_")

    @cached_property
    def complex_support(self) -> Support:
        return support_of(self.name, self.family)

    @cached_property
    def takes_inplace_flag(self) -> bool:
        return bool(self.definition and "inplace" in inspect.signature(self.definition).parameters)


OPERATORS: dict[str, Declaration] = {}
# The functions of each module, by name.
MODULES: dict[str, dict[str, Callable[..., Any]]] = defaultdict(dict)
FUNCTIONS = MODULES["torch"]


def declare(row: Declaration, call: Callable[..., Any], in_place: Callable[..., Any]) -> None:
    """For `kernel` and `composite`: enters an operator in the table, and installs its forms."""
    stem, forms, functions = row.stem, row.forms, MODULES[row.module]
    if row.family is not None:
        name = _PREFIXES.get(row.module, "") + row.name
        OPERATORS[name] = replace(row, name=name)
        row.operator.name, row.operator.complex_support = name, OPERATORS[name].complex_support
    if Forms.FUNCTION in forms:
        functions[stem] = call
    if Forms.METHOD in forms:
        setattr(Tensor, stem, _as_method(call, row.spreads_sizes))
    if Forms.INPLACE in forms and row.module == FUNCTIONAL:
        functions[stem + "_"] = in_place
    elif Forms.INPLACE in forms:
        setattr(Tensor, stem + "_", _as_method(in_place, row.spreads_sizes))


def add_row(name: str, **columns: Any) -> None:
    """Gives some calls of an operator a row of their own in the table, as `conv2d.dilated` has."""
    like = OPERATORS.get(name.partition(".")[0])
    OPERATORS[name] = replace(like, name=name, **columns) if like else Declaration(name, **columns)


def _as_method(call: Callable[..., Any], spreads_sizes: bool) -> Callable[..., Any]:
    def as_method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if spreads_sizes and args and not isinstance(args[0], DType | None):
            args = (gather_sizes(args),)
        return call(self, *args, **kwargs)

    return as_method


def function_and_method(name: str, call: Callable[..., Any]) -> None:
    """Offers an operator in `torch` and on tensors, under a name that has no row."""
    FUNCTIONS[name] = call
    setattr(Tensor, name, _as_method(call, spreads_sizes=False))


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
