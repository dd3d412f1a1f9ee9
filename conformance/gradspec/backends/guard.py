"""Ends a process and all that it has started, once standard input is closed.

That happens even if the parent is killed, and needs nothing of a process that hangs. Standard input
brings the process's id. The argument is an entry of the environment that its descendants inherit.
It runs as a script, on the standard library alone, so that it starts at once.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys


def _has_mark(pid: str, mark: bytes) -> bool:
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:  # noqa: PTH123
            return mark in file.read().split(b"\0")
    except OSError:
        return False


def _end(leader: str, mark: bytes) -> None:
    if sys.platform == "win32":
        if leader:
            os.system(f"taskkill /F /T /PID {int(leader)}")
        return
    if leader:
        with contextlib.suppress(OSError):
            os.killpg(int(leader), signal.SIGKILL)
    # A daemon leaves the group, and keeps the environment.
    while sys.platform == "linux":
        pids = filter(str.isdigit, os.listdir("/proc"))  # noqa: PTH208
        if not (marked := [each for each in pids if _has_mark(each, mark)]):
            return
        for pid in marked:
            with contextlib.suppress(OSError):
                os.kill(int(pid), signal.SIGKILL)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):  # A scheduler sends these to a whole job.
        signal.signal(number, signal.SIG_IGN)
    _end(sys.stdin.read(), sys.argv[1].encode())
