"""Runs reproductions alone. With a cache of graphs, a failure can depend on what ran before it."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from gradreport.results import Verdict
from gradreport.scripts import PYTHON, language_of
from gradspec.backends.guarded import guarded
from gradspec.runner.cores import usable_cores
from gradspec.triage.assess import Evidence
from gradspec.triage.grouping import Group

_SECONDS_IN_ALL = 120
_MOST_AT_ONCE = 4


def confirmed(groups: list[Group], *, is_device_shared: bool) -> list[Group]:
    """A script that cannot get at the device would seem to fail."""
    deadline, interrupted = time.monotonic() + _SECONDS_IN_ALL, threading.Event()
    confirm = partial(_confirmed, lambda: time.monotonic() > deadline or interrupted.is_set())
    with ThreadPoolExecutor(min(usable_cores(), _MOST_AT_ONCE) if is_device_shared else 1) as pool:
        try:
            return list(pool.map(confirm, groups))
        finally:
            interrupted.set()


def _confirmed(is_over: Callable[[], bool], group: Group) -> Group:
    """Goes back to the case as it was, if only its shrunken form needs the history."""
    result, evidence = group.shown
    if result.verdict not in (Verdict.FAIL, Verdict.CRASH):
        return group
    reproduces, (case, unshrunk) = _fails(evidence, is_over), group.members[0]
    if reproduces is False and unshrunk is not evidence and _fails(unshrunk, is_over):
        return replace(group, shown=(case, replace(unshrunk, reproduces=True)))
    return replace(group, shown=(result, replace(evidence, reproduces=reproduces)))


def _fails(evidence: Evidence, is_over: Callable[[], bool]) -> bool | None:
    """`None` if there is no time to find out."""
    if is_over() or not evidence.script:
        return None
    with tempfile.TemporaryDirectory() as folder:
        language = language_of(evidence.script)
        script = Path(folder, f"reproduction{language.suffix}")
        script.write_text(evidence.script, encoding="utf-8")
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with guarded([sys.executable if language is PYTHON else "node", script], **streams) as run:
            while run.poll() is None:
                if is_over():
                    return None
                time.sleep(0.05)
            return run.returncode != 0
