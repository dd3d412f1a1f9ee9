"""Finds the rows of the covering array, from the reference alone.

Two choices that meet in a case are not tested by it if a third hides them, as `out=` hides every
gradient. So what is to be covered is a pair together with each thing that the pair's own case
shows. Rows are added greedily, until the best one covers too little that is new.
"""

from __future__ import annotations

import hashlib
import lzma
import random
from collections.abc import Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import msgspec
import numpy as np

from gradreport.scores import DEFAULT_DTYPES
from gradspec.cases.operators import covering
from gradspec.cases.operators.batches import built
from gradspec.cases.operators.covering import Rows, rows_of
from gradspec.cases.operators.description import Call
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.recipe import OPERAND_NAMES
from gradspec.cases.operators.variations import HALF_PRECISION, Variation, axes_of, pairwise
from gradspec.cases.values.edges import MAGNITUDES
from gradspec.model.arrays import Array
from gradspec.model.facts import SECOND_ORDER, Aspect
from gradspec.runner.cores import usable_cores
from refgrad.registry import OPERATORS, Declaration

# What a case can show, and its worth.
_OF_BACKWARD = {
    "backward": 0.6,
    **{f"a gradient of {name}": 0.4 for name in OPERAND_NAMES},
    "a second gradient": 0.4,
}
_SHOWS = _OF_BACKWARD | {
    "an outcome": 0.6,
    "a result": 0.3,
    "a result with distinct values": 0.6,
    "inputs that do not repeat": 0.4,
    "inputs of ordinary sizes": 0.5,
    "the dtype of a new result": 0.3,
    # These have a kernel's fast path, and its last digits, to themselves.
    "contiguous inputs": 0.2,
    "float64": 0.2,
}
_ONLY_FOR_BACKWARD = ("tracked", "overwrite", "cotangent")
# Other than 1: the worth of a choice that reaches the same kernel as another, or one of its own.
_WORTH_OF_A_CHOICE = {
    **dict.fromkeys(["method", "operator"], 0.1),
    **dict.fromkeys(["augmented", "flag", "out-empty", "two-zeros"], 0.4),
    **dict.fromkeys(["int64", "bool", "mixed", "duplicates"], 2.0),
}
# By how many of a pair's choices lie within the call. Kernels branch on shapes and options most.
_WORTH_OF_A_PAIR = np.array([0.5, 1, 3])
_WORTH_OF_ONE_CHOICE = 9
# A row must be worth this much. It sets the size of the array.
_LEAST_WORTH = 5.15
# And this much, for the standard size to take it.
_WORTH_FOR_STANDARD = 18
_STARTS_FOR_A_ROW = 6
_TRIES_AT_THE_END = 12


class _Row(NamedTuple):
    call: int
    # The places of its choices on the shared axes.
    choices: tuple[int, ...]


def _shown_by(operator: Declaration, call: Call, variation: Variation) -> Array:
    """For each of `_SHOWS`."""
    choices = variation.choices
    case = built(f"ops/{operator.name}/{call.label}/{variation.label}", operator, call, choices)
    answer = case and case.answer()
    if not answer or answer.refusal:
        return np.array([bool(answer) and name == "an outcome" for name in _SHOWS])
    results = [v for f, v in answer.facts.items() if f.aspect is Aspect.VALUE]
    results = results[: len(answer.outputs)]
    # A backend may refuse to differentiate what was overwritten, and then shows no gradient.
    facts = {} if answer.has_stale_tensor else answer.facts
    nonzero = {fact for fact, each in facts.items() if np.any(each)}
    layouts = [choices[name] for name in OPERAND_NAMES if name in choices]
    shown = {
        "an outcome": True,
        "a result": any(each.size for each in results),
        "a result with distinct values": any(len(np.unique(each)) > 1 for each in results),
        "backward": any(fact.aspect is Aspect.GRADIENT for fact in answer.facts),
        **{f"a gradient of {f.subject}": True for f in nonzero if f.aspect is Aspect.GRADIENT},
        "a second gradient": any(fact.aspect in SECOND_ORDER for fact in nonzero),
        "inputs that do not repeat": "same" not in choices and "expanded" not in layouts,
        "inputs of ordinary sizes": choices.get("values") not in ("zeros", "ties", *MAGNITUDES),
        "the dtype of a new result": choices.get("form", "method") in ("method", "operator"),
        "contiguous inputs": not layouts,
        "float64": "dtype" not in choices,
    }
    return np.array([shown.get(name, False) for name in _SHOWS])


def _worth_of_pairs(shared: list[tuple[str, str]], count: int) -> Array:
    """By what is shown, and by two of so many choices. Those after the shared lie within a call."""
    of_choices = np.ones((len(_SHOWS), count))
    for place, (axis, choice) in enumerate(shared):
        of_choices[:, place] = _WORTH_OF_A_CHOICE.get(choice, 1)
        if axis in _ONLY_FOR_BACKWARD and choice != "none":
            of_choices[len(_OF_BACKWARD) :, place] = 0
    is_within = (np.arange(count) >= len(shared)).astype(int)
    # Each pair is in it twice.
    worth = _WORTH_OF_A_PAIR[np.add.outer(is_within, is_within)] / 2
    worth = worth * of_choices[:, :, None] * of_choices[:, None, :]
    worth[:, range(count), range(count)] = _WORTH_OF_ONE_CHOICE
    return np.asarray(worth * np.reshape([*_SHOWS.values()], (-1, 1, 1)))


def _within_calls(calls: list[Call]) -> list[tuple[Hashable, ...]]:
    """The choices within each call. One that was written by hand is a choice of its own."""
    found: dict[tuple[Hashable, ...], None] = {}
    for call in calls:
        found[(*call.chosen, call.label) if call.chosen in found else call.chosen] = None
    return list(found)


class _Search:
    def __init__(self, operator: Declaration) -> None:
        self.operator, self.calls = operator, DESCRIPTIONS[operator.name].calls
        self.random = random.Random(operator.name)
        within = _within_calls(self.calls)
        offered = [
            [(axis, each) for axis, choices in axes_of(operator, call).items() for each in choices]
            for call in self.calls
        ]
        shared = {e: None for choices in offered for e in choices if e[1] not in HALF_PRECISION}
        self.shared = list(shared)
        keys = dict.fromkeys([*shared, *(key for each in within for key in each)])
        self.place = {key: place for place, key in enumerate(keys)}
        self.in_call = [[self.place[key] for key in each] for each in within]
        self.call_has = np.array([np.isin(range(len(keys)), e) for e in self.in_call], np.float32)
        self.offered = [{self.place[e] for e in each if e in shared} for each in offered]

        self.pair_cases = {
            self.row(number, variation.choices): _shown_by(operator, call, variation)
            for number, call in enumerate(self.calls)
            for variation in pairwise(operator, call)
            if variation.dtypes.issubset(DEFAULT_DTYPES)
        }
        can_show = np.zeros((len(_SHOWS), len(keys), len(keys)), bool)
        for row, shown in self.pair_cases.items():
            can_show[self.cells(row, shown)] = True
        self.hides = (~can_show).astype(np.float32)
        worth = _worth_of_pairs(self.shared, len(keys))
        self.to_cover: Array = (can_show * worth).astype(np.float32)
        self.uncovered = self.to_cover.copy()

    def row(self, call: int, choices: Mapping[str, str]) -> _Row:
        return _Row(call, tuple(sorted(self.place[each] for each in choices.items())))

    def variation(self, row: _Row) -> Variation:
        chosen = dict(self.shared[each] for each in row.choices)
        in_order = axes_of(self.operator, self.calls[row.call])
        return Variation.of({axis: chosen[axis] for axis in in_order if axis in chosen})

    def cells(self, row: _Row, shown: Array) -> tuple[Array, ...]:
        places = np.array([*self.in_call[row.call], *row.choices], int)
        return np.ix_(np.flatnonzero(shown), places, places)

    def shown_by(self, row: _Row) -> Array:
        return _shown_by(self.operator, self.calls[row.call], self.variation(row))

    def worth(self, row: _Row, shown: Array) -> float:
        return float(self.uncovered[self.cells(row, shown)].sum())

    def hopes(self, rows: list[_Row]) -> Array:
        """Their worth, if each shows all that every pair in it can. Only building can tell."""
        has = self.call_has[[row.call for row in rows]]
        numbers = [number for number, row in enumerate(rows) for _ in row.choices]
        has[numbers, [place for row in rows for place in row.choices]] = 1
        is_shown = ((has @ self.hides) * has).sum(-1) == 0
        return np.asarray((((has @ self.uncovered) * has).sum(-1) * is_shown).sum(0))

    def improved(self, row: _Row) -> list[_Row]:
        """The rows on the way up from this one, by one choice at a time."""
        way = [row]
        while True:
            call, choices = way[-1]
            rows = [way[-1]]
            rows += [
                _Row(other, choices)
                for other, offered in enumerate(self.offered)
                if offered.issuperset(choices)
            ]
            for new in sorted(self.offered[call]):
                kept = (each for each in choices if self.shared[each][0] != self.shared[new][0])
                rows.append(_Row(call, tuple(sorted([*kept, new]))))
            hopes = self.hopes(rows)
            if hopes.max() < hopes[0] + 0.01:
                return way
            way.append(rows[int(hopes.argmax())])

    def next_row(self) -> tuple[float, _Row, Array] | None:
        starts = self.random.sample([*self.pair_cases], min(200, len(self.pair_cases)))
        starts.sort(key=lambda row: -self.worth(row, self.pair_cases[row]))
        rows = [each for start in starts[:_STARTS_FOR_A_ROW] for each in self.improved(start)]
        hopes = dict(zip(rows, self.hopes(rows), strict=True))
        best: tuple[float, _Row, Array] | None = None
        for row in sorted(hopes, key=lambda each: -hopes[each]):
            if hopes[row] <= (best[0] + 0.01 if best else _LEAST_WORTH):
                break
            worth = self.worth(row, shown := self.shown_by(row))
            if worth > (best[0] if best else _LEAST_WORTH):
                best = worth, row, shown
        return best

    def rows(self, earlier: list[_Row]) -> list[_Row]:
        rows, failures = [], 0

        def add(row: _Row, shown: Array) -> None:
            rows.append(row)
            self.uncovered[self.cells(row, shown)] = 0

        for row in earlier:
            add(row, self.shown_by(row))
        while failures < _TRIES_AT_THE_END:
            found = self.next_row()
            failures = 0 if found else failures + 1
            if found:
                add(*found[1:])
        for row, shown in self.pair_cases.items():  # The random starts may have missed one.
            if row not in rows and self.worth(row, shown) > _LEAST_WORTH:
                add(row, shown)
        return rows

    def ranked(self, rows: list[_Row]) -> Iterator[tuple[_Row, float]]:
        """The best first, each with what it adds to those before it."""
        self.uncovered = self.to_cover.copy()
        cells = {row: self.cells(row, self.shown_by(row)) for row in rows}
        while cells:
            worths = {row: float(self.uncovered[each].sum()) for row, each in cells.items()}
            best = max(worths, key=worths.__getitem__)
            self.uncovered[cells.pop(best)] = 0
            yield best, worths[best]


def digest(name: str) -> str:
    described = [(each.label, axes_of(OPERATORS[name], each)) for each in DESCRIPTIONS[name].calls]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:12]


def extended(name: str, earlier: Rows) -> Rows:
    """Adds rows for the operator's new calls and choices."""
    if earlier.of == digest(name):
        return earlier
    if DESCRIPTIONS[name].needs_complex:
        return Rows(digest(name))
    search = _Search(OPERATORS[name])
    kept = [
        search.row(number, Variation.named(each).choices)
        for number, call in enumerate(search.calls)
        for each in earlier.by_call.get(call.label, ())
    ]

    def by_call(rows: Iterable[_Row]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for row in sorted(rows, key=lambda each: each.call):
            found.setdefault(search.calls[row.call].label, []).append(search.variation(row).label)
        return found

    rows = search.rows(kept)
    minor = (row for row, worth in search.ranked(rows) if worth < _WORTH_FOR_STANDARD)
    return Rows(digest(name), by_call(rows), by_call(minor))


def write() -> None:
    names = sorted(OPERATORS)
    with ProcessPoolExecutor(usable_cores()) as pool:
        rows = dict(zip(names, pool.map(extended, names, map(rows_of, names)), strict=True))
    covering.FILE.write_bytes(lzma.compress(msgspec.json.format(msgspec.json.encode(rows))))
