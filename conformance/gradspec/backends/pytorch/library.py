"""A library with PyTorch's API, which needs no adapter. It gets the spec's examples too."""

from __future__ import annotations

from typing import Any

from gradreport.results import Abilities, Backend
from gradspec.backends import Outcome, probe
from gradspec.backends.asking import asked_of
from gradspec.backends.pytorch.dtypes import dtypes_of
from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.backends.pytorch.hardware import described
from gradspec.backends.pytorch.lacks import lacks_keyword, lacks_name
from gradspec.backends.pytorch.modes import lacked_mode
from gradspec.eager.examples import run_on_device
from gradspec.eager.scope import Scope
from gradspec.eager.whole_body import observe
from gradspec.model.example import Example
from gradspec.model.facts import OF_SECOND_ORDER
from gradspec.model.observation import ErrorKind, Observation, Unsupported
from gradspec.model.program import DTYPES, Program


def _classify(error: BaseException) -> ErrorKind:
    if "modified by an inplace operation" in str(error):
        return ErrorKind.STALE
    lacks = isinstance(error, NotImplementedError) or lacks_name(error) or lacks_keyword(error)
    return ErrorKind.UNSUPPORTED if lacks else ErrorKind.ORDINARY


class Library:
    def __init__(self, name: str, device: str, torch: Any, target: str) -> None:
        self.torch, self.device = torch, device
        self._state = GlobalState(torch, device)
        with self._state.kept():
            self.dtypes = dtypes_of(torch, device, DTYPES)
            self.order = self._order()
        module, _, attribute = target.partition(":")
        imported = f"from {module} import {attribute}" if attribute else f"import {module}"
        version = str(getattr(torch, "__version__", "unknown"))
        abilities = Abilities(self.dtypes, self.order, rules=True)
        preamble, hardware = [f"{imported} as torch"], described(torch, device)
        self.backend = Backend(name, version, device, [], abilities, preamble, hardware)

    def _order(self) -> int:
        """1 if it says that it lacks second gradients. Any other error is for the cases to show."""
        doubling = probe.doubling(self.dtypes)
        raised = self._run(doubling).raised
        is_once = raised and raised.error_kind is ErrorKind.UNSUPPORTED
        return 1 if raised and is_once and raised.stage.phase in OF_SECOND_ORDER else 2

    def _run(self, program: Program) -> Observation:
        seen = observe(program, Scope(self.torch, self.device), _classify)
        seen.is_on_device = self.device.partition(":")[0] != "cpu"
        return seen

    def lack(self, subject: Program | Example) -> Unsupported | None:
        lacked = subject.dtypes.intersection(DTYPES).difference(self.dtypes)
        if lacked:
            return Unsupported(f"there is no {min(lacked)}")
        return lacked_mode(self.backend, subject, self.torch)

    def observe(self, subject: Program | Example) -> Outcome:
        return self.lack(subject) or self._state.watched(lambda: self._observe(subject))

    def _observe(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Program):
            return self._run(asked_of(self.backend, subject))
        return run_on_device(subject, self.torch, self.device, _classify)

    def is_usable(self) -> bool:
        return True
