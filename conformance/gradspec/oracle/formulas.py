"""Runs some steps of a program on the reference by other formulas, given as PyTorch code."""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import refgrad
from gradspec.model.program import Program, Step
from gradspec.oracle.answers import Oracle
from gradspec.oracle.scope import ReferenceScope


def oracle_with(program: Program, formulas: Mapping[int, str]) -> Oracle:
    """`formulas` go by the position of the step. The last expression of each is its result."""
    by_step = {id(program.steps[stage]): formula for stage, formula in formulas.items()}
    return Oracle(program, lambda: _ScopeWithFormulas(by_step))


class _ScopeWithFormulas(ReferenceScope):
    def __init__(self, by_step: Mapping[int, str]) -> None:
        super().__init__()
        self.by_step = by_step

    def evaluate(self, step: Step) -> Any:
        if id(step) not in self.by_step:
            return super().evaluate(step)
        names = {"torch": refgrad, "np": np, "inf": math.inf, "nan": math.nan, **self.tensors}
        *statements, last = ast.parse(self.by_step[id(step)]).body
        assert isinstance(last, ast.Expr)
        with refgrad.no_grad() if step.no_grad else contextlib.nullcontext():
            exec(compile(ast.Module(statements, []), "<formula>", "exec"), names)
            value = eval(compile(ast.Expression(last.value), "<formula>", "eval"), names)
            if step.targets and value is not (target := self.tensors[step.targets[0]]):
                value = target.copy_(value)
        # The tolerance follows the coarsest tensor in the scope, so those of the formula join it.
        for name in names.keys() - self.tensors.keys():
            if isinstance(names[name], refgrad.Tensor):
                self.tensors[f"{name} of {id(step)}"] = names[name]
        return value if step.item is None else value[step.item]
