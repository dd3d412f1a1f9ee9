"""Runs a program in a scope, and notes its facts."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gradspec.eager.raising import Classifier, describe
from gradspec.eager.scope import Scope, compiled
from gradspec.eager.storage import Footprint
from gradspec.model.calls import function_of
from gradspec.model.derivatives import Derivative
from gradspec.model.facts import SHOWN_BY, Aspect, Fact, Phase, Stage
from gradspec.model.functional import WRITERS
from gradspec.model.observation import Observation
from gradspec.model.parts import Parts
from gradspec.model.passes import facts_of, lines_of
from gradspec.model.program import Program, Step, leaves_of
from gradspec.model.vectors import Role, Vectors, vectors_for

_OF_DERIVATIVES = {aspect for aspects in SHOWN_BY.values() for aspect in aspects}
_OF_COTANGENTS = (Aspect.COTANGENT_KEPT, Aspect.COTANGENT_GRADIENT)


class Observer:
    def __init__(self, scope: Scope, classify: Classifier | None = None) -> None:
        self.scope, self.classify = scope, classify
        self.observation = Observation(is_pytorch=scope.torch is sys.modules.get("torch"))
        self.stage = Stage(Phase.SETUP)
        # The fact that is being read. An error then is not that of the last step.
        self._reading: Fact | None = None
        # The vectors that the passes so far were given, by their variables.
        self._given: dict[str, tuple[Any, ...]] = {}

    def observe(self, program: Program) -> Observation:
        self.forward(program)
        self.backward(program)
        return self.observation

    def forward(self, program: Program) -> None:
        self._attempt(self._forward, program)
        if self.observation.raised and self.stage.phase is not Phase.SETUP:
            try:
                self.note_values(Aspect.UNTOUCHED, program.inputs)
            except (
                AssertionError
            ):  # A subclass that the refused write has left at odds with itself.
                pass
            except Exception:  # A GPU refuses by an assertion, after which nothing can be read.
                self.observation.omitted.add(Aspect.UNTOUCHED)

    def backward(self, program: Program) -> None:
        asked = {aspect for each in program.derivatives for aspect in SHOWN_BY[each.phase]}
        self.observation.omitted |= _OF_DERIVATIVES - asked
        if program.derivatives and not self.observation.raised:
            self._attempt(self._differentiate, program)

    def _attempt(self, half: Callable[[Program], None], program: Program) -> None:
        self._reading = None
        try:
            half(program)
        except Exception as error:
            stage = self.stage._replace(read=self._reading)
            self.observation.raised = describe(error, stage, self.classify)

    def make_inputs(self, program: Program) -> None:
        scope, tensors = self.scope, self.scope.tensors
        tensors.update({name: scope.buffer(name, each) for name, each in program.buffers.items()})
        self._run_all(program, Phase.SETUP)
        for name in program.tracked:
            tensors[name].requires_grad_()

    def define_functions(self, program: Program, names: dict[str, Any]) -> None:
        """`program`, `inputs` and `device`, as a reproduction has them."""

        def inputs(device: str) -> tuple[Any, ...]:
            other = Observer(self.scope.emptied())
            other.make_inputs(program)
            return tuple(other.scope.tensors[name] for name in program.inputs)

        names |= {"inputs": inputs, "device": self.scope.device}
        exec(compile("\n".join(function_of(program)), "<program>", "exec"), names)

    def run_body(self, program: Program) -> None:
        self._run_all(program, Phase.BODY)

    def _forward(self, program: Program) -> None:
        self.make_inputs(program)
        self.run_body(program)
        tensors = self.scope.tensors
        if not program.outputs:  # The last step must raise, which a device may do late.
            for unread in leaves_of(map(tensors.get, program.returned + program.inputs)):
                self.scope.force(unread)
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
        shown = {name: self._version(name, each, position) for name, each in before.items()}
        versions = {name: each for name, each in shown.items() if each is not None}
        if len(versions) < len(before):
            self.observation.omitted.add(Aspect.VERSION_ROSE)
        returned = self.scope.run(step)
        parts = returned if isinstance(returned, tuple) else (returned,)
        for at, name in enumerate(step.targets):
            is_returned = len(parts) == len(step.targets) and parts[at] is before[name]
            facts[Fact(Aspect.RETURNS_TARGET, name, position)] = is_returned
        for name, version in versions.items():
            has_risen = self._version(name, before[name], position) > version
            facts[Fact(Aspect.VERSION_ROSE, name, position)] = has_risen

    def _version(self, name: str, tensor: Any, position: int | None) -> Any:
        self._reading = Fact(Aspect.VERSION_ROSE, name, position)
        version = getattr(tensor, "_version", None)
        self._reading = None
        return version

    def note_values(self, aspect: Aspect, names: Iterable[str]) -> None:
        for name in names:
            self._note_tensor(Fact(aspect, name), self.scope.tensors[name])

    def _note_tensor(self, fact: Fact, tensor: Any) -> None:
        self._reading, facts = fact, self.observation.facts
        facts[fact], *others = copies = self.scope.read_copies(tensor)
        for number, each in enumerate(others, 2):
            if each.tobytes() != copies[0].tobytes():
                facts[fact.of_copy(number)] = each
        self._reading = None

    def note_results(self, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        """Among them, whether each shares memory with each input and each earlier result."""
        tensors, facts = self.scope.tensors, self.observation.facts
        self.note_values(Aspect.VALUE, outputs + inputs)
        for name in outputs + inputs:
            self._reading = fact = Fact(Aspect.REQUIRES_GRAD, name)
            facts[fact] = tensors[name].requires_grad
        names, footprints = list(dict.fromkeys(inputs + outputs)), []
        for name in names:
            self._reading = Fact(Aspect.SHARES_MEMORY, name, None, name)
            footprints.append(self.scope.footprints(tensors[name]))
        for position in range(len(inputs), len(names)):
            own = footprints[position]
            for name, other in zip(names[:position], footprints, strict=False):
                if own and other:
                    self._reading = fact = Fact(Aspect.SHARES_MEMORY, names[position], None, name)
                    facts[fact] = _overlap(own, other)
                else:
                    self.observation.omitted.add(Aspect.SHARES_MEMORY)
        self._reading = None

    def tensors_for(self, vectors: Vectors) -> tuple[Any, ...]:
        scope, (arrays, role) = self.scope, vectors
        if role is Role.BUFFER:
            return tuple(scope.buffer(name, values) for name, values in arrays.items())
        return tuple(
            scope.vector(name, values).expand(scope.tensors[name].shape)
            if role is Role.COTANGENT and not values.ndim
            else scope.vector(name, values)
            for name, values in arrays.items()
        )

    def names_for_passes(self, program: Program) -> dict[str, Any]:
        names = self.scope.globals | self.scope.tensors
        if program.derivatives[-1].phase in WRITERS:
            self.define_functions(program, names)
        return names

    def take(self, program: Program, derivative: Derivative, names: dict[str, Any]) -> None:
        for variable, vectors in vectors_for(program, derivative.phase).items():
            if variable not in self._given:
                names[variable] = self._given[variable] = self.tensors_for(vectors)
        exec(compiled("\n".join(lines_of(program, derivative))), names)

    def _differentiate(self, program: Program) -> None:
        names, self._given = self.names_for_passes(program), {}
        for each in program.derivatives:
            self.stage = Stage(each.phase)
            self.take(program, each, names)
            cotangents = dict(
                zip(program.cotangents, self._given.get("cotangents", ()), strict=False)
            )
            grads = dict(zip(facts_of(program, each.phase), names["grads"], strict=True))
            for fact, grad in grads.items():
                self._note_gradient(fact, grad, cotangents)
            if each.phase is Phase.PARTIAL_BACKWARD:
                for name in Parts(program).unreached:
                    is_none = grads[Fact(Aspect.PARTIAL_GRADIENT, name)] is None
                    self.observation.facts[Fact(Aspect.UNREACHED, name)] = is_none
            if each is program.derivatives[0] and each.phase not in WRITERS:
                self.note_values(Aspect.KEPT, program.outputs + program.inputs)
                for name, cotangent in cotangents.items():
                    self._note_gradient(Fact(Aspect.COTANGENT_KEPT, name), cotangent, cotangents)

    def _note_gradient(self, fact: Fact, grad: Any, cotangents: dict[str, Any]) -> None:
        """An unreached input counts as having a gradient of zero."""
        if grad is not None:
            self._note_tensor(fact, grad)
            return
        self._reading, by = (
            fact,
            cotangents if fact.aspect in _OF_COTANGENTS else self.scope.tensors,
        )
        self.observation.facts[fact] = np.zeros_like(self.scope.read(by[fact.subject]))
        self._reading = None


def _overlap(own: list[Footprint], other: list[Footprint]) -> bool:
    if len(own) == len(other) == 1:
        return own[0].overlaps(other[0])
    answers = {any(map(each.overlaps, other)) for each in own}
    if len(answers) > 1 and len(own) == len(other):
        raise AssertionError("only some copies of the tensor share memory with the other's")
    return any(answers)
