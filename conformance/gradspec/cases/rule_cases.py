"""Rule cases: the spec's examples."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from refgrad.registry import OPERATORS

from .. import spec
from ..program import GETITEM, SETITEM
from .case import Batch, Draft
from .reading import SYNTAX

# Of the rows that share a function, the one without a suffix stands for all.
_BY_STEM = {OPERATORS[name].stem: name for name in sorted(OPERATORS, reverse=True)}


def operators_in(code: str) -> list[str]:
    """The operators that an example spells out. `==` is left out: it compares the results."""
    found = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            found.add(_BY_STEM.get(node.attr.rstrip("_")))
        elif isinstance(node, ast.Subscript):
            found.add(SETITEM if isinstance(node.ctx, ast.Store) else GETITEM)
        else:
            found.add(SYNTAX.get(type(node)))
    return sorted(name for name in found if name)


def _drafts(examples: list[spec.Example]) -> Iterator[Draft]:
    for example in examples:
        yield Draft(example.id, partial(lambda built: built, example))


def _ops_of(examples: list[spec.Example]) -> frozenset[str]:
    return frozenset(op for example in examples for op in operators_in(example.code))


def batches() -> Iterator[Batch]:
    for rule in spec.rules().values():
        examples = [each for each in rule.examples if each.level is not spec.Level.UNDEFINED]
        if examples:
            ops, drafts = partial(_ops_of, examples), partial(_drafts, examples)
            yield Batch(f"rules/{rule.id}/", rule.chapter, ops, drafts)
