"""The one table that every view of the page sums. Each case of a run is in it exactly once."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..comparison import Column, chapter_of
from ..diff import compare
from ..results import CaseResult, Verdict
from ..text import shortened
from .faults import Fault, fault_of
from .spec import Spec

_PLAIN_MODE, _PLAIN_DTYPE, _NO_DTYPE = "vjp", "float64", "unstated"
# A backend that lacks the one runs its cases in the other.
_NARROWER = {"float64": "float32", "complex128": "complex64"}
_MIXED = ("mixed", "real-complex", "complex-real")
# Only among the axes, which come last: a call can have an argument named `dtype` too.
_DTYPE = re.compile(r"(?:^|,)dtype=([\w-]+)")
# A backend's messages can name shapes, and then there is no end of them.
_MOST_REASONS, _LONGEST_REASON = 6, 200
_OTHER_REASONS = "other reasons"
_IN_PART = "some of their facts could not be told from zero"


class Place(NamedTuple):
    # `ops/<operator>`, `rules/<rule>` or `programs/<kind>`.
    row: str
    mode: str
    dtype: str


class Outcome(NamedTuple):
    verdict: Verdict
    fault: Fault | None = None
    # The position of its failure in the results, and the rule that it breaks.
    failure: int | None = None
    rule: str | None = None
    # Why it was not judged, or only in part.
    reason: str | None = None
    # Since the run before: `regression`, `fix` or `other`, and how it stood then.
    change: str | None = None
    was: str | None = None


_PASS = Outcome(Verdict.PASS)


@dataclass(frozen=True)
class Table:
    counts: Counter[tuple[Place, Outcome]]
    # By row.
    chapters: dict[str, str]
    # For each failure and row: the id of a case.
    examples: dict[int, dict[str, str]]


def table_of(column: Column, spec: Spec) -> Table:
    changes, backend = _changes(column), column.results.backend
    plain_mode = spec.plain_modes.get(backend.name, _PLAIN_MODE)
    dtypes = backend.abilities.dtypes if backend.abilities else _NARROWER
    narrowed = {wide: narrow for wide, narrow in _NARROWER.items() if wide not in dtypes}
    table = Table(Counter(), {}, defaultdict(dict))
    for case in column.cases:
        row, mode, dtype = _place(case.id, plain_mode, spec)
        if dtype in narrowed and case.verdict is not Verdict.UNSUPPORTED:
            dtype = narrowed[dtype]
        outcome = _outcome(case)
        if case.id in changes:
            change, was = changes[case.id]
            outcome = outcome._replace(change=change, was=was)
        table.counts[Place(row, mode, dtype), outcome] += 1
        if row not in table.chapters:
            table.chapters[row] = chapter_of(case)
        if case.failure is not None:
            table.examples[case.failure].setdefault(row, case.id)
    return Table(_with_few_reasons(table.counts), table.chapters, table.examples)


def _place(case_id: str, plain_mode: str, spec: Spec) -> tuple[str, str, str]:
    plain, _, mode = case_id.removesuffix("/after-earlier-cases").partition("/mode=")
    part, _, rest = plain.partition("/")
    name = rest.partition("/")[0]
    if part == "ops":
        named = "dtype=" in rest and _DTYPE.search(rest.rpartition("/")[2])
        dtype = _dtype_of(named[1]) if named else _PLAIN_DTYPE
    elif part == "programs" and name not in ("search", "check"):
        dtype = "complex128" if name == "complex" else _PLAIN_DTYPE
    else:
        dtype = _NO_DTYPE
        mode = spec.rules[name].mode if name in spec.rules else mode
    return f"{part}/{name}", mode or plain_mode, dtype


def _dtype_of(choice: str) -> str:
    """All mixtures count as one dtype, and a cast as the one that it gives."""
    return "mixed" if choice.startswith(_MIXED) else choice.removeprefix("to-")


def _outcome(case: CaseResult) -> Outcome:
    if case.verdict is Verdict.PASS and not case.unjudged:
        return _PASS
    if not case.verdict.is_judged:
        reason = shortened(case.message or "no reason was given", _LONGEST_REASON)
        return Outcome(case.verdict, failure=case.failure, reason=reason)
    fault, in_part = fault_of(case), _IN_PART if case.unjudged else None
    return Outcome(case.verdict, fault, case.failure, case.rule if fault else None, in_part)


def _changes(column: Column) -> Mapping[str, tuple[str, str]]:
    """By id, as `gradspec diff` has them."""
    if not column.earlier:
        return {}
    diff = compare(column.earlier.results, column.results, strict=column.results.strict)
    kinds = {"regression": diff.regressions, "fix": diff.fixes, "other": diff.others}
    return {case.id: (kind, was.value) for kind, some in kinds.items() for was, case in some}


def _with_few_reasons(counts: Counter[tuple[Place, Outcome]]) -> Counter[tuple[Place, Outcome]]:
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for (place, outcome), count in counts.items():
        if outcome.reason and not outcome.verdict.is_judged:
            reasons[place.row][outcome.reason] += count
    kept = {row: {*dict(each.most_common(_MOST_REASONS))} for row, each in reasons.items()}
    fewer = Counter[tuple[Place, Outcome]]()
    for (place, outcome), count in counts.items():
        is_rare = not outcome.verdict.is_judged and outcome.reason not in kept[place.row]
        fewer[place, outcome._replace(reason=_OTHER_REASONS) if is_rare else outcome] += count
    return fewer
