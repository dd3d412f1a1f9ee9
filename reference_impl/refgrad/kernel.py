"""Operators that compute new values. Every form is derived here from one declaration.

A declaration is a forward function on NumPy arrays, and one derivative for each operand: a formula
on tensors, so that it can be differentiated in turn. A formula's parameters say what it needs:

    grad           the gradient of the result
    any parameter  of the forward function; a tensor is thereby saved for backward
    result         the result, thereby saved
    NAME_shape     the shape of operand NAME, which saves nothing
    position       which tensor is meant, where the operand is a list of them
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import audit, dtypes, inplace
from .devices import Device, common_device
from .dtypes import Array, DType
from .errors import invalid_call, require
from .formula import Formula, Parameters
from .geometry import broadcast_shapes, laid_out
from .graph import Edge, named
from .promotion import promoted
from .registry import Declaration, Forms, declare
from .saved import SavingNode, snapshot
from .tensors import Tensor, is_recorded


class Slot(NamedTuple):
    """An operand: one of the tensors for which an operator has a derivative."""

    name: str
    position: int
    tensor: Tensor


class Kernel:
    """
    `dtype` is the formula for the type that operands are cast to, from `promotion`.
    `device` is the formula for the result's device, and `sparse` for whether it is sparse.
    `kink` is a formula on arrays: where is there no derivative by the `tracked` operands?
    `exact` says that it only picks or moves values, so that no backend rounds in it.
    `broadcasts` says that all tensor arguments are broadcast together.
    `skips_overlap_check` is a formula on tensors: does the write escape INPL-10?
    `write_rule` is the rule that describes the history which the in-place form leaves.
    """

    def __init__(
        self,
        forward: Callable[..., Any],
        derivatives: Mapping[str, Callable[..., Tensor]],
        *,
        dtype: Callable[..., DType] = promoted,
        device: Callable[..., Device | None] = common_device,
        sparse: Callable[..., bool] = lambda: False,
        kink: Callable[..., Any] | None = None,
        exact: bool = False,
        broadcasts: bool = False,
        skips_overlap_check: Callable[..., bool] = lambda: False,
        write_rule: str = "INPL-3",
    ) -> None:
        self.forward = forward
        self.parameters = Parameters(forward)
        self.derivatives = {name: Formula(each) for name, each in derivatives.items()}
        self.lists = {name for name, each in self.derivatives.items() if "position" in each.names}
        self.dtype, self.device, self.sparse = Formula(dtype), Formula(device), Formula(sparse)
        self.kink = Formula(kink) if kink else None
        self.skips_overlap_check = Formula(skips_overlap_check)
        self.exact, self.broadcasts, self.write_rule = exact, broadcasts, write_rule
        self.node_type = named(KernelNode, forward.__name__)
        self.needs = {name for formula in self.derivatives.values() for name in formula.names}

    @property
    def saves(self) -> tuple[str, ...]:
        arrays = self.parameters.annotated("Array")
        return tuple(name for name in [*arrays, "result"] if name in self.needs)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        call = Call(self, args, kwargs)
        values, layout = call.evaluate(), None
        if memory_format := call.arguments.get("memory_format"):
            layout = laid_out(call.arguments["input"].geometry, memory_format)
        result = Tensor.holding(values, layout, call.device)
        result.memory.is_sparse = self.sparse(call.arguments)
        if result.dtype.can_require_grad and is_recorded(*call.operands):  # FLAG-1, FLAG-3
            require(
                result.is_floating_point(),
                "complex gradients are out of scope",
                NotImplementedError,
            )
            node = call.record(call.arguments)
            result.history = node.add_result(result)
            node.save_result(result)
        return result

    def with_out(self, *args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
        if out is None:
            return self(*args, **kwargs)
        call = Call(self, args, kwargs)
        values = call.evaluate()
        if dtypes.is_floating(values) and is_recorded(*call.operands):
            inplace.refuse_recorded_out()
        inplace.write_out(out, values, call.operands)
        return out

    def in_place(self, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        call = Call(self, (target, *args), kwargs)
        recorded = target.dtype.is_floating_point and is_recorded(*call.operands)
        if recorded:
            inplace.check_recordable(target)
        if not self.skips_overlap_check(call.arguments):
            inplace.check_overlap(target, call.operands)
        values = call.evaluate()
        inplace.check_fits(target, values)
        require(call.arguments.get("dtype") in (None, target.dtype), "dtype must be the target's")
        if not recorded:
            inplace.write(target, values, None)
            return target
        audit.note_exercised(self.write_rule)
        # Only the target is protected from the write: `y.mul_(y)` goes stale (INPL-12).
        node = call.record(call.arguments | {"input": snapshot(target)})
        inplace.write(target, values, node.add_result(target))
        node.save_result(target)
        return target


class Call:
    """A kernel with its arguments. Numbers given as operands have become 0-d tensors."""

    def __init__(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.kernel, self.arguments = kernel, kernel.parameters.bind(args, kwargs)
        given = [
            (name, position, operand)
            for name in kernel.derivatives
            if (each := self.arguments[name]) is not None or name not in kernel.parameters.defaults
            for position, operand in enumerate(each if name in kernel.lists else [each])
        ]
        self.dtype: DType = kernel.dtype(self.arguments | {"operands": [o for _, _, o in given]})
        self.slots = []
        for name, position, operand in given:
            if not isinstance(operand, Tensor):
                operand = self.arguments[name] = _number_as_tensor(operand, self.dtype)
            self.slots.append(Slot(name, position, operand))
        self.operands = [slot.tensor for slot in self.slots]
        self.tensors = {name: a for name, a in self.arguments.items() if isinstance(a, Tensor)}
        everything = [*self.operands, *self.tensors.values()]
        self.device: Device | None = kernel.device(self.arguments | {"tensors": everything})

    def _per_operand(self, describe: Callable[[Tensor], Any]) -> dict[str, Any]:
        described: dict[str, Any] = {}
        for name, _, tensor in self.slots:
            if name in self.kernel.lists:
                described.setdefault(name, []).append(describe(tensor))
            else:
                described[name] = describe(tensor)
        return described

    def _cast(self, operand: Tensor) -> Array:
        """Floats are computed in float64 and rounded once, so the reference adds little error."""
        array = operand.array.astype(self.dtype.numpy, copy=False)
        if not self.dtype.is_floating_point:
            return array
        return self._disturbed(array.astype(np.float64, copy=False))

    def _disturbed(self, array: Array, *, rounded: bool = False) -> Array:
        watcher = audit.current()
        if not (watcher and watcher.noise) or self.kernel.exact or array.dtype != np.float64:
            return array
        if rounded:
            return watcher.noise(array)
        # Small multiples of 1/2 enter exactly everywhere. Moving them would excuse a wrong jump.
        is_exact = (np.rint(array * 2) == array * 2) & (np.abs(array) <= 64)
        return np.where(is_exact, array, watcher.noise(array))

    def evaluate(self) -> Array:
        tensors = self.tensors
        shapes = {tensor.geometry.shape for tensor in tensors.values()} - {()}
        if self.kernel.broadcasts and len(shapes) > 1:
            broadcast_shapes(*shapes)
        with np.errstate(all="ignore"):
            arrays = self.arguments | self._per_operand(self._cast)
            arrays |= {
                name: tensors[name].array for name in tensors.keys() - self.kernel.derivatives
            }
            values = self._disturbed(np.asarray(self.kernel.forward(**arrays)), rounded=True)
            if self.kernel.kink and audit.current() and is_recorded(*self.operands):
                tracked = {slot.name for slot in self.slots if slot.tensor.requires_grad}
                audit.note_kink(self.kernel.kink(arrays | {"tracked": tracked}))
            return values if values.dtype == bool else values.astype(self.dtype.numpy, copy=False)

    def record(self, arguments: dict[str, Any]) -> KernelNode:
        edges = [slot.tensor.gradient_edge() for slot in self.slots]
        needs = {
            name
            for slot in self.slots
            if slot.tensor.requires_grad  # SAVE-3
            for name in self.kernel.derivatives[slot.name].names
        }
        if audit.current():
            needs = self.kernel.needs  # A backend may save all that the table lists.
        shapes = self._per_operand(lambda tensor: tensor.geometry.shape)
        known = arguments | {f"{name}_shape": shape for name, shape in shapes.items()}
        formulas = [(self.kernel.derivatives[name], position) for name, position, _ in self.slots]
        kept = {name: known.get(name) for name in needs - {"grad", "position"}}
        return self.kernel.node_type(edges, formulas, kept)


class KernelNode(SavingNode):
    def __init__(
        self, edges: list[Edge | None], formulas: list[tuple[Formula, int]], kept: dict[str, Any]
    ) -> None:
        super().__init__(edges)
        self.formulas = formulas
        self.options = {name: each for name, each in kept.items() if not isinstance(each, Tensor)}
        for name in kept.keys() - self.options:
            self.save(name, kept[name], kept[name].gradient_edge())

    def save_result(self, result: Tensor) -> None:
        if "result" in self.options:
            self.save("result", result, Edge(self, 0))

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        known = self.options | self.unpack() | {"grad": grads[0]}
        chosen = [self.formulas[edge] for edge in wanted]
        return [formula(known | {"position": position}) for formula, position in chosen]


def _number_as_tensor(number: Any, dtype: DType) -> Tensor:
    if not isinstance(number, int | float | np.number | np.bool_):
        raise invalid_call(f"expected a tensor or a number, not {type(number).__name__}", TypeError)
    with np.errstate(all="ignore"):
        return Tensor.holding(np.array(number).astype(dtype.numpy))


def kernel(
    family: str | None,
    forms: Forms,
    derivatives: Mapping[str, Callable[..., Tensor]],
    order: int = 2,
    **traits: Any,
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declares an operator by its forward function. `Kernel` describes the traits."""

    def decorate(forward: Callable[..., Any]) -> Kernel:
        made = Kernel(forward, derivatives, **traits)
        call = made.with_out if Forms.OUT in forms else made
        declaration = Declaration(
            forward.__name__, family, forms, made.saves, order=order, definition=forward
        )
        declare(declaration, call, made.in_place)
        return made

    return decorate
