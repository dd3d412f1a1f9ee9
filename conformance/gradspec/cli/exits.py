"""How a command ends when it is called wrongly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console

from gradreport.files import FileError
from gradreport.terminal import plain

from ..errors import UsageError


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (FileError, UsageError) as error:
        Console(stderr=True).print(plain(f"gradspec: {error}"), soft_wrap=True)
        raise typer.Exit(2) from None
