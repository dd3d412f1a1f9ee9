"""Runs a program's body as one function, as a transform, a checkpoint and a second call need it."""

from __future__ import annotations

import pkgutil
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

from gradspec.eager.observer import Observer
from gradspec.eager.raising import Classifier
from gradspec.eager.scope import Scope, compiled
from gradspec.model import calls
from gradspec.model.facts import Aspect, Phase, Stage
from gradspec.model.modes import REENTRANT, Mode
from gradspec.model.observation import Observation, Visible
from gradspec.model.program import Program

_MODULE = "_gradspec_program"


def observe(program: Program, scope: Scope, classify: Classifier | None = None) -> Observation:
    """In eager mode: step by step, unless the program's mode puts something around its body."""
    is_whole = program.way.mode.calls_the_body
    return (WholeBody if is_whole else Observer)(scope, classify).observe(program)


class WholeBody(Observer):
    """`transform` is the code that makes `transformed` from `program`."""

    def __init__(
        self, scope: Scope, classify: Classifier | None, transform: str | None = None
    ) -> None:
        super().__init__(scope, classify)
        self.observation.is_transformed, self.transform = True, transform
        # TorchScript asks a function for its module, and Dynamo imports that.
        self._names = vars(sys.modules.setdefault(_MODULE, ModuleType(_MODULE)))

    def forward(self, program: Program) -> None:
        first_step, seen = len(program.setup + program.body), self.observation
        seen.visible = Visible(first_step, program.inputs + program.returned)
        super().forward(program)
        if seen.raised and seen.raised.stage.phase is Phase.BODY and not seen.raised.stage.read:
            seen.raised = replace(seen.raised, is_located=False)
        if program.way.variant == REENTRANT:  # All its results require grad.
            seen.omitted.add(Aspect.REQUIRES_GRAD)
            seen.facts = {f: e for f, e in seen.facts.items() if f.aspect not in seen.omitted}

    def run_body(self, program: Program) -> None:
        scope, names = self.scope, self._names
        self.stage = next(
            (stage for stage, _ in program.staged(Phase.BODY)[-1:]), Stage(Phase.BODY)
        )
        names |= scope.globals | {"pkgutil": pkgutil}
        self.define_functions(program, names)
        function = "transformed" if self.transform else "program"
        lines = [self.transform or ""]
        if program.way.mode is Mode.SECOND_CALL:
            lines = [*calls.earlier_inputs(program), *lines, *calls.earlier_call(program, function)]
        exec(compiled("\n".join(lines)), names)
        inputs = {name: scope.tensors[name] for name in program.inputs}
        results = names[function](*inputs.values())
        # An input that is returned stays the caller's tensor, whatever the transform gave for it.
        scope.tensors = dict(zip(program.returned, results, strict=True)) | inputs

    def names_for_passes(self, program: Program) -> dict[str, Any]:
        return self._names | self.scope.tensors
