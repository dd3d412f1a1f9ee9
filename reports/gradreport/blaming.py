"""Which operator each failing case is blamed on, by how the other cases of the run have fared.

A case is blamed on the operator that it is about, unless the run gives good reason against that.
Two faults in one group cost a user more than one fault in two groups.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from .results import CaseResult, Symptom, Verdict

# Every write goes to a clone, so a fault of all writes looks like one of `clone`.
SCAFFOLD = "clone"
# Shares of the cases that use an operator: for it to be at fault in all that fails around it,
_BROKEN = 0.6
# and for it to explain one symptom in another operator's case, or in an example.
_SPREADING = 0.25
# Where so many programs fail whatever their operators are, they share one fault.
_WIDESPREAD = 0.1
# What spreads shows in the cases of at least so many operators.
_FEWEST_OWNERS = 3
# Shares within this factor of each other count as alike.
_NEARLY = 0.8
# A suspect in programs must fail so many times as often as the rest, and not by chance.
_ENRICHMENT, _SIGNIFICANCE = 3, 10

# By the ids of the failing cases.
Symptoms = Mapping[str, Symptom]


class Blame(NamedTuple):
    # Empty for an example that no operator explains.
    operator: str
    # Whether it fails so often that its symptoms cannot be told apart.
    is_broken: bool = False


def blamed(cases: Iterable[CaseResult], symptoms: Symptoms) -> dict[str, Blame]:
    parts: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for case in cases:
        if case.verdict.is_judged and case.verdict is not Verdict.KNOWN:
            parts[_part_of(case.id)][tuple(case.ops)] += 1
    coded = {name: each for name, each in symptoms.items() if _part_of(name) != "rules"}
    broken = _spreading(coded, _uses(parts["ops"] + parts["programs"]), _BROKEN)
    found = {name: Blame(operator, is_broken=True) for name, operator in broken.items()}
    alike: dict[tuple[str, str], dict[str, Symptom]] = defaultdict(dict)
    for name, each in coded.items():
        if name not in found:
            alike[_part_of(name), each.kind][name] = each
    uses = _uses(parts["ops"])
    for (part, kind), some in alike.items():
        if part == "ops":
            operators = {name: each.own for name, each in some.items()}
            if kind == "crash":  # Shrinking seldom has the time for these.
                operators |= _shared_by_owners(some, parts[part])
            operators |= _spreading(some, uses, _SPREADING)
        else:
            operators = _in_programs(some, parts[part])
        found |= {name: Blame(operator) for name, operator in operators.items()}
    examples = {name: each for name, each in symptoms.items() if name not in coded}
    return found | _in_examples(examples, _uses(parts["rules"]), set(found.values()))


def _part_of(case_id: str) -> str:
    return case_id.partition("/")[0]


def _uses(cases: Counter[tuple[str, ...]]) -> Counter[str]:
    uses = Counter[str]()
    for operators, count in cases.items():
        for each in operators:
            uses[each] += count
    return uses


def _failures(symptoms: Symptoms) -> Counter[str]:
    return Counter(operator for each in symptoms.values() for operator in each.suspects)


def _least_share(failures: int, uses: int) -> float:
    """The lower end of Wilson's interval, at two standard deviations."""
    uses = max(uses, failures, 1)
    return (failures + 2 - 2 * math.sqrt(failures * (1 - failures / uses) + 1)) / (uses + 4)


def _best(operators: Iterable[str], score: Callable[[str], float]) -> str:
    return max(sorted(operators), key=lambda each: (score(each), each != SCAFFOLD), default="")


def _spreading(symptoms: Symptoms, uses: Counter[str], least: float) -> dict[str, str]:
    """The cases in which an operator that fails in those of many others is the likeliest."""
    failures, owners = _failures(symptoms), defaultdict(set)
    for each in symptoms.values():
        for operator in each.suspects:
            owners[operator].add(each.own)
    shares = {each: _least_share(count, uses[each]) for each, count in failures.items()}
    spreading = {e for e in shares if shares[e] >= least and len(owners[e]) >= _FEWEST_OWNERS}

    def likeliest(symptom: Symptom) -> str:
        """Of those that fail about as surely, the one that explains most."""
        candidates = {*symptom.suspects} & {*spreading, symptom.own}
        surest = max(map(shares.__getitem__, candidates), default=0)
        return _best((e for e in candidates if shares[e] >= _NEARLY * surest), failures.__getitem__)

    found = {name: likeliest(each) for name, each in symptoms.items()}
    return {name: operator for name, operator in found.items() if operator in spreading}


def _shared_by_owners(symptoms: Symptoms, cases: Counter[tuple[str, ...]]) -> dict[str, str]:
    """The cases of operators that only ever fail beside one other, which may itself seldom fail."""
    beside: dict[str, set[str]] = {}
    for each in symptoms.values():
        beside[each.own] = beside.get(each.own, {*each.suspects} - {each.own}) & {*each.suspects}
    # Each counts once, so that the many cases of one cannot make a suspect of what they all use.
    owners = {own: Symptom("", "", sorted(others)) for own, others in beside.items()}
    operator = _enriched(owners, cases)
    if _failures(owners)[operator] < _FEWEST_OWNERS:
        return {}
    return {name: operator for name, each in symptoms.items() if operator in beside[each.own]}


def _in_programs(symptoms: Symptoms, programs: Counter[tuple[str, ...]]) -> dict[str, str]:
    found: dict[str, str] = {}
    left = dict(symptoms)

    def blame(operator: str, among: Symptoms) -> None:
        for name in [name for name, each in among.items() if operator in each.suspects]:
            found[name] = operator
            del left[name]

    while operator := _enriched(left, programs):
        blame(operator, left)
        programs = Counter({ops: count for ops, count in programs.items() if operator not in ops})
    uses, failures = _uses(programs), _failures(left)
    owners = {each.own for each in left.values()} - {""}
    if len(owners) >= _FEWEST_OWNERS and len(left) >= _WIDESPREAD * programs.total():
        blame(_best(failures, failures.__getitem__), left)
    # All that shrinking has left is needed, so what these have in common is no accident.
    while shrunk := {name: each for name, each in left.items() if each.is_shrunk and each.suspects}:
        counts = _failures(shrunk)
        # Between a view and a write that are needed as often, the write is blamed.
        owned = Counter(each.own for each in shrunk.values())
        scores = {e: counts[e] + owned[e] / (len(shrunk) + 1) for e in counts.keys() - {SCAFFOLD}}
        blame(_best(scores, scores.__getitem__) or SCAFFOLD, shrunk)
    for name, each in left.items():
        found[name] = each.own or _best(each.suspects, lambda e: failures[e] / max(uses[e], 1))
    return found


def _enriched(symptoms: Symptoms, programs: Counter[tuple[str, ...]]) -> str:
    """Of the operators with which programs fail far more often than without, the surest."""
    uses, failures, total = _uses(programs), _failures(symptoms), programs.total()

    def stands_out(operator: str) -> bool:
        inside = failures[operator], max(uses[operator], failures[operator])
        outside = len(symptoms) - inside[0], total - inside[1]
        if (
            outside[0] >= outside[1]
            or inside[0] * outside[1] < _ENRICHMENT * outside[0] * inside[1]
        ):
            return False
        return _deviance([inside, outside]) >= _SIGNIFICANCE

    return _best(filter(stands_out, failures), lambda e: _least_share(failures[e], uses[e]))


def _deviance(samples: Sequence[tuple[int, int]]) -> float:
    """The G statistic for whether samples of failures and cases have one rate."""

    def fit(failures: int, cases: int) -> float:
        return sum(each * math.log(each / cases) for each in (failures, cases - failures) if each)

    pooled = fit(sum(each[0] for each in samples), sum(each[1] for each in samples))
    return 2 * (sum(fit(*each) for each in samples) - pooled)


def _in_examples(symptoms: Symptoms, uses: Counter[str], culprits: set[Blame]) -> dict[str, Blame]:
    """An example cannot be shrunk, so only an operator that is wrong elsewhere is blamed."""
    failures, known = _failures(symptoms), {each.operator: each for each in sorted(culprits)}
    shares = {each: failures[each] / max(uses[each], 1) for each in known}
    likely = {each for each, share in shares.items() if share >= _SPREADING}
    return {
        name: known.get(_best(likely.intersection(each.suspects), shares.__getitem__), Blame(""))
        for name, each in symptoms.items()
    }
