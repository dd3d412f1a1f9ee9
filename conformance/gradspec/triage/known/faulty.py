"""Runs a program on the reference with PyTorch's wrong formulas in place of some steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import refgrad
from gradspec.judge.tolerance import MARGIN
from gradspec.judge.tolerance import mismatch as mismatch_of
from gradspec.model.arrays import Array, gaps, largest_finite, wide
from gradspec.model.dataflow import updated_parameters
from gradspec.model.facts import Fact
from gradspec.model.finding import Mismatch
from gradspec.model.program import Program, Step, leaves_of
from gradspec.oracle.answers import Oracle, ReferenceFailed
from gradspec.oracle.scope import ReferenceScope
from gradspec.triage.known.call import Call, Formula
from gradspec.triage.known.formulas import spoiled, with_tangent
from gradspec.triage.known.instead import (
    Computes,
    Differentiates,
    ReadsGarbage,
    SpoilsItsMemory,
)
from gradspec.triage.known.occurrences import Occurrence
from refgrad import inplace

# NaN reaches all that arithmetic reaches, and the large ones fall either way in a comparison. The
# small one does not overflow to that same NaN.
_GARBAGE = (1e3, -1e3, math.nan, 0.75)
# Of the largest element. However wide its tolerance, a formula must tell its answer from others.
_WIDEST_TOLERANCE = 1 / 4


def _formula_of(fault: Occurrence) -> Formula:
    assert isinstance(fault.instead, Computes)
    formula = fault.instead.formula
    if not (isinstance(fault.instead, Differentiates) and fault.call.program.way.mode.is_forward):
        return formula

    def for_backward_alone(call: Call) -> Any:
        right = call.run(**{e: call.arguments[e].clone() for e in updated_parameters(call.step)})
        wrong = formula(call)
        if isinstance(wrong, tuple):
            return tuple(map(with_tangent, wrong, right))
        return with_tangent(wrong, right)

    return for_backward_alone


class _FaultyScope(ReferenceScope):
    def __init__(self, faults: Sequence[Occurrence], garbage: float) -> None:
        super().__init__()
        self.faults, self.garbage = faults, garbage
        self.earlier: tuple[Step, ...] = ()
        self.after_writes: list[Callable[[Step], None]] = []

    def run(self, step: Step) -> Any:
        due = list(self.after_writes)
        value = super().run(step)
        for after_write in due:
            after_write(step)
        spoiling = (each for each in self.faults if isinstance(each.instead, SpoilsItsMemory))
        names = [
            each.call.step.targets[0] for each in spoiling if each.position < len(self.earlier)
        ]
        for target in (self.tensors[name] for name in step.targets):
            if any(target.storage is self.tensors[name].storage for name in names):
                base = target.origin.base if target.origin else target
                base.copy_(spoiled(base.clone(), np.ones(base.shape, bool), self.garbage))
        return value

    def evaluate(self, step: Step) -> Any:
        here = [each for each in self.faults if each.position == len(self.earlier)]
        earlier, self.earlier = self.earlier, (*self.earlier, step)
        if not here:
            return super().evaluate(step)
        formulas = tuple(map(_formula_of, here))
        call = Call(
            step,
            self,
            earlier,
            self.garbage,
            formulas,
            program=here[0].call.program,
            after_writes=self.after_writes,
        )
        with refgrad.set_grad_enabled(not step.no_grad):
            result = call.run(input=call.input.clone()) if call.is_in_place else call.run()
            if result is None:
                return super().evaluate(step)
            if not step.targets:
                return result if step.item is None else result[step.item]
            for target, part in zip(call.targets, leaves_of([result]), strict=True):
                if target.shape != part.shape:
                    inplace.resize(target, part.shape)
                target.copy_(part)
        return call.input if call.is_in_place else call.out


class FaultyProgram:
    def __init__(self, program: Program, faults: Sequence[Occurrence]) -> None:
        reads_garbage = any(isinstance(each.instead, ReadsGarbage) for each in faults)
        self.is_patchy = any(
            isinstance(e.instead, Computes) and e.instead.is_patchy for e in faults
        )
        fillings = _GARBAGE if reads_garbage else _GARBAGE[:1] if faults else ()
        try:
            self.runs = [
                Oracle(program, partial(_FaultyScope, faults, garbage)) for garbage in fillings
            ]
        except ReferenceFailed:  # A wrong result can be more than a later step takes.
            self.runs = []

    @property
    def is_finite(self) -> bool:
        """How far a NaN spreads through later steps is up to their formulas."""
        facts = (each for run in self.runs for each in run.answer.facts.values())
        return bool(self.runs) and all(np.isfinite(wide(each)).all() for each in facts)

    def is_lost_in_rounding(self, mismatch: Mismatch) -> bool:
        """A wrong formula can be far worse conditioned than the right one."""
        if not (answers := self._answers(mismatch.fact)):
            return False
        widest = max(
            _WIDEST_TOLERANCE * largest_finite(answers[0]), float(np.max(mismatch.tolerance))
        )
        return MARGIN * self.runs[0].with_spread().spread(mismatch.fact) > widest

    def _answers(self, fact: Fact) -> list[Array]:
        """One for each run, or none unless all have the tensor."""
        answers = [run.answer.facts.get(fact) for run in self.runs]
        arrays = [each for each in answers if isinstance(each, np.ndarray)]
        return arrays if len(arrays) == len(answers) else []

    def indeterminate(self, fact: Fact) -> Array:
        """The elements that depend on garbage."""
        answers = self._answers(fact)
        return np.asarray(np.any([gaps(answers[0], each) > 0 for each in answers], axis=0))

    def explained(self, mismatch: Mismatch) -> Array:
        """The elements that the formulas change, if they all change to what was seen."""
        fact, actual, answers = mismatch.fact, mismatch.actual, self._answers(mismatch.fact)
        if not (answers and isinstance(actual, np.ndarray)):
            return np.asarray(False)
        faulty, run = answers[0], self.runs[0]
        if (faulty.shape, faulty.dtype) != (actual.shape, actual.dtype):
            return np.asarray(False)
        by_chance = self.indeterminate(fact)
        if not mismatch.is_comparable:
            return np.asarray((by_chance | self._is_near(run, mismatch, faulty, actual)).all())
        is_changed = (gaps(faulty, mismatch.expected) > 0) & ~by_chance
        if not is_changed.any():  # That spares the noisy runs.
            return by_chance
        is_near = self._is_near(run, mismatch, faulty, actual)
        # A formula gives the whole tensor. Only the spread of a NaN is up to the kernels.
        is_spared = is_changed & ~is_near & ~mismatch.wrong & ~np.asarray(mismatch.exempt)
        if not self.is_patchy and (is_spared & np.isfinite(wide(faulty))).any():
            return by_chance
        return np.asarray(by_chance | is_changed & is_near)

    @staticmethod
    def _is_near(run: Oracle, seen: Mismatch, faulty: Array, actual: Array) -> Array:
        apart = gaps(faulty, actual)
        is_near = np.asarray(apart <= seen.tolerance)
        is_visible = (
            not seen.is_comparable or (gaps(faulty, seen.expected) > seen.tolerance / MARGIN).any()
        )
        # A formula that changes the result may also round worse. Overflow makes its spread void.
        if (
            is_near.all()
            or not is_visible
            or not math.isfinite(run.with_spread().spread(seen.fact))
        ):
            return is_near
        left = mismatch_of(run.answer, seen.fact, actual)
        is_alike = apart <= _WIDEST_TOLERANCE * largest_finite(faulty)
        return np.asarray(is_near | (is_alike & ~left.wrong if left else is_alike))
