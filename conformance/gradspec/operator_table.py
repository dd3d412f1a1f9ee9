"""The spec's operator table, generated from the reference's declarations.

Regenerate it with `python -m gradspec.operator_table > spec/operator-table.md`.
"""

from __future__ import annotations

from collections.abc import Iterable

from refgrad.registry import OPERATORS, Declaration, Forms

from .program import GETITEM, SETITEM

_PREAMBLE = """\
# Operator table

Generated from the declarations in `refgrad` by `python -m gradspec.operator_table`. Arguments are
those that PyTorch documents, and [the rules for all operators](operators.md) apply to each row.

- **Aliases**: whether the result can share memory with the first argument (OP-2).
- **Saves**: what backward may need. Overwriting one of these allows the error of SAVE-1.
"""


def _spellings(operator: Declaration) -> list[str]:
    if operator.name in (GETITEM, SETITEM):
        return ["x[i]" if operator.name == GETITEM else "x[i] = v"]
    spellings = {
        Forms.FUNCTION: f"torch.{operator.stem}",
        Forms.METHOD: f"x.{operator.stem}",
        Forms.INPLACE: f"x.{operator.stem}_",
        Forms.OUT: "out=",
    }
    return [spelling for form, spelling in spellings.items() if form in operator.forms]


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def columns(operator: Declaration) -> dict[str, str]:
    return {
        "Operator": _code([operator.name]),
        "Family": str(operator.family),
        "Forms": _code(_spellings(operator)),
        "Aliases": "yes" if operator.aliases else "no",
        "Saves": _code(operator.saves) or "nothing",
    }


def markdown() -> str:
    ordered = sorted(OPERATORS.values(), key=lambda each: (each.family, each.name))
    rows = [columns(operator) for operator in ordered]
    cells = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join([_PREAMBLE, *(f"| {' | '.join(row)} |" for row in cells)])


if __name__ == "__main__":
    print(markdown())
