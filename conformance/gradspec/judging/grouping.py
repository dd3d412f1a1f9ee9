"""Sorts failing cases into distinct failures, so that one fault is reported about once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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


def group_failures(assessments: Sequence[Assessment]) -> list[Group]:
    uses = Counter(op for each in assessments for op in each.result.ops)
    alike: dict[tuple[Verdict, str, str | None], list[Member]] = defaultdict(list)
    for each in assessments:
        if evidence := each.evidence:
            alike[each.result.verdict, evidence.kind, evidence.cause].append(
                (each.result, evidence)
            )
    groups: list[Group] = []
    for (_, _, cause), members in alike.items():
        members.sort(key=lambda member: (member[1].size, len(member[0].id), member[0].id))
        groups += [Group(cause, members)] if cause else _by_operator(members, uses)
    return sorted(
        groups,
        key=lambda group: (_WORST_FIRST.index(group.members[0][0].verdict), -len(group.members)),
    )


def _by_operator(members: list[Member], uses: Counter[str]) -> Iterator[Group]:
    """Blames the operator that explains most failures and passes least, until none are left."""
    while members:
        failures = Counter(op for result, _ in members for op in result.ops)
        culprit = max(sorted(failures), key=lambda op: failures[op] ** 2 / uses[op])
        yield Group(culprit, [member for member in members if culprit in member[0].ops])
        members = [member for member in members if culprit not in member[0].ops]
