"""PyTorch's forward-mode AD. A program's directions are the tangents of its inputs."""

from __future__ import annotations

import importlib
import re
from typing import Any

from ..eager import Observer, Scope
from ..observation import AFTER_BACKWARD, FIRST_ORDER, Aspect, Lacking, Nature
from ..program import Program
from . import Outcome
from .pytorch import PyTorch

_NO_FORMULA = re.compile("Trying to use forward AD with|forward AD is not")


class _WithTangents(Observer):
    def __init__(self, program: Program, adapter: ForwardMode) -> None:
        super().__init__(program, Scope(adapter.torch, adapter.device), adapter.classify)
        self.observation.is_transformed = True
        self.observation.omitted |= {*FIRST_ORDER, Aspect.SECOND_GRADIENT, *AFTER_BACKWARD}
        self.forward_ad = adapter.forward_ad

    def make_inputs(self) -> None:
        super().make_inputs()
        tensors = self.scope.tensors
        for name, direction in self.program.directions.items():
            tensors[name] = self.forward_ad.make_dual(tensors[name], self.scope.tensor(direction))

    def differentiate(self) -> None:
        self.stage = len(self.program.steps)
        outputs = {name: self.scope.tensors[name] for name in self.program.cotangents}
        tangents = [self.forward_ad.unpack_dual(each).tangent for each in outputs.values()]
        self.note_gradients(Aspect.TANGENT, outputs, tangents)


class ForwardMode(PyTorch):
    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device)
        self.forward_ad: Any = importlib.import_module("torch.autograd.forward_ad")

    def observe_program(self, program: Program) -> Outcome:
        if not (program.cotangents and program.directions):
            return Lacking("the program has no tangent to judge")
        if any(step.no_grad for step in program.steps):
            return Lacking("no_grad does not stop forward mode, so the gradients say nothing of it")
        observer = _WithTangents(program, self)
        with self.forward_ad.dual_level():
            observation = observer.observe()
        if observation.raised and observation.raised.stage < len(program.setup):
            return Lacking(f"an input cannot be given a tangent: {observation.raised}")
        return observation

    def classify(self, error: BaseException) -> Nature:
        return Nature.UNSUPPORTED if _NO_FORMULA.search(str(error)) else super().classify(error)
