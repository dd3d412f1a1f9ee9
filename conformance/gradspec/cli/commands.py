"""What every command does that writes reports."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from gradreport.folder import withdraw_reports
from gradspec.cli.exits import one_line_errors
from gradspec.runner.interrupts import interrupts


def withdraw_earlier_reports(flags: list[str], default: Path | None) -> None:
    """Comes before the flags are checked, since a wrong one must not leave a green badge either."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--out", nargs="?", type=Path, default=default)
    out = parser.parse_known_args(flags)[0].out
    if out is None or {"-h", "--help", "--list"} & {*flags}:
        return
    if "--resume" in flags:
        from gradspec.runner import checkpoint  # It is slow to import.

        if checkpoint.exists(out):  # Then the reports are its own.
            return
    withdraw_reports(out)


class WritesReports(TyperCommand):
    """With `context.obj`, pytest is the runner, and only wants the flags read."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.obj:
            (default,) = (each.default for each in self.params if each.name == "out")
            with one_line_errors():
                withdraw_earlier_reports(args, Path(str(default)))
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        if ctx.obj:
            return super().invoke(ctx)
        with one_line_errors(), interrupts(allowed=True):
            return super().invoke(ctx)
