"""Calls of the operators that draw numbers. Support, quantiles and gradient are judged."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    Call,
    Operand,
    call,
    describes,
    over_shapes,
)
from gradspec.cases.operators.invariants import Outputs, Symbol, Tensors, function
from gradspec.cases.values.domains import Domain
from gradspec.model.program import Constant
from refgrad.geometry import Shape

SAMPLE = (2003,)
_SHAPES: list[Shape] = [(2, 3), (), (1,), (0, 3), (2, 3, 1, 2), SAMPLE]
_SHARES = (0.1, 0.5, 0.9)
# A right sample misses by six standard deviations about once in 500 million times.
_DEVIATIONS = 6


def _has_share(drawn: Symbol, bound: float, share: float) -> Symbol:
    """Whether about this share of a sample is at most `bound`."""
    margin = _DEVIATIONS * math.sqrt(share * (1 - share) / SAMPLE[0])
    found = (drawn <= _short(bound, 4)).to(Constant("float32")).mean()
    miss: Symbol = found - _short(share, 4)
    return miss.abs() < _short(margin, 3)


def _short(number: float, digits: int) -> float:
    """As a reproduction should print it."""
    rounded = float(f"{number:.{digits}g}")
    return int(rounded) if rounded.is_integer() else rounded


def _of_a_fill(
    support: Callable[..., Symbol],
    quantile: Callable[..., tuple[float, float]],
    call: Call,
    got: Tensors,
) -> Outputs:
    """`quantile` turns a share into a bound, and the exact share of values that it holds."""
    drawn, given = got.result.detach(), call.args[1:]
    outputs = {"zeros": got.result - drawn, "in_support": support(drawn, *given)}
    for share in _SHARES if call.operands[0].shape == SAMPLE else ():
        outputs[f"fits_at_{share * 100:.0f}_percent"] = _has_share(drawn, *quantile(share, *given))
    return outputs


def _fills(parameters: Sequence[tuple[Any, ...]]) -> Iterator[Call]:
    for position, shape in enumerate(_SHAPES):
        for given in parameters if shape in (_SHAPES[0], SAMPLE) else parameters[:1]:
            departures = bool(position) + (given != parameters[0])
            yield call(Operand(shape), *given).but(is_random=True, departures=departures)


def _normal(share: float, mean: float = 0, std: float = 1) -> tuple[float, float]:
    return NormalDist(mean, std).inv_cdf(share), share


def _log_normal(share: float, mean: float = 1, std: float = 2) -> tuple[float, float]:
    return math.exp(_normal(share, mean, std)[0]), share


def _geometric(share: float, p: float) -> tuple[float, float]:
    trials = math.ceil(math.log1p(-share) / math.log1p(-p))
    return trials, 1 - (1 - p) ** trials


_FILLS: dict[str, tuple[Any, ...]] = {
    "uniform_": (
        lambda drawn, low=0, high=1: drawn.clamp(low, high).eq(drawn),
        lambda share, low=0, high=1: (low + share * (high - low), share),
        [(), (-3, -1), (0, 1000)],
    ),
    "normal_": (lambda drawn, *_: drawn.eq(drawn), _normal, [(), (-2, 0.5), (0, 100)]),
    "log_normal_": (lambda drawn, *_: drawn >= 0, _log_normal, [(0, 1), (-1, 0.25)]),
    "exponential_": (
        lambda drawn, *_: drawn >= 0,
        lambda share, lambd=1: (-math.log1p(-share) / lambd, share),
        [(), (0.25,), (100,)],
    ),
    "geometric_": (
        lambda drawn, p: drawn.floor().clamp(min=1).eq(drawn),
        _geometric,
        [(0.25,), (0.75,), (0.05,)],
    ),
}
for _name, (_support, _quantile, _parameters) in _FILLS.items():
    _invariants = partial(_of_a_fill, _support, _quantile)
    describes(_name, ("nan",), invariants=_invariants)(partial(_fills, _parameters))


def _of_rrelu(call: Call, got: Tensors) -> Outputs:
    if not call.kwargs["training"]:
        return {}
    x, result = got.x, got.result
    # The margin is for the rounding of a quotient in half precision.
    low, high = call.kwargs.get("lower", 1 / 8) - 0.03, call.kwargs.get("upper", 1 / 3) + 0.03
    slope = (result / x).detach()
    outputs = {"residual": function("where", x > 0, result - x, result - slope * x)}
    in_range = slope.clamp(_short(low, 3), _short(high, 3)).eq(slope)
    outputs["in_support"] = function("where", x > 0, x > 0, in_range)
    if call.operands[0].shape == SAMPLE:
        outputs["fits_at_50_percent"] = _has_share(slope, (1 / 8 + 1 / 3) / 2, 0.5)
    return outputs


@describes("rrelu", ("tiny", "huge"), invariants=_of_rrelu)
def _rrelu() -> Iterator[Call]:
    ranges = {"lower": [DEFAULT, -0.5], "upper": [DEFAULT, 2]}
    for each in over_shapes(_SHAPES[:-1], training=[True, False], **ranges):
        yield each.but(is_random=each.kwargs["training"])
    yield call(Operand((131,)), training=False)
    yield call(Operand(SAMPLE, Domain(-2.5, -0.25)), training=True).but(is_random=True)


def _of_native_dropout(call: Call, got: Tensors) -> Outputs:
    p, train = call.args[1:]
    if train is False:
        return {}
    outputs = {"residual": got.part0 - got.x * got.part1 * (1 / (1 - p or 1))}
    if call.operands[0].shape == SAMPLE:
        outputs["drops_its_share"] = _has_share(1 * got.part1, 0.5, p)
    return outputs


@describes("native_dropout", ("tiny", "huge"), invariants=_of_native_dropout)
def _native_dropout() -> Iterator[Call]:
    # Their factors are exact, so that the residual is zero.
    yield from _fills([(0.5, True), (0.75, None)])
    yield from (
        call(Operand((2, 3)), p, train).but(is_random=train)
        for p, train in [(0.5, False), (0.0, True), (1.0, True)]
    )


def _of_a_dropout(call: Call, got: Tensors) -> Outputs:
    """A whole channel is dropped, or scaled by 2."""
    if not call.is_random:
        return {}
    is_kept, rank = got.result.detach().ne(0).flatten(2), len(call.operands[0].shape)
    factors = 2 * is_kept.any(-1)
    outputs = {
        "residual": got.result - got.x * factors[(..., *[None] * (rank - 2))],
        "is_by_channel": (2 * is_kept.all(-1)).eq(factors),
    }
    if call.operands[0].shape[1:2] == SAMPLE:
        outputs["drops_its_share"] = _has_share(factors, 1, 0.5)
    return outputs


def _dropouts(rank: int, *, is_drawn: bool) -> Iterator[Call]:
    shapes = [(2, 3, *[2] * rank), (0, 3, *[2] * rank)]
    for shape in [shapes[0], (1, *SAMPLE, *[1] * (rank - 1), 2)] * is_drawn:
        yield call(Operand(shape), 0.5, True).but(is_random=True)
    for shape in shapes:
        yield from (
            call(Operand(shape), *each) for each in [(0.5, False), (0.0, True), (1.0, True)]
        )


for _rank in (2, 3):
    describes(f"dropout{_rank}d", ("tiny", "huge"), invariants=_of_a_dropout)(
        partial(_dropouts, _rank, is_drawn=True)
    )
describes("alpha_dropout feature_alpha_dropout", ("tiny", "huge"))(
    partial(_dropouts, 2, is_drawn=False)
)
