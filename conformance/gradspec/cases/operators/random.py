"""Calls of the operators that draw numbers. Support, quantiles and gradient are judged."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

from refgrad.geometry import Shape

from ..values import Domain
from .description import DEFAULT, Call, Operand, call, describes, over_shapes

SAMPLE = (2003,)
_SHAPES: list[Shape] = [(2, 3), (), (1,), (0, 3), (2, 3, 1, 2), SAMPLE]
_SHARES = (0.1, 0.5, 0.9)
# A right sample misses by six standard deviations about once in 500 million times.
_DEVIATIONS = 6


def share_at_most(name: str, drawn: str, bound: float, share: float) -> str:
    """A line of a reading: whether about this share of a sample is at most `bound`."""
    margin = _DEVIATIONS * math.sqrt(share * (1 - share) / SAMPLE[0])
    found = f"({drawn} <= {bound:.4g}).to(torch.float32).mean()"
    return f"{name} = ({found} - {share:.4g}).abs() < {margin:.3g}"


def _fills(
    support: Callable[..., str],
    quantile: Callable[..., tuple[float, float]],
    parameters: Sequence[tuple[float, ...]],
) -> Iterator[Call]:
    """`quantile` turns a share into a bound, and the exact share of values that it holds."""
    for position, shape in enumerate(_SHAPES):
        for given in parameters if shape in (_SHAPES[0], SAMPLE) else parameters[:1]:
            lines = ["_drawn = result.detach()", "zeros = result - _drawn"]
            lines.append(f"in_support = {support(*given)}")
            for share in _SHARES if shape == SAMPLE else ():
                name = f"fits_at_{share * 100:.0f}_percent"
                lines.append(share_at_most(name, "_drawn", *quantile(share, *given)))
            made = call(Operand(shape), *given).but(reading="\n".join(lines), is_random=True)
            yield made.but(departures=bool(position) + (given != parameters[0]))


def _normal(share: float, mean: float = 0, std: float = 1) -> tuple[float, float]:
    return NormalDist(mean, std).inv_cdf(share), share


def _log_normal(share: float, mean: float = 1, std: float = 2) -> tuple[float, float]:
    return math.exp(_normal(share, mean, std)[0]), share


def _geometric(share: float, p: float) -> tuple[float, float]:
    trials = math.ceil(math.log1p(-share) / math.log1p(-p))
    return trials, 1 - (1 - p) ** trials


_FILLS: dict[str, tuple[Any, ...]] = {
    "uniform_": (
        lambda low=0, high=1: f"_drawn.clamp({low}, {high}).eq(_drawn)",
        lambda share, low=0, high=1: (low + share * (high - low), share),
        [(), (-3, -1), (0, 1000)],
    ),
    "normal_": (lambda *_: "_drawn.eq(_drawn)", _normal, [(), (-2, 0.5), (0, 100)]),
    "log_normal_": (lambda *_: "_drawn >= 0", _log_normal, [(0, 1), (-1, 0.25)]),
    "exponential_": (
        lambda *_: "_drawn >= 0",
        lambda share, lambd=1: (-math.log1p(-share) / lambd, share),
        [(), (0.25,), (100,)],
    ),
    "geometric_": (
        lambda p: "_drawn.floor().clamp(min=1).eq(_drawn)",
        _geometric,
        [(0.25,), (0.75,), (0.05,)],
    ),
}
for _name, _traits in _FILLS.items():
    describes(_name, ("nan",))(partial(_fills, *_traits))


@describes("rrelu", ("tiny", "huge"))
def _rrelu() -> Iterator[Call]:
    ranges = {"lower": [DEFAULT, -0.5], "upper": [DEFAULT, 2]}
    for each in over_shapes(_SHAPES[:-1], training=[True, False], **ranges):
        yield _with_drawn_slopes(each) if each.kwargs["training"] else each
    yield call(Operand((131,)), training=False)
    sample = _with_drawn_slopes(call(Operand(SAMPLE, Domain(-2.5, -0.25)), training=True))
    median = share_at_most("fits_at_50_percent", "_slope", (1 / 8 + 1 / 3) / 2, 0.5)
    yield sample.but(reading=sample.reading + median)


def _with_drawn_slopes(training: Call) -> Call:
    # The margin is for the rounding of a quotient in half precision.
    low, high = training.kwargs.get("lower", 1 / 8), training.kwargs.get("upper", 1 / 3)
    reading = f"""
        _slope = (result / x).detach()
        residual = torch.where(x > 0, result - x, result - _slope * x)
        _in_range = _slope.clamp({low - 0.03:.3g}, {high + 0.03:.3g}).eq(_slope)
        in_support = torch.where(x > 0, x > 0, _in_range)
    """
    return training.but(reading=reading, is_random=True)
