"""The dtypes, layouts, options and values in which an operator's large calls are run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gradspec.cases.operators.description import Call, Description
from gradspec.cases.operators.further.large_calls import (
    Large,
    aligned,
    few_settings,
    large_calls,
    larger_calls,
    with_all_options,
    with_each_option,
    without_optional_operands,
)
from gradspec.cases.operators.further.traits import (
    NARROW,
    Further,
    combines,
    kinds_of,
    multiplies,
    seeks_an_extremum,
    takes_the_scale,
)
from gradspec.cases.operators.recipe import forms_of, write_forms
from gradspec.cases.values import edges
from refgrad.registry import Declaration

# A call, and its choices on the shared axes. It is in float32 unless they name a dtype.
_Varied = tuple[Call, dict[str, str]]


def at_large_sizes(operator: Declaration, described: Description) -> Iterator[Further]:
    def case(call: Call, is_standard: bool = False, **choices: str) -> Further:
        chosen = {axis: each for axis, each in {"size": "large", **choices}.items() if each}
        return Further(call.but(invariants=described.invariants), chosen, is_standard)

    large = list(large_calls(operator, described.calls))
    for number, (call, layout) in enumerate(large):
        for dtype in [*[""] * (not number), *NARROW[: None if described.takes_halves else 1]]:
            yield case(call, not number and dtype in NARROW[:2], x=layout, dtype=dtype)
    for call, dtype in _with_other_options(operator, described, large):
        yield case(call, dtype=dtype)
    calls = list({call.label: call for call, _ in large}.values())
    for vary in (_in_other_layouts, _at_other_values) if calls else ():
        for call, choices in vary(operator, described, calls):
            yield case(call, False, **choices | {"dtype": choices.get("dtype", "float32")})


def _in_other_layouts(
    operator: Declaration, described: Description, calls: list[Call]
) -> Iterator[_Varied]:
    first = calls[0]
    if not first.operands[0].diagonal:
        yield first, {"x": "strided"}
    for form in [*write_forms(operator)[:1], *["out-strided"] * ("out" in forms_of(operator))]:
        yield first, {"form": form}
    if combines(operator, described):
        yield first, {"cotangent": "expanded"}
        if len(first.operands) > 1 and not first.operands[1].dtype:
            yield first, {"y": "transposed"}
    if described.is_pointwise:
        yield aligned(first), {"lengths": "even"}
        return
    halves = itertools.cycle(NARROW if described.takes_halves else NARROW[:1])
    for call in {each.label: each for each in map(aligned, calls)}.values():
        yield call, {"lengths": "even", "dtype": next(halves)}
    for call in calls:
        if not call.operands[0].diagonal:
            layout = "channels-last" if len(call.operands[0].shape) > 3 else "transposed"
            yield call, {"x": layout, "cotangent": "strided"}


def _at_other_values(
    operator: Declaration, described: Description, calls: list[Call]
) -> Iterator[_Varied]:
    first, kinds, is_product = calls[0], kinds_of(operator, described), "prod" in operator.name
    is_like_floats = described.is_pointwise and not operator.name.startswith("bitwise")
    if not (is_like_floats or is_product or operator.family in ("view", "linalg")):
        yield from ((e, {"dtype": dtype}) for e in calls[:2] for dtype in described.takes)
    if not combines(operator, described):
        return
    for kind in ("masked", "nan", *["one-zero"] * is_product):
        if kind in kinds:
            # Beside a zero, the recorded backward of cumprod takes the square of a row's length.
            is_square = (operator.name, kind) == ("cumprod", "one-zero")
            yield calls[-1] if is_square else first, {"values": kind}
            yield from ((each, {"values": f"last-{kind}"}) for each in calls[:2] if not is_product)
    if "ties" in kinds and seeks_an_extremum(operator):
        yield from ((each, {"values": "level"}) for each in calls[:2])
    if "tiny" in described.values and not (multiplies(operator) or is_product):
        for kind in ("offset", "lowest", "vast"):
            if takes_the_scale(operator, kind):
                yield first, {"values": kind, "dtype": edges.SCALES[kind]}


def _with_other_options(
    operator: Declaration, described: Description, large: list[Large]
) -> Iterator[tuple[Call, str]]:
    """Each option meets the first shape alone, and every other shape among further options."""
    calls = [call for call, layout in large if not layout]
    halves = itertools.cycle(NARROW[:0:-1] if described.takes_halves else NARROW[:1])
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
