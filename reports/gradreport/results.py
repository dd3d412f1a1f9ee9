"""The contents of `results.json`. docs/results.md describes each field."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import msgspec

from .files import write_text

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
    UNJUDGED = "unjudged"

    def breaks_conformance(self, *, strict: bool) -> bool:
        return self in (Verdict.FAIL, Verdict.CRASH) or (strict and self is Verdict.DIFFERS)

    @property
    def is_judged(self) -> bool:
        return self not in (Verdict.UNSUPPORTED, Verdict.ERROR, Verdict.NOT_RUN, Verdict.UNJUDGED)


class Harm(str, Enum):
    """How a case goes wrong, the worst first."""

    WRONG = "wrong result"
    UNGUARDED = "missing error"
    OTHER_DTYPE = "wrong dtype"
    CRASH = "crash"
    RAISES = "needless error"
    CONVENTION = "convention"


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
    # For a framework with an adapter: the writes that it has, such as `add_`.
    writes: list[str] | None = None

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
    imports: list[str] = field(default_factory=list)
    abilities: Abilities | None = None
    # The lines by which a reproduction sets the backend up.
    preamble: list[str] = field(default_factory=list)
    # What the device says that it is. A run may go on, or be merged, on another of its kind.
    hardware: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.name} {self.version} on {self.device}"


@dataclass(frozen=True)
class Symptom:
    """How a case goes wrong, and which operators may be at fault."""

    # Empty for an example.
    kind: str
    # How an error begins, or a rule.
    detail: str
    suspects: list[str]
    # The operator that the case is about, if there is one.
    own: str = ""
    # Whether shrinking has shown that the failure needs all the suspects.
    is_shrunk: bool = False


@dataclass(slots=True)
class CaseResult:
    id: str
    verdict: Verdict
    ops: list[str]
    rule: str | None
    chapter: str = ""
    message: str | None = None
    # The position in `Results.failures` of the failure that this case shows.
    failure: int | None = None
    finite_differences: str | None = None
    harm: Harm | None = None
    # For each kind of fact that is wrong: the largest error, relative to the expected tensor.
    # `limits.py` has the names.
    errors: dict[str, Annotated[float, msgspec.Meta(ge=0)]] | None = None
    # The facts whose tolerance is too wide to tell them from zero.
    unjudged: list[str] | None = None
    # For an `unsupported` case: the operators, forms, dtypes or features that it is known to lack.
    lacks: list[str] | None = None
    # With an expectations file: the pattern that lists the case,
    entry: str | None = None
    # the verdict of that entry,
    listed: str | None = None
    # the verdict that `known` stands for,
    observed: Verdict | None = None
    # how it goes beyond the limits of that entry,
    excess: str | None = None
    # and whether the case is `unsupported` without being listed as such.
    unexpected: bool | None = None
    # In a shard: its place in the suite's order, and what merging groups it by.
    position: list[int] | None = None
    symptom: Symptom | None = None

    def breaks_gate(self, *, strict: bool) -> bool:
        return bool(self.unexpected) or self.verdict.breaks_conformance(strict=strict)

    def as_json(self) -> dict[str, Any]:
        values = ((name, getattr(self, name)) for name in self.__slots__)
        found = {name: each for name, each in values if each is not None or name == "rule"}
        return found | {"symptom": asdict(self.symptom)} if self.symptom else found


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
    harm: Harm | None = None
    # The reproduction's text, so that the file alone is enough for a report.
    script: str | None = None
    # Failures of two shards are one if they share a signature. The smaller then stands for both.
    # Those whose cases have symptoms are grouped anew instead.
    signatures: list[str] = field(default_factory=list)
    size: list[int] = field(default_factory=list)
    # The operators that the reproduction uses. Among several, `cause` may be a guess.
    ops: list[str] | None = None

    @property
    def rank(self) -> tuple[int, int, int, str, str]:
        """Silently wrong results come first, and conventions last."""
        later = (Verdict.ERROR, Verdict.KNOWN, Verdict.NOT_RUN, Verdict.DIFFERS, Verdict.UNJUDGED)
        tier = later.index(self.verdict) + 1 if self.verdict in later else 0
        return tier, list(Harm).index(self.harm or Harm.WRONG), -self.count, self.cause, self.case


@dataclass(frozen=True)
class Shard:
    # Counted from 1. Several, once some shards are merged and others are missing.
    numbers: list[int]
    of: int
    # Set by merging: whether only the missing ones keep the run from being complete.
    each_is_complete: bool = False
    # Single cases that can show a failure, should merging group the cases otherwise.
    specimens: list[Failure] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Results:
    gradspec: str = ""
    suite: str
    complete: bool
    selection: dict[str, Any] = field(default_factory=dict)
    shard: Shard | None = None
    strict: bool = False
    backend: Backend
    # Whether the run had an expectations file,
    gated: bool = False
    # the abilities that it lists and the backend lacks,
    lost: list[str] = field(default_factory=list)
    # and what it lists as lacked that the backend has.
    gained: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    cases: list[CaseResult]

    @property
    def exit_status(self) -> int:
        if self.lost or any(case.breaks_gate(strict=self.strict) for case in self.cases):
            return 1
        verdicts = {case.verdict for case in self.cases}
        judged = any(verdict.is_judged for verdict in verdicts)
        return 0 if judged and self.complete and Verdict.ERROR not in verdicts else 2

    def in_order_of_harm(self) -> Results:
        """Renumbers the cases' failures in place."""
        order = sorted(range(len(self.failures)), key=lambda old: self.failures[old].rank)
        renumbered = {old: new for new, old in enumerate(order)}
        for case in self.cases:
            case.failure = None if case.failure is None else renumbered[case.failure]
        return replace(self, failures=[self.failures[old] for old in order])

    def write(self, path: Path) -> None:
        document = {"schema": SCHEMA} | asdict(replace(self, cases=[]))
        del document["cases"]  # They come last, so that the head of the file can be read.
        document["summary"] = {verdict.value: count for verdict, count in tally(self.cases).items()}
        document["cases"] = [case.as_json() for case in self.cases]
        write_text(path, json.dumps(document) + "\n")


def tally(cases: Iterable[CaseResult]) -> dict[Verdict, int]:
    counts = Counter(case.verdict for case in cases)
    return {verdict: counts[verdict] for verdict in Verdict}
