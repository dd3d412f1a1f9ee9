"""The choices from which a program is drawn: Hypothesis's, or those of a hash."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence

from gradspec.model.hashing import Choice, pick


class Rng:
    def __init__(self, below: Callable[[int], int]) -> None:
        self.below = below

    @staticmethod
    def seeded(seed: str) -> Rng:
        draws = itertools.count()
        return Rng(lambda stop: pick(f"{seed}/throw/{next(draws)}", range(stop)))

    def pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[self.below(len(choices))]

    def weighted(self, weights: Mapping[Choice, int]) -> Choice:
        return self.pick([choice for choice, weight in weights.items() for _ in range(weight)])

    def chance(self, percent: int) -> bool:
        """The lowest draw says no, so that Hypothesis shrinks towards plainer programs."""
        return self.below(100) >= 100 - percent
