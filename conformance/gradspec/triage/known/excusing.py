"""Whether a finding is just what some known failures say that PyTorch gives."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gradspec.judge.tolerance import mismatch as mismatch_of
from gradspec.model.arrays import Array, gaps, wide
from gradspec.model.facts import (
    DERIVATIVES,
    FORWARD_ONLY,
    OF_FIRST_BACKWARD,
    Aspect,
    Fact,
    Phase,
)
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.modes import REENTRANT
from gradspec.model.program import Program
from gradspec.oracle.answers import Oracle
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.faulty import FaultyProgram
from gradspec.triage.known.instead import (
    Accepts,
    Computes,
    Crashes,
    DetachesItsResult,
    Differentiates,
    FallsShort,
    GivesNaN,
    MixesSamples,
    OtherDtype,
    OtherShape,
    OtherVersion,
    Overflows,
    Raises,
    ReadsGarbage,
    SkipsTheHook,
    TracksItsTarget,
    Within,
)
from gradspec.triage.known.occurrences import Occurrence, occurrences
from gradspec.triage.subgradients import Subgradients
from refgrad.dtypes import promote_types

_SAME_FORMULAS = {
    Phase.BACKWARD: OF_FIRST_BACKWARD,
    Phase.BATCHED_BACKWARD: (Phase.BATCHED_BACKWARD, Phase.PER_SAMPLE),
    Phase.TANGENTS: (Phase.TANGENTS, Phase.FORWARD_OVER_FORWARD, Phase.FORWARD_OVER_REVERSE),
}
# What these give is known for a step alone, and not for all that follows it.
_OPEN = (Within, FallsShort, ReadsGarbage, MixesSamples, OtherShape)


class Excuses:
    """What some entries excuse in one program."""

    def __init__(self, program: Program, entries: Sequence[KnownFailure]) -> None:
        self.program, self.entries = program, entries
        self.found = occurrences(entries, program) if entries else []
        self._faulty_programs: dict[tuple[Occurrence, ...], FaultyProgram] = {}

    def of(self, finding: Finding) -> KnownFailure | None:
        mismatch = finding.mismatch
        if not mismatch or isinstance(mismatch.expected, bool):
            return next((each.known for each in self.found if self._says(each, finding)), None)
        found = [each for each in self.found if _may_change(each, mismatch.fact)]
        found = [each for each in found if each.known.rule in (None, finding.rule)]
        suspects = [known for known in self.entries if any(each.known is known for each in found)]
        for known in suspects:
            if self._explain([each for each in found if each.known is known], mismatch):
                return known
        # Two faults can meet in one fact.
        return suspects[0] if suspects[1:] and self._explain(found, mismatch) else None

    def indeterminate(self, fact: Fact, actual: Array | None) -> Array:
        found = [each for each in self.found if _may_change(each, fact)]
        by_chance = self._faulty(found).indeterminate(fact)
        if actual is None:
            return by_chance
        overflowed = self._overflowed(found, fact, actual)
        return np.asarray(by_chance | overflowed | self._swamped(found, fact, actual))

    def _swamped(self, faults: Sequence[Occurrence], fact: Fact, actual: Array) -> Array:
        """The wrong elements whose bound could not tell them from zero."""
        bounded = [(e.instead, e.call) for e in faults if isinstance(e.instead, Within)]
        wrong = bounded and mismatch_of(self._oracle.with_spread(), fact, actual)
        if not (wrong and wrong.is_comparable):
            return np.asarray(False)
        bounds = np.broadcast_arrays(*(each.bound(call, wrong.sizes) for each, call in bounded))
        return np.asarray(wrong.wrong & (np.max(bounds, 0) + wrong.tolerance >= wrong.sizes / 2))

    def _overflowed(self, faults: Sequence[Occurrence], fact: Fact, actual: Array) -> Array:
        found, values = np.asarray(False), wide(actual)
        for each in faults:
            if isinstance(each.instead, Overflows):
                is_reached = self._with(each).indeterminate(fact)
                is_lost = each.instead.may_give(values)
                found = found | (is_reached.shape == actual.shape and is_reached & is_lost)
        return np.asarray(found)

    def predicts(self, known: KnownFailure, mismatch: Mismatch) -> bool:
        is_met = any(each.known is known for each in self.found)
        is_open = any(isinstance(each, _OPEN) for each in known.instead)
        if is_open or not is_met:
            return False
        faulty = self._faulty(self.found)
        return faulty.is_finite and not faulty.is_lost_in_rounding(mismatch)

    def _says(self, occurrence: Occurrence, finding: Finding) -> bool:
        call, mismatch = occurrence.call, finding.mismatch
        match occurrence.instead:
            case Raises(phase) as raises if stage := finding.stage:
                is_due = (
                    stage.step == occurrence.position or self._calls_the_body(stage.phase)
                    if phase is Phase.BODY
                    else stage.phase in _SAME_FORMULAS.get(phase, [phase])
                )
                # A compiler traces backward along with forward.
                is_due |= not finding.is_located
                return is_due and raises.is_said_in(str(finding.actual))
            case Accepts(rule):
                return finding.symptom is Symptom.MISSING_ERROR and finding.rule == rule
            case Crashes():
                return finding.symptom is Symptom.CRASH
            case TracksItsTarget() if mismatch and mismatch.fact.aspect is Aspect.REQUIRES_GRAD:
                return mismatch.actual is True and call.has_made(mismatch.fact.subject)
            case DetachesItsResult() if mismatch and mismatch.fact.aspect is Aspect.REQUIRES_GRAD:
                return mismatch.actual is False and call.has_made(mismatch.fact.subject)
            case OtherVersion(has_risen) if (
                mismatch and mismatch.fact.aspect is Aspect.VERSION_ROSE
            ):
                subject = mismatch.fact.subject
                is_own = subject in call.step.operands or call.has_made(subject)
                return mismatch.actual is has_risen and is_own
        return False

    def _calls_the_body(self, phase: Phase) -> bool:
        """Only a reentrant checkpoint records steps that it did not record at first."""
        return phase is Phase.BACKWARD and self.program.way.variant == REENTRANT

    def _faulty(self, faults: Sequence[Occurrence]) -> FaultyProgram:
        computed = (each for each in faults if isinstance(each.instead, Computes))
        return self._with(*(each for each in computed if not isinstance(each.instead, Overflows)))

    def _with(self, *formulas: Occurrence) -> FaultyProgram:
        if formulas not in self._faulty_programs:
            self._faulty_programs[formulas] = FaultyProgram(self.program, formulas)
        return self._faulty_programs[formulas]

    def _explain(self, faults: Sequence[Occurrence], mismatch: Mismatch) -> bool:
        if not mismatch.is_comparable and any(_has_its_dtype(each, mismatch) for each in faults):
            with np.errstate(over="ignore"):
                rounded = np.asarray(mismatch.actual).astype(np.asarray(mismatch.expected).dtype)
            return self._is_right_otherwise(faults, mismatch, rounded)
        actual, expected = np.asarray(mismatch.actual), np.asarray(mismatch.expected)
        is_misshapen = actual.shape != expected.shape
        if is_misshapen and any(isinstance(each.instead, OtherShape) for each in faults):
            return actual.size == expected.size and self._is_right_otherwise(
                faults, mismatch, actual.reshape(expected.shape)
            )
        if hooks := [each for each in faults if isinstance(each.instead, SkipsTheHook)]:
            hooked = np.asarray(mismatch.actual) * math.prod(each.call.factor for each in hooks)
            return self._is_right_otherwise([e for e in faults if e not in hooks], mismatch, hooked)
        explained = self._faulty(faults).explained(mismatch)
        if not mismatch.is_comparable:
            return bool(explained)
        for each in faults:
            if isinstance(each.instead, Within):
                explained = explained | _is_within(each.instead, each, mismatch)
            elif isinstance(each.instead, FallsShort):
                explained = explained | _falls_short(each.instead, each, mismatch)
            elif isinstance(each.instead, GivesNaN):
                explained = explained | np.isnan(mismatch.actual)
        explained = explained | self._overflowed(faults, mismatch.fact, actual)
        wrong = mismatch.wrong
        return bool(wrong.any() and np.all(explained | ~wrong))

    def _is_right_otherwise(
        self, faults: Sequence[Occurrence], mismatch: Mismatch, mended: Array
    ) -> bool:
        """Once one fault is undone: by the answer, or by the other faults."""
        if not (left := mismatch_of(self._oracle.with_spread(), mismatch.fact, np.asarray(mended))):
            return True
        if not left.is_comparable:
            return False
        if self._oracle.answer.has_kink and left.fact.aspect in DERIVATIVES:
            ruling = Subgradients(self._oracle).rule_on({left.fact: mended})[left.fact]
            if not ruling.invalid.any():
                return True
        return self._explain(faults, left)

    @cached_property
    def _oracle(self) -> Oracle:
        return Oracle(self.program)


def _has_its_dtype(occurrence: Occurrence, mismatch: Mismatch) -> bool:
    floats = [each.dtype for each in occurrence.call.operands if each.dtype.can_require_grad]
    dtypes = [each.numpy for each in [*floats, *itertools.accumulate(floats, promote_types)]]
    given = occurrence.call.arguments.values()
    dtypes += [np.dtype(float) for each in given if isinstance(each, float)]
    actual = np.asarray(mismatch.actual)
    is_alike = actual.shape == np.shape(mismatch.expected) and actual.dtype in dtypes
    return isinstance(occurrence.instead, OtherDtype) and is_alike


def _may_change(occurrence: Occurrence, fact: Fact) -> bool:
    match occurrence.instead:
        case Within(aspects) | FallsShort(aspects):
            # Under OP-7 a program has one formula, and any other result is a copy of that one's.
            is_copy = occurrence.known.rule == "OP-7"
            is_own = fact.aspect in DERIVATIVES or is_copy or occurrence.call.has_made(fact.subject)
            return fact.aspect in aspects and is_own
        case OtherDtype(aspects, when):
            return fact.aspect in aspects and (not when or when(occurrence.call))
        case GivesNaN(aspects):
            return fact.aspect in aspects and occurrence.call.has_made(fact.subject)
        case OtherShape(aspect):
            return fact.aspect is aspect
        case SkipsTheHook():
            tensors, hooked = occurrence.call.scope.tensors, occurrence.call.operands[0]
            return fact.aspect is Aspect.PARTIAL_GRADIENT and tensors[fact.subject] is hooked
        case Differentiates():
            return fact.aspect not in FORWARD_ONLY
        case Computes(only=only):
            return not only or fact.aspect in only
    return False


def _is_within(within: Within, occurrence: Occurrence, mismatch: Mismatch) -> Array:
    apart = gaps(mismatch.expected, np.asarray(mismatch.actual))
    return np.asarray(apart <= mismatch.tolerance + within.bound(occurrence.call, mismatch.sizes))


@np.errstate(all="ignore")
def _falls_short(short: FallsShort, occurrence: Occurrence, mismatch: Mismatch) -> Array:
    shares = np.asarray(mismatch.actual, float) / np.asarray(mismatch.expected, float)
    predicted = short.share(occurrence.call, mismatch.sizes)
    return np.asarray((predicted / 2.5 < shares) & (shares < np.minimum(predicted * 2.5, 1)))
