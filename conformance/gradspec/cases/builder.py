"""Builds a program step by step against the reference, which knows the shapes and the errors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import refgrad
from refgrad.audit import Audit, auditing
from refgrad.dtypes import Array
from refgrad.errors import rule_of
from refgrad.geometry import positions
from refgrad.tensors import Tensor

from ..eager import Scope
from ..program import Program, Ref, Step, detaching
from .values import uneven


class Inapplicable(Exception):
    """The choices do not fit together, as a transposed vector does not."""


class Refused(Exception):
    """The last step must raise, which ends the program."""

    def __init__(self, rule: str | None) -> None:
        self.rule = rule


def require(fits: object) -> None:
    if not fits:
        raise Inapplicable


class Builder:
    def __init__(self, seed: str) -> None:
        self.seed, self.audit = seed, Audit()
        self.scope = Scope(refgrad)
        self.buffers: dict[str, Array] = {}
        self.inputs: list[str] = []
        self.tracked: list[str] = []
        self.setup: list[Step] = []
        self.body: list[Step] = []
        self.after: list[Step] = []
        self.expand_cotangents = False
        self.takes_second_gradients = True
        # By input: makes a direction one that keeps the input's structure.
        self.projections: dict[str, Callable[[Array], Array]] = {}

    @staticmethod
    def at_start_of(program: Program) -> Builder:
        """A builder with the program's inputs, and none of its other steps."""
        builder = Builder("edited")
        builder.buffers, builder.setup = dict(program.buffers), list(program.setup)
        builder.inputs, builder.tracked = list(program.inputs), list(program.tracked)
        builder.start_over()
        return builder

    def __getitem__(self, name: str) -> Tensor:
        tensor: Tensor = self.scope.tensors[name]
        return tensor

    def input(self, name: str, values: Array, *, tracked: bool, view: Step | None = None) -> Ref:
        """Adds an input: a dense buffer, or the `view` of one, which takes over its name."""
        self.buffers[name] = values
        self.scope.tensors[name] = Tensor.holding(values)
        return self._add_input(name, view, tracked=tracked, detached=bool(view and tracked))

    def aliased_input(self, view: Step, *, tracked: bool) -> Ref:
        """Adds an input that shares the memory of another. Nothing may have been written yet."""
        detached = tracked or view.operands[0] in self.tracked
        return self._add_input(view.results[0], view, tracked=tracked, detached=detached)

    def _add_input(self, name: str, view: Step | None, *, tracked: bool, detached: bool) -> Ref:
        if view:
            self._add(self.setup, view)
        if detached:
            self._add(self.setup, detaching(name))
        if tracked:
            self[name].requires_grad_()
            self.tracked.append(name)
        self.inputs.append(name)
        return Ref(name)

    def start_over(self) -> None:
        """Runs the setup afresh, so that the other steps can follow again."""
        vars(self.audit).update(vars(Audit()))
        self.scope.tensors = {name: Tensor.holding(each) for name, each in self.buffers.items()}
        for step in self.setup:
            self.scope.run(step)
        for name in self.tracked:
            self[name].requires_grad_()

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Takes back all that was added, if it turns out not to fit or to be refused."""
        lists: list[list[Any]] = [self.inputs, self.tracked, self.setup, self.body, self.after]
        lengths, steps = [len(each) for each in lists], len(self.body + self.after)
        buffers, projections = dict(self.buffers), dict(self.projections)
        try:
            yield
        except (Inapplicable, Refused):
            has_run = len(self.body + self.after) > steps or self.audit.is_clouded
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
            self.buffers, self.projections = buffers, projections
            if has_run:
                self.start_over()
                for step in self.body + self.after:
                    self.scope.run(step)
            raise

    def seal(self) -> None:
        self.body = [replace(step, sealed=True) for step in self.body]

    def prepare(self, step: Step) -> None:
        self._add(self.setup, step)

    def do(self, step: Step) -> None:
        self._add(self.body, step)

    def afterwards(self, step: Step) -> None:
        self._add(self.after, step)

    def peek(self, step: Step) -> Any:
        """What a step that writes nothing would give, or `None` if it must raise."""
        try:
            return self.scope.evaluate(replace(step, no_grad=True))
        except Exception as error:
            if rule_of(error) is None:
                raise
            return None

    def _add(self, part: list[Step], step: Step) -> None:
        part.append(step)
        try:
            self.scope.run(step)
        except Exception as error:
            if rule_of(error) is None:
                raise
            raise Refused(rule_of(error)) from error

    def finish(self, outputs: Iterable[str]) -> Program:
        outputs = tuple(outputs)
        differentiable = [name for name in outputs if self[name].gradient_edge()]
        return Program(
            buffers=self.buffers,
            setup=tuple(self.setup),
            inputs=tuple(self.inputs),
            tracked=tuple(self.tracked),
            body=tuple(self.body),
            outputs=outputs,
            after=tuple(self.after),
            cotangents={name: self._cotangent(name) for name in differentiable},
            directions={
                name: self._direction(name)
                for name in (self.tracked if differentiable and self.takes_second_gradients else [])
            },
            symmetric=tuple(name for name, each in self.projections.items() if each is symmetrised),
        )

    def _direction(self, name: str) -> Array:
        direction = direction_for(self[name], f"{self.seed}/direction/{name}")
        project = self.projections.get(name, np.asarray)
        return np.asarray(project(direction), self[name].dtype.numpy)

    def _cotangent(self, name: str) -> Array:
        output = self[name]
        shape = () if self.expand_cotangents else output.shape
        return uneven(f"{self.seed}/cotangent/{name}", shape).astype(output.dtype.numpy)


def direction_for(tensor: Tensor, seed: str) -> Array:
    """A direction in which the tensor can move: elements that share memory move together."""
    per_place = uneven(seed, (tensor.geometry.extent,))
    return np.asarray(per_place[positions(tensor.geometry)])


def symmetrised(matrices: Array) -> Array:
    return np.asarray(np.tril(matrices) + np.tril(matrices, -1).swapaxes(-1, -2))


def build(seed: str, write: Callable[[Builder], Sequence[str]]) -> Program | None:
    """The program that `write` builds and names the outputs of, if it exists and is defined."""
    builder = Builder(seed)
    outputs: Sequence[str] = ()
    with auditing(builder.audit) as audit:
        try:
            with contextlib.suppress(Refused):
                outputs = write(builder)
        except Inapplicable:
            return None
        program = builder.finish(outputs)
    return None if audit.undefined else program
