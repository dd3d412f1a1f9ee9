"""gradspec beside its yardsticks, on two cores of Linux: `python benchmarks/speed.py [NAME ...]`"""

from __future__ import annotations

import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import checking
import replaying
import yardsticks
from command import Run, gradspec
from gradreport.results import Verdict
from gradreport.summary import table
from gradspec.cases.suite import Selection
from gradspec.model.modes import Mode
from gradspec.model.program import Program

_CORES = sorted(os.sched_getaffinity(0))[:2]
_TURNS = 2
_SECONDS_OF_A_SHORT_SEARCH = 15


class Row(NamedTuple):
    what: str
    measured: str
    beside: str
    ratio: str
    aim: str


@contextmanager
def _new_store() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as store, mock.patch.dict(os.environ, GRADSPEC_CACHE=store):
        yield


def _twice(*arguments: str, weighs: bool = False) -> list[tuple[str, Run]]:
    return [(each, gradspec(*arguments, weighs=weighs)) for each in ("empty store", "filled store")]


def _known(run: Run) -> set[str]:
    """A yardstick leaves these cases out, since some would crash its process."""
    return {case.id for case in run.results.cases if case.verdict is Verdict.KNOWN}


def operators() -> Iterator[Row]:
    globs = ("ops/*/plain", "ops/*/?=transposed", "ops/*/?=strided")
    selection = Selection(case=globs)
    os.sched_setaffinity(0, _CORES[:1])
    with _new_store():
        runs = _twice("run", "-n1", *(f"--case={glob}" for glob in globs))
    known = _known(runs[0][1])
    cases = [case for each in selection.batches() for case in selection.cases(each, without=known)]
    subjects = [case.subject for case in cases]
    programs = [each for each in subjects if isinstance(each, Program) and each.cotangents]
    theirs = yardsticks.gradchecks_a_second(programs)
    os.sched_setaffinity(0, _CORES)
    beside = f"`gradcheck` and `gradgradcheck`, fast mode: {theirs:.0f}"
    for (state, run), aim in zip(runs, (1.2, 3), strict=True):
        what, ours = f"Operator cases a second, one core, {state}", len(programs) / run.seconds
        yield Row(what, f"{ours:.0f}", beside, f"{ours / theirs:.2f}x", f"{aim}x")


def full() -> Iterator[Row]:
    with _new_store():
        runs = _twice("run", "-n2", weighs=True)
        parts = [(part, 2, _known(runs[0][1])) for part in range(2)]
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            alone = sum(pool.starmap(yardsticks.seconds_of_pytorch_alone, parts)) / 2
    for (state, run), aim in zip(runs, (7, 4), strict=True):
        yield _slower(f"The full run, {state}", run.seconds, "PyTorch alone", alone, aim)
    yield from _share_of_large_cases(runs)
    _, imported = yardsticks.importing_torch()
    for state, run in runs:
        yield Row(
            f"Peak memory of a worker and its backend, {state}",
            f"{run.megabytes:.0f} MB",
            f"`import torch`: {imported:.0f} MB",
            f"{run.megabytes - imported:+.0f} MB",
            "+300 MB",
        )


def standard() -> Iterator[Row]:
    with _new_store():
        (state, empty), (_, filled) = runs = _twice("run", "-n2", "--size=standard")
    what = f"`--size standard`, {len(empty.results.cases):,} cases, {state}"
    beside, ratio = f"Filled store: {filled.seconds:.1f} s", empty.seconds / filled.seconds
    yield Row(what, f"{empty.seconds:.1f} s", beside, f"{ratio:.1f}x", "about two minutes")
    yield from _share_of_large_cases(runs, "--size=standard")


def _share_of_large_cases(wholes: list[tuple[str, Run]], *flags: str) -> Iterator[Row]:
    """With what starting a run and naming its cases cost, and so too high."""
    with _new_store():
        runs = _twice("run", "-n2", "--case=*size=large*", "--only=ops", *flags)
    for (state, whole), (_, large) in zip(wholes, runs, strict=True):
        what = f"Its {len(large.results.cases):,} large cases, {state}"
        beside, share = f"All: {whole.seconds:.0f} s", f"{large.seconds / whole.seconds:.0%}"
        yield Row(what, f"{large.seconds:.0f} s", beside, share, "at most 20%")


def workers() -> Iterator[Row]:
    shard = ("run", "--shard=1/6")
    one, two = (gradspec(*shard, f"-n{count}", GRADSPEC_CACHE="off") for count in (1, 2))
    yield _faster("Two workers, a sixth of the suite", two, "One", one, 1.7)


def modes() -> Iterator[Row]:
    def run(*flags: str) -> tuple[float, int]:
        before = os.times()
        cases = gradspec("run", "-n1", *flags, GRADSPEC_CACHE="off").results.cases
        return sum(os.times()[2:4]) - sum(before[2:4]), len(cases)

    # Nearly all plain cases have one in every mode. A run of few tells what starting costs, and
    # taking turns evens out the machine's drift.
    seconds, counts = Counter[Mode](), Counter[Mode]()
    for turn, mode in itertools.product(range(1, _TURNS + 1), Mode):
        for sign, shards in ((1, 8), (-1, 80)):
            flags = f"--shard={turn}/{shards}", f"--mode={mode.value}"
            spent, count = run("--case=ops/*/plain", *flags)
            seconds[mode] += sign * round(1000 * spent)
            counts[mode] += sign * count
    costs = {mode: seconds[mode] / counts[mode] for mode in Mode}
    plain = costs.pop(Mode.VJP)
    for mode, cost in costs.items():
        what, beside = f"A case in the mode `{mode.value}`", f"`vjp`: {plain:.1f} ms"
        yield Row(what, f"{cost:.1f} ms", beside, f"{cost / plain:.2f}x", "within 2x")


def start() -> Iterator[Row]:
    rounds = []
    for _ in range(5):
        with _new_store():
            rounds.append((dict(_twice("run", "--ops=abs")), yardsticks.importing_torch()[0]))
    theirs = statistics.median(seconds for _, seconds in rounds)
    for state, aim in zip(rounds[0][0], (3, 2.5), strict=True):
        ours = statistics.median(runs[state].seconds for runs, _ in rounds)
        yield _slower(f"`run --ops abs`, {state}", ours, "`import torch`", theirs, aim)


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
        gradspec(
            "fuzz",
            "-n2",
            "--seed=0",
            f"--seconds={times * _SECONDS_OF_A_SHORT_SEARCH}",
            weighs=True,
        )
        for times in (1, 10)
    )
    yield Row(
        f"Peak memory in a search of {10 * _SECONDS_OF_A_SHORT_SEARCH} s",
        f"{long.megabytes:.0f} MB",
        f"One of {_SECONDS_OF_A_SHORT_SEARCH} s: {short.megabytes:.0f} MB",
        f"{long.megabytes / short.megabytes:.2f}x",
        "flat",
    )


def protocol() -> Iterator[Row]:
    selection = Selection(case=("ops/*/plain", "ops/*/?=transposed"), shard=(1, 4))
    cases = [e for batch in selection.batches() for e in selection.cases(batch, with_answers=True)]
    count, seconds = replaying.cost_of_the_protocol(cases)
    what = f"The protocol, both ends, {count:,} cases"
    yield Row(what, f"{1000 * seconds / count:.2f} ms a case", "", "", "under 1 ms")


def check() -> Iterator[Row]:
    for what, is_tracked in (("a convolution", False), ("that and its image's gradient", True)):
        # NumPy's BLAS would spend processor time in threads that wait.
        with (
            mock.patch.dict(os.environ, OMP_NUM_THREADS="1"),
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            cost = pool.apply(checking.cost_of_a_convolution, (is_tracked,))
        what, ours = f"`check` of {what}", f"{cost.seconds:.1f} s"
        for passes, theirs, aim in (
            ("to second order", cost.to_second_order, "within 100x"),
            ("forward and one backward", cost.to_first_order, ""),
        ):
            beside = f"PyTorch, {passes}: {theirs:.2f} s"
            yield Row(what, ours, beside, f"{cost.seconds / theirs:.0f}x", aim)
        yield Row(f"Peak memory in {what}", f"{cost.megabytes:.0f} MB", "", "", "under 1,000 MB")


def _slower(what: str, seconds: float, other: str, theirs: float, most: float) -> Row:
    beside = f"{other}: {theirs:.1f} s"
    return Row(what, f"{seconds:.1f} s", beside, f"{seconds / theirs:.2f}x", f"within {most}x")


def _faster(what: str, run: Run, other: str, theirs: Run, least: float) -> Row:
    beside, ratio = f"{other}: {theirs.seconds:.1f} s", theirs.seconds / run.seconds
    return Row(what, f"{run.seconds:.1f} s", beside, f"{ratio:.1f}x", f"{least}x")


_MEASUREMENTS: dict[str, Callable[[], Iterator[Row]]] = {
    each.__name__: each
    for each in (
        operators,
        full,
        standard,
        modes,
        workers,
        start,
        inductor,
        search,
        protocol,
        check,
    )
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - _MEASUREMENTS.keys():
        sys.exit(f"choose from {', '.join(_MEASUREMENTS)}")
    os.sched_setaffinity(0, _CORES)
    rows = []
    for name in sys.argv[1:] or _MEASUREMENTS:
        for row in _MEASUREMENTS[name]():
            print(*row, sep="; ", file=sys.stderr)  # All of them take an hour.
            rows.append(list(row))
    print("\n".join(table(["What", "Measured", "Beside", "Ratio", "Aim"], rows, text_columns=5)))
