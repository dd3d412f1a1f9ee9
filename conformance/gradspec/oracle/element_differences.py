"""Finite differences for a formula of each element alone, where no one step suits all elements."""

from __future__ import annotations

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import Aspect, Fact
from gradspec.model.finding import Mismatch
from gradspec.oracle.answers import Oracle
from gradspec.oracle.replay import Replay
from refgrad.errors import rule_of

# Of the largest element to the smallest.
_WIDE = 1e6
_STEP, _ACCURACY = 2.0**-22, 1e-4
# In any one run, two terms that cancel may happen to round alike.
_NOISY_RUNS = (0, 2, 4)


def has_a_wide_range(oracle: Oracle) -> bool:
    program = oracle.program
    if not oracle.answer.is_elementwise or program.is_large or "expand" in program.ops:
        return False
    if any("complex" in each for each in program.dtypes):
        return False
    inputs = [_values(oracle, name) for name in program.inputs]
    shapes = {each.shape for each in (*inputs, *program.cotangents.values())}
    if len(shapes) > 1:
        return False
    sizes = np.abs(np.stack(inputs)).reshape(len(inputs), inputs[0].size)
    smallest = sizes.min(-1, initial=np.inf, where=sizes > 0)
    return bool(np.any(sizes.max(-1, initial=0) / _WIDE > smallest))


def _values(oracle: Oracle, name: str) -> Array:
    return np.asarray(oracle.answer.facts[Fact(Aspect.VALUE, name)], float)


def compare_elements(oracle: Oracle) -> tuple[int, Mismatch | None]:
    """How many elements they confirm, and the first gradient that they contradict."""
    confirmed = 0
    for name in oracle.program.tracked:
        fact = Fact(Aspect.GRADIENT, name)
        claimed = oracle.answer.facts[fact]
        slopes, is_sure = _slopes(oracle, name)
        precision = oracle.answer.precision
        is_sure &= (precision.smallest < np.abs(slopes)) & (np.abs(slopes) < precision.largest / 4)
        runs = (oracle.first_order_with(each, is_least=True) for each in _NOISY_RUNS)
        noise = np.max([np.abs(each.facts[fact] - claimed.astype(float)) for each in runs], 0)
        bound = 4 * _ACCURACY * np.abs(slopes) + 8 * noise
        found = Mismatch(fact, slopes.astype(claimed.dtype), claimed, np.asarray(bound), ~is_sure)
        if found.wrong.any():
            return confirmed, found
        confirmed += int(is_sure.sum())
    return confirmed, None


def _slopes(oracle: Oracle, name: str) -> tuple[Array, Array]:
    """With the elements where a one-sided difference agrees, and rounding hides nothing."""
    program, replay = oracle.program, Replay(oracle.program)
    at = _values(oracle, name)

    def loss(shift: Array) -> Array:
        outputs = replay.outputs({name: shift})
        return np.asarray(sum(outputs[e] * v.astype(float) for e, v in program.cotangents.items()))

    def difference(above: Array, below: Array) -> Array:
        return np.asarray((loss(above) - loss(below)) / ((at + above) - (at + below)))

    # A step stays short of 1, where a domain may end, and is shorter than any period.
    step = _STEP * np.minimum(np.abs(at), np.minimum(np.abs(np.abs(at) - 1) * 2**10, 2**14))
    try:
        central, forward = difference(step, -step), difference(3 * step, 0 * step)
    except RuntimeError as error:
        if rule_of(error) is None:
            raise
        return at, np.zeros(at.shape, bool)
    rounding = 64 * (np.finfo(float).eps * np.abs(loss(0 * step)) + np.finfo(float).tiny) / step
    return central, np.maximum(np.abs(central - forward), rounding) < _ACCURACY * np.abs(
        central
    ) / 8
