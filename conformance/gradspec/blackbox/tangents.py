"""Holds a tangent to finite differences of what it is the tangent of."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.blackbox.differences import known_digits, rounding_of
from gradspec.blackbox.domains import domain_of
from gradspec.blackbox.faults import Fault, describe, spelt, wrong, wrong_element
from gradspec.blackbox.tensors import like, read, shape_as_read, torch, values_of
from gradspec.blackbox.trial import Quantity, Trial
from gradspec.model.arrays import Array, dtype_of_parts
from gradspec.oracle.slopes import Slope, Slopes


def _cached(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    of_bytes = functools.cache(lambda data: function(np.frombuffer(data)))
    return lambda vector: of_bytes(vector.tobytes())


class TangentDifferences:
    """All tensors that have a tangent move at once, as one vector.

    `eps` is that of the user's dtype, where the trial is in a wider one.
    """

    def __init__(self, trial: Trial, quantity: Quantity, eps: float) -> None:
        self.trial, self.quantity, self._eps = trial, quantity, eps
        self._below, self._rng = (
            quantity._replace(order=quantity.order - 1),
            np.random.default_rng(0),
        )
        given: dict[Any, Any] = {**trial.point.values, **trial.point.cotangents}
        self._tensors = {key: given[key] for key in trial.use.moved}
        self._at = np.concatenate([read(each).ravel() for each in self._tensors.values()])
        self._centre = trial.seen[self._below]
        # All weights take the same steps.
        self._values_at, self._tangent_along = _cached(self._values), _cached(self._tangent)

    @np.errstate(all="ignore")
    def confirm(self) -> bool:
        """Whether they confirm the tangent. Raises `Fault` if they contradict it."""
        tangent = self.trial.seen[self.quantity]
        if not (tangent.size and self._at.size):
            return not tangent.size
        self._require_finite(tangent)
        sizes = self._uneven(tangent.shape) * np.isfinite(tangent) * np.isfinite(self._centre)
        # An element on a limit of the domain may leave it.
        for may_cross in (True, False) if sizes.any() else ():
            direction = self._direction(may_cross=may_cross)
            self._test(sizes, direction)
            # Only with the signs of the rise does a wrong factor add up, so only that confirms.
            aligned = np.copysign(sizes, np.nan_to_num(self._rough_slopes(direction)))
            if self._test(aligned, direction):
                return True
        return False

    def _test(self, weights: Array, direction: Array) -> bool:
        if not isinstance(found := self._found(weights, direction), Slope):
            return found
        # One element makes a clearer message, if it shows the fault alone.
        errors = self._tangent_along(direction) - self._rough_slopes(direction)
        at = int(np.nan_to_num(np.abs(errors * weights)).argmax())
        single = (np.arange(weights.size) == at).reshape(weights.shape).astype(float)
        if isinstance(alone := self._found(single, direction), Slope):
            found, weights = alone, single
        raise replace(self._fault(found, weights), is_by_differences=True)

    def _found(self, weights: Array, direction: Array) -> Slope | bool:
        def claimed(moved: Array) -> Array:
            return np.where(weights != 0, self._tangent_along(moved) * weights, 0).ravel()

        return self._slopes(weights).test(claimed, direction)

    def _slopes(self, weights: Array) -> Slopes:
        def weighted(values: Array) -> Array:
            return np.where(weights != 0, values * weights, 0).ravel()

        coarsest = max(self._tensors.values(), key=lambda each: torch.finfo(each.dtype).eps)
        return Slopes(
            lambda moved: weighted(self._values_at(moved)),
            self._at,
            dtype_of_parts(str(coarsest.dtype)),
            weighted(self._centre),
            *rounding_of(self.trial, self._eps),
        )

    def _rough_slopes(self, direction: Array) -> Array:
        step = self.trial.eps ** (1 / 3)
        ahead, behind = (self._values_at(self._at + each * direction) for each in (step, -step))
        return np.asarray((ahead - behind) / (2 * step))

    def _split(self, vector: Array) -> dict[Any, Any]:
        sizes = [math.prod(shape_as_read(each)) for each in self._tensors.values()]
        parts = zip(self._tensors.items(), np.split(vector, np.cumsum(sizes)), strict=False)
        return {key: like(each, part.reshape(shape_as_read(each))) for (key, each), part in parts}

    def _run(self, **changes: Any) -> Trial:
        trial = self.trial
        point = replace(trial.point, **changes)
        return Trial(trial.subject, trial.fn, point, trial.use, watches=False)

    def _with_tangents(self, direction: Array) -> Trial:
        return self._run(outer=self._split(direction))

    def _tangent(self, direction: Array) -> Array:
        return np.asarray(self._with_tangents(direction).seen.get(self.quantity, np.nan))

    def _values(self, moved: Array) -> Array:
        """NaN if the subject refuses them."""
        point, parts = self.trial.point, self._split(moved)
        values, cotangents = (
            {key: parts.get(key, each) for key, each in old.items()}
            for old in (point.values, point.cotangents)
        )
        found = self._run(values=values, cotangents=cotangents).seen.get(self._below)
        if found is None or found.shape != self._centre.shape:
            return np.full(self._centre.shape, np.nan)
        return found

    def _uneven(self, shape: tuple[int, ...]) -> Array:
        """Sixteenths, which a script spells exactly."""
        return np.asarray(self._rng.integers(8, 17, shape) * self._rng.choice([-1, 1], shape) / 16)

    def _direction(self, *, may_cross: bool) -> Array:
        parts = []
        for key, tensor in self._tensors.items():
            at = read(tensor)
            known = self.trial.subject.domains.get(str(key))
            domain = known or domain_of(values_of(tensor), self._eps)
            sizes = self._rng.uniform(0.5, 1, at.shape) * self._rng.choice([-1, 1], at.shape)
            room = domain.room(at, may_cross=may_cross) if at.size else at
            parts.append(np.ravel(domain.fitted(sizes * room, at)))
        return np.concatenate(parts)

    def _require_finite(self, tangent: Array) -> None:
        is_narrow = any(each.dtype is torch.float16 for each in self._tensors.values())
        is_lost = np.isnan(tangent) if is_narrow else ~np.isfinite(tangent)
        has_meaning = np.isfinite(self._centre).all() and np.isfinite(self._at).all()
        if not (is_lost.any() and has_meaning):
            return
        if self._slopes(is_lost.astype(float)).is_bounded(self._direction(may_cross=True)):
            source, largest = "finite differences give a finite one", np.finfo(float).max
            at = int(is_lost.argmax())
            raise wrong_element(self.trial, self.quantity, at, (-largest, largest), source)

    def _fault(self, slope: Slope, weights: Array) -> Fault:
        trial, quantity, right = self._with_tangents(slope.direction), self.quantity, slope.measured
        slack = max(slope.bound, abs(slope.error) / 4)
        source = f"finite differences give {right:.{known_digits(right, slope.bound)}g}"
        if np.flatnonzero(weights).size == 1 == weights.sum():
            limits = right - slack, right + slack
            return wrong_element(trial, quantity, int(weights.argmax()), limits, source)
        what = f"a weighted sum of {describe(trial, quantity)} is {slope.claimed:.7g}, but {source}"
        total = f"({trial.code_as_seen(quantity)} * _weights).nansum().item()"
        given = f"_weights = {spelt(torch.from_numpy(np.asarray(weights, np.float32)))}"
        return wrong(
            trial, quantity, what, [given, f"assert abs({total} - {right!r}) <= {slack:.3g}"]
        )
