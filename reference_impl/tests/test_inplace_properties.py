"""In-place forms, against the out-of-place forms of the same operators."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import refgrad as torch
from refgrad.registry import OPERATORS, Forms

NAMES = [
    name
    for name, operator in OPERATORS.items()
    if operator.family == "elementwise" and Forms.INPLACE in operator.forms and operator.order
    if name not in ("acosh", "mvlgamma")
]
# Inside the domain of every other operator.
VALUES = st.floats(0.125, 0.875)
TARGETS = {
    "whole": lambda base: base,
    "row": lambda base: base[-1],
    "stepped": lambda base: base[..., ::2],
    "transposed-tail": lambda base: base[1:].t(),
}


def to_second_order(result, inputs):
    weights = torch.linspace(1, 2, result.numel(), dtype=torch.float64).reshape(result.shape)
    first = torch.autograd.grad(result, inputs, weights, create_graph=True)
    # The squares keep the sum in the graph where every gradient is a constant.
    total = sum(each.sum() for each in first) + sum((each * each).sum() for each in inputs)
    return [each.detach().numpy() for each in (result, *first, *torch.autograd.grad(total, inputs))]


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=12)
@given(data=st.data())
def test_values_and_gradients_agree(name, data):
    def leaf(shape):
        return torch.tensor(data.draw(arrays(float, shape, elements=VALUES)), requires_grad=True)

    x = leaf(data.draw(array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=3)))
    take = TARGETS[data.draw(st.sampled_from(list(TARGETS)))]
    parameters = inspect.signature(OPERATORS[name].definition).parameters.values()
    count = sum(each.annotation.startswith(("Array", "Tensor", "Operand")) for each in parameters)
    others = [leaf(take(x).shape[data.draw(st.integers(0, 2)) :]) for _ in range(count - 1)]

    target = take(x.clone())
    assert getattr(target, f"{name}_")(*others) is target
    in_place = to_second_order(target, [x, *others])
    out_of_place = to_second_order(getattr(take(x), name)(*others), [x, *others])
    for actual, expected in zip(in_place, out_of_place, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)
