"""Asks a backend about programs beyond the cases, as shrinking and `check` have to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gradreport.results import Backend

from ..backends import Outcome, registration
from ..observation import Crash, Lacking, Observation
from ..program import Program
from .changed_state import changed_state
from .expectation import Expectation, ReferenceFailed
from .finding import Finding
from .finite_differences import Witness, witness
from .judge import judge_absence, judge_program
from .known import KnownFailure, known_failure


def examine(
    expectation: Expectation, outcome: Outcome, backend: Backend
) -> tuple[list[Finding], Witness | None]:
    """All that is wrong. For the reference, also what finite differences say."""
    if isinstance(outcome, Crash | Lacking):
        findings = [judge_absence(outcome)]
    else:
        assert isinstance(outcome, Observation)
        findings = [*changed_state(outcome), *judge_program(expectation, outcome)]
    if not registration(backend.name).is_reference:
        return findings, None
    witnessed, contradiction = witness(expectation)
    return [contradiction, *findings] if contradiction else findings, witnessed


@dataclass(frozen=True)
class Examiner:
    backend: Backend
    observe: Callable[[Program], Outcome]
    excuses_known: bool = True

    def excuse(self, program: Program, finding: Finding) -> KnownFailure | None:
        return known_failure(self.backend, program, finding) if self.excuses_known else None

    def failure(self, program: Program) -> Finding | None:
        """The most telling finding that has no excuse."""
        findings = self._findings(program)
        return next((each for each in findings if not self.excuse(program, each)), None)

    def known_failure(self, program: Program) -> KnownFailure | None:
        """The known failure that the program shows, if nothing else is wrong with it."""
        excuses = [self.excuse(program, each) for each in self._findings(program)]
        return excuses[0] if excuses and all(excuses) else None

    def _findings(self, program: Program) -> list[Finding]:
        try:
            expectation = Expectation(program)
        except ReferenceFailed:  # These are edited programs, which can be beyond the reference.
            return []
        return examine(expectation, self.observe(program), self.backend)[0]
