"""The first way to declare an operator: a function on NumPy arrays, and its derivatives.

A derivative is `formula(grad, ctx)` on tensors, so that it can be differentiated in turn. `ctx` has
the arguments that are no tensors, the tensors that are saved, and the operands' `shapes` by name.
Where the operands are one list, `ctx.position` says which of them is meant.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from . import dtypes
from .arguments import Arguments
from .complex_numbers import holomorphic_gradient
from .devices import Device, common_device
from .dtypes import NUMBER_TYPES, Array, DType
from .errors import invalid_call
from .flags import modes
from .geometry import Shape, broadcast_shapes, laid_out
from .graph import Edge, named
from .operator import Call, Operator
from .promotion import KEEP_FLOAT64, promoted
from .randomness import Generator
from .registry import Declaration, Forms, declare
from .saved import SavingNode, snapshot
from .tangents import Level
from .tensors import Tensor, is_recorded
from .watching import KINK, WATCHER

_FLOAT64 = dtypes.float64
Derivative = Callable[[Tensor, Arguments], Tensor]


class Kernel(Operator[Tensor]):
    """
    `derivatives` has a formula for each operand.
    `saves` names the tensors that the formulas use, "result" among them: for all, or by operand.
    `copies` names a tensor of which they get a constant copy, so that a write to it does no harm.
    `dtype` gives the type that operands are cast to. `promotion` has the usual ones.
    `device` gives the result's device, and `sparse` whether it is sparse.
    `kink` gets the arrays, and tells where there is no derivative.
    `exact` says that it only picks or moves values, so that no backend rounds in it.
    `roundings` gets the arrays, and gives the backward error with which a backend factorises `A`.
    `broadcasts` says that all tensor arguments are broadcast together.
    `checks_overlap` tells whether the in-place form refuses as INPL-10 says.
    `is_holomorphic` says that the formulas hold for complex numbers but for a conjugate (CPLX-1).
    Otherwise they are the gradients as they stand.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        derivatives: Mapping[str, Derivative],
        *,
        saves: str | Mapping[str, str] = "",
        copies: str | None = None,
        dtype: Callable[[Arguments], DType] = promoted,
        device: Callable[[Arguments], Device | None] | None = None,
        sparse: Callable[[Arguments], bool] | None = None,
        kink: Callable[[Arguments], Any] | None = None,
        exact: bool = False,
        roundings: Callable[[Arguments], float] | None = None,
        broadcasts: bool = False,
        checks_overlap: Callable[[Arguments], bool] = lambda args: True,
        write_rule: str = "INPL-3",
        is_holomorphic: bool = True,
    ) -> None:
        super().__init__(function, {KINK: kink} if kink else {})
        self.derivatives, self.dtype, self.device, self.sparse = derivatives, dtype, device, sparse
        self.rounds, self.roundings, self.broadcasts = not exact, roundings, broadcasts
        self.checks_overlap, self.write_rule, self.copies = checks_overlap, write_rule, copies
        by_operand = dict.fromkeys(derivatives, saves) if isinstance(saves, str) else saves
        self.saves_for = {name: by_operand.get(name, "").split() for name in derivatives}
        arrays, saved = self.parameters.annotated("Array"), " ".join(by_operand.values()).split()
        self.saves = tuple(name for name in [*arrays, "result"] if name in saved)
        self.operands = tuple(derivatives)
        self.optional = self.parameters.defaults.keys() & derivatives
        self.lists = self.parameters.annotated("list[Array]")
        # Tensors without a derivative, such as the condition of `where`.
        self.constants = [name for name in arrays if name not in derivatives]
        positional = self.parameters.positional
        # Whether dense float64 operands, given by position, decide the kind of its result.
        self.keeps_float64 = (
            dtype in KEEP_FLOAT64
            and not (self.lists or device or "memory_format" in self.parameters.by_name)
            and set(positional).isdisjoint(("dtype", "inplace"))
            and set(positional).issuperset([*self.operands, *self.constants])
        )
        self._operands_at, self._constants_at = (
            [positional.index(name) for name in names if self.keeps_float64]
            for names in (self.operands, self.constants)
        )
        self._fewest_arguments = 1 + max(self._operands_at + self._constants_at, default=0)
        self.node_type = named(KernelNode, function.__name__)
        self.is_holomorphic = is_holomorphic
        # Takes its place for complex operands, where its function or formulas do not carry over.
        self.for_complex = self

    def bind(self, given: dict[str, Any]) -> Call:
        return _KernelCall(self, given)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        result = None if kwargs else self._short_way(args)
        return super().__call__(*args, **kwargs) if result is None else result

    def with_out(self, *args: Any, **kwargs: Any) -> Any:
        result = None if kwargs else self._short_way(args)
        return super().with_out(*args, **kwargs) if result is None else result

    def _short_way(self, args: tuple[Any, ...]) -> Tensor | None:
        """Most calls come from derivatives, and have nothing to name, cast or write."""
        if not self.keeps_float64 or len(args) < self._fewest_arguments or modes.levels:
            return None
        arrays, operands, has_tensor = list(args), [], False
        for at in self._operands_at:
            each = args[at]
            if type(each) is Tensor and each.dtype is _FLOAT64 and not each.storage.is_sparse:
                has_tensor = True
            elif type(each) in (int, float):
                each = _float64_of(repr(each))
            else:
                return None
            arrays[at] = each.array
            operands.append(each)
        if not has_tensor:
            return None
        tensors = operands
        for at in self._constants_at:
            if isinstance(each := args[at], Tensor):
                arrays[at], tensors = each.array, [*tensors, each]
        device = common_device(tensors)
        if self.broadcasts:
            _require_broadcastable(tensors)
        if (watcher := WATCHER.get()) and watcher.ignores(self):
            values = np.asarray(self.function(*arrays))
        else:
            values = np.asarray(self.evaluate(Arguments(self.parameters.bind(arrays), operands)))
        is_cast = values.dtype is not _FLOAT64.numpy and values.dtype.kind != "b"
        result = Tensor.holding(dtypes.cast(values, _FLOAT64) if is_cast else values, None, device)
        if result.dtype is _FLOAT64 and is_recorded(*operands):
            given = self.parameters.bind(args)
            given.update(zip(self.operands, operands, strict=True))
            node, saved = self.node_for(given, self.operands, operands, in_place=False)
            result.history = node.add_result(result)
            if "result" in saved:
                node.save("result", result, result.history)
        return result

    def node_for(
        self, given: dict[str, Any], names: Sequence[str], operands: list[Any], *, in_place: bool
    ) -> tuple[KernelNode, Collection[str]]:
        """It has saved its arguments. With it come the names of all that it needs."""
        saved: Collection[str] = self.saves
        if saved and not WATCHER.get():  # SAVE-3
            tracked = (s for s, each in zip(names, operands, strict=True) if each.requires_grad)
            saved = {each for name in tracked for each in self.saves_for[name]}
        options = {name: each for name, each in given.items() if not isinstance(each, Tensor)}
        options["shapes"] = self.by_parameter(names, [e.geometry.shape for e in operands], {})
        if self.copies:
            original = given[self.copies]
            options[self.copies] = Tensor.holding(original.array, None, original.device)
        node = self.node_type([*map(Tensor.gradient_edge, operands)], self, names, options)
        for name in saved:
            if isinstance(tensor := given.get(name), Tensor):
                # Only the target is protected from the write: `y.mul_(y)` goes stale (INPL-12).
                tensor = snapshot(tensor) if in_place and name == "input" else tensor
                node.save(name, tensor, tensor.gradient_edge())
        return node, saved

    def by_parameter(
        self, names: Sequence[str], per_operand: list[Any], others: dict[str, Any]
    ) -> dict[str, Any]:
        if self.lists:  # It is then the only operand.
            others[self.lists[0]] = per_operand
        else:
            for at, name in enumerate(names):
                others[name] = per_operand[at]
        return others


class _KernelCall(Call):
    """Every derivative comes through here, so it has plain loops, which Python runs fastest."""

    sources: list[Tensor]

    def __init__(self, kernel: Kernel, given: dict[str, Any]) -> None:
        # The parameter of each operand.
        names: Sequence[str] = kernel.operands
        if kernel.lists:
            operands = list(given[names[0]])
            names = kernel.lists * len(operands)
        else:
            if kernel.optional:
                names = [n for n in names if n not in kernel.optional or given[n] is not None]
            operands = [*map(given.__getitem__, names)]
        self.kernel, self.names, self.sources = kernel, names, operands
        self.args = Arguments(given, operands)
        self.dtype = kernel.dtype(self.args)
        if self.dtype.is_complex:
            kernel.check_complex(operands)
            self.kernel = kernel.for_complex
        for at, operand in enumerate(operands):
            if not isinstance(operand, Tensor):
                operands[at] = given[names[at]] = _number_as_tensor(operand, self.dtype)
        self.constants: Sequence[str] = ()
        self.tensors = operands
        if kernel.constants:
            self.constants = [name for name in kernel.constants if isinstance(given[name], Tensor)]
            self.tensors = operands + [given[name] for name in self.constants]
        self.device = kernel.device(self.args) if kernel.device else common_device(self.tensors)

    def compute(self) -> list[Array]:
        """Floats are computed in float64 and rounded once, so the reference adds little error."""
        kernel, given, dtype = self.kernel, self.args.__dict__, self.dtype
        if kernel.broadcasts:
            _require_broadcastable(self.tensors)
        cast, wide = [], dtypes.widest(dtype)
        for operand in self.sources:
            array = operand.array if operand.dtype is dtype else dtypes.cast(operand.array, dtype)
            cast.append(array if wide is dtype else dtypes.cast(array, wide))
        arrays = kernel.by_parameter(self.names, cast, given.copy())
        for name in self.constants:
            arrays[name] = given[name].array
        values = np.asarray(kernel.evaluate(Arguments(arrays, self.sources)))
        self.is_boolean = values.dtype.kind == "b"
        if self.is_boolean or values.dtype is dtype.numpy:
            return [values]
        return [dtypes.cast(values, dtypes.of_result(values, dtype))]

    def is_recorded(self) -> bool:
        return is_recorded(*self.sources) and not self.is_boolean and self.dtype.can_require_grad

    def tangents(self, level: Level) -> Sequence[Tensor | None]:
        if self.is_boolean or not self.dtype.can_require_grad:
            return [None]
        given = vars(self.args).copy()
        if "generator" in given:  # The second run must not use up the program's random numbers.
            given["generator"] = Generator()

        def again(copies: list[Tensor]) -> Any:
            return self.kernel._run(self.kernel.by_parameter(self.names, copies, given), None, None)

        return [level.pushed(again, self.sources)]

    def new_results(self, values: list[Array]) -> list[Tensor]:
        memory_format = self.args.__dict__.get("memory_format")
        layout = memory_format and laid_out(self.args.input.geometry, memory_format)
        result = Tensor.holding(values[0], layout, self.device)
        if self.kernel.sparse:
            result.storage.is_sparse = self.kernel.sparse(self.args)
        return [result]

    def record(self, results: Sequence[Tensor], *, in_place: bool) -> list[Edge | None]:
        given, operands = vars(self.args), self.args.operands
        self.node, self.saved = self.kernel.node_for(given, self.names, operands, in_place=in_place)
        self.node.conjugates = self.dtype.is_complex and self.kernel.is_holomorphic
        return [self.node.add_result(results[0])]

    def save(self, results: Sequence[Tensor]) -> None:
        if "result" in self.saved:
            self.node.save("result", results[0], Edge(self.node, 0))


class KernelNode(SavingNode):
    conjugates = False

    def __init__(
        self,
        edges: list[Edge | None],
        kernel: Kernel,
        names: Sequence[str],
        options: dict[str, Any],
    ) -> None:
        super().__init__(edges)
        self.kernel, self.names, self.options = kernel, names, options

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        known = self.options | self.unpack()
        ctx, gradients = Arguments(known, []), []
        for edge in wanted:
            known["position"] = edge
            formula = self.kernel.derivatives[self.names[edge]]
            if self.conjugates:
                formula = partial(holomorphic_gradient, formula)
            gradients.append(formula(grads[0], ctx))
        return gradients


@lru_cache(maxsize=256)
def _float64_of(number: str) -> Tensor:
    """By its digits, since 0.0 and -0.0 would be one key."""
    return Tensor.holding(np.array(float(number)))


def _number_as_tensor(number: Any, dtype: DType) -> Tensor:
    if not isinstance(number, NUMBER_TYPES):
        raise invalid_call(f"expected a tensor or a number, not {type(number).__name__}", TypeError)
    array = np.array(number)
    return Tensor.holding(array if array.dtype is dtype.numpy else dtypes.cast(array, dtype))


def _require_broadcastable(tensors: Sequence[Tensor]) -> None:
    shape: Shape = ()
    for tensor in tensors:
        if (other := tensor.geometry.shape) and other != shape:
            shape = broadcast_shapes(shape, other) if shape else other


def kernel(
    family: str | None = None,
    forms: Forms = Forms.NONE,
    *,
    order: int = 2,
    module: str = "torch",
    **traits: Any,
) -> Callable[[Callable[..., Any]], Kernel]:
    """`Declaration` describes the named arguments, and `Kernel` the traits."""

    def decorate(function: Callable[..., Any]) -> Kernel:
        made = Kernel(function, **traits)
        row = Declaration(
            function.__name__, family, forms, made.saves, order, function, module, operator=made
        )
        declare(row, made.with_out if Forms.OUT in forms else made, made.in_place)
        return made

    return decorate
