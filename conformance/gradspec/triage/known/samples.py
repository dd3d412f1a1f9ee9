"""What the other samples of a batch hold at a step, for the faults that mix them up."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import refgrad
from gradspec.eager.observer import Observer
from gradspec.model.program import Program, Step
from gradspec.model.vectors import SAMPLES, Batch
from gradspec.oracle.scope import ReferenceScope
from gradspec.triage.known.call import Call
from refgrad.tensors import Tensor


class _Stopping(ReferenceScope):
    """Keeps the operands and the result of one step from the writes that follow."""

    def __init__(self, position: int) -> None:
        super().__init__()
        self.steps_to_go, self.before = position, ReferenceScope()

    def evaluate(self, step: Step) -> Any:
        self.steps_to_go -= 1
        if self.steps_to_go != -1:
            return super().evaluate(step)
        self.before.tensors = {name: self.tensors[name].detach().clone() for name in step.operands}
        self.result = super().evaluate(step)
        return self.result if step.targets else self.result.clone()


def _runs(call: Call, *, shares_inputs: bool) -> list[tuple[Program, _Stopping]]:
    batch = Batch(call.program)
    programs = [batch.sample(at, shares_inputs=shares_inputs) for at in range(SAMPLES)]
    runs = [(each, _Stopping(len(call.earlier))) for each in programs]
    with refgrad.enable_grad():
        for program, scope in runs:
            Observer(scope).forward(program)
    return runs


def calls_of_samples(call: Call) -> list[Call]:
    runs = _runs(call, shares_inputs=False)
    return [replace(call, scope=scope.before, formulas=(), changes={}) for _, scope in runs]


def cotangents_of_samples(call: Call, *, shares_inputs: bool) -> list[Tensor]:
    """What backward brings to the step's result."""

    def cotangent(program: Program, scope: _Stopping) -> Tensor:
        outputs = [scope.tensors[name] for name in program.cotangents]
        given = zip(program.cotangents.values(), outputs, strict=True)
        vectors = [scope.tensor(values).expand(output.shape) for values, output in given]
        (found,) = refgrad.autograd.grad(outputs, scope.result, vectors, allow_unused=True)
        return scope.result.new_zeros(scope.result.shape) if found is None else found

    return [cotangent(*each) for each in _runs(call, shares_inputs=shares_inputs)]
