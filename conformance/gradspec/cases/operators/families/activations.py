"""Calls of the activations and the normalisations."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from gradspec.cases.operators.description import (
    DEFAULT,
    INTEGERS,
    Call,
    Operand,
    call,
    describes,
    dims_of,
    over_shapes,
    pairs,
    tensor,
)
from gradspec.cases.values.domains import POSITIVE
from gradspec.cases.values.edges import EVERY_KIND, NOT_FINITE, ZEROS
from gradspec.model.program import Constant
from refgrad.geometry import Shape

_SHAPES: list[Shape] = [(2, 3), (), (1,), (0, 3), (2, 3, 1, 2), (131,)]
_each_element = partial(over_shapes, _SHAPES)

describes("relu", takes=INTEGERS)(_each_element)
describes("logsigmoid silu")(_each_element)
describes("gelu")(partial(_each_element, approximate=[DEFAULT, "tanh", "none"]))
describes("elu")(partial(_each_element, alpha=[DEFAULT, 0, 2.5, -0.5]))
describes("leaky_relu")(partial(_each_element, negative_slope=[DEFAULT, 0, 2.5, -0.5]))
describes("hardshrink softshrink")(partial(_each_element, lambd=[DEFAULT, 0, 1.5, 100]))
describes("softplus")(
    partial(_each_element, beta=[DEFAULT, 2, -1, 50], threshold=[DEFAULT, 1, 0, -1])
)
describes("hardtanh", takes=INTEGERS)(
    partial(_each_element, min_val=[DEFAULT, 0, -1.5, 1], max_val=[DEFAULT, 2, 100])
)
describes("threshold", takes=INTEGERS)(
    partial(_each_element, threshold=[1, 0, -1.5, 100], value=[-2, 0, 0.75])
)


@describes("softmax log_softmax", (*EVERY_KIND, "masked"))
def _softmax() -> Iterator[Call]:
    shapes = [(2, 3, 4), (), (1,), (3, 3), (0, 3), (3, 0), (2, 131), (2, 3, 2, 2)]
    dims, dtypes = [-1, *dims_of(shapes[0])], [DEFAULT, Constant("float64")]
    for each in over_shapes(shapes, dim=dims, dtype=dtypes):
        if each.kwargs["dim"] in dims_of(each.operands[0].shape):
            yield each
    yield from (call(tensor(131, 2), dim=0), call(tensor(2, 19, 9), dim=1))


@describes("glu")
def _glu() -> Iterator[Call]:
    shapes = [(2, 4, 6), (2,), (4, 4), (0, 2), (2, 262), (2, 4, 2, 2)]
    for each in over_shapes(shapes, dim=[DEFAULT, *dims_of(shapes[0])]):
        if each.kwargs.get("dim", -1) in dims_of(each.operands[0].shape):
            yield each


@describes("prelu")
def _prelu() -> Iterator[Call]:
    for shape in [(2, 3, 2), *_SHAPES, (3, 3), (2, 3, 23)]:
        yield call(Operand(shape), Operand(shape[1:2] or (1,)))
        yield call(Operand(shape), tensor(1)).but(departures=1 + (shape != (2, 3, 2)))
    yield call(tensor(2, 3), tensor())


@describes("dropout", NOT_FINITE, INTEGERS)
def _dropout() -> Iterator[Call]:
    switched_off = [{"training": False}, {"p": 0.0}, {"p": 1.0, "training": False}]
    yield from pairs(
        lambda shape, off: call(Operand(shape), **off), shape=_SHAPES, off=switched_off
    )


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
