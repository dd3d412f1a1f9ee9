"""Is one fault reported once, under its operator? `python benchmarks/grouping.py [NAME ...]`

Without names it takes 20 of the planted faults at random, of those that the standard size catches.
A run has the cases that use the fault's operators, or with `--whole` every case.
"""

from __future__ import annotations

import itertools
import os
import random
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from command import gradspec
from detection import aimed_at
from faults import FAULTS, Fault
from gradreport.results import Failure
from gradreport.summary import table

_SAMPLE, _SEED = 20, 16
# Grouping was designed with the first of the shuffled faults in view.
_SEEN = 20


class Report(NamedTuple):
    fault: Fault
    groups: list[Failure]
    # With the fault, and not without it.
    script_fails: bool

    @property
    def is_named(self) -> bool:
        """A fault of the engine has no operator, and is named by an example of its rule."""
        return self.groups[0].cause in (self.fault.ops or ["example"])

    @property
    def is_good(self) -> bool:
        return len(self.groups) <= 2 and self.is_named and self.script_fails


def _fails(script: str, fault: str) -> bool:
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "GRADSPEC_FAULT": fault}
    command = [sys.executable, "-"]
    run = subprocess.run(command, input=script, text=True, env=environment, capture_output=True)
    return run.returncode != 0


def _reports(names: Sequence[str], *, is_whole: bool) -> Iterator[Report]:
    for name in names:
        aim = () if is_whole else aimed_at(FAULTS[name])
        flags = ("--size=standard", "--strict", "--import=faults", *aim)
        run = gradspec("run", *flags, GRADSPEC_FAULT=name)
        groups = [e for e in run.results.failures if e.verdict.breaks_conformance(strict=True)]
        shown = [f"{each.cause} ({each.count}): {each.message}" for each in groups]
        print(f"{name}: {shown or 'not caught'}", file=sys.stderr, flush=True)
        if groups:
            script = groups[0].script or ""
            yield Report(FAULTS[name], groups, _fails(script, name) and not _fails(script, ""))


def main(arguments: Sequence[str]) -> None:
    names = [each for each in arguments if each != "--whole"]
    if unknown := set(names) - FAULTS.keys():
        sys.exit(f"no fault is named {min(unknown)}")
    shuffled = sorted(name for name, each in FAULTS.items() if each.mode == "vjp")
    random.Random(_SEED).shuffle(shuffled)
    found = _reports(names or shuffled[_SEEN:], is_whole="--whole" in arguments)
    reports = list(itertools.islice(found, len(names) or _SAMPLE))
    heads = ["Fault", "Named first", "Script fails alone", "Groups", "Cases"]
    rows = (
        [
            each.fault.name,
            each.groups[0].cause + " (wrong)" * (not each.is_named),
            "yes" if each.script_fails else "no",
            str(len(each.groups)),
            str(sum(group.count for group in each.groups)),
        ]
        for each in reports
    )
    print("\n".join(table(heads, rows, text_columns=3)))
    good = sum(each.is_good for each in reports)
    print(f"{good} of {len(reports)} give one or two groups, the right name and a failing script.")


if __name__ == "__main__":
    main(sys.argv[1:])
