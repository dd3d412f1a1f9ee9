"""`index.html`: one file that works offline. It holds sums and failures, never every case."""

from __future__ import annotations

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from ..comparison import Column, Comparison, chapter_of
from ..results import CaseResult, Failure, Verdict
from ..scores import extent, gate_notes, outcome, scope
from ..text import shortened

_MOST_EXAMPLES = 4
_SCRIPTS = ("elements.js", "state.js", "scores.js", "detail.js", "views.js", "main.js")


class RuleText(NamedTuple):
    title: str
    chapter: str
    # Goes into the page as it is, so it must come from the spec.
    html: str


@dataclass
class _Cell:
    counts: Counter[Verdict] = field(default_factory=Counter)
    # By the position of a failure: the ids of the cases here that show it.
    failures: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    lacks: Counter[str] = field(default_factory=Counter)

    def add(self, case: CaseResult) -> None:
        self.counts[case.verdict] += 1
        if case.failure is not None:
            self.failures[case.failure].append(case.id)
        elif case.verdict in (Verdict.UNSUPPORTED, Verdict.UNJUDGED):
            self.lacks[case.message or "no reason was given"] += 1

    def as_json(self) -> dict[str, Any]:
        lacks = self.lacks.most_common(_MOST_EXAMPLES)
        return {
            "counts": [self.counts[verdict] for verdict in Verdict],
            "failures": [[at, len(ids), ids[:_MOST_EXAMPLES]] for at, ids in self.failures.items()],
            "lacks": [[shortened(reason, 160), count] for reason, count in lacks],
        }


def page(comparison: Comparison, rules: Mapping[str, RuleText]) -> str:
    rows: dict[str, str] = {}
    runs = [_run(column, rows, rules) for column in comparison.columns]
    chapters = list(dict.fromkeys([*comparison.chapters, *rows.values()]))
    named = {each["rule"] for run in runs for each in run["failures"]}
    named |= {row.removeprefix("rules/") for row in rows}
    order = {f"rules/{rule}": position for position, rule in enumerate(rules)}
    data = {
        "verdicts": [verdict.value for verdict in Verdict],
        "note": comparison.note,
        "chapters": chapters,
        "rows": sorted(rows.items(), key=lambda row: (order.get(row[0], 0), row[0])),
        "rules": [[rule, text.title, text.html] for rule, text in rules.items() if rule in named],
        "runs": runs,
    }
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("index.html")).substitute(
        style=_asset("style.css"),
        script=script,
        # The page lets this one script run, and nothing else.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _run(column: Column, rows: dict[str, str], rules: Mapping[str, RuleText]) -> dict[str, Any]:
    """Adds the chapter of each of its rows to `rows`."""
    cells: dict[str, _Cell] = defaultdict(_Cell)
    for case in column.cases:
        row = "/".join(case.id.split("/", 2)[:2])
        rows.setdefault(row, chapter_of(case))
        cells[row].add(case)
        # A rule's row shows every case that breaks it, and not only its own examples.
        if case.failure is not None and row != f"rules/{case.rule}" and case.rule in rules:
            rows.setdefault(f"rules/{case.rule}", rules[str(case.rule)].chapter)
            cells[f"rules/{case.rule}"].add(case)
    results, backend = column.results, column.results.backend
    declared = [str(backend.abilities)] if backend.abilities else []
    declared += (
        [f"By design, {each}" for each in backend.abilities.by_design] if backend.abilities else []
    )
    declared += [f"Imports {each}" for each in backend.imports]
    return {
        "label": column.label,
        "backend": shortened(str(backend), 160),
        "scope": scope(results),
        "status": results.exit_status,
        "conclusion": outcome(results),
        "extent": " ".join(extent(results)),
        "declared": declared,
        "origin": f"Suite {results.suite}, gradspec {results.gradspec}",
        "operators": column.operators,
        "excused": column.score.excused,
        "counts": list(column.score.counts.values()),
        "chapters": [[name, list(each.counts.values())] for name, each in column.chapters.items()],
        "notes": list(gate_notes(results).items()),
        "failures": [_failure(position, each) for position, each in column.failures.items()],
        "cells": [[row, cell.as_json()] for row, cell in cells.items()],
    }


def _failure(position: int, failure: Failure) -> dict[str, Any]:
    shown = {
        name: value[:4000] if isinstance(value, str) and name != "script" else value
        for name, value in asdict(failure).items()
        if name not in ("signatures", "size", "reproduction")
    }
    return shown | {"id": position, "rank": failure.rank[:3]}
