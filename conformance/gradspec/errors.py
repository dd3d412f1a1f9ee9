"""Errors that end a command with one line and exit status 2."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A wrong call, or a backend that cannot start."""


def unknown(kind: str, name: str, known: Iterable[str], hint: str) -> UsageError:
    close = difflib.get_close_matches(name, list(known), n=3)
    advice = f"did you mean {' or '.join(close)}?" if close else hint
    return UsageError(f"unknown {kind} {name!r}; {advice}")
