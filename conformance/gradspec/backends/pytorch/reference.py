"""The reference as its users run it: strict, where the judge's own run of it is lenient."""

from __future__ import annotations

import refgrad
from gradreport.results import Abilities, Backend
from gradspec.backends import Outcome
from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.eager.examples import run_example
from gradspec.eager.whole_body import observe
from gradspec.model.arrays import Array
from gradspec.model.example import Example
from gradspec.model.observation import Unsupported
from gradspec.model.program import DTYPES, Program
from gradspec.model.version import VERSION
from gradspec.oracle.answers import observed
from gradspec.oracle.audit import Audit
from gradspec.oracle.scope import ReferenceScope
from refgrad.tensors import Tensor


class _PublicScope(ReferenceScope):
    """Makes its tensors as a user would."""

    def tensor(self, values: Array) -> Tensor:
        return refgrad.tensor(values, dtype=getattr(refgrad, values.dtype.name), device=self.device)


class Reference:
    def __init__(self, name: str, device: str) -> None:
        self.device = device  # Any name will do: the reference's devices are labels.
        self.backend = Backend(name, VERSION, device, [], Abilities(list(DTYPES), 2, True))
        self._state = GlobalState(refgrad, device)

    def lack(self, subject: Program | Example) -> Unsupported | None:
        return None

    def observe(self, subject: Program | Example) -> Outcome:
        return self._state.watched(lambda: self._observe(subject))

    def _observe(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Program) and subject.way.mode.is_functional:
            # What is derived from backward passes must not meet their refusals.
            return observed(subject, _PublicScope(self.device), Audit()).observation
        if isinstance(subject, Program):
            return observe(subject, _PublicScope(self.device))
        with refgrad.device(self.device):
            return run_example(subject, refgrad)

    def is_usable(self) -> bool:
        return True
