"""Spells a program in a framework's API. The reference runs alongside, and knows the shapes."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import by_name, parameters_of
from gradspec.backends.adapters.declaration import Difference, Framework, Spelling, writes_in
from gradspec.backends.adapters.following import Follower
from gradspec.backends.adapters.passes import Passes
from gradspec.backends.adapters.sources import (
    EntryFailed,
    NoEquivalent,
    source,
    tensor_of,
    tracking,
)
from gradspec.backends.adapters.spelling import call_of, called, filled, names_in
from gradspec.cases.catalogue import need_of
from gradspec.model.derivatives import tuple_of
from gradspec.model.observation import Declared, PythonSource
from gradspec.model.program import DTYPES, SYMBOLS, Form, Program, Step, leaves_of
from gradspec.oracle.audit import Audit, auditing
from refgrad.geometry import Shape
from refgrad.registry import OPERATORS

_IN_PYTORCH = {name: f"torch.{name}" for name in (*DTYPES, "int32")}
# The shape and the dtype of each differentiable output.
Results = Mapping[str, tuple[Shape, str]]


class Translator:
    def __init__(self, framework: Framework) -> None:
        self.framework, self.table = framework, framework.table
        self.writes = writes_in(self.table)

    def translate(self, program: Program, results: Results | None = None) -> PythonSource:
        """The cotangents fit `results`, where the framework's are not those of the reference."""
        if lacked := program.dtypes - self.framework.dtypes.keys():
            raise NoEquivalent(f"there is no {min(lacked)}")
        for step in program.steps:
            self._require_entry(step)
        with auditing(Audit()):
            return _Walk(self, program).translation(results)

    def _require_entry(self, step: Step) -> None:
        if step.targets and not self.writes:
            raise NoEquivalent("the program writes in place, and tensors are immutable")
        arguments = leaves_of([*step.args, *step.kwargs.values()])
        if not self.framework.has_complex and any(isinstance(e, complex) for e in arguments):
            raise NoEquivalent("there are no complex numbers")
        if step.no_grad and not self.framework.no_grad:
            raise NoEquivalent("there is no equivalent of no_grad")
        if not (self.framework.seed if step.op == "manual_seed" else need_of(step) in self.table):
            raise NoEquivalent(f"there is no equivalent of {need_of(step)}")


class _Walk:
    def __init__(self, translator: Translator, program: Program) -> None:
        self.framework, self.table, self.program = translator.framework, translator.table, program
        self.follower = Follower(
            program, self.framework.dtypes, self.framework.mutable_views.split()
        )
        self.by_design: list[Declared] = []

    def translation(self, results: Results | None) -> PythonSource:
        program, framework, tensors = self.program, self.framework, self.follower.tensors
        steps = [self._step(*each) for each in enumerate(program.steps)]
        self.follower.require_complex(program.cotangents)
        cotangents = {}
        for name, each in program.cotangents.items():
            shape, dtype = results[name] if results else (tensors[name].shape, each.dtype.name)
            cotangents[name] = np.resize(each, shape).astype(dtype)
        passes = Passes(framework, replace(program, cotangents=cotangents), steps)
        return PythonSource(
            buffers=[
                f"{name} = {tensor_of(framework, each)}" for name, each in program.buffers.items()
            ],
            steps=steps,
            tracking=tracking(framework, program.tracked),
            compiled=passes.compiled_forward(),
            passes=passes.all(),
            to_numpy=framework.to_numpy,
            dtype_name=framework.dtype_name,
            results={name: (each.shape, each.dtype.name) for name, each in cotangents.items()},
            by_design=self.by_design,
            is_refused=self.follower.is_refused,
        )

    def _step(self, stage: int, step: Step) -> str:
        if step.op == "manual_seed":
            return source("seed", str(self.framework.seed), seed=step.args[0])
        arguments = by_name(step, self.follower.tensors, self.framework.dtypes)
        differences = [
            each for each in self.framework.differences if step.op in each.operators.split()
        ]
        in_pytorch = by_name(step, self.follower.tensors, _IN_PYTORCH) if differences else {}
        self.follower.follow(stage, step)
        try:
            code = self._call(step, arguments)
            for each in differences:
                if called(each.when, arguments):
                    self.by_design.append(_declared(each, stage, step, in_pytorch))
        except NoEquivalent:
            raise
        except Exception as error:
            if self.follower.is_refused:
                raise NoEquivalent(f"this invalid call of {step.op} cannot be spelt") from None
            raise EntryFailed(f"{need_of(step)}: {type(error).__name__}: {error}") from None
        if step.item is not None:
            code = f"({code})[{step.item}]"
        if step.result is not None:
            names = step.result if isinstance(step.result, str) else tuple_of(step.result)
            code = f"{names} = {code}"
        return f"with {self.framework.no_grad}:\n    {code}" if step.no_grad else code

    def _call(self, step: Step, arguments: dict[str, Any]) -> str:
        key, defaults = need_of(step), parameters_of(step.op)
        spelling = self.table[key]
        for name in sorted(arguments.keys() - names_in(spelling)):
            if name not in defaults or arguments[name] != defaults[name]:
                raise NoEquivalent(f"the equivalent of {key} has no {name}")
        stem = OPERATORS[step.op].stem if step.op in OPERATORS else step.op
        code = filled(spelling, op=stem + "_" * key.endswith("_"), **_quoted(spelling, arguments))
        if code is None:
            raise NoEquivalent(f"this call of {key} has no equivalent")
        compile(code, "its source code", "exec")
        has_symbol = (
            step.form is Form.OPERATOR and SYMBOLS[step.op] in self.framework.symbols.split()
        )
        return step.code if has_symbol else code


def _quoted(spelling: Spelling, arguments: dict[str, Any]) -> dict[str, Any]:
    """A format string would print a string without its quotes."""
    if not isinstance(spelling, str):
        return arguments
    return {name: repr(each) if isinstance(each, str) else each for name, each in arguments.items()}


def _declared(
    difference: Difference, stage: int, step: Step, arguments: dict[str, Any]
) -> Declared:
    if difference.undefined:
        raise NoEquivalent(f"by design, {difference.reason}")
    spelling = difference.gives
    gives = spelling and filled(spelling, call=call_of(step), **_quoted(spelling, arguments))
    if gives and not isinstance(ast.parse(gives).body[-1], ast.Expr):
        raise SyntaxError("`gives` must end with an expression")
    return Declared(stage, difference.reason, gives)
