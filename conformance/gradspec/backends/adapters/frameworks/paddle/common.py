"""What several families of operators share."""

from __future__ import annotations

from typing import Any


def is_number(argument: Any) -> bool:
    return isinstance(argument, int | float | complex)


def keywords_of(**options: Any) -> str:
    """Keyword arguments to append to a call. Those that are `None` are left out."""
    return "".join(f", {name}={each!r}" for name, each in options.items() if each is not None)
