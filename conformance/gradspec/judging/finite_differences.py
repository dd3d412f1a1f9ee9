"""Checks the reference's gradients against differences of its forward values.

Each gradient is checked along one uneven direction, by central differences at two step sizes.
Second gradients come from second differences, so no derivative code takes part at either order.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial

import numpy as np

from gradreport.results import Verdict
from refgrad.dtypes import Array
from refgrad.geometry import positions

from ..cases.builder import direction_for
from ..cases.values import uneven
from ..observation import FIRST_ORDER, SECOND_ORDER, Aspect, Fact
from .expectation import Expectation
from .finding import Finding, Mismatch, wrong_fact
from .judge import gradient_rule
from .replay import Replay

Shifts = Mapping[str, Array]

# By order: two step sizes, and the relative error that differences at those sizes can have.
_STEPS = {1: (2.0**-18, 2.0**-19), 2: (2.0**-14, 2.0**-15)}
_ACCURACY = {1: 1e-7, 2: 1e-5}
# The reference rounds to the program's dtype, while the differences are always in float64.
_ROUNDING_MARGIN = 64


class Witness(Enum):
    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"  # The two step sizes disagree.
    AT_KINK = "at a kink"
    NO_GRADIENT = "without a gradient"


def witness(expectation: Expectation) -> tuple[Witness, Finding | None]:
    if not expectation.program.cotangents:
        return Witness.NO_GRADIENT, None
    if expectation.kinked:
        return Witness.AT_KINK, None
    differences, outcome = _Differences(expectation), Witness.CONFIRMED
    for fact, gradient in expectation.facts.items():
        if fact.aspect not in FIRST_ORDER + SECOND_ORDER:
            continue
        verdict = differences.check(fact, np.asarray(gradient))
        if isinstance(verdict, Mismatch):
            rule, source = gradient_rule(expectation, fact.aspect), ", by finite differences"
            return Witness.CONTRADICTED, wrong_fact(Verdict.FAIL, rule, verdict, source)
        if verdict is Witness.INCONCLUSIVE:
            outcome = verdict
    return outcome, None


class _Differences:
    def __init__(self, expectation: Expectation) -> None:
        self.program = expectation.program
        self.replay = Replay(self.program)
        self.inputs = self.replay.start().tensors
        self.rounding = _ROUNDING_MARGIN * float(expectation.precision.eps)
        self._outputs: dict[bytes, dict[str, Array]] = {}
        self.magnitude = 1 + sum(float(np.abs(each).sum()) for each in self._weighted({}))

    def check(self, fact: Fact, gradient: Array) -> Witness | Mismatch:
        order = 2 if fact.aspect is Aspect.SECOND_GRADIENT else 1
        estimate, seed = self._estimator(fact), f"probe/{fact.subject}"
        if fact.aspect is Aspect.COTANGENT_GRADIENT:
            direction = uneven(seed, gradient.shape)
        else:
            direction = direction_for(self.inputs[fact.subject], seed)
        terms = gradient * direction
        coarse, fine = (estimate(direction, step) for step in _STEPS[order])
        scale = self.magnitude + max(abs(fine), float(np.nansum(np.abs(terms))))
        if not abs(coarse - fine) <= _ACCURACY[order] * scale / 2:
            return Witness.INCONCLUSIVE
        allowance = max(_ACCURACY[order], self.rounding) * scale
        if abs(float(terms.sum()) - fine) <= allowance:
            return Witness.CONFIRMED
        whole = self._whole_gradient(fact, gradient, partial(estimate, step=_STEPS[order][1]))
        return Mismatch(fact, whole, gradient, allowance / (2 * gradient.size))

    def _whole_gradient(self, fact: Fact, like: Array, estimate: Callable[[Array], float]) -> Array:
        """One estimate for each element, to show in a failure. Aliased elements share theirs."""
        if fact.aspect is Aspect.COTANGENT_GRADIENT:
            places = np.arange(like.size).reshape(like.shape)
        else:
            places = positions(self.inputs[fact.subject].geometry)
        units = [np.asarray(places == place, float) for place in places.flat]
        return np.array([estimate(each) / each.sum() for each in units], like.dtype).reshape(
            like.shape
        )

    def _estimator(self, fact: Fact) -> Callable[..., float]:
        name = fact.subject
        along = {each: values.astype(float) for each, values in self.program.directions.items()}

        def first(direction: Array, step: float) -> float:
            return _central(lambda size: self._loss({name: size * direction}), step)

        def second(direction: Array, step: float) -> float:
            def slope(size: float) -> float:
                def loss(inner: float) -> float:
                    shifts = _scaled(along, inner)
                    return self._loss(shifts | {name: shifts[name] + size * direction})

                return _central(loss, step)

            return _central(slope, step)

        def by_cotangent(direction: Array, step: float) -> float:
            return _central(
                lambda size: (self._run(_scaled(along, size))[name] * direction).sum(), step
            )

        estimators = {Aspect.SECOND_GRADIENT: second, Aspect.COTANGENT_GRADIENT: by_cotangent}
        return estimators.get(fact.aspect, first)

    def _run(self, shifts: Shifts) -> dict[str, Array]:
        key = b"".join(name.encode() + np.asarray(each).tobytes() for name, each in shifts.items())
        if key not in self._outputs:
            self._outputs[key] = self.replay.outputs(shifts)
        return self._outputs[key]

    def _weighted(self, shifts: Shifts) -> list[Array]:
        """The terms of the loss whose gradient the program takes."""
        terms = [
            values * self.program.cotangents[name] for name, values in self._run(shifts).items()
        ]
        return [np.asarray(each) for each in terms]

    def _loss(self, shifts: Shifts) -> float:
        return sum(float(each.sum()) for each in self._weighted(shifts))


def _scaled(shifts: Shifts, size: float) -> dict[str, Array]:
    return {name: size * shift for name, shift in shifts.items()}


def _central(function: Callable[[float], float], step: float) -> float:
    return float(function(step) - function(-step)) / (2 * step)
