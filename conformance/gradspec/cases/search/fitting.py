"""Fits an operator's described calls to tensors that a program already has."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from gradspec.cases.operators.description import Call, Operand
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.values.domains import REAL
from refgrad.geometry import Shape
from refgrad.tensors import Tensor

# How far values stay from a pole or a limit, beside which gradients are too steep to judge.
_MARGIN = 0.05
_MOST_ELEMENTS = 300


@cache
def small_calls(op: str, rank: int | None = None) -> list[Call]:
    """With `rank`, those whose first operand could be any real tensor of that rank."""
    if rank is not None:
        calls = [each for each in small_calls(op) if is_plain(each.operands[0])]
        return [
            each
            for each in calls
            if len(each.operands[0].shape) == rank and not each.needs_invariants
        ]
    return [
        call
        for call in DESCRIPTIONS[op].calls
        if call.operands
        and all(0 < np.prod(each.shape) <= _MOST_ELEMENTS for each in call.operands)
    ]


def is_plain(operand: Operand) -> bool:
    return not (operand.dtype or operand.structure) and operand.may_be_tracked


def resized(call: Call, shape: Shape) -> Call:
    """Gives the first operand this shape, and changes the same sizes in the others."""
    first, *others = call.operands
    sizes = {old: new for old, new in zip(first.shape, shape, strict=True) if old > 1}

    def follow(operand: Operand) -> Operand:
        traits = operand.indices
        traits = traits and traits._replace(size=sizes.get(traits.size, traits.size))
        own = tuple(sizes.get(size, size) for size in operand.shape)
        return replace(
            operand, shape=shape if operand.shape == first.shape else own, indices=traits
        )

    return call.with_operands([replace(first, shape=shape), *map(follow, others)])


def is_in_domain(tensor: Tensor, operand: Operand) -> bool:
    domain = operand.domain
    values = np.abs(tensor.array) if tensor.is_complex() else tensor.array.astype(float)
    low, high = domain.limits[0] + _MARGIN, domain.limits[1] - _MARGIN
    if domain.limits == REAL.limits and (domain.low, domain.high) != (REAL.low, REAL.high):
        low, high = domain.low, domain.high  # Its own range is all that keeps it well-behaved.
    inside = (values >= low) & (values <= high)
    return bool((inside & (domain.has_zero | (np.abs(values) > _MARGIN))).all())
