"""A case, and the batches in which cases are made and run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..program import Program
from ..spec import Example


@dataclass(frozen=True)
class Case:
    id: str
    chapter: str
    ops: list[str]
    subject: Example | Program
    # In a shard: its place in the suite's order.
    position: list[int] | None = None


class Draft(NamedTuple):
    """A case that is named but not yet built, so that filtering by id is cheap."""

    id: str
    # Gives `None` where the choices do not fit together, or the program is undefined.
    build: Callable[[], Example | Program | None]
    # It is selected only if all of these are.
    dtypes: frozenset[str] = frozenset()
    # Whether the smoke size keeps it in any event.
    is_landmark: bool = False


@dataclass(frozen=True)
class Batch:
    # Every id in the batch starts with this.
    prefix: str
    chapter: str
    # No case in the batch uses an operator outside this set.
    ops: Callable[[], frozenset[str]]
    drafts: Callable[[], Iterable[Draft]]
    # How many of its cases the smoke size keeps beside the landmarks. `None` for all.
    smoke_cases: int | None = None
    # Whether its programs mix operators at random, so that a failure has to be traced to a step.
    is_drawn: bool = False
