"""Operator cases: each described call of an operator, varied along the axes that all share.

Every two choices have a case of their own, those within a call included. That keeps failures small,
and lets a new choice add cases without changing any other. The covering array adds its rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from gradspec.cases.builder import build
from gradspec.cases.case import BY_DEFAULT, Batch, Built, Candidate, Filter, Smoke
from gradspec.cases.operators import invalid_calls
from gradspec.cases.operators.complex_cases import HELPERS, UP_TO_A_TURN, complex_cases
from gradspec.cases.operators.covering import rows_of
from gradspec.cases.operators.description import Call
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.further import further_cases
from gradspec.cases.operators.recipe import Recipe
from gradspec.cases.operators.variations import HALF_PRECISION, Variation, pairwise
from gradspec.cases.values import layouts
from gradspec.cases.values.edges import MAGNITUDES
from gradspec.model.hashing import pick
from gradspec.model.program import COMPLEX_DTYPES
from refgrad.registry import OPERATORS, Declaration

# What cases use beside their own operator, to copy and overwrite tensors.
_HELPERS = frozenset({*layouts.OPS, "detach", "clone", "fill_", "stack", *HELPERS})
_SMOKE_CASES = 3
# From so many elements on, a sum in half precision shows how it was accumulated.
_LONG = 64

Covers = Callable[[str, Mapping[str, str]], Hashable]


def _candidates(operator: Declaration, wanted: Filter) -> Iterator[Candidate]:
    calls, array = DESCRIPTIONS[operator.name].calls, rows_of(operator.name)
    row_ids = {
        label: [f"ops/{operator.name}/{label}/{name}" for name in names]
        for label, names in array.by_call.items()
    }
    minor = {
        f"ops/{operator.name}/{label}/{e}" for label, names in array.minor.items() for e in names
    }
    every_row = [each for ids in row_ids.values() for each in ids]
    may_need_invariants = wanted.ops and wanted.ops.isdisjoint({*_HELPERS, operator.name})
    has_real_cases = not DESCRIPTIONS[operator.name].needs_complex
    is_complex = operator.family in ("complex", "fft")

    def of(
        call: Call, label: str, variations: Iterable[Variation], covers: Covers, smoke: Smoke
    ) -> Iterator[Candidate]:
        if may_need_invariants and wanted.ops.isdisjoint(call.ops_in_invariants):
            return
        prefix = f"ops/{operator.name}/{label}/"
        for name, choices, dtypes in variations:
            if wanted.matches_id(case_id := prefix + name):
                make = partial(built, case_id, operator, call, choices)
                covered, is_large = partial(covers, case_id, choices), "size" in choices
                # A real case of a complex operator goes with the complex dtype of its precision.
                also = COMPLEX_DTYPES.get(choices.get("dtype", "float64")) if is_complex else None
                yield Candidate(case_id, make, dtypes, covered, smoke, is_large, also)

    def complex_candidates() -> Iterator[Candidate]:
        for each in complex_cases(operator, only_sampled=not wanted.has_complex):
            covers = partial(_itself_if, each.is_standard)
            smoke = Smoke.ALWAYS if each.is_smoke else Smoke.NEVER
            for found in of(
                each.call, each.call.label, [Variation.of(each.choices)], covers, smoke
            ):
                yield found._replace(also_with=BY_DEFAULT) if each.is_sampled else found

    if not has_real_cases:
        yield from complex_candidates()
        return
    for call in calls:
        covers = partial(_covers, call, row_ids.get(call.label, every_row), minor)
        yield from of(call, call.label, pairwise(operator, call), covers, Smoke.MAYBE)
        names = (e.rpartition("/")[2] for e in row_ids.get(call.label, ()) if wanted.matches_id(e))
        others = (e for e in map(Variation.named, names) if len(e.choices) + call.departures > 2)
        yield from of(call, call.label, others, covers, Smoke.NEVER)
    for mistake, call in () if may_need_invariants else invalid_calls.mistakes(operator, calls[0]):
        mistaken = [Variation.of({"invalid": mistake})]
        yield from of(call, calls[0].label, mistaken, partial(_itself_if, True), Smoke.MAYBE)
    for call, choices, is_standard in () if may_need_invariants else further_cases(operator):
        covers = partial(_itself_if, is_standard)
        yield from of(
            call, call.named_as or call.label, [Variation.of(choices)], covers, Smoke.NEVER
        )
    yield from complex_candidates()


def _itself_if(is_standard: bool, case_id: str, _: Mapping[str, str]) -> Hashable:
    return case_id if is_standard else None


def _covers(
    call: Call, rows: Sequence[str], minor: Container[str], case_id: str, choices: Mapping[str, str]
) -> Hashable:
    """A row covers itself. Any other case stands in for one, should that not be able to run."""
    if (dtype := choices.get("dtype")) not in HALF_PRECISION:
        row = case_id if case_id in rows or not rows else pick(case_id, rows)
        return None if row in minor else row
    if call.departures == 0:
        values = choices.get("values")
        kind = values if values in (None, *MAGNITUDES) else "special"
        return (dtype, kind) if choices.keys() <= {"dtype", "values"} else None
    is_long = any(math.prod(each.shape) >= _LONG for each in call.operands)
    return case_id if is_long else None


def built(case_id: str, operator: Declaration, call: Call, choices: dict[str, str]) -> Built | None:
    return build(case_id, Recipe(operator, call, choices).write)


def _ops_of(operator: Declaration) -> frozenset[str]:
    described = DESCRIPTIONS[operator.name]
    calls = described.calls if described.invariants else ()
    own = [operator.name, *["exp"] * (operator.name in UP_TO_A_TURN)]
    return _HELPERS.union(own, *(each.ops_in_invariants for each in calls))


def batches() -> Iterator[Batch]:
    for operator in sorted(OPERATORS.values(), key=lambda each: (each.family, each.name)):
        yield Batch(
            f"ops/{operator.name}/",
            f"Operators: {operator.family}",
            partial(_ops_of, operator),
            partial(_candidates, operator),
            _SMOKE_CASES,
        )
