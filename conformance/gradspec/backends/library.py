"""A library with PyTorch's API, which needs no adapter. It gets the spec's examples too."""

from __future__ import annotations

import re
from typing import Any

from gradreport.results import Abilities, Backend

from ..eager import Observer, Scope
from ..examples import NO_SECOND_DEVICE, run_on_device
from ..observation import Lacking, Nature
from ..program import DTYPES, Program
from ..spec import Example
from . import Outcome, probe

_LACKS = re.compile(f"has no attribute|unexpected keyword argument|{NO_SECOND_DEVICE}")


def _classify(error: BaseException) -> Nature:
    if "modified by an inplace operation" in str(error):
        return Nature.STALE
    lacks = isinstance(error, NotImplementedError) or _LACKS.search(str(error))
    return Nature.UNSUPPORTED if lacks else Nature.ORDINARY


class Library:
    def __init__(self, name: str, device: str, torch: Any, target: str) -> None:
        self.torch, self.device = torch, device
        self.dtypes = [each for each in DTYPES if self._has(each)]
        doubling = probe.doubling(self.dtypes)
        is_once = Observer(doubling, Scope(torch, device), _classify).observe().raised
        self.order = 1 if is_once and is_once.stage > len(doubling.steps) else 2
        module, _, attribute = target.partition(":")
        imported = f"from {module} import {attribute}" if attribute else f"import {module}"
        version = str(getattr(torch, "__version__", "unknown"))
        abilities = Abilities(self.dtypes, self.order, rules=True)
        self.backend = Backend(name, version, device, [], abilities, [f"{imported} as torch"])

    def _has(self, dtype: str) -> bool:
        try:
            self.torch.tensor([1], dtype=getattr(self.torch, dtype))
        except Exception:
            return False
        return True

    def observe(self, subject: Program | Example) -> Outcome:
        if lacked := subject.dtypes.intersection(DTYPES).difference(self.dtypes):
            return Lacking(f"there is no {min(lacked)}")
        if isinstance(subject, Program):
            return Observer(
                subject, Scope(self.torch, self.device), _classify, self.order
            ).observe()
        return run_on_device(subject, self.torch, self.device, _classify)

    def is_usable(self) -> bool:
        return True
