"""Faults of a backend itself, which the reference does not copy.

An entry says which calls have a fault and what they give instead, and excuses only that. It holds
from `since` until `fixed_in`, and so for older and newer releases until one is seen to be right.
"""

from __future__ import annotations

from collections import deque

from gradreport.results import Backend
from gradspec.model.arrays import Array
from gradspec.model.example import Example
from gradspec.model.facts import Fact
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.modes import Mode
from gradspec.model.program import Program
from gradspec.triage.known import (
    checkpoints,
    complex_modes,
    complex_numbers,
    extreme_values,
    forward_mode,
    higher_orders,
    hooks,
    long_sums,
    lost_digits,
    lost_nans,
    missing_refusals,
    needless_errors,
    shared_tangents,
    special_points,
    under_vmap,
    wrong_gradients,
    wrong_values,
    zeros,
)
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.excusing import Excuses

__all__ = [
    "BY_KIND",
    "KNOWN_FAILURES",
    "KnownFailure",
    "indeterminate",
    "known_failure",
    "predicts",
    "suspects",
]

# The most harmful first.
BY_KIND = {
    "Wrong values": wrong_values.ENTRIES,
    "Wrong gradients": wrong_gradients.ENTRIES,
    "Complex numbers and Fourier transforms": [*complex_numbers.ENTRIES, *complex_modes.ENTRIES],
    "A NaN that is lost": lost_nans.ENTRIES,
    "Special points": special_points.ENTRIES,
    "Powers and norms at zero": zeros.ENTRIES,
    "Lost digits": lost_digits.ENTRIES,
    "Extreme values": extreme_values.ENTRIES,
    "Long sums": long_sums.ENTRIES,
    "Calls that are not refused": missing_refusals.ENTRIES,
    "Valid calls that raise": needless_errors.ENTRIES,
    "Forward mode": [*forward_mode.ENTRIES, *shared_tangents.ENTRIES],
    "Forward over forward, and third order": higher_orders.ENTRIES,
    "Under vmap": under_vmap.ENTRIES,
    "Under a checkpoint": checkpoints.ENTRIES,
    "Hooks and retained gradients": hooks.ENTRIES,
}
KNOWN_FAILURES = [entry for entries in BY_KIND.values() for entry in entries]


def suspects(backend: Backend, mode: Mode = Mode.VJP) -> set[str]:
    """The operators that have a known failure."""
    entries = (each for each in KNOWN_FAILURES if each.holds_in(mode) and each.holds_for(backend))
    return {op for known in entries for op in known.ops.split()}


def known_failure(
    backend: Backend, subject: Program | Example, finding: Finding, *, of_engine: bool = False
) -> KnownFailure | None:
    """`of_engine` leaves out the faults of single operators."""
    if isinstance(subject, Example):
        return None
    return _excuses(backend, subject, of_engine=of_engine).of(finding)


def indeterminate(
    backend: Backend, program: Program, fact: Fact, actual: Array | None = None
) -> Array:
    """The elements of a fact that a known failure leaves to chance. It broadcasts to the fact.

    With `actual`, also those that have overflowed, or are wrong within a bound of their own size.
    """
    return _excuses(backend, program).indeterminate(fact, actual)


def predicts(backend: Backend, program: Program, known: KnownFailure, mismatch: Mismatch) -> bool:
    """Whether an entry tells what becomes of a fact, whatever steps follow the faulty one."""
    return _excuses(backend, program).predicts(known, mismatch)


# The findings of a program are asked about one after another.
_latest: deque[tuple[Backend, bool, Excuses]] = deque(maxlen=2)


def _excuses(backend: Backend, program: Program, *, of_engine: bool = False) -> Excuses:
    for *asked, excuses in _latest:
        if excuses.program is program and asked == [backend, of_engine]:
            return excuses
    entries = [
        known
        for known in KNOWN_FAILURES
        if not (of_engine and known.ops.split())
        and known.holds_in(program.way.mode)
        and any(map(known.is_about, program.steps))
        and known.holds_for(backend)
    ]
    _latest.append((backend, of_engine, excuses := Excuses(program, entries)))
    return excuses
