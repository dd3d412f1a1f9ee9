"""Shrinks one case of each distinct failure, once the run is over."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.console import Console

from gradreport.terminal import plain

from ..judging.assess import Assessment
from ..judging.examiner import Examiner
from ..judging.finding import Symptom
from ..judging.grouping import Group
from ..reducing.report import SECONDS_TO_SHRINK, shrunk
from .settings import Settings

_SECONDS_IN_ALL = 120


def shrink_groups(groups: Sequence[Group], settings: Settings) -> list[Group]:
    """Whatever cuts this short, Ctrl-C included, must not cost the results of the run."""
    shown = list(groups)
    try:
        for position, small in _shrunk(groups, settings):
            assert small.evidence
            shown[position] = replace(groups[position], shown=(small.result, small.evidence))
    except (Exception, KeyboardInterrupt) as error:
        message = plain(f"gradspec: not every failure was shrunk: {error!r}")
        Console(stderr=True).print(message, soft_wrap=True)
    return shown


def _shrunk(groups: Sequence[Group], settings: Settings) -> Iterator[tuple[int, Assessment]]:
    wanted = [position for position, group in enumerate(groups) if _can_shrink(group)]
    if not wanted:
        return
    errors = Console(stderr=True)
    if errors.is_terminal:
        errors.print("Shrinking the failures. Ctrl-C skips this.")
    process = settings.start_backend()
    try:
        examiner = Examiner(process.backend, process.observe_one)
        deadline = time.monotonic() + _SECONDS_IN_ALL
        for position in wanted:
            failed, left = Assessment(*groups[position].members[0]), deadline - time.monotonic()
            if left > 0:
                seconds = min(SECONDS_TO_SHRINK, left)
                yield position, shrunk(failed, examiner, settings.timeout, seconds)
    finally:
        process.stop()


def _can_shrink(group: Group) -> bool:
    _, evidence = group.members[0]
    # After a hang, each trial could take as long as the timeout.
    return bool(
        evidence.program and evidence.finding and evidence.finding.symptom is not Symptom.HANG
    )
