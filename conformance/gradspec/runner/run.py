"""`gradspec run` and `gradspec fuzz`, from the settings to the exit status."""

from __future__ import annotations

import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from gradreport.results import Backend, Results, Verdict
from gradreport.scores import Score
from gradreport.terminal import print_summary
from gradreport.unlocking import Unlock, lacks_of, unlocks
from gradspec.backends import registration
from gradspec.backends.pytorch.transforms import is_its_limit
from gradspec.cases.case import Batch, Case, Unbuilt
from gradspec.cases.search.drawing import Support
from gradspec.model.errors import UsageError
from gradspec.runner import checkpoint, output
from gradspec.runner.console import complain
from gradspec.runner.follow_up import followed_up
from gradspec.runner.interrupts import interrupts
from gradspec.runner.progress import showing_progress
from gradspec.runner.selecting import fill_store, selected, unbuilt_at_full_size
from gradspec.runner.session import SessionReport, run_batches
from gradspec.runner.settings import BatchReport, Search, Settings
from gradspec.store.batch_file import BatchFile
from gradspec.store.folder import remove_old_folders
from gradspec.triage.assess import Assessment
from gradspec.triage.grouping import Grouping

# pytest has to know its items in advance, so a long search is several of its sessions.
_ROUNDS_IN_A_SESSION = 1000
# PyTorch runs so many on the CPU in the time that another worker takes to start.
_CASES_IN_A_START = 1000
_NOTHING_SELECTED = "no case matches the filters; `gradspec run --list` prints every id"


def list_cases(settings: Settings) -> None:
    settings.require_matches()
    found = False
    for case in _listed(settings):
        found = True
        print(case.id)
    if not found:
        raise UsageError(_NOTHING_SELECTED)


def _listed(settings: Settings) -> Iterator[Case | Unbuilt]:
    batches = settings.selection.batches()
    if not settings.chooses_by_backend:
        yield from (case for batch in batches for case in settings.selection.cases(batch))
        return
    with closing(settings.start_backend()) as process:
        for batch in batches:
            yield from selected(batch, settings, process, BatchFile(None))


def run_alone(settings: Settings, out: Path, *, resume: bool) -> int | None:
    """For a backend that is already starting. `None` if more workers would be worth their start."""
    if not settings.selection.has_at_most(_CASES_IN_A_START):
        return None
    fill_store(settings.selection)
    return run(settings, out, 1, resume=resume)


def run(settings: Settings, out: Path, workers: int, *, resume: bool) -> int:
    settings.require_matches()
    batches = settings.selection.batches()
    if not batches:
        raise UsageError(_NOTHING_SELECTED)
    output.prepare(out)
    remove_old_folders()
    kept, backend = checkpoint.fresh(out, settings), None
    if resume:
        kept, backend = checkpoint.resumed(out, settings)
        complain(f"resuming the run in {out}" if backend else "nothing to resume; starting anew")
    settings = replace(settings, checkpoint=kept)
    with interrupts(allowed=False):
        with showing_progress(settings.backend, len(batches)) as advance:
            session = run_batches(settings, batches, min(workers, len(batches)), advance)
        if backend and not session.complete:
            session.reports = _with_earlier(session.reports, batches, kept, backend)
        status = conclude(settings, out, session)
        if session.complete:
            kept.discard()
    return status


def _with_earlier(
    reports: list[BatchReport], batches: list[Batch], kept: checkpoint.Checkpoint, backend: Backend
) -> list[BatchReport]:
    """A resumed run that is cut short too has not come to all that was judged before."""
    reached = {each.prefix: each.assessments for each in reports}

    def of(prefix: str) -> list[Assessment]:
        since = {each.result.id: each for each in reached.get(prefix, [])}
        return list((kept.judged(prefix) | since).values())

    return [BatchReport(batch.prefix, backend, of(batch.prefix)) for batch in batches]


def fuzz(settings: Settings, out: Path, workers: int, seed: int, seconds: float) -> int:
    output.prepare(out)
    Console(stderr=True).print(
        f"Searching for {seconds:g} seconds with --seed {seed}", highlight=False
    )
    support = _support(settings)
    with interrupts(allowed=False):
        session = _search(settings, workers, seed, seconds, support)
        return conclude(settings, out, session, {"search": {"seed": seed, "seconds": seconds}})


def _search(
    settings: Settings, workers: int, seed: int, seconds: float, support: Support
) -> SessionReport:
    deadline = time.time() + seconds
    reports: list[BatchReport] = []
    with (
        showing_progress(settings.backend, seconds, by_time=True) as advance,
        tempfile.TemporaryDirectory() as scratch,
    ):
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch  # Not the user's folder.
        for first in itertools.count(0, _ROUNDS_IN_A_SESSION):
            search = Search(seed, range(first, first + _ROUNDS_IN_A_SESSION), deadline, support)
            searching = replace(settings, search=search)
            last = run_batches(searching, searching.batches(), workers, advance)
            reports += last.reports
            if last.faults or last.was_interrupted or len(last.reports) < _ROUNDS_IN_A_SESSION:
                break
    complete = time.time() > deadline and not last.faults and all(each.finished for each in reports)
    return replace(last, reports=reports, complete=complete)


def _support(settings: Settings) -> Support:
    wanted = set(settings.selection.ops)
    listed = settings.expectations.broken_operators if settings.expectations else set()
    support = Support(avoided=tuple(sorted(listed - wanted)))
    if registration(settings.backend).module:
        return support._replace(extensions=True)
    with closing(settings.start_backend()) as process:
        abilities = process.backend.abilities
    if not (abilities and abilities.operators):
        return support._replace(extensions=True)
    if lacked := wanted.difference(abilities.operators):
        raise UsageError(f"{settings.backend} has no equivalent of {min(lacked)}")
    return support._replace(ops=tuple(abilities.operators), writes=abilities.mutable_views)


def conclude(
    settings: Settings, out: Path, session: SessionReport, origin: dict[str, Any] | None = None
) -> int:
    """Writes and prints the results, and gives the exit status."""
    complete, reports = session.complete, session.reports
    for fault in dict.fromkeys(session.faults):
        for line in fault.splitlines():
            complain(line)
    if session.handed_over:
        complain(f"a worker could not start, and the others did its work: {session.handed_over}")
    assessments = [each for report in reports for each in report.assessments]
    backend = next((report.backend for report in reports if report.backend), None)
    # A shard of a few cases can be empty, and must not seem missing.
    if not (backend and (assessments or (complete and settings.selection.shard))):
        raise UsageError(_NOTHING_SELECTED if complete else "the run ended before its first case")
    if complete:
        _require_more_than_rules(settings, assessments)
    grouping = Grouping(assessments)
    is_over = session.was_interrupted
    groups = grouping.groups() if is_over else followed_up(grouping, settings, backend)
    results = output.write(
        out, settings, backend, grouping, groups, complete=complete, origin=origin or {}
    )
    advice = [] if session.was_interrupted else _unlocks(settings, results)
    print_summary(results, out, Console(), verbose=settings.verbose, unlocks=advice)
    return results.exit_status


def _unlocks(settings: Settings, results: Results) -> list[Unlock]:
    """Nothing for a backend that runs nearly all that its transform, if any, lets through."""
    cases = [
        each
        for each in results.cases
        if not (each.lacks and is_its_limit(results.backend.name, each.message or ""))
    ]
    lacks, score = list(lacks_of(cases)), Score.of(cases)
    if not settings.chooses_by_backend:
        return [] if score.covers_nearly_all else unlocks(lacks)
    passed_over = unbuilt_at_full_size(settings.selection, results.backend)
    declared = [frozenset(each.lacks) for each in passed_over]
    return unlocks(declared or ([] if score.covers_nearly_all else lacks))


def _require_more_than_rules(settings: Settings, assessments: list[Assessment]) -> None:
    """A backend can make tensors of a dtype, and yet have no kernel for it."""
    selection, results = settings.selection, [each.result for each in assessments]
    typed = [each for each in results if not each.id.startswith("rules/")]
    if not selection.dtype or selection.shard or not 0 < len(typed) < len(results):
        return
    if any(each.breaks_gate(strict=settings.strict) for each in results):
        return
    if all(each.verdict is Verdict.UNSUPPORTED for each in typed):
        asked = f"--dtype {','.join(selection.dtype)}"
        raise UsageError(f"every case of {asked} is unsupported: {typed[0].message}")
