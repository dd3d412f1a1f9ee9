"""Once the run is over: makes one case of each distinct failure as telling as it can be."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import replace

from rich.console import Console

from gradreport.results import Backend
from gradspec.model.finding import Symptom
from gradspec.runner.confirming import confirmed
from gradspec.runner.console import complain
from gradspec.runner.interrupts import interrupts
from gradspec.runner.settings import Settings
from gradspec.triage.assess import Assessment
from gradspec.triage.baseline import beside_cpu_eager, has_baseline
from gradspec.triage.examiner import Examiner
from gradspec.triage.grouping import Group, Grouping
from gradspec.triage.shrinking.report import SECONDS_TO_SHRINK, shrunk

_SECONDS_TO_SHRINK_ALL = 120


def followed_up(
    grouping: Grouping, settings: Settings, backend: Backend, *, shrinks: bool = True
) -> list[Group]:
    """Whatever cuts this short, Ctrl-C included, must not cost the results of the run."""
    done = None
    try:
        with interrupts(allowed=True):
            if shrinks:
                _shrink(grouping, settings)
            done = grouping.groups()
            if not settings.is_plain_pytorch:
                done = confirmed(done, is_device_shared=settings.device == "cpu")
            if has_baseline(backend) and any(group.evidence.subject for group in done):
                _compare_with_cpu_eager(done, settings)
    except (Exception, KeyboardInterrupt) as error:
        complain(f"not every failure was followed up: {error!r}")
    return done or grouping.groups()


def _shrink(grouping: Grouping, settings: Settings) -> None:
    """What it learns can make new groups, whose first cases are then shrunk in turn."""

    def unshrunk() -> list[Group]:
        groups = filter(_can_shrink, grouping.groups())
        return [each for each in groups if each.members[0][0].id not in grouping.shrunk]

    if not (groups := unshrunk()):
        return
    errors = Console(stderr=True)
    if errors.is_terminal:
        errors.print("Shrinking the failures. Ctrl-C skips this.")
    with closing(settings.start_backend()) as process:
        examiner = Examiner(process.backend, process.observe_one)
        deadline = time.monotonic() + _SECONDS_TO_SHRINK_ALL
        while groups:
            for group in groups:
                if (seconds := min(SECONDS_TO_SHRINK, deadline - time.monotonic())) <= 0:
                    return
                first = Assessment(*group.shown)
                grouping.learn(group, shrunk(first, examiner, settings.timeout, seconds))
            groups = unshrunk()


def _can_shrink(group: Group) -> bool:
    finding = group.evidence.finding
    is_blamed = group.evidence.program and not group.signature
    # After a hang, each trial could take as long as the timeout.
    return bool(is_blamed and finding and finding.symptom is not Symptom.HANG)


def _compare_with_cpu_eager(groups: list[Group], settings: Settings) -> None:
    with closing(replace(settings, backend="torch", device="cpu").start_backend()) as eager:
        for position, group in enumerate(groups):
            compared = beside_cpu_eager(Assessment(*group.shown), eager.backend, eager.observe_one)
            groups[position] = replace(
                group, shown=(compared.result, compared.evidence or group.evidence)
            )
