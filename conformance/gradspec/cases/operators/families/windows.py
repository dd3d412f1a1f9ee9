"""Calls of pooling, unpooling and convolution."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import refgrad
from gradspec.cases.operators.description import (
    DEFAULT,
    Call,
    Operand,
    Structure,
    call,
    describes,
    indices,
    over_shapes,
    pairs,
)
from gradspec.cases.operators.invariants import Outputs, Tensors
from gradspec.cases.values.edges import ARITHMETIC, MOVED, NOT_FINITE, ZEROS
from gradspec.model.hashing import draw
from refgrad.geometry import Shape
from refgrad.registry import FUNCTIONAL, MODULES

# By rank: plain, unbatched, one channel, an empty batch, many channels, and a long last side.
_IMAGES: dict[int, list[Shape]] = {
    1: [(2, 2, 5), (2, 4), (1, 1, 4), (0, 2, 4), (1, 19, 4), (1, 2, 131)],
    2: [(2, 2, 4, 5), (2, 5, 4), (1, 1, 4, 4), (0, 2, 4, 4), (1, 19, 4, 4), (1, 2, 4, 19)],
    3: [(2, 2, 3, 4, 3), (2, 3, 3, 4), (1, 1, 3, 3, 3), (0, 2, 3, 3, 3), (1, 19, 3, 3, 3)],
}
_ON = [DEFAULT, True]
_AVERAGED = (*ARITHMETIC, *NOT_FINITE)
_SELECTED = (*ZEROS, "ties", "huge", *NOT_FINITE)


def _uneven(rank: int, *sizes: Any) -> Shape:
    return sizes[-rank:]


def _windows(rank: int, **options: Sequence[Any]) -> Iterator[Call]:
    yield from over_shapes(
        _IMAGES[rank],
        kernel_size=[2, 3, _uneven(rank, 2, 3, 2), 1],
        stride=[DEFAULT, 1, _uneven(rank, 2, 1, 3)],
        padding=[DEFAULT, 1, _uneven(rank, 1, 0, 1)],
        ceil_mode=_ON,
        **options,
    )
    # Thinner than the kernel, which fits only with the padding.
    yield call(Operand((2, *_uneven(rank, 3, 1, 3))), kernel_size=2, padding=1)


def _averages(rank: int) -> Iterator[Call]:
    divisors = [DEFAULT, 3, -2] if rank > 1 else [DEFAULT]
    yield from _windows(rank, count_include_pad=[DEFAULT, False], divisor_override=divisors)
    # The divisor at the border depends on three options at once.
    for counted in (True, False):
        options = {"padding": 1, "ceil_mode": True, "count_include_pad": counted}
        yield call(Operand(_IMAGES[rank][0]), kernel_size=3, stride=2, **options)


def _by_index(rank: int, call: Call, got: Tensors) -> Outputs:
    """Among equal elements any index is right, if the value and the gradient agree with it."""
    if not (got.is_tied and "return_indices" in call.kwargs):
        return {}
    values, indices = got.part0, got.part1
    return {
        "found": values.detach().clone(),
        "residual": values.flatten(-rank) - got.x.flatten(-rank).gather(-1, indices.flatten(-rank)),
    }


def _maxima(rank: int) -> Iterator[Call]:
    dilations = [DEFAULT, 2, _uneven(rank, 1, 2, 1)]
    return _windows(rank, dilation=dilations, return_indices=_ON)


def _unpoolings(rank: int) -> Iterator[Call]:
    def make(planes: Shape, pooled: Shape, kernel: int, step: int, pad: int, extra: int) -> Call:
        spatial = tuple((size - 1) * step + kernel - 2 * pad + extra for size in pooled)
        shape, axes = (*planes, *pooled), tuple(range(-rank, 0))
        places = indices(shape, max(math.prod(spatial), 1), axes=axes)
        size = spatial if extra else DEFAULT
        return call(Operand(shape), places, kernel, step, pad, output_size=size)

    return pairs(
        make,
        planes=[(2, 2), (2,), (1, 1), (0, 2), (1, 19)],
        pooled=[_uneven(rank, 2, 2, 3), (2,) * rank],
        kernel=[2, 3],
        step=[2, 3],
        pad=[0, 1],
        extra=[0, 1, -1],
    )


def _adaptive(rank: int, **options: Sequence[Any]) -> Iterator[Call]:
    kept = [_uneven(rank, 2, None, 3)] * (rank > 1)
    sizes = [_uneven(rank, 2, 3, 2), 1, 2, *kept, _uneven(rank, 4, 5, 7)]
    return over_shapes(_IMAGES[rank], output_size=sizes, **options)


for _rank in (1, 2, 3):
    describes(f"adaptive_avg_pool{_rank}d", _AVERAGED)(partial(_adaptive, _rank))
    describes(f"adaptive_max_pool{_rank}d", _SELECTED, invariants=partial(_by_index, _rank))(
        partial(_adaptive, _rank, return_indices=_ON)
    )
    describes(f"avg_pool{_rank}d", _AVERAGED)(partial(_averages, _rank))
    describes(f"max_pool{_rank}d", _SELECTED, invariants=partial(_by_index, _rank))(
        partial(_maxima, _rank)
    )
    describes(f"max_unpool{_rank}d", MOVED)(partial(_unpoolings, _rank))


def _convolutions(rank: int, *, transposed: bool = False, **changes: Any) -> Iterator[Call]:
    def make(
        batch: Shape,
        spatial: Shape,
        channels: Shape,
        kernel: Shape,
        groups: int,
        biased: bool,
        **options: Any,
    ) -> Call:
        inputs, outputs = channels  # In each group.
        weight = (inputs * groups, outputs) if transposed else (outputs * groups, inputs)
        operands = [Operand((*batch, inputs * groups, *spatial)), Operand((*weight, *kernel))]
        bias = [Operand((outputs * groups,))] if biased else []
        return call(*operands, *bias, groups=groups if groups > 1 else DEFAULT, **options)

    axes: dict[str, Any] = {
        "batch": [(2,), (), (1,), (0,), (17,)],
        "spatial": [_uneven(rank, 3, 3, 4), (3,) * rank, _uneven(rank, 3, 3, 19)],
        "channels": [(2, 3), (1, 1), (1, 2), (9, 2)],
        "kernel": [(2,) * rank, (1,) * rank, _uneven(rank, 1, 2, 3), (3,) * rank],
        "groups": [1, 2],
        "biased": [True, False],
        "stride": [DEFAULT, 2, _uneven(rank, 1, 1, 2)],
        "padding": [DEFAULT, 1, _uneven(rank, 0, 1, 0), *([] if transposed else ["same", "valid"])],
        "dilation": [DEFAULT, 2, _uneven(rank, 1, 2, 1)],
    }
    yield from pairs(make, **axes | changes)
    if transposed:  # Padding the output needs a stride or a dilation that exceeds it.
        for option in ("stride", "dilation"):
            roomy: dict[str, Any] = {axis: each[0] for axis, each in axes.items()} | {option: 2}
            for extra in (1, _uneven(rank, 0, 1, 0)):
                yield make(**roomy, output_padding=extra)
            roomy.update(padding=1, groups=2)
            yield make(**roomy, output_padding=1)


def _dilated(rank: int) -> Iterator[Call]:
    spatial = [_uneven(rank, 3, 4, 5), (5,) * rank]
    return _convolutions(rank, dilation=[2, _uneven(rank, 1, 3, 2)], spatial=spatial)


for _rank in (2, 3):
    describes(f"conv{_rank}d.dilated", ARITHMETIC)(partial(_dilated, _rank))
for _rank in (1, 2, 3):
    describes(f"conv{_rank}d", ARITHMETIC)(partial(_convolutions, _rank))
    describes(f"conv_transpose{_rank}d", ARITHMETIC)(partial(_convolutions, _rank, transposed=True))
describes("conv2d.depthwise", ARITHMETIC)(
    partial(_convolutions, 2, groups=[3, 19], channels=[(1, 1), (1, 2)])
)

_PATCHES: dict[str, Sequence[Any]] = {
    "kernel_size": [2, 1, (3, 2)],
    "dilation": [1, (1, 2)],
    "padding": [0, 1, (0, 2)],
    "stride": [1, (2, 3)],
}
describes("unfold.im2col", MOVED)(partial(over_shapes, _IMAGES[2], **_PATCHES))


@describes("fold", ARITHMETIC)
def _fold() -> Iterator[Call]:
    def make(shape: Shape, **options: Any) -> Call:
        columns = MODULES[FUNCTIONAL]["unfold"](refgrad.zeros(shape), **options)
        return call(Operand(tuple(columns.shape)), shape[-2:], **options)

    return pairs(make, shape=_IMAGES[2], **_PATCHES)


def _fractional(rank: int) -> Iterator[Call]:
    # With these the windows start at the same places in every dtype.
    shifts = Structure("shifts", lambda seed, shape: draw(seed, shape, np.arange(4) / 4), dims=0)

    def make(planes: Shape, size: dict[str, Any], kernel_size: Any, **options: Any) -> Call:
        samples = Operand((*(1, *planes)[-2:], rank), structure=shifts, may_be_tracked=False)
        image = Operand((*planes, *_uneven(rank, 5, 5, 7)))
        return call(image, kernel_size, **size, **options, _random_samples=samples)

    yield from pairs(
        make,
        planes=[(1, 2), (2,), (2, 1)],
        size=[
            {"output_size": _uneven(rank, 2, 3, 3)},
            {"output_size": 1},
            {"output_ratio": (0.5,) * rank},
        ],
        kernel_size=[2, _uneven(rank, 1, 2, 3)],
        return_indices=_ON,
    )
    yield make((1, 2), {"output_ratio": 0.5}, 2).but(departures=2)


for _rank in (2, 3):
    describes(
        f"fractional_max_pool{_rank}d", (*ZEROS, "ties"), invariants=partial(_by_index, _rank)
    )(partial(_fractional, _rank))
