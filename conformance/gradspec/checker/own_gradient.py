"""Holds the gradient of the whole to finite differences of the recorded function.

Where every step is right, they can only part at a point where the chain rule does not hold. That is
a fault of the user's code.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from gradspec.blackbox.domains import domain_of
from gradspec.blackbox.pairs import as_pairs, from_pairs, place_of
from gradspec.checker.overflow import first_to_overflow
from gradspec.checker.recording import Recording
from gradspec.model.arrays import Array, is_complex, is_floating, wide
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.model.observation import Observation
from gradspec.model.program import Step, depending_on
from gradspec.oracle.answers import Oracle
from gradspec.oracle.directions import direction_for
from gradspec.oracle.replay import Replay, widened
from gradspec.oracle.slopes import Slope, Slopes

_FLOAT64 = np.dtype(float)
# With more inputs, a kink in the whole is not traced to one of them.
_MOST_APART = 8
_CHOICES = ("where", "masked_fill", "setitem.advanced", "index_put")


class Wrong(NamedTuple):
    step: Step
    message: str
    # Set where one element shows it.
    mismatch: Mismatch | None


class OwnGradient:
    def __init__(self, program: Recording, seen: Observation) -> None:
        self.program, self.unjudged = program, list[str]()
        self.gradients = {
            fact.subject: np.asarray(each)
            for fact, each in seen.facts.items()
            if fact.aspect is Aspect.GRADIENT and np.size(each)
        }

    @np.errstate(all="ignore")
    def fault(self) -> Wrong | None:
        names = [each for each in self.gradients if not self._has_a_surrogate(each)]
        if not names:
            return None
        self._replay = Replay(self.program)
        self._inputs = self._replay.start().tensors
        self._centre = self._terms({})
        if self._centre is None or np.isnan(self._centre).any():
            return None
        if wrong := self._not_finite(names):
            return wrong
        found = self._test(names, self.gradients)
        if found is False and len(names) > _MOST_APART:
            self.unjudged.append("finite differences of the whole, which is at a kink")
        elif found is not True:
            return next(filter(None, map(self._alone, names)), None)
        return None

    def _has_a_surrogate(self, name: str) -> bool:
        if steps := self._reached(name, self.program.surrogates):
            why = f"{steps[0].op} has a surrogate gradient"
            self.unjudged.append(f"finite differences for {name}, since {why}")
        return bool(steps)

    def _reached(self, name: str, positions: Sequence[int]) -> list[Step]:
        """Those of the steps that depend on an input."""
        return [step for at, step in depending_on([name], self.program.body) if at in positions]

    def _terms(self, shifts: Mapping[str, Array]) -> Array | None:
        try:
            outputs = self._replay.outputs(shifts)
        except (RuntimeError, IndexError):  # The step has left an operator's domain.
            return None
        cotangents = self.program.cotangents
        return _joined([as_pairs(e) * as_pairs(wide(cotangents[n])) for n, e in outputs.items()])

    def _slopes(self, names: Sequence[str], gradient_eps: float) -> Slopes:
        arrays = [self._inputs[name].array for name in names]
        at, ends = _joined(arrays), np.cumsum([as_pairs(each).size for each in arrays])

        def terms(moved: Array) -> Array | None:
            parts = zip(names, np.split(np.nan_to_num(moved - at), ends[:-1]), arrays, strict=True)
            return self._terms({name: _shaped(part, like) for name, part, like in parts})

        assert self._centre is not None
        eps = float(np.finfo(float).eps)
        return Slopes(terms, at, _FLOAT64, self._centre, eps, gradient_eps, gradient_eps / 100)

    def _direction(self, name: str, *, may_cross: bool = True) -> Array:
        tensor = self._inputs[name]
        domain = domain_of(tensor.array, 1e-7)
        room = domain.room(domain.example, may_cross=may_cross)
        direction = as_pairs(direction_for(tensor, f"whole/{name}")) / 2 * room
        # Its gradient holds only along symmetric directions (KINK-9).
        return domain.fitted(direction) if "linalg.cholesky" in self.program.ops else direction

    def _test(self, names: Sequence[str], gradients: Mapping[str, Array]) -> Slope | bool:
        """The rounding of the steps is judged elsewhere, and so a third of the digits will do."""
        eps = max(_eps_of(gradients[name]) for name in names)
        slopes = self._slopes(names, min(eps ** (1 / 3) / 8, 1 / 16))
        gradient = _joined([gradients[name] for name in names])
        for may_cross in (True, False):
            direction = _joined([self._direction(name, may_cross=may_cross) for name in names])
            if found := slopes.test(gradient, direction * np.isfinite(gradient)):
                return found
        return False

    def _not_finite(self, names: Sequence[str]) -> Wrong | None:
        lost = {name: ~np.isfinite(as_pairs(wide(self.gradients[name]))) for name in names}
        for name in [name for name, each in lost.items() if each.any()][:_MOST_APART]:
            if self._slopes([name], 0).is_bounded((self._direction(name) * lost[name]).ravel()):
                at = int(lost[name].argmax())
                what = f"the gradient of {name} is {as_pairs(self.gradients[name]).flat[at]}"
                step = first_to_overflow(
                    self.program, self._reached(name, range(len(self.program.body)))
                )
                message = f"{what}, but the function has a finite slope"
                return Wrong(step, message, self._mismatch(name, at, np.inf))
        return None

    def _alone(self, name: str) -> Wrong | None:
        """Only the reference's gradient in float64 can contradict, as rounding may move a kink."""
        found = self._test([name], self.gradients)
        if isinstance(found, Slope):
            found = self._test([name], exact := {name: self._in_float64(name)})
        if found is False:
            self.unjudged.append(f"finite differences for {name}, which is at a kink")
        if not isinstance(found, Slope):
            return None
        slopes, gradient = self._slopes([name], 1e-6), _joined([exact[name]])
        found = slopes.narrowed(gradient, found, np.asarray)
        (places,), mismatch = np.nonzero(found.direction), None
        length = found.direction[places[0]] if len(places) == 1 else 1
        shape, whole = as_pairs(exact[name]).shape, f"the gradient of {name}"
        place = place_of(places[0], shape, has_pairs=is_complex(exact[name]))
        what = f"{whole} along a direction" if len(places) > 1 else place.within(whole)
        message = (
            f"{what} is {found.claimed / length + 0:.5g}, "
            f"but finite differences give {found.measured / length + 0:.5g}"
        )
        if len(places) == 1:
            mismatch = self._mismatch(name, int(places[0]), abs(found.error / length) / 4)
        choices = [at for at, step in enumerate(self.program.body) if step.op in _CHOICES]
        suspects = self._reached(name, self.program.kinks) or self._reached(name, choices)
        return Wrong((suspects or self.program.body[-1:])[0], message, mismatch)

    def _in_float64(self, name: str) -> Array:
        if not hasattr(self, "_exact"):
            program = self.program.with_vectors(self.program.cotangents, {}).with_steps(widened)
            program = program.with_arrays(lambda e: wide(e) if is_floating(e) else e)
            self._exact = Oracle(program).answer.facts
        return np.asarray(self._exact[Fact(Aspect.GRADIENT, name)])

    def _mismatch(self, name: str, at: int, tolerance: float) -> Mismatch | None:
        """`at` counts the parts of complex numbers, and the whole number is then compared."""
        actual, slope = self.gradients[name], 0j
        ways = (1, 1j) if is_complex(actual) else (1,)
        at //= len(ways)
        is_it = (np.arange(actual.size) == at).reshape(actual.shape)
        step = 2.0**-20 * max(abs(self._inputs[name].array.flat[at]), 1)
        for way in ways:
            ahead, behind = (self._terms({name: sign * step * is_it}) for sign in (way, -way))
            if ahead is None or behind is None:
                return None
            slope += way * np.nansum(ahead - behind) / (2 * step)
        expected = np.where(is_it, slope if is_complex(actual) else slope.real, 0).astype(
            actual.dtype
        )
        tolerance = min(tolerance, 1e30)
        return Mismatch(Fact(Aspect.GRADIENT, name), expected, actual, tolerance, ~is_it)


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([as_pairs(wide(each)).ravel() for each in arrays])


def _shaped(numbers: Array, like: Array) -> Array:
    """Undoes `_joined` for one array."""
    return (from_pairs(numbers.reshape(-1, 2)) if is_complex(like) else numbers).reshape(like.shape)


def _eps_of(array: Array) -> float:
    return float(ml_dtypes.finfo(array.dtype).eps)
