"""How many planted faults does the suite catch? `python benchmarks/detection.py [NAME ...]`

A name is that of a fault, `seen`, `held-out`, `modes` or `complex`.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from command import gradspec
from faults import FAULTS, Fault
from gradreport.results import CaseResult
from gradreport.summary import table
from gradspec.model.program import DTYPES
from gradspec.runner.cores import usable_cores

_SIZES = ("full", "standard")


class Catch(NamedTuple):
    fault: Fault
    # The sizes in which a case fails. Each lies within the one before it.
    sizes: Sequence[str]


def first_failure(fault: str, *flags: str) -> CaseResult | None:
    strictly = ("run", "--strict", "-x", "-n1", "--import", "faults")
    cases = gradspec(*strictly, *flags, GRADSPEC_FAULT=fault, OMP_NUM_THREADS="1").results.cases
    return next((case for case in cases if case.breaks_gate(strict=True)), None)


def aimed_at(fault: Fault) -> tuple[str, ...]:
    """To run only these cases can make a score too low, but not too high."""
    ops = ("--ops", ",".join(fault.ops)) if fault.ops else ()
    return (ops or ("--only", "rules")) if fault.mode == "vjp" else ("--mode", fault.mode, *ops)


def _catch(fault: Fault) -> Catch:
    def fails(*flags: str) -> CaseResult | None:
        return first_failure(fault.name, *aimed_at(fault), f"--dtype={','.join(DTYPES)}", *flags)

    if case := fails("--size=standard"):
        sizes: Sequence[str] = _SIZES
    else:
        case = fails("--size=full")
        sizes = _SIZES[: bool(case)]
    how = f"{sizes[-1]}, {case.id}: {case.message}" if case else "MISSED"
    print(f"{fault.name}: {how}", file=sys.stderr, flush=True)
    return Catch(fault, sizes)


def _row(name: str, catches: Sequence[Catch]) -> list[str]:
    counts = [sum(size in each.sizes for each in catches) for size in _SIZES]
    return [name, str(len(catches)), *map(str, counts)]


def _set_of(fault: Fault) -> str:
    if fault.mode != "vjp":
        return "modes"
    package = fault.behaviour.__module__.split(".")[1]
    return {"tenth_set": "held-out", "complex_set": "complex"}.get(package, "seen")


def main(names: Sequence[str]) -> None:
    if unknown := set(names) - {*FAULTS, "held-out", "modes", "complex", "seen"}:
        sys.exit(f"no fault is named {min(unknown)}")
    chosen = [
        each for each in FAULTS.values() if not names or {each.name, _set_of(each)} & {*names}
    ]
    if alarm := first_failure("", "--size=smoke", "--mode=all"):
        sys.exit(f"{alarm.id} fails with no fault planted, so nothing can be measured")
    with ThreadPoolExecutor(usable_cores()) as pool:
        catches = list(pool.map(_catch, chosen))
    rows = [
        _row(name, [each for each in catches if name in (each.fault.area, _set_of(each.fault))])
        for name in [
            *dict.fromkeys([*sorted(e.area for e in chosen), *sorted(map(_set_of, chosen))])
        ]
    ]
    print("\n".join(table(["Faults", "Count", *map(str.title, _SIZES)], rows)))
    for each in catches:
        if "standard" not in each.sizes:
            by = "Only full catches" if each.sizes else "Missed"
            print(f"- {by} `{each.fault.name}`: {each.fault.summary}")


if __name__ == "__main__":
    main(sys.argv[1:])
