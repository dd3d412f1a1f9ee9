"""The distinct failures of a run, each with the case that shows it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gradreport.blaming import SCAFFOLD
from gradreport.grouping import cause_of, grouped, stage_of
from gradreport.results import CaseResult, Symptom, Verdict
from gradspec.triage.assess import Assessment, Evidence
from gradspec.triage.symptoms import narrowed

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
    # The most telling first.
    members: list[Member]
    # The first member, or what shrinking has made of it.
    shown: Member
    # Where the cause needed no searching: by this, the groups of several shards find each other.
    signature: str | None = None

    @property
    def evidence(self) -> Evidence:
        return self.shown[1]


class Grouping:
    """Shrinking a case may clear the operator that was blamed, and so change the groups."""

    def __init__(self, assessments: Sequence[Assessment]) -> None:
        self.results = [each.result for each in assessments]
        members = [(each.result, each.evidence) for each in assessments if each.evidence]
        self._members = {each[0].id: each for each in sorted(members, key=_telling)}
        self.symptoms = {
            result.id: evidence.symptom
            for result, evidence in members
            if evidence.symptom and not evidence.cause
        }
        self.shrunk: dict[str, Member] = {}

    def groups(self) -> list[Group]:
        groups = [*self._of_known_causes(), *self._of_blamed_operators()]
        return sorted(
            groups, key=lambda e: (_WORST_FIRST.index(e.shown[0].verdict), -len(e.members))
        )

    def _of_known_causes(self) -> Iterator[Group]:
        alike: dict[Hashable, list[Member]] = defaultdict(list)
        for name, (result, evidence) in self._members.items():
            if name not in self.symptoms:
                alike[result.verdict, evidence.kind, evidence.cause].append((result, evidence))
        for key, members in alike.items():
            yield Group(members[0][1].cause or "program", members, members[0], json.dumps(key))

    def _of_blamed_operators(self) -> Iterator[Group]:
        for key, names in grouped(self.results, self.symptoms).items():
            members = sorted((self._members[name] for name in names), key=_telling)
            shown = self.shrunk.get(members[0][0].id, members[0])
            cause = cause_of(key, [self.symptoms[name] for name in names], _named_by(shown[1]))
            yield Group(cause, members, shown)

    def learn(self, group: Group, better: Assessment) -> None:
        """`better` is what shrinking has made of the group's first case."""
        first, evidence = group.members[0][0].id, better.evidence
        assert evidence and evidence.program
        self.shrunk[first] = better.result, evidence
        needed, known = evidence.program.ops, self.symptoms[first]
        is_cleared = group.cause in known.suspects and group.cause not in needed
        if known.own and not is_cleared:
            return
        # The others are explained as well if they have all that is left, and go wrong alike.
        left = set(needed) & set(known.suspects)  # Shrinking may bring in plainer operators.
        members = group.members[: None if is_cleared else 1]
        if is_cleared and left and known.detail:
            members = [*members, *self._in_the_same_words(group, left)]
        for result, _ in members:
            each = self.symptoms[result.id]
            is_alike = bool(left) and each.kind == known.kind and left.issubset(each.suspects)
            if is_alike or result.id == first:
                each = narrowed(each, evidence.program)
                self.symptoms[result.id] = replace(each, own=each.own or _named_by(evidence))

    def _in_the_same_words(self, group: Group, needed: set[str]) -> Iterator[Member]:
        """The cases of the other groups in which this error never comes without those operators."""
        first = group.members[0][0]
        known = self.symptoms[first.id]
        for key, names in grouped(self.results, self.symptoms).items():
            is_alike = (key.verdict, key.kind, key.detail) == (
                first.verdict,
                known.kind,
                known.detail,
            )
            is_explained = all(needed.issubset(self.symptoms[name].suspects) for name in names)
            if is_alike and is_explained and first.id not in names:
                yield from (self._members[name] for name in names)

    def specimens(self) -> Iterable[Group]:
        """One for each set of cases that stay together, however the other shards have fared."""
        found: dict[Hashable, Group] = {}
        for name, member in self._members.items():
            if symptom := self.symptoms.get(name):
                key = member[0].verdict, repr(symptom), *name.split("/")[:2]
                found.setdefault(key, Group(_named_by(member[1]), [member], member))
        return found.values()


def _telling(member: Member) -> tuple[int, tuple[int, int], int, str]:
    result, evidence = member
    symptom = evidence.symptom or Symptom("", "", [])
    return 0 if evidence.cause else stage_of(symptom.kind), evidence.size, len(result.id), result.id


def _named_by(evidence: Evidence) -> str:
    """A clone only gives another operator something to write to, or keeps its result."""
    if not (program := evidence.program):
        return "example"
    steps = [each for each in program.body if each.op != SCAFFOLD] or program.body or program.steps
    writes = [each for each in steps if each.targets]
    return (writes or steps)[-1].op if steps else "program"
