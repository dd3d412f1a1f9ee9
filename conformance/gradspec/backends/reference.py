"""The reference as its users run it: strict, where the judge's own run of it is lenient."""

from __future__ import annotations

import refgrad
from gradreport.results import Abilities, Backend

from .. import __version__
from ..eager import Observer, Scope
from ..examples import run_example
from ..program import DTYPES, Program
from ..spec import Example
from . import Outcome
from .global_state import GlobalState


class Reference:
    def __init__(self, name: str, device: str) -> None:
        self.device = device  # Any name will do: the reference's devices are labels.
        self.backend = Backend(name, __version__, device, [], Abilities(list(DTYPES), 2, True))
        self._state = GlobalState(refgrad, device)

    def observe(self, subject: Program | Example) -> Outcome:
        return self._state.watched(lambda: self._observe(subject))

    def _observe(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Program):
            return Observer(subject, Scope(refgrad, self.device)).observe()
        with refgrad.device(self.device):
            return run_example(subject, refgrad)

    def is_usable(self) -> bool:
        return True
