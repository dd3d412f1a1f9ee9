"""Turns what a run has found into its results, and writes them with their reports."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gradreport.comparison import Comparison
from gradreport.folder import write_reports, write_run
from gradreport.owning import require_ours
from gradreport.results import Backend, Failure, Results, Shard
from gradspec.cases.suite import digest
from gradspec.model.errors import UsageError
from gradspec.model.version import VERSION
from gradspec.runner.interrupts import interrupts
from gradspec.runner.settings import Settings
from gradspec.spec.for_page import spec_for_page
from gradspec.triage.grouping import Group, Grouping


def prepare(out: Path) -> None:
    """Finds out before the run, not after it, whether its results can be written."""
    require_ours(out)
    try:
        (out / "repro").mkdir(parents=True, exist_ok=True)
        for folder in (out, out / "repro"):
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error.strerror}") from None


def write(
    out: Path,
    settings: Settings,
    backend: Backend,
    grouping: Grouping,
    groups: Sequence[Group],
    *,
    complete: bool,
    origin: dict[str, Any],
    keep: Path | None = None,
) -> Results:
    """`origin` says where the cases come from, if not from the fixed suite."""
    for position, group in enumerate(groups):
        for result, _ in group.members:
            result.failure = position
    shard, listed = None, settings.expectations
    if numbers := settings.selection.shard:
        specimens = [_failure(each, in_shard=True) for each in grouping.specimens()]
        shard = Shard([numbers[0]], numbers[1], specimens=specimens)
        for result in grouping.results:
            result.symptom = grouping.symptoms.get(result.id)
    results = Results(
        gradspec=VERSION,
        suite=digest(),
        complete=complete,
        selection=settings.selection.as_json() | origin,
        shard=shard,
        strict=settings.strict,
        backend=backend,
        gated=listed is not None,
        lost=listed.lost_by(backend) if listed else [],
        gained=listed.gained_by(backend) if listed else [],
        failures=[_failure(each, in_shard=bool(shard)) for each in groups],
        cases=grouping.results,
    )
    with interrupts(allowed=False):
        results = write_run(out, results.in_order_of_harm(), keep)
        write_reports(out, Comparison.of({out: results}), spec_for_page())
    return results


def _failure(group: Group, *, in_shard: bool) -> Failure:
    result, evidence = group.shown
    finding = evidence.finding
    return Failure(
        verdict=result.verdict,
        rule=result.rule,
        cause=group.cause,
        count=len(group.members),
        case=result.id,
        message=result.message or "",
        expected=finding.expected if finding else None,
        actual=finding.actual if finding else None,
        reproduction=None,
        finite_differences=finding.second_opinion if finding else None,
        cpu_eager=evidence.cpu_eager,
        reproduces=evidence.reproduces,
        harm=result.harm,
        script=evidence.script,
        signatures=[group.signature] if in_shard and group.signature else [],
        size=list(group.members[0][1].size),
        ops=evidence.program.ops if evidence.program else result.ops,
    )
