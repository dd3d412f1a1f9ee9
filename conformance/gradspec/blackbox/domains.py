"""What an example tensor shows of the values that a function takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradspec.blackbox.pairs import as_pairs, from_pairs
from gradspec.model.arrays import Array, is_complex

# Where functions such as `log`, `logit`, `acos` and `acosh` end.
_EDGES = (-1, 0, 1)
_LARGE = 100


@dataclass(frozen=True)
class Domain:
    example: Array
    is_floating: bool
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
        has_rows = self.is_floating and x.ndim > 0 and x.shape[-1] > 1 and x.size > 0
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
        return self.is_floating and self.limits == (-np.inf, np.inf) and not self.traits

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
        if not self.is_floating:
            return self._integers(rng, shape)
        if "discrete" in self.traits:
            values = np.asarray(rng.choice(self._finite, shape))
        else:
            values = self._in_between(rng, shape)
        if "probabilities" in self.traits and values.size:
            values[..., 0] += ~values.any(-1)
            return np.asarray(values / values.sum(-1, keepdims=True))
        if "log-probabilities" in self.traits and values.size:
            return np.asarray(values - np.logaddexp.reduce(values, -1, keepdims=True))
        return values

    def _in_between(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        known = np.linspace(0, 1, self._finite.size)
        return np.asarray(np.interp(rng.random(shape), known, self._finite))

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


class ComplexDomain(Domain):
    """Its arrays hold pairs. A complex function has cuts and poles, but no edges."""

    @cached_property
    def _numbers(self) -> Array:
        return from_pairs(self.example)

    @cached_property
    def _finite(self) -> Array:
        """Their sizes."""
        return np.sort(np.abs(self._numbers[np.isfinite(self._numbers)]))

    @cached_property
    def limits(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @cached_property
    def traits(self) -> frozenset[str]:
        z = self._numbers
        is_square = z.ndim > 1 and z.shape[-1] == z.shape[-2] > 1 and (z != z.flat[:1]).any()
        with np.errstate(all="ignore"):
            close = 8 * self.eps * np.abs(z).max(initial=0)
            found = {
                "symmetric": is_square and np.abs(z - _adjoint(z)).max() <= close,
                "lower": is_square and not np.triu(z, 1).any(),
                "upper": is_square and not np.tril(z, -1).any(),
                "of one size": (np.abs(np.abs(z) - self._finite[:1].sum()) <= close).all(),
                "not finite": self._finite.size < z.size,
            }
        return frozenset(name for name, holds in found.items() if z.size and holds)

    @property
    def is_open(self) -> bool:
        parts = self.example.reshape(-1, 2)
        crosses_both_axes = ((parts < 0).any(0) & (parts > 0).any(0)).all()
        return bool(crosses_both_axes and not self.traits and self._finite[-1] > 1)

    def drawn(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Sizes in the example's range with its phases keep to a half-plane, a disc or a circle."""
        if self.is_matrix:
            rows, columns = shape[-2:]
            near = self.fitted(rng.random((*shape, 2))) / (4 * rows or 1)
            return np.asarray(self._finite[-1] * (as_pairs(np.eye(rows, columns) + 0j) + near))
        known = self._numbers[np.isfinite(self._numbers) & (self._numbers != 0)]
        if not known.size:
            return np.zeros((*shape, 2))
        return as_pairs(self._in_between(rng, shape) * rng.choice(known / np.abs(known), shape))

    def with_zeros(self) -> Array:
        values = self._numbers.copy()
        values.flat[[0, values.size // 2]] = 0
        return as_pairs(values)

    def room(self, at: Array, *, may_cross: bool) -> Array:
        """The cuts lie on the axes."""
        return np.asarray(super().room(at, may_cross=may_cross) * (may_cross | (at != 0)))

    def fitted(self, direction: Array, at: Array | None = None) -> Array:
        z = from_pairs(direction)
        if "symmetric" in self.traits and z.shape[-1] == z.shape[-2]:
            z = (z + _adjoint(z)) / 2
        z = np.tril(z) if "lower" in self.traits else z
        return as_pairs(np.triu(z) if "upper" in self.traits else z)


def domain_of(values: Array, eps: float, *, is_floating: bool = True) -> Domain:
    return (ComplexDomain if is_complex(values) else Domain)(as_pairs(values), is_floating, eps)


def _adjoint(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2).conj()


def _keeping_sums(direction: Array, weights: Array) -> Array:
    """No element moves farther than before, and the weighted sum of each row stays."""
    shares = np.abs(direction) / ((weights * np.abs(direction)).sum(-1, keepdims=True) + 1e-300)
    return np.asarray((direction - shares * (weights * direction).sum(-1, keepdims=True)) / 2)


def _sum_to_one(rows: Array, close: float) -> bool:
    return bool(np.abs(rows.sum(-1) - 1).max() <= close)
