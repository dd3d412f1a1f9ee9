"""Sorts failing cases into distinct failures, so that one fault is reported about once."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gradreport.results import CaseResult, Verdict

from .assess import Assessment, Evidence

_WORST_FIRST = [Verdict.FAIL, Verdict.CRASH, Verdict.ERROR, Verdict.DIFFERS, Verdict.KNOWN]

Member = tuple[CaseResult, Evidence]


@dataclass(frozen=True)
class Group:
    cause: str
    # The simplest first.
    members: list[Member]
    # What shrinking has made of the simplest.
    shown: Member | None = None


def group_failures(assessments: Sequence[Assessment]) -> list[Group]:
    members = [(each.result, each.evidence) for each in assessments if each.evidence]
    members.sort(key=lambda member: (member[1].size, len(member[0].id), member[0].id))
    uses = Counter(op for each in assessments for op in each.result.ops)
    used = {result.id: evidence.program.ops for result, evidence in members if evidence.program}
    culprits = _culprits(used, uses)
    alike: dict[tuple[Verdict, str, str], list[Member]] = defaultdict(list)
    for result, evidence in members:
        cause = evidence.cause or culprits.get(result.id, "program")
        alike[result.verdict, evidence.kind, cause].append((result, evidence))
    return sorted(
        (Group(cause, members) for (_, _, cause), members in alike.items()),
        key=lambda group: (_WORST_FIRST.index(group.members[0][0].verdict), -len(group.members)),
    )


def _culprits(failed: dict[str, list[str]], uses: Counter[str]) -> dict[str, str]:
    """Blames the operator that explains most failures and passes least, until none are left."""
    by_case: dict[str, str] = {}
    while failures := Counter(op for ops in failed.values() for op in ops):
        culprit = max(sorted(failures), key=lambda op: failures[op] ** 2 / (uses[op] or math.inf))
        by_case |= {case: culprit for case, ops in failed.items() if culprit in ops}
        failed = {case: ops for case, ops in failed.items() if case not in by_case}
    return by_case
