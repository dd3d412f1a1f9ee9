"""A case, and the batches in which cases are made and run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from gradspec.model.answer import Answer
from gradspec.model.example import Example
from gradspec.model.program import Program
from gradspec.oracle import answers

BY_DEFAULT = "default"
# What the oracle notes in a forward run, such as a kink.
Events = frozenset[str]


@dataclass(frozen=True)
class Case:
    id: str
    chapter: str
    ops: list[str]
    subject: Example | Program
    # In a shard: its place in the suite's order.
    position: list[int] | None = None
    # It may come from the store, and so can settle a pass, but nothing else.
    answer: Answer | None = None


@dataclass(frozen=True)
class Unbuilt:
    """A case that needs something which the backend has declared that it lacks."""

    id: str
    chapter: str
    ops: list[str]
    lacks: list[str]
    position: list[int] | None = None


class Built(NamedTuple):
    subject: Example | Program
    # Building has run the program forward, and this goes on from there. It gives `None` for an
    # example, and where the reference fails.
    answer: Callable[[], Answer | None] = lambda: None
    # The same for the subject in another mode.
    answer_for: Callable[[Program], Answer | None] = answers.answer_for
    # `None` where only another run would tell.
    events: Events | None = None


class Smoke(Enum):
    """Whether the smoke size takes a case."""

    ALWAYS = auto()
    MAYBE = auto()
    NEVER = auto()


class Candidate(NamedTuple):
    """A case that is named but not yet built, so that filtering by id is cheap."""

    id: str
    # Gives `None` where the choices do not fit together, or the program is undefined.
    build: Callable[[], Built | None]
    # It is selected only if all of these are.
    dtypes: frozenset[str] = frozenset()
    # The standard size takes one case for each value of this, and first the one whose id it is.
    covers: Callable[[], Hashable] = lambda: None
    smoke: Smoke = Smoke.MAYBE
    # Its tensors would take megabytes, and so it is never stored.
    is_large: bool = False
    # It is also selected with this dtype, or `BY_DEFAULT` where none is named.
    also_with: str | None = None


@dataclass(frozen=True)
class Batch:
    # Every id in the batch starts with this.
    prefix: str
    chapter: str
    # No case in the batch uses an operator outside this set.
    ops: Callable[[], frozenset[str]]
    # Those whose ids match. It may also leave out those that use none of the operators.
    candidates: Callable[[Filter], Iterable[Candidate]]
    # How many cases the smoke size picks. `None` for all.
    smoke_cases: int | None = None
    # Whether its programs mix operators at random, so that a failure has to be traced to a step.
    is_drawn: bool = False


class Filter(NamedTuple):
    matches_id: Callable[[str], object] = bool
    # A case must use one of these, if there are any.
    ops: frozenset[str] = frozenset()
    # Without a complex dtype, only the default selection's sample of complex cases is wanted.
    has_complex: bool = True
