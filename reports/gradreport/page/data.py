"""What the page is drawn from. `data.js` unpacks it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any, TypeVar

from ..blaming import SCAFFOLD
from ..comparison import DIFFERENT_SUITES, Column, Comparison
from ..grouping import ANY_WRITE
from ..results import Failure, Results
from ..scores import extent, gate_notes, outcome, scope
from ..text import shortened
from .counts import Outcome, Table, table_of
from .spec import Spec

_LONGEST_TEXT = 4000
_TEXTS = ("rule", "case", "message", "expected", "actual", "finite_differences", "cpu_eager")

Key = TypeVar("Key", bound=Hashable)


class _Numbering(dict[Key, int]):
    """What many entries share is written once, and they have its position."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]


def data_of(comparison: Comparison, spec: Spec) -> dict[str, Any]:
    tables = [table_of(column, spec) for column in comparison.columns]
    chapters = {f"ops/{name}": each.chapter for name, each in spec.operators.items()}
    chapters |= {f"rules/{name}": each.chapter for name, each in spec.rules.items()}
    for table in tables:
        chapters |= table.chapters
    rows = {row: position for position, row in enumerate(chapters)}
    ways, scripts = _Numbering[tuple[str, str]](), _Numbering[str | None]()
    runs = []
    for column, table in zip(comparison.columns, tables, strict=True):
        outcomes, counts = _Numbering[Outcome](), defaultdict[int, list[int]](list)
        for ((row, mode, dtype), how), count in table.counts.items():
            counts[rows[row]] += ways[mode, dtype], outcomes[how], count
        failures = [
            _failure(position, each, table, rows) | {"script": scripts[each.script]}
            for position, each in column.failures.items()
        ]
        runs.append(_run(column) | {"failures": failures, "outcomes": [*outcomes], "rows": counts})
    return {
        "note": DIFFERENT_SUITES if comparison.suites_differ else None,
        "spec": spec,
        "rows": [*chapters.items()],
        "ways": [*ways],
        "scripts": [*scripts],
        "runs": runs,
    }


def _run(column: Column) -> dict[str, Any]:
    results, backend = column.results, column.results.backend
    abilities = backend.abilities
    declared = (
        [str(abilities), *(f"By design, {e}" for e in abilities.by_design)] if abilities else []
    )
    return {
        "label": column.label,
        "name": backend.name,
        "earlier": column.earlier and column.earlier.label,
        "backend": shortened(str(backend), 160),
        "version": shortened(backend.version, 30),
        "parts": [_part(each) for each in column.parts],
        "conclusion": outcome(results),
        "extent": " ".join(extent(results)),
        "declared": declared + [f"Imports {each}" for each in backend.imports],
        "operators": abilities and abilities.operators,
        "excused": column.score.excused,
        "notes": [*gate_notes(results).items()],
    }


def _part(results: Results) -> dict[str, Any]:
    """`scope` says only what narrows a run, and parts also differ by what they add."""
    limits = scope(results)
    added = [
        f"with --{name} {','.join(map(str, values))}"
        for name in ("dtype", "mode")
        if isinstance(values := results.selection.get(name), list | tuple)
        and not any(f"--{name}" in each for each in limits)
    ]
    return {
        "limits": limits,
        "added": added,
        "origin": f"suite {results.suite}, gradspec {results.gradspec}",
    }


def _failure(
    position: int, failure: Failure, table: Table, rows: Collection[str]
) -> dict[str, Any]:
    texts = {name: getattr(failure, name) for name in _TEXTS}
    return {name: text[:_LONGEST_TEXT] for name, text in texts.items() if text} | {
        **_blame(failure, rows),
        "id": position,
        "verdict": failure.verdict,
        "rank": failure.rank[:2],
        "isOfAnyWrite": failure.cause == ANY_WRITE,
        "ops": failure.ops or [],
        "reproduces": failure.reproduces,
        "examples": table.examples[position],
    }


def _blame(failure: Failure, rows: Collection[str]) -> dict[str, Any]:
    """An operator is a guess unless the case is its own, or the script has no other."""
    cause, row = failure.cause, f"ops/{failure.cause}"
    if not (failure.verdict.is_judged and row in rows):
        return {"cause": cause[:_LONGEST_TEXT]}
    used = [each for each in failure.ops or () if each != SCAFFOLD]
    if used == [cause] or failure.case.startswith(f"{row}/"):
        return {"cause": cause, "culprit": row}
    if used and cause not in (*used, SCAFFOLD):  # The script fails without it.
        return {"cause": ", ".join(used)}
    return {"cause": cause, "culprit": row, "isGuess": True}
