"""Faults of a backend itself, which the reference does not copy.

An entry excuses one symptom of its operators, under the conditions that cause it. It holds for
every release before `fixed_in`, and so for all new ones until one is seen to be right.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import refgrad
from gradreport.results import Backend
from refgrad.audit import Audit, auditing

from ...eager import Scope
from ...program import Program, Ref
from ...spec import Example
from ..finding import Finding
from . import missing_refusals, needless_errors, wrong_gradients, wrong_values
from .entry import ANY_WRITE, KnownFailure, Occurrence

__all__ = ["BY_KIND", "KNOWN_FAILURES", "KnownFailure", "known_failure", "suspects"]

# The most harmful first.
BY_KIND = {
    "Wrong values": wrong_values.ENTRIES,
    "Wrong gradients": wrong_gradients.ENTRIES,
    "Calls that are not refused": missing_refusals.ENTRIES,
    "Valid calls that raise": needless_errors.ENTRIES,
}
KNOWN_FAILURES = [entry for entries in BY_KIND.values() for entry in entries]


def suspects(backend: Backend) -> set[str]:
    """The operators that have a known failure."""
    return {op for known in KNOWN_FAILURES if known.holds_for(backend) for op in known.ops.split()}


def known_failure(
    backend: Backend, subject: Program | Example, finding: Finding, *, of_engine: bool = False
) -> KnownFailure | None:
    """`of_engine` leaves out the faults of single operators."""
    if isinstance(subject, Example):
        return None
    for known in KNOWN_FAILURES:
        if known.ops == ANY_WRITE:
            ops = {step.op for step in subject.steps if step.targets}
        else:
            ops = set() if of_engine else set(known.ops.split()).intersection(subject.ops)
        if ops and known.holds_for(backend):
            with auditing(Audit()):
                if any(map(known.excuses, _occurrences(ops, subject, finding))):
                    return known
    return None


def _occurrences(ops: set[str], program: Program, finding: Finding) -> Iterator[Occurrence]:
    scope = Scope(refgrad)
    scope.tensors.update({name: scope.tensor(each) for name, each in program.buffers.items()})

    def resolve(argument: Any) -> Any:
        return scope.tensors[argument.name] if isinstance(argument, Ref) else argument

    last = max(position for position, step in enumerate(program.steps) if step.op in ops)
    for position, step in enumerate(program.steps[: last + 1]):
        for name in program.tracked if position == len(program.setup) else ():
            scope.tensors[name].requires_grad_()
        if step.op in ops:
            resolved = step.with_arguments(resolve)
            yield Occurrence(finding, step, position, resolved.args, dict(resolved.kwargs))
        if position < last:
            scope.run(step)
