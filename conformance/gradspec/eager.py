"""Runs programs on anything with PyTorch's API, by executing the very code that they print as."""

from __future__ import annotations

import contextlib
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

import refgrad
from refgrad.dtypes import Array
from refgrad.errors import rule_of
from refgrad.geometry import Geometry, Shape
from refgrad.tensors import Tensor

from .memory import footprint
from .observation import SECOND_ORDER, Aspect, Fact, Nature, Observation, Raised
from .program import Program, Step, leaves_of

Classifier = Callable[[BaseException], Nature]
# What TorchScript and Dynamo say before any error's own words, by which failures are grouped.
_PREFACE = re.compile(
    r"\AThe following operation failed in the TorchScript interpreter.*\nRuntimeError: "
    r"|\A.*?Dynamo failed to run FX node with fake tensors: .*?\): got ",
    re.DOTALL,
)


def describe(error: BaseException, stage: int, classify: Classifier | None) -> Raised:
    nature = classify(error) if classify else Nature.ORDINARY
    inner = getattr(error, "inner_exception", error)  # Dynamo wraps what a compiler raises.
    types = tuple(each.__name__ for each in type(inner).__mro__)
    message = _PREFACE.sub("", str(inner)).strip()
    return Raised(stage, types, message, nature, rule_of(inner), is_in_compiler=inner is not error)


@lru_cache(maxsize=4096)
def _compiled(code: str, mode: str) -> CodeType:
    compiled: CodeType = compile(code, "<step>", mode)
    return compiled


class Scope:
    """The tensors of a running program, by name."""

    def __init__(self, torch: Any, device: str = "cpu") -> None:
        self.torch, self.device = torch, device
        self.tensors: dict[str, Any] = {}
        self._globals = {"torch": torch, "inf": math.inf, "nan": math.nan}

    def tensor(self, values: Array) -> Any:
        options = {"dtype": getattr(self.torch, values.dtype.name), "device": self.device}
        if self.torch is refgrad:  # It needs no detour through lists.
            return refgrad.tensor(values, **options)
        if values.size == 0:
            return self.torch.zeros(values.shape, **options)
        return self.torch.tensor(values.tolist(), **options)

    def evaluate(self, step: Step) -> Any:
        """What the step's call gives. A statement gives whatever its target then names."""
        with self.torch.no_grad() if step.no_grad else contextlib.nullcontext():
            if not step.is_statement:
                return eval(_compiled(step.code, "eval"), self._globals, self.tensors)
            exec(_compiled(step.code, "exec"), self._globals, self.tensors)
            return self.tensors[step.args[0].name]

    def run(self, step: Step) -> Any:
        value = self.evaluate(step)
        if isinstance(step.result, str):
            self.tensors[step.result] = value
        elif step.result is not None:
            self.tensors.update(zip(step.result, value, strict=True))
        if step.strides and self.torch is refgrad:
            for name, strides in zip(step.results, step.strides, strict=True):
                _lay_out(self.tensors[name], strides)
        return value


def _lay_out(fresh: Tensor, strides: Shape) -> None:
    layout = Geometry(fresh.geometry.shape, strides)
    if len(strides) == fresh.ndim and layout.is_dense and not fresh.origin:
        fresh.memory.cells = Tensor.holding(fresh.array, layout).memory.cells
        fresh.geometry = layout


def read(tensor: Any) -> Array:
    if isinstance(tensor, Tensor):
        return tensor.array.copy()
    dtype = str(tensor.dtype).rpartition(".")[2]
    if getattr(tensor, "_is_zerotensor", bool)():  # PyTorch's zeros that have no memory to read.
        return np.zeros(tensor.shape, dtype)
    return np.array(tensor.tolist(), dtype).reshape(tensor.shape)


class Observer:
    """Runs one program, in two halves, and notes its facts."""

    def __init__(
        self, program: Program, scope: Scope, classify: Classifier | None = None, order: int = 2
    ) -> None:
        self.program, self.scope, self.classify, self.order = program, scope, classify, order
        self.observation = Observation(is_pytorch=scope.torch is sys.modules.get("torch"))
        if order == 1:
            self.observation.omitted |= {Aspect.RECORDED_GRADIENT, *SECOND_ORDER}
        self.stage = 0

    def observe(self) -> Observation:
        self.forward()
        self.backward()
        return self.observation

    def forward(self) -> None:
        self._attempt(self._forward)
        if self.observation.raised and self.stage >= len(self.program.setup):
            try:
                self._read(Aspect.UNTOUCHED, self.program.inputs)
            except Exception:  # A GPU refuses by an assertion, after which nothing can be read.
                self.observation.omitted.add(Aspect.UNTOUCHED)

    def backward(self) -> None:
        if self.program.cotangents and not self.observation.raised:
            self._attempt(self.differentiate)

    def _attempt(self, half: Callable[[], None]) -> None:
        try:
            half()
        except Exception as error:
            self.observation.raised = describe(error, self.stage, self.classify)

    def make_inputs(self) -> None:
        program, tensors = self.program, self.scope.tensors
        tensors.update({name: self.scope.tensor(each) for name, each in program.buffers.items()})
        self._run(program.setup, 0)
        for name in program.tracked:
            tensors[name].requires_grad_()

    def run_body(self) -> None:
        self._run(self.program.body, len(self.program.setup))

    def _forward(self) -> None:
        self.make_inputs()
        self.run_body()
        program, tensors = self.program, self.scope.tensors
        for unread in () if program.outputs else leaves_of(map(tensors.get, program.returned)):
            unread.tolist()  # A lazy device raises only now.
        self._read(Aspect.VALUE, program.outputs + program.inputs)
        for name in program.outputs + program.inputs:
            self.observation.facts[Fact(Aspect.REQUIRES_GRAD, name)] = tensors[name].requires_grad
        self._note_shared_memory()
        if program.after:
            self._run(program.after, len(program.setup) + len(program.body))
            self._read(Aspect.READBACK, program.outputs + program.inputs)

    def _note_shared_memory(self) -> None:
        """Of each result, with each input and each earlier result."""
        inputs = self.program.inputs
        names = list(dict.fromkeys(inputs + self.program.outputs))
        footprints = [footprint(self.scope.tensors[name]) for name in names]
        for position in range(len(inputs), len(names)):
            own = footprints[position]
            for name, other in zip(names[:position], footprints, strict=False):
                if own and other:
                    fact = Fact(Aspect.SHARES_MEMORY, names[position], other=name)
                    self.observation.facts[fact] = own.overlaps(other)
                else:
                    self.observation.omitted.add(Aspect.SHARES_MEMORY)

    def _run(self, steps: Sequence[Step], first_stage: int) -> None:
        for stage, step in enumerate(steps, first_stage):
            self.stage = stage
            if not step.targets:
                self.scope.run(step)
                continue
            before = dict(self.scope.tensors)
            # A library with PyTorch's API need not show its version counters.
            versions = {
                name: each._version for name, each in before.items() if hasattr(each, "_version")
            }
            if len(versions) < len(before):
                self.observation.omitted.add(Aspect.VERSION_ROSE)
            returned = self.scope.run(step)
            facts = self.observation.facts
            parts = returned if isinstance(returned, tuple) else (returned,)
            for name, part in zip(step.targets, parts, strict=True):
                facts[Fact(Aspect.RETURNS_TARGET, name, stage)] = part is before[name]
            for name, version in versions.items():
                facts[Fact(Aspect.VERSION_ROSE, name, stage)] = before[name]._version > version

    def _read(self, aspect: Aspect, names: Iterable[str]) -> None:
        for name in names:
            self.observation.facts[Fact(aspect, name)] = read(self.scope.tensors[name])

    def differentiate(self) -> None:
        program, scope = self.program, self.scope
        self.stage = len(program.steps)
        inputs = {name: scope.tensors[name] for name in program.tracked}
        outputs = [scope.tensors[name] for name in program.cotangents]
        cotangents = {}
        for (name, values), output in zip(program.cotangents.items(), outputs, strict=True):
            cotangent = scope.tensor(values)
            cotangents[name] = cotangent if values.ndim else cotangent.expand(output.shape)

        def grad(of: list[Any], by: Iterable[Any], weights: Iterable[Any], **options: bool) -> Any:
            return scope.torch.autograd.grad(
                of, list(by), list(weights), allow_unused=True, **options
            )

        first = grad(outputs, inputs.values(), cotangents.values(), retain_graph=self.order > 1)
        self.note_gradients(Aspect.GRADIENT, inputs, first)
        self._read(Aspect.KEPT, program.outputs + program.inputs)
        self.note_gradients(Aspect.COTANGENT_KEPT, cotangents, list(cotangents.values()))
        if self.order == 1:
            return

        # Tracked cotangents show whether backward is differentiable even in a linear program.
        self.stage += 1
        for cotangent in cotangents.values():
            cotangent.requires_grad_()
        first = grad(outputs, inputs.values(), cotangents.values(), create_graph=True)
        self.note_gradients(Aspect.RECORDED_GRADIENT, inputs, first)
        if not program.directions:
            return

        self.stage += 1
        recorded = {
            name: each
            for name, each in zip(inputs, first, strict=True)
            if each is not None and each.requires_grad
        }
        by = [*inputs.values(), *cotangents.values()]
        directions = [scope.tensor(program.directions[name]) for name in recorded]
        second = grad(list(recorded.values()), by, directions) if recorded else [None] * len(by)
        self.note_gradients(Aspect.SECOND_GRADIENT, inputs, second[: len(inputs)])
        self.note_gradients(Aspect.COTANGENT_GRADIENT, cotangents, second[len(inputs) :])

    def note_gradients(self, aspect: Aspect, by: Mapping[str, Any], grads: Sequence[Any]) -> None:
        """An unreached input counts as having a gradient of zero."""
        for (name, tensor), grad in zip(by.items(), grads, strict=True):
            values = np.zeros_like(read(tensor)) if grad is None else read(grad)
            self.observation.facts[Fact(aspect, name)] = values
