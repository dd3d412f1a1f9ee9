"""What the reference tells a judge about a program, beyond its results.

An audit also makes the reference lenient. It keeps copies of what it saves and runs the programs
that PyTorch refuses although they have a meaning, so that their true gradients are known.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .dtypes import Array
from .errors import violation


@dataclass
class Audit:
    # Applied to what goes into and comes out of arithmetic, to learn what rounding can do.
    noise: Callable[[Array], Array] | None = None
    # The rules that shaped the graph.
    exercised: set[str] = field(default_factory=set)
    # The rules under which a backend may refuse the program.
    waived: set[str] = field(default_factory=set)
    # The rules that leave the program without a meaning.
    undefined: set[str] = field(default_factory=set)
    # Whether an operator was recorded at a point where it has no derivative.
    kinked: bool = False
    # Whether an operator returned an index where another would have been as right.
    tied: bool = False
    # Whether an operator was recorded whose gradient is, by design, not its derivative.
    surrogate: bool = False
    # The version counter of each tensor that was saved, and its count at the time.
    saved: list[tuple[Any, int]] = field(default_factory=list)

    @property
    def is_clouded(self) -> bool:
        """Whether anything keeps the program from having one right result and derivative."""
        return bool(self.undefined or self.kinked or self.tied or self.surrogate)

    @property
    def has_stale_tensor(self) -> bool:
        """Whether a tensor was overwritten after it was saved, which backward may refuse."""
        return any(counter.writes != version for counter, version in self.saved)


_current: ContextVar[Audit | None] = ContextVar("audit", default=None)


def current() -> Audit | None:
    return _current.get()


@contextmanager
def auditing(audit: Audit) -> Iterator[Audit]:
    token = _current.set(audit)
    try:
        yield audit
    finally:
        _current.reset(token)


def note_exercised(rule: str) -> None:
    if audit := current():
        audit.exercised.add(rule)


@contextmanager
def hiding_exercised() -> Iterator[None]:
    """The views and writes inside an operator are not the program's."""
    audit = current() or Audit()
    before = set(audit.exercised)
    try:
        yield
    finally:
        audit.exercised = before


def note_undefined(rule: str) -> None:
    if audit := current():
        audit.undefined.add(rule)


def note_kink(anywhere: Any) -> None:
    if audit := current():
        audit.kinked |= bool(np.any(anywhere))


def note_tie() -> None:
    if audit := current():
        audit.tied = True


def note_surrogate() -> None:
    if audit := current():
        audit.surrogate = True


def note_waived(rule: str) -> None:
    if audit := current():
        audit.waived.add(rule)


def refuse_unless_audited(rule: str, message: str, kind: type[Exception] = RuntimeError) -> None:
    """Refuses a program that has a meaning. An audit notes the refusal and lets it go on."""
    if current() is None:
        raise violation(rule, message, kind)
    note_waived(rule)
