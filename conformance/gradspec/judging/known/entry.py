"""What a known failure is, and what its condition can ask about a finding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from packaging.version import Version

from gradreport.results import Backend
from refgrad.dtypes import Array
from refgrad.tensors import Tensor

from ...backends import registration
from ...observation import FIRST_ORDER, SECOND_ORDER, Aspect
from ...program import Ref, Step
from ..finding import Finding, Symptom, gaps

GRADIENTS = FIRST_ORDER + SECOND_ORDER
VALUES = (Aspect.VALUE, Aspect.READBACK, Aspect.KEPT)
# In place of a list of operators, for a fault of the engine.
ANY_WRITE = ""


@dataclass(frozen=True)
class Occurrence:
    """A finding about a program, beside one of the program's steps."""

    finding: Finding
    step: Step
    position: int
    # The step's arguments on the reference, as they were when it ran.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def is_wrong(self, *aspects: Aspect, of: int | None = None) -> bool:
        """`of` is the position of the argument that the fact must be about."""
        mismatch = self.finding.mismatch
        if not mismatch or mismatch.fact.aspect not in aspects:
            return False
        return of is None or self.step.args[of] == Ref(mismatch.fact.subject)

    def raised(self, words: str) -> bool:
        return self.finding.stage is not None and words in str(self.finding.actual)

    def raised_here(self, words: str) -> bool:
        may_be_here = self.finding.stage == self.position or not self.finding.is_located
        return may_be_here and self.raised(words)

    def accepted(self, rule: str) -> bool:
        return self.finding.symptom is Symptom.MISSING_ERROR and self.finding.rule == rule

    @property
    def has_strided_out(self) -> bool:
        out = self.kwargs.get("out")
        return isinstance(out, Tensor) and not out.is_contiguous()

    @property
    def actual(self) -> Array:
        assert self.finding.mismatch
        return np.asarray(self.finding.mismatch.actual, float)

    def errors(self) -> Array:
        """By how much each element is wrong beyond rounding."""
        mismatch = self.finding.mismatch
        assert mismatch
        expected, actual = np.asarray(mismatch.expected), np.asarray(mismatch.actual)
        if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
            return np.full(expected.shape, np.inf)
        return np.asarray(np.maximum(gaps(expected, actual) - mismatch.allowance, 0))

    def is_right_to(self, digits: int) -> bool:
        return bool(np.all(self.errors() <= 10.0**-digits * np.abs(self.actual).max(initial=1)))


@dataclass(frozen=True)
class KnownFailure:
    name: str
    # The rows of the operator table that have it, separated by spaces.
    ops: str
    summary: str
    applies: Callable[[Occurrence], Any]
    # Code that asserts the right answer, which is known without gradspec.
    evidence: str
    # For a fault in a kernel, the kinds of device that have it. Otherwise all do.
    devices: tuple[str, ...] = ()
    fixed_in: str | None = None

    def excuses(self, seen: Occurrence) -> bool:
        try:
            return bool(self.applies(seen))
        except (AttributeError, IndexError, TypeError):
            return False  # Shrinking has left the call without an argument that the fault needs.

    def holds_for(self, backend: Backend) -> bool:
        if registration(backend.name).module != "torch":  # Transforms run eager mode's kernels.
            return False
        if self.devices and backend.device.partition(":")[0] not in self.devices:
            return False
        return self.fixed_in is None or Version(backend.version) < Version(self.fixed_in)
