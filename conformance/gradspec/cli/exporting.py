"""The command that exports the suite, for a test runner without Python."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from gradreport.text import counted
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Selection
from gradspec.cli.exits import one_line_errors
from gradspec.cli.options import (
    Cases,
    Dtypes,
    Modes,
    Only,
    Ops,
    Order,
    Own,
    ShardOption,
    SizeOption,
    Workers,
    shard_named,
    worker_count,
)
from gradspec.cli.spellings import dtypes, operators
from gradspec.model.modes import modes_named, up_to_order


def vectors(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the vectors go.")],
    only: Only = None,
    size: SizeOption = Size.FULL,
    dtype: Dtypes = None,
    ops: Ops = None,
    own: Own = False,
    order: Order = 2,
    mode: Modes = None,
    case: Cases = None,
    shard: ShardOption = None,
    float32: Annotated[
        bool,
        typer.Option(
            "--float32", help="Narrow the cases in float64, as `run` does where that is lacking."
        ),
    ] = False,
    workers: Workers = "auto",
) -> None:
    """Export programs with their answers, for a test runner in any language.

    \b
    Examples:
      gradspec vectors --size smoke --out vectors
      gradspec vectors --ops add,mul,sum --own --order 1 --float32 --out vectors
    """
    with one_line_errors():
        modes = up_to_order(order, modes_named(mode or "vjp"))
        filters = operators(ops), tuple(case or []), dtypes(dtype), size, shard_named(shard)
        selection = Selection(only, *filters, own, order, modes)
        selection.require_matches()
        from gradspec.vectors.export import export  # It is slow to import.

        index = export(selection, out, narrows=float32, workers=worker_count(workers, "cpu"))
    print(f"{out}: {counted(sum(index.files.values()), 'vector')}")
    for reason, count in index.left_out.items():
        print(f"Left out {counted(count, 'case')}: {reason}")
