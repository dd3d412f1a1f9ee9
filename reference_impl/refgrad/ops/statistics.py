"""Spread, correlation and the distribution of values."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..composite import Indices, Weights, composite
from ..dtypes import Array, Number
from ..errors import require
from ..geometry import places
from ..promotion import (
    Operand,
    floating,
    identical_floating,
    only_floating,
)
from ..registry import Forms
from ..tensors import Tensor
from .complex import squared_size
from .elementwise import where
from .flat import constant, note_kink
from .ranking import ascending, choose
from .reduce import Dims, axes_of, count_of, kept


def moments(input: Tensor, dims: Dims) -> tuple[Tensor, Tensor]:
    """The variance is taken about a constant, as kernels do that save the mean for backward.

    Any constant gives the same function, but the oracle's noise then sees what its rounding costs.
    """
    mean = input.mean(dims, True)
    pivot = mean.detach()
    return mean, squared_size(input - pivot).mean(dims, True) - squared_size(mean - pivot)


def _root(variance: Tensor) -> Tensor:
    vanishes = variance.le(0)  # KINK-1
    return where(vanishes, 0, where(vanishes, 1, variance).sqrt())


def _declare_spread(name: str, of_variance: Callable[[Tensor], Tensor]) -> None:
    def with_mean(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: Number | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The sum of squares is divided by the count, less `correction`."""
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
        count, (mean, variance) = count_of(dim, input.shape), moments(input, dim)
        freedom = max(count - (int(unbiased) if correction is None else correction), 0)
        spread, dropped = of_variance(variance * count / freedom), axes_of(dim, input.shape)
        return (spread, mean) if keepdim else (spread.squeeze(dropped), mean.squeeze(dropped))

    def alone(*args: Any, **kwargs: Any) -> Tensor:
        return with_mean(*args, **kwargs)[0]

    vars(alone)["__signature__"] = inspect.signature(with_mean)
    alone.__name__, with_mean.__name__ = name, f"{name}_mean"
    saves = "input result" if name == "std" else "input"
    composite("reduce", saves=saves, dtype=identical_floating)(alone)
    composite("reduce", Forms.FUNCTION, saves, dtype=identical_floating)(with_mean)


_declare_spread("var", lambda variance: variance)
_declare_spread("std", _root)


@composite("reduce", Forms.CALLS, "input fweights aweights", dtype=floating)
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Indices | None = None,
    aweights: Weights | None = None,
) -> Tensor:
    """A row is a variable. `fweights` counts each column, and `aweights` weighs it."""
    require(input.ndim <= 2, "expected a matrix of observations")
    rows = input if input.ndim == 2 else input.reshape(1, input.numel())
    weights = constant(np.ones(rows.shape[1]))
    for each in (fweights, aweights):
        if each is not None:
            fits = each.ndim <= 1 and each.numel() == len(weights) and (each.array >= 0).all()
            require(fits, "there must be one weight for each observation, and none below zero")
            weights = weights * each
    require(fweights is None or not fweights.is_floating_point(), "fweights must be integers")
    total = weights.sum()
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    centred = rows - (rows * weights).sum(1, True) / total
    freedom = total - lost
    return (
        centred * weights @ centred.mH / where(constant(freedom.array > 0), freedom, 0)
    ).squeeze()


@composite("reduce", Forms.CALLS, dtype=floating)
def corrcoef(input: Tensor) -> Any:
    covariance = cov.function(input)
    if not covariance.ndim:
        return covariance / covariance
    deviations = covariance.diagonal().real.sqrt()
    return covariance / deviations.unsqueeze(1) / deviations


def _declare_quantile(name: str, *, skips_nan: bool) -> None:
    def quantile(
        input: Tensor,
        q: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        shares = q if isinstance(q, Tensor) else constant(float(q))
        require(input.numel() and shares.ndim <= 1, "expected values, and one q or a vector")
        require(((shares.array >= 0) & (shares.array <= 1)).all(), "q must lie between 0 and 1")
        require(interpolation in _ROUNDINGS, f"there is no interpolation {interpolation!r}")
        rows = input.reshape(-1) if dim is None or not input.ndim else input
        rows = rows.movedim(dim or 0, -1)
        known = (rows.array == rows.array).sum(-1, keepdims=True)
        last = np.maximum(known - 1, 0) if skips_nan else np.full(known.shape, rows.shape[-1] - 1)
        ranks = shares.reshape(-1) * constant(last)
        if not skips_nan:  # A NaN comes last, and is every quantile.
            ranks = where(constant(known <= last), constant(last), ranks)
        exact = np.clip(ranks.array, 0, last)
        note_kink(exact * 2 % 1 == 0, q)
        low, high = (
            choose(rows, -1, functools.partial(_ranked, each(exact).astype(int))).values
            for each in _ROUNDINGS[interpolation]
        )
        found = low
        if interpolation in ("linear", "midpoint"):
            found = low.lerp(
                high, ranks - constant(np.floor(exact)) if interpolation == "linear" else 0.5
            )
        sizes = kept(dim, input.shape) if keepdim else rows.shape[:-1]
        return found.movedim(-1, 0).reshape((*shares.shape, *sizes))

    quantile.__name__ = name
    composite("reduce", saves="q", dtype=identical_floating)(quantile)


def _ranked(ranks: Array, rows: Array) -> Array:
    return np.take_along_axis(ascending(rows), ranks, -1)


# To the two ranks between which a quantile lies.
_ROUNDINGS: dict[str, Any] = {
    "linear": (np.floor, np.ceil),
    "midpoint": (np.floor, np.ceil),
    "lower": (np.floor, np.floor),
    "higher": (np.ceil, np.ceil),
    "nearest": (np.round, np.round),
}
_declare_quantile("quantile", skips_nan=False)
_declare_quantile("nanquantile", skips_nan=True)


@composite("reduce", order=0, dtype=only_floating)
def histc(input: Tensor, bins: int = 100, min: Number = 0, max: Number = 0) -> Tensor:
    values = input.detach().reshape(input.numel())
    low, high = float(min), float(max)
    if low == high and len(values):
        low, high = float(values.amin()), float(values.amax())
    low, high = (low - 1, high + 1) if low == high else (low, high)
    require(bins > 0, "there must be at least one bin")
    require(-math.inf < low < high < math.inf, f"cannot divide [{low}, {high}] into bins")
    inside = values.take_flat(places(values.shape)[(values.ge(low) & values.le(high)).array])
    chosen = np.clip(((inside - low) * bins / (high - low)).array, 0, bins - 1).astype(int)
    return constant(np.bincount(chosen, minlength=bins).astype(float))
