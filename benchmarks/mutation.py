"""Small changes to the source of refgrad, and a way to import it with them."""

from __future__ import annotations

import ast
import hashlib
import importlib.machinery
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple
from unittest import mock

_PAIRS: list[tuple[type[ast.AST], type[ast.AST]]] = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.BitAnd, ast.BitOr),
    (ast.And, ast.Or),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
]
_OTHER: dict[type, Any] = dict(_PAIRS) | {second: first for first, second in _PAIRS}
# A probe calls the builtin of this name with the number of its mutant.
PROBE = "_reached_mutant"


class Mutant(NamedTuple):
    # From refgrad's folder.
    file: str
    # Of the expression, in the order of `_sites`.
    position: int
    line: int
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: `{self.before}` to `{self.after}`"


@cache
def _root() -> Path:
    found = importlib.util.find_spec("refgrad")
    assert found and found.origin
    return Path(found.origin).parent


def _changed(node: ast.expr, *, is_statement: bool) -> ast.expr | None:
    match node:
        case ast.BinOp(left, op, right) if type(op) in _OTHER:
            return ast.BinOp(left, _OTHER[type(op)](), right)
        case ast.BoolOp(op, values):
            return ast.BoolOp(_OTHER[type(op)](), values)
        case ast.Compare(left, [op, *rest], others):
            return ast.Compare(left, [_OTHER[type(op)](), *rest], others)
        case ast.UnaryOp(ast.Not() | ast.USub() | ast.Invert(), operand):
            return operand
        case ast.Constant(bool(value)):
            return ast.Constant(not value)
        case ast.Constant(int(value) | float(value)):
            return ast.Constant(value + 1)
        case ast.Call() if is_statement:
            return ast.Constant(None)
    return None


def _sites(node: ast.AST, *, runs: bool = False) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each expression in the body of a function, with its change. Messages and types are spared."""
    for name, value in ast.iter_fields(node):
        if name in ("annotation", "returns") or isinstance(node, ast.JoinedStr):
            continue
        inside = runs or (name == "body" and isinstance(node, ast.FunctionDef | ast.Lambda))
        for child in value if isinstance(value, list) else [value]:
            is_code = inside and isinstance(child, ast.expr)
            if is_code and (changed := _changed(child, is_statement=isinstance(node, ast.Expr))):
                yield child, changed
            if isinstance(child, ast.AST):
                yield from _sites(child, runs=inside)


def sample(count: int) -> list[Mutant]:
    """Chosen by a hash of the change, so that an edit elsewhere keeps most of the sample."""
    mutants = [
        Mutant(path.relative_to(_root()).as_posix(), position, old.lineno, *map(ast.unparse, pair))
        for path in sorted(_root().rglob("*.py"))
        for position, pair in enumerate(_sites(ast.parse(path.read_text("utf-8"))))
        for old in pair[:1]
    ]

    def rank(mutant: Mutant) -> bytes:
        line = (_root() / mutant.file).read_text("utf-8").splitlines()[mutant.line - 1]
        return hashlib.sha256(f"{mutant.file}{line}{mutant.before}".encode()).digest()

    return sorted(sorted(mutants, key=rank)[:count])


def mutate(mutant: Mutant) -> None:
    """Takes effect when refgrad is first imported, as `probe` does."""
    _rewrite_on_import([mutant], lambda number, old, new: new)


def probe(mutants: Sequence[Mutant]) -> None:
    def probed(number: int, old: ast.expr, new: ast.expr) -> ast.expr:
        call = ast.Call(ast.Name(PROBE, ast.Load()), [ast.Constant(number)], [])
        return ast.BoolOp(ast.Or(), [call, old])

    _rewrite_on_import(mutants, probed)


def _rewrite_on_import(
    mutants: Sequence[Mutant], rewrite: Callable[[int, ast.expr, ast.expr], ast.expr]
) -> None:
    loader = importlib.machinery.SourceFileLoader
    unchanged, paths = loader.get_code, [str(_root() / each.file) for each in mutants]

    def get_code(self: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
        if self.path not in paths:
            return unchanged(self, name)
        tree = ast.parse(Path(self.path).read_text("utf-8"))
        sites = list(_sites(tree))
        chosen = {
            sites[each.position][0]: (number, *sites[each.position])
            for number, each in enumerate(mutants)
            if paths[number] == self.path
        }

        class Rewriter(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                self.generic_visit(node)
                return rewrite(*chosen[node]) if node in chosen else node

        Rewriter().visit(tree)
        return compile(ast.fix_missing_locations(tree), self.path, "exec")

    mock.patch.object(loader, "get_code", get_code).start()
