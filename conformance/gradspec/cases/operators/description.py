"""The vocabulary in which an operator's arguments are described."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from refgrad.geometry import Shape

from ...program import Constant, Ref, leaves_of, spell
from ..values import REAL, Domain


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor argument. Without a `dtype` it has the floating-point type of the case."""

    shape: Shape
    domain: Domain = REAL
    dtype: str | None = None


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    # Which argument the method form is called on.
    receiver: int = 0
    # Whether only Python's operator takes these arguments, as with `2.5 < x`.
    only_operator: bool = False
    # Whether PyTorch has an `out=` overload for these arguments, given that the operator has one.
    takes_out: bool = True

    @property
    def operands(self) -> list[Operand]:
        arguments = leaves_of([*self.args, *self.kwargs.values()])
        return [each for each in arguments if isinstance(each, Operand)]

    @property
    def label(self) -> str:
        named = [f"{name}={_label(value)}" for name, value in self.kwargs.items()]
        return ",".join([*map(_label, self.args), *named])

    def with_operands(self, refs: Sequence[Ref]) -> tuple[list[Any], dict[str, Any]]:
        remaining = iter(refs)

        def fill(argument: Any) -> Any:
            if isinstance(argument, list):
                return [fill(each) for each in argument]
            return next(remaining) if isinstance(argument, Operand) else argument

        return fill(list(self.args)), {name: fill(each) for name, each in self.kwargs.items()}


def _label(argument: Any) -> str:
    """Without square brackets, so that an id can be given to `--case` as it is."""
    if isinstance(argument, Operand):
        return f"{argument.dtype or 't'}{'x'.join(map(str, argument.shape))}"
    if isinstance(argument, list | tuple):
        return f"({','.join(map(_label, argument))})"
    if isinstance(argument, Constant):
        return argument.name
    return argument if isinstance(argument, str) else spell(argument)


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


def tensor(*shape: int) -> Operand:
    return Operand(shape)


def dims_of(shape: Shape) -> range:
    """Every way to name a dimension. A 0-d tensor accepts 0 and -1."""
    rank = max(len(shape), 1)
    return range(-rank, rank)


Description = Callable[[], Iterable[Call]]

# The first call of a description is the one on which the shared axes meet each other.
DESCRIPTIONS: dict[str, Description] = {}


def describes(*operators: str) -> Callable[[Description], Description]:
    def decorate(description: Description) -> Description:
        DESCRIPTIONS.update(dict.fromkeys(operators, description))
        return description

    return decorate
