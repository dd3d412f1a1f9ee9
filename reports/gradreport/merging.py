"""Puts the shards of a run together again."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .files import FileError
from .results import Failure, Results, Shard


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
    groups = _alike(failures)
    renumbered = {old: new for new, group in enumerate(groups) for old in group}
    for case in cases:
        case.failure = None if case.failure is None else renumbered[case.failure]
        case.position = None if is_whole else case.position
    failures = [_as_one([failures[old] for old in group]) for group in groups]
    return replace(
        first,
        complete=is_whole and all_complete,
        shard=None if is_whole else Shard(numbers, first.shard.of, all_complete),
        lost=list(dict.fromkeys(ability for each in shards for ability in each.lost)),
        failures=[replace(each, signatures=[]) for each in failures] if is_whole else failures,
        cases=cases,
    ).in_order_of_harm()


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
    smallest = min(alike, key=lambda each: (each.size, len(each.case), each.case))
    signatures = sorted({signature for each in alike for signature in each.signatures})
    return replace(smallest, count=sum(each.count for each in alike), signatures=signatures)
