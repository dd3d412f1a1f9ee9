"""`gradspec run` and `gradspec fuzz`, from the settings to the exit status."""

from __future__ import annotations

import itertools
import os
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from gradreport.terminal import print_summary

from ..backends import registration
from ..cases.drawing import Repertoire
from ..cases.suite import Selection
from ..errors import UsageError
from ..judging.grouping import group_failures
from . import output
from .follow_up import followed_up
from .progress import showing_progress
from .session import Harvest, run_batches
from .settings import BatchReport, Search, Settings

# pytest has to know its items in advance, so a long search is several of its sessions.
_ROUNDS_IN_A_SESSION = 1000
_NOTHING_SELECTED = "no case matches the filters; `gradspec run --list` prints every id"


def list_cases(selection: Selection) -> None:
    found = False
    for batch in selection.batches():
        for case in selection.cases(batch):
            found = True
            print(case.id)
    if not found:
        raise UsageError(_NOTHING_SELECTED)


def run(settings: Settings, out: Path, workers: int) -> int:
    batches = settings.selection.batches()
    if not batches:
        raise UsageError(_NOTHING_SELECTED)
    output.prepare(out)
    with showing_progress(settings.backend, len(batches)) as advance:
        harvest = run_batches(settings, batches, min(workers, len(batches)), advance)
    return conclude(settings, out, harvest)


def fuzz(settings: Settings, out: Path, workers: int, seed: int, seconds: float) -> int:
    output.prepare(out)
    Console(stderr=True).print(
        f"Searching for {seconds:g} seconds with --seed {seed}", highlight=False
    )
    repertoire = _repertoire(settings)
    deadline = time.time() + seconds
    reports: list[BatchReport] = []
    with (
        showing_progress(settings.backend, seconds, by_time=True) as advance,
        tempfile.TemporaryDirectory() as scratch,
    ):
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch  # Not the user's folder.
        for first in itertools.count(0, _ROUNDS_IN_A_SESSION):
            search = Search(seed, range(first, first + _ROUNDS_IN_A_SESSION), deadline, repertoire)
            session = replace(settings, search=search)
            last = run_batches(session, session.batches(), workers, advance)
            reports += last.reports
            if last.faults or last.was_interrupted or len(last.reports) < _ROUNDS_IN_A_SESSION:
                break
    complete = time.time() > deadline and not last.faults and all(each.finished for each in reports)
    origin = {"search": {"seed": seed, "seconds": seconds}}
    return conclude(settings, out, replace(last, reports=reports, complete=complete), origin)


def _repertoire(settings: Settings) -> Repertoire:
    wanted = set(settings.selection.ops)
    listed = settings.expectations.broken_operators if settings.expectations else set()
    repertoire = Repertoire(avoided=tuple(sorted(listed - wanted)))
    if not registration(settings.backend).target:
        return repertoire
    with closing(settings.start_backend()) as process:
        abilities = process.backend.abilities
    if not (abilities and abilities.operators):
        return repertoire
    if lacked := wanted.difference(abilities.operators):
        raise UsageError(f"{settings.backend} has no equivalent of {min(lacked)}")
    return repertoire._replace(ops=tuple(abilities.operators), writes=abilities.mutable_views)


def conclude(
    settings: Settings, out: Path, harvest: Harvest, origin: dict[str, Any] | None = None
) -> int:
    """Writes and prints the results, and gives the exit status."""
    complete = harvest.complete
    errors, reports = Console(stderr=True), harvest.reports
    for fault in dict.fromkeys(harvest.faults):
        errors.print(f"gradspec: {fault}", markup=False, highlight=False, soft_wrap=True)
    assessments = [each for report in reports for each in report.assessments]
    backend = next((report.backend for report in reports if report.backend), None)
    # A shard of a few cases can be empty, and must not seem missing.
    if not (backend and (assessments or (complete and settings.selection.shard))):
        raise UsageError(_NOTHING_SELECTED if complete else "the run ended before its first case")
    groups = group_failures(assessments)
    if not harvest.was_interrupted:
        groups = followed_up(groups, settings, backend)
    results = output.write(
        out, settings, backend, assessments, groups, complete=complete, origin=origin or {}
    )
    print_summary(results, out, Console())
    return results.exit_status
