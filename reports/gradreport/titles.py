"""What a failure is called, in a run's outputs, in `diff` and in an expectations file."""

from __future__ import annotations

import re
from typing import NamedTuple

from .results import Failure

_TITLE = re.compile(r"([A-Z]+-\d+) (.+?)(?:: (.+))?")


class Title(NamedTuple):
    rule: str | None
    cause: str
    message: str

    @property
    def subject(self) -> str:
        return " ".join(filter(None, [self.rule, self.cause]))

    def __str__(self) -> str:
        return f"{self.subject}: {self.message}"


def title_of(failure: Failure) -> Title:
    """The cause of a listed failure is the reason in the file, which is often a title already."""
    if titled := _TITLE.fullmatch(failure.cause):
        return Title(titled[1], titled[2], titled[3] or failure.message)
    cause, _, said = failure.cause.partition(": ")
    repeats = said and failure.message.startswith(said.removesuffix(" ..."))
    return Title(failure.rule, cause if repeats else failure.cause, failure.message)
