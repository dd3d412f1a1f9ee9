"""Starts a process that runs a backend, such that nothing of it outlives us."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_GUARD = Path(__file__).with_name("guard.py")
_SECONDS_TO_END = 10


@contextmanager
def guarded(command: Sequence[str | Path], **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    """The process has a session of its own, so a signal that cancels the run is no crash of it."""
    mark = f"GRADSPEC_PROCESS_{uuid.uuid4().hex}"
    # What a backend may print must not depend on the console.
    environment = os.environ | {mark: "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}
    guard = subprocess.Popen(
        [sys.executable, "-I", "-S", _GUARD, f"{mark}=1"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    lifeline = guard.stdin
    assert lifeline

    def end_what_it_leaves() -> None:
        """A child that it has forked would hold its pipes open, and make its death seem a hang."""
        process.wait()
        lifeline.close()

    with lifeline:
        process = subprocess.Popen(command, env=environment, start_new_session=True, **streams)
        try:
            lifeline.write(str(process.pid).encode())
            threading.Thread(target=end_what_it_leaves, daemon=True).start()
            yield process
        finally:
            lifeline.close()
            with suppress(subprocess.TimeoutExpired):
                guard.wait(_SECONDS_TO_END)
            process.kill()
            # A process that is stuck in a driver cannot even be killed.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_END)
