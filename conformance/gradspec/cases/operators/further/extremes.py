"""Sweeps, other scales, and values that are not finite."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from gradspec.cases.operators.description import Call, Description, Operand
from gradspec.cases.operators.further.large_calls import few_settings, with_each_option
from gradspec.cases.operators.further.traits import (
    NARROW,
    Further,
    combines,
    kinds_of,
    of_each_element,
    takes_the_scale,
)
from gradspec.cases.operators.recipe import write_forms
from gradspec.cases.values import edges, sweeps
from gradspec.cases.values.domains import Domain
from gradspec.cases.values.operands import BEYOND_DOUBLES
from gradspec.model.program import ARITHMETIC, Constant
from refgrad.registry import Declaration

_BRANCHES = Domain(-2.5, 2.5, has_zero=False, limits=(-30, math.inf))
_ROUNDING = ("round", "floor", "ceil", "trunc", "frac", "frexp", "fmod", "remainder", "pow")
_OF_INTEGERS = ("elementwise", "compare", "reduce")
_SLIGHT_EPS = 2e-12


def at_extreme_values(operator: Declaration, described: Description) -> Iterator[Further]:
    yield from _swept(operator, described)
    yield from _at_special_values(operator, described)
    yield from _at_other_scales(operator, described)
    yield from _not_finite_elsewhere(operator, described)
    yield from _of_long_integers(operator, described)
    yield from _narrowing(operator)
    yield from _of_small_matrices(operator, described)
    yield from _with_extreme_options(operator, described)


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
    for number, call in enumerate(of_each_element(operator, described)):
        long = [
            replace(each, shape=(sweeps.LENGTH,), domain=_BRANCHES if has_poles else each.domain)
            for each in call.operands
        ]
        kinds = [each for each in sweeps.KINDS if each != "whole" or operator.name in _ROUNDING]
        for kind, dtype in itertools.product(kinds, ("", *NARROW)):
            for way in ways[: 1 if number or kind in ("subnormal", "whole") else None]:
                choices = way | {"values": kind} | ({"dtype": dtype} if dtype else {})
                is_standard = not (number or way) and dtype in NARROW[:2]
                yield Further(call.with_operands(long), choices, is_standard)
        yield Further(call, {"values": "minus-zero"}, is_standard=not number)


def _at_special_values(operator: Declaration, described: Description) -> Iterator[Further]:
    """Zeros, ones, infinities and NaN, each against each. And second gradients in the tails."""
    calls = list(of_each_element(operator, described))
    for number, call in enumerate(calls or described.calls[: operator.family == "compare"]):
        if "infinite" in described.values:
            long = call.with_operands([replace(e, shape=(sweeps.LENGTH,)) for e in call.operands])
            for dtype in NARROW[: 1 if number else None]:
                yield Further(long, {"values": sweeps.SPECIAL, "dtype": dtype}, not number)
        if calls and "large" in described.values:
            yield Further(call, {"values": "tails", "dtype": "float32"}, not number)


def _at_other_scales(operator: Declaration, described: Description) -> Iterator[Further]:
    """For an operator that combines elements: powers beyond the dtype, and means far from 0."""
    for call in described.calls if combines(operator, described) else ():
        is_like_the_first = call.operands[0].shape == described.calls[0].operands[0].shape
        if call.departures < 2 and is_like_the_first and not call.is_random:
            for kind, dtype in edges.SCALES.items() if "tiny" in described.values else ():
                if takes_the_scale(operator, kind):
                    yield Further(call, {"values": kind, "dtype": dtype}, not call.departures)
            if "masked" in kinds_of(operator, described) and "masked" not in described.values:
                yield Further(call, {"values": "masked", "dtype": "float32"}, not call.departures)
            if "masked" in kinds_of(operator, described):
                choices = {"values": "mostly-masked", "dtype": "float32"}
                yield Further(call, choices, not call.departures)


def _not_finite_elsewhere(operator: Declaration, described: Description) -> Iterator[Further]:
    """The shared axis has them in the first elements, with which a search for a maximum starts."""
    if not (combines(operator, described) or operator.name.endswith(("_reduce", "cumprod"))):
        return
    kinds = [
        e for e, like in edges.ELSEWHERE.items() if like in described.values or e == "last-nan"
    ]
    if operator.family == "resample" or operator.name == "ctc_loss":
        return  # How far they spread depends on whether a kernel multiplies by weights of zero.
    for call in described.calls:
        if call.departures < 2 and not call.is_random and math.prod(call.operands[0].shape) > 1:
            for kind in kinds:
                yield Further(call, {"values": kind, "dtype": "float32"}, not call.departures)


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
    for dtype, kind in itertools.product(NARROW[1:], (*sweeps.KINDS, sweeps.SPECIAL)):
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


def _with_extreme_options(operator: Declaration, described: Description) -> Iterator[Further]:
    """An `eps` that half precision cannot hold, where it alone keeps a divisor from zero."""
    first = described.calls[0]
    if "eps" in first.by_name(operator):
        call = first.with_argument(operator, "eps", _SLIGHT_EPS)
        for kind, dtype in itertools.product(("zeros", "tiny"), NARROW):
            yield Further(call, {"values": kind, "dtype": dtype}, is_standard=True)
