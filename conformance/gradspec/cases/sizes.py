"""Which of a batch's cases each size takes. Smoke lies within standard, and standard within full.

Whether a candidate exists, and whether the backend can run it, shows only once it is built. So a
size is a list of slots, and each slot takes the first of its candidates that does.
"""

from __future__ import annotations

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum

from gradspec.cases.case import Built, Candidate, Smoke
from gradspec.model.example import Example
from gradspec.model.program import Program

# After so many candidates in a row that the backend cannot run, the others are not tried.
_MOST_TRIES = 40

Slot = list[Candidate]
CanRun = Callable[[Program | Example], bool]


class Size(str, Enum):
    SMOKE = "smoke"
    STANDARD = "standard"
    FULL = "full"


def runnable(
    candidates: Iterable[Candidate], can_run: CanRun | None
) -> Iterator[tuple[Candidate, Built]]:
    misses = 0
    for candidate in candidates:
        if not (built := candidate.build()):
            continue
        misses = 0 if can_run is None or can_run(built.subject) else misses + 1
        if misses == _MOST_TRIES:
            return
        if not misses:
            yield candidate, built


def slots(
    size: Size, candidates: list[Candidate], smoke_cases: int | None, can_run: CanRun | None
) -> list[Slot]:
    if size is Size.FULL or smoke_cases is None:
        return [[each] for each in candidates]
    smoke = _smoke(candidates, smoke_cases, can_run)
    groups: dict[Hashable, Slot] = defaultdict(list)
    taken = {each.id for each in smoke}
    for each in candidates if size is Size.STANDARD else ():
        covers = each.covers()
        if covers is not None and taken.isdisjoint((each.id, covers)):
            groups[covers].append(each)
    return [[each] for each in smoke] + [
        sorted(group, key=lambda each: (each.id != covers, _hash(each)))
        for covers, group in groups.items()
    ]


def _smoke(candidates: list[Candidate], count: int, can_run: CanRun | None) -> list[Candidate]:
    """The first case, which is the plainest, and others by a hash of their ids."""
    rest = [each for each in candidates if each.smoke is Smoke.MAYBE]
    found = runnable(rest[:1] + sorted(rest[1:], key=_hash), can_run)
    picked = [candidate for candidate, _ in itertools.islice(found, count)]
    return picked + [each for each in candidates if each.smoke is Smoke.ALWAYS]


def _hash(candidate: Candidate) -> bytes:
    return hashlib.sha256(candidate.id.encode()).digest()
