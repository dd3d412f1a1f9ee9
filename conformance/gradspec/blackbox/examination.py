"""Judges the trials of one subject, and keeps account of what it could not judge."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.blackbox import effects
from gradspec.blackbox.account import Account, listed
from gradspec.blackbox.differences import Differences
from gradspec.blackbox.faults import Fault, describe, wrong_element
from gradspec.blackbox.refusals import is_garbled
from gradspec.blackbox.subject import Subject
from gradspec.blackbox.tangents import TangentDifferences
from gradspec.blackbox.tensors import is_floating, like, shape_as_read, torch
from gradspec.blackbox.trial import Point, Quantity, Trial, Use
from gradspec.blackbox.truth import Truth, in_dtype
from gradspec.model.arrays import gaps, largest_finite
from gradspec.model.errors import UsageError, first_line

_PLAIN = Use()


def error_of(trial: Trial) -> str:
    assert trial.error
    return f"{trial.stage} raises {type(trial.error).__name__}: {first_line(trial.error)}"


def _name_of(trial: Trial) -> str:
    return ", ".join(filter(None, [trial.point.name, trial.use.name])) or "on the example"


class Examination:
    def __init__(
        self, subject: Subject, reference: Callable[..., Any] | None, account: Account
    ) -> None:
        self.subject, self.reference, self.account = subject, reference, account
        self.rng = np.random.default_rng(0)
        # Whether the values depend on the seed, and so perhaps on the strides and the dtype.
        self.is_random = False
        # The widest dtype in which the subject computes the same function, if it is not its own.
        self.wide: Any = None
        # The outputs that require grad in the example. Elsewhere, one that does not has lost it.
        self.differentiable: set[int] = set()

    def of(self, subject: Subject) -> Examination:
        """Of the same callable, with other inputs."""
        other = copy.copy(self)
        other.subject = subject
        return other

    def run(self, point: Point, use: Use = _PLAIN, after: Trial | None = None) -> Trial:
        return Trial(self.subject, self.subject.fn, point, use, watches=True, after=after)

    def uneven(self, tensor: Any) -> Any:
        shape = shape_as_read(tensor)
        sizes = self.rng.integers(3, 20, shape) * self.rng.choice([-1, 1], shape)
        return like(torch.empty(0, dtype=tensor.dtype, device=tensor.device), sizes / 8)

    def with_vectors(self, point: Point, outputs: Iterable[Any]) -> Point:
        tracked = [name for name in self.subject.tracked if name in point.values]
        directions = {name: self.uneven(point.values[name]) for name in tracked}
        cotangents = {
            at: self.uneven(each)
            for at, each in enumerate(outputs)
            if each.requires_grad or at in self.differentiable
        }
        return replace(point, cotangents=cotangents, directions=directions)

    def get_to_know(self, plain: Trial) -> None:
        self.differentiable = set(plain.point.cotangents)
        again = self.run(plain.point, plain.use)
        self._require_success(again, may_refuse=False)
        if differing := _grossly_different(plain, again):
            quantity, at = differing
            if plain.seen[quantity].shape != again.seen[quantity].shape:
                raise UsageError("two equal calls give two shapes; seed any generator of its own")
            right, advice = plain.seen[quantity].flat[at], "seed any generator of its own"
            source = f"an equal call just before gave {right:.7g}; {advice}"
            slack = abs(right - again.seen[quantity].flat[at]) / 2
            raise wrong_element(again, quantity, at, (right - slack, right + slack), source)
        reseeded = self.run(plain.point, Use(order=0, seed=1))
        self.is_random = bool(_grossly_different(plain, reseeded))
        for dtype in (torch.float64, torch.float32):
            if plain.eps > torch.finfo(dtype).eps and plain.point.values:
                wide = self._widened(plain, dtype)
                if wide and wide.eps < plain.eps and not _grossly_different(plain, wide, 0):
                    self.wide = dtype
                    break

    def _widened(self, trial: Trial, dtype: Any) -> Trial | None:
        try:
            point = in_dtype(trial.point, dtype)
        except TypeError:  # The device lacks it.
            return None
        wide = Trial(self.subject, self.subject.fn, point, trial.use, watches=False)
        return None if wide.error else wide

    def completed(self, point: Point) -> Point:
        if point.cotangents:
            return point
        return self.with_vectors(point, self.run(point, Use(order=0)).outputs)

    def judge(self, point: Point, uses: Iterable[Use] = ()) -> Truth | None:
        """A point that is not the example, where the subject may refuse the values."""
        plain = self.run(point := self.completed(point))
        may_refuse = plain.stage == "forward" and not (plain.error and self._is_accepted(point))
        if not self._require_success(plain, may_refuse=may_refuse):
            return None
        self.compare(truth := self.truth_for(plain), uses)
        return truth

    def _is_accepted(self, point: Point) -> bool:
        reference, use = self.reference, Use(order=0)
        has_elements = all(each.numel() for each in point.values.values())
        trial = reference and Trial(self.subject, reference, point, use, watches=False)
        return bool(trial and not trial.error and has_elements and not point.is_degenerate)

    def truth_for(self, plain: Trial, *, is_example: bool = False) -> Truth:
        """Raises `Fault` unless the plain trial is right."""
        self.account.variations += 1
        order, use, judged = plain.use.order, plain.use.plain, None
        if self.subject.wrapping and not self.reference:
            self._hold_to_plain_tensors(plain)
        if self.reference:
            truth = self.by_reference(plain)
            judged = self._held_to_reference(plain, truth, is_example=is_example)
        if not judged:
            judged = self._by_differences(plain, is_example) if judged is None else judged
            truth = Truth(self.subject, self.subject.fn, plain.point, use, "the plain call gives")
        judged = {each: is_so for each, is_so in judged.items() if each.order in (0, order)}
        self._leave_unclear(plain, judged)
        orders = [q.order for q, is_so in judged.items() if is_so and plain.seen[q].size]
        truth.is_confirmed = order in orders
        if is_example:
            self.account.order = max([self.account.order, *orders])
        return truth

    def _hold_to_plain_tensors(self, trial: Trial) -> None:
        """Finite differences cannot see a wrong kernel whose derivative agrees with it."""
        subject, source = self.subject.on_plain_tensors(), "plain tensors give"
        truth = Truth(subject, subject.fn, trial.point, trial.use.plain, source)
        if truth.trial.error:
            self.leave(trial, f"the values, since on plain tensors {error_of(truth.trial)}")
        elif self.is_random and truth.fault_in(trial, range(1)):
            self.leave(trial, "the values, as plain tensors may get other random numbers")
        elif fault := truth.fault_in(trial):
            raise fault

    def _held_to_reference(
        self, plain: Trial, truth: Truth, *, is_example: bool
    ) -> dict[Quantity, bool] | None:
        """Whether each quantity was judged, or `None` if that is left to finite differences."""
        theirs = truth.trial
        if theirs.error and theirs.stage == "forward":
            self.leave(plain, f"the reference's {error_of(theirs)}")
            return None if is_example else {}
        if self.is_random and truth.fault_in(plain, range(1)):
            self.leave(plain, "the values, as the reference may draw other random numbers")
            return None
        if fault := truth.fault_in(plain):
            raise fault
        if theirs.error:
            self.note(plain, f"finite differences stand in for the reference: {error_of(theirs)}")
            return None
        _require_no_overflow(plain, theirs)
        return {each: each not in truth.unjudged for each in plain.seen}

    def _leave_unclear(self, trial: Trial, judged: Mapping[Quantity, bool]) -> None:
        if unclear := [describe(trial, each) for each, is_so in judged.items() if not is_so]:
            self.leave(trial, f"{listed(unclear)}: at a kink, not finite, or lost in rounding")

    def by_reference(self, plain: Trial) -> Truth:
        assert self.reference
        point, use = plain.point, plain.use.plain
        wide = in_dtype(point, torch.float64)
        narrow = point if plain.eps > torch.finfo(torch.float64).eps else None
        return Truth(self.subject, self.reference, wide, use, "the reference gives", narrow)

    def _by_differences(self, trial: Trial, is_thorough: bool) -> dict[Quantity, bool]:
        """In the widest dtype, and then in the subject's own if that gives something else."""
        order, subject = trial.use.order, self.subject
        if trial.point.is_degenerate and not all(
            is_floating(subject.example[name]) for name in trial.point.arguments
        ):
            return {}  # Repeated indices may be outside the domain.
        wide = self.wide and self._widened(trial, self.wide)
        if not wide:
            return confirmed(trial, trial.eps, is_thorough=is_thorough)
        _require_no_overflow(trial, wide)
        judged = confirmed(wide, trial.eps, is_thorough=is_thorough)
        truth = Truth(subject, subject.fn, wide.point, trial.use.plain, "")
        if trial.use.layouts or truth.fault_in(trial, range(order, order + 1)):
            return confirmed(trial, trial.eps, is_thorough=is_thorough)
        return judged

    def compare(self, truth: Truth, uses: Iterable[Use]) -> None:
        point = truth.narrow or truth.trial.point
        for use in uses:
            self.hold(truth, self.run(point, use))

    def hold(self, truth: Truth, trial: Trial) -> bool:
        """False for a refusal."""
        use, point = trial.use, trial.point
        moves_input = bool(use.arguments or use.layouts.keys() & point.values.keys())
        is_input = moves_input and trial.stage == "forward"
        # Backward may have overwritten a declared input, which autograd then notices.
        is_used_up = use.twice and self.subject.mutated and "inplace" in str(trial.error)
        may_refuse = bool(is_input or is_used_up or use.write or trial.stage == "a second call")
        # It forbids a function to use autograd itself.
        may_refuse |= use.context == "inference_mode"
        if not self._require_success(trial, may_refuse=may_refuse):
            return False
        self.account.variations += 1
        fault = truth.fault_in(trial)
        if fault and self.is_random and moves_input and truth.fault_in(trial, range(1)):
            self.leave(trial, "the values, as other strides may get other random numbers")
            self._leave_unclear(trial, self._by_differences(trial, False))
        elif fault:
            raise fault
        return True

    def _require_success(self, trial: Trial, *, may_refuse: bool) -> bool:
        """False for a refusal."""
        effects.require_no_write(trial)
        if not trial.error:
            return True
        if is_garbled(trial.error) or not (may_refuse or trial.is_refused):
            rule = "OP-1" if trial.stage == "forward" else "OP-3"
            raise Fault(trial, rule, error_of(trial)) from trial.error
        if trial.use.write and trial.stage != "forward":  # One of the two right answers.
            self.account.variations += 1
        else:
            self.note(trial, f"refused: {error_of(trial)}")
        return False

    def second_order(self, point: Point) -> None:
        trial = self.run(point, Use("to second order", order=2))
        if trial.error and trial.is_refused:
            why = first_line(trial.error)
            self.account.notes.append(f"it has no second gradient: {why}")
        elif self._require_success(trial, may_refuse=False):
            first = Truth(
                self.subject, self.subject.fn, point, _PLAIN, "without create_graph it is"
            )
            if fault := first.fault_in(trial):
                raise fault
            try:
                self.truth_for(trial, is_example=True)
            except Fault as fault:
                fault.what += "; mend it, mark backward once_differentiable, or set order=1"
                raise

    def note(self, trial: Trial, what: str) -> None:
        self.account.notes.append(f"{_name_of(trial)}: {what}")

    def leave(self, trial: Trial, what: str) -> None:
        self.account.unjudged.append(f"{_name_of(trial)}: {what}")


def confirmed(trial: Trial, eps: float, *, is_thorough: bool) -> dict[Quantity, bool]:
    """Which of its highest derivatives finite differences confirm. Raises `Fault`."""
    highest = [each for each in trial.seen if each.order == trial.use.order > 0]
    if trial.use.moved:
        return {each: TangentDifferences(trial, each, eps).confirm() for each in highest}
    return {e: Differences(trial, e, eps).confirm(is_thorough=is_thorough) for e in highest}


def _grossly_different(first: Trial, second: Trial, order: int = 2) -> tuple[Quantity, int] | None:
    """An element that differs in half of the digits, up to that order."""
    for quantity, values in second.seen.items():
        if quantity.order > order or quantity not in first.seen:
            continue
        old = first.seen[quantity]
        if old.shape != values.shape:
            return quantity, 0
        scale = max(largest_finite(e) for q, e in first.seen.items() if q.order == quantity.order)
        apart = np.where(np.isfinite(old) | (order > 0), gaps(old, values), 0)
        if (apart > first.eps**0.5 * scale).any():
            return quantity, int(apart.argmax())
    return None


def _require_no_overflow(trial: Trial, wide: Trial) -> None:
    """A result that is not finite, though nothing in the wider dtype is even large."""
    if trial.point.is_degenerate:
        return
    largest = min(torch.finfo(e.dtype).max for e in trial.point.values.values() if is_floating(e))
    is_tame = all((np.abs(each) < largest**0.5).all() for each in wide.seen.values())
    for quantity, values in trial.seen.items() if is_tame else ():
        right = wide.seen[quantity]
        if right.shape == values.shape and (is_lost := ~np.isfinite(values)).any():
            at = int(is_lost.argmax())
            source = f"in a wider dtype it is {right.flat[at]:.7g}"
            raise wrong_element(trial, quantity, at, (-largest, largest), source)
