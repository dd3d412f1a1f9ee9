"""A backend's words can be anything. These keep them on one line, and inert."""

from __future__ import annotations

import re

# GitHub Actions obeys `::name::` at the start of a line, which wrapping can make of any word. It
# obeys `##[name]` anywhere, as Azure Pipelines does `##vso[name]`.
_BEFORE_A_COMMAND = re.compile(r"(?<!\S)(?=::[A-Za-z][\w-]*(::| .*::))|((?<=##)|(?<=##vso))(?=\[)")


def printable(text: str) -> str:
    if not text.isprintable():
        text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return _BEFORE_A_COMMAND.sub(r"\\", text) if "::" in text or "##" in text else text


def shortened(text: str, longest: int = 400) -> str:
    line = printable(text[: longest + 1])
    return line if len(line) <= longest else line[:longest] + " ..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
