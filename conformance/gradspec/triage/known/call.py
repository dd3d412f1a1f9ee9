"""One step of a program, with its arguments as the reference holds them just before it runs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

import refgrad
from gradspec.backends.adapters.arguments import parameters_of
from gradspec.eager.scope import Scope
from gradspec.model.extensions import CODE
from gradspec.model.program import Constant, Program, Ref, Step
from gradspec.oracle.scope import ReferenceScope
from refgrad.registry import MODULES, OPERATORS
from refgrad.tensors import Tensor

Formula = Callable[["Call"], Any]


@dataclass(frozen=True)
class Call:
    """Each parameter of the operator is an attribute, which has its default if it was left out."""

    step: Step
    scope: Scope
    # The steps that have run before it.
    earlier: tuple[Step, ...]
    # What memory holds that is uninitialised, or is no tensor's.
    garbage: float = 0
    # Those that `run` applies, from the outermost in.
    formulas: tuple[Formula, ...] = ()
    changes: Mapping[str, Any] = field(default_factory=dict)
    # For conditions: the whole, and whether a later write makes stale what the step saves.
    program: Program = field(kw_only=True)
    goes_stale: bool = False
    # The positions of the program's steps that save a tensor.
    saving: Collection[int] = ()
    # A formula may add what is to happen after each later write.
    after_writes: list[Callable[[Step], None]] = field(default_factory=list)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        step = self.step.with_arguments(self._resolved)
        parameters = (
            dict.fromkeys(["input", "factor"]) if step.op in CODE else parameters_of(step.op)
        )
        given = dict(zip(parameters, step.args, strict=False))
        return {"out": None, **parameters, **given, **step.kwargs, **self.changes}

    def _resolved(self, argument: Any) -> Any:
        if isinstance(argument, Constant):
            return getattr(refgrad, argument.name)
        return self.scope.tensors[argument.name] if isinstance(argument, Ref) else argument

    def __getattr__(self, parameter: str) -> Any:
        return self.arguments[parameter]

    @property
    def operands(self) -> list[Tensor]:
        return [self.scope.tensors[name] for name in self.step.operands]

    @property
    def targets(self) -> list[Tensor]:
        return [self.scope.tensors[name] for name in self.step.targets]

    @property
    def limits(self) -> Any:
        """The `finfo` of the narrowest operand."""
        floats = [each.dtype.numpy for each in self.operands if each.dtype.can_require_grad]
        return min(
            map(ml_dtypes.finfo, floats or [np.dtype(np.float32)]), key=lambda e: float(e.max)
        )

    def has_made(self, name: str) -> bool:
        """Once it has run: whether a tensor lies in the memory of its results or its targets."""
        tensors, made = self.scope.tensors, (*self.step.results, *self.step.targets)
        return any(tensors[name].storage is tensors[each].storage for each in made)

    @property
    def is_in_place(self) -> bool:
        return bool(self.step.targets) and "out" not in self.step.kwargs

    @property
    def has_strided_out(self) -> bool:
        return isinstance(self.out, Tensor) and not self.out.is_contiguous()

    def run(self, **changes: Any) -> Any:
        """What the operator returns with these arguments changed. It writes to no target."""
        call = replace(self, formulas=self.formulas[1:], changes={**self.changes, **changes})
        if self.formulas:
            return self.formulas[0](call)
        declared = OPERATORS.get(self.step.op)
        if not declared or self.step.is_subscript or declared.stem not in MODULES[declared.module]:
            return call._run_as_written()
        arguments = {name: call.arguments[name] for name in parameters_of(self.step.op)}
        is_overload = declared.name.endswith(".all")
        return (declared.operator if is_overload else MODULES[declared.module][declared.stem])(
            **arguments
        )

    def _run_as_written(self) -> Any:
        """For a step with no function behind it. Only its input may have been changed."""
        scope = ReferenceScope()
        scope.tensors = self.scope.tensors | {self.step.operands[0]: self.input}
        return scope.evaluate(self.step)


def is_tracked(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.requires_grad
