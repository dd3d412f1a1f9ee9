"""PyTorch in eager mode, on any of its devices and in any of its releases."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import re
from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from gradreport.results import Abilities, Backend

from ..eager import Observer, Scope
from ..errors import UsageError, first_line
from ..examples import NO_SECOND_DEVICE, run_on_device
from ..observation import Lacking, Nature
from ..program import DTYPES, Program
from ..spec import Example
from . import Outcome, registration

HOW_TO_INSTALL = "PyTorch is not installed; install your own build, or: pip install torch==2.13.0"
# How PyTorch says that a device has no kernel for an operator or a dtype. A missing derivative is
# not among these: it is the same on every device, and breaks OP-3.
_LACKS = re.compile(
    r"Could not run 'aten::"
    r"|not (currently )?implemented for (the \w+ device|')"
    r"|has no implementation for the backend|DispatchStub: (unsupported device|missing kernel)"
    r"|doesn't support float64"
    r"|Low precision dtypes not supported|handle types other than float and double"
    r"|is not implemented on the CPU|is (only |not )supported on CUDA"
    r"|module 'torch[\w.]*' has no attribute"
    f"|{NO_SECOND_DEVICE}"
)
# The release that the spec describes, and how an older one shows that a call is new to it.
_DESCRIBED = (2, 13)
_OLDER_RELEASE_LACKS = re.compile(
    r"object has no attribute|unexpected keyword argument|invalid combination of arguments"
    r"|must be Tensor, not|look up dimensions by name, got: name = None|argument is not supported"
    r"|indices must be long, byte or bool|the derivative for '\w+' is not implemented"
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
_TF32_SWITCHES = ("torch.backends.cudnn", "torch.backends.cuda.matmul")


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
        preamble = self._start_device()
        dtypes = [each for each in DTYPES if not self._error_in(each)]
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
        return preamble + [f"{switch}.allow_tf32 = False" for switch in self._tf32_switches]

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

    def classify(self, error: BaseException) -> Nature:
        message = str(error)
        if "modified by an inplace operation" in message:
            return Nature.STALE
        is_new = self.release < _DESCRIBED and _OLDER_RELEASE_LACKS.search(message)
        return Nature.UNSUPPORTED if is_new or _LACKS.search(message) else Nature.ORDINARY

    def observe(self, subject: Program | Example) -> Outcome:
        if lacked := self._lacked_dtypes and self._lacked_dtypes & subject.dtypes:
            return Lacking(f"device {self.device} has no {min(lacked)}")
        with self._without_tf32():
            if isinstance(subject, Program):
                return self.observe_program(subject)
            return self._observe_example(subject)

    def observe_program(self, program: Program) -> Outcome:
        return Observer(program, Scope(self.torch, self.device), self.classify).observe()

    def _observe_example(self, example: Example) -> Outcome:
        if not registration(self.backend.name).runs_rules:
            return Lacking("the spec's examples are for eager mode")
        return run_on_device(example, self.torch, self.device, self.classify)

    @property
    def _tf32_switches(self) -> tuple[str, ...]:
        return _TF32_SWITCHES if self.kind == "cuda" else ()

    @contextlib.contextmanager
    def _without_tf32(self) -> Iterator[None]:
        """Only for a case, since `gradspec.check` runs in the user's own process."""
        with contextlib.ExitStack() as restore:
            for switch in (eval(each, {"torch": self.torch}) for each in self._tf32_switches):
                restore.callback(setattr, switch, "allow_tf32", switch.allow_tf32)
                switch.allow_tf32 = False
            yield
