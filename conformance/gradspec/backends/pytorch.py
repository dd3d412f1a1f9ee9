"""PyTorch in eager mode, on any of its devices."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import re
from typing import Any

from ..eager import Observer, Scope
from ..errors import UsageError
from ..examples import NO_SECOND_DEVICE, run_example
from ..observation import Nature
from ..program import Program
from ..spec import Example
from . import Outcome

# How PyTorch says that a device has no kernel for an operator or a dtype. A missing derivative is
# not among these: it is the same on every device, and breaks OP-3.
_LACKS = re.compile(
    r"Could not run 'aten::"
    r"|not (currently )?implemented for (the \w+ device|')"
    r"|doesn't support float64"
    r"|Low precision dtypes not supported|handle types other than float and double"
    r"|is not implemented on the CPU|is (only |not )supported on CUDA"
    r"|module 'torch[\w.]*' has no attribute"
)


def _classify(error: BaseException) -> Nature:
    if "modified by an inplace operation" in str(error):
        return Nature.STALE
    lacks = _LACKS.search(str(error)) or NO_SECOND_DEVICE in str(error)
    return Nature.UNSUPPORTED if lacks else Nature.ORDINARY


def import_torch() -> Any:
    if importlib.util.find_spec("torch") is None:
        raise UsageError(
            "PyTorch is not installed; install your own build, or: pip install torch==2.13.0"
        )
    return importlib.import_module("torch")


class PyTorch:
    def __init__(self, device: str) -> None:
        self.torch = import_torch()
        self.version, self.device = str(self.torch.__version__), device
        try:
            self._touch_device()
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(
                f"torch {self.version} cannot use device {device!r}: {cause}"
            ) from None

    def observe(self, subject: Program | Example) -> Outcome:
        # By default cuDNN convolves float32 with 10 bits of precision, which is not float32.
        cudnn = self.torch.backends.cudnn
        allowed, cudnn.allow_tf32 = cudnn.allow_tf32, False
        try:
            return self._observe(subject)
        finally:
            cudnn.allow_tf32 = allowed

    def _observe(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Program):
            return Observer(subject, Scope(self.torch, self.device), _classify).observe()
        # Examples name no device. The context intercepts every call, so the CPU goes without.
        with contextlib.nullcontext() if self.device == "cpu" else self.torch.device(self.device):
            return run_example(subject, self.torch, _classify)

    def is_usable(self) -> bool:
        try:
            self._touch_device()
        except Exception:
            return False
        return True

    def _touch_device(self) -> None:
        self.torch.tensor([1.0], device=self.device).tolist()
