"""The backends that `-b` can name. An adapter only translates; it never judges."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.machinery import PathFinder
from typing import Protocol, runtime_checkable

from gradreport.results import Backend
from gradspec.backends.protocol.commands import EXEC
from gradspec.backends.pytorch.surroundings import CONTEXT, SUBCLASS, named_by
from gradspec.backends.pytorch.transforms import COMPILE
from gradspec.model.errors import UsageError, unknown
from gradspec.model.example import Example
from gradspec.model.modes import Mode, modes_named
from gradspec.model.observation import Crash, ExampleOutcome, Observation, Translation, Unsupported
from gradspec.model.program import Program

Outcome = Observation | ExampleOutcome | Unsupported | Crash


@dataclass(frozen=True)
class FinalOutcome:
    """An outcome after which the backend needs a new process."""

    outcome: Outcome


@dataclass(frozen=True)
class Inquiry:
    """Asks only whether the backend can run the subject."""

    subject: Program | Example


class Adapter(Protocol):
    """Is made from a backend's name and a device. Raises `UsageError` if it cannot start."""

    backend: Backend

    def lack(self, subject: Program | Example) -> Unsupported | None:
        """Why it cannot run the subject, where that is known without trying."""

    def observe(self, subject: Program | Example) -> Outcome: ...

    def is_usable(self) -> bool:
        """Asked after each case, since an error on a GPU can leave the process unable to go on."""


@runtime_checkable
class Announcing(Protocol):
    """An adapter that tells what it is about to run, which is all that a crash leaves of it."""

    announce: Callable[[Translation], None]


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
    # Whether several cases share a graph, since each graph takes seconds. Only at first order.
    takes_bundles: bool = False
    # Whether it keeps all that it has compiled, so that its process must be replaced at times.
    hoards: bool = False
    # What a reproduction imports as `torch`. Other backends say it in their preamble.
    module: str | None = "torch"
    # Where the adapter of another framework is, or a library with PyTorch's API.
    target: str = ""
    # For a framework that comes with gradspec: what it is imported as, and what pip calls it.
    package: str = ""
    distribution: str = ""
    # The one mode that it stands for. Its cases keep the ids that they have without a mode.
    mode: Mode | None = None

    @property
    def is_reference(self) -> bool:
        """Whether finite differences are its real judge."""
        return self.module == "refgrad"

    def torch_device(self, device: str) -> str:
        """Where PyTorch runs a user's code while it is recorded for this backend."""
        has_memory = device.partition(":")[0] not in ("lazy", "xla")  # Recording reads strides.
        return device if self.module == "torch" and has_memory else "cpu"


_TRANSFORMED = "gradspec.backends.pytorch.transformed:Transformed"
_COMPILED = "gradspec.backends.pytorch.transformed:Compiled"
_EAGER = "gradspec.backends.pytorch.surrounded:Surrounded"
ANY_COMPILER = f"{COMPILE}NAME"
ANY_SUBCLASS, ANY_CONTEXT = f"{SUBCLASS}MODULE", f"{CONTEXT}MODULE:NAME"
ANY_PROGRAM = f"{EXEC}COMMAND"
ENTRY_POINTS = "gradspec.backends"


def _custom(target: str, summary: str) -> Registration:
    return Registration("gradspec.backends.custom:start", summary, module=None, target=target)


def _framework(
    name: str, summary: str, distribution: str, adapter: str = "ADAPTER", *, hoards: bool = False
) -> Registration:
    target = f"gradspec.backends.adapters.frameworks.{name}:{adapter}"
    return replace(_custom(target, summary), package=name, distribution=distribution, hoards=hoards)


def _speaking(summary: str) -> Registration:
    return Registration("gradspec.backends.protocol.adapter:Speaking", summary, module=None)


REGISTRY = {
    "torch": Registration(_EAGER, "eager mode, on any device", runs_rules=True),
    ANY_SUBCLASS: Registration(
        _EAGER, "a tensor subclass, by the module's wrap and unwrap", 2, "2.0", runs_rules=True
    ),
    ANY_CONTEXT: Registration(
        _EAGER, "eager mode inside `with NAME():`, such as a dispatch mode", runs_rules=True
    ),
    "compile:eager": Registration(_COMPILED, "Dynamo alone", 2, "2.1"),
    "compile:aot_eager": Registration(_COMPILED, "Dynamo and AOTAutograd", 1, "2.1"),
    "compile:inductor": Registration(
        _COMPILED, "torch.compile as it comes", 1, "2.1", takes_bundles=True
    ),
    ANY_COMPILER: Registration(_COMPILED, "any Dynamo backend, or module:function", 1, "2.1"),
    "functionalize": Registration(_TRANSFORMED, "torch.func.functionalize", 2, "2.0"),
    "export": Registration(_TRANSFORMED, "torch.export.export", 2, "2.2"),
    "trace": Registration(_TRANSFORMED, "torch.jit.trace"),
    "forward": Registration(_EAGER, "torch with --mode jvp", 1, "1.11", mode=Mode.JVP),
    "jax": _framework("jax", "JAX, without jit", "jax", hoards=True),
    "jax:jit": _framework("jax", "JAX under jax.jit", "jax", "JITTED", hoards=True),
    "mlx": _framework("mlx", "MLX", "mlx"),
    "tinygrad": _framework("tinygrad", "tinygrad", "tinygrad", hoards=True),
    "paddle": _framework("paddle", "PaddlePaddle in dynamic mode", "paddlepaddle"),
    "tfjs": _speaking("TensorFlow.js, from node_modules"),
    "jax-js": _speaking("jax-js, from node_modules"),
    ANY_PROGRAM: _speaking("a program in any language, over stdin and stdout"),
    "reference": Registration(
        "gradspec.backends.pytorch.reference:Reference",
        "gradspec's own, checked by finite differences",
        runs_rules=True,
        module="refgrad",
    ),
}


@cache
def plugged_in() -> dict[str, Registration]:
    """The backends that installed packages name in an entry point. Ours keep their names."""
    return {
        each.name: _custom(each.value, f"{each.value}, from an entry point")
        for each in importlib.metadata.entry_points(group=ENTRY_POINTS)
        if each.name not in REGISTRY
    }


def registration(name: str) -> Registration:
    if name in REGISTRY:
        return REGISTRY[name]
    if name.startswith(COMPILE) and name != COMPILE:
        return REGISTRY[ANY_COMPILER]
    if name.startswith(EXEC):
        return REGISTRY[ANY_PROGRAM]
    if around := named_by(name):
        return REGISTRY[ANY_SUBCLASS if around.subclass else ANY_CONTEXT]
    if name in plugged_in():
        return plugged_in()[name]
    if _names_a_module(name):
        return _custom(name, "a user's own")
    hint = "`gradspec backends` lists them, and your own is module:object"
    raise unknown("backend", name, [*REGISTRY, *plugged_in()], hint)


def modes_for(backend: str, names: str | Sequence[str] | None) -> tuple[Mode, ...]:
    implied = registration(backend).mode
    modes = (implied or Mode.VJP,) if names is None else modes_named(names)
    if implied and modes != (implied,):
        raise UsageError(
            f"{backend} stands for torch in mode {implied.value}; use torch for others"
        )
    return modes


@cache
def _names_a_module(name: str) -> bool:
    """Imports nothing. The backend's process looks in the current folder too."""
    if not re.fullmatch(r"\w+(\.\w+)*(:\w+)?", name):
        return False
    top = re.split("[.:]", name)[0]
    return bool(importlib.util.find_spec(top) or PathFinder.find_spec(top, [os.curdir]))


def start_adapter(name: str, device: str) -> Adapter:
    adapter: Adapter = pkgutil.resolve_name(registration(name).adapter)(name, device)
    return adapter
