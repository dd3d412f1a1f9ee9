"""Builds a program step by step against the reference, which knows the shapes and the errors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradspec.cases.case import Built
from gradspec.cases.values import large
from gradspec.cases.values.domains import REAL
from gradspec.model.answer import Answer
from gradspec.model.arrays import Array
from gradspec.model.extensions import HOOK
from gradspec.model.facts import Aspect, Fact
from gradspec.model.generator import FEWEST_ELEMENTS
from gradspec.model.hashing import WEIGHTS, draw, weights
from gradspec.model.program import Program, Ref, Step, detaching
from gradspec.oracle.answers import ReferenceFailed, answer_for, answer_from, differentiate
from gradspec.oracle.audit import Audit, auditing
from gradspec.oracle.derived import Deriver
from gradspec.oracle.directions import direction_for, symmetrised
from gradspec.oracle.scope import ReferenceScope
from refgrad.errors import rule_of
from refgrad.tensors import Tensor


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
        self.scope = ReferenceScope()
        # It notes the facts as the steps are added, so that the answer needs no second run.
        self._observer, self._has_every_fact = Deriver(self.scope), True
        self._has_noted_results = False
        self._outputs: tuple[str, ...] = ()
        self.buffers: dict[str, Array] = {}
        self.inputs: list[str] = []
        self.tracked: list[str] = []
        self.setup: list[Step] = []
        self.body: list[Step] = []
        self.after: list[Step] = []
        self.expand_cotangents = False
        self.takes_second_gradients = True
        self.is_large = self.has_wide_steps = False
        # For results near the end of the range. A smaller one could hide that a slope overflows.
        self.has_cotangents_above_one = False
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
        self.scope.tensors[name] = self.scope.tensor(values)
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
        self._has_every_fact = False
        vars(self.audit).update(vars(Audit()))
        self.scope.tensors = {name: self.scope.tensor(each) for name, each in self.buffers.items()}
        for step in self.setup:
            self.scope.run(step)
        for name in self.tracked:
            self[name].requires_grad_()

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Takes back all that was added, if it turns out not to fit or to be refused."""
        self._has_every_fact = False
        lists: list[list[Any]] = [self.inputs, self.tracked, self.setup, self.body, self.after]
        lengths, steps = [len(each) for each in lists], len(self.body + self.after)
        buffers, projections = dict(self.buffers), dict(self.projections)
        try:
            yield
        except (Inapplicable, Refused):
            has_run = len(self.body + self.after) > steps or self.audit.is_ambiguous
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
            self.buffers, self.projections = buffers, projections
            if has_run:
                self.start_over()
                for step in self.body + self.after:
                    self.scope.run(step)
            raise

    def mark_inseparable(self) -> None:
        self.body = [replace(step, is_inseparable=True) for step in self.body]

    def prepare(self, step: Step) -> None:
        self._add(self.setup, step)

    def do(self, step: Step) -> None:
        self._add(self.body, step)

    def call(self, step: Step) -> tuple[str, ...]:
        """Adds a step that writes nothing. Its results are `result`, or have PyTorch's names."""
        self.body.append(replace(step, result="result"))
        with self._refusals():
            value = self.scope.evaluate(self.body[-1])
        if isinstance(value, tuple):
            self.body[-1] = replace(step, result=names_of(value))
        self.scope.assign(self.body[-1], value)
        return self.body[-1].results

    def note_results(self, outputs: Sequence[str]) -> None:
        """Before the writes that follow the body, which would hide them."""
        self._observer.note_results(tuple(self.inputs), tuple(outputs))
        self._has_noted_results = True

    def afterwards(self, step: Step) -> None:
        self._has_every_fact &= self._has_noted_results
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
        with self._refusals():
            self._observer.run(step, len(self.body) + len(self.after) - 1)

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if rule_of(error) is None:
                raise
            self._has_every_fact = False
            raise Refused(rule_of(error)) from error

    def finish(self, outputs: Iterable[str]) -> Program:
        outputs = self._outputs = tuple(outputs)
        differentiable = [name for name in outputs if self[name].gradient_edge()]
        # Whether a second backward meets a hook again depends on what the operators save.
        is_twice = self.takes_second_gradients and all(each.op != HOOK for each in self.body)
        is_twice = is_twice and bool(differentiable)
        return Program(
            buffers=self.buffers,
            setup=tuple(self.setup),
            inputs=tuple(self.inputs),
            tracked=tuple(self.tracked),
            body=tuple(self.body),
            outputs=outputs,
            after=tuple(self.after),
            symmetric=tuple(name for name, each in self.projections.items() if each is symmetrised),
            is_large=self.is_large,
            has_wide_steps=self.has_wide_steps,
        ).with_vectors(
            {name: self._cotangent(name) for name in differentiable},
            {name: self._direction(name) for name in self.tracked if is_twice},
        )

    def built(self, program: Program) -> Built:
        events = frozenset(self.audit.events) if self._has_every_fact else None
        return Built(program, partial(self.answer, program), self.answer, events)

    def answer(self, program: Program) -> Answer | None:
        """For the finished program, in any mode. The first call goes on from this run."""
        is_mine = program.body == tuple(self.body) and program.outputs == self._outputs
        if not (self._has_every_fact and is_mine):
            return answer_for(program)
        self._has_every_fact = False
        observer, facts = self._observer, self._observer.observation.facts
        # Inputs are added as the steps need them, but the program makes them all at the start.
        writes = {fact: facts.pop(fact) for fact in list(facts) if fact.step is not None}
        for step in {fact.step for fact in writes}:
            for name in (*program.buffers, *program.inputs):
                writes.setdefault(Fact(Aspect.VERSION_ROSE, name, step), False)
        for (aspect, name, step, _), holds in writes.items():
            facts[Fact(aspect, name, len(program.setup) + (step or 0))] = holds
        if program.after:
            observer.note_values(Aspect.READBACK, program.outputs + program.inputs)
        else:
            self.note_results(program.outputs)
        differentiate(program, observer, self.audit)
        with contextlib.suppress(ReferenceFailed):
            return answer_from(program, observer, self.audit)
        return None

    def _direction(self, name: str) -> Array:
        direction = direction_for(self[name], f"{self.seed}/direction/{name}")
        project = self.projections.get(name, np.asarray)
        return np.asarray(project(direction), self[name].dtype.numpy)

    def _cotangent(self, name: str) -> Array:
        output = self[name]
        shape = () if self.expand_cotangents else output.shape
        if self.is_large and output.numel() >= FEWEST_ELEMENTS and not output.is_complex():
            return large.floats(f"{self.seed}/cotangent/{name}", shape, output.dtype.name, REAL)
        candidates = WEIGHTS[np.abs(WEIGHTS) >= 1] if self.has_cotangents_above_one else WEIGHTS
        seed = f"{self.seed}/cotangent/{name}"
        values = (
            weights(seed, shape, is_complex=True)
            if output.is_complex()
            else draw(seed, shape, candidates)
        )
        return np.asarray(values, output.dtype.numpy)


def names_of(results: Sequence[Any]) -> tuple[str, ...]:
    return getattr(results, "_fields", tuple(f"part{nr}" for nr in range(len(results))))


def build(seed: str, write: Callable[[Builder], Sequence[str]]) -> Built | None:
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
    return None if audit.undefined else builder.built(program)
