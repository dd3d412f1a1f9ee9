"""Runs a program in a scope, and notes its facts."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gradspec.eager.raising import Classifier, describe
from gradspec.eager.scope import Scope, compiled
from gradspec.eager.storage import footprint
from gradspec.model.derivatives import Derivative
from gradspec.model.facts import SHOWN_BY, Aspect, Fact, Phase, Stage
from gradspec.model.observation import Observation
from gradspec.model.program import Program, Step, leaves_of

_OF_DERIVATIVES = {aspect for aspects in SHOWN_BY.values() for aspect in aspects}
_OF_COTANGENTS = (Aspect.COTANGENT_KEPT, Aspect.COTANGENT_GRADIENT)


class Observer:
    def __init__(self, scope: Scope, classify: Classifier | None = None) -> None:
        self.scope, self.classify = scope, classify
        self.observation = Observation(is_pytorch=scope.torch is sys.modules.get("torch"))
        self.stage = Stage(Phase.SETUP)

    def observe(self, program: Program) -> Observation:
        self.forward(program)
        self.backward(program)
        return self.observation

    def forward(self, program: Program) -> None:
        self._attempt(self._forward, program)
        if self.observation.raised and self.stage.phase is not Phase.SETUP:
            try:
                self.note_values(Aspect.UNTOUCHED, program.inputs)
            except Exception:  # A GPU refuses by an assertion, after which nothing can be read.
                self.observation.omitted.add(Aspect.UNTOUCHED)

    def backward(self, program: Program) -> None:
        asked = {aspect for each in program.derivatives for aspect in SHOWN_BY[each.phase]}
        asked |= {Aspect.COTANGENT_GRADIENT} if Aspect.TANGENT in asked else set()
        self.observation.omitted |= _OF_DERIVATIVES - asked
        if program.derivatives and not self.observation.raised:
            self._attempt(self._differentiate, program)

    def _attempt(self, half: Callable[[Program], None], program: Program) -> None:
        try:
            half(program)
        except Exception as error:
            self.observation.raised = describe(error, self.stage, self.classify)

    def make_inputs(self, program: Program) -> None:
        scope, tensors = self.scope, self.scope.tensors
        tensors.update({name: scope.tensor(each) for name, each in program.buffers.items()})
        self._run_all(program, Phase.SETUP)
        for name in program.tracked:
            tensors[name].requires_grad_()
        for each in program.derivatives:
            if lines := each.lines_before_forward():
                names = scope.globals | {each.variable: self._vectors(each)}
                exec(compiled("\n".join(lines)), names, tensors)

    def run_body(self, program: Program) -> None:
        self._run_all(program, Phase.BODY)

    def _forward(self, program: Program) -> None:
        self.make_inputs(program)
        self.run_body(program)
        tensors = self.scope.tensors
        for unread in () if program.outputs else leaves_of(map(tensors.get, program.returned)):
            unread.tolist()  # A lazy device raises only now.
        self.note_results(program.inputs, program.outputs)
        if program.after:
            self._run_all(program, Phase.AFTER)
            self.note_values(Aspect.READBACK, program.outputs + program.inputs)

    def _run_all(self, program: Program, phase: Phase) -> None:
        for self.stage, step in program.staged(phase):
            self.run(step, self.stage.step)

    def run(self, step: Step, position: int | None) -> None:
        if not step.targets:
            self.scope.run(step)
            return
        before, facts = dict(self.scope.tensors), self.observation.facts
        # A library with PyTorch's API need not show its version counters.
        versions = {name: t._version for name, t in before.items() if hasattr(t, "_version")}
        if len(versions) < len(before):
            self.observation.omitted.add(Aspect.VERSION_ROSE)
        returned = self.scope.run(step)
        parts = returned if isinstance(returned, tuple) else (returned,)
        for name, part in zip(step.targets, parts, strict=True):
            facts[Fact(Aspect.RETURNS_TARGET, name, position)] = part is before[name]
        for name, version in versions.items():
            facts[Fact(Aspect.VERSION_ROSE, name, position)] = before[name]._version > version

    def note_values(self, aspect: Aspect, names: Iterable[str]) -> None:
        for name in names:
            self.observation.facts[Fact(aspect, name)] = self.scope.read(self.scope.tensors[name])

    def note_results(self, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        """Among them, whether each shares memory with each input and each earlier result."""
        tensors, facts = self.scope.tensors, self.observation.facts
        self.note_values(Aspect.VALUE, outputs + inputs)
        for name in outputs + inputs:
            facts[Fact(Aspect.REQUIRES_GRAD, name)] = tensors[name].requires_grad
        names = list(dict.fromkeys(inputs + outputs))
        footprints = [footprint(tensors[name]) for name in names]
        for position in range(len(inputs), len(names)):
            own = footprints[position]
            for name, other in zip(names[:position], footprints, strict=False):
                if own and other:
                    fact = Fact(Aspect.SHARES_MEMORY, names[position], None, name)
                    facts[fact] = own.overlaps(other)
                else:
                    self.observation.omitted.add(Aspect.SHARES_MEMORY)

    def _vectors(self, derivative: Derivative) -> tuple[Any, ...]:
        tensors, may_expand = self.scope.tensors, derivative.variable == "cotangents"
        return tuple(
            self.scope.tensor(values).expand(tensors[name].shape)
            if may_expand and not values.ndim
            else self.scope.tensor(values)
            for name, values in derivative.vectors.items()
        )

    def _differentiate(self, program: Program) -> None:
        names = self.scope.globals | self.scope.tensors
        for each in program.derivatives:
            self.stage = Stage(each.phase)
            if each.vectors:
                names[each.variable] = self._vectors(each)
            exec(compiled("\n".join(each.lines(program.tracked))), names)
            cotangents = dict(zip(each.outputs, names.get("cotangents", ()), strict=False))
            for fact, grad in zip(each.facts(program.tracked), names["grads"], strict=True):
                self._note_gradient(fact, grad, cotangents)
            if each.vectors and each.variable == "cotangents":
                self.note_values(Aspect.KEPT, program.outputs + program.inputs)
                for name, cotangent in cotangents.items():
                    self._note_gradient(Fact(Aspect.COTANGENT_KEPT, name), cotangent, cotangents)

    def _note_gradient(self, fact: Fact, grad: Any, cotangents: dict[str, Any]) -> None:
        """An unreached input counts as having a gradient of zero."""
        read, by = (
            self.scope.read,
            cotangents if fact.aspect in _OF_COTANGENTS else self.scope.tensors,
        )
        values = np.zeros_like(read(by[fact.subject])) if grad is None else read(grad)
        self.observation.facts[fact] = values
