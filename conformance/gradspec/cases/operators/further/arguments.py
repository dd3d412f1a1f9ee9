"""Mistakes, options in other orders, and operands of other ranks, dtypes and numbers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradspec.cases.operators import invalid_calls, options
from gradspec.cases.operators.description import Call, Description
from gradspec.cases.operators.further.traits import Further
from gradspec.cases.operators.recipe import (
    INTO_AN_OPERAND,
    MANY,
    REFUSED_FORMS,
    forms_of,
    write_forms,
)
from gradspec.cases.values.operands import OTHER_MIXTURES
from refgrad.geometry import Shape
from refgrad.registry import Declaration

# Values at which an option often decides alone, as a replacement for NaN does.
_DECISIVE = ("ties", "halves", "infinite", "nan")
# In front of the first operand's sizes, and of the others'.
_BATCH, _BROADCAST_BATCH = (2, 2, 1, 2), (2, 1, 2, 1)
_HIGH_RANK = 6
_OF_FIXED_RANKS = ("conv", "pool", "recurrent", "resample", "random")


def with_other_arguments(operator: Declaration, described: Description) -> Iterator[Further]:
    yield from _mistaken(operator, described.calls)
    yield from _with_other_options(operator, described)
    yield from _with_inexact_numbers(operator, described.calls)
    yield from _into_other_tensors(operator, described)
    yield from _of_high_rank(operator, described)
    yield from _of_other_mixtures(operator, described)
    yield from _of_many_tensors(operator, described.calls[0])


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


def _with_inexact_numbers(operator: Declaration, calls: list[Call]) -> Iterator[Further]:
    """Most described numbers fit float32, and so hide a kernel that rounds them to it."""
    seen = set()
    for call in (e for e in calls if e.departures < 2 and not (e.is_random or e.only_operator)):
        for name, given in call.by_name(operator).items():
            if type(given) is float and 0.1 < abs(given) < 100 and name not in seen:
                seen.add(name)
                changed = call.with_argument(operator, name, round(0.9 * given + 0.001, 6))
                yield Further(changed, {"options": "inexact"}, is_standard=True)


def _into_other_tensors(operator: Declaration, described: Description) -> Iterator[Further]:
    first = described.calls[0]
    if "out" not in forms_of(operator):
        return
    yield Further(first, {"form": "out-transposed"}, is_standard=True)
    if described.is_pointwise:
        for form in INTO_AN_OPERAND[: len(first.operands)]:
            yield Further(first, {"form": form}, is_standard=True)


def _of_high_rank(operator: Declaration, described: Description) -> Iterator[Further]:
    """Kernels keep sizes and strides in short arrays, or fold leading dimensions into one."""
    first = described.calls[0]
    if operator.family in _OF_FIXED_RANKS or first.is_random:
        return

    def batched(others: Shape) -> Call:
        added = max(_HIGH_RANK - len(first.operands[0].shape), 0)
        batches = [_BATCH, *[others] * (len(first.operands) - 1)]
        pairs = zip(first.operands, batches, strict=True)
        return first.with_operands(
            [replace(e, shape=batch[:added] + e.shape) for e, batch in pairs]
        )

    calls = {each.label: each for each in map(batched, (_BROADCAST_BATCH, _BATCH, ()))}
    for number, call in enumerate(calls.values()):
        yield Further(call, {"rank": "high"}, is_standard=False)
        yield Further(call, {"rank": "high", "x": "channels-last"}, is_standard=not number)


def _of_other_mixtures(operator: Declaration, described: Description) -> Iterator[Further]:
    """The shared axis has a first operand that is narrower than the others."""
    first = described.calls[0]
    promotes = described.is_pointwise or isinstance(first.args[0], list | tuple)
    if promotes and sum(not each.dtype for each in first.operands) > 1:
        for dtype in OTHER_MIXTURES:
            for way in [{}, *({"form": each} for each in write_forms(operator)[:1])]:
                yield Further(first, way | {"dtype": dtype}, is_standard=not way)


def _of_many_tensors(operator: Declaration, first: Call) -> Iterator[Further]:
    """Kernels take lists of tensors in lots."""
    if operator.name.endswith(("cat", "stack")):
        yield Further(first, {"tensors": "many"}, is_standard=True)
    if operator.name in ("split", "chunk", "unbind"):
        pieces = {"split": (1,), "chunk": (MANY,), "unbind": ()}[operator.name]
        call = first.but(args=(replace(first.operands[0], shape=(MANY, 2)), *pieces))
        yield Further(call, {"tensors": "many"}, is_standard=False)
