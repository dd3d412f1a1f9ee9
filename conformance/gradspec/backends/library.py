"""A library with PyTorch's API, which needs no adapter. It gets the spec's examples too."""

from __future__ import annotations

from typing import Any

from gradreport.results import Abilities, Backend

from ..eager import Observer, Scope
from ..examples import run_on_device
from ..observation import Lacking, Nature
from ..program import DTYPES, Program
from ..spec import Example
from . import Outcome, probe
from .global_state import GlobalState
from .lacks import lacks_keyword, lacks_name, refuses_dtype


def _classify(error: BaseException) -> Nature:
    if "modified by an inplace operation" in str(error):
        return Nature.STALE
    lacks = isinstance(error, NotImplementedError) or lacks_name(error) or lacks_keyword(error)
    return Nature.UNSUPPORTED if lacks else Nature.ORDINARY


class Library:
    def __init__(self, name: str, device: str, torch: Any, target: str) -> None:
        self.torch, self.device = torch, device
        self._state = GlobalState(torch, device)
        with self._state.kept():
            self.dtypes = [each for each in DTYPES if self._has(each)]
            self.order = self._order()
        module, _, attribute = target.partition(":")
        imported = f"from {module} import {attribute}" if attribute else f"import {module}"
        version = str(getattr(torch, "__version__", "unknown"))
        abilities = Abilities(self.dtypes, self.order, rules=True)
        self.backend = Backend(name, version, device, [], abilities, [f"{imported} as torch"])

    def _has(self, dtype: str) -> bool:
        try:
            self.torch.tensor([1], dtype=getattr(self.torch, dtype))
        except Exception as error:
            return hasattr(self.torch, dtype) and not refuses_dtype(error)
        return True

    def _order(self) -> int:
        """1 if it says that it lacks second gradients. Any other error is for the cases to show."""
        doubling = probe.doubling(self.dtypes)
        raised = Observer(doubling, Scope(self.torch, self.device), _classify).observe().raised
        is_once = raised and raised.nature is Nature.UNSUPPORTED
        return 1 if raised and is_once and raised.stage > len(doubling.steps) else 2

    def observe(self, subject: Program | Example) -> Outcome:
        return self._state.watched(lambda: self._observe(subject))

    def _observe(self, subject: Program | Example) -> Outcome:
        if lacked := subject.dtypes.intersection(DTYPES).difference(self.dtypes):
            return Lacking(f"there is no {min(lacked)}")
        if isinstance(subject, Program):
            return Observer(
                subject, Scope(self.torch, self.device), _classify, self.order
            ).observe()
        return run_on_device(subject, self.torch, self.device, _classify)

    def is_usable(self) -> bool:
        return True
