"""Messages that any console can show, and that do nothing there."""

from __future__ import annotations

import io
import sys

from rich.console import Console

from gradreport.terminal import plain


def escape_what_it_cannot_encode() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def complain(message: str) -> None:
    Console(stderr=True).print(plain(f"gradspec: {message}"), soft_wrap=True)
