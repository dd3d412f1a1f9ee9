"""Calls that are made by moving and combining the options of an operator's described ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import Any

from gradspec.cases.operators.description import Call, Operand, label_of
from gradspec.model.program import leaves_of
from refgrad.registry import Declaration

# These name a dimension or a layout, make a call random, or have no keyword.
_NO_AMOUNTS = (
    "dropout",
    "from_",
    "dim",
    "source",
    "destination",
    "axis",
    "groups",
    "num_layers",
    "_stacklevel",
)
# A parameter, and a value that the first call does not give it.
Setting = tuple[str, Any]


def is_amount(name: str, value: Any) -> bool:
    return type(value) in (int, float) and not any(each in name for each in _NO_AMOUNTS)


def in_each_order(operator: Declaration, calls: list[Call]) -> Iterator[Call]:
    """Of every two numbers among the arguments, each is once below the other, and once equal."""
    given = [(call, call.by_name(operator)) for call in calls if call.departures < 2]
    amounts = {n: v for _, each in given[::-1] for n, v in each.items() if is_amount(n, v)}
    seen = set()
    for moved, still in itertools.permutations(amounts, 2):
        fitting = (e for e in given if all(_may_be_set(e[1][n]) for n in (moved, still)))
        call, arguments = next(fitting, given[0])
        at = amounts[still] if arguments[still] is None else arguments[still]
        if not is_amount(still, at) or abs(at) > 100:
            continue
        for value in _around(at, is_whole=not _takes_floats(given, moved)):
            changed = call.with_argument(operator, moved, value).with_argument(operator, still, at)
            if changed.label not in seen:
                seen.add(changed.label)
                yield changed


def _may_be_set(value: Any) -> bool:
    return value is None or type(value) in (int, float)


def _takes_floats(given: list[tuple[Call, dict[str, Any]]], name: str) -> bool:
    return any(type(arguments[name]) is float for _, arguments in given)


def _around(value: float, *, is_whole: bool) -> list[float]:
    if is_whole:
        return [round(value) + each for each in (-1, 0, 1)] if value == round(value) else []
    return [value / 2, float(value), value * 2.0] if value else [-0.5, 0.0, 0.5]


def has_operands(argument: Any) -> bool:
    return any(isinstance(each, Operand) for each in leaves_of([argument]))


def settings(operator: Declaration, calls: list[Call]) -> list[Setting]:
    """Those of the calls that have the first one's operands, and differ in one argument alone."""
    first, found = calls[0].by_name(operator), {}
    for call in (e for e in calls[1:] if e.departures < 2 and e.is_random == calls[0].is_random):
        given = call.by_name(operator)
        others = (name for name, each in first.items() if given[name] is not each)
        changed = [name for name in others if label_of(given[name]) != label_of(first[name])]
        if (
            len(changed) == 1
            and given[changed[0]] is not None
            and not has_operands(first[changed[0]])
        ):
            found[changed[0], label_of(given[changed[0]])] = changed[0], given[changed[0]]
    return list(found.values())


def with_settings(operator: Declaration, call: Call, chosen: Any) -> Call:
    return reduce(lambda made, each: made.with_argument(operator, *each), chosen, call)


def together(operator: Declaration, calls: list[Call]) -> Iterator[Call]:
    """Every two settings that no described call has at once, and then all of them at once."""
    every = settings(operator, calls)
    if len(dict(every)) < 2:
        return

    def keys(call: Call) -> tuple[str, ...]:
        return tuple(map(label_of, call.by_name(operator).values()))

    places, seen = list(calls[0].by_name(operator)), {keys(each) for each in calls}
    met = {pair for each in seen for pair in itertools.combinations(enumerate(each), 2)}
    placed = sorted(every, key=lambda each: places.index(each[0]))
    unmet: list[Any] = [
        pair
        for pair in itertools.combinations(placed, 2)
        if pair[0][0] != pair[1][0]
        and tuple((places.index(n), label_of(v)) for n, v in pair) not in met
    ]
    for chosen in [*unmet, dict(placed).items(), dict(placed[::-1]).items()]:
        call = with_settings(operator, calls[0], chosen)
        if keys(call) not in seen:
            seen.add(keys(call))
            yield call
