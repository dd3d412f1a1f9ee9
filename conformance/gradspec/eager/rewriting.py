"""An example of the spec for a tensor subclass. Each line stays where it is."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_FACTORIES = (
    "arange",
    "empty",
    "eye",
    "full",
    "linspace",
    "ones",
    "rand",
    "randn",
    "tensor",
    "zeros",
)
# An insertion: the line, the column, and the text.
_Edit = tuple[int, int, str]


def for_subclass(code: str) -> str:
    """Factories go through `wrapping`, and what is read goes through `plain`."""
    lines = [each.encode() for each in code.split("\n")]  # Columns count bytes.
    # Outer nodes come first, and so stay outside where two edits meet.
    edits = [edit for node in ast.walk(ast.parse(code)) for edit in _edits(node)]
    for line, column, text in sorted(edits, key=lambda edit: edit[:2])[::-1]:
        lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
    return b"\n".join(lines).decode()


def _edits(node: ast.AST) -> Iterator[_Edit]:
    match node:
        case ast.Attribute(value=ast.Name("torch"), attr=name) if name in _FACTORIES:
            yield from _passed_to("wrapping", node)
        case ast.Attribute(value=tensor, attr="tolist" | "item"):
            yield from _passed_to("plain", tensor)
        case ast.Call(func=ast.Attribute(value=ast.Name("torch"), attr="allclose" | "equal")):
            for each in node.args[:2]:
                yield from _passed_to("plain", each)


def _passed_to(function: str, node: ast.expr) -> Iterator[_Edit]:
    assert node.end_lineno and node.end_col_offset
    yield node.lineno, node.col_offset, f"{function}("
    yield node.end_lineno, node.end_col_offset, ")"
