"""How many cores there are to share out."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """A container or a scheduler may give a job fewer than the machine has."""
    if sys.platform == "linux":
        return min([len(os.sched_getaffinity(0)), *_quotas()])
    return os.cpu_count() or 1


def _quotas() -> Iterator[int]:
    """In whole cores. The quota of each group above ours holds too."""
    for group in _groups():
        # Version 2 has both numbers in one file, and version 1 a file for each.
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # No quota reads as "max", or as -1.
                quota, period = map(int, " ".join((group / e).read_text() for e in files).split())
                if quota > 0 and period > 0:
                    yield math.ceil(quota / period)


def _groups() -> Iterator[Path]:
    """A container may see its own group as the root, and yet be told the path on the host."""
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                root = _CGROUPS / "cpu" if controllers else _CGROUPS
                yield from (root / each for each in (own, *own.parents))
