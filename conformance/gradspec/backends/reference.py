"""The reference as its users run it: strict, where the judge's own run of it is lenient."""

from __future__ import annotations

import refgrad

from .. import __version__
from ..eager import Observer, Scope
from ..errors import UsageError
from ..examples import run_example
from ..program import Program
from ..spec import Example
from . import Outcome


class Reference:
    version = __version__

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise UsageError(f"the reference runs on the device 'cpu' only, not on {device!r}")

    def observe(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Program):
            return Observer(subject, Scope(refgrad)).observe()
        return run_example(subject, refgrad)

    def is_usable(self) -> bool:
        return True
