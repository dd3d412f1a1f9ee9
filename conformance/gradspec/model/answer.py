"""All that the judge knows of a program. The oracle writes it, and the store keeps it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradspec.model.arrays import Array, gaps, is_complex, wide
from gradspec.model.facts import DERIVATIVES, FORWARD_ONLY, Aspect, Fact, Stage
from gradspec.model.observation import Raised


class Precision(NamedTuple):
    """Of the coarsest dtype in the program."""

    eps: float
    tiny: float
    # The range of normal numbers.
    smallest: float
    largest: float


class Blame(NamedTuple):
    """The rules that a wrong fact breaks, where that depends on the program."""

    gradient: str
    requires_grad: str
    # The tensors that are computed or written directly. Others can only be wrong by aliasing.
    computed: tuple[str, ...]
    # The steps that write through `out=`.
    out_steps: tuple[int, ...]


@dataclass(frozen=True)
class Answer:
    # Each is an array or a `bool`.
    facts: Mapping[Fact, Any]
    outputs: tuple[str, ...]
    # The error that is due.
    refusal: Raised | None
    # By rule: the stages at which a refusal is as right as the true gradient.
    allowed_refusals: Mapping[str, tuple[Stage, ...]]
    # From this step on, a needless version check only `differs` (SAVE-2).
    first_write: int | None
    precision: Precision
    blame: Blame
    # Whether an operator was recorded at a point where it has no derivative.
    has_kink: bool
    # Whether that is a tie which the order of a sum decides, so that it has no convention.
    has_rounded_tie: bool
    # Whether a gradient is, by design, not the derivative.
    has_surrogate: bool
    # Whether a tensor was overwritten after it was saved.
    has_stale_tensor: bool
    # Whether its values were not chosen so that any sound formula keeps its digits.
    has_arbitrary_values: bool
    # Whether it is one formula of each element alone, so that each can be judged alone (OP-7).
    is_elementwise: bool
    # For a large case: no sum in it has more terms. Otherwise 0.
    longest_sum: int
    # How far each noisy run has moved a tensor. Empty until a backend's result calls for them.
    moves: Mapping[Fact, tuple[float, ...]] = field(default_factory=dict)

    @property
    def elements(self) -> int:
        return sum([each.size for each in self.facts.values() if not isinstance(each, bool)])

    def undefined(self, fact: Fact) -> Array:
        """The elements of a gradient that are NaN (UNDEF-5), or infinite by overflow."""
        expected = wide(self.facts[fact])
        if fact.aspect not in DERIVATIVES:
            return np.zeros(expected.shape, bool)
        # A sum of complex infinities has no agreed parts (CPLX-4).
        is_summed = is_complex(expected) and fact.aspect is Aspect.ACCUMULATED_GRADIENT
        has_limits = self.has_kink and not is_summed
        undefined = np.isnan(expected) if has_limits else ~np.isfinite(expected)
        if fact.aspect in FORWARD_ONLY:  # Nor has a NaN a tangent, as the mean of nothing shows.
            undefined = undefined | np.isnan(self.facts[Fact(Aspect.PRIMAL, fact.subject)])
        return np.asarray(undefined)

    def largest_gap(self, fact: Fact, other: Array) -> float:
        """Over the elements that are defined."""
        apart = gaps(self.facts[fact], other)
        return float(np.where(self.undefined(fact), 0, apart).max(initial=0))

    def spread(self, fact: Fact) -> float:
        """Infinite if noise can even change the tensor's shape, or make the program invalid."""
        return max(self.moves.get(fact, ()), default=0)
