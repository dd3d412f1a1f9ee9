"""Checks the reference's gradients against differences of its forward values.

Each gradient is checked along one uneven direction, by central differences at two step sizes.
Second gradients come from second differences, so no derivative code takes part at either order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import FIRST_ORDER, SECOND_ORDER, Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.model.hashing import weights
from gradspec.oracle.answers import Oracle
from gradspec.oracle.directions import direction_for, symmetrised
from gradspec.oracle.replay import Replay
from refgrad.differences import ACCURACY, STEP, central, settle
from refgrad.errors import rule_of
from refgrad.geometry import positions

Shifts = Mapping[str, Array]

# The reference rounds to the program's dtype, while the differences are always in float64.
_ROUNDING_MARGIN = 64
_ORDINARY = 8


class Confirmation(Enum):
    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"  # The differences cannot tell.
    AT_KINK = "at a kink"
    SURROGATE = "with a surrogate gradient"
    HALF_PRECISION = "in half precision"  # Too coarse for a confirmation to mean much.
    NO_GRADIENT = "without a gradient"


def confirm(oracle: Oracle) -> tuple[Confirmation, Mismatch | None]:
    """With the first gradient that they contradict."""
    if not oracle.program.cotangents:
        return Confirmation.NO_GRADIENT, None
    if oracle.answer.has_kink:
        return Confirmation.AT_KINK, None
    if oracle.answer.has_surrogate:
        return Confirmation.SURROGATE, None
    if oracle.answer.precision.eps > np.finfo(np.float32).eps:
        return Confirmation.HALF_PRECISION, None
    with np.errstate(all="ignore"):
        return _compare(oracle)


@np.errstate(all="ignore")
def estimate(oracle: Oracle, fact: Fact) -> Array:
    """A whole gradient, element by element."""
    return _Differences(oracle).estimate(fact, oracle.answer.facts[fact])


def _compare(oracle: Oracle) -> tuple[Confirmation, Mismatch | None]:
    differences, outcome = _Differences(oracle), Confirmation.CONFIRMED
    facts, aspects = oracle.answer.facts, (Aspect.GRADIENT, *SECOND_ORDER)
    for fact in (fact for aspect in aspects for fact in facts if fact.aspect is aspect):
        verdict = differences.check(fact, facts[fact])
        if isinstance(verdict, Mismatch):
            return Confirmation.CONTRADICTED, verdict
        if verdict is Confirmation.INCONCLUSIVE:
            outcome = verdict
    return outcome, None


class _Differences:
    def __init__(self, oracle: Oracle) -> None:
        self.program = oracle.program
        self.replay = Replay(self.program)
        self.inputs = self.replay.start().tensors
        self.rounding = _ROUNDING_MARGIN * float(oracle.answer.precision.eps)
        self.oracle = oracle
        self.is_finite = {name: np.isfinite(each) for name, each in self.replay.outputs({}).items()}
        self.all_finite = all(each.all() for each in self.is_finite.values())
        self._outputs: dict[bytes, dict[str, Array]] = {}
        self.magnitude = sum(float(np.abs(each).sum()) for each in self._weighted({}))

    def check(self, fact: Fact, gradient: Array) -> Confirmation | Mismatch:
        if not self.all_finite:
            gradient = np.where(np.isnan(gradient), 0, gradient)  # UNDEF-5
        moved = self.inputs[fact.subject].array if fact.aspect in FIRST_ORDER else np.ones(1)
        unit = _power_of_two(np.abs(moved).max(initial=0))
        if 1 / _ORDINARY <= unit <= _ORDINARY:
            return self._check_in(1, fact, gradient)
        # A tiny or huge input moves by its own size. Where larger terms drown the effect of
        # that, longer steps may still confirm the gradient, though they cannot contradict it.
        verdict = self._check_in(unit, fact, gradient, must_tell=True)
        size = float(np.abs(gradient).sum())
        for longer in (1, _power_of_two(self.magnitude / size if size else 1)):
            if verdict is not Confirmation.CONFIRMED:
                second = self._check_in(longer, fact, gradient, must_tell=True, floor=0)
                verdict = second if second is Confirmation.CONFIRMED else verdict
        return verdict

    def estimate(self, fact: Fact, like: Array) -> Array:
        step = STEP[2 if fact.aspect is Aspect.SECOND_GRADIENT else 1]
        return self._whole_gradient(fact, like, partial(self._estimator(fact), step=step))

    def _probe(self, fact: Fact, gradient: Array) -> Array:
        seed = f"probe/{fact.subject}"
        if fact.aspect is Aspect.COTANGENT_GRADIENT:
            return weights(seed, gradient.shape)
        # In quarters, so that a step is added to a huge input without rounding.
        direction = np.round(4 * direction_for(self.inputs[fact.subject], seed)) / 4
        return symmetrised(direction) if fact.subject in self.program.symmetric else direction

    def _check_in(
        self, unit: float, fact: Fact, gradient: Array, *, must_tell: bool = False, floor: float = 1
    ) -> Confirmation | Mismatch:
        """`must_tell` rejects a comparison so coarse that it would accept zero as well.

        `floor` is the least scale, for a gradient that is only what is left of a cancellation.
        """
        order = 2 if fact.aspect is Aspect.SECOND_GRADIENT else 1
        direction, estimate = self._probe(fact, gradient), self._estimator(fact)
        terms, step = gradient * direction, unit * STEP[order]
        size = float(np.abs(terms).sum())

        def scale(value: float) -> float:
            return floor + self.magnitude / unit + max(abs(value), size)

        try:
            fine, is_conclusive = settle(
                partial(estimate, direction), step, lambda value: ACCURACY[order] * scale(value) / 2
            )
        except RuntimeError as error:
            if rule_of(error) is None:
                raise
            return Confirmation.INCONCLUSIVE  # The step has left the operator's domain.
        tolerance = max(ACCURACY[order], self.rounding) * scale(fine)
        if not (is_conclusive and tolerance < math.inf) or (must_tell and 0 < size < tolerance):
            return Confirmation.INCONCLUSIVE
        if abs(float(terms.sum()) - fine) <= tolerance:
            return Confirmation.CONFIRMED
        if self.oracle.with_spread().spread(fact) > tolerance:  # Within a rounding error of a kink.
            return Confirmation.INCONCLUSIVE
        if not self.all_finite:  # `x - inf` has a slope, which no difference can show.
            return Confirmation.INCONCLUSIVE
        whole = self._whole_gradient(fact, gradient, partial(estimate, step=step / 2))
        return Mismatch(fact, whole, gradient, tolerance / (2 * gradient.size))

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
            # An infinite fill value, or the mean of nothing, is taken for a constant.
            self._outputs[key] = {
                name: np.where(self.is_finite[name], values, 0)
                for name, values in self.replay.outputs(shifts).items()
            }
        return self._outputs[key]

    def _weighted(self, shifts: Shifts) -> list[Array]:
        """The terms of the loss whose gradient the program takes."""
        terms = [
            values * self.program.cotangents[name] for name, values in self._run(shifts).items()
        ]
        return [np.asarray(each) for each in terms]

    def _loss(self, shifts: Shifts) -> float:
        return sum(float(each.sum()) for each in self._weighted(shifts))


def _power_of_two(near: float) -> float:
    return math.ldexp(1, min(math.frexp(near)[1], 1000))


def _scaled(shifts: Shifts, size: float) -> dict[str, Array]:
    return {name: size * shift for name, shift in shifts.items()}


def _central(function: Callable[[float], float], step: float) -> float:
    return float(central(function, step))
