"""Cases of calls that are made from an operator's described ones, and vary along few axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from gradspec.cases.operators import invalid_calls
from gradspec.cases.operators.description import Call, Description
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.large_calls import large_calls
from gradspec.cases.operators.recipe import REFUSED_FORMS, forms_of, write_forms
from gradspec.cases.values import edges, sweeps
from gradspec.cases.values.domains import Domain
from gradspec.model.program import ARITHMETIC
from refgrad.registry import Declaration

_SWEPT_SHAPE = (2, 3)
_BRANCHES = Domain(-2.5, 2.5, has_zero=False, limits=(-30, math.inf))
_COMBINING = ("activation", "blas", "loss", "norm", "pool", "reduce")
_NARROW = ("float32", "float16", "bfloat16")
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


class Further(NamedTuple):
    call: Call
    choices: dict[str, str]
    is_standard: bool


def further_cases(operator: Declaration) -> Iterator[Further]:
    described = DESCRIPTIONS[operator.name]
    yield from _mistaken(operator, described.calls)
    yield from _with_options_in_each_order(operator, described.calls)
    yield from _swept(operator, described)
    yield from _at_other_scales(operator, described)
    yield from _large(operator, described)


def _mistaken(operator: Declaration, calls: list[Call]) -> Iterator[Further]:
    for call, name, mistaken in invalid_calls.further_mistakes(operator, calls):
        yield Further(mistaken.but(named_as=call.label), {"invalid": name}, is_standard=True)


def _is_amount(name: str, value: Any) -> bool:
    return type(value) in (int, float) and not any(each in name for each in _NO_AMOUNTS)


def _with_options_in_each_order(operator: Declaration, calls: list[Call]) -> Iterator[Further]:
    """Of every two numbers among the arguments, each is once below the other, and once equal."""
    given = [(call, call.by_name(operator)) for call in calls if call.departures < 2]
    amounts = {n: v for _, each in given[::-1] for n, v in each.items() if _is_amount(n, v)}
    forms, seen = [e for e in forms_of(operator) if e not in REFUSED_FORMS], set()
    for moved, still in itertools.permutations(amounts, 2):
        fitting = (e for e in given if all(_may_be_set(e[1][n]) for n in (moved, still)))
        call, arguments = next(fitting, given[0])
        at = amounts[still] if arguments[still] is None else arguments[still]
        if not _is_amount(still, at) or abs(at) > 100:
            continue
        for value in _around(at, is_whole=not _takes_floats(given, moved)):
            changed = call.with_argument(operator, moved, value).with_argument(operator, still, at)
            if changed.label in seen:
                continue
            seen.add(changed.label)
            for form in forms[: 1 if call.only_operator else None]:
                choices = {"options": "reordered"} | ({"form": form} if form != forms[0] else {})
                yield Further(changed, choices, form == forms[0])


def _may_be_set(value: Any) -> bool:
    return value is None or type(value) in (int, float)


def _takes_floats(given: list[tuple[Call, dict[str, Any]]], name: str) -> bool:
    return any(type(arguments[name]) is float for _, arguments in given)


def _around(value: float, *, is_whole: bool) -> list[float]:
    if is_whole:
        return [round(value) + each for each in (-1, 0, 1)] if value == round(value) else []
    return [value / 2, float(value), value * 2.0] if value else [-0.5, 0.0, 0.5]


def _swept(operator: Declaration, described: Description) -> Iterator[Further]:
    if "huge" not in described.values or "tiny" not in described.values:
        return
    ways: list[dict[str, str]] = [{}, {"x": "strided"}]  # A vector loop, and a scalar one.
    ways += [
        {"form": each} for each in write_forms(operator)[:1] if operator.name not in ARITHMETIC
    ]
    # A function with poles is described on some of its branches, and swept over many.
    domains = {each.operands[0].domain for each in described.calls}
    has_poles = any(-math.inf < each.limits[0] < each.limits[1] < 0 for each in domains)
    for number, call in enumerate(_of_each_element(operator, described)):
        long = [
            replace(each, shape=(sweeps.LENGTH,), domain=_BRANCHES if has_poles else each.domain)
            for each in call.operands
        ]
        for kind, dtype in itertools.product(sweeps.KINDS, ("", *_NARROW)):
            for way in ways[: 1 if number else None]:
                choices = way | {"values": kind} | ({"dtype": dtype} if dtype else {})
                is_standard = not (number or way) or (kind, dtype) == ("wide", "float32")
                yield Further(call.with_operands(long), choices, is_standard)


def _at_other_scales(operator: Declaration, described: Description) -> Iterator[Further]:
    """For an operator that combines elements: squares beyond float16, and a mean far from 0."""
    is_of_each = next(_of_each_element(operator, described), None) and operator.family != "loss"
    combines = operator.family in _COMBINING and not is_of_each
    for call in described.calls if combines and "tiny" in described.values else ():
        is_like_the_first = call.operands[0].shape == described.calls[0].operands[0].shape
        if call.departures < 2 and is_like_the_first and not call.is_random:
            for kind, dtype in edges.SCALES.items():
                if dtype != "float16" or not _multiplies(operator):
                    yield Further(call, {"values": kind, "dtype": dtype}, not call.departures)


def _multiplies(operator: Declaration) -> bool:
    """The result of such a one leaves the range along with its inner steps."""
    if "dist" in operator.name or operator.name == "cosine_similarity":
        return operator.family == "loss"
    return operator.family in ("blas", "loss") or operator.name in ("prod", "cov", "corrcoef")


def _of_each_element(operator: Declaration, described: Description) -> Iterator[Call]:
    for call in described.calls if operator.family in ("elementwise", "activation", "loss") else ():
        is_unreduced = operator.family != "loss" or call.kwargs.get("reduction") == "none"
        is_plain = all(
            (each.shape, each.dtype, each.structure) == (_SWEPT_SHAPE, None, None)
            for each in call.operands
        )
        if is_unreduced and is_plain and call.departures < 2 and not call.is_random:
            yield call


def _large(operator: Declaration, described: Description) -> Iterator[Further]:
    for number, (call, layout) in enumerate(large_calls(operator, described.calls)):
        call = call.but(invariants=described.invariants)
        for dtype in [*[""] * (not number), *_NARROW]:
            choices = {"size": "large", "x": layout, "dtype": dtype}
            is_standard = not number and dtype in _NARROW[:2]
            yield Further(call, {axis: each for axis, each in choices.items() if each}, is_standard)
