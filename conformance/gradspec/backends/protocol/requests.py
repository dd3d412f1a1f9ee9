"""Turns a program into a request, for a backend that has declared what it needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from gradspec.backends.adapters.arguments import named, parameters_of
from gradspec.backends.adapters.following import Follower
from gradspec.backends.adapters.passes import facts_asked, phases_asked, require_mode
from gradspec.backends.adapters.sources import NoEquivalent
from gradspec.backends.protocol import messages
from gradspec.backends.protocol.encoding import argument, encoded
from gradspec.backends.protocol.messages import Declaration, Request, Transform
from gradspec.cases.catalogue import need_of
from gradspec.model.arrays import Array, name_of
from gradspec.model.facts import Phase
from gradspec.model.observation import Exchange, Pass
from gradspec.model.parts import Parts
from gradspec.model.program import COMPLEX_DTYPES, Program, Step
from gradspec.model.vectors import Batch, cotangent_moves, others
from gradspec.oracle.audit import Audit, auditing

SEED, NO_GRAD = "manual_seed", "no_grad"


class Asking:
    """Raises `NoEquivalent` if the program needs what the backend has not declared."""

    def __init__(self, program: Program, declared: Declaration) -> None:
        self.program, self.declared = program, declared
        if lacked := program.dtypes.difference(declared.dtypes):
            raise NoEquivalent(f"there is no {min(lacked)}")
        if (mode := program.way.mode.value) not in declared.modes:
            raise NoEquivalent(f"there is no mode {mode}")
        require_mode(program, declared.order, declared.once_differentiable)
        # For each operator, those that a call sets to another value than the default.
        self.parameters: dict[str, set[str]] = {need_of(each): set() for each in program.steps}
        self.steps = [self._step(*each) for each in enumerate(program.steps)]
        # Most programs can be asked without a run of the reference.
        may_lack = not set(COMPLEX_DTYPES.values()).issubset(declared.dtypes)
        if any(
            each.targets or "as_strided" in each.op or (may_lack and each.makes_complex)
            for each in program.steps
        ):
            self.followed.require_complex(program.cotangents)
        self.phases = [each for each in phases_asked(program) if each is not Phase.PER_SAMPLE]

    @cached_property
    def followed(self) -> Follower:
        follower = Follower(self.program, self.declared.dtypes, self.declared.mutable_views)
        with auditing(Audit(seeks_kinks=False)):
            for position, step in enumerate(self.program.steps):
                follower.follow(position, step)
        return follower

    def _step(self, position: int, step: Step) -> messages.Step:
        op, operators = need_of(step), self.declared.operators
        if "out" in step.kwargs or op not in operators:
            raise NoEquivalent(f"there is no equivalent of {'out=' if op in operators else op}")
        if step.no_grad and NO_GRAD not in operators:
            raise NoEquivalent(f"there is no equivalent of {NO_GRAD}")
        arguments = {"seed": step.args[0]} if op == SEED else self._arguments(step)
        item = step.item or 0
        item += self.followed.counts.get(position, 0) if item < 0 else 0
        results = [*[None] * item, *step.results]
        sent = {name: argument(each) for name, each in arguments.items()}
        return messages.Step(op, sent, results, step.no_grad)

    def _arguments(self, step: Step) -> dict[str, Any]:
        arguments = named(step, lambda name: self.followed.tensors[name].dtype.name)
        defaults, op = parameters_of(step.op), need_of(step)
        for name, given in arguments.items():
            if name not in defaults or given != defaults[name]:
                self.parameters[op].add(name)
                if name not in self.declared.operators[op]:
                    raise NoEquivalent(f"the equivalent of {op} has no {name}")
            if type(given) is complex and not any("complex" in e for e in self.declared.dtypes):
                raise NoEquivalent("there are no complex numbers")
        return arguments

    @cached_property
    def read(self) -> list[str]:
        program = self.program
        return list(dict.fromkeys([*(program.outputs or program.returned), *program.inputs]))

    def _expanded_cotangents(self) -> dict[str, Array]:
        return {
            name: each if each.ndim else np.full(self.followed.tensors[name].shape, each)
            for name, each in self.program.cotangents.items()
        }

    def exchange(self, number: int) -> Exchange:
        """With the request as one line."""
        program = self.program
        if not all(each.ndim for each in program.cotangents.values()):
            program = replace(program, cotangents=self._expanded_cotangents())
        body, after = len(program.setup), len(program.setup) + len(program.body)
        request = Request(
            id=number,
            buffers={name: encoded(each) for name, each in program.buffers.items()},
            setup=self.steps[:body],
            tracked=list(program.tracked),
            body=self.steps[body:after],
            after=self.steps[after:],
            read=self.read,
            passes=[_pass(program, phase) for phase in self.phases],
        )
        return Exchange(
            passes=[Pass(phase, [], facts_asked(program, phase)) for phase in self.phases],
            results={name: (e.shape, name_of(e.dtype)) for name, e in program.cotangents.items()},
            request=msgspec.json.encode(request),
            read=self.read,
        )


def _pass(program: Program, phase: Phase) -> messages.Pass:
    inputs, outputs = list(program.tracked), list(program.cotangents)
    if phase is Phase.PARTIAL_BACKWARD:
        parts = Parts(program)
        inputs, outputs = [each for each in parts.by if each in inputs], list(parts.outputs)
    cotangents, directions = [program.cotangents[e] for e in outputs], program.directions.values()
    count, both = len(inputs), len(inputs) + len(outputs)

    def vjp(vectors: Iterable[Array], by: int) -> Transform:
        return Transform("vjp", list(map(encoded, vectors)), by)

    def jvp(vectors: Iterable[Array]) -> Transform:
        tangents = list(map(encoded, vectors))
        return Transform("jvp", tangents, len(tangents))

    match phase:
        case Phase.TANGENTS:
            transforms = [jvp(directions)]
        case Phase.FORWARD_OVER_FORWARD:
            transforms = [jvp(directions), jvp(others(program.directions).values())]
        case Phase.FORWARD_OVER_REVERSE:
            moves = [*directions, *cotangent_moves(program).values()]
            transforms = [vjp(cotangents, count), jvp(moves)]
        case Phase.SECOND_BACKWARD:
            transforms = [vjp(cotangents, count), vjp(directions, both)]
        case Phase.THIRD_BACKWARD:
            last = [*others(program.directions).values(), *cotangent_moves(program).values()]
            transforms = [vjp(cotangents, count), vjp(directions, both), vjp(last, count)]
        case Phase.BATCHED_BACKWARD:
            batch = Batch(program)
            stacks, dims = batch.cotangents().values(), list(batch.cotangent_dims.values())
            mapped = Transform("vmap", list(map(encoded, stacks)), None, dims, batch.position)
            transforms = [vjp(cotangents, count), mapped]
        case _:
            transforms = [vjp(cotangents, count)]
    return messages.Pass(inputs, outputs, transforms)
