"""Judges a case and runs its reproduction, both in this process."""

import sys
from pathlib import Path

from gradspec.triage.assess import assess

# The backends' processes get this folder from `shell`.
sys.path.append(str(Path(__file__).parent / "plugins"))


def judged(adapter, case):
    return assess(case, adapter.observe(case.subject), adapter.backend, timeout=60)


def error_of(script):
    """`None` if it would exit 0."""
    path = list(sys.path)
    try:
        exec(compile(script, "<reproduction>", "exec"), {"__name__": "__main__"})
    except BaseException as error:
        return error
    finally:
        sys.path[:] = path
    return None
