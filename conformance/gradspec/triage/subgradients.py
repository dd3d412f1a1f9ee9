"""Which elements of a gradient a kink reaches, and what is valid there. The spec has it as KINK-10.

Nothing here runs until a backend's gradient is unlike the reference's in a program with a kink.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gradspec.judge.tolerance import MARGIN, scale, tolerance
from gradspec.model.arrays import Array, gaps, is_complex, wide
from gradspec.model.facts import FIRST_ORDER, HIGHER_ORDER, Aspect, Fact
from gradspec.oracle.answers import Oracle
from gradspec.oracle.sides import CONVENTIONS, NUDGE, Side, Sides, at_random, by_convention

# A smooth gradient moves too when its input moves by a nudge, but by less than this of its size.
_SMOOTH = 64 * NUDGE
# Sides are tried in rounds, until the gradient is explained or some rounds have not helped.
_ROUND, _PATIENCE, _PATIENCE_WHEN_NEAR = 8, 2, 12
_MOST_SIDES, _FEWEST_SIDES, _MOST_ELEMENTS_KEPT = 400, 32, 30_000_000
# Up to so many elements at kinks, every linear relation among them is checked.
_MOST_RELATED = 200
# Once so many equal inputs are reached, and the sides have run out, the others count as reached.
_LONG_TIE = 16
# One kink gives an element at most this many values.
_FEW_VALUES = 4


class Ruling(NamedTuple):
    """Masks over one gradient."""

    reached: Array
    # Beyond rounding, and no subgradient.
    invalid: Array
    # A second derivative that does not exist from either side.
    meaningless: Array


class Ranges(NamedTuple):
    reached: Array
    unbounded: Array
    low: Array
    high: Array
    rounding: Array
    slack: Array


class Valid(NamedTuple):
    """Over the real gradients of one pass, end to end."""

    reached: Array
    low: Array
    high: Array
    may_be_nan: Array
    meaningless: Array
    # These elements may move from the answer only along the rows of `spanned`, up to `leeway`.
    related: Array
    spanned: Array
    leeway: float


class Subgradients:
    """All the passes of a program share the sides that were tried."""

    def __init__(self, oracle: Oracle) -> None:
        self.answer, self.sides = oracle.with_spread(), Sides(oracle.program)
        self.centre = self.sides.gradients(None) or {}
        self.samples: list[dict[Fact, Array]] = []
        self.unbounded = {fact: np.zeros(each.shape, bool) for fact, each in self.centre.items()}
        self.tried = 0
        # Whether the sides ran out while they were still explaining elements.
        self.is_cut_short = False
        size = sum(each.size for each in self.centre.values()) + 1
        self.most = int(np.clip(_MOST_ELEMENTS_KEPT // size, _FEWEST_SIDES, _MOST_SIDES))
        for number in range(len(CONVENTIONS)):
            self._try(by_convention(number), tests_growth=number % 3 == 0)
        self._try(at_random(0, []), tests_growth=True)

    def rule_on(self, actual: Mapping[Fact, Array]) -> dict[Fact, Ruling]:
        """`actual` holds the gradients of one pass, since a tie can be shared among inputs."""
        best, idle, start = (0, 0, 0), 0, self.tried
        while True:
            judged = _Pass(self, actual)
            rulings = judged.rulings()
            doubted = [each.invalid for each in rulings.values()]
            unreached = [each.invalid & ~each.reached for each in rulings.values()]
            progress = (_count(doubted), _count(unreached), judged.rank)
            idle = 0 if progress != best else idle + 1
            patience = _PATIENCE_WHEN_NEAR if judged.is_near else _PATIENCE
            # One element that has not yet won its tie breaks the sum of all the others. A lead that
            # they all get is none, so it has a last round to itself.
            has_last_round = 0 < progress[1] < progress[0]
            if not progress[0] or idle >= patience + has_last_round:
                return rulings
            if self.tried >= self.most:
                self.is_cut_short |= idle < _PATIENCE and self.tried > start + idle * _ROUND
                return judged.rulings(pools_ties=self.is_cut_short and judged.aspect in FIRST_ORDER)
            best = progress
            self._try_a_round(doubted if idle < patience else unreached)

    def all_valid(self, facts: Sequence[Fact]) -> Valid | None:
        """For the gradients of one pass, before any is seen. `None` if the sides run out."""
        best, idle = (0, 0), 0
        while self.tried < self.most:
            gradients = _Pass(self, {fact: self.answer.facts[fact] for fact in facts})
            valid = gradients.valid()
            progress = (int(valid.reached.sum()), len(valid.spanned))
            best, idle = progress, idle + 1 if progress == best else 0
            if idle >= (_PATIENCE_WHEN_NEAR if best[0] > _LONG_TIE else _PATIENCE):
                return valid if valid.related.sum() <= _MOST_RELATED else None
            self._try_a_round(gradients.parted(~valid.reached))
        return None

    def _try_a_round(self, doubted: list[Array]) -> None:
        for number in range(self.tried, self.tried + _ROUND):
            kind = number % _ROUND // 2
            random = at_random(number, doubted if kind > 1 else [])
            self._try(random if kind else by_convention(number))

    def _try(self, side: Side, *, tests_growth: bool = False) -> None:
        self.tried += 1
        if not (near := self.sides.gradients(side)):
            return
        self.samples.append(near)
        further = self.sides.gradients(side, 16 * NUDGE) if tests_growth else None
        for fact, each in (further or {}).items():
            floor = _SMOOTH * scale(self.answer, fact)
            self.unbounded[fact] |= np.abs(near[fact]) > 1.05 * np.abs(each) + floor


def _count(masks: list[Array]) -> int:
    return sum(int(each.sum()) for each in masks)


class _Pass:
    """The gradients of one backward pass, end to end in one vector."""

    def __init__(self, known: Subgradients, actual: Mapping[Fact, Array]) -> None:
        self.answer = answer = known.answer
        self.facts, self.aspect = list(actual), next(iter(actual)).aspect
        # The two parts of a complex gradient stand side by side, as two real ones.
        self.shapes = [(*each.shape, 1 + is_complex(each)) for each in actual.values()]
        self.actual = self._joined(actual)
        self.expected, self.centre = self._joined(answer.facts), self._joined(known.centre)
        self.samples = np.array([self._joined(each) for each in [known.centre, *known.samples]])
        self.tolerance = self._joined({f: tolerance(answer, f) for f in actual})
        self.floor = _SMOOTH * self._joined({f: scale(answer, f) for f in actual})
        self.undefined = self._joined({f: answer.undefined(f) for f in actual}) > 0
        self.unbounded = self._joined(known.unbounded) > 0
        self.meets_nan, self.rank = known.sides.meets_nan, 0
        # Whether a side that has not been tried might well explain what is invalid.
        self.is_near = False

    def _joined(self, by_fact: Mapping[Fact, Array | float]) -> Array:
        def real_numbers(values: Array, shape: tuple[int, ...]) -> Array:
            parts = [values.real, values.imag] if is_complex(values) else [values]
            return np.broadcast_to(np.stack(parts, -1), shape).ravel()

        return np.concatenate(
            [*map(real_numbers, (wide(by_fact[e]) for e in self.facts), self.shapes)]
        )

    def _ranges(self, near: Array, *, pools_ties: bool = False) -> Ranges:
        """`pools_ties` is for ties so long that not every element has had its turn to win."""
        low, high = np.fmin.reduce(self.samples), np.fmax.reduce(self.samples)
        if pools_ties:
            groups, falls, rises = self._equal_inputs(), np.zeros_like(low), np.zeros_like(low)
            np.fmin.at(falls, groups, low - self.centre)
            np.fmax.at(rises, groups, high - self.centre)
            is_long = (np.bincount(groups, high - low > self.floor) >= _LONG_TIE)[groups]
            low = np.where(is_long, self.centre + falls[groups], low)
            high = np.where(is_long, self.centre + rises[groups], high)
        # At the edge of a domain the one valid gradient is the infinite limit (KINK-6).
        reached = (high - low > self.floor) & np.isfinite(self.expected)
        unbounded = self.unbounded & reached
        rounding = MARGIN * self.answer.precision.eps * np.abs(np.clip(near, low, high))
        slack = np.fmax(self.tolerance, rounding) + self.floor
        width = np.where(self._has_many_values(reached), high - low, 0)
        # A side is a nudge away, so its gradient is not quite the limit, even if the answer is 0.
        width = width + _SMOOTH * np.nan_to_num(np.where(reached, high - low, 0), posinf=0)
        low = np.where(unbounded & (low < 0), -np.inf, low - width - slack)
        high = np.where(unbounded & (high > 0), np.inf, high + width + slack)
        return Ranges(reached, unbounded, low, high, rounding, slack)

    def _meaningless(self) -> Array:
        is_open = self.unbounded | ~np.isfinite([*self.samples, self.expected]).all(0)
        return np.asarray(is_open & (self.aspect in HIGHER_ORDER))

    @np.errstate(all="ignore")
    def valid(self) -> Valid:
        furthest = np.take_along_axis(self.samples, np.abs(self.samples).argmax(0)[None], 0)[0]
        reached, unbounded, low, high, _, slack = self._ranges(furthest)
        related = reached & ~unbounded & np.isfinite(self.samples).all(0)
        related &= self.aspect is not Aspect.SECOND_GRADIENT
        spanned, floor = self._spanned(related & (related.sum() <= _MOST_RELATED))
        leeway = float(np.linalg.norm(slack[related]) + np.linalg.norm(floor))
        may_be_nan = reached & ((np.isinf(low) & np.isinf(high)) | self.meets_nan)
        return Valid(reached, low, high, may_be_nan, self._meaningless(), related, spanned, leeway)

    @np.errstate(all="ignore")
    def rulings(self, *, pools_ties: bool = False) -> dict[Fact, Ruling]:
        ranges = self._ranges(self.actual, pools_ties=pools_ties)
        reached, unbounded, low, high, rounding, slack = ranges
        is_between = (low <= self.actual) & (self.actual <= high)
        has_no_slope = (np.isinf(low) & np.isinf(high)) | self.meets_nan
        valid = reached & (is_between | (np.isnan(self.actual) & has_no_slope))
        meaningless = self._meaningless()
        if self.aspect is Aspect.COTANGENT_GRADIENT:  # The tangent of a NaN may be NaN.
            facts = self.answer.facts
            results = self._joined({f: facts[Fact(Aspect.KEPT, f.subject)] for f in self.facts})
            meaningless |= np.isnan(results) & np.isnan(self.actual)
        differs = gaps(self.expected, self.actual) > self.tolerance
        differs &= ~self.undefined & ~meaningless
        invalid = differs & ~valid
        if self.aspect is not Aspect.SECOND_GRADIENT:
            related = reached & ~unbounded & ~invalid
            related &= np.isfinite([*self.samples, self.actual]).all(0)
            if differs[related].any():
                # The slack of many elements that have not moved must not hide one that has.
                used = np.fmin(slack, 2 * gaps(self.expected, self.actual) + rounding + self.floor)
                invalid[related] = self._breaking_relations(
                    related, used[related], differs[related]
                )
        is_near = np.abs(self.actual - self.expected) <= 2 * (high - low)
        self.is_near = bool((reached & is_near)[invalid].all())
        masks = (self.parted(each) for each in (reached, invalid, meaningless))
        return {fact: Ruling(*each) for fact, *each in zip(self.facts, *masks, strict=True)}

    def parted(self, joined: Array) -> list[Array]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes])
        parts = zip(np.split(joined, ends[:-1]), self.shapes, strict=True)
        return [np.asarray(part.reshape(shape).any(-1)) for part, shape in parts]

    def _equal_inputs(self) -> Array:
        """For each element of a first gradient, a number that those with an equal input share."""
        facts = self.answer.facts
        inputs = self._joined({f: facts[Fact(Aspect.VALUE, f.subject)] for f in self.facts})
        return np.unique(inputs, return_inverse=True)[1]

    def _has_many_values(self, reached: Array) -> Array:
        """In a model, an element sums so many kinks that no sample of sides shows its extremes."""
        many = np.zeros_like(reached)
        if self.answer.has_arbitrary_values:
            steps = np.diff(np.sort(self.samples[:, reached], 0), axis=0)
            many[reached] = (steps > self.floor[reached]).sum(0) >= _FEW_VALUES
        return many

    def _moves(self, related: Array) -> tuple[Array, Array]:
        """From side to side, and how much of that a smooth gradient has too."""
        moves = self.samples[:, related] - self.centre[related]
        return moves, self.floor[related] + _SMOOTH * np.abs(moves).max(0)

    def _spanned(self, related: Array) -> tuple[Array, Array]:
        moves, floor = self._moves(related)
        _, lengths, directions = np.linalg.svd(moves, full_matrices=False)
        return directions[lengths > np.linalg.norm(floor) * len(moves) ** 0.5], floor

    def _breaking_relations(self, related: Array, slack: Array, differs: Array) -> Array:
        """What all sides agree on, such as the sum of a tie's shares, must hold."""
        moves, floor = self._moves(related)
        moved = self.actual[related] - self.expected[related]
        if related.sum() <= _MOST_RELATED:
            spanned, _ = self._spanned(related)
            self.rank = len(spanned)
            left = moved - spanned.T @ (spanned @ moved)
            if np.linalg.norm(left) <= np.linalg.norm(slack + floor):
                return np.zeros_like(differs)
            # Every relation that is broken counts, since a known failure may explain the worst.
            least = np.minimum(np.abs(left[differs]).max() / 2, slack + floor)
            return np.asarray(differs & (np.abs(left) >= least))
        if self.aspect not in FIRST_ORDER:
            return np.zeros_like(differs)
        # Too many to span. Ties are among equal inputs, so their sums are what may be fixed.
        groups = self._equal_inputs()[related]
        sums = np.abs([np.bincount(groups, each) for each in moves]).max(0)
        is_fixed = sums <= np.bincount(groups, floor)
        is_kept = np.abs(np.bincount(groups, moved)) <= np.bincount(groups, slack + floor)
        return np.asarray(differs & (is_fixed & ~is_kept)[groups])
