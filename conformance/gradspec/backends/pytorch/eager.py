"""PyTorch in eager mode, on any of its devices and in any of its releases."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import re
from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from gradreport.results import Abilities, Backend
from gradspec.backends import Outcome, registration
from gradspec.backends.asking import asked_of
from gradspec.backends.pytorch import releases
from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.backends.pytorch.lacks import frames_below_our_call, lacks_name, refuses_dtype
from gradspec.eager.examples import run_on_device
from gradspec.eager.observer import Observer
from gradspec.eager.scope import Scope
from gradspec.model.errors import UsageError, first_line
from gradspec.model.example import Example
from gradspec.model.observation import ErrorKind, Unsupported
from gradspec.model.program import DTYPES, Program

HOW_TO_INSTALL = "PyTorch is not installed; install your own build, or: pip install torch==2.13.0"
# How PyTorch says that a device has no kernel for an operator or a dtype. A missing derivative is
# not among these: it is the same on every device, and breaks OP-3.
_LACKS = re.compile(
    r"Could not run 'aten::"
    r"|not (currently )?implemented for (the \w+ device|')"
    r"|has no implementation for the backend|DispatchStub: (unsupported device|missing kernel)"
    r"|doesn't support float64|^HalfTensor is not supported"
    r"|Low precision dtypes not supported|handle types other than float and double"
    r"|is not implemented on the CPU|is (only |not )supported on CUDA"
)
# It refuses to be started twice, and a module of `--import` may have done it.
_START_LAZY = (
    "try:",
    "    torch.ones(1, device='lazy')",
    "except RuntimeError:",
    "    import torch._lazy.ts_backend",
    "    torch._lazy.ts_backend.init()",
)
# TF32 computes float32 with 10 bits of precision, which is not float32.
_WITHOUT_TF32 = {
    "torch.backends.cudnn.allow_tf32": False,
    "torch.backends.cuda.matmul.allow_tf32": False,
}


def import_torch() -> Any:
    if importlib.util.find_spec("torch") is None:
        raise UsageError(HOW_TO_INSTALL)
    return importlib.import_module("torch")


def _is_mixed_layer_norm(error: BaseException) -> bool:
    """Only the CPU's kernel takes float32 parameters for a half-precision input."""
    if "expected scalar type" not in str(error):
        return False
    calls = [f.f_locals for f in frames_below_our_call(error) if f.f_code.co_name == "layer_norm"]
    operands = [call.get(name) for call in calls for name in ("input", "weight", "bias")]
    dtypes = {each.dtype for each in operands if each is not None}
    return len(dtypes) > 1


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
        dtypes = [each for each in DTYPES if self._has(each)]
        abilities = Abilities(dtypes, registered.order, registered.runs_rules)
        self.backend = Backend(name, version, device, [], abilities, preamble)
        self._lacked_dtypes = set(DTYPES) - set(dtypes)

    def _start_device(self) -> list[str]:
        """Gives the lines by which a reproduction does the same."""
        preamble = list(_START_LAZY if self.kind == "lazy" else ())
        exec("\n".join(preamble), {"torch": self.torch})
        if error := self._error_in("float32"):
            no_gpu = self.kind == "cuda" and not self.torch.cuda.is_available()
            raise UsageError(
                f"torch {self.torch.__version__} cannot use device {self.device!r}: "
                f"{'it sees no CUDA GPU: ' * no_gpu}{first_line(error)}"
            )
        return preamble + [f"{switch} = False" for switch in _WITHOUT_TF32 if self.kind == "cuda"]

    def _has(self, dtype: str) -> bool:
        error = self._error_in(dtype)
        return not (error and refuses_dtype(error))

    def _error_in(self, dtype: str) -> Exception | None:
        try:
            self.torch.tensor([1], dtype=getattr(self.torch, dtype), device=self.device).tolist()
            if wait := getattr(getattr(self.torch, self.kind, None), "synchronize", None):
                wait()  # An assertion in a kernel is reported only once the kernel has run.
        except Exception as error:
            return error
        return None

    def is_usable(self) -> bool:
        return not self._error_in("float32")

    def classify(self, error: BaseException) -> ErrorKind:
        if "modified by an inplace operation" in str(error):
            return ErrorKind.STALE
        lacks = (
            (lacks_name(error) and inspect.ismodule(getattr(error, "obj", None)))
            or (isinstance(error, RuntimeError | TypeError) and _LACKS.search(str(error)))
            or (self.device != "cpu" and _is_mixed_layer_norm(error))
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
        return None

    def observe(self, subject: Program | Example) -> Outcome:
        if lack := self.lack(subject):
            return lack
        with self._switched():
            return self._state.watched(lambda: self._observe(subject))

    def _observe(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Example):
            return run_on_device(subject, self.torch, self.device, self.classify)
        return self.observe_program(asked_of(self.backend, subject))

    def observe_program(self, program: Program) -> Outcome:
        scope = Scope(self.torch, self.device, is_bridged=self._is_bridged)
        return Observer(scope, self.classify).observe(program)

    def switches(self) -> dict[str, object]:
        """What is set for the length of a case, by the setting's full name."""
        return dict(_WITHOUT_TF32) if self.kind == "cuda" else {}

    @contextlib.contextmanager
    def _switched(self) -> Iterator[None]:
        """Only for a case, since `gradspec.check` runs in the user's own process."""
        with contextlib.ExitStack() as restore:
            for path, value in self.switches().items():
                owner, _, name = path.rpartition(".")
                settings = eval(owner, {"torch": self.torch})
                restore.callback(setattr, settings, name, getattr(settings, name))
                setattr(settings, name, value)
            yield
