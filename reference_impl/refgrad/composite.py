"""Operators that are written with other operators, and so need no derivative of their own.

The function sees private float64 copies of its operands, and its results are copied out and
rounded once. From outside it is therefore one operator: it aliases nothing, and only a write to
what it declares as saved spoils its backward. Annotations say what each tensor argument is:

    Tensor    an operand, with a derivative
    Fixed     an operand that must not require grad (ERR-2)
    Indices   integers or booleans, which take no part in promotion

`Tensor | Indices` is either, as its dtype says.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from . import audit, dtypes, inplace
from .devices import common_device
from .dtypes import Array, DType
from .formula import Formula, Parameters
from .graph import Edge, Node, named
from .promotion import identical
from .refusals import with_first_order_only, without_derivative
from .registry import Declaration, Forms, declare
from .saved import SavingNode
from .tensors import Tensor, is_recorded

Fixed = Tensor
Indices = Tensor
Arguments = dict[str, Any]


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


class Composite:
    """
    `dtype` is the formula for the type of the results, from `promotion`.
    `order` is how often it can be differentiated (ERR-1, ERR-3).
    `checks_overlap` says whether the in-place form refuses as INPL-10 says.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        saves: tuple[str, ...],
        *,
        dtype: Callable[..., DType] = identical,
        order: int = 2,
        checks_overlap: bool = True,
    ) -> None:
        self.function, self.saves, self.order = function, saves, order
        self.dtype, self.checks_overlap = Formula(dtype), checks_overlap
        self.parameters = Parameters(function)
        self.fixed = self.parameters.annotated("Fixed")
        self.operands = self.parameters.annotated("Tensor", "Operand", "Fixed")
        self.indices = self.parameters.annotated("Indices")
        self.node_type = named(Boundary, function.__name__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = self.parameters.bind(args, kwargs)
        if given.get("inplace"):
            return self.in_place(*args, **kwargs)
        inner, values = self._evaluate(given)
        device = common_device(_tensors(given, self.operands))
        results = [Tensor.holding(each, device=device) for each in values]
        if node := self._record(given, _listed(inner)):
            for result, source in zip(results, _listed(inner), strict=True):
                history = node.add_result(result)
                result.history = history if source.requires_grad else None
            numbered = {f"result{nr}": each for nr, each in enumerate(results)}
            self._save(node, given | numbered | {"result": results[0]})
        return _packed_like(inner, results)

    def with_out(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is None:
            return self(*args, **kwargs)
        given = self.parameters.bind(args, kwargs)
        inner, values = self._evaluate(given)
        if any(each.requires_grad for each in _listed(inner)):
            inplace.refuse_recorded_out()
        for target, each in zip(_listed(out), values, strict=True):
            inplace.write_out(target, each, _tensors(given, self.operands))
        return _packed_like(inner, _listed(out))

    def in_place(self, *args: Any, **kwargs: Any) -> Tensor:
        given = self.parameters.bind(args, kwargs)
        if "inplace" in given:
            given["inplace"] = True
        target: Tensor = given["input"]
        if is_recorded(*_tensors(given, self.operands)):
            inplace.check_recordable(target)
            audit.note_exercised("INPL-3")
        if self.checks_overlap:
            inplace.check_overlap(target, _tensors(given, self.operands + self.indices))
        inner, (values,) = self._evaluate(given)
        inplace.check_fits(target, values)
        common_device(_tensors(given, self.operands))
        node = self._record(given, [inner])
        inplace.write(target, values, node.add_result(target) if node else None)
        if node:  # The old value is gone, so the new one is saved in its place (INPL-12).
            self._save(node, given | {"result": target})
        return target

    def _evaluate(self, given: Arguments) -> tuple[Any, list[Array]]:
        """What the function returns for private copies, and its values in the results' dtype."""
        dtype: DType = self.dtype(given | {"operands": _tensors(given, self.operands)})
        for name in self.fixed:
            if is_recorded(*_tensors(given, [name])):
                message = f"{self.function.__name__} is not differentiable with respect to argument"
                audit.refuse_unless_audited("ERR-2", f"{message} {name!r}")
        wide = dtypes.float64 if dtype.is_floating_point else dtype
        private = {name: self._private(given[name], wide) for name in self.operands}
        for name in self.indices:
            if name not in self.operands or not _is_real(given[name]):
                private[name] = _anywhere(given[name])
        with audit.hiding_exercised(), np.errstate(all="ignore"):
            inner = self.function(**given | private)
            return inner, [_rounded(each, dtype) for each in _listed(inner)]

    def _private(self, operand: Any, dtype: DType) -> Any:
        if isinstance(operand, list | tuple):
            return [self._private(each, dtype) for each in operand]
        if not isinstance(operand, Tensor):
            return operand
        values = operand.array.astype(dtype.numpy, copy=False)
        copy = Tensor.holding(values, device=operand.memory.device)
        if dtype.is_floating_point and is_recorded(operand):
            copy.history = Boundary([operand.gradient_edge()]).add_result(copy)
        return with_first_order_only(copy, self.function.__name__) if self.order == 1 else copy

    def _record(self, given: Arguments, inner: Sequence[Tensor]) -> Boundary | None:
        if not is_recorded(*inner):
            return None
        if self.order == 0:
            inner = [without_derivative(each, self.function.__name__) for each in inner]
        node = self.node_type([each.gradient_edge() for each in inner])
        node.outer_edges = [each.gradient_edge() for each in _tensors(given, self.operands)]
        return node

    def _save(self, node: Boundary, known: Arguments) -> None:
        for position, tensor in enumerate(_tensors(known, self.saves)):
            node.save(str(position), tensor, None)


def _anywhere(indices: Any) -> Any:
    """Indices may come from any device, and from inference mode unless they are declared saved."""
    if isinstance(indices, list | tuple):
        return [_anywhere(each) for each in indices]
    return Tensor.holding(indices.array) if isinstance(indices, Tensor) else indices


def _is_real(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.is_floating_point()


def _listed(tensors: Any) -> Sequence[Any]:
    return tensors if isinstance(tensors, list | tuple) else [tensors]


def _tensors(arguments: Arguments, names: Iterable[str]) -> list[Tensor]:
    given = [each for name in names for each in _listed(arguments.get(name))]
    return [each for each in given if isinstance(each, Tensor)]


def _rounded(result: Tensor, dtype: DType) -> Array:
    if result.dtype is dtypes.complex128 and dtype is not dtypes.float64:
        return result.array.astype(np.complex64)
    return result.array.astype(dtype.numpy) if result.is_floating_point() else result.array


def _packed_like(inner: Any, results: Sequence[Tensor]) -> Any:
    """One tensor, a tuple or a named tuple, as the function returned."""
    if isinstance(inner, Tensor):
        return results[0]
    return getattr(inner, "_make", tuple)(results)


def composite(
    family: str | None,
    forms: Forms = Forms.CALLS | Forms.OUT,
    saves: str = "",
    *,
    module: str = "torch",
    spreads_sizes: bool = False,
    **traits: Any,
) -> Callable[[Callable[..., Any]], Composite]:
    """Declares an operator by a function on tensors. `Composite` describes the traits."""

    def decorate(function: Callable[..., Any]) -> Composite:
        made = Composite(function, tuple(saves.split()), **traits)
        declaration = Declaration(
            function.__name__,
            family,
            forms,
            made.saves,
            spreads_sizes=spreads_sizes,
            module=module,
            order=made.order,
            fixed=made.fixed,
            definition=function,
        )
        declare(declaration, made.with_out if Forms.OUT in forms else made, made.in_place)
        return made

    return decorate
