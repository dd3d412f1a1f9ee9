"""`badge.svg`: one badge for each run, with its coverage and its scope beside its score."""

from __future__ import annotations

from html import escape

from .comparison import Column, Comparison
from .results import Verdict
from .scores import is_first_order, scope

_HEIGHT, _GAP, _PER_CHARACTER, _PADDING = 20, 3, 6.3, 7
_GREEN, _AMBER, _RED, _GREY = "#1a7f37", "#9a6700", "#cf222e", "#57606a"


def badge(comparison: Comparison) -> str:
    columns = comparison.columns
    parts, width, titles = [], 0, []
    for row, column in enumerate(columns):
        label, message = "gradspec" if len(columns) == 1 else column.label, _message(column)
        top, left = row * (_HEIGHT + _GAP), _width(label)
        parts += [_box(label, 0, top, "#444"), _box(message, left, top, _colour(column))]
        width = max(width, left + _width(message))
        titles.append(f"{column.label}: {message}")
    title, height = escape("; ".join(titles)), len(columns) * (_HEIGHT + _GAP) - _GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'aria-label="{title}" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f"<title>{title}</title>{''.join(parts)}</svg>\n"
    )


def _message(column: Column) -> str:
    score = column.score
    failing = score.counts[Verdict.FAIL] + score.counts[Verdict.CRASH]
    correct, judged = f"{score.correctness} correct", f"{score.coverage} judged"
    shares = [correct, judged] if score.covers_nearly_all else [f"only {judged}", correct]
    parts = [
        *["lost an ability"] * bool(column.results.lost),
        *[f"{failing:,} fail"] * bool(failing),
        *(shares if score.judged else ["nothing judged"]),
        *[f"{score.excused:,} excused"] * bool(score.excused),
        *["first order"] * is_first_order(column.results),
    ]
    return ", ".join(parts + [limit.split()[0] for limit in scope(column.results)])


def _colour(column: Column) -> str:
    results, score = column.results, column.score
    if status := results.exit_status:
        return _RED if status == 1 else _GREY
    is_whole = score.covers_nearly_all and not (scope(results) or is_first_order(results))
    return _GREEN if is_whole and score.counts[Verdict.PASS] == score.judged else _AMBER


def _width(text: str) -> int:
    return round(len(text) * _PER_CHARACTER) + 2 * _PADDING


def _box(text: str, left: int, top: int, colour: str) -> str:
    return (
        f'<rect x="{left}" y="{top}" width="{_width(text)}" height="{_HEIGHT}" fill="{colour}"/>'
        f'<text x="{left + _PADDING}" y="{top + 14}" fill="#fff" '
        f'textLength="{_width(text) - 2 * _PADDING}" lengthAdjust="spacingAndGlyphs">'
        f"{escape(text)}</text>"
    )
