"""The second way to declare an operator: a function on tensors, which needs no derivative.

The function sees private float64 copies of its operands, and its results are copied out and
rounded once. From outside it is therefore one operator: it aliases nothing, and only a write to
what it declares as saved spoils its backward. Annotations say what each tensor argument is:

    Tensor    an operand, with a derivative
    Fixed     an operand that must not require grad (ERR-2)
    Weights   an operand that stays real beside complex ones
    Indices   integers or booleans, which take no part in promotion

`Tensor | Indices` is either, as its dtype says. An `inlined` function gets the tensors themselves,
and so may return a view of them or write to them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from . import dtypes
from .arguments import Arguments
from .complex_support import Support
from .devices import common_device
from .dtypes import Array, DType
from .flags import modes
from .graph import Edge, Node, named
from .operator import Call, Events, Operator, Result
from .promotion import identical
from .refusals import with_first_order_only, without_derivative
from .registry import Declaration, Forms, declare
from .saved import SavingNode
from .tangents import Level, copy_tangents
from .tensors import Tensor, is_recorded
from .watching import refuse_unless_watched

Fixed = Tensor
Indices = Tensor
Weights = Tensor


class Boundary(SavingNode):
    """Passes gradients into or out of a composite, unless something saved has gone stale."""

    # The edges of the operands, which is where the node leads as seen from outside (GRAPH-1).
    outer_edges: Sequence[Edge | None] = ()

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        self.unpack()
        return [grads.get(edge) for edge in wanted]

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple(edge or (None, 0) for edge in self.outer_edges)


class Composite(Operator[Any]):
    """
    `dtype` gives the type of the results. `promotion` has the usual ones.
    `checks_overlap` says whether the in-place form refuses as INPL-10 says.
    """

    is_opaque = True

    def __init__(
        self,
        function: Callable[..., Any],
        events: Events,
        saves: tuple[str, ...],
        order: int,
        *,
        dtype: Callable[[Arguments], DType] = identical,
        checks_overlap: bool = True,
    ) -> None:
        super().__init__(function, events)
        self.saves, self.order, self.dtype = saves, order, dtype
        self.checks_overlap = lambda args: checks_overlap
        self.fixed = self.parameters.annotated("Fixed")
        self.operands = self.parameters.annotated("Tensor", "Operand", "Fixed", "Weights")
        self.weights = self.parameters.annotated("Weights")
        self.indices = self.parameters.annotated("Indices")
        self.node_type = named(Boundary, function.__name__)

    def bind(self, given: dict[str, Any]) -> Call:
        return _CompositeCall(self, given)


class Inlined(Operator[Any]):
    """`in_place` is the function of the in-place form, if that is another."""

    def __init__(
        self,
        function: Callable[..., Any],
        events: Events,
        *,
        in_place: Callable[..., Any] | None = None,
        is_opaque: bool = False,
    ) -> None:
        super().__init__(function, events)
        self.write, self.is_opaque = in_place or self, is_opaque

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.complex_support is not Support.FULL:
            given = [*args, *kwargs.values()]
            if any(isinstance(each, Tensor) and each.is_complex() for each in given):
                self.check_complex(given)
        if not self.events:
            return self.function(*args, **kwargs)
        return self.evaluate(Arguments(self.parameters.bind(args, kwargs), []))

    def with_out(self, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)

    def in_place(self, *args: Any, **kwargs: Any) -> Any:
        return self.write(*args, **kwargs)


class _CompositeCall(Call):
    def __init__(self, operator: Composite, given: dict[str, Any]) -> None:
        self.operator, self.args = operator, Arguments(given, _tensors(given, operator.operands))
        self.sources = self.args.operands + _tensors(given, operator.indices)
        self.dtype, self.device = operator.dtype(self.args), common_device(self.args.operands)
        if self.dtype.is_complex:
            operator.check_complex(self.args.operands)

    @np.errstate(all="ignore")
    def compute(self) -> list[Array]:
        operator, given = self.operator, vars(self.args)
        for name in operator.fixed:
            if is_recorded(*_tensors(given, [name])):
                message = f"{operator.function.__name__} is not differentiable with respect to"
                refuse_unless_watched("ERR-2", f"{message} argument {name!r}")
        private = given | {name: self._private(given[name]) for name in operator.operands}
        for name in operator.weights:
            if given[name] is not None and not given[name].is_complex():
                private[name] = private[name].real
        for name in operator.indices:
            if name not in operator.operands or not _has_a_derivative(given[name]):
                private[name] = _anywhere(given[name])
        self.inner = operator.evaluate(Arguments(private, self.args.operands))
        return [_rounded(each, self.dtype) for each in _listed(self.inner)]

    def _private(self, operand: Any) -> Any:
        if isinstance(operand, list | tuple):
            return [self._private(each) for each in operand]
        if not isinstance(operand, Tensor):
            return operand
        wide = dtypes.widest(self.dtype)
        copy = Tensor.holding(dtypes.cast(operand.array, wide), device=operand.storage.device)
        copy.copy_of = operand.copy_of or self.dtype
        if wide.can_require_grad and is_recorded(operand):
            copy.history = Boundary([operand.gradient_edge()]).add_result(copy)
        if modes.levels:
            copy_tangents(copy, operand)
        is_once = self.operator.order == 1
        return with_first_order_only(copy, self.operator.function.__name__) if is_once else copy

    def is_recorded(self) -> bool:
        return is_recorded(*_listed(self.inner))

    def tangents(self, level: Level) -> Sequence[Tensor | None]:
        return [level.tangent(each) for each in _listed(self.inner)]

    def record(self, results: Sequence[Tensor], *, in_place: bool) -> list[Edge | None]:
        operator, inner = self.operator, _listed(self.inner)
        if operator.order == 0:
            inner = [without_derivative(each, operator.function.__name__) for each in inner]
        self.node = operator.node_type([each.gradient_edge() for each in inner])
        self.node.outer_edges = [each.gradient_edge() for each in self.args.operands]
        self._save(vars(self.args) | {"input": None})
        edges = [self.node.add_result(each) for each in results]
        return [e if each.requires_grad else None for e, each in zip(edges, inner, strict=True)]

    def save(self, results: Sequence[Tensor]) -> None:
        """After a write the old value is gone, so the new one is saved in its place (INPL-12)."""
        numbered = {f"result{nr}": each for nr, each in enumerate(results)}
        self._save(numbered | {"result": results[0], "input": vars(self.args).get("input")})

    def _save(self, known: dict[str, Any]) -> None:
        for name in self.operator.saves:
            for position, tensor in enumerate(_tensors(known, [name])):
                self.node.save(f"{name} {position}", tensor, None)

    def returned(self, results: Sequence[Tensor]) -> Any:
        """One tensor, a tuple or a named tuple, as the function returned."""
        if isinstance(self.inner, Tensor):
            return results[0]
        return getattr(self.inner, "_make", tuple)(results)


def limits_of(operand: Tensor) -> Any:
    """The `finfo` of the dtype in which a composite was called."""
    return ml_dtypes.finfo((operand.copy_of or operand.dtype).numpy)


def _anywhere(indices: Any) -> Any:
    """Indices may come from any device, and from inference mode unless they are declared saved."""
    if isinstance(indices, list | tuple):
        return [_anywhere(each) for each in indices]
    return Tensor.holding(indices.array) if isinstance(indices, Tensor) else indices


def _has_a_derivative(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.dtype.can_require_grad


def _listed(tensors: Any) -> Sequence[Any]:
    return tensors if isinstance(tensors, list | tuple) else [tensors]


def _tensors(arguments: dict[str, Any], names: Iterable[str]) -> list[Tensor]:
    return [e for name in names for e in _listed(arguments.get(name)) if isinstance(e, Tensor)]


def _rounded(result: Tensor, dtype: DType) -> Array:
    values = result.array
    is_exact = not result.dtype.can_require_grad
    return values if is_exact else dtypes.cast(values, dtypes.of_result(values, dtype))


def composite(
    family: str | None = None,
    forms: Forms | None = None,
    saves: str = "",
    *,
    order: int = 2,
    module: str = "torch",
    aliases: bool = False,
    spreads_sizes: bool = False,
    events: Events | None = None,
    inlined: bool = False,
    **traits: Any,
) -> Callable[[Callable[..., Result]], Operator[Result]]:
    """`Declaration` describes the named arguments, and `Composite` or `Inlined` the traits."""
    usual = Forms.NONE if not family else Forms.CALLS if inlined else Forms.CALLS | Forms.OUT
    offered, saved = usual if forms is None else forms, tuple(saves.split())

    def decorate(function: Callable[..., Any]) -> Operator[Any]:
        made = (
            Inlined(function, events or {}, **traits)
            if inlined
            else Composite(function, events or {}, saved, order, **traits)
        )
        row = Declaration(
            function.__name__,
            family,
            offered,
            saved,
            order,
            function,
            module=module,
            aliases=aliases,
            spreads_sizes=spreads_sizes,
            fixed=made.parameters.annotated("Fixed"),
            operator=made,
        )
        declare(row, made.with_out if Forms.OUT in offered else made, made.in_place)
        return made

    return decorate
