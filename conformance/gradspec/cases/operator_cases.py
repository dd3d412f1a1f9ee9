"""Operator cases: each described call of an operator, varied along the axes that all share.

A case departs from the plain one in at most two choices, those within its call included. That
covers every pair, keeps failures small, and lets a new choice add cases without changing any other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

from refgrad.registry import OPERATORS, Declaration

from . import invalid_calls, layouts, reading
from .builder import build
from .case import Batch, Draft
from .operand_values import DTYPES, INDEX_CHOICES
from .operators import DESCRIPTIONS
from .operators.description import Call
from .recipe import OPERAND_NAMES, REFUSED_FORMS, Recipe, forms_of

# What cases use beside their own operator, to copy and overwrite tensors.
_HELPERS = frozenset({*layouts.OPS, "detach", "clone", "fill_", "stack"})
_SMOKE_CASES = 3

Departure = tuple[str, str]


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


def _departures(operator: Declaration, call: Call) -> Iterator[tuple[Departure, ...]]:
    axes = [[(axis, each) for each in choices] for axis, choices in _axes(operator, call).items()]
    for count in range(3 - call.departures):
        for chosen in itertools.combinations(axes, count):
            for departures in itertools.product(*chosen):
                choices = dict(departures)
                # A refusal comes before values, layouts and backward can matter.
                if choices.get("form") not in REFUSED_FORMS or choices.keys() <= {
                    "form",
                    "tracked",
                }:
                    yield departures


def _drafts(operator: Declaration) -> Iterator[Draft]:
    calls = DESCRIPTIONS[operator.name].calls
    for call in calls:
        for departures in _departures(operator, call):
            label = ",".join(f"{axis}={choice}" for axis, choice in departures) or "plain"
            choices = dict(departures)
            yield _draft(operator, f"{call.label}/{label}", Recipe(operator, call, choices))
    for mistake, call in invalid_calls.mistakes(operator, calls[0]):
        recipe = Recipe(operator, call, {"invalid": mistake})
        yield _draft(operator, f"{calls[0].label}/invalid={mistake}", recipe)


def _draft(operator: Declaration, name: str, recipe: Recipe) -> Draft:
    case_id = f"ops/{operator.name}/{name}"
    dtypes = frozenset(DTYPES[recipe.choices.get("dtype", "float64")])
    return Draft(case_id, partial(build, case_id, recipe.write), dtypes)


def _ops_of(operator: Declaration) -> frozenset[str]:
    calls = DESCRIPTIONS[operator.name].calls
    readings = {each.reading or each.reading_at_ties for each in calls}
    in_readings = {step.op for each in readings for step in reading.parse(each).steps}
    return _HELPERS | in_readings | {operator.name}


def batches() -> Iterator[Batch]:
    for operator in sorted(OPERATORS.values(), key=lambda each: (each.family, each.name)):
        yield Batch(
            f"ops/{operator.name}/",
            f"Operators: {operator.family}",
            partial(_ops_of, operator),
            partial(_drafts, operator),
            _SMOKE_CASES,
        )
