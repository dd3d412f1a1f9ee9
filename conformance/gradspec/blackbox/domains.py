"""What an example tensor shows of the values that a function takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradspec.model.arrays import Array

# Where functions such as `log`, `logit`, `acos` and `acosh` end.
_EDGES = (-1, 0, 1)
_LARGE = 100


@dataclass(frozen=True)
class Domain:
    example: Array
    is_real: bool
    eps: float

    @cached_property
    def _finite(self) -> Array:
        return np.sort(self.example[np.isfinite(self.example)])

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The nearest edges that no element crosses."""
        least, most = self._finite.min(initial=np.inf), self._finite.max(initial=-np.inf)
        return (
            max((each for each in _EDGES if each <= least), default=-np.inf),
            min((each for each in _EDGES if each >= most), default=np.inf),
        )

    @cached_property
    def traits(self) -> frozenset[str]:
        x, close = self.example, 8 * self.eps
        is_square = x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1 and x.size and np.ptp(x) > 0
        has_rows = self.is_real and x.ndim > 0 and x.shape[-1] > 1 and x.size > 0
        with np.errstate(all="ignore"):
            found = {
                "symmetric": is_square
                and np.abs(x - x.swapaxes(-1, -2)).max() <= close * np.abs(x).max(),
                "lower": is_square and not np.triu(x, 1).any(),
                "upper": is_square and not np.tril(x, -1).any(),
                "probabilities": has_rows and x.min() >= 0 and _sum_to_one(x, close),
                "log-probabilities": has_rows and _sum_to_one(np.exp(x), 4 * close),
                "discrete": len(np.unique(x)) <= x.size // 4 or (x == np.round(x)).all(),
                "not finite": self._finite.size < x.size,
            }
        return frozenset(name for name, holds in found.items() if x.size and holds)

    @property
    def is_matrix(self) -> bool:
        """Whether it is a kind of matrix that elementwise draws would not be."""
        return not self.traits.isdisjoint({"symmetric", "lower", "upper"})

    @property
    def is_open(self) -> bool:
        """Whether nothing suggests that some real numbers are not allowed."""
        return self.is_real and self.limits == (-np.inf, np.inf) and not self.traits

    def takes(self, other: Domain) -> bool:
        (low, high), (other_low, other_high) = self.limits, other.limits
        return low <= other_low and other_high <= high and self.traits <= other.traits

    def drawn(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Other values in the example's range, with its traits."""
        x = self.example
        if self.is_matrix:
            return self._matrices(rng, shape)
        if not self._finite.size:
            return np.resize(x, shape) if x.size else np.zeros(shape)
        if not self.is_real:
            return self._integers(rng, shape)
        if "discrete" in self.traits:
            values = np.asarray(rng.choice(self._finite, shape))
        else:
            known = np.linspace(0, 1, self._finite.size)
            values = np.asarray(np.interp(rng.random(shape), known, self._finite))
        if "probabilities" in self.traits and values.size:
            values[..., 0] += ~values.any(-1)
            return np.asarray(values / values.sum(-1, keepdims=True))
        if "log-probabilities" in self.traits and values.size:
            return np.asarray(values - np.logaddexp.reduce(values, -1, keepdims=True))
        return values

    def _integers(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        x = self.example
        if x.ndim and x.shape[-1] > 2 and (np.sort(x) == np.arange(x.shape[-1])).all():
            return np.argsort(rng.random(shape))
        values = np.asarray(rng.choice(self._finite, shape))
        is_sorted = x.ndim and x.shape[-1] > 3 and (np.diff(x) >= 0).all()
        return np.sort(values) if is_sorted else values

    def _matrices(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Positive definite or with a strong diagonal, which suits any solver."""
        rows, columns = shape[-2:]
        size = np.abs(self._finite).max()
        near = self.fitted(rng.random(shape)) / (2 * rows or 1)
        return np.asarray(size * (np.eye(rows, columns) + near))

    def with_zeros(self) -> Array:
        values = self.example.copy()
        values.flat[[0, values.size // 2]] = 0
        return values

    def enlarged(self) -> Array:
        """To both sides so far that `exp` overflows."""
        x = self.example
        return np.asarray(x * np.maximum(_LARGE / np.where(x > 0, x.max(), -x.min()), 1))

    def room(self, at: Array, *, may_cross: bool) -> Array:
        """How far each element can move. `may_cross` is for those that lie on a limit."""
        finite = np.where(np.isfinite(at), at, 0)
        typical = float(np.sqrt((finite**2).mean())) or 1
        room = np.minimum(np.maximum(np.abs(finite), typical), 1) * np.isfinite(at)
        gap = np.abs(np.subtract.outer(finite, self.limits)).min(-1)
        return np.asarray(np.where(gap > 0, np.minimum(room, gap), room * may_cross))

    def fitted(self, direction: Array, at: Array | None = None) -> Array:
        """The part of a direction that keeps the traits, at the example or at other values."""
        if "symmetric" in self.traits and direction.shape[-1] == direction.shape[-2]:
            direction = (direction + direction.swapaxes(-1, -2)) / 2
        if "lower" in self.traits:
            direction = np.tril(direction)
        if "upper" in self.traits:
            direction = np.triu(direction)
        if "probabilities" in self.traits:
            return _keeping_sums(direction, np.ones(direction.shape))
        if "log-probabilities" in self.traits and not self.is_matrix:
            return _keeping_sums(direction, np.exp(self.example if at is None else at))
        return direction


def _keeping_sums(direction: Array, weights: Array) -> Array:
    """No element moves farther than before, and the weighted sum of each row stays."""
    shares = np.abs(direction) / ((weights * np.abs(direction)).sum(-1, keepdims=True) + 1e-300)
    return np.asarray((direction - shares * (weights * direction).sum(-1, keepdims=True)) / 2)


def _sum_to_one(rows: Array, close: float) -> bool:
    return bool(np.abs(rows.sum(-1) - 1).max() <= close)
