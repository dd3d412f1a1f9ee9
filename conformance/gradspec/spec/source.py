"""Reads the reference's functions as syntax trees, and finds what they refer to."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any

from refgrad.kernel import Kernel
from refgrad.operator import Operator
from refgrad.registry import OPERATORS

Tree = ast.FunctionDef | ast.Lambda | ast.ClassDef
_TABLES = ("FUNCTIONS", "MODULES", "CHANNELS_LAST_RANKS")
_WITH_HELPERS = ("refgrad.ops.", "refgrad.geometry", "refgrad.promotion")


@cache
def _parsed(module: ModuleType | None) -> tuple[str, list[Tree]]:
    assert module
    source = inspect.getsource(module)
    return source, [each for each in ast.walk(ast.parse(source)) if isinstance(each, Tree)]


@cache
def tree_of(defined: Any) -> Tree:
    defined = inspect.unwrap(defined)
    return next(e for e in _parsed(inspect.getmodule(defined))[1] if _is_tree_of(defined, e))


@cache
def text_of(defined: Any) -> str:
    """Without decorators. For a lambda, its body on one line."""
    source, tree = _parsed(inspect.getmodule(inspect.unwrap(defined)))[0], tree_of(defined)
    if isinstance(tree, ast.Lambda):
        return " ".join(str(ast.get_source_segment(source, tree.body)).split())
    return textwrap.dedent("\n".join(source.split("\n")[tree.lineno - 1 : tree.end_lineno]))


def nodes_of(defined: Any) -> Iterator[ast.AST]:
    """Those of its body."""
    body = tree_of(defined).body
    return (
        node for part in (body if isinstance(body, list) else [body]) for node in ast.walk(part)
    )


def _is_tree_of(defined: Any, tree: Tree) -> bool:
    if isinstance(tree, ast.ClassDef) or isinstance(defined, type):
        return isinstance(defined, type) and getattr(tree, "name", None) == defined.__name__
    code = defined.__code__
    if isinstance(tree, ast.FunctionDef):
        first_line = (tree.decorator_list[0] if tree.decorator_list else tree).lineno
        return (tree.name, first_line) == (code.co_name, code.co_firstlineno)
    # Lambdas on one line differ in what they mention.
    mentions = {getattr(each, "id", getattr(each, "attr", None)) for each in ast.walk(tree)}
    is_here = (code.co_name, code.co_firstlineno) == ("<lambda>", tree.lineno)
    return is_here and len(tree.args.args) == code.co_argcount and mentions >= {*code.co_names}


def formulas_of(defined: Any) -> list[Callable[..., Any]]:
    """For an operator: its function, its derivatives, and the conditions of its events."""
    if not isinstance(defined, Operator):
        return [defined]
    return [
        defined.function,
        *vars(defined).get("derivatives", {}).values(),
        *defined.events.values(),
        *complex_formulas(defined).values(),
    ]


def complex_formulas(operator: Operator[Any]) -> dict[str, Callable[..., Any]]:
    """Those that a kernel has for complex operands alone, by what each gives."""
    if not isinstance(operator, Kernel):
        return {}
    variant = operator.for_complex
    kind = "the formula is" if variant.is_holomorphic else "the gradient is"
    found = {"the value is": variant.function, kind: variant.derivatives.get("input")}
    usual = (operator.function, operator.derivatives.get("input"))
    return {what: each for what, each in found.items() if each and each not in usual}


def free_variables(defined: Any) -> dict[str, Any]:
    """What one function that stands for several operators is told, such as the rank."""
    function = inspect.unwrap(defined)
    return dict(inspect.getclosurevars(function).nonlocals) if inspect.isfunction(function) else {}


def helpers_of(*roots: Any) -> dict[tuple[str, str], Any]:
    """By name and module, all that these use on the way down to other operators of the table."""
    found: dict[tuple[str, str], Any] = {}
    pending = [formula for each in roots for formula in formulas_of(each)]
    while pending:
        for key, helper in _mentioned_by(pending.pop()):
            if key not in found:
                found[key] = helper
                pending += formulas_of(helper) if callable(helper) else []
    return found


def _mentioned_by(defined: Any) -> Iterator[tuple[tuple[str, str], Any]]:
    module = inspect.getmodule(inspect.unwrap(defined))
    assert module
    told = free_variables(defined)
    for each in filter(callable, told.values()):
        for formula in formulas_of(each):
            yield from _mentioned_by(formula)
    known = {name: each for name, each in vars(module).items() if name not in told}
    for name in (each.id for each in nodes_of(defined) if isinstance(each, ast.Name)):
        value = known.get(name)
        function = value.function if isinstance(value, Operator) else value
        if name.isupper() and name not in _TABLES and isinstance(value, float | int | tuple | dict):
            yield (name, module.__name__), value
        elif _is_helper(value, function):
            yield (name, function.__module__), value


def _is_helper(value: Any, function: Any) -> bool:
    is_defined = inspect.isfunction(inspect.unwrap(function)) or inspect.isclass(function)
    has_a_row = any(value is each.operator for each in OPERATORS.values())
    return is_defined and function.__module__.startswith(_WITH_HELPERS) and not has_a_row
