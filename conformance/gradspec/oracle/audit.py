"""Watches a run of the reference, and keeps what its results do not show."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradspec.oracle.noise import Noise
from refgrad.arguments import Arguments
from refgrad.operator import Operator
from refgrad.tensors import VersionCounter, is_recorded
from refgrad.watching import KINK, ON_A_CUT, SURROGATE, TIE, WATCHER

SAVED_AND_DETACHED = "VIEW-11"


@dataclass
class Audit:
    noise: Noise | None = None
    # Derivatives compare and round too, which says nothing about the program.
    seeks_kinks: bool = True
    # No derivative writes to a tensor.
    expects_writes: bool = True
    # Whether forward arithmetic has combined several elements, as a sum does.
    mixes_elements: bool = False
    # The rules that applied, and the other events of `refgrad.watching`.
    events: set[str] = field(default_factory=set)
    # The rules under which a backend may refuse the program.
    waived: set[str] = field(default_factory=set)
    # The version counter of each tensor that was saved, and its count at the time.
    saved: list[tuple[VersionCounter, int]] = field(default_factory=list)

    def ignores(self, operator: Operator[Any]) -> bool:
        """A test holds this to `run`. Sharing its conditions would cost calls in each operator."""
        minds_rounding = self.noise or (self.seeks_kinks and not operator.broadcasts)
        return not (operator.events or operator.is_opaque or (operator.rounds and minds_rounding))

    def run(self, operator: Operator[Any], args: Arguments) -> Any:
        if self.seeks_kinks and operator.rounds and not operator.broadcasts:
            self.mixes_elements = True
        for event, applies in operator.events.items():
            if event != KINK and np.any(applies(args)):
                self.events.add(event)
        if operator.is_opaque:
            result = self._run_opaque(operator, args)
        elif self.noise and operator.rounds:
            result = self.noise.run(operator, args)
        else:
            result = operator.function(**vars(args))
        # Only now are the arguments known to be valid.
        if self.seeks_kinks and KINK in operator.events and not self.kinked:
            is_relevant = not args.operands or is_recorded(*args.operands)
            if is_relevant and np.any(operator.events[KINK](args)):
                self.events.add(KINK)
        return result

    def _run_opaque(self, operator: Operator[Any], args: Arguments) -> Any:
        outer, self.events = self.events, set()
        try:
            return operator.function(**vars(args))
        finally:
            self.events = outer | {e for e in self.events if not e.startswith(("INPL", "VIEW"))}

    def on_event(self, event: str) -> None:
        self.events.add(event)

    def on_save(self, counter: VersionCounter) -> bool:
        if self.expects_writes:
            self.saved.append((counter, counter.writes))
        return self.expects_writes

    def on_detach(self, counter: VersionCounter) -> None:
        if any(each is counter for each, _ in self.saved):
            self.events.add(SAVED_AND_DETACHED)

    def on_refusal(self, rule: str) -> None:
        self.waived.add(rule)

    @property
    def undefined(self) -> set[str]:
        """The rules that leave the program without a meaning."""
        return {each for each in self.events if each.startswith("UNDEF")}

    @property
    def kinked(self) -> bool:
        return KINK in self.events

    @property
    def tied(self) -> bool:
        return TIE in self.events

    @property
    def surrogate(self) -> bool:
        return SURROGATE in self.events

    @property
    def is_ambiguous(self) -> bool:
        """Whether anything keeps the program from having one right result and derivative."""
        return bool(self.undefined or self.events & {KINK, TIE, SURROGATE, ON_A_CUT})

    @property
    def has_stale_tensor(self) -> bool:
        """Whether a tensor was overwritten after it was saved, which backward may refuse."""
        return any(counter.writes != version for counter, version in self.saved)


@contextmanager
def auditing(audit: Audit) -> Iterator[Audit]:
    token = WATCHER.set(audit)
    try:
        with np.errstate(all="ignore"):
            yield audit
    finally:
        WATCHER.reset(token)
