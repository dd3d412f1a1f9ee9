"""What a known failure is: which calls have it, and what PyTorch gives for them instead."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from gradreport.results import Backend
from gradspec.backends import registration
from gradspec.model.extensions import CODE
from gradspec.model.finding import Finding
from gradspec.model.modes import Mode
from gradspec.model.program import Step
from gradspec.triage.known.call import Call
from gradspec.triage.known.instead import Instead
from refgrad.registry import OPERATORS

# In place of a list of operators, for a fault of the engine.
ANY_WRITE, ANY_STEP = "", " "
# The devices that hand their work to the kernels of another.
_KERNELS_OF = {"lazy": "cpu"}


@dataclass(frozen=True)
class KnownFailure:
    name: str
    # The rows of the operator table that have it, separated by spaces.
    ops: str
    summary: str
    # Asked only about valid calls, or for `Accepts` about those that its rule refuses.
    when: Callable[[Call], Any]
    # PyTorch may do any of these.
    instead: list[Instead]
    # Code that asserts the right answer, which is known without gradspec.
    evidence: str
    # For a fault in a kernel, the kinds of device that have it. Otherwise all do.
    devices: tuple[str, ...] = ()
    # Set once a release before it has been seen to be right.
    since: str | None = None
    # The first release that has been seen to be right again.
    fixed_in: str | None = None
    # For a fault of some modes alone.
    modes: tuple[Mode, ...] = ()
    # Set if it breaks this rule and no other.
    rule: str | None = None

    def is_about(self, step: Step) -> bool:
        if self.ops == ANY_STEP:
            return step.op in OPERATORS or step.op in CODE
        return bool(step.targets) if self.ops == ANY_WRITE else step.op in self.ops.split()

    def holds_in(self, mode: Mode) -> bool:
        return not self.modes or mode in self.modes

    def holds_for(self, backend: Backend) -> bool:
        if registration(backend.name).module != "torch":  # Transforms run eager mode's kernels.
            return False
        kind = backend.device.partition(":")[0]
        if self.devices and _KERNELS_OF.get(kind, kind) not in self.devices:
            return False
        return self.is_in_release(backend.version)

    def is_in_release(self, version: str) -> bool:
        """A build such as 2.14.0a0 may have that release's faults, and lack its fixes."""
        build = Version(version)
        has_begun = self.since is None or Version(build.base_version) >= Version(self.since)
        return has_begun and (self.fixed_in is None or build < Version(self.fixed_in))


Excuse = Callable[[Finding], KnownFailure | None]
