"""`summary.md`, which is bounded so that it fits a CI job's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .comparison import Column, Comparison
from .results import Failure, Verdict
from .scores import Score, conclusion, gate_notes
from .scripts import language_of
from .text import counted, shortened
from .titles import title_of

_MOST_FAILURES, _MOST_SCRIPTS, _LONGEST_SCRIPT = 30, 3, 3000
# What Markdown or GitHub would take for markup, a link, a mention, an emoji or a formula.
_ACTIVE = re.compile(r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
LEGEND = (
    "*Correct* is the share of the judged cases that pass, and *judged* the share of the run's "
    "cases that could be told right or wrong. `known`, `differs`, `unsupported` and `unjudged` are "
    "never passes."
)


def inert(text: str, longest: int = 200) -> str:
    escaped = _ACTIVE.sub(lambda match: f"\\{match[0]}", shortened(text, longest))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def table(heads: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> list[str]:
    rule = ["---"] * text_columns + ["--:"] * (len(heads) - text_columns)
    return [*(f"| {' | '.join(row)} |" for row in [heads, rule, *rows]), ""]


def summary(comparison: Comparison) -> str:
    columns = comparison.columns
    title = inert(str(columns[0].results.backend)) if len(columns) == 1 else "compatibility"
    lines = [f"# gradspec: {title}", ""]
    if len(columns) == 1:
        lines += [f"**{conclusion(columns[0].results)}**", ""]
    lines += [comparison.note, ""] if comparison.note else []
    lines += [*matrix(comparison), LEGEND, ""]
    for column in columns:
        lines += _findings(column, len(columns))
    return "\n".join([*lines, "## Correct, and judged, by chapter", "", *by_chapter(comparison)])


def matrix(comparison: Comparison) -> list[str]:
    columns = comparison.columns
    shown = [each for each in Verdict if any(column.score.counts[each] for column in columns)]
    heads = ["Backend", "Version", "Run", "Correct", "Judged", "Operators"]
    has_excuses = any(column.score.excused for column in columns)
    rows = (
        [
            inert(column.label),
            inert(column.results.backend.version, 40),
            inert(" + ".join(column.scopes)),
            column.score.correctness,
            column.score.coverage,
            str(column.operators),
            *(f"{column.score.counts[each]:,}" for each in shown),
            *[f"{column.score.excused:,}"] * has_excuses,
        ]
        for column in columns
    )
    heads += [each.value for each in shown] + ["Excused"] * has_excuses
    return table(heads, rows, text_columns=3)


def by_chapter(comparison: Comparison) -> list[str]:
    columns = comparison.columns
    rows = (
        [inert(chapter), *(_cell(column.chapters.get(chapter)) for column in columns)]
        for chapter in comparison.chapters[:100]
    )
    return table(["Chapter", *(inert(column.label) for column in columns)], rows)


def _cell(score: Score | None) -> str:
    return f"{score.correctness} ({score.coverage})" if score and score.judged else "not judged"


def _findings(column: Column, runs: int) -> list[str]:
    lines, failures = [], list(column.failures.values())
    # Under `--strict`, a difference that breaks the gate comes before what is known.
    failures.sort(key=lambda e: not e.verdict.breaks_conformance(strict=column.results.strict))
    for heading, notes in gate_notes(column.results).items():
        lines += [f"**{heading}**", "", *(f"- {inert(each)}" for each in notes), ""]
    shown = failures[: max(_MOST_FAILURES // runs, 3)]
    if shown:
        heads = ["Verdict", "Rule", "Cause", "What happens", "Cases"]
        lines += table(heads, map(_row, shown), text_columns=4)
    if rest := len(failures) - len(shown):
        lines += [f"`index.html` has {counted(rest, 'more failure')}.", ""]
    for failure in shown[: _MOST_SCRIPTS // runs]:
        if failure.verdict.breaks_conformance(strict=column.results.strict):
            lines += _reproduction(failure)
    whose = f" of {inert(column.label)}" * (runs > 1)
    return [f"## Failures{whose}, by harm", "", *lines] if lines else []


def _row(failure: Failure) -> list[str]:
    values = (
        f" Expected {inert(failure.expected or '', 80)}, got {inert(failure.actual or '', 120)}"
    )
    rule, cause, message = title_of(failure)
    what = inert(message).rstrip(".") + "." + values * bool(failure.expected)
    cells = [failure.verdict.value, inert(rule or ""), inert(cause, 60), what]
    return [*cells, f"{failure.count:,}"]


def _reproduction(failure: Failure) -> list[str]:
    # The table already has what the script's opening comments say.
    language = language_of(failure.script or "")
    code = re.sub(rf"\A({language.comment}.*\n)+", "", failure.script or "").rstrip()
    if not 0 < len(code) <= _LONGEST_SCRIPT:
        return []
    fence = "`" * max([2, *map(len, re.findall("`+", code))]) + "`"
    return [f"Reproduces {inert(failure.case)}:", "", fence + language.name, code, fence, ""]
