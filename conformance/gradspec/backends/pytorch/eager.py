"""PyTorch in eager mode, on any of its devices and in any of its releases."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from gradreport.results import Abilities, Backend
from gradspec.backends import Outcome, registration
from gradspec.backends.asking import asked_of
from gradspec.backends.pytorch import releases
from gradspec.backends.pytorch.dtypes import dtypes_of
from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.backends.pytorch.hardware import described, lacks_float64, synchronize
from gradspec.backends.pytorch.kernels import is_missing_kernel
from gradspec.backends.pytorch.lacks import lacks_name
from gradspec.backends.pytorch.modes import lacked_mode, with_lacks_told
from gradspec.backends.pytorch.precision import full_float32, lines_for_full_float32
from gradspec.backends.pytorch.transforms import source_of
from gradspec.eager.examples import run_on_device
from gradspec.eager.scope import Scope
from gradspec.eager.whole_body import observe
from gradspec.model.errors import UsageError, first_line
from gradspec.model.example import Example
from gradspec.model.observation import ErrorKind, Observation, Unsupported
from gradspec.model.program import DTYPES, Program

HOW_TO_INSTALL = "PyTorch is not installed; install your own build, or: pip install torch==2.13.0"
# It refuses to be started twice, and a module of `--import` may have done it.
_START_LAZY = (
    "try:",
    "    torch.ones(1, device='lazy')",
    "except RuntimeError:",
    "    import torch._lazy.ts_backend",
    "    torch._lazy.ts_backend.init()",
)


def import_torch() -> Any:
    if importlib.util.find_spec("torch") is None:
        raise UsageError(HOW_TO_INSTALL)
    return importlib.import_module("torch")


class PyTorch:
    def __init__(self, name: str, device: str) -> None:
        self.torch, self.device = import_torch(), device
        version, registered = str(self.torch.__version__), registration(name)
        self.release = Version(version).release
        if self.release < Version(registered.since).release:
            raise UsageError(f"{name} needs torch {registered.since} or later, not {version}")
        self.kind = device.partition(":")[0]
        # Older releases cannot work with NumPy 2.
        self._is_bridged = self.kind in ("cpu", "cuda") and self.release >= (2, 3)
        preamble = self._start_device()
        self._state = GlobalState(self.torch, device)
        # A kernel that cannot be built may cost the device, so its own word comes first.
        untried = ["float64", "complex128"] * lacks_float64(self.torch, device)
        with self._state.kept():
            dtypes = dtypes_of(self.torch, device, [e for e in DTYPES if e not in untried])
        abilities = Abilities(dtypes, registered.order, registered.runs_rules)
        hardware = described(self.torch, device)
        self.backend = Backend(name, version, device, [], abilities, preamble, hardware)
        self._lacked_dtypes = set(DTYPES) - set(dtypes)

    def _start_device(self) -> list[str]:
        """Gives the lines by which a reproduction does the same."""
        preamble = list(_START_LAZY if self.kind == "lazy" else ())
        exec("\n".join(preamble), {"torch": self.torch})
        if error := self._error_in_a_copy():
            no_gpu = self.kind == "cuda" and not self.torch.cuda.is_available()
            raise UsageError(
                f"torch {self.torch.__version__} cannot use device {self.device!r}: "
                f"{'it sees no CUDA GPU: ' * no_gpu}{first_line(error)}"
            )
        return preamble + lines_for_full_float32(self.torch, self.kind)

    def _error_in_a_copy(self) -> Exception | None:
        try:
            self.torch.tensor([1], dtype=self.torch.float32, device=self.device).tolist()
            # An assertion in a kernel is reported only once the kernel has run.
            synchronize(self.torch, self.device)
        except Exception as error:
            return error
        return None

    def is_usable(self) -> bool:
        return not self._error_in_a_copy()

    def classify(self, error: BaseException) -> ErrorKind:
        if "modified by an inplace operation" in str(error):
            return ErrorKind.STALE
        lacks = (
            (lacks_name(error) and inspect.ismodule(getattr(error, "obj", None)))
            or is_missing_kernel(error, self.kind)
            or (self.release < releases.DESCRIBED and self.is_new_call(error))
        )
        return ErrorKind.UNSUPPORTED if lacks else ErrorKind.ORDINARY

    def is_new_call(self, error: BaseException) -> bool:
        return releases.is_new_call(error)

    def lack(self, subject: Program | Example) -> Unsupported | None:
        if lacked := self._lacked_dtypes and self._lacked_dtypes & subject.dtypes:
            return Unsupported(f"device {self.device} has no {min(lacked)}")
        if isinstance(subject, Example) and not registration(self.backend.name).runs_rules:
            return Unsupported("the spec's examples are for eager mode")
        return lacked_mode(self.backend, subject, self.torch)

    def observe(self, subject: Program | Example) -> Outcome:
        if lack := self.lack(subject):
            return lack
        with self._switched():
            outcome = self._state.watched(lambda: self._observe(subject))
        if self.kind in ("lazy", "xla"):
            self._drop_repeated_error()
        if isinstance(outcome, Observation):
            outcome.is_on_device = self.kind != "cpu"
        return outcome

    def _drop_repeated_error(self) -> None:
        """Lazy tensors raise the error of a graph again in the next, which is another case's."""
        with contextlib.suppress(Exception):
            self.torch.ones(1, device=self.device).neg().tolist()

    def _observe(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Example):
            return run_on_device(subject, self.torch, self.device, self.classify)
        return with_lacks_told(self.observe_program(asked_of(self.backend, subject)))

    def observe_program(self, program: Program) -> Outcome:
        scope = Scope(self.torch, self.device, is_bridged=self._is_bridged)
        return observe(program, scope, self.classify)

    def switches(self) -> dict[str, object]:
        """What is set for the length of a case, by the setting's full name."""
        return {}

    @contextlib.contextmanager
    def _switched(self) -> Iterator[None]:
        """Only for a case, since `gradspec.check` runs in the user's own process."""
        with contextlib.ExitStack() as restore:
            is_traced = source_of(self.backend.name) is not None
            restore.enter_context(full_float32(self.torch, self.kind, is_traced=is_traced))
            for path, value in self.switches().items():
                owner, _, name = path.rpartition(".")
                settings = eval(owner, {"torch": self.torch})
                restore.callback(setattr, settings, name, getattr(settings, name))
                setattr(settings, name, value)
            yield
