"""What gradspec's speed is set beside: PyTorch's own checks, and PyTorch alone."""

from __future__ import annotations

import subprocess
import sys
import time
import warnings
from collections.abc import Container, Sequence
from contextlib import closing
from typing import Any

import torch

from gradspec.backends import start_adapter
from gradspec.backends.garbage import collecting_seldom
from gradspec.cases.suite import Selection
from gradspec.eager.observer import Observer
from gradspec.eager.scope import Scope
from gradspec.model.program import Program
from gradspec.store.batch_file import BatchFile


def gradchecks_a_second(programs: Sequence[Program]) -> float:
    """`gradcheck` and `gradgradcheck` in fast mode. Making the inputs is not timed."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    _gradcheck(programs[0])  # It imports much on its first call.
    times = [seconds for seconds in map(_gradcheck, programs) if seconds is not None]
    return len(times) / sum(times)


def _gradcheck(program: Program) -> float | None:
    observer = Observer(Scope(torch))
    observer.make_inputs(program)
    inputs = dict(observer.scope.tensors)

    def function(*tracked: Any) -> tuple[Any, ...]:
        scope = Scope(torch)
        scope.tensors = inputs | dict(zip(program.tracked, tracked, strict=True))
        for step in program.body:
            scope.run(step)
        return tuple(scope.tensors[name] for name in program.cotangents)

    start = time.perf_counter()
    try:
        for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            tracked = [inputs[name] for name in program.tracked]
            check(function, tracked, fast_mode=True)
    except RuntimeError:
        # A failure makes it start again in slow mode, which is no fair yardstick.
        return None
    return time.perf_counter() - start


@collecting_seldom()  # As in a backend's process.
def seconds_of_pytorch_alone(part: int, parts: int, without: Container[str]) -> float:
    """Executing a part of the full suite, with nothing built, sent or judged in that time."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    adapter, selection, seconds = start_adapter("torch", "cpu"), Selection(), 0.0
    for batch in selection.batches()[part::parts]:
        with closing(BatchFile(batch.prefix)) as file:
            stored = None if batch.prefix.startswith("rules/") else file.stored
            cases = selection.cases(batch, adapt=stored, without=without)
            subjects = [case.subject for case in cases]
        start = time.perf_counter()
        for subject in subjects:
            adapter.observe(subject)
        seconds += time.perf_counter() - start
    return seconds


def importing_torch() -> tuple[float, float]:
    """Seconds, and megabytes."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    seconds = time.perf_counter() - start
    code = "import psutil, torch; print(psutil.Process().memory_info().rss)"
    return seconds, int(subprocess.check_output([sys.executable, "-c", code])) / 1e6
