"""Puts independent cases into one graph, for a compiler that needs seconds for each graph.

Only a pass is taken from a bundle. Any other case is compiled again alone, so that a failure never
depends on its neighbours.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from gradspec.backends import Outcome
from gradspec.cases.case import Case
from gradspec.model.modes import Mode
from gradspec.model.observation import Observation
from gradspec.model.program import Program

# More gain nothing: the compiler's time then grows with the graph.
_MOST_MEMBERS = 10
_SEPARATOR = "__"


def observed_in_bundles(
    cases: Sequence[Case], observe: Callable[[Program], Outcome]
) -> Iterator[Observation | None]:
    """For each case, its part of a bundle's observation. `None` if it has to run alone."""
    kind_at = cache(lambda position: _kind(cases[position]))
    parts: dict[int, Observation | None] = {}
    for first in range(len(cases)):
        if first not in parts and kind_at(first):
            alike = (each for each in range(first, len(cases)) if kind_at(each) == kind_at(first))
            members = list(itertools.islice(alike, _MOST_MEMBERS))
            programs = [each for at in members if isinstance(each := cases[at].subject, Program)]
            whole = observe(joined(programs)) if len(programs) > 1 else None
            parts |= {at: _part(whole, number) for number, at in enumerate(members)}
        yield parts.pop(first, None)


def _kind(case: Case) -> str | None:
    """Cases of one kind can share a graph. `None` for one that may raise, or needs its own."""
    subject, answer = case.subject, case.answer
    if not (isinstance(subject, Program) and answer) or subject.after:
        return None
    if subject.is_random or subject.way.mode is not Mode.VJP:
        return None
    if answer.refusal or answer.allowed_refusals or answer.has_stale_tensor:
        return None
    # A graph without a backward takes another path through the compiler.
    return "training" if subject.cotangents else "inference"


def joined(programs: Sequence[Program]) -> Program:
    members = [_numbered(each, number) for number, each in enumerate(programs)]

    def all_of(field: str) -> tuple[Any, ...]:
        return tuple(item for each in members for item in getattr(each, field))

    return Program(
        buffers={name: values for each in members for name, values in each.buffers.items()},
        setup=all_of("setup"),
        inputs=all_of("inputs"),
        tracked=all_of("tracked"),
        body=all_of("body"),
        outputs=all_of("outputs"),
        after=(),
    ).with_vectors({n: v for each in members for n, v in each.cotangents.items()}, {})


def _numbered(program: Program, number: int) -> Program:
    return program.renamed(lambda name: f"{name}{_SEPARATOR}{number}")


def _part(whole: Outcome | None, number: int) -> Observation | None:
    if not isinstance(whole, Observation) or whole.raised:
        return None
    suffix = f"{_SEPARATOR}{number}"
    facts = {}
    for fact, value in whole.facts.items():
        if fact.subject.endswith(suffix) and (fact.other or suffix).endswith(suffix):
            other = fact.other and fact.other.removesuffix(suffix)
            facts[fact._replace(subject=fact.subject.removesuffix(suffix), other=other)] = value
    return replace(whole, facts=facts)
