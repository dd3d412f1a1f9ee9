"""How many cores there are to share out."""

from __future__ import annotations

import os
import sys


def usable_cores() -> int:
    """A container or a scheduler may give a job fewer than the machine has."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
