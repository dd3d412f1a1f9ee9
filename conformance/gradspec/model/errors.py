"""The errors that users meet."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A wrong call, code that cannot be checked, or a backend that cannot start: exit status 2."""


class ConformanceError(AssertionError):
    """Something is wrong. The message names the step or the variation, and shows how."""

    # A script that fails while the fault lasts.
    reproduction = ""


def unknown(kind: str, name: str, known: Iterable[str], hint: str) -> UsageError:
    close = difflib.get_close_matches(name, list(known), n=3)
    advice = f"did you mean {' or '.join(close)}?" if close else hint
    return UsageError(f"unknown {kind} {name!r}; {advice}")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
