"""Tells the files that gradspec wrote from a user's files of the same names."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .files import FileError, read_text

# The last line of a report. It is a comment in each of their languages.
SIGNATURE = "<!-- Written by gradspec. -->"
# How each file begins, for those that have no signature.
_OPENINGS = {
    "results.json": r'(?=.*?"schema":\s*\d)(?=.*?"suite":\s*")(?=.*?"complete":)\s*\{',
    "index.html": r"<!doctype html>\n.{0,500}<title>gradspec report</title>",
    "summary.md": r"# gradspec: .*\n## Correct, and judged, by chapter\n",
    "junit.xml": r'<\?xml [^>]*>\n<testsuites name="gradspec" tests=',
    "badge.svg": r'<svg [^>]* role="img" aria-label="[^"]*judged[^"]*" font-family="Verdana,DejaVu',
}


def is_ours(path: Path) -> bool:
    try:
        text = read_text(path) if path.is_file() else ""
    except (FileError, OSError):
        return False
    return text.rstrip().endswith(SIGNATURE) or bool(re.match(_OPENINGS[path.name], text, re.S))


def require_ours(out: Path) -> None:
    """Refuses a folder in which a report would replace someone else's file."""
    for path in (out / name for name in _OPENINGS):
        if os.path.lexists(path) and not is_ours(path):
            raise FileError(path, "gradspec did not write it; move it, or choose another --out")
