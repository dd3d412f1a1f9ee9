"""Reads the file that `gradspec check` is given. This runs in the backend's process."""

from __future__ import annotations

import runpy
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gradreport.results import Backend
from gradreport.scripts import MARK
from gradspec.backends import modes_for
from gradspec.backends.pytorch.eager import import_torch
from gradspec.backends.pytorch.surroundings import SUBCLASS
from gradspec.checker.coverage import Coverage
from gradspec.checker.recording import Complaint, Recording, own_errors_refused
from gradspec.model.errors import UsageError
from gradspec.model.modes import Mode

CheckedFunction = Coverage | Complaint


@dataclass(frozen=True)
class UserFile:
    path: Path
    device: str
    backend: Backend
    modes: tuple[Mode, ...] | None = None

    def recorded(self) -> Recording | CheckedFunction | UsageError:
        try:
            torch = import_torch()
            from gradspec.checker.record import UserCode, record  # It loads PyTorch.

            # Other settings that the file makes stay for the replay, as they would for its code.
            with torch.inference_mode(False), torch.enable_grad(), own_errors_refused():
                defined, inputs = self._run(torch)
                modes = self.modes or modes_for(self.backend.name, _mode_in(defined))
                if "program" not in defined:
                    return self._checked_function(defined, inputs, modes)
                options = _given(defined, "order", "cotangents", "after", "surrogates")
                options["is_reproduction"] = self.path.read_bytes().startswith(f"# {MARK}".encode())
                code = UserCode(defined["program"], inputs, modes=modes, **options)
                return record(code, torch, self.device, self.backend)
        except UsageError as error:
            return error

    def _checked_function(
        self, defined: dict[str, Any], inputs: Sequence[Any], modes: tuple[Mode, ...]
    ) -> CheckedFunction:
        from gradspec.blackbox.faults import Fault
        from gradspec.blackbox.plan import Request, check_in_every_use
        from gradspec.checker.functions import coverage_of, explained

        is_subclass = self.backend.name.startswith(SUBCLASS)
        if self.backend.name != "torch" and not is_subclass:
            raise UsageError(f"a `function` runs as it is, so leave out -b {self.backend.name}")
        options = _given(defined, "reference", "order", "mutates", "kwargs", "shapes", "subclass")
        options["modes"] = modes
        if is_subclass:
            options["subclass"] = self.backend.name.removeprefix(SUBCLASS)
        try:
            return coverage_of(check_in_every_use(Request(defined["function"], inputs, **options)))
        except Fault as fault:
            origin = [
                "import runpy, sys",
                f"sys.path.insert(0, {str(self.path.resolve().parent)!r})",
                f"globals().update(runpy.run_path({str(self.path.resolve())!r}))",
                *[f"inputs = inputs({self.device!r})"] * callable(defined["inputs"]),
                "fn = function",
            ]
            return Complaint("function", fault.rule, explained(fault), fault.script(origin))

    def _run(self, torch: Any) -> tuple[dict[str, Any], Sequence[Any]]:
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
        if not callable(defined.get("program", defined.get("function"))):
            raise UsageError(f"{self.path} must define `program` or `function`, as a callable")
        if not (isinstance(inputs, tuple | list) or torch.is_tensor(inputs)):
            raise UsageError(
                f"{self.path} must define `inputs`: a tuple of tensors, or a function from a "
                "device to one"
            )
        return defined, (inputs,) if torch.is_tensor(inputs) else inputs


def _mode_in(defined: dict[str, Any]) -> Any:
    """A file may well use that name for something else, such as "train"."""
    mode = defined.get("mode")
    texts = mode if isinstance(mode, list | tuple) else [mode]
    names = (name.strip() for each in texts if isinstance(each, str) for name in each.split(","))
    return mode if any(name in [*Mode, "all"] for name in names) else None


def _given(defined: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: defined[name] for name in names if name in defined}
