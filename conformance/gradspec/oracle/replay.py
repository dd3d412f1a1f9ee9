"""A program as a plain function of its inputs, with no autograd: what finite differences probe.

Values that the program hides from autograd must not move when the inputs do. So a result of
`detach` or `no_grad` is a private copy of its unperturbed memory, and where a write would reach
other tensors unrecorded, they get its unperturbed `new - old` added instead.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gradspec.eager.scope import Scope
from gradspec.model.arrays import Array, is_floating, wide
from gradspec.model.extensions import RETAIN_GRAD
from gradspec.model.program import Constant, Program, Step
from gradspec.oracle.scope import ReferenceScope
from refgrad.differences import STEP
from refgrad.tensors import Storage, Tensor


@dataclass(frozen=True)
class _Unperturbed:
    """What one step did in the unperturbed run."""

    # For each tensor that the step hides: its memory afterwards.
    hidden: dict[str, Array]
    # For a write: `new - old` of the whole memory, and the tensors that share that memory.
    change: Array | None
    sharers: list[str]


class Replay:
    """Always computes in float64 or complex128, at the same point as the program."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.steps = [widened(e) for e in program.body + program.after if e.op != RETAIN_GRAD]
        # At the end, such a write only adds a constant, in whose rounding a shift could be lost.
        while self.steps and self.steps[-1].targets and self.steps[-1].no_grad:
            self.steps.pop()
        scope = self.start()
        self.unperturbed = [_record(scope, step) for step in self.steps]

    def start(self, *, hiding: bool = False) -> Scope:
        scope = ReferenceScope()
        for name, values in self.program.buffers.items():
            scope.tensors[name] = Tensor.holding(wide(values) if is_floating(values) else values)
        for step in self.program.setup:
            result = scope.run(step)
            if hiding and step.op == "detach":  # Leaves that share memory move apart.
                result.storage = Storage(result.storage.data.copy())
        return scope

    def outputs(self, shifts: Mapping[str, Array]) -> dict[str, Array]:
        """The differentiable outputs, with `shifts` added to inputs, or to fresh results."""
        scope = self.start(hiding=True)
        tensors = scope.tensors

        def shift(names: Sequence[str]) -> None:
            for name in filter(shifts.__contains__, names):
                tensors[name].store(tensors[name].array + shifts[name])

        shift(self.program.inputs)
        for step, unperturbed in zip(self.steps, self.unperturbed, strict=True):
            written = None
            if not (step.targets and step.no_grad):
                scope.run(step)
                written = tensors[step.targets[0]].storage if step.targets else None
            if unperturbed.change is not None:
                for memory in {tensors[name].storage for name in unperturbed.sharers} - {written}:
                    memory.data += unperturbed.change
            for name, cells in unperturbed.hidden.items():
                tensors[name] = tensors[name].aliased()
                tensors[name].storage = Storage(cells.copy())
            shift(step.results)
        return {name: tensors[name].array for name in self.program.cotangents}

    def tangents(self) -> dict[str, Array]:
        """Of the differentiable outputs along the program's directions, by central differences."""
        along = {name: wide(each) for name, each in self.program.directions.items()}
        ahead, behind = (
            self.outputs({name: size * each for name, each in along.items()})
            for size in (STEP[1], -STEP[1])
        )
        return {name: (ahead[name] - behind[name]) / (2 * STEP[1]) for name in ahead}


def _record(scope: Scope, step: Step) -> _Unperturbed:
    tensors = scope.tensors
    memory = tensors[step.targets[0]].storage if step.targets else None
    old = memory.data.copy() if memory else None
    scope.run(step)
    hidden, change = {}, None
    if step.op == "detach" or (step.no_grad and not step.targets):
        hidden = {name: tensors[name].storage.data.copy() for name in step.targets or step.results}
    if memory and old is not None and old.dtype.kind in "fc" and old.shape == memory.data.shape:
        change = memory.data - old
    sharers = [name for name, tensor in tensors.items() if tensor.storage is memory]
    return _Unperturbed(hidden, change, sharers)


def widened(step: Step) -> Step:
    def widen(argument: Any) -> Any:
        name = argument.name if isinstance(argument, Constant) else ""
        if "complex" in name:
            return Constant("complex128")
        return Constant("float64") if "float" in name else argument

    kwargs = {name: widen(value) for name, value in step.kwargs.items()}
    return replace(step, args=tuple(map(widen, step.args)), kwargs=kwargs)
