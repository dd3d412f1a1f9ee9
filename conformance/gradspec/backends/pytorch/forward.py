"""PyTorch's forward-mode AD. A program's directions are the tangents of its inputs."""

from __future__ import annotations

import importlib
import re
from dataclasses import replace
from typing import Any

from gradspec.backends import Outcome
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.eager.observer import Observer
from gradspec.eager.scope import Scope
from gradspec.model.derivatives import FORWARD_AD
from gradspec.model.example import Example
from gradspec.model.facts import Phase
from gradspec.model.observation import ErrorKind, Unsupported
from gradspec.model.program import Program

_NO_FORMULA = re.compile("Trying to use forward AD with|forward AD is not")


class ForwardMode(PyTorch):
    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device)
        self.forward_ad: Any = importlib.import_module(FORWARD_AD)

    def lack(self, subject: Program | Example) -> Unsupported | None:
        if (lack := super().lack(subject)) or isinstance(subject, Example):
            return lack
        if not subject.directions:
            return Unsupported("the program has no tangent to judge")
        if any(step.no_grad for step in subject.steps):
            return Unsupported(
                "no_grad does not stop forward mode, so the gradients say nothing of it"
            )
        return None

    def observe_program(self, program: Program) -> Outcome:
        with self.forward_ad.dual_level():
            seen = Observer(Scope(self.torch, self.device), self.classify).observe(program)
        if seen.raised and seen.raised.stage.phase is Phase.SETUP:
            return Unsupported(f"an input cannot be given a tangent: {seen.raised}")
        return replace(seen, is_transformed=True)

    def classify(self, error: BaseException) -> ErrorKind:
        return ErrorKind.UNSUPPORTED if _NO_FORMULA.search(str(error)) else super().classify(error)
