"""Rule cases: the spec's examples."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache, partial

from gradspec import spec
from gradspec.cases.case import Batch, Built, Candidate, Filter
from gradspec.model.example import Example, Level
from gradspec.model.program import GETITEM, SETITEM
from refgrad.registry import OPERATORS

_SYNTAX: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Mod: "remainder",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
# Of the rows that share a function, the one without a suffix stands for all.
_BY_STEM = {OPERATORS[name].stem: name for name in sorted(OPERATORS, reverse=True)}


@cache
def operators_in(code: str) -> list[str]:
    """The operators that an example spells out. `==` is left out: it compares the results."""
    found = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            found.add(_BY_STEM.get(node.attr.rstrip("_")))
        elif isinstance(node, ast.Subscript):
            found.add(SETITEM if isinstance(node.ctx, ast.Store) else GETITEM)
        else:
            found.add(_SYNTAX.get(type(node)))
    return sorted(name for name in found if name)


def _candidates(examples: list[Example], wanted: Filter) -> Iterator[Candidate]:
    for example in examples:
        if wanted.matches_id(example.id):
            yield Candidate(example.id, partial(Built, example))


def _ops_of(examples: list[Example]) -> frozenset[str]:
    return frozenset(op for example in examples for op in operators_in(example.code))


def batches() -> Iterator[Batch]:
    for rule in spec.rules().values():
        examples = [each for each in rule.examples if each.level is not Level.UNDEFINED]
        if examples:
            ops, candidates = partial(_ops_of, examples), partial(_candidates, examples)
            yield Batch(f"rules/{rule.id}/", rule.chapter, ops, candidates)
