"""Operator cases: each described call of an operator, varied along the axes that all share.

A case departs from the plain one in at most two choices, those within its call included. That
covers every pair, keeps failures small, and lets a new choice add cases without changing any other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from gradspec.cases.builder import build
from gradspec.cases.case import Batch, Built, Candidate, Filter
from gradspec.cases.operators import invalid_calls
from gradspec.cases.operators.coverage import coverage
from gradspec.cases.operators.description import Call
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.recipe import OPERAND_NAMES, REFUSED_FORMS, Recipe, forms_of
from gradspec.cases.values import layouts
from gradspec.cases.values.operands import DTYPES, INDEX_CHOICES
from refgrad.registry import OPERATORS, Declaration

# What cases use beside their own operator, to copy and overwrite tensors.
_HELPERS = frozenset({*layouts.OPS, "detach", "clone", "fill_", "stack"})
_SMOKE_CASES = 3
_DTYPE_SETS = {choice: frozenset(each) for choice, each in DTYPES.items()}

Axes = tuple[tuple[str, tuple[str, ...]], ...]


class Variation(NamedTuple):
    label: str
    choices: dict[str, str]
    dtypes: frozenset[str]


def _axes(operator: Declaration, call: Call) -> dict[str, Sequence[str]]:
    """For each shared axis, the choices other than the plain one."""
    description = DESCRIPTIONS[operator.name]
    operands = dict(zip(OPERAND_NAMES, call.operands, strict=False))
    floats = {name: each for name, each in operands.items() if each.dtype is None}
    mixed = ["mixed", "mixed-half", *(["mixed-int"] if description.takes else [])]
    return {
        "form": forms_of(operator)[1:],
        **dict.fromkeys(operands, layouts.LAYOUTS),
        "values": list(description.values),
        "indices": [
            choice
            for choice, applies in INDEX_CHOICES.items()
            if any(map(applies, operands.values()))
        ],
        "dtype": ["float32", "float16", "bfloat16", *description.takes, *mixed * (len(floats) > 1)],
        "tracked": [
            "none",
            *(floats if len(floats) > 1 else []),
            *(f"not-{name}" for name in floats if len(floats) > 2),
        ],
        "same": [
            first + second
            for first, second in itertools.combinations(floats, 2)
            if floats[first].shape == floats[second].shape
        ],
        "overwrite": [*operands, "result"],
        "cotangent": ["expanded", "transposed", "strided"],
    }


@lru_cache(maxsize=16)
def _variations(axes: Axes, most: int) -> list[Variation]:
    """Every way to depart from the plain case in at most so many choices."""
    found = []
    per_axis = [[(axis, each) for each in choices] for axis, choices in axes]
    for count in range(most + 1):
        for chosen in itertools.combinations(per_axis, count):
            for departures in itertools.product(*chosen):
                choices = dict(departures)
                # A refusal comes before values, layouts and backward can matter.
                if choices.get("form") not in REFUSED_FORMS or choices.keys() <= {
                    "form",
                    "tracked",
                }:
                    found.append(_variation(choices))
    return found


def _variation(choices: dict[str, str]) -> Variation:
    label = ",".join(f"{axis}={choice}" for axis, choice in choices.items()) or "plain"
    return Variation(label, choices, _DTYPE_SETS[choices.get("dtype", "float64")])


def _candidates(operator: Declaration, wanted: Filter) -> Iterator[Candidate]:
    calls = DESCRIPTIONS[operator.name].calls
    may_need_invariants = wanted.ops and wanted.ops.isdisjoint({*_HELPERS, operator.name})

    def of(call: Call, label: str, variations: Iterable[Variation]) -> Iterator[Candidate]:
        if may_need_invariants and wanted.ops.isdisjoint(call.ops_in_invariants):
            return
        covers = coverage(call, calls[0])
        prefix = f"ops/{operator.name}/{label}/"
        for name, choices, dtypes in variations:
            if not wanted.matches_id or wanted.matches_id(prefix + name):
                make = partial(_build, prefix + name, operator, call, choices)
                yield Candidate(prefix + name, make, dtypes, covers(choices))

    for call in calls:
        most = 2 - call.departures
        axes = _axes(operator, call).items() if most else ()
        yield from of(call, call.label, _variations(tuple((a, tuple(c)) for a, c in axes), most))
    for mistake, call in () if may_need_invariants else invalid_calls.mistakes(operator, calls[0]):
        yield from of(call, calls[0].label, [_variation({"invalid": mistake})])


def _build(
    case_id: str, operator: Declaration, call: Call, choices: dict[str, str]
) -> Built | None:
    return build(case_id, Recipe(operator, call, choices).write)


def _ops_of(operator: Declaration) -> frozenset[str]:
    described = DESCRIPTIONS[operator.name]
    calls = described.calls if described.invariants else ()
    return _HELPERS.union([operator.name], *(each.ops_in_invariants for each in calls))


def batches() -> Iterator[Batch]:
    for operator in sorted(OPERATORS.values(), key=lambda each: (each.family, each.name)):
        yield Batch(
            f"ops/{operator.name}/",
            f"Operators: {operator.family}",
            partial(_ops_of, operator),
            partial(_candidates, operator),
            _SMOKE_CASES,
        )
