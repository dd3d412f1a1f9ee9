"""Once the run is over: makes one case of each distinct failure as telling as it can be."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from rich.console import Console

from gradreport.results import Backend
from gradspec.backends import registration
from gradspec.model.finding import Symptom
from gradspec.runner.confirming import confirmed
from gradspec.runner.console import complain
from gradspec.runner.interrupts import interrupts
from gradspec.runner.settings import Settings
from gradspec.triage.assess import Assessment
from gradspec.triage.baseline import beside_cpu_eager, has_baseline
from gradspec.triage.examiner import Examiner
from gradspec.triage.grouping import Group, merged
from gradspec.triage.shrinking.report import SECONDS_TO_SHRINK, shrunk

_SECONDS_TO_SHRINK_ALL = 120


def followed_up(
    groups: Sequence[Group], settings: Settings, backend: Backend, *, shrinks: bool = True
) -> list[Group]:
    """Whatever cuts this short, Ctrl-C included, must not cost the results of the run."""
    done = list(groups)
    try:
        with interrupts(allowed=True):
            if shrinks and any(map(_can_shrink, done)):
                _shrink(done, settings)
                done = merged(done)
            if has_baseline(backend) or registration(backend.name).target:
                done = confirmed(done)
            if has_baseline(backend) and any(group.evidence.subject for group in done):
                _compare_with_cpu_eager(done, settings)
    except (Exception, KeyboardInterrupt) as error:
        complain(f"not every failure was followed up: {error!r}")
    return done


def _shrink(groups: list[Group], settings: Settings) -> None:
    errors = Console(stderr=True)
    if errors.is_terminal:
        errors.print("Shrinking the failures. Ctrl-C skips this.")
    with closing(settings.start_backend()) as process:
        examiner = Examiner(process.backend, process.observe_one)
        deadline = time.monotonic() + _SECONDS_TO_SHRINK_ALL
        for position, group in enumerate(groups):
            seconds = min(SECONDS_TO_SHRINK, deadline - time.monotonic())
            if seconds > 0 and _can_shrink(group):
                groups[position] = group.showing(
                    shrunk(Assessment(*group.shown), examiner, settings.timeout, seconds)
                )


def _can_shrink(group: Group) -> bool:
    finding = group.evidence.finding
    # After a hang, each trial could take as long as the timeout.
    return bool(group.evidence.program and finding and finding.symptom is not Symptom.HANG)


def _compare_with_cpu_eager(groups: list[Group], settings: Settings) -> None:
    with closing(replace(settings, backend="torch", device="cpu").start_backend()) as eager:
        for position, group in enumerate(groups):
            compared = beside_cpu_eager(Assessment(*group.shown), eager.backend, eager.observe_one)
            groups[position] = replace(
                group, shown=(compared.result, compared.evidence or group.evidence)
            )
