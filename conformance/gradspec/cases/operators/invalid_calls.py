"""Mistakes in a valid call. One becomes a case only if the reference refuses it (OP-6)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gradspec.cases.operators.description import Call
from gradspec.cases.operators.recipe import OPERAND_NAMES
from refgrad.registry import Declaration

_DIMENSIONS = ("dim", "dims", "dim0", "dim2", "dimension", "end_dim", "destination")
_POSITIONS = ("index", "k", "start", "padding_idx")
_FAR = 99


def mistakes(operator: Declaration, call: Call) -> Iterator[tuple[str, Call]]:
    for name, operand in zip(OPERAND_NAMES, call.operands, strict=False):
        shape, plain = operand.shape, replace(operand, structure=None)
        wrong = {
            f"{name}-rank-0": replace(plain, shape=()),
            f"{name}-rank-6": replace(plain, shape=(2, 1, 1, 1, 1, 1)[: 6 - len(shape)] + shape),
            f"{name}-size": replace(plain, shape=(*shape[:-1], (shape or (1,))[-1] + 3)),
        }
        if operand.dtype:
            wrong[f"{name}-dtype"] = replace(plain, dtype="float32", indices=None)
        for mistake, changed in wrong.items():
            operands = [changed if each is operand else each for each in call.operands]
            yield mistake, call.with_operands(operands)
    if any(operand.indices for operand in call.operands):
        yield "index-out-of-range", call
    rank = max(len(call.operands[0].shape), 1)
    for position, (name, given) in enumerate(call.by_name(operator).items()):
        if name in _DIMENSIONS:
            for dim in (rank, rank + 1, -rank - 1):
                value = (*given[:-1], dim) if isinstance(given, tuple) else dim
                yield f"{name}={dim}", _with_argument(call, position, name, value)
        elif name in _POSITIONS and isinstance(given, int | None):
            yield f"{name}={_FAR}", _with_argument(call, position, name, _FAR)


def _with_argument(call: Call, position: int, name: str, value: Any) -> Call:
    if position < len(call.args):
        return call.but(args=(*call.args[:position], value, *call.args[position + 1 :]))
    return call.but(kwargs=call.kwargs | {name: value})
