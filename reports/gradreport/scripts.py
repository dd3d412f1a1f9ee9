"""How a reproduction begins, and the language that it is in."""

from __future__ import annotations

from typing import NamedTuple

# The first comment, by which a later run recognises the files that it may replace.
MARK = "Written by gradspec. Exits 1 while the fault is there."


class Language(NamedTuple):
    name: str
    suffix: str
    comment: str


PYTHON, JAVASCRIPT = Language("python", ".py", "#"), Language("javascript", ".mjs", "//")


def language_of(script: str) -> Language:
    return JAVASCRIPT if script.startswith(JAVASCRIPT.comment) else PYTHON
