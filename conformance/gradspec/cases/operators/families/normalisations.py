"""Calls of the normalisations."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    Call,
    Operand,
    call,
    describes,
    over_shapes,
    pairs,
)
from gradspec.cases.operators.invariants import Outputs, Tensors
from gradspec.cases.values.domains import POSITIVE
from gradspec.cases.values.edges import ZEROS
from refgrad.geometry import Shape

_NORMALISED = (*ZEROS, "ties", "tiny", "large", "huge")


@describes("layer_norm", _NORMALISED)
def _layer_norm() -> Iterator[Call]:
    def make(batch: Shape, shape: Shape, given: str, eps: float) -> Call:
        parameters = [Operand(shape) if name in given else None for name in ("weight", "bias")]
        return call(Operand(batch + shape), shape, *parameters, eps=eps)

    yield from pairs(
        make,
        batch=[(2,), (), (3,), (2, 2), (0,), (19,)],
        shape=[(3,), (2, 3), (1,), (0,), (131,)],
        given=["weight bias", "weight", "bias", ""],
        eps=[DEFAULT, 0.5],
    )


@describes("batch_norm", _NORMALISED)
def _batch_norm() -> Iterator[Call]:
    def make(shape: Shape, given: str, **options: Any) -> Call | None:
        channels = shape[1:2]
        operands = {
            "running_mean": Operand(channels),
            "running_var": Operand(channels, POSITIVE),
            "weight": Operand(channels),
            "bias": Operand(channels),
        }
        if "running" not in given and not options["training"]:
            return None
        chosen = [
            each if name.partition("_")[0] in given else None for name, each in operands.items()
        ]
        return call(Operand(shape), *chosen, **options)

    yield from pairs(
        make,
        shape=[(2, 3, 2, 2), (4, 3), (2, 1, 3), (1, 2, 3), (2, 2, 2, 1, 2), (0, 3), (3, 2, 23)],
        given=["running weight bias", "weight bias", "running weight", "running bias", "running"],
        training=[True, False],
        momentum=[DEFAULT, 0, 1, 0.75],
        eps=[DEFAULT, 0.5],
    )


def _with_statistics(call: Call, got: Tensors) -> Outputs:
    """For half precision, their dtype depends on the device."""
    return {
        "normalised": got.part0.clone(),
        "mean": got.part1.to(got.x, copy=True),
        "scale": got.part2.to(got.x, copy=True),
    }


@describes("native_layer_norm", _NORMALISED, invariants=_with_statistics)
def _native_layer_norm() -> Iterator[Call]:
    for each in _layer_norm():
        if each.departures < 2 and 0 not in each.args[1]:
            yield call(*each.args, each.kwargs.get("eps", 1e-5))


@describes("rms_norm", _NORMALISED)
def _rms_norm() -> Iterator[Call]:
    def make(batch: Shape, shape: Shape, weighted: bool, eps: float) -> Call:
        return call(Operand(batch + shape), shape, Operand(shape) if weighted else None, eps=eps)

    return pairs(
        make,
        batch=[(2,), (), (2, 2), (0,), (19,)],
        shape=[(3,), (2, 3), (1,), (131,)],
        weighted=[True, False],
        eps=[DEFAULT, 0.5],
    )


def _per_channel(shape: Shape, given: str, *names: str) -> list[Operand | None]:
    return [Operand(shape[1:2]) if name in given else None for name in names]


@describes("group_norm", _NORMALISED)
def _group_norm() -> Iterator[Call]:
    def make(shape: Shape, groups: int, given: str, eps: float) -> Call:
        return call(Operand(shape), groups, *_per_channel(shape, given, "weight", "bias"), eps=eps)

    return pairs(
        make,
        shape=[(2, 4, 2, 2), (3, 12), (1, 4, 3), (2, 4, 2, 1, 2), (0, 4, 2), (2, 4, 35)],
        groups=[2, 1, 4],
        given=["weight bias", "weight", "bias", ""],
        eps=[DEFAULT, 0.5],
    )


@describes("instance_norm", _NORMALISED)
def _instance_norm() -> Iterator[Call]:
    def make(shape: Shape, statistics: str, given: str, **options: Any) -> Call:
        running = [Operand(shape[1:2]), Operand(shape[1:2], POSITIVE)] if statistics else [None] * 2
        parameters = _per_channel(shape, given, "weight", "bias")
        return call(Operand(shape), *running, *parameters, statistics != "read", **options)

    return pairs(
        make,
        shape=[(2, 3, 2, 2), (2, 1, 3), (1, 2, 3), (2, 2, 2, 1, 2), (3, 2, 23)],
        statistics=["", "moved", "read"],
        given=["weight bias", "weight", ""],
        momentum=[DEFAULT, 0.75],
        eps=[DEFAULT, 0.5],
    )


describes("local_response_norm", _NORMALISED)(
    partial(
        over_shapes,
        [(2, 4, 3), (1, 1, 2), (2, 5, 2, 2), (0, 3, 2), (1, 19, 2)],
        size=[3, 2, 1, 7],
        alpha=[0.5, DEFAULT],
        beta=[DEFAULT, 2],
        k=[DEFAULT, 2.5],
    )
)
_ROWS: list[Shape] = [(2, 3), (3, 1), (2, 3, 2), (0, 3), (2, 131)]
describes("normalize", _NORMALISED)(
    partial(
        over_shapes, _ROWS, p=[DEFAULT, 1, 3, math.inf], dim=[DEFAULT, 0, -1], eps=[DEFAULT, 2.5]
    )
)
describes("renorm", _NORMALISED)(
    partial(over_shapes, _ROWS, p=[2, 1, 3, math.inf], dim=[0, 1, -1], maxnorm=[2.25, 0, 100])
)
