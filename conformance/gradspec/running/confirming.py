"""Runs reproductions alone. With a cache of graphs, a failure can depend on what ran before it."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from gradreport.results import Verdict

from ..judging.assess import Evidence
from ..judging.grouping import Group

_SECONDS_IN_ALL = 120
_MOST_AT_ONCE = 4


def confirmed(groups: list[Group]) -> list[Group]:
    confirm = partial(_confirmed, time.monotonic() + _SECONDS_IN_ALL)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        return list(pool.map(confirm, groups))


def _confirmed(deadline: float, group: Group) -> Group:
    """Goes back to the case as it was, if only its shrunken form needs the history."""
    result, evidence = group.shown
    if result.verdict not in (Verdict.FAIL, Verdict.CRASH):
        return group
    reproduces, (case, unshrunk) = _fails(evidence, deadline), group.members[0]
    if reproduces is False and unshrunk is not evidence and _fails(unshrunk, deadline):
        return replace(group, shown=(case, replace(unshrunk, reproduces=True)))
    return replace(group, shown=(result, replace(evidence, reproduces=reproduces)))


def _fails(evidence: Evidence, deadline: float) -> bool | None:
    """`None` if there is no time to find out."""
    seconds = deadline - time.monotonic()
    if seconds <= 0 or not evidence.script:
        return None
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "reproduction.py")).write_text(evidence.script, encoding="utf-8")
        try:
            run = subprocess.run([sys.executable, script], capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            return None
    return run.returncode != 0
