"""Gives up on an operator that keeps crashing, since each crash costs a restart or a timeout."""

from __future__ import annotations

from collections import Counter

from gradreport.results import CaseResult, Verdict
from gradspec.cases.case import Case

_CRASHES_TO_GIVE_UP = 3
# Of the cases that use an operator, for its crashes to cost it the run.
_SHARE_TO_GIVE_UP = 0.25
# The same in a batch. Fewer come from a rare input, such as a stride of 0, and spare the rest.
_SHARE_OF_A_BATCH = 0.05


class CrashCounter:
    """One for each worker.

    A few crashes in a batch cost an operator only the rest of that batch: they may need a rare
    input, and the operator may be one that most programs use. Frequent ones cost it the run.
    """

    def __init__(self) -> None:
        self._uses, self._crashes, self._blamed = Counter[str](), Counter[str](), Counter[str]()
        self._in_batch, self._uses_in_batch = Counter[str](), Counter[str]()
        self._given_up: set[str] = set()

    def start_batch(self) -> None:
        self._in_batch.clear()
        self._uses_in_batch.clear()
        self._given_up = set(filter(self._is_hopeless, self._blamed))

    def note(self, result: CaseResult) -> None:
        self._uses.update(result.ops)
        self._uses_in_batch.update(result.ops)
        if result.verdict is Verdict.CRASH and result.ops:
            self._crashes.update(result.ops)
            culprit = max(result.ops, key=lambda op: self._suspicion(op, result))
            self._blamed[culprit] += 1
            self._in_batch[culprit] += 1
            enough = max(_CRASHES_TO_GIVE_UP, _SHARE_OF_A_BATCH * self._uses_in_batch[culprit])
            if self._in_batch[culprit] >= enough or self._is_hopeless(culprit):
                self._given_up.add(culprit)

    def _is_hopeless(self, op: str) -> bool:
        return self._blamed[op] >= max(2 * _CRASHES_TO_GIVE_UP, _SHARE_TO_GIVE_UP * self._uses[op])

    def _suspicion(self, op: str, crashed: CaseResult) -> tuple[float, bool]:
        return self._crashes[op] / self._uses[op], crashed.id.startswith(f"ops/{op}/")

    def culprit_in(self, case: Case) -> str | None:
        """An operator of the case that has been given up."""
        return next((op for op in case.ops if op in self._given_up), None)
