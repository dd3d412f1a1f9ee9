"""The one path that `add(x, y)`, `add(x, y, out=z)` and `x.add_(y)` all take."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from . import inplace
from .arguments import Arguments, Parameters
from .complex_support import Support
from .devices import Device
from .dtypes import Array, DType
from .errors import require, violation
from .flags import modes
from .graph import Edge
from .tangents import Level, has_tangent
from .tensors import Tensor, is_recorded
from .watching import WATCHER, refuse_unless_watched, report

Result = TypeVar("Result")
# For each event of `watching`, whether a call gives rise to it.
Events = Mapping[str, Callable[[Arguments], Any]]


def always(args: Arguments) -> bool:
    return True


class Call:
    """An operator with its arguments. Kernels and composites each fill in these steps."""

    args: Arguments
    dtype: DType
    device: Device | None
    # The tensors that a write may not overlap.
    sources: Sequence[Tensor]

    def compute(self) -> list[Array]:
        raise NotImplementedError

    def is_recorded(self) -> bool:
        """Once computed: whether the results get a history."""
        raise NotImplementedError

    def tangents(self, level: Level) -> Sequence[Tensor | None]:
        """Once computed, and before any write: each result's tangent."""
        raise NotImplementedError

    def new_results(self, values: list[Array]) -> list[Tensor]:
        return [Tensor.holding(each, None, self.device) for each in values]

    def record(self, results: Sequence[Tensor], *, in_place: bool) -> list[Edge | None]:
        """Adds a node to the graph, and gives each result's history."""
        raise NotImplementedError

    def save(self, results: Sequence[Tensor]) -> None:
        """What can be saved only once the results hold their values."""
        raise NotImplementedError

    def returned(self, results: Sequence[Tensor]) -> Any:
        return results[0]


class Operator(Generic[Result]):
    # Whether its function does arithmetic on arrays, in which a backend may round.
    rounds = False
    # Whether that treats each element alone.
    broadcasts = False
    # For a factorisation: how many roundings of the matrix `A` its backward error amounts to.
    roundings: Callable[[Arguments], float] | None = None
    # Whether the views and writes in its function are its own affair, and not the program's.
    is_opaque = False
    # The rule for the history that its in-place form leaves.
    write_rule = "INPL-3"
    checks_overlap: Callable[[Arguments], bool]
    # Its row of the table sets both.
    name, complex_support = "", Support.FULL

    def __init__(self, function: Callable[..., Any], events: Events) -> None:
        self.function, self.events, self.parameters = function, events, Parameters(function)

    def bind(self, given: dict[str, Any]) -> Call:
        raise NotImplementedError

    def check_complex(self, operands: Iterable[Any]) -> None:
        """For a call in which some operand is complex (CPLX-6)."""
        if self.complex_support in (Support.NONE, Support.REFUSED):
            raise violation("CPLX-6", f"{self.name} does not support complex operands")
        tensors = [each for each in operands if isinstance(each, Tensor)]
        if self.complex_support is Support.VALUES and is_recorded(*tensors):
            message = "does not support automatic differentiation for outputs with complex dtype"
            refuse_unless_watched("CPLX-6", f"{self.name} {message}")

    def evaluate(self, args: Arguments) -> Any:
        if watcher := WATCHER.get():
            return watcher.run(self, args)
        with np.errstate(all="ignore"):
            return self.function(**vars(args))

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        given = self.parameters.bind(args, kwargs)
        result: Result = self._run(given, given["input"] if given.get("inplace") else None, None)
        return result

    def with_out(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        outs = out if out is None or isinstance(out, list | tuple) else [out]
        return self._run(self.parameters.bind(args, kwargs), None, outs)

    def in_place(self, *args: Any, **kwargs: Any) -> Any:
        given = self.parameters.bind(args, kwargs)
        if "inplace" in given:
            given["inplace"] = True
        return self._run(given, given["input"], None)

    def _run(
        self, given: dict[str, Any], target: Tensor | None, outs: Sequence[Tensor] | None
    ) -> Any:
        call = self.bind(given)
        if target is not None:
            return self._overwrite(call, target)
        values = call.compute()
        if outs is not None:
            if call.is_recorded():
                inplace.refuse_recorded_out()
            if modes.levels and has_tangent(*call.sources, *outs):
                message = "forward AD does not support an out= function"
                raise violation("FWD-1", message, NotImplementedError)
            for out, each in zip(outs, values, strict=True):
                inplace.write_out(out, each, call.args.operands)
            return call.returned(outs)
        results = call.new_results(values)
        for level in modes.levels:
            for result, tangent in zip(results, call.tangents(level), strict=True):
                level.write(result, tangent)
        if call.is_recorded():  # FLAG-1, FLAG-3
            for result, edge in zip(results, call.record(results, in_place=False), strict=True):
                result.history = edge
            call.save(results)
        return call.returned(results)

    def _overwrite(self, call: Call, target: Tensor) -> Tensor:
        recorded = target.dtype.can_require_grad and is_recorded(*call.args.operands)
        if recorded:
            inplace.check_recordable(target)
        if self.checks_overlap(call.args):
            inplace.check_overlap(target, call.sources)
        (values,) = call.compute()
        inplace.check_fits(target, values)
        require(
            values.dtype.kind != "f" or not target.is_complex(),
            "a real result has no in-place form",
        )
        require(vars(call.args).get("dtype") in (None, target.dtype), "dtype must be the target's")
        tangents = [(level, call.tangents(level)[0]) for level in modes.levels]
        inplace.write(target, values, call.record([target], in_place=True)[0] if recorded else None)
        for level, tangent in tangents:  # FWD-2
            level.write(target, tangent)
        if recorded:
            report(self.write_rule)
            call.save([target])
        return target
