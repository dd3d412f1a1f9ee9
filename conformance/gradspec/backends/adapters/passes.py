"""Spells a program's derivatives with a framework's own `vjp`, `jvp`, `vmap` and the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Framework
from gradspec.backends.adapters.sources import NoEquivalent, source, tensor_of, tracking
from gradspec.model.arrays import Array, is_complex, is_floating
from gradspec.model.dataflow import written
from gradspec.model.derivatives import tuple_of
from gradspec.model.facts import Aspect, Fact, Phase
from gradspec.model.modes import Mode
from gradspec.model.observation import Pass
from gradspec.model.parts import Parts
from gradspec.model.passes import facts_of
from gradspec.model.program import Program, indented
from gradspec.model.vectors import Batch, cotangent_moves, others


def require_mode(program: Program, order: int, once_differentiable: Collection[str]) -> None:
    if program.way.mode is Mode.VJP:
        return
    if not program.cotangents:
        raise NoEquivalent("an adapter has only the gradients of a second call")
    is_twice_differentiable = order > 1 and set(once_differentiable).isdisjoint(program.ops)
    if program.way.mode.order > 1 and not is_twice_differentiable:
        raise NoEquivalent("there are no second derivatives")
    if written(program).intersection(program.inputs):
        raise NoEquivalent("the program writes to its inputs")


def phases_asked(program: Program) -> list[Phase]:
    """A pass with a graph is the inner function of the one that differentiates it."""
    phases = [each.phase for each in program.derivatives if not each.create_graph]
    return [each for each in phases if each is not Phase.ACCUMULATION]


def facts_asked(program: Program, phase: Phase) -> list[Fact]:
    facts = facts_of(program, phase)
    if phase is Phase.PARTIAL_BACKWARD:
        return [each for each in facts if each.subject in program.tracked]
    left_out = (Aspect.PRIMAL, *[Aspect.TANGENT] * (phase is Phase.FORWARD_OVER_FORWARD))
    return [each for each in facts if each.aspect not in left_out]


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _function(name: str, parameters: Iterable[str], body: Sequence[str]) -> list[str]:
    return ["", f"def {name}({', '.join(parameters)}):", *indented(body), ""]


class Passes:
    """`steps` has the code of each step. The cotangents have the shapes of the results."""

    def __init__(self, framework: Framework, program: Program, steps: list[str]) -> None:
        self.framework, self.program, self.tracked = framework, program, program.tracked
        self.setup, self.body = steps[: len(program.setup)], steps[len(program.setup) :]
        self.weights = tuple(f"{name}_cotangent" for name in program.cotangents)
        # Between real inputs and real results, the two conventions agree.
        ends = (*program.buffers.values(), *program.cotangents.values())
        self.conjugates = framework.complex_gradients == "conjugate" and any(map(is_complex, ends))
        if framework.jit and any(step.targets for step in program.steps):
            raise NoEquivalent("a compiled function cannot write in place")
        require_mode(program, framework.order, framework.once_differentiable.split())

    def all(self) -> list[Pass]:
        return [self._pass(each) for each in phases_asked(self.program)]

    def compiled_forward(self) -> list[str]:
        """Follows the steps, and puts the results of the compiled function in place of theirs."""
        program = self.program
        if not (self.framework.jit and program.outputs):
            return []
        given = [e for e in program.inputs if is_floating(program.buffers.get(e, np.zeros(())))]
        function = _function("compiled", given, [*self.body, f"return {_list(program.outputs)}"])
        call = f"{self._spelt('jit', function='compiled')}({', '.join(given)})"
        return [*function, f"{tuple_of(program.outputs)} = {call}"]

    def _spelt(self, field: str, **arguments: Any) -> str:
        if (spelling := getattr(self.framework, field)) is None:
            raise NoEquivalent(f"there is no {field}")
        return source(field, spelling, **arguments)

    def _vjp(self, function: str, by: Sequence[str], weights: str, graph: bool = False) -> str:
        is_outer = function in ("gradients", "second") and self.framework.second_vjp
        converted = "conjugates({})" if self.conjugates else "{}"
        grads = self._spelt(
            "second_vjp" if is_outer else "vjp",
            function=function,
            inputs=", ".join(by),
            cotangents=converted.format(weights),
            create_graph=graph,
        )
        return converted.format(grads)

    def _conjugating(self) -> list[str]:
        """In the framework's own `conj`, so that any transform or higher order goes through it."""
        each = Operand("each", np.zeros((), complex), is_contiguous=True)
        conjugate = source("conj", self.framework.table["conj"], op="conj", input=each)
        body = [
            "# Complex gradients and cotangents here are the conjugates of PyTorch's.",
            f"return [None if each is None else {conjugate} for each in tensors]",
        ]
        return _function("conjugates", ["tensors"], body)[:-1]

    def _jvp(self, function: str, by: Sequence[str], tangents: str) -> str:
        return self._spelt("jvp", function=function, inputs=", ".join(by), tangents=tangents)

    def _tensors(self, *arrays: Iterable[Array]) -> str:
        return _list(tensor_of(self.framework, each) for some in arrays for each in some)

    def _program(self) -> list[str]:
        returned = f"return {_list(self.program.cotangents)}"
        return _function("program", self.tracked, [*self.body, returned])

    def _pass(self, phase: Phase) -> Pass:
        lines, given, result = self._parts(phase)
        lines = [*self._program(), *lines, *(f"{name} = {each}" for name, each in given.items())]
        if self.conjugates and phase not in (Phase.TANGENTS, Phase.FORWARD_OVER_FORWARD):
            lines[:0] = self._conjugating()
        lines += tracking(self.framework, [each for each in self.weights if each in given])
        is_called_twice = self.program.way.mode is Mode.SECOND_CALL
        if self.framework.jit or is_called_twice:
            lines += _function("derivative", [*self.tracked, *given], [f"return {result}"])
            if self.framework.jit:
                lines.append(f"derivative = {self._spelt('jit', function='derivative')}")
            earlier = [f"{name} * 0.75" for name in self.tracked]
            lines += [f"derivative({', '.join([*earlier, *given])})"] * is_called_twice
            result = f"derivative({', '.join([*self.tracked, *given])})"
        return Pass(phase, [*lines, f"grads = {result}"], facts_asked(self.program, phase))

    def _parts(self, phase: Phase) -> tuple[list[str], dict[str, str], str]:
        """The functions that it defines, the vectors by their variables, and what gives `grads`."""
        program, tracked = self.program, self.tracked
        v, d = program.cotangents, program.directions
        if phase is Phase.BACKWARD:
            is_checkpointed = program.way.mode is Mode.CHECKPOINT
            function = (
                self._spelt("checkpoint", function="program") if is_checkpointed else "program"
            )
            given = {"cotangents": self._tensors(v.values())}
            return [], given, self._vjp(function, tracked, "cotangents")
        if phase is Phase.PARTIAL_BACKWARD:
            return self._partial()
        if phase in (Phase.BATCHED_BACKWARD, Phase.PER_SAMPLE):
            return self._batched(has_samples=phase is Phase.PER_SAMPLE)
        given = {"directions": self._tensors(d.values())}
        if phase is Phase.TANGENTS:
            return [], given, self._jvp("program", tracked, "directions")
        if phase is Phase.FORWARD_OVER_FORWARD:
            inner = [f"return list({self._jvp('program', tracked, 'directions')})"]
            given["other_directions"] = self._tensors(others(d).values())
            outer = self._jvp("tangents", tracked, "other_directions")
            return _function("tangents", tracked, inner), given, outer
        return self._of_gradients(phase, given)

    def _of_gradients(
        self, phase: Phase, given: dict[str, str]
    ) -> tuple[list[str], dict[str, str], str]:
        v, d, both = self.program.cotangents, self.program.directions, self.tracked + self.weights
        inner = self._vjp("program", self.tracked, _list(self.weights), graph=True)
        lines = _function("gradients", both, [f"return list({inner})"])[1:]
        tensors = (tensor_of(self.framework, each) for each in v.values())
        given = dict(zip(self.weights, tensors, strict=True)) | given
        if phase is Phase.SECOND_BACKWARD:
            return lines, given, self._vjp("gradients", both, "directions")
        if phase is Phase.FORWARD_OVER_REVERSE:
            given["directions"] = self._tensors(d.values(), cotangent_moves(self.program).values())
            return lines, given, self._jvp("gradients", both, "directions")
        second = self._vjp("gradients", both, "directions", graph=True)
        lines += _function("second", both, [f"return list({second})"])[1:]
        given["other_directions"] = self._tensors(
            others(d).values(), cotangent_moves(self.program).values()
        )
        third = self._vjp("second", both, "other_directions")
        return lines, given, f"{third}[:{len(self.tracked)}]"

    def _partial(self) -> tuple[list[str], dict[str, str], str]:
        parts, cotangents = Parts(self.program), self.program.cotangents
        by = [each for each in parts.by if each in self.tracked]
        kept = _list(f"outputs[{list(cotangents).index(name)}]" for name in parts.outputs)
        body = [f"outputs = program({', '.join(self.tracked)})", f"return {kept}"]
        given = {"cotangents": self._tensors(cotangents[name] for name in parts.outputs)}
        return _function("function", by, body)[1:], given, self._vjp("function", by, "cotangents")

    def _batched(self, *, has_samples: bool) -> tuple[list[str], dict[str, str], str]:
        batch, buffers = Batch(self.program), self.program.buffers
        # An index or a mask that varies can change a shape.
        varied = [name for name in buffers if has_samples and is_floating(buffers[name])]
        body = [f"return list({self._vjp('program', self.tracked, _list(self.weights))})"]
        if has_samples:
            body[:0] = [*self.setup, *self._program()[1:-1]]
        kept = [name for name in buffers if has_samples and name not in varied]
        made = [f"{name} = {tensor_of(self.framework, buffers[name])}" for name in kept]
        dims = [*(batch.dims[name] for name in varied), *batch.cotangent_dims.values()]
        samples = batch.samples()
        given = self._tensors((samples[name] for name in varied), batch.cotangents().values())
        mapped = self._spelt("vmap", function="function", dims=dims)
        return (
            _function("function", [*varied, *self.weights], [*made, *body])[1:],
            {"samples": given},
            f"[each[{batch.position}] for each in {mapped}(*samples)]",
        )
