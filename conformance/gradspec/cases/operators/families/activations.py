"""Calls of the activations."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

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
from gradspec.cases.values.domains import Domain
from gradspec.cases.values.edges import EVERY_KIND, NOT_FINITE
from gradspec.model.program import Constant
from refgrad.geometry import Shape

_SHAPES: list[Shape] = [(2, 3), (), (1,), (0, 3), (2, 3, 1, 2), (131,)]
_each_element = partial(over_shapes, _SHAPES)

describes("relu", takes=INTEGERS)(_each_element)
describes("relu6", takes=INTEGERS)(_each_element)
describes("logsigmoid silu mish selu softsign tanhshrink")(_each_element)
describes("hardsigmoid hardswish")(
    lambda: (call(Operand(shape, Domain(-4.5, 4.5))) for shape in _SHAPES)
)
describes("celu")(partial(_each_element, alpha=[DEFAULT, 2.5, -0.5]))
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


@describes("softmin")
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
