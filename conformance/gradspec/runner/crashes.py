"""Gives up on an operator that keeps crashing, since each crash costs a restart or a timeout."""

from __future__ import annotations

from collections import Counter

from gradreport.results import CaseResult, Verdict
from gradspec.cases.case import Case

_CRASHES_TO_GIVE_UP = 3


class CrashCounter:
    """One for each worker.

    The first few crashes cost an operator only the rest of that batch: they may need a rare
    input, and the operator may be one that most programs use. The next few cost it the run.
    """

    def __init__(self) -> None:
        self._uses, self._crashes, self._blamed = Counter[str](), Counter[str](), Counter[str]()
        self._given_up: set[str] = set()

    def start_batch(self) -> None:
        self._given_up = {
            op for op, count in self._blamed.items() if count >= 2 * _CRASHES_TO_GIVE_UP
        }

    def note(self, result: CaseResult) -> None:
        self._uses.update(result.ops)
        if result.verdict is Verdict.CRASH and result.ops:
            self._crashes.update(result.ops)
            culprit = max(result.ops, key=lambda op: self._suspicion(op, result))
            self._blamed[culprit] += 1
            if self._blamed[culprit] % _CRASHES_TO_GIVE_UP == 0:
                self._given_up.add(culprit)

    def _suspicion(self, op: str, crashed: CaseResult) -> tuple[float, bool]:
        return self._crashes[op] / self._uses[op], crashed.id.startswith(f"ops/{op}/")

    def culprit_in(self, case: Case) -> str | None:
        """An operator of the case that has been given up."""
        return next((op for op in case.ops if op in self._given_up), None)
