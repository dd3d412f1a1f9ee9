"""gradspec beside its yardsticks, on two cores of Linux: `python benchmarks/speed.py [NAME ...]`"""

from __future__ import annotations

import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

import yardsticks
from command import Run, gradspec
from gradreport.summary import table
from gradspec.cases.suite import Selection
from gradspec.model.program import Program

_CORES = sorted(os.sched_getaffinity(0))[:2]
_SECONDS_OF_A_SHORT_SEARCH = 15


class Row(NamedTuple):
    what: str
    measured: str
    beside: str
    ratio: str
    aim: str


def operators() -> Iterator[Row]:
    selection = Selection(case=("ops/*/plain", "ops/*/?=transposed", "ops/*/?=strided"))
    subjects = [case.subject for each in selection.batches() for case in selection.cases(each)]
    programs = [each for each in subjects if isinstance(each, Program) and each.cotangents]
    os.sched_setaffinity(0, _CORES[:1])
    run = gradspec("run", "-n1", *(f"--case={glob}" for glob in selection.case))
    ours, theirs = len(programs) / run.seconds, yardsticks.gradchecks_a_second(programs)
    os.sched_setaffinity(0, _CORES)
    beside = f"`gradcheck` and `gradgradcheck`, fast mode: {theirs:.0f}"
    yield Row(
        "Operator cases a second, one core", f"{ours:.0f}", beside, f"{ours / theirs:.1f}x", "3x"
    )


def full() -> Iterator[Row]:
    run = gradspec("run", "-n2")
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        alone = sum(pool.starmap(yardsticks.seconds_of_pytorch_alone, [(0, 2), (1, 2)])) / 2
    yield _slower("The full run", run.seconds, "PyTorch alone", alone, 4)
    _, imported = yardsticks.importing_torch()
    yield Row(
        "Peak memory of a worker and its backend",
        f"{run.megabytes:.0f} MB",
        f"`import torch`: {imported:.0f} MB",
        f"{run.megabytes - imported:+.0f} MB",
        "+300 MB",
    )


def workers() -> Iterator[Row]:
    one, two = (gradspec("run", "--shard=1/6", f"-n{count}") for count in (1, 2))
    yield _faster("Two workers, a sixth of the suite", two, "One", one, 1.7)


def start() -> Iterator[Row]:
    ours = statistics.median(gradspec("run", "--ops=abs").seconds for _ in range(3))
    theirs = statistics.median(yardsticks.importing_torch()[0] for _ in range(3))
    yield _slower("`run --ops abs`", ours, "`import torch`", theirs, 2.5)


def inductor() -> Iterator[Row]:
    def compiled(backend: str) -> Run:
        with tempfile.TemporaryDirectory() as cache:

            def run(*flags: str) -> Run:
                return gradspec("run", "-b", backend, *flags, TORCHINDUCTOR_CACHE_DIR=cache)

            run("--case=ops/cos/t2x3/plain")  # Its first graph builds the headers for all.
            return run("-n2", "--shard=1/8", "--case=ops/tanh/*", "--case=ops/sigmoid/*")

    # Named as a function, the same compiler is given no bundles.
    alone, bundled = (
        compiled("compile:torch._inductor.compile_fx:compile_fx"),
        compiled("compile:inductor"),
    )
    what = f"`compile:inductor`, {len(bundled.results.cases)} cases"
    yield _faster(what, bundled, "One graph a case", alone, 3)


def search() -> Iterator[Row]:
    short, long = (
        gradspec("fuzz", "-n2", "--seed=0", f"--seconds={times * _SECONDS_OF_A_SHORT_SEARCH}")
        for times in (1, 10)
    )
    yield Row(
        f"Peak memory in a search of {10 * _SECONDS_OF_A_SHORT_SEARCH} s",
        f"{long.megabytes:.0f} MB",
        f"One of {_SECONDS_OF_A_SHORT_SEARCH} s: {short.megabytes:.0f} MB",
        f"{long.megabytes / short.megabytes:.2f}x",
        "flat",
    )


def _slower(what: str, seconds: float, other: str, theirs: float, most: float) -> Row:
    beside = f"{other}: {theirs:.1f} s"
    return Row(what, f"{seconds:.1f} s", beside, f"{seconds / theirs:.1f}x", f"within {most}x")


def _faster(what: str, run: Run, other: str, theirs: Run, least: float) -> Row:
    beside, ratio = f"{other}: {theirs.seconds:.1f} s", theirs.seconds / run.seconds
    return Row(what, f"{run.seconds:.1f} s", beside, f"{ratio:.1f}x", f"{least}x")


_MEASUREMENTS: dict[str, Callable[[], Iterator[Row]]] = {
    each.__name__: each for each in (operators, full, workers, start, inductor, search)
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - _MEASUREMENTS.keys():
        sys.exit(f"choose from {', '.join(_MEASUREMENTS)}")
    os.sched_setaffinity(0, _CORES)
    rows = [list(row) for name in sys.argv[1:] or _MEASUREMENTS for row in _MEASUREMENTS[name]()]
    print("\n".join(table(["What", "Measured", "Beside", "Ratio", "Aim"], rows, text_columns=5)))
