"""Readings: how a result that is not unique becomes outputs that are.

A reading is a few assignments in PyTorch's spelling. Each name that it assigns is an output,
unless it starts with an underscore.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ..program import GETITEM, Constant, Form, Ref, Step

SYNTAX: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Mod: "remainder",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip


class Reading(NamedTuple):
    steps: list[Step]
    outputs: list[str]


@cache
def parse(source: str, **renamed: str) -> Reading:
    translator, outputs = _Translator(renamed), []
    for line in source.strip().splitlines():
        name, _, expression = line.strip().partition(" = ")
        translator.step(ast.parse(expression, mode="eval").body, name)
        outputs += [] if name.startswith("_") else [name]
    return Reading(translator.steps, outputs)


class _Translator:
    def __init__(self, renamed: Mapping[str, str]) -> None:
        self.renamed, self.counter = renamed, itertools.count(1)
        self.steps: list[Step] = []

    def argument(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Name(name):
                return Ref(self.renamed.get(name, name))
            case ast.Attribute(ast.Name("torch"), name):
                return Constant(name)
            case ast.Slice(lower, upper, step):
                return slice(*map(self.argument, (lower, upper, step)))
            case ast.Tuple(items):
                return tuple(map(self.argument, items))
            case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
                return ast.literal_eval(node)
        return self.step(node, f"t{next(self.counter)}")

    def step(self, node: ast.expr, name: str) -> Ref:
        form = Form.METHOD
        keywords: list[ast.keyword] = []
        match node:
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                op, form, args = SYNTAX[type(symbol)], Form.OPERATOR, [left, right]
            case ast.Subscript(tensor, subscript):
                op, args = GETITEM, [tensor, subscript]
            case ast.Attribute(tensor, "mT"):
                op, args = "transpose", [tensor, ast.Constant(-2), ast.Constant(-1)]
            case ast.Attribute(ast.Call() as call, "values"):
                self.step(call, name)
                self.steps.append(replace(self.steps.pop(), item=0))
                return Ref(name)
            case ast.Call(ast.Attribute(owner, op), args, keywords):
                if ast.unparse(owner) in ("torch", "torch.linalg"):
                    op, form = ast.unparse(node.func).removeprefix("torch."), Form.FUNCTION
                else:
                    args = [owner, *args]
            case _:
                raise ValueError(f"a reading cannot say {ast.unparse(node)}")
        kwargs = {str(each.arg): self.argument(each.value) for each in keywords}
        self.steps.append(Step(op, form, tuple(map(self.argument, args)), kwargs, name))
        return Ref(name)
