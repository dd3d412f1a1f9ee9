"""The command line."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from gradspec.cli.commands import WritesReports
from gradspec.cli.exporting import vectors
from gradspec.cli.looking_up import backends, explain
from gradspec.cli.reporting import diff, expect, report
from gradspec.cli.running import check, fuzz, run
from gradspec.model.errors import UsageError
from gradspec.model.version import VERSION
from gradspec.runner.console import escape_what_it_cannot_encode
from gradspec.runner.settings import Settings

app = typer.Typer(
    help="Does this backend differentiate programs the way PyTorch does? Start with: gradspec run",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (run, fuzz, check, report, diff, expect, vectors, backends, explain):
    app.command(cls=WritesReports if command in (run, fuzz, check, report) else None)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gradspec {VERSION}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    escape_what_it_cannot_encode()


def parse_run_flags(flags: list[str]) -> tuple[Settings, Path | None]:
    """What `gradspec run` would do with them, and the folder if they name one."""
    parsed: list[tuple[Settings, Path]] = []
    with contextlib.suppress(SystemExit):
        app(["run", *flags], prog_name="gradspec", obj=lambda *asked: parsed.append(asked))
    if not parsed:
        raise UsageError("these are not flags that `gradspec run` can run with")
    settings, out = parsed[0]
    return settings, out if any(each.partition("=")[0] == "--out" for each in flags) else None
