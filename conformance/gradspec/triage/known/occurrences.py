"""Finds the steps of a program that meet the condition of a known failure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gradspec.eager.observer import Observer
from gradspec.model.program import Program, Step
from gradspec.oracle.audit import Audit, auditing
from gradspec.oracle.scope import ReferenceScope
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.instead import Accepts, FallsShort, Instead, Within
from refgrad.tensors import Tensor, VersionCounter


@dataclass(frozen=True, eq=False)
class Occurrence:
    known: KnownFailure
    instead: Instead
    # Its tensors have since been through the rest of the program.
    call: Call

    @property
    def position(self) -> int:
        return len(self.call.earlier)


def occurrences(entries: Sequence[KnownFailure], program: Program) -> list[Occurrence]:
    """In the order of the entries."""
    with auditing(Audit()):
        calls = _calls(program)
        found = [each for call, rule in calls for each in _met_by(call, rule, entries)]
    return sorted(found, key=lambda each: entries.index(each.known))


class _NotingSaves(ReferenceScope):
    def __init__(self, audit: Audit) -> None:
        super().__init__()
        self.audit, self.by_step = audit, list[list[tuple[VersionCounter, int]]]()

    def run(self, step: Step) -> Any:
        before = len(self.audit.saved)
        value = super().run(step)
        self.by_step.append(self.audit.saved[before:])
        return value

    @cached_property
    def stale(self) -> set[int]:
        """Once all have run: the positions of the steps that saved what was then overwritten."""
        steps = enumerate(self.by_step)
        return {at for at, saved in steps if any(each.writes != then for each, then in saved)}


def _calls(program: Program) -> Iterator[tuple[Call, str | None]]:
    """Each call just before it runs, with the rule that refuses it."""
    with auditing(Audit()) as audit:
        rehearsal = Observer(saves := _NotingSaves(audit))
        rehearsal.forward(program)
    refusal, scope = rehearsal.observation.raised, ReferenceScope()
    scope.tensors.update({name: scope.tensor(each) for name, each in program.buffers.items()})
    saving = [position for position, saved in enumerate(saves.by_step) if saved]
    for position, step in enumerate(program.steps):
        for name in program.tracked if position == len(program.setup) else ():
            scope.tensors[name].requires_grad_()
        earlier, goes_stale = program.steps[:position], position in saves.stale
        call = Call(step, scope, earlier, program=program, goes_stale=goes_stale, saving=saving)
        if refusal and refusal.stage.step == position:
            yield call, str(refusal.rule)
            return
        yield call, None
        scope.run(step)


def _met_by(call: Call, rule: str | None, entries: Sequence[KnownFailure]) -> Iterator[Occurrence]:
    for known in entries:
        possible = [each for each in known.instead if _refused_by(each) == rule]
        if possible and known.is_about(call.step) and known.when(call):
            yield from (Occurrence(known, each, _for(each, call)) for each in possible)


def _for(instead: Instead, call: Call) -> Call:
    """A bound is worked out later, from the values that the operands had at the call."""
    if not isinstance(instead, Within | FallsShort):
        return call
    given = call.arguments.items()
    return replace(call, changes={n: e.detach().clone() for n, e in given if isinstance(e, Tensor)})


def _refused_by(instead: Instead) -> str | None:
    return instead.rule if isinstance(instead, Accepts) else None
