"""A script defines only the functions that it uses."""

from __future__ import annotations

import re

_DEFINITION = re.compile(r"^def (\w+)\(.*?(?=\n+def |\Z)", re.DOTALL | re.MULTILINE)


def used_of(helpers: str, source: str) -> list[str]:
    """Those that the source calls, and those that they call. Each comes after what it calls."""
    kept = list[str]()
    for found in reversed(list(_DEFINITION.finditer(helpers))):
        call = f"{found[1]}("
        callers = (each for each in (*kept, source) if call in each)  # Some hold megabytes.
        if any(re.search(rf"(?<![\w.]){re.escape(call)}", each) for each in callers):
            kept.insert(0, found[0].rstrip() + "\n")
    return kept
