"""What a subject must give at one point: by the reference, or else by finite differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.blackbox.envelope import Envelope, envelope
from gradspec.blackbox.faults import Fault, describe, wrong, wrong_element
from gradspec.blackbox.subject import Subject
from gradspec.blackbox.tensors import is_floating, like, read, torch, widened
from gradspec.blackbox.trial import Point, Quantity, Trial, Use
from gradspec.model.arrays import Array, gaps, largest_finite

_NOISY_PAIRS = 6


def mapped(point: Point, change: Callable[[Any], Any]) -> Point:
    return replace(
        point,
        values={name: change(each) for name, each in point.values.items()},
        cotangents={at: change(each) for at, each in point.cotangents.items()},
        directions={name: change(each) for name, each in point.directions.items()},
        outer={key: change(each) for key, each in point.outer.items()},
    )


def in_dtype(point: Point, dtype: Any) -> Point:
    return mapped(point, lambda each: widened(each, dtype))


class Truth:
    """A run of `fn` that others must agree with, as far as rounding in `eps` lets them.

    `narrow` is the point in the subject's own dtypes, where the run is in a wider one.
    """

    def __init__(
        self,
        subject: Subject,
        fn: Callable[..., Any],
        point: Point,
        use: Use,
        source: str,
        narrow: Point | None = None,
    ) -> None:
        self.subject, self.fn, self.source, self.narrow = subject, fn, source, narrow
        self._use = use
        self.trial = self._run(point)
        self._others: list[dict[Quantity, Array]] = []
        self._has_noise = False
        # What no comparison could tell from zero.
        self.unjudged: set[Quantity] = set()
        # Whether the reference or finite differences have confirmed a derivative of its order.
        self.is_confirmed = False

    def _run(self, point: Point) -> Trial:
        return Trial(self.subject, self.fn, point, self._use, watches=False)

    def fault_in(self, trial: Trial, orders: range = range(4)) -> Fault | None:
        """Noisy runs are made only once something differs."""
        fault = self._first_fault(trial, orders)
        if fault and not self._has_noise:
            self.add_noise(trial.eps)
            return self._first_fault(trial, orders)
        return fault

    def add_noise(self, eps: float) -> None:
        if not self._has_noise:
            self._has_noise = True
            self._others += [each.seen for each in self._noisy_runs(eps)]

    def _noisy_runs(self, eps: float) -> Iterator[Trial]:
        """In opposite pairs, so that a tie falls both ways."""
        narrow = self.narrow
        if narrow:
            yield self._run(narrow)
        for pair in range(_NOISY_PAIRS):
            for sign in (1, -1):
                size = sign * (eps / 2 if narrow else eps)
                yield self._run(self._shaken(self.trial.point, size, pair))
                if narrow and pair == 0:
                    yield self._run(self._shaken(narrow, sign * eps, pair))

    def _shaken(self, point: Point, size: float, seed: int) -> Point:
        rng = np.random.default_rng(seed)
        constants = {id(e) for n, e in point.values.items() if n not in self.subject.tracked}

        def shake(tensor: Any) -> Any:
            if not is_floating(tensor) or id(tensor) in constants:
                return tensor
            values = read(tensor)
            sizes = np.where(values == 0, abs(size) * largest_finite(values) or size**2, values)
            return like(tensor, values + size * rng.uniform(-1, 1, values.shape) * sizes)

        with np.errstate(all="ignore"):
            return mapped(point, shake)

    def _is_at_a_pole(self, trial: Trial) -> bool:
        """The determinant of equal rows is a rounding error or zero, and its logarithm anything."""
        return trial.point.is_degenerate and any(
            np.isinf(actual).any() and not self._envelope(quantity, trial).tells
            for quantity, actual in trial.seen.items()
            if not quantity.order and quantity in self.trial.seen
            if actual.shape == self.trial.seen[quantity].shape
        )

    def _first_fault(self, trial: Trial, orders: range) -> Fault | None:
        if self._has_noise and self._is_at_a_pole(trial):
            self.unjudged.update(trial.seen)
            return None
        for quantity, actual in trial.seen.items():
            if quantity.order not in orders or quantity not in self.trial.seen:
                continue
            if fault := self._wrong_kind(trial, quantity):
                return fault
            right = self._envelope(quantity, trial)
            outside = right.outside(actual, is_gradient=quantity.order > 0)
            outside &= ~_overflows(right.centre, actual, trial, is_paired=quantity in trial.paired)
            if outside.any():
                at = int(np.where(outside, gaps(right.centre, actual), -1).argmax())
                limits = right.low.flat[at], right.high.flat[at]
                source = f"{self.source} {right.centre.flat[at]:.7g}"
                source += self._if_close(right.centre, actual, trial) * (not quantity.order)
                return wrong_element(trial, quantity, at, limits, source)
            if not right.tells:
                self.unjudged.add(quantity)
        return None

    def _wrong_kind(self, trial: Trial, quantity: Quantity) -> Fault | None:
        what, code = describe(trial, quantity), trial.code[quantity]
        is_complex, kinds = quantity in self.trial.paired, ("real", "complex")
        if (quantity in trial.paired) != is_complex:
            what += f" is {kinds[not is_complex]}, but {self.source} a {kinds[is_complex]} tensor"
            return wrong(trial, quantity, what, [f"assert {code}.is_complex() is {is_complex}"])
        actual, shape = trial.shape_of(quantity), self.trial.shape_of(quantity)
        if actual != shape:
            what += f" has the shape {list(actual)}, but {self.source} {list(shape)}"
            return wrong(trial, quantity, what, [f"assert {code}.shape == {shape}"])
        return None

    def _if_close(self, right: Array, actual: Array, trial: Trial) -> str:
        """Seven digits may not show the difference, and its cause may be TF32 or autocast."""
        gap, is_reference = gaps(right, actual).max(), self.fn is not self.subject.fn
        if not (is_reference and trial.eps < 1e-4 and gap < largest_finite(right) / 100):
            return ""
        return (
            f"; none differs by more than {gap:.1g}, so if either computes with fewer digits on "
            "purpose, give inputs of such a dtype"
        )

    def _envelope(self, quantity: Quantity, trial: Trial) -> Envelope:
        seen, point = self.trial.seen, self.trial.point
        if quantity.order:
            terms = [e for q, e in seen.items() if 0 < q.order <= quantity.order]
            terms += map(read, point.cotangents.values())
        else:
            terms = [read(each) for each in point.values.values() if is_floating(each)]
        others = [each[quantity] for each in self._others if quantity in each]
        eps = 0 if trial.is_exact(quantity) else trial.eps
        ambient = max(map(largest_finite, terms), default=0) * self._has_noise
        least_scale = self.trial.largest_part if quantity.order else 0
        return envelope(seen[quantity], others, eps, ambient, least_scale)


def _overflows(right: Array, actual: Array, trial: Trial, *, is_paired: bool) -> Array:
    """Where the right value is beyond the range of the subject's dtype, at either end."""
    ranges = [
        torch.finfo(e.dtype)
        for e in (*trial.point.values.values(), *trial.outputs)
        if is_floating(e)
    ]
    largest = min((each.max for each in ranges), default=np.inf)
    smallest = max((each.tiny for each in ranges), default=0)
    is_large = (np.abs(right) > largest / 2) & (actual == np.copysign(np.inf, right))
    if is_paired:  # Arithmetic on an infinite part spoils both (CPLX-4).
        is_large = (np.abs(right) > largest / 2).any(-1, keepdims=True) & ~np.isfinite(actual)
    return np.asarray(is_large | (np.abs(right) < smallest) & (np.abs(actual) < smallest))
