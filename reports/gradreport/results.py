"""The contents of `results.json`. docs/results.md describes each field."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

SCHEMA = 1


class Verdict(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    DIFFERS = "differs"
    CRASH = "crash"
    KNOWN = "known"
    UNSUPPORTED = "unsupported"
    ERROR = "error"
    NOT_RUN = "not_run"

    def breaks_conformance(self, *, strict: bool) -> bool:
        return self in (Verdict.FAIL, Verdict.CRASH) or (strict and self is Verdict.DIFFERS)

    @property
    def is_judged(self) -> bool:
        return self not in (Verdict.UNSUPPORTED, Verdict.ERROR, Verdict.NOT_RUN)


@dataclass(frozen=True)
class Abilities:
    """What a backend declares. The rest is `unsupported`, or is not asked of it."""

    dtypes: list[str]
    # The highest order of the derivatives that are judged.
    order: int
    # Whether it runs the spec's examples.
    rules: bool
    # For a framework with an adapter: the operators that have an equivalent there.
    operators: list[str] | None = None
    once_differentiable: list[str] = field(default_factory=list)
    mutable_views: bool = True
    version_checks: bool = True
    # What the framework documents as unlike PyTorch.
    by_design: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = "rules, operators and programs" if self.rules else "operators and programs"
        order = f"derivatives to order {self.order}"
        if self.once_differentiable:
            order += f" (1 for {len(self.once_differentiable)} operators)"
        if self.operators is not None:
            views = "mutable views" if self.mutable_views else "no mutable views"
            checks = "version checks" if self.version_checks else "no version checks"
            parts = f"{len(self.operators)} operators; {views}; {checks}"
        stand_in = "" if "float64" in self.dtypes else " (float64 cases run in float32)"
        return f"{parts}; {order}; {', '.join(self.dtypes)}{stand_in}"


@dataclass(frozen=True)
class Backend:
    name: str
    version: str
    device: str
    imports: list[str]
    abilities: Abilities | None = None
    # The lines by which a reproduction sets the backend up.
    preamble: list[str] = field(default_factory=list)


@dataclass
class CaseResult:
    id: str
    verdict: Verdict
    ops: list[str]
    rule: str | None
    chapter: str
    message: str | None = None
    # The position in `Results.failures` of the failure that this case shows.
    failure: int | None = None
    finite_differences: str | None = None

    def as_json(self) -> dict[str, Any]:
        present = {name: value for name, value in vars(self).items() if value is not None}
        return present | {"rule": self.rule}


@dataclass(frozen=True)
class Failure:
    """Cases that go wrong in one way, shown by the smallest of them."""

    verdict: Verdict
    rule: str | None
    cause: str
    count: int
    case: str
    message: str
    expected: str | None
    actual: str | None
    # Relative to the folder of `results.json`.
    reproduction: str | None
    # The gradient by finite differences, where they confirm the expected one.
    finite_differences: str | None = None
    # For a failure on a device or a transform: whether eager mode on the CPU fails too.
    cpu_eager: str | None = None
    # Whether the reproduction failed when it was run alone, if that was tried.
    reproduces: bool | None = None


@dataclass(frozen=True)
class Results:
    gradspec: str
    suite: str
    complete: bool
    selection: dict[str, Any]
    backend: Backend
    failures: list[Failure]
    cases: list[CaseResult]

    def exit_status(self, *, strict: bool) -> int:
        verdicts = {case.verdict for case in self.cases}
        if any(verdict.breaks_conformance(strict=strict) for verdict in verdicts):
            return 1
        judged = any(verdict.is_judged for verdict in verdicts)
        return 0 if judged and self.complete and Verdict.ERROR not in verdicts else 2

    def write(self, path: Path) -> None:
        document = {
            "schema": SCHEMA,
            "gradspec": self.gradspec,
            "suite": self.suite,
            "complete": self.complete,
            "selection": self.selection,
            "backend": asdict(self.backend),
            "summary": {verdict.value: count for verdict, count in tally(self.cases).items()},
            "failures": [asdict(failure) for failure in self.failures],
            "cases": [case.as_json() for case in self.cases],
        }
        # An interrupted write must not cost the previous results.
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps(document) + "\n", encoding="utf-8")
        partial.replace(path)


def tally(cases: Iterable[CaseResult]) -> dict[Verdict, int]:
    counts = Counter(case.verdict for case in cases)
    return {verdict: counts[verdict] for verdict in Verdict}
