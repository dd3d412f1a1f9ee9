"""The axes that all operators share, and the ways to vary a call along them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from gradspec.cases.operators.description import Call
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.recipe import OPERAND_NAMES, REFUSED_FORMS, forms_of
from gradspec.cases.values import layouts
from gradspec.cases.values.operands import DTYPES, INDEX_CHOICES
from refgrad.registry import Declaration

# A case that mixes real and complex operands is selected by the complex dtype.
_DTYPE_SETS = {
    choice: frozenset([e for e in each if "complex" in e] or each)
    for choice, each in DTYPES.items()
}
_PLAIN = "plain"
HALF_PRECISION = ("float16", "bfloat16", "mixed-half")


class Variation(NamedTuple):
    label: str
    choices: dict[str, str]
    dtypes: frozenset[str]

    @staticmethod
    def of(choices: dict[str, str]) -> Variation:
        label = ",".join(f"{axis}={choice}" for axis, choice in choices.items()) or _PLAIN
        return Variation(label, choices, _DTYPE_SETS[choices.get("dtype", "float64")])

    @staticmethod
    def named(label: str) -> Variation:
        parts = [] if label == _PLAIN else label.split(",")
        return Variation.of(dict(each.split("=", 1) for each in parts))


def axes_of(operator: Declaration, call: Call) -> dict[str, Sequence[str]]:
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
        "dtype": [
            each
            for each in [
                "float32",
                "float16",
                "bfloat16",
                *description.takes,
                *mixed * (len(floats) > 1),
            ]
            if description.takes_halves or each not in HALF_PRECISION
        ],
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


def pairwise(operator: Declaration, call: Call) -> list[Variation]:
    """Those that make at most two choices, with the choices within the call."""
    most = 2 - call.departures
    axes = axes_of(operator, call).items() if most else ()
    return _with_at_most(most, tuple((axis, tuple(choices)) for axis, choices in axes))


@lru_cache(maxsize=64)
def _with_at_most(most: int, axes: tuple[tuple[str, tuple[str, ...]], ...]) -> list[Variation]:
    per_axis = [[(axis, each) for each in choices] for axis, choices in axes]
    every = (
        _departing(departures)
        for count in range(most + 1)
        for varied in itertools.combinations(per_axis, count)
        for departures in itertools.product(*varied)
    )
    return [each for each in every if each]


@cache
def _departing(departures: tuple[tuple[str, str], ...]) -> Variation | None:
    choices = dict(departures)
    # A refusal comes before values, layouts and backward can matter.
    is_moot = choices.get("form") in REFUSED_FORMS and not choices.keys() <= {"form", "tracked"}
    return None if is_moot else Variation.of(choices)
