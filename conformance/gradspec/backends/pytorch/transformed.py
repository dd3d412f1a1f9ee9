"""Backends that take a program's body as one function: compilers, tracers, functionalization."""

from __future__ import annotations

import importlib
import pkgutil
import re
import uuid
from typing import Any

from gradspec.backends import Outcome
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.backends.pytorch.kernels import is_missing_kernel
from gradspec.backends.pytorch.transforms import BEYOND, COMPILE, NO_GRAPH, NO_HOOKS, source_of
from gradspec.eager.scope import Scope
from gradspec.eager.whole_body import WholeBody
from gradspec.model.errors import UsageError, first_line, unknown
from gradspec.model.example import Example
from gradspec.model.extensions import HOOK, RETAIN_GRAD
from gradspec.model.observation import ErrorKind, Observation, Unsupported
from gradspec.model.program import Program

# These caches know a graph, but not the lowerings and passes that compiled it. Those that are
# keyed by the generated source, such as C++ objects and precompiled headers, are sound and stay.
_GRAPH_CACHES = (
    "torch._inductor.config.fx_graph_cache",
    "torch._inductor.config.fx_graph_remote_cache",
    "torch._functorch.config.enable_autograd_cache",
    "torch._functorch.config.enable_remote_autograd_cache",
    "torch._dynamo.config.caching_precompile",
)
# An environment variable can force a cache on, but no entry has a fresh tag.
_CACHE_TAG = "torch.compiler.config.cache_key_tag"
_FRESH_TAG = ("import uuid", f"{_CACHE_TAG} = uuid.uuid4().hex  # No cached graph fits.")
_WITHOUT_CACHES = (f"{COMPILE}eager", f"{COMPILE}aot_eager")


class Transformed(PyTorch):
    def lack(self, subject: Program | Example) -> Unsupported | None:
        is_traced = isinstance(subject, Program) and not self.backend.name.startswith(COMPILE)
        steps = subject.body if isinstance(subject, Program) and is_traced else ()
        if any(each.op in (HOOK, RETAIN_GRAD) for each in steps):
            return Unsupported(f"{self.backend.name} {NO_HOOKS}")
        return super().lack(subject)

    def observe_program(self, program: Program) -> Outcome:
        scope, transform = Scope(self.torch, self.device), source_of(self.backend.name, program.way)
        return WholeBody(scope, self.classify, transform).observe(program)

    def classify(self, error: BaseException) -> ErrorKind:
        is_beyond = BEYOND.search(f"{type(error).__name__}: {error}")
        return ErrorKind.UNSUPPORTED if is_beyond else super().classify(error)


def _exists(setting: str) -> bool:
    """Each release has only some."""
    try:
        pkgutil.resolve_name(setting)
    except AttributeError:
        return False
    return True


class Compiled(Transformed):
    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device)
        self.dynamo: Any = importlib.import_module("torch._dynamo")
        self._require_compiler(name.removeprefix(COMPILE))
        self._caches = [each for each in _GRAPH_CACHES if _exists(each)]
        self._has_tag = _exists(_CACHE_TAG)
        if name not in _WITHOUT_CACHES:
            off = ["import torch._inductor.config", *(f"{each} = False" for each in self._caches)]
            self.backend.preamble.extend(_FRESH_TAG if self._has_tag else off)

    def switches(self) -> dict[str, object]:
        # Workers are the parallelism, and a pool of compilers would outlive a killed one.
        switches = super().switches() | {"torch._inductor.config.compile_threads": 1}
        switches |= dict.fromkeys(self._caches, False)
        return switches | ({_CACHE_TAG: uuid.uuid4().hex} if self._has_tag else {})

    def _require_compiler(self, name: str) -> None:
        if ":" not in name:
            if name not in (known := self.dynamo.list_backends(exclude_tags=())):
                hint = "register yours in a module of --import, or name it as module:function"
                raise unknown("Dynamo backend", name, known, hint)
            return
        try:
            pkgutil.resolve_name(name)
        except Exception as error:
            raise UsageError(f"cannot load the compiler {name!r}: {first_line(error)}") from None

    def observe_program(self, program: Program) -> Outcome:
        self.dynamo.reset()  # Or it would keep every graph, and learn from earlier cases.
        statistics = self.dynamo.utils.counters["stats"]
        before = statistics["unique_graphs"]
        observation = super().observe_program(program)
        assert isinstance(observation, Observation)
        if statistics["unique_graphs"] == before and not observation.raised:
            return Unsupported(NO_GRAPH)
        return observation

    def is_new_call(self, error: BaseException) -> bool:
        """Dynamo makes our call itself, on fake tensors, and wraps what that raises."""
        is_wrapped = isinstance(error, self.dynamo.exc.TorchRuntimeError)
        is_unknown = re.search("has no attribute|unexpected keyword argument", str(error))
        return bool(is_wrapped and is_unknown) or super().is_new_call(error)

    def _unwrapped(self, error: BaseException) -> BaseException:
        """What a call on fake tensors raised. Dynamo's message has only its `repr`."""
        wrappers = self.dynamo.exc.TorchRuntimeError, self.dynamo.exc.Unsupported
        while isinstance(error, wrappers) and (inner := error.__cause__ or error.__context__):
            error = inner
        return error

    def classify(self, error: BaseException) -> ErrorKind:
        if is_missing_kernel(self._unwrapped(error), self.kind):
            return ErrorKind.UNSUPPORTED
        error_kind = super().classify(error)
        is_graph_break = isinstance(error, self.dynamo.exc.Unsupported)
        return (
            ErrorKind.UNSUPPORTED
            if is_graph_break and error_kind is ErrorKind.ORDINARY
            else error_kind
        )
