"""Holds the gradients of a trial to finite differences of the subject."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.blackbox.domains import domain_of
from gradspec.blackbox.faults import Fault, describe, spelt, wrong, wrong_element
from gradspec.blackbox.tensors import like, read, torch, values_of
from gradspec.blackbox.trial import Quantity, Trial
from gradspec.model.arrays import Array, dtype_of_parts, largest_finite
from gradspec.oracle.slopes import Slope, Slopes

# In float64, one direction shows an error in any element. Rounding can drown that in other dtypes.
_SINGLE_ELEMENTS = 12
_FLOAT32_EPS = 2.0**-23


def rounding_of(trial: Trial, eps: float) -> tuple[float, float, float]:
    """The last three arguments of `Slopes`."""
    gradient_eps = 2 * eps if eps > _FLOAT32_EPS else max(64 * eps, 1e-7)
    cotangents = (largest_finite(read(each)) for each in trial.point.cotangents.values())
    residue = min(trial.eps, _FLOAT32_EPS) * 16 * max(cotangents, default=0)
    return trial.eps, gradient_eps, residue + trial.eps * 4 * trial.largest_part


class Differences:
    """Of the values for a gradient, and of the order below for a higher one.

    `eps` is that of the user's dtype, where the trial is in a wider one.
    """

    def __init__(self, trial: Trial, quantity: Quantity, eps: float) -> None:
        self.trial, self.quantity = trial, quantity
        point, of = trial.point, quantity.of
        self._tensor = point.values[of] if isinstance(of, str) else point.cotangents[of]
        self._at, self._rng = read(self._tensor), np.random.default_rng(0)
        self._domain = trial.subject.domains.get(str(of)) or domain_of(values_of(self._tensor), eps)
        dtype = dtype_of_parts(str(self._tensor.dtype))
        self._slopes = Slopes(
            self._terms_at, self._at, dtype, self._terms_of(trial), *rounding_of(trial, eps)
        )

    def _terms_of(self, trial: Trial) -> Array:
        point, below = self.trial.point, self.quantity.order - 1
        weights: Any = (point.cotangents, point.directions, point.outer)[below]
        with np.errstate(all="ignore"):
            terms = [(trial.seen[Quantity(below, k)] * read(w)).ravel() for k, w in weights.items()]
        return np.concatenate([np.zeros(0), *terms])

    def _terms_at(self, moved: Array) -> Array | None:
        trial, (order, of) = self.trial, self.quantity
        part = "values" if isinstance(of, str) else "cotangents"
        changed: Any = {**getattr(trial.point, part), of: like(self._tensor, moved)}
        point, use = replace(trial.point, **{part: changed}), replace(trial.use, order=order - 1)
        other = Trial(trial.subject, trial.fn, point, use, watches=False)
        is_alike = all(each.shape == trial.seen[q].shape for q, each in other.seen.items())
        return self._terms_of(other) if is_alike and not other.error else None

    def confirm(self, *, is_thorough: bool) -> bool:
        """Whether they confirm the gradient. Raises `Fault` if they contradict it."""
        gradient = self.trial.seen[self.quantity]
        if not gradient.size:
            return True
        self._require_finite(gradient)
        is_confirmed = False
        for direction in self._directions(gradient, is_thorough=is_thorough):
            is_confirmed |= self._test(gradient, direction)
        if not is_confirmed:  # An element on a limit of the domain may have left it.
            is_confirmed = self._test(gradient, self._uneven(may_cross=False))
        return is_confirmed

    def _test(self, gradient: Array, direction: Array) -> bool:
        direction = self._fitted(direction) * np.isfinite(gradient)
        if isinstance(found := self._slopes.test(gradient, direction), Slope):
            fault = self._fault(self._slopes.narrowed(gradient, found, self._fitted))
            raise replace(fault, is_by_differences=True)
        return found

    def _fitted(self, direction: Array) -> Array:
        return self._domain.fitted(direction, self._at)

    def _uneven(self, *, may_cross: bool = True) -> Array:
        shape = self._at.shape
        sizes = self._rng.uniform(0.5, 1, shape) * self._rng.choice([-1, 1], shape)
        return np.asarray(sizes * self._domain.room(self._at, may_cross=may_cross))

    def _directions(self, gradient: Array, *, is_thorough: bool) -> Iterator[Array]:
        yield self._uneven()
        # Along the gradient, a wrong factor adds up over all elements.
        yield np.copysign(self._uneven(), gradient)
        if self.trial.eps >= _FLOAT32_EPS and is_thorough:
            places = np.linspace(0, gradient.size - 1, _SINGLE_ELEMENTS).astype(int)
            for place in dict.fromkeys(places):
                yield self._uneven() * (np.arange(gradient.size) == place).reshape(gradient.shape)

    def _require_finite(self, gradient: Array) -> None:
        is_narrow = self._tensor.dtype is torch.float16  # It overflows at 65504.
        is_lost = np.isnan(gradient) if is_narrow else ~np.isfinite(gradient)
        has_meaning = np.isfinite(self._slopes.centre).all() and np.isfinite(self._at).all()
        if not is_lost.any() or not has_meaning or self.trial.point.is_degenerate:
            return
        if self._slopes.is_bounded(self._fitted(self._uneven() * is_lost)):
            source, largest = "finite differences give a finite one", np.finfo(float).max
            at = int(is_lost.argmax())
            raise wrong_element(self.trial, self.quantity, at, (-largest, largest), source)

    def _fault(self, slope: Slope) -> Fault:
        trial, quantity, places = self.trial, self.quantity, np.flatnonzero(slope.direction)
        # Halfway to the wrong value, which a mended kernel meets in any precision.
        slack = max(slope.bound, abs(slope.error) / 4)
        if len(places) == 1:
            length = float(slope.direction.flat[places[0]])
            right, slack = slope.measured / length, slack / abs(length)
            source = (
                f"finite differences give {right:.{known_digits(right, slope.bound / length)}g}"
            )
            limits = right - slack, right + slack
            return wrong_element(trial, quantity, int(places[0]), limits, source)
        direction = torch.from_numpy(np.asarray(slope.direction, np.float32))
        slope_of = f"({trial.code_as_seen(quantity)} * direction).nansum().item()"
        digits = known_digits(slope.measured, slope.bound)
        what = (
            f"{describe(trial, quantity)} gives the slope {slope.claimed:.7g} along a direction, "
            f"but finite differences give {slope.measured:.{digits}g}"
        )
        check = f"assert abs({slope_of} - {slope.measured!r}) <= {slack:.3g}"
        return wrong(trial, quantity, what, [f"direction = {spelt(direction)}", check])


def known_digits(value: float, error: float) -> int:
    """As many as are known."""
    with np.errstate(all="ignore"):
        return int(np.clip(np.nan_to_num(np.log10(np.abs(np.divide(value, error)))) + 1, 2, 7))
