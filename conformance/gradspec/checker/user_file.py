"""Reads the file that `gradspec check` is given. This runs in the backend's process."""

from __future__ import annotations

import runpy
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gradreport.folder import MARK
from gradreport.results import Backend
from gradspec.backends.pytorch.eager import import_torch
from gradspec.checker.recording import UserCode, own_errors_refused, record
from gradspec.model.errors import UsageError
from gradspec.model.program import Program


@dataclass(frozen=True)
class UserFile:
    path: Path
    device: str
    backend: Backend

    def recorded(self) -> Program | UsageError:
        try:
            torch = import_torch()
            # Other settings that the file makes stay for the replay, as they would for its code.
            with torch.inference_mode(False), torch.enable_grad(), own_errors_refused():
                return record(self._code(torch), torch, self.device, self.backend)
        except UsageError as error:
            return error

    def _code(self, torch: Any) -> UserCode:
        sys.path.insert(0, str(self.path.resolve().parent))  # As Python does for a script.
        sys.argv = [str(self.path)]
        try:
            defined = runpy.run_path(str(self.path))
            inputs: Any = defined.get("inputs")
            inputs = inputs(self.device) if callable(inputs) else inputs
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f":{each.lineno}" for each in frames if each.filename == str(self.path)]
            where = f"{self.path}{lines[-1] if lines else ''}"
            raise UsageError(f"{where} raised {type(error).__name__}: {error}") from None
        if not callable(defined.get("program")):
            raise UsageError(f"{self.path} must define `program`, a function or a module")
        if not (isinstance(inputs, tuple | list) or torch.is_tensor(inputs)):
            raise UsageError(
                f"{self.path} must define `inputs`: a tuple of tensors, or a function from a "
                "device to one"
            )
        options: dict[str, Any] = {
            name: defined[name] for name in ("order", "cotangents", "after") if name in defined
        }
        options["is_reproduction"] = self.path.read_bytes().startswith(MARK.encode())
        return UserCode(
            defined["program"], (inputs,) if torch.is_tensor(inputs) else inputs, **options
        )
