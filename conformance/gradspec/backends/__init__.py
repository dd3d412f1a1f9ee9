"""The backends that `-b` can name. An adapter only translates; it never judges."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from typing import Protocol

from gradreport.results import Backend

from ..errors import unknown
from ..observation import Crash, ExampleOutcome, Lacking, Observation
from ..program import Program
from ..spec import Example
from .transforms import COMPILE

Outcome = Observation | ExampleOutcome | Lacking | Crash


@dataclass(frozen=True)
class LastWords:
    """An outcome after which the backend needs a new process."""

    outcome: Outcome


class Adapter(Protocol):
    """Is made from a backend's name and a device. Raises `UsageError` if it cannot start."""

    backend: Backend

    def observe(self, subject: Program | Example) -> Outcome: ...

    def is_usable(self) -> bool:
        """Asked after each case, since an error on a GPU can leave the process unable to go on."""


@dataclass(frozen=True)
class Registration:
    # The adapter's class, as `module:name`. Only the backend's process imports it.
    adapter: str
    summary: str
    # The highest order of the derivatives that are judged.
    order: int = 2
    # The first release of PyTorch that has it.
    since: str = "0"
    # Whether it runs the spec's examples, which no transform could be applied to.
    runs_rules: bool = False
    # What a reproduction imports as `torch`.
    module: str = "torch"

    @property
    def is_reference(self) -> bool:
        """Whether finite differences are its real judge."""
        return self.module == "refgrad"

    def torch_device(self, device: str) -> str:
        """Where PyTorch runs a user's code while it is recorded for this backend."""
        has_memory = device.partition(":")[0] not in ("lazy", "xla")  # Recording reads strides.
        return device if self.module == "torch" and has_memory else "cpu"


_TRANSFORMED = "gradspec.backends.transformed:Transformed"
_COMPILED = "gradspec.backends.transformed:Compiled"
ANY_COMPILER = f"{COMPILE}NAME"

REGISTRY = {
    "torch": Registration(
        "gradspec.backends.pytorch:PyTorch", "eager mode, on any device", runs_rules=True
    ),
    "compile:eager": Registration(_COMPILED, "Dynamo alone", 2, "2.1"),
    "compile:aot_eager": Registration(_COMPILED, "Dynamo and AOTAutograd", 1, "2.1"),
    "compile:inductor": Registration(_COMPILED, "torch.compile as it comes", 1, "2.1"),
    ANY_COMPILER: Registration(_COMPILED, "any Dynamo backend, or module:function", 1, "2.1"),
    "functionalize": Registration(_TRANSFORMED, "torch.func.functionalize", 2, "2.0"),
    "export": Registration(_TRANSFORMED, "torch.export.export", 2, "2.2"),
    "trace": Registration(_TRANSFORMED, "torch.jit.trace"),
    "forward": Registration("gradspec.backends.forward:ForwardMode", "forward-mode AD", 1, "1.11"),
    "reference": Registration(
        "gradspec.backends.reference:Reference",
        "gradspec's own, checked by finite differences",
        runs_rules=True,
        module="refgrad",
    ),
}


def registration(name: str) -> Registration:
    if name in REGISTRY:
        return REGISTRY[name]
    if name.startswith(COMPILE) and name != COMPILE:
        return REGISTRY[ANY_COMPILER]
    raise unknown("backend", name, REGISTRY, "`gradspec backends` lists them")


def start_adapter(name: str, device: str) -> Adapter:
    adapter: Adapter = pkgutil.resolve_name(registration(name).adapter)(name, device)
    return adapter
