"""The backends that `-b` can name. An adapter only translates; it never judges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ..errors import unknown
from ..observation import Crash, ExampleOutcome, Observation
from ..program import Program
from ..spec import Example

Outcome = Observation | ExampleOutcome | Crash


@dataclass(frozen=True)
class LastWords:
    """An outcome after which the backend needs a new process."""

    outcome: Outcome


class Adapter(Protocol):
    """Is made from a device, in the backend's process. Raises `UsageError` if it cannot start."""

    version: str

    def observe(self, subject: Program | Example) -> Outcome: ...

    def is_usable(self) -> bool:
        """Asked after an error, since one on a GPU can leave the process unable to go on."""


@dataclass(frozen=True)
class Registration:
    # The adapter's class, as `module:name`. Only the backend's process imports it.
    adapter: str
    # What a reproduction imports as `torch`.
    module: str
    # Whether finite differences are its real judge.
    is_reference: bool = False

    def torch_device(self, device: str) -> str:
        """Where PyTorch runs a user's code while it is recorded for this backend."""
        return device if self.module == "torch" else "cpu"


REGISTRY = {
    "torch": Registration("gradspec.backends.pytorch:PyTorch", "torch"),
    "reference": Registration("gradspec.backends.reference:Reference", "refgrad", True),
}


def check_registered(name: str) -> None:
    if name not in REGISTRY:
        raise unknown("backend", name, REGISTRY, f"choose {' or '.join(REGISTRY)}")
