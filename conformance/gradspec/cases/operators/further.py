"""Cases of calls that are made from an operator's described ones, and vary along few axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gradspec.cases.operators import invalid_calls, options
from gradspec.cases.operators.description import Call, Description, Operand
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.large_calls import (
    Large,
    few_settings,
    large_calls,
    larger_calls,
    with_all_options,
    with_each_option,
    without_optional_operands,
)
from gradspec.cases.operators.recipe import INTO_AN_OPERAND, REFUSED_FORMS, forms_of, write_forms
from gradspec.cases.values import edges, sweeps
from gradspec.cases.values.domains import Domain
from gradspec.cases.values.operands import BEYOND_DOUBLES
from gradspec.model.program import ARITHMETIC, Constant
from refgrad.registry import Declaration

_SWEPT_SHAPE = (2, 3)
_BRANCHES = Domain(-2.5, 2.5, has_zero=False, limits=(-30, math.inf))
_COMBINING = ("activation", "blas", "loss", "norm", "pool", "reduce", "resample")
_OF_MASKED_SCORES = (
    "cross_entropy",
    "logcumsumexp",
    "max_pool1d",
    "max_pool2d",
    "amax",
    "max",
    "topk",
)
_WITH_A_MAXIMUM = ("max", "min", "sumexp", "topk", "sort", "kthvalue", "median", "cross_entropy")
_ROUNDING = ("round", "floor", "ceil", "trunc", "frac", "frexp", "fmod", "remainder", "pow")
_OF_INTEGERS = ("elementwise", "compare", "reduce")
_SLIGHT_EPS = 2e-12
_NARROW = ("float32", "float16", "bfloat16")
# Values at which an option often decides alone, as a replacement for NaN does.
_DECISIVE = ("ties", "halves", "infinite", "nan")
# Each leads the first operand of a large call.
_LEADING = ("masked", "nan", "one-zero")


class Further(NamedTuple):
    call: Call
    choices: dict[str, str]
    is_standard: bool


def further_cases(operator: Declaration) -> Iterator[Further]:
    described = DESCRIPTIONS[operator.name]
    yield from _mistaken(operator, described.calls)
    yield from _with_other_options(operator, described)
    yield from _swept(operator, described)
    yield from _at_other_scales(operator, described)
    yield from _into_an_operand(operator, described)
    yield from _of_long_integers(operator, described)
    yield from _narrowing(operator)
    yield from _of_small_matrices(operator, described)
    yield from _with_extreme_options(operator, described)
    yield from _large(operator, described)


def _mistaken(operator: Declaration, calls: list[Call]) -> Iterator[Further]:
    for call, name, mistaken in invalid_calls.further_mistakes(operator, calls):
        yield Further(mistaken.but(named_as=call.label), {"invalid": name}, is_standard=True)


def _with_other_options(operator: Declaration, described: Description) -> Iterator[Further]:
    forms = [each for each in forms_of(operator) if each not in REFUSED_FORMS]
    ways = [{"form": each} for each in forms[1:]]
    kinds = [{"values": each} for each in _DECISIVE if each in described.values]
    for name, make in {"reordered": options.in_each_order, "together": options.together}.items():
        for call in () if operator.spreads_sizes else make(operator, described.calls):
            for way in [{}, *([] if call.only_operator else ways), *kinds]:
                yield Further(call, {"options": name} | way, is_standard=not way)


def _with_extreme_options(operator: Declaration, described: Description) -> Iterator[Further]:
    """An `eps` that half precision cannot hold, where it alone keeps a divisor from zero."""
    first = described.calls[0]
    if "eps" in first.by_name(operator):
        call = first.with_argument(operator, "eps", _SLIGHT_EPS)
        for kind, dtype in itertools.product(("zeros", "tiny"), _NARROW):
            yield Further(call, {"values": kind, "dtype": dtype}, is_standard=True)


def _swept(operator: Declaration, described: Description) -> Iterator[Further]:
    if "huge" not in described.values or "tiny" not in described.values:
        return
    ways: list[dict[str, str]] = [{}, {"x": "strided"}]  # A vector loop, and a scalar one.
    ways += [{"same": "xy"}] * (len(described.calls[0].operands) > 1)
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
        kinds = [each for each in sweeps.KINDS if each != "whole" or operator.name in _ROUNDING]
        for kind, dtype in itertools.product(kinds, ("", *_NARROW)):
            for way in ways[: 1 if number or kind in ("subnormal", "whole") else None]:
                choices = way | {"values": kind} | ({"dtype": dtype} if dtype else {})
                is_standard = not (number or way) or (kind, dtype) == ("wide", "float32")
                yield Further(call.with_operands(long), choices, is_standard)
        yield Further(call, {"values": "minus-zero"}, is_standard=not number)


def _at_other_scales(operator: Declaration, described: Description) -> Iterator[Further]:
    """For an operator that combines elements: powers beyond the dtype, and means far from 0."""
    for call in described.calls if _combines(operator, described) else ():
        is_like_the_first = call.operands[0].shape == described.calls[0].operands[0].shape
        if call.departures < 2 and is_like_the_first and not call.is_random:
            for kind, dtype in edges.SCALES.items() if "tiny" in described.values else ():
                if _takes_the_scale(operator, kind):
                    yield Further(call, {"values": kind, "dtype": dtype}, not call.departures)
            if "masked" in _kinds(operator, described) and "masked" not in described.values:
                yield Further(call, {"values": "masked", "dtype": "float32"}, not call.departures)
            if "masked" in _kinds(operator, described):
                choices = {"values": "mostly-masked", "dtype": "float32"}
                yield Further(call, choices, not call.departures)


def _into_an_operand(operator: Declaration, described: Description) -> Iterator[Further]:
    first = described.calls[0]
    if described.is_pointwise and "out" in forms_of(operator):
        for form in INTO_AN_OPERAND[: len(first.operands)]:
            yield Further(first, {"form": form}, is_standard=True)


def _of_long_integers(operator: Declaration, described: Description) -> Iterator[Further]:
    """A product of them would overflow."""
    multiplies = any(e in operator.name for e in ("mul", "pow", "square", "prod", "exp", "vander"))
    if "int64" not in described.takes or multiplies or operator.family not in _OF_INTEGERS:
        return
    first, choices = described.calls[0], {"values": BEYOND_DOUBLES, "dtype": "int64"}
    few = few_settings(operator, described.calls)
    for call in [first, *with_each_option(operator, few, first)]:
        for among in [{}, {"among": "all"}][: len(call.operands)]:
            yield Further(call, choices | among, is_standard=call is first)


def _narrowing(operator: Declaration) -> Iterator[Further]:
    """A cast to half precision must round, overflow and underflow."""
    if operator.name != "to":
        return
    for dtype, kind in itertools.product(_NARROW[1:], sweeps.KINDS):
        call = Call((Operand((sweeps.LENGTH,)), Constant(dtype)))
        yield Further(call, {"values": kind, "dtype": f"to-{dtype}"}, is_standard=True)


def _of_small_matrices(operator: Declaration, described: Description) -> Iterator[Further]:
    """These sizes have closed forms, whose products leave the range before the result does."""
    first = described.calls[0]
    if operator.family != "linalg" or not any(e.shape == (3, 3) for e in first.operands):
        return
    for side in (2, 4):
        shapes = [tuple(side if n == 3 else n for n in each.shape) for each in first.operands]
        pairs = zip(first.operands, shapes, strict=True)
        call = first.with_operands([replace(each, shape=shape) for each, shape in pairs])
        scales = edges.OF_MATRICES if "huge" in described.values else ()
        for kind in [{}, *({"values": each} for each in scales)]:
            yield Further(call, kind | {"options": "resized", "dtype": "float32"}, is_standard=True)


def _combines(operator: Declaration, described: Description) -> bool:
    is_of_each = next(_of_each_element(operator, described), None) and operator.family != "loss"
    return operator.family in _COMBINING and not is_of_each


def _kinds(operator: Declaration, described: Description) -> Sequence[str]:
    return (*described.values, "masked") if operator.name in _OF_MASKED_SCORES else described.values


def _takes_the_scale(operator: Declaration, kind: str) -> bool:
    if kind == "brimming":
        return any(each in operator.name for each in ("mean", "avg", "interpolate", "upsample"))
    if kind in ("lowest", "highest"):
        return any(each in operator.name for each in _WITH_A_MAXIMUM)
    return kind in ("offset", "level", "staggered") or not _multiplies(operator)


def _multiplies(operator: Declaration) -> bool:
    """The result of such a one leaves the range along with its inner steps."""
    if any(each in operator.name for each in ("dist", "cosine_similarity", "attention")):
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
    def case(call: Call, is_standard: bool = False, **choices: str) -> Further:
        chosen = {axis: each for axis, each in {"size": "large", **choices}.items() if each}
        return Further(call.but(invariants=described.invariants), chosen, is_standard)

    calls = list(large_calls(operator, described.calls))
    for number, (call, layout) in enumerate(calls):
        for dtype in [*[""] * (not number), *_NARROW[: None if described.takes_halves else 1]]:
            yield case(call, not number and dtype in _NARROW[:2], x=layout, dtype=dtype)
    for call, dtype in _large_with_other_options(operator, described, calls):
        yield case(call, dtype=dtype)
    for first, _ in calls[:1]:
        if not first.operands[0].diagonal:
            yield case(first, x="strided", dtype="float32")
        for form in write_forms(operator)[:1]:
            yield case(first, form=form, dtype="float32")
        if not _combines(operator, described):
            continue
        yield case(first, cotangent="expanded", dtype="float32")
        if len(first.operands) > 1 and not first.operands[1].dtype:
            yield case(first, y="transposed", dtype="float32")
        for kind in _LEADING:
            if kind in _kinds(operator, described) and (
                kind != "one-zero" or "prod" in operator.name
            ):
                yield case(first, values=kind, dtype="float32")
        for kind in ("offset", "lowest", "vast") if "tiny" in described.values else ():
            if (
                _takes_the_scale(operator, kind)
                and not _multiplies(operator)
                and "prod" not in operator.name
            ):
                yield case(first, values=kind, dtype=edges.SCALES[kind])


def _large_with_other_options(
    operator: Declaration, described: Description, large: list[Large]
) -> Iterator[tuple[Call, str]]:
    """Each option meets the first shape alone, and every other shape among further options."""
    calls = [call for call, layout in large if not layout]
    halves = itertools.cycle(_NARROW[:0:-1] if described.takes_halves else _NARROW[:1])
    # Half precision has many ties, which matter to an operator that ranks.
    usual = "float16" if described.invariants and "ties" in described.values else "float32"
    few, found = few_settings(operator, described.calls), []
    for number, call in enumerate(calls):
        changed = with_each_option(operator, few, call)
        found += [(each, usual) for each in changed if not number]
        in_turn = changed[(number - 1) % len(calls) :: len(calls)]
        found += [(e, next(halves)) for e in [without_optional_operands(operator, call), *in_turn]]
    larger = list(larger_calls(operator, described.calls))
    combined = with_all_options(operator, few, [*calls[1:], *larger])
    found += [(each, "float32") for each in [*larger, *combined]]
    taken = {call.label for call, _ in large}
    distinct = {(call.label, dtype): call for call, dtype in found if call.label not in taken}
    return ((call, dtype) for (_, dtype), call in distinct.items())
