"""The spec's operator table, generated from the reference's declarations."""

from __future__ import annotations

from collections.abc import Iterable

from refgrad.registry import FUNCTIONAL, OPERATORS, Declaration, Forms

_PREAMBLE = """\
# Operator table

Generated from the declarations in `refgrad` by `tox -e generate`. Arguments are
those that PyTorch documents, and [the rules for all operators](operators.md) apply to each row.

- **Forms**: `F` is `torch.nn.functional`. A suffix, as in `max.all`, gives some calls a row of
  their own.
- **Aliases**: whether the result can share memory with the first argument (OP-2).
- **Saves**: what backward may need. Overwriting one of these allows the error of SAVE-1. `result1`
  is the second result. An in-place activation saves its result where it would have saved its
  input.
- **Order**: how often it must be differentiable (ERR-1, ERR-3).
- **Fixed**: the arguments that may be refused if they require grad (ERR-2).
- **Complex**: whether it takes complex operands (CPLX-6). With `values` it may refuse to record the
  call, and with `no` it must refuse. Where the cell is empty, nothing is asked.
- **Formerly**: its name in the PyTorch of 2017, which `gradspec explain` accepts too.

`pstrf`, the pivoted Cholesky factorisation, has left PyTorch, and is `unsupported` there.
`dropout` is judged only while it is off, and so is that of attention and of the recurrent layers.
The alpha dropouts are judged while they are off, or drop everything.
[Definitions](definitions/README.md) has each operator's signature, formula and derivative.
"""

FORMER_NAMES = {
    "cholesky_inverse": "potri", "cholesky_solve": "potrs", "conv2d.depthwise": "conv_depthwise2d",
    "conv2d.dilated": "conv_dilated2d", "conv3d.dilated": "conv_dilated3d",
    "linalg.cholesky": "potrf", "linalg.cross": "cross", "linalg.eig": "eig",
    "linalg.eigh": "symeig", "linalg.householder_product": "orgqr", "linalg.inv": "inverse",
    "linalg.lstsq": "gels", "linalg.lu_factor": "btrifact", "linalg.lu_solve": "btrisolve",
    "linalg.qr": "qr", "linalg.solve": "gesv", "linalg.solve_triangular": "trtrs",
    "linalg.svd": "svd", "logsigmoid": "log_sigmoid", "max.all": "max", "maximum": "max",
    "median.all": "median", "min.all": "min", "minimum": "min", "nll_loss.2d": "nll_loss2d",
    "outer": "ger", "rrelu": "rrelu_with_noise", "sigmoid": "_sigmoid",
    "slice_scatter": "_unnarrow", "tanh": "_tanh",
}  # fmt: skip


def names_of(operator: Declaration) -> set[str]:
    return {operator.name, operator.stem, FORMER_NAMES.get(operator.name, operator.stem).strip("_")}


def _spellings(operator: Declaration) -> list[str]:
    stem, is_functional = operator.stem, operator.module == FUNCTIONAL
    if stem in ("getitem", "setitem"):
        return ["x[i]" if stem == "getitem" else "x[i] = v"]
    spellings = {
        Forms.FUNCTION: f"{'F' if is_functional else operator.module}.{stem}",
        Forms.METHOD: f"x.{stem}",
        Forms.INPLACE: f"{'F' if is_functional else 'x'}.{stem}_",
        Forms.OUT: "out=",
    }
    offered = [spelling for form, spelling in spellings.items() if form in operator.forms]
    return offered + ["inplace=True"] * operator.takes_inplace_flag


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def columns(operator: Declaration) -> dict[str, str]:
    return {
        "Operator": _code([operator.name]),
        "Family": str(operator.family),
        "Forms": _code(_spellings(operator)),
        "Aliases": "yes" if operator.aliases else "no",
        "Saves": _code(operator.saves) or "nothing",
        "Order": str(operator.order),
        "Fixed": _code(operator.fixed),
        "Complex": operator.complex_support.value,
        "Formerly": _code(FORMER_NAMES.get(operator.name, "").split()),
    }


def markdown() -> str:
    ordered = sorted(OPERATORS.values(), key=lambda each: (each.family, each.name))
    rows = [columns(operator) for operator in ordered]
    cells = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join([_PREAMBLE, *(f"| {' | '.join(row)} |" for row in cells)])
