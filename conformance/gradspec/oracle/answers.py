"""Runs a program on the reference, and writes down its answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from gradspec.eager.observer import Observer
from gradspec.eager.scope import Scope
from gradspec.model.answer import Answer, Precision
from gradspec.model.extensions import HOOK
from gradspec.model.facts import SECOND_ORDER, Aspect, Fact, Phase
from gradspec.model.modes import Mode
from gradspec.model.observation import Observation
from gradspec.model.program import Program
from gradspec.oracle.audit import Audit, auditing
from gradspec.oracle.derived import Deriver
from gradspec.oracle.noise import Noise
from gradspec.oracle.rules import allowed_refusals, blame, first_write
from gradspec.oracle.scope import ReferenceScope
from refgrad.registry import OPERATORS
from refgrad.watching import ROUNDED_TIE

# The method is stated in the spec, under OP-1.
_NOISY_RUNS = 4
_OF_FORMULAS = ("elementwise", "activation", "loss")


class ReferenceFailed(Exception):
    """The reference raised without naming a rule, which is a fault of ours."""


class Oracle:
    """`new_scope` can run a step otherwise, to learn what a known wrong formula would give.

    An `answer` that the reference has just given saves a run. One from the store will not do.
    """

    def __init__(
        self,
        program: Program,
        new_scope: Callable[[], Scope] = ReferenceScope,
        answer: Answer | None = None,
    ) -> None:
        self.program, self._new_scope = program, new_scope
        self._first_order: dict[tuple[int, bool], Observation] = {}
        audit = Audit()
        self.answer = answer or answer_from(program, observed(program, new_scope(), audit), audit)

    def noisier(self, *, skips_second_order: bool = False) -> Iterator[Answer]:
        """The answer with one more noisy run each time. They are dear, and one often is enough."""
        program = self.program
        facts = [fact for fact, each in self.answer.facts.items() if not isinstance(each, bool)]
        if skips_second_order and program.way.mode is Mode.VJP:
            program = replace(program, derivatives=program.derivatives[:2])
            facts = [each for each in facts if each.aspect not in SECOND_ORDER]
        for number in range(_NOISY_RUNS):
            answer = self.answer
            if due := [each for each in facts if len(answer.moves.get(each, ())) == number]:
                seen = self._with(Noise(number, answer.precision), program)
                moves = {f: (*answer.moves.get(f, ()), _move(answer, f, seen)) for f in due}
                self.answer = replace(answer, moves={**answer.moves, **moves})
                yield self.answer

    def first_order_with(self, number: int, *, is_least: bool) -> Observation:
        """One noisy run of forward and a plain backward."""
        if (number, is_least) not in self._first_order:
            noise = Noise(number, self.answer.precision, is_least=is_least)
            program = replace(self.program, derivatives=self.program.derivatives[:1])
            self._first_order[number, is_least] = self._with(noise, program)
        return self._first_order[number, is_least]

    def _with(self, noise: Noise, program: Program) -> Observation:
        audit = Audit(noise, seeks_kinks=False)
        return without_own_error(observed(program, self._new_scope(), audit).observation)

    def with_spread(self) -> Answer:
        for _ in self.noisier():
            pass
        return self.answer


def answer_for(program: Program) -> Answer | None:
    """`None` where the reference fails. Triage then asks again, and reports why."""
    try:
        return Oracle(program).answer
    except ReferenceFailed:
        return None


def _move(answer: Answer, fact: Fact, noisy: Observation) -> float:
    expected, moved = answer.facts[fact], noisy.facts.get(fact)
    if not (isinstance(moved, np.ndarray) and moved.shape == expected.shape):
        return math.inf
    return 0 if moved.tobytes() == expected.tobytes() else answer.largest_gap(fact, moved)


def observed(program: Program, scope: Scope, audit: Audit) -> Observer:
    observer = Deriver(scope)
    with auditing(audit):
        observer.forward(program)
    differentiate(program, observer, audit)
    return observer


def differentiate(program: Program, observer: Observer, audit: Audit) -> None:
    """The reference's gradients are the same with and without a graph, so one pass gives both."""
    audit.seeks_kinks, audit.expects_writes, seen = False, False, observer.observation
    phases = [each.phase for each in program.derivatives[:2]]
    with auditing(audit):
        if phases != [Phase.BACKWARD, Phase.RECORDED_BACKWARD] or seen.raised:
            observer.backward(program)
            return
        observer.backward(replace(program, derivatives=program.derivatives[1:]))
        if seen.raised and seen.raised.stage.phase is Phase.RECORDED_BACKWARD:
            seen.raised = None  # Only running both tells which of the two raises.
            observer.backward(program)
            return
    for name in program.tracked:
        seen.facts[Fact(Aspect.GRADIENT, name)] = seen.facts[Fact(Aspect.RECORDED_GRADIENT, name)]


def answer_from(program: Program, observer: Observer, audit: Audit) -> Answer:
    seen, tensors = without_own_error(observer.observation), observer.scope.tensors.values()
    floats = {each.dtype.numpy for each in tensors if each.dtype.can_require_grad}
    precision = _coarsest(frozenset(floats or {np.dtype(float)}))
    if program.has_wide_steps:
        precision = _coarsest(frozenset([np.dtype(np.float32)]))._replace(
            eps=precision.eps, tiny=precision.tiny
        )
    return Answer(
        facts=seen.facts,
        outputs=program.outputs,
        refusal=seen.raised,
        allowed_refusals=allowed_refusals(program, audit),
        first_write=first_write(program),
        precision=precision,
        blame=blame(program, audit),
        has_kink=audit.kinked,
        has_rounded_tie=ROUNDED_TIE in audit.events,
        has_surrogate=audit.surrogate or any(step.op == HOOK for step in program.steps),
        has_stale_tensor=audit.has_stale_tensor,
        has_arbitrary_values=program.has_arbitrary_values,
        is_elementwise=not (audit.mixes_elements or program.has_wide_steps)
        and _has_one_formula(program),
        longest_sum=max(e.size for e in program.buffers.values()) if program.is_large else 0,
    )


def _has_one_formula(program: Program) -> bool:
    families = (OPERATORS[step.op].family for step in program.body if step.op in OPERATORS)
    return program.way.mode is Mode.VJP and sum(each in _OF_FORMULAS for each in families) == 1


@cache
def _coarsest(dtypes: frozenset[np.dtype[Any]]) -> Precision:
    found = [ml_dtypes.finfo(each) for each in dtypes]
    return Precision(
        max(float(each.eps) for each in found),
        max(float(each.smallest_subnormal) for each in found),
        max(float(each.smallest_normal) for each in found),
        min(float(each.max) for each in found),
    )


def without_own_error(seen: Observation) -> Observation:
    """A run of the reference that ran out of memory, say, tells nothing about the program."""
    if seen.raised and not seen.raised.rule:
        raise ReferenceFailed(str(seen.raised))
    return seen
