"""How a command ends when it is called wrongly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from gradreport.files import FileError
from gradspec.model.errors import UsageError
from gradspec.runner.console import complain


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (FileError, UsageError) as error:
        complain(str(error))
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        complain("cut short")
        raise typer.Exit(2) from None
