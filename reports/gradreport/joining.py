"""Which runs are parts of one run, and which are the history of a backend."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .results import CaseResult, Failure, Results, Verdict
from .scores import scope

# Runs of one version of a backend that cover different cases.
Parts = dict[Path, Results]


def histories(runs: Mapping[Path, Results]) -> list[list[Parts]]:
    """For each backend, the oldest first: by release, and within one in the order given."""
    alike: dict[Hashable, list[Path]] = defaultdict(list)
    for path, results in runs.items():
        backend = results.backend
        alike[backend.name, backend.device, tuple(backend.imports)].append(path)
    return [
        _history({path: runs[path] for path in sorted(paths, key=lambda e: _release(runs[e]))})
        for paths in alike.values()
    ]


def _release(results: Results) -> list[int]:
    """Only the leading numbers, since a commit's hash has no order."""
    found = re.match(r"v?(\d{1,9}(?:\.\d{1,9})+)", results.backend.version)
    return [int(each) for each in found[1].split(".")] if found else []


def _history(runs: Mapping[Path, Results]) -> list[Parts]:
    """From the newest back, so that a part which was run only once belongs to the latest."""
    if len(runs) == 1:
        return [dict(runs)]
    ids = {path: _telling_ids(results) for path, results in runs.items()}

    def complement(one: Path, other: Path) -> bool:
        """Selections by dtype or by mode share a few cases, which does not make them repeats."""
        is_apart = 2 * len(ids[one] & ids[other]) < max(min(len(ids[one]), len(ids[other])), 1)
        return is_apart and runs[one].backend.version == runs[other].backend.version

    found: list[list[Path]] = []
    for path in reversed(list(runs)):
        fitting = (paths for paths in found if all(complement(path, each) for each in paths))
        if paths := next(fitting, None):
            paths.insert(0, path)
        else:
            found.append([path])
    return [{path: runs[path] for path in paths} for paths in reversed(found)]


def _telling_ids(results: Results) -> set[str]:
    """The spec's examples run whatever the dtypes are."""
    ids = {case.id for case in results.cases if not case.id.startswith("rules/")}
    return ids or {case.id for case in results.cases}


def joined(parts: Sequence[Results]) -> Results:
    """It has the selection of the widest part. A shared case counts once, as a failure if any."""
    if len(parts) == 1:
        return parts[0]
    positions: dict[Hashable, int] = {}
    failures: list[Failure] = []
    cases: dict[str, CaseResult] = {}
    for part in parts:
        earlier, moved = dict(positions), []
        for failure in part.failures:
            key = _identity(failure)
            if key not in earlier:
                positions[key] = len(failures)
                failures.append(failure)
            moved.append(positions[key])
        for case in part.cases:
            if case.failure is not None:
                case = replace(case, failure=moved[case.failure])
            if case.id not in cases or _weight(case) > _weight(cases[case.id]):
                cases[case.id] = case
    return replace(
        min(parts, key=lambda each: (len(scope(each)), -len(each.cases))),
        complete=all(each.complete for each in parts),
        lost=list(dict.fromkeys(ability for each in parts for ability in each.lost)),
        failures=failures,
        cases=list(cases.values()),
    )


def _identity(failure: Failure) -> Hashable:
    """A known failure is one by its name, whichever rule the case that shows it breaks."""
    if failure.verdict is Verdict.KNOWN:
        return failure.verdict, failure.cause
    return failure.verdict, failure.rule, failure.cause, failure.message


def _weight(case: CaseResult) -> tuple[bool, bool, bool]:
    """Of two results for one case, the one that says more against the backend stands."""
    return case.breaks_gate(strict=False), case.failure is not None, case.verdict.is_judged
