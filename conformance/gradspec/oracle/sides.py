"""The reference's gradients with each kink taken from one of its sides.

A step that sits on a kink has its operands moved by a nudge, so that backward sees one side. Its
results are then put back, so that a jump changes nothing further on. No operator needs to say what
its sides are.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradspec.eager.observer import Observer
from gradspec.model.arrays import Array, is_complex, is_floating, wide
from gradspec.model.facts import DERIVATIVES, Fact
from gradspec.model.hashing import draw, pick
from gradspec.model.program import COMPARISONS, Program, Step
from gradspec.oracle.answers import observed, without_own_error
from gradspec.oracle.audit import Audit, auditing
from gradspec.oracle.replay import widened
from gradspec.oracle.scope import ReferenceScope
from refgrad.registry import OPERATORS
from refgrad.saved import snapshot
from refgrad.watching import KINK

# Relative to a value: far above float64's rounding, and far below float32's.
NUDGE = 2.0**-32
# Takes the place of an infinity or a NaN, which cannot move.
_FAR = 1e100
_LEVELS = np.linspace(-1, 1, 4096)
# With these leads an element wins all its ties, loses all, or wins some, as where windows overlap.
_LEADS = (2, -2, 1, 0.5)

# From a seed for the operand, its operator, its values, and its place among the step's elements
# from 0 to 1, to how many nudges each element moves.
Side = Callable[[str, str, Array, Array], Array]

# What kernels do: whether they go up or down, treat the two signs alike, and favour the last tie.
CONVENTIONS = list(itertools.product((1, -1), (False, True), (False, True)))


def by_convention(number: int) -> Side:
    """The first few give all operators one convention. Later ones mix them."""

    def side(seed: str, op: str, values: Array, place: Array) -> Array:
        is_mixed = number >= len(CONVENTIONS)
        way, mirrored, last = (
            pick(f"{number}/{op}", CONVENTIONS) if is_mixed else CONVENTIONS[number]
        )
        signs = np.where(values > 0, 1, -1) if mirrored else 1
        return np.asarray(way * signs * (1 + (place if last else 1 - place)) / 2)

    return side


def at_random(number: int, favoured: list[Array]) -> Side:
    """Where a mask in `favoured` fits an operand, its elements get a lead in their ties."""

    def side(seed: str, op: str, values: Array, place: Array) -> Array:
        moves = draw(f"{number}/{seed}", values.shape, _LEVELS)
        for mask in favoured:
            if mask.size == values.size:
                moves = moves + _LEADS[number % len(_LEADS)] * mask.reshape(values.shape)
        return moves

    return side


class _Done(NamedTuple):
    """What one step did in the program's own dtypes."""

    values: dict[str, Array]
    is_kinked: bool


class Sides:
    """Computes in float64, at the values that the program has in its own dtypes."""

    def __init__(self, program: Program) -> None:
        audit = Audit()
        recorder = _Recorder(audit)
        with auditing(audit):
            Observer(recorder).forward(program)
        self.done = recorder.done
        self.meets_nan = recorder.meets_nan
        self.program = program.with_steps(widened).with_arrays(_wide)

    def gradients(self, side: Side | None, nudge: float = NUDGE) -> dict[Fact, Array] | None:
        """`None` if that side lies outside an operator's domain."""
        mover, audit = _Mover(self.done, side, nudge), Audit(seeks_kinks=False)
        seen = without_own_error(observed(self.program, mover, audit).observation)
        facts = {fact: each for fact, each in seen.facts.items() if fact.aspect in DERIVATIVES}
        return {fact: np.asarray(each) for fact, each in facts.items()} or None


def _wide(values: Array) -> Array:
    return wide(values) if is_floating(values) else values


class _Recorder(ReferenceScope):
    def __init__(self, audit: Audit) -> None:
        super().__init__()
        self.audit, self.meets_nan = audit, False
        self.done: list[_Done] = []

    def run(self, step: Step) -> Any:
        has_nan = any(np.isnan(self.tensors[name].array).any() for name in step.operands)
        self.audit.events.discard(KINK)
        value = super().run(step)
        # A comparison that the program itself makes has one right answer.
        is_kinked = self.audit.kinked and step.op not in COMPARISONS
        self.meets_nan |= is_kinked and has_nan
        arrays = {name: self.tensors[name].array for name in step.results + step.targets}
        floats = {name: each.copy() for name, each in arrays.items() if is_floating(each)}
        self.done.append(_Done(floats, is_kinked))
        return value


class _Mover(ReferenceScope):
    def __init__(self, done: list[_Done], side: Side | None, nudge: float) -> None:
        super().__init__()
        self.done, self.side, self.nudge = enumerate(done), side, nudge

    def run(self, step: Step) -> Any:
        position, done = next(self.done)
        values = done.values
        if done.is_kinked and self.side:
            step = step.with_arguments(partial(self._rounded, step, done))
            if not step.targets and len(values) < len(step.results):
                # An index among ties need not be the one that the gradient follows (KINK-4).
                self._run_moved(step, done, self.side, str(position), -self.nudge)
                values = {name: self.tensors[name].array.copy() for name in step.results} | values
            value = self._run_moved(step, done, self.side, str(position), self.nudge)
        else:
            value = super().run(step)
        for name, each in values.items():
            self.tensors[name].store(each)
        return value

    def _run_moved(self, step: Step, done: _Done, side: Side, seed: str, nudge: float) -> Any:
        tracked = [name for name in step.operands if self.tensors[name].requires_grad]
        single = [name for name in step.operands if not self.tensors[name].ndim]
        unmoved = {e: self.tensors[e] for e in (*tracked, *single) if e not in step.targets}
        self.tensors.update({name: snapshot(each) for name, each in unmoved.items()})
        for tensor in map(self.tensors.__getitem__, unmoved.keys() & single):
            tensor.store(np.array(self._rounded(step, done, tensor.item())))
        memories = [self.tensors[name].memory for name in tracked]
        parts = [(each.real, each.imag) if is_complex(each) else (each,) for each in memories]
        _move([*itertools.chain(*parts)], side, seed, step, nudge)
        value = super().run(step)
        self.tensors.update({name: t for name, t in unmoved.items() if name not in step.results})
        return value

    @np.errstate(over="ignore")
    def _rounded(self, step: Step, done: _Done, argument: Any) -> Any:
        """A bound of 0.1 on a float32 tensor is the float32 next to 0.1, as a 0-d tensor too."""
        for like in done.values.values() if type(argument) is float else ():
            number = float(np.array(argument).astype(like.real.dtype))
            if any((self.tensors[name].array == number).any() for name in step.operands):
                return number
        return argument


def _eps_of(step: Step) -> float:
    """Below it an operator such as `normalize` bends, and a nudge from zero must stay short."""
    definition = OPERATORS[step.op].definition if step.op in OPERATORS else None
    if not definition or "eps" not in (signature := inspect.signature(definition)).parameters:
        return 1
    given = dict(zip(signature.parameters, step.args, strict=False)) | dict(step.kwargs)
    return float(min(given.get("eps", signature.parameters["eps"].default) or 1, 1))


def _move(arrays: list[Array], side: Side, seed: str, step: Step, nudge: float) -> None:
    sizes = np.abs(np.concatenate([np.ones(1), *(each.ravel() for each in arrays)]))
    for_zero, first = sizes[sizes > 0].min(initial=_eps_of(step)), 0
    for array in arrays:
        place = (first + np.arange(array.size).reshape(array.shape)) / sizes.size
        moves = side(f"{seed}/{first}", step.op, array, place)
        finite = np.where(np.isnan(array), np.sign(moves), np.sign(array)) * _FAR
        finite = np.where(np.isfinite(array), array, finite)
        array[...] = finite + nudge * moves * np.where(finite, np.abs(finite), for_zero)
        first += array.size
