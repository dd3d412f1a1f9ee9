"""The commands that only tell something."""

from __future__ import annotations

from typing import Annotated

import typer
from rich.console import Console

from gradspec.backends.listing import print_backends
from gradspec.cli.exits import one_line_errors
from gradspec.cli.spellings import without_namespace


def backends() -> None:
    """List the backends: which are installed, what each can do, and how to get the rest."""
    print_backends(Console())


def explain(
    name: Annotated[
        str,
        typer.Argument(
            metavar="RULE_OR_OP", help="A rule such as VIEW-3, or an operator such as narrow."
        ),
    ],
) -> None:
    """Print a rule with its examples, or what the spec says of an operator."""
    from rich.markdown import Markdown  # These are slow to import.

    from gradspec.cli.explain import explain as explanation

    with one_line_errors():
        text = explanation(without_namespace(name))
    console = Console()
    if console.is_terminal:
        console.print(Markdown(text))
    else:
        print(text)
