"""A backend's words can be anything. These keep them on one line, and inert."""

from __future__ import annotations


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def shortened(text: str, longest: int = 400) -> str:
    line = printable(text[: longest + 1])
    return line if len(line) <= longest else line[:longest] + " ..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
