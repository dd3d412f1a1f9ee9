"""How many planted faults does the suite catch? `python benchmarks/detection.py [FAULT ...]`"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from command import gradspec
from faults import FAULTS, Fault
from gradreport.results import CaseResult
from gradreport.summary import table
from gradspec.model.program import DTYPES

_SMOKE = ("--size", "smoke")


class Catch(NamedTuple):
    fault: Fault
    # The first case that failed.
    by_smoke: CaseResult | None
    by_full: CaseResult | None


def first_failure(fault: str, *flags: str) -> CaseResult | None:
    strictly = ("run", "--strict", "-x", "-n1", "--import", "faults")
    cases = gradspec(*strictly, *flags, GRADSPEC_FAULT=fault, OMP_NUM_THREADS="1").results.cases
    return next((case for case in cases if case.breaks_gate(strict=True)), None)


def _aimed_at(fault: Fault) -> tuple[str, str]:
    """To run only these cases can make a score too low, but not too high."""
    return ("--ops", ",".join(fault.ops)) if fault.ops else ("--only", "rules")


def in_the_full_suite(fault: Fault) -> CaseResult | None:
    return first_failure(fault.name, *_aimed_at(fault), "--dtype", ",".join(DTYPES))


def _catch(fault: Fault) -> Catch:
    by_smoke = first_failure(fault.name, *_aimed_at(fault), *_SMOKE)
    case = by_smoke or in_the_full_suite(fault)
    how = f"{'smoke' if by_smoke else 'full'}, {case.id}: {case.message}" if case else "MISSED"
    print(f"{fault.name}: {how}", file=sys.stderr, flush=True)
    return Catch(fault, by_smoke, case)


def _row(area: str, catches: Sequence[Catch]) -> list[str]:
    counts = [sum(bool(each.by_full) for each in catches), sum(bool(c.by_smoke) for c in catches)]
    return [area, str(len(catches)), *map(str, counts)]


def main(names: Sequence[str]) -> None:
    if unknown := set(names) - FAULTS.keys():
        sys.exit(f"no fault is named {min(unknown)}")
    if alarm := first_failure("", *_SMOKE):
        sys.exit(f"{alarm.id} fails with no fault planted, so nothing can be measured")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        catches = list(pool.map(_catch, [FAULTS[name] for name in names or FAULTS]))
    areas = sorted({each.fault.area for each in catches})
    rows = [_row(area, [each for each in catches if each.fault.area == area]) for area in areas]
    print("\n".join(table(["Area", "Faults", "Full", "Smoke"], [*rows, _row("all", catches)])))
    for each in catches:
        if not each.by_full:
            print(f"- Missed `{each.fault.name}`: {each.fault.summary}")


if __name__ == "__main__":
    main(sys.argv[1:])
