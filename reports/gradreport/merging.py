"""Puts the shards of a run together again."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .files import FileError
from .grouping import cause_of, grouped, stage_of
from .results import CaseResult, Failure, Results, Shard

_Group = tuple[Failure, list[CaseResult]]


def runs_of(files: Mapping[Path, Results]) -> dict[Path, Results]:
    """One run for the shards of each backend, by its first file, and one for each other file."""
    alike: dict[Hashable, dict[Path, Results]] = defaultdict(dict)
    for path, results in files.items():
        key = (str(results.backend), *results.backend.imports) if results.shard else path
        alike[key][path] = results
    for shards in alike.values():
        _require_one_run(shards)
    return {next(iter(shards)): _merged(list(shards.values())) for shards in alike.values()}


def missing_shards(results: Results) -> list[str]:
    """The first few, if this is what is left of merging."""
    shard = results.shard or Shard([], 0)
    candidates = range(1, min(shard.of, len(shard.numbers) + 20) + 1)
    return [f"{each}/{shard.of}" for each in candidates if each not in shard.numbers]


def _require_one_run(shards: Mapping[Path, Results]) -> None:
    (first_path, first), seen = next(iter(shards.items())), dict[int, Path]()
    for path, results in shards.items():
        for name, value in _origin(results).items():
            if value != (wanted := _origin(first)[name]):
                cause = f"its {name} is {value}, and that of {first_path} is {wanted}"
                raise FileError(path, f"it is a shard of another run: {cause}")
        for number in results.shard.numbers if results.shard else ():
            if seen.setdefault(number, path) != path:
                raise FileError(path, f"it is shard {number}, and so is {seen[number]}")


def _origin(results: Results) -> dict[str, object]:
    return {
        "suite": results.suite,
        "number of shards": results.shard and results.shard.of,
        "selection": json.dumps(results.selection, sort_keys=True),
        "--strict": results.strict,
    }


def _merged(shards: Sequence[Results]) -> Results:
    first = shards[0]
    if not first.shard:
        return first
    failures: list[Failure] = []
    cases = []
    for results in shards:
        for case in results.cases:
            shifted = None if case.failure is None else case.failure + len(failures)
            cases.append(replace(case, failure=shifted))
        failures += results.failures
    cases.sort(key=lambda case: case.position or [])
    numbers = sorted(number for each in shards if each.shard for number in each.shard.numbers)
    is_whole = len(numbers) == first.shard.of
    all_complete = all(
        each.complete or (each.shard and each.shard.each_is_complete) for each in shards
    )
    specimens = [each for shard in shards if shard.shard for each in shard.shard.specimens]
    regrouped = [*_by_signature(cases, failures), *_by_symptom(cases, failures, specimens)]
    for position, (_, members) in enumerate(regrouped):
        for case in members:
            case.failure = position
    merged = [replace(each, count=len(members)) for each, members in regrouped]
    if is_whole:
        merged = [replace(each, signatures=[]) for each in merged]
        for case in cases:
            case.position = case.symptom = None
    # A failure that is not shown now may be once the other shards are there.
    shown = {each.case for each in merged}
    specimens[:0] = [each for each in failures if not each.signatures and each.case not in shown]
    return replace(
        first,
        complete=is_whole and all_complete,
        shard=None if is_whole else Shard(numbers, first.shard.of, all_complete, specimens),
        lost=list(dict.fromkeys(ability for each in shards for ability in each.lost)),
        failures=merged,
        cases=cases,
    ).in_order_of_harm()


def _by_signature(cases: Sequence[CaseResult], failures: Sequence[Failure]) -> list[_Group]:
    members = defaultdict(list)
    for case in cases:
        if not case.symptom:
            members[case.failure].append(case)
    groups = (
        (_as_one([failures[old] for old in alike]), [e for old in alike for e in members[old]])
        for alike in _alike(failures)
    )
    return [(failure, members) for failure, members in groups if members]


def _by_symptom(
    cases: Sequence[CaseResult], failures: Sequence[Failure], specimens: Sequence[Failure]
) -> Iterator[_Group]:
    by_id = {case.id: case for case in cases}
    symptoms = {case.id: case.symptom for case in cases if case.symptom}
    # A shard has shrunk its failures, and not its specimens.
    shrunk = {each.case: each for each in failures}
    unshrunk = {each.case: each for each in reversed(specimens)}
    for key, names in grouped(cases, symptoms).items():
        for shown in (shrunk, unshrunk):
            if found := [shown[name] for name in names if name in shown]:
                break
        else:  # The file has lost its specimens.
            case = by_id[names[0]]
            what = case.verdict, case.rule, key.operator, 0, case.id, case.message or ""
            found = [Failure(*what, None, None, None, harm=case.harm)]
        best = min(found, key=lambda e: (stage_of(symptoms[e.case].kind), *_simplicity(e)))
        cause = cause_of(key, [symptoms[name] for name in names], best.cause)
        yield replace(best, cause=cause), [by_id[name] for name in names]


def _simplicity(failure: Failure) -> tuple[list[int], int, str]:
    return failure.size, len(failure.case), failure.case


def _alike(failures: Sequence[Failure]) -> list[list[int]]:
    """The positions of the failures that signatures connect."""
    groups: list[tuple[set[str], list[int]]] = []
    for position, failure in enumerate(failures):
        signatures, members = set(failure.signatures), [position]
        for other in [each for each in groups if not signatures.isdisjoint(each[0])]:
            groups.remove(other)
            signatures, members = signatures | other[0], members + other[1]
        groups.append((signatures, members))
    return [members for _, members in groups]


def _as_one(alike: Sequence[Failure]) -> Failure:
    smallest = min(alike, key=_simplicity)
    signatures = sorted({signature for each in alike for signature in each.signatures})
    return replace(smallest, signatures=signatures)
