"""An operator's calls in the shapes of `large_shapes.py`, and with other options."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from gradspec.cases.operators.description import Call, Operand
from gradspec.cases.operators.further.large_shapes import (
    FURTHER_ROWS_OF,
    GRID,
    LONG,
    ROWS_OF,
    TALL,
    TILES,
    WIDE,
    Row,
)
from gradspec.cases.operators.options import Setting, has_operands, settings, with_settings
from gradspec.cases.values.domains import POSITIVE
from gradspec.model.program import with_leaves
from refgrad.geometry import Shape
from refgrad.registry import Declaration

# These would make a large call small, or its results far larger or more.
_SIZES = ("size", "scale_factor", "output_size", "n", "k", "repeats", "dtype")
_SHORT = 8
# With this call, and this layout of its first operand.
Large = tuple[Call, str]


def large_calls(operator: Declaration, calls: list[Call]) -> Iterator[Large]:
    rows = ROWS_OF.get(operator.name)
    if _is_of_each_element(operator, calls[0]):
        yield from _of_each_element(operator, calls[0])
    for row in rows or ():
        yield _changed(operator, calls[0], row), ""
    if rows and operator.family in ("shape", "pool", "conv", "norm", "resample"):
        first = next(large_calls(operator, calls))[0]
        yield first, "channels-last" if len(first.operands[0].shape) == 4 else "transposed"


def larger_calls(operator: Declaration, calls: list[Call]) -> Iterator[Call]:
    if _is_of_each_element(operator, calls[0]):
        yield _shaped(calls[0], GRID, GRID)
    for row in FURTHER_ROWS_OF.get(operator.name, ()):
        yield _changed(operator, calls[0], row)


def aligned(large: Call) -> Call:
    """With powers of two for its long sizes, which fast paths ask for."""

    def rounded(given: Any) -> Any:
        if isinstance(given, Operand):
            indices = given.indices and given.indices._replace(size=rounded(given.indices.size))
            return replace(given, shape=tuple(map(rounded, given.shape)), indices=indices)
        return 2 ** round(math.log2(given)) if type(given) is int and given > _SHORT else given

    kwargs = {name: with_leaves(each, rounded) for name, each in large.kwargs.items()}
    return large.but(args=with_leaves(large.args, rounded), kwargs=kwargs)


def without_optional_operands(operator: Declaration, large: Call) -> Call:
    """A kernel often has a path of its own for a call with no weight or bias."""
    defaults = Call(()).by_name(operator)
    for name, given in large.by_name(operator).items():
        if isinstance(given, Operand) and defaults[name] is None:
            large = large.with_argument(operator, name, None)
    return large


def few_settings(operator: Declaration, calls: list[Call]) -> list[Setting]:
    """A kernel's path for large sizes may know of fewer options. A number gets one other value."""
    chosen = {
        (name, value if isinstance(value, str) or name in ("p", "ord") else None): value
        for name, value in settings(operator, calls)[::-1]
        if not (has_operands(value) or "dim" in name or "split" in name or name in _SIZES)
    }
    return [(name, value) for (name, _), value in chosen.items()]


def with_each_option(operator: Declaration, few: list[Setting], call: Call) -> list[Call]:
    return [call.with_argument(operator, *each) for each in few]


def with_all_options(
    operator: Declaration, few: list[Setting], large: list[Call]
) -> Iterator[Call]:
    """Those with several values take them in turn. Not all go together, so some are left out."""
    values: dict[str, list[Any]] = defaultdict(list)
    for name, value in few:
        values[name].append(value)
    for number, call in enumerate(large if values else ()):
        chosen = [(name, each[number % len(each)]) for name, each in values.items()]
        if len(chosen) > 2:
            chosen = [each for at, each in enumerate(chosen) if (at + number) % 3]
        yield with_settings(operator, call, chosen)


def _changed(operator: Declaration, first: Call, row: Row) -> Call:
    """A shape keeps the operand's other traits, and `None` keeps it whole."""
    if isinstance(row[0], Call):
        return row[0]
    operands, options = list(first.operands), row[-1] if isinstance(row[-1], dict) else {}
    for place, given in enumerate(row[: len(row) - isinstance(row[-1], dict)]):
        if given is not None:
            is_shape = isinstance(given, tuple)
            operands[place] = replace(operands[place], shape=given) if is_shape else given
    changed = first.with_operands(operands)
    for name, value in options.items():
        changed = changed.with_argument(operator, name, value)
    return changed


def _is_of_each_element(operator: Declaration, first: Call) -> bool:
    is_plain = not (first.is_random or any(e.structure or e.indices for e in first.operands))
    families = ("elementwise", "activation", "compare", "loss")
    return is_plain and operator.family in families and operator.name not in ROWS_OF


def _shaped(call: Call, *shapes: Shape) -> Call:
    pairs = enumerate(call.operands)
    return call.with_operands([replace(each, shape=shapes[min(at, 1)]) for at, each in pairs])


def _of_each_element(operator: Declaration, first: Call) -> Iterator[Large]:
    shaped = partial(_shaped, first)
    yield shaped((LONG,), (LONG,)), ""
    yield shaped(TILES, TILES), "transposed"
    if operator.family == "loss":
        yield shaped(TALL, TALL).but(kwargs=first.kwargs | {"reduction": "sum"}), ""
        for name in ("weight", "pos_weight") if "binary" in operator.name else ():
            if name in first.by_name(operator):
                yield shaped(TALL, TALL).with_argument(operator, name, Operand(TALL, POSITIVE)), ""
    elif len(first.operands) > 1:
        yield shaped(TALL, (3,)), ""
        yield shaped(WIDE, (3, 1)), ""
