"""Sorts failing cases into distinct failures, so that one fault is reported about once."""

from __future__ import annotations

import json
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from gradreport.results import CaseResult, Verdict
from gradspec.triage.assess import Assessment, Evidence

_WORST_FIRST = [
    Verdict.FAIL,
    Verdict.CRASH,
    Verdict.ERROR,
    Verdict.DIFFERS,
    Verdict.KNOWN,
    Verdict.NOT_RUN,
]

Member = tuple[CaseResult, Evidence]


@dataclass(frozen=True)
class Group:
    cause: str
    members: list[Member]
    # The simplest member, or what shrinking has made of it.
    shown: Member
    # What its members have in common, by which the groups of several shards find each other.
    signatures: list[str]

    @property
    def evidence(self) -> Evidence:
        return self.shown[1]

    def showing(self, better: Assessment) -> Group:
        assert better.evidence
        cause, program = self.cause, better.evidence.program
        if program and program.body and cause not in program.ops:
            cause = program.body[-1].op  # Shrinking has cleared the operator that was blamed.
        if program and cause == "clone":
            # A clone only gives another operator something to write to, or keeps its result.
            writes = [step.op for step in program.body if step.targets]
            others = [step.op for step in program.body if step.op != "clone"]
            cause = writes[-1] if writes else next(iter(others), cause)
        return replace(self, cause=cause, shown=(better.result, better.evidence))


def group_failures(assessments: Sequence[Assessment]) -> list[Group]:
    members = [(each.result, each.evidence) for each in assessments if each.evidence]
    members.sort(key=lambda member: (member[1].size, len(member[0].id), member[0].id))
    judged = [each.result for each in assessments if each.result.verdict.is_judged]
    uses = Counter(op for result in judged for op in result.ops)
    # A broken operator is blamed for every failure that uses it, whatever the symptom or the rule.
    suspects = _broken_operators(judged)
    broken = _culprits({r.id: sorted(suspects & {*r.ops}) for r in judged if _is_wrong(r)}, uses)
    culprits = _culprits({r.id: e.program.ops for r, e in members if e.program}, uses)
    alike: dict[Hashable, list[Member]] = defaultdict(list)
    for result, evidence in members:
        words = evidence.finding.error_words if evidence.program and evidence.finding else ()
        # Every write goes to a clone, so operators alone cannot tell the faults of writes apart.
        of_state = result.rule if evidence.program and not str(result.rule).startswith("OP") else ""
        by_symptom = words or (evidence.kind, evidence.cause or culprits.get(result.id), of_state)
        alike[result.verdict, broken.get(result.id) or by_symptom].append((result, evidence))
    groups = []
    for signature, each in alike.items():
        result, evidence = shown = next((member for member in each if member[1].program), each[0])
        cause = broken.get(result.id) or evidence.cause or culprits.get(result.id, "program")
        groups.append(Group(cause, each, shown, [json.dumps(signature)]))
    return _worst_first(groups)


def merged(groups: Iterable[Group]) -> list[Group]:
    """Makes one of the groups that have shrunk to the same operators and the same symptom."""
    alike: dict[Hashable, Group] = {}
    for position, group in enumerate(groups):
        result, evidence = group.shown
        program, finding = evidence.program, evidence.finding
        key: Hashable = position
        if program and finding:
            key = result.verdict, evidence.kind, finding.error_words, tuple(program.ops)
        if first := alike.get(key):
            signatures = sorted(first.signatures + group.signatures)
            group = replace(first, members=first.members + group.members, signatures=signatures)
        alike[key] = group
    return _worst_first(alike.values())


def _worst_first(groups: Iterable[Group]) -> list[Group]:
    return sorted(
        groups, key=lambda group: (_WORST_FIRST.index(group.shown[0].verdict), -len(group.members))
    )


def _broken_operators(judged: Sequence[CaseResult]) -> set[str]:
    """Those that fail in most of the programs which use no other."""
    balance = Counter[str]()
    for result in judged:
        if len(result.ops) == 1 and not result.id.startswith("rules/"):
            balance[result.ops[0]] += 1 if _is_wrong(result) else -1
    return set(+balance)


def _is_wrong(result: CaseResult) -> bool:
    return result.verdict.breaks_conformance(strict=False)


def _culprits(failed: dict[str, list[str]], uses: Counter[str]) -> dict[str, str]:
    """Blames the operator that explains most failures and passes least, until none are left."""
    by_case: dict[str, str] = {}
    while failures := Counter(op for ops in failed.values() for op in ops):
        culprit = max(sorted(failures), key=lambda op: failures[op] ** 2 / (uses[op] or math.inf))
        by_case |= {case: culprit for case, ops in failed.items() if culprit in ops}
        failed = {case: ops for case, ops in failed.items() if case not in by_case}
    return by_case
