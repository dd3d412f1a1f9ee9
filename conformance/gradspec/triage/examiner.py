"""Asks a backend about programs beyond the cases, as shrinking and `check` have to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gradreport.results import Backend, Verdict
from gradspec.backends import Outcome
from gradspec.model.finding import Finding
from gradspec.model.program import Program
from gradspec.oracle.answers import Oracle, ReferenceFailed
from gradspec.triage.findings import examine
from gradspec.triage.known import known_failure
from gradspec.triage.known.entry import KnownFailure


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
        wrong = [e for e in self._findings(program) if e.verdict is not Verdict.UNSUPPORTED]
        excuses = [self.excuse(program, each) for each in wrong]
        return excuses[0] if excuses and all(excuses) else None

    def _findings(self, program: Program) -> list[Finding]:
        try:
            return examine(Oracle(program), self.observe(program), self.backend).findings
        except ReferenceFailed:  # These are edited programs, which can be beyond the reference.
            return []
