"""The folder that a run leaves behind: `results.json`, and a reproduction for each failure."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gradreport.results import Backend, Failure, Results

from .. import __version__
from ..cases.suite import digest
from ..errors import UsageError
from ..judging.assess import Assessment
from ..judging.grouping import Group
from ..judging.reproduction import MARK

_REPRODUCTIONS = "repro"


def prepare(out: Path) -> None:
    """Finds out before the run, not after it, whether its results can be written."""
    try:
        (out / _REPRODUCTIONS).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error.strerror}") from None


def write(
    out: Path,
    backend: Backend,
    selection: dict[str, Any],
    assessments: Sequence[Assessment],
    groups: Sequence[Group],
    *,
    complete: bool,
    keep: Path | None = None,
) -> Results:
    """Replaces the reproductions of earlier runs, except `keep`."""
    for old in (out / _REPRODUCTIONS).glob("*.py"):
        if old.read_bytes().startswith(MARK.encode()) and not (keep and old.samefile(keep)):
            old.unlink()
    failures = []
    for position, group in enumerate(groups):
        failures.append(_failure(group, out))
        for result, _ in group.members:
            result.failure = position
    filters = {name: value for name, value in selection.items() if value}
    cases = [each.result for each in assessments]
    results = Results(__version__, digest(), complete, filters, backend, failures, cases)
    results.write(out / "results.json")
    return results


def _failure(group: Group, out: Path) -> Failure:
    result, evidence = group.shown
    finding, path, cause = evidence.finding, None, group.cause
    if evidence.script:
        words = filter(None, [result.verdict.value, result.rule, cause])
        path = _unused_name(out, re.sub(r"\W+", "_", "_".join(words)).lower())
        (out / path).write_text(evidence.script, encoding="utf-8")
    return Failure(
        verdict=result.verdict,
        rule=result.rule,
        cause=cause,
        count=len(group.members),
        case=result.id,
        message=result.message or "",
        expected=finding.expected if finding else None,
        actual=finding.actual if finding else None,
        reproduction=path,
        finite_differences=finding.second_opinion if finding else None,
        cpu_eager=evidence.cpu_eager,
        reproduces=evidence.reproduces,
    )


def _unused_name(out: Path, stem: str) -> str:
    name, number = f"{_REPRODUCTIONS}/{stem}.py", 1
    while (out / name).exists():
        number += 1
        name = f"{_REPRODUCTIONS}/{stem}_{number}.py"
    return name
