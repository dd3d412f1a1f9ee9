"""The vocabulary in which an operator's arguments are described."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

from gradspec.cases.operators.invariants import Outputs, Tensors, Trace, traced
from gradspec.cases.values.domains import REAL, Domain
from gradspec.cases.values.edges import EVERY_KIND
from gradspec.model.arrays import Array
from gradspec.model.program import Constant, leaves_of, spell, with_leaves
from refgrad.geometry import Shape
from refgrad.registry import Declaration


class Structure(NamedTuple):
    """Values that depend on each other, as those of an invertible matrix do."""

    name: str
    make: Callable[[str, Shape], Array]
    # How many dimensions, counted from the last, one whole takes up.
    dims: int = 2
    # Makes a direction one in which the values can move and keep their structure.
    project: Callable[[Array], Array] | None = None


class Indices(NamedTuple):
    """Integers below `size`. Along the `axes`, or everywhere, they differ while they can."""

    size: int
    axes: Shape | None = None
    may_be_negative: bool = False
    may_be_int32: bool = False


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor argument. Without a `dtype` it has the type of the case."""

    shape: Shape
    domain: Domain = REAL
    dtype: str | None = None
    structure: Structure | None = None
    indices: Indices | None = None
    # Whether the call has a gradient for it that means anything.
    may_be_tracked: bool = True
    # For a large one: what is added on the diagonals of its matrices.
    diagonal: int = 0
    # Whether it stays real in a complex case, as the weights of observations do.
    is_real: bool = False


# Gives no outputs for a call whose results are compared as they are.
Invariants = Callable[["Call", Tensors], Outputs]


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
    # Set from the description.
    invariants: Invariants | None = None
    is_random: bool = False
    # In how many choices it differs from the operator's first call.
    departures: int = 1
    # The shapes and options that `pairs` chose for it. Calls that share one have the same key.
    chosen: tuple[Hashable, ...] = field(default=(), compare=False)
    # For a mistaken call: the label of the valid one.
    named_as: str = ""

    @cached_property
    def operands(self) -> list[Operand]:
        arguments = leaves_of([*self.args, *self.kwargs.values()])
        return [each for each in arguments if isinstance(each, Operand)]

    @cached_property
    def label(self) -> str:
        named = [f"{name}={label_of(value)}" for name, value in self.kwargs.items()]
        return ",".join([*map(label_of, self.args), *named])

    def trace(self, tensors: Tensors) -> Trace:
        return traced(partial(self.invariants, self), tensors) if self.invariants else Trace([], [])

    @cached_property
    def needs_invariants(self) -> bool:
        """Whether its results are not unique even without ties."""
        return bool(self.trace(Tensors({}, is_tied=False)).outputs)

    @cached_property
    def ops_in_invariants(self) -> set[str]:
        both = [Tensors({}, is_tied=True, is_complex=each) for each in (False, True)]
        for tensors in both if self.invariants else ():
            self.trace(tensors)
        return {step.op for tensors in both for step in tensors.steps}

    def but(self, **changes: Any) -> Call:
        return replace(self, **changes)

    def with_operands(self, replacements: Sequence[Any]) -> Call:
        remaining = iter(replacements)

        def fill(argument: Any) -> Any:
            return next(remaining) if isinstance(argument, Operand) else argument

        args = with_leaves(self.args, fill)
        kwargs = {name: with_leaves(each, fill) for name, each in self.kwargs.items()}
        return self.but(args=args, kwargs=kwargs)

    def with_argument(self, operator: Declaration, name: str, value: Any) -> Call:
        position = list(self.by_name(operator)).index(name)
        if position < len(self.args):
            return self.but(args=(*self.args[:position], value, *self.args[position + 1 :]))
        return self.but(kwargs=self.kwargs | {name: value})

    def by_name(self, operator: Declaration) -> dict[str, Any]:
        """The arguments by the names of their parameters, with the defaults."""
        if operator.definition is None:
            return {}
        defaults = _defaults_of(operator.definition)
        return defaults | dict(zip(defaults, self.args, strict=False)) | self.kwargs


@cache
def _defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def label_of(argument: Any) -> str:
    """Without square brackets, so that an id can be given to `--case` as it is."""
    if isinstance(argument, Operand):
        kind = argument.structure.name if argument.structure else "i" if argument.indices else None
        return f"{kind or argument.dtype or 't'}{'x'.join(map(str, argument.shape))}"
    if isinstance(argument, list | tuple):
        return f"({','.join(map(label_of, argument))})"
    if isinstance(argument, Constant):
        return argument.name
    return argument if isinstance(argument, str) else spell(argument)


# The choice to leave an argument out.
DEFAULT: Any = object()


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, {name: each for name, each in kwargs.items() if each is not DEFAULT})


def tensor(*shape: int) -> Operand:
    return Operand(shape)


def mask(*shape: int) -> Operand:
    return Operand(shape, dtype="bool")


def indices(shape: Shape, size: int, **traits: Any) -> Operand:
    return Operand(shape, dtype="int64", indices=Indices(size, **traits))


def dims_of(shape: Shape) -> range:
    """Every way to name a dimension. A 0-d tensor accepts 0 and -1."""
    rank = max(len(shape), 1)
    return range(-rank, rank)


@dataclass(frozen=True, eq=False)
class _Choice:
    axis: str
    value: Any


def pairs(make: Callable[..., Call | None], **axes: Sequence[Any]) -> Iterator[Call]:
    """Calls in which every two choices meet. The first choice on each axis is the plain one.

    `make` gives `None` for choices that do not fit together.
    """
    plain = {axis: choices[0] for axis, choices in axes.items()}
    others = [[_Choice(axis, each) for each in choices[1:]] for axis, choices in axes.items()]
    for count in range(3):
        for varied in itertools.combinations(others, count):
            for chosen in itertools.product(*varied):
                if made := make(**plain | {each.axis: each.value for each in chosen}):
                    yield made.but(departures=count, chosen=chosen)


def over_shapes(shapes: Sequence[Shape], /, **options: Sequence[Any]) -> Iterator[Call]:
    """`pairs` for one tensor and options that are given by keyword."""
    return pairs(lambda shape, **chosen: call(Operand(shape), **chosen), shape=shapes, **options)


@dataclass(frozen=True)
class Description:
    make_calls: Callable[[], Iterable[Call]]
    # The kinds of `edges` for which the operator is defined and could go wrong.
    values: Sequence[str]
    # Which of int64 and bool it takes in place of floating-point operands.
    takes: Sequence[str]
    # What is compared in place of results that are not unique.
    invariants: Invariants | None = None
    # Whether each element is computed alone, so that an operand may be the target (UNDEF-2).
    is_pointwise: bool = False
    # Whether a positional number is an operand, which may promote an integer tensor.
    takes_numbers: bool = False
    # Whether it adds or multiplies. Huge integers would overflow, and booleans take no options.
    is_arithmetic: bool = False
    # Whether its values, its aliasing or its errors follow from the strides of its input.
    reads_strides: bool = False
    # Whether its in-place calls keep a meaning when they are fitted to a target of another shape.
    fits_any_shape: bool = True
    # Whether it has only complex cases.
    needs_complex: bool = False
    # False where half precision would give complex32, which is outside the spec.
    takes_halves: bool = True

    @property
    def calls(self) -> list[Call]:
        """The first is the plain one."""
        return _distinct(self.make_calls, self.invariants)


@lru_cache(maxsize=4)  # Those of all operators would take megabytes in every worker.
def _distinct(
    make_calls: Callable[[], Iterable[Call]], invariants: Invariants | None
) -> list[Call]:
    distinct: dict[str, Call] = {}
    for each in make_calls():
        departures = max(each.departures, 1) if distinct else 0
        if each.label not in distinct:
            is_as_made = departures == each.departures and not invariants
            changes = {"departures": departures, "invariants": invariants}
            distinct[each.label] = each if is_as_made else each.but(**changes)
    return list(distinct.values())


DESCRIPTIONS: dict[str, Description] = {}
INTEGERS, EXACT = ("int64",), ("int64", "bool")


def describes(
    operators: str, values: Sequence[str] = EVERY_KIND, takes: Sequence[str] = (), **traits: Any
) -> Callable[[Callable[[], Iterable[Call]]], Callable[[], Iterable[Call]]]:
    """`Description` has the traits."""

    def decorate(make_calls: Callable[[], Iterable[Call]]) -> Callable[[], Iterable[Call]]:
        DESCRIPTIONS.update(
            dict.fromkeys(operators.split(), Description(make_calls, values, takes, **traits))
        )
        return make_calls

    return decorate
