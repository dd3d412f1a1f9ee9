"""Checks the reference's gradients against differences of its forward values.

Each gradient is checked along one uneven direction, by central differences at two step sizes.
Higher derivatives come from higher differences, so no derivative code takes part at any order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial

import numpy as np

from gradspec.model.arrays import Array, is_complex, wide
from gradspec.model.facts import DERIVATIVES, FIRST_ORDER, HIGHER_ORDER, OF_OUTPUTS, Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.model.hashing import weights
from gradspec.model.parts import Parts
from gradspec.model.vectors import cotangent_moves, others
from gradspec.oracle.answers import Oracle
from gradspec.oracle.directions import direction_for, symmetrised
from gradspec.oracle.element_differences import compare_elements, has_a_wide_range
from gradspec.oracle.replay import Replay
from refgrad.differences import ACCURACY, STEP, central, settle
from refgrad.errors import rule_of
from refgrad.geometry import positions

Shifts = Mapping[str, Array]

# The reference rounds to the program's dtype, while the differences are always in float64.
_ROUNDING_MARGIN = 64
_ORDINARY = 8
_CLOSER_IN, _ACCURACY_CLOSER_IN = (2.0**-8, 2.0**-14, 2.0**-20), 1e-3
# Of the differences that an aspect takes, where that is not 1.
_ORDERS = {
    Aspect.SECOND_GRADIENT: 2,
    Aspect.SECOND_TANGENT: 2,
    Aspect.GRADIENT_TANGENT: 2,
    Aspect.THIRD_GRADIENT: 3,
}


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
        if not has_a_wide_range(oracle):
            return _compare(oracle)
        confirmed, wrong = compare_elements(oracle)
    if wrong:
        return Confirmation.CONTRADICTED, wrong
    return Confirmation.CONFIRMED if confirmed else Confirmation.INCONCLUSIVE, None


@np.errstate(all="ignore")
def estimate(oracle: Oracle, fact: Fact) -> Array:
    """A whole gradient, element by element."""
    return _Differences(oracle).estimate(fact, oracle.answer.facts[fact])


def _compare(oracle: Oracle) -> tuple[Confirmation, Mismatch | None]:
    differences, outcome = _Differences(oracle), Confirmation.CONFIRMED
    facts, program = oracle.answer.facts, oracle.program
    for fact in sorted(facts, key=lambda each: each.aspect in HIGHER_ORDER):
        # A gradient that is retained belongs to a tensor that a write may have replaced.
        is_retained = (
            fact.aspect is Aspect.ACCUMULATED_GRADIENT and fact.subject not in program.tracked
        )
        if fact.aspect not in DERIVATIVES or fact.aspect is Aspect.RECORDED_GRADIENT or is_retained:
            continue
        verdict = differences.check(fact, facts[fact])
        if isinstance(verdict, Mismatch):
            return Confirmation.CONTRADICTED, verdict
        if verdict is Confirmation.INCONCLUSIVE:
            outcome = verdict
    return outcome, None


def _holds_closer_in(
    difference: Callable[[float], float], step: float, claimed: float, size: float, coarse: float
) -> bool:
    """An `eps` can give a function a bend that is narrower than the step.

    Shorter steps count only if they refute the usual one, so they excuse no smooth function.
    """
    tolerance = _ACCURACY_CLOSER_IN * size
    for share in _CLOSER_IN:
        value, is_conclusive = settle(difference, step * share, lambda _: tolerance)
        if is_conclusive and abs(claimed - value) <= tolerance < abs(coarse - value) / 4:
            return True
    return False


class _Differences:
    def __init__(self, oracle: Oracle) -> None:
        self.program = oracle.program
        self.replay = Replay(self.program)
        self.inputs = self.replay.start().tensors
        self.rounding = _ROUNDING_MARGIN * float(oracle.answer.precision.eps)
        self.oracle = oracle
        # The lowest order for which shorter steps have refuted the usual one.
        self._bends_at = math.inf
        self.is_finite = {name: np.isfinite(each) for name, each in self.replay.outputs({}).items()}
        self.all_finite = all(each.all() for each in self.is_finite.values())
        self._outputs: dict[bytes, dict[str, Array]] = {}
        self.magnitude = sum(float(np.abs(each).sum()) for each in self._weighted({}))

    def check(self, fact: Fact, gradient: Array) -> Confirmation | Mismatch:
        if not self.all_finite:
            gradient = np.where(np.isnan(gradient), 0, gradient)  # UNDEF-5
        is_first = fact.aspect in FIRST_ORDER
        moved = self.oracle.answer.facts[Fact(Aspect.VALUE, fact.subject)] if is_first else 1.0
        unit = _power_of_two(float(np.abs(moved).max(initial=0)))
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
        step = STEP[_ORDERS.get(fact.aspect, 1)]
        return self._whole_gradient(fact, like, partial(self._estimator(fact), step=step))

    def _probe(self, fact: Fact, gradient: Array) -> Array:
        seed = f"probe/{fact.subject}"
        if self._is_of_a_result(fact):
            return weights(seed, gradient.shape, is_complex=is_complex(gradient))
        # In quarters, so that a step is added to a huge input without rounding.
        direction = np.round(4 * direction_for(self.inputs[fact.subject], seed)) / 4
        return symmetrised(direction) if fact.subject in self.program.symmetric else direction

    def _check_in(
        self, unit: float, fact: Fact, gradient: Array, *, must_tell: bool = False, floor: float = 1
    ) -> Confirmation | Mismatch:
        """`must_tell` rejects a comparison so coarse that it would accept zero as well.

        `floor` is the least scale, for a gradient that is only what is left of a cancellation.
        """
        order = _ORDERS.get(fact.aspect, 1)
        direction, estimate = self._probe(fact, gradient), self._estimator(fact)
        terms, step = _products(gradient, direction), unit * STEP[order]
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
        claimed = float(terms.sum())
        is_off = abs(claimed - fine) > tolerance
        if is_off and _holds_closer_in(partial(estimate, direction), step, claimed, size, fine):
            self._bends_at = min(self._bends_at, order)
            return Confirmation.CONFIRMED
        if not (is_conclusive and tolerance < math.inf) or (must_tell and 0 < size < tolerance):
            return Confirmation.INCONCLUSIVE
        if abs(claimed - fine) <= tolerance:
            return Confirmation.CONFIRMED
        if self._bends_at < order:  # Its longer step spans that bend too.
            return Confirmation.INCONCLUSIVE
        if self.oracle.with_spread().spread(fact) > tolerance:  # Within a rounding error of a kink.
            return Confirmation.INCONCLUSIVE
        if not self.all_finite:  # `x - inf` has a slope, which no difference can show.
            return Confirmation.INCONCLUSIVE
        if self.program.is_large:  # Two runs for each element would take minutes.
            whole = gradient + direction * (fine - claimed) / _products(direction, direction).sum()
            return Mismatch(fact, whole.astype(gradient.dtype), gradient)
        whole = self._whole_gradient(fact, gradient, partial(estimate, step=step / 2))
        return Mismatch(fact, whole, gradient, tolerance / (2 * gradient.size))

    def _whole_gradient(self, fact: Fact, like: Array, estimate: Callable[[Array], float]) -> Array:
        """One estimate for each element, to show in a failure. Aliased elements share theirs."""
        if self._is_of_a_result(fact):
            places = np.arange(like.size).reshape(like.shape)
        else:
            places = positions(self.inputs[fact.subject].geometry)
        units = [np.asarray(places == place, float) for place in places.flat]
        ways = (1, 1j) if is_complex(like) else (1,)  # The two parts move apart.
        slopes = [sum(way * estimate(way * each) for way in ways) / each.sum() for each in units]
        return np.array(slopes, like.dtype).reshape(like.shape)

    def _is_of_a_result(self, fact: Fact) -> bool:
        return fact.aspect in OF_OUTPUTS or fact.subject not in self.program.inputs

    def _terms(self, fact: Fact, probe: Array) -> list[tuple[Shifts, list[Shifts]]]:
        """The fact times the probe, as a sum of derivatives: their cotangents and directions."""
        program, here = self.program, {fact.subject: probe}
        v, w = program.cotangents, cotangent_moves(program)
        d, e = (_wide(each) for each in (program.directions, others(program.directions)))
        match fact.aspect:
            case Aspect.COTANGENT_GRADIENT | Aspect.TANGENT:
                return [(here, [d])]
            case Aspect.SECOND_TANGENT:
                return [(here, [d, e])]
            case Aspect.SECOND_GRADIENT:
                return [(v, [d, here])]
            case Aspect.GRADIENT_TANGENT:
                return [(v, [d, here]), (w, [here])]
            case Aspect.THIRD_GRADIENT:
                return [(v, [d, e, here]), (w, [d, here])]
            case Aspect.PARTIAL_GRADIENT:
                return [({name: v[name] for name in Parts(program).outputs}, [here])]
            case Aspect.ACCUMULATED_GRADIENT:
                parts = Parts(program)
                again = parts.outputs if fact.subject in parts.accumulated_twice else ()
                passes = {n: v[n] for n in parts.all_outputs}, {n: w[n] for n in again}
                return [(each, [here]) for each in passes]
        return [(v, [here])]

    def _estimator(self, fact: Fact) -> Callable[..., float]:
        def mixed(cotangents: Shifts, directions: list[Shifts], at: Shifts, step: float) -> float:
            if not directions:
                outputs = self._run(at)
                return sum(
                    float(_products(outputs[name], v).sum()) for name, v in cotangents.items()
                )

            def further(size: float) -> float:
                moved = {n: at.get(n, 0) + size * each for n, each in directions[0].items()}
                return mixed(cotangents, directions[1:], {**at, **moved}, step)

            return float(central(further, step))

        def estimate(probe: Array, step: float) -> float:
            return sum(mixed(*each, {}, step) for each in self._terms(fact, probe))

        return estimate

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
            _products(values, self.program.cotangents[name])
            for name, values in self._run(shifts).items()
        ]
        return [np.asarray(each) for each in terms]


def _products(first: Array, second: Array) -> Array:
    """A complex number counts as a pair of real ones (CPLX-1)."""
    return np.asarray((first * np.conj(second)).real)


def _power_of_two(near: float) -> float:
    return math.ldexp(1, min(math.frexp(near)[1], 1000))


def _wide(vectors: Shifts) -> Shifts:
    return {name: wide(each) for name, each in vectors.items()}
