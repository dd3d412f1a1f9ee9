"""The folder that a run or a report leaves behind."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .badge import badge
from .comparison import Comparison
from .files import write_text
from .junit import junit
from .page import RuleText, page
from .results import Failure, Results
from .summary import summary

# The first line of a reproduction, by which a later run recognises the files that it may replace.
MARK = "# Written by gradspec. Exits 1 while the fault is there."
_REPRODUCTIONS = "repro"


def write_run(out: Path, results: Results, keep: Path | None = None) -> Results:
    """Writes `results.json`, and replaces the reproductions of earlier runs, except `keep`."""
    for old in (out / _REPRODUCTIONS).glob("*.py"):
        if old.read_bytes().startswith(MARK.encode()) and not (keep and old.samefile(keep)):
            old.unlink()
    results = replace(results, failures=[_with_file(each, out) for each in results.failures])
    results.write(out / "results.json")
    return results


def write_reports(out: Path, comparison: Comparison, rules: Mapping[str, RuleText]) -> None:
    write_text(out / "index.html", page(comparison, rules))
    write_text(out / "summary.md", summary(comparison))
    write_text(out / "junit.xml", junit(comparison))
    write_text(out / "badge.svg", badge(comparison))


def _with_file(failure: Failure, out: Path) -> Failure:
    if not failure.script:
        return replace(failure, reproduction=None)
    words = "_".join(filter(None, [failure.verdict.value, failure.rule, failure.cause]))
    stem = f"{_REPRODUCTIONS}/{re.sub('[^a-z0-9_]+', '_', words.lower())[:80]}"
    names = itertools.chain([f"{stem}.py"], (f"{stem}_{each}.py" for each in itertools.count(2)))
    name = next(each for each in names if not (out / each).exists())
    write_text(out / name, failure.script)
    return replace(failure, reproduction=name)
