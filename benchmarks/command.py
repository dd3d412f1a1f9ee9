"""Runs gradspec as its users do, for the benchmarks."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from gradreport.reading import read_results
from gradreport.results import Results


class Run(NamedTuple):
    results: Results
    seconds: float
    # The most that one worker and its backend's process held together.
    megabytes: float


def gradspec(*arguments: str, weighs: bool = False, **variables: str) -> Run:
    """Modules of this folder can be named in `--import`. To weigh its memory slows a run."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path} | variables
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as printed:
        command = [sys.executable, "-m", "gradspec", *arguments, "--out", out]
        start = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stdout=printed, stderr=printed)
        megabytes = 0.0
        while weighs and process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.NoSuchProcess):
                megabytes = max([megabytes, *map(_held, psutil.Process(process.pid).children())])
                process.wait(0.5)
        process.wait()
        seconds = time.perf_counter() - start
        if process.returncode not in (0, 1):
            printed.seek(0)
            raise RuntimeError(f"gradspec {' '.join(arguments)}:\n{printed.read()}")
        return Run(read_results(Path(out)), seconds, megabytes)


def _held(worker: psutil.Process) -> float:
    return float(sum(each.memory_info().rss for each in [worker, *worker.children()])) / 1e6
