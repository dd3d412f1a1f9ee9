"""Reduces a failing program for as long as it keeps a meaning and fails in the same way."""

from __future__ import annotations

import itertools
import math
import pickle
import string
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np

from gradspec.model.finding import Finding, Symptom
from gradspec.model.parts import BYSTANDER, BYSTANDERS_COPY
from gradspec.model.program import Program
from gradspec.triage import symptoms
from gradspec.triage.examiner import Examiner
from gradspec.triage.shrinking import fewer_steps, plainer_data
from gradspec.triage.shrinking.editing import renamed
from gradspec.triage.shrinking.revision import revised

Candidates = Callable[[Program], Iterator[Program]]


class Shrinker:
    """A verdict may rest on a search that `trials` ends, but never on one that `seconds` ends."""

    def __init__(
        self,
        program: Program,
        finding: Finding,
        examiner: Examiner,
        *,
        trials: float = math.inf,
        seconds: float = math.inf,
    ) -> None:
        self.program, self._manner, self._examiner = program, manner(finding), examiner
        self._trials, self._deadline = trials, time.monotonic() + seconds
        original = revised(program)
        self._doubts = original.doubts if original else frozenset()
        self._tried: set[int] = set()
        if finding.symptom is Symptom.HANG:  # Each trial would take as long as the timeout.
            self._trials = 0

    def steps(self) -> Program:
        while self._improve(fewer_steps.candidates):
            pass
        return self.program

    def everything(self) -> Program:
        while self._improve(plainer_data.much_smaller):
            pass
        while self._improve(fewer_steps.candidates) or self._improve(plainer_data.candidates):
            pass
        return _with_short_names(self.program)

    def _improve(self, candidates: Candidates) -> bool:
        best = _cost(self.program)
        for edited in candidates(self.program):
            if self._trials <= 0 or time.monotonic() > self._deadline:
                break
            if not edited.body or _cost(edited) >= best or not self._is_new(edited):
                continue
            revision = revised(edited)
            if not revision or not revision.doubts <= self._doubts:
                continue
            self._trials -= 1
            finding = self._examiner.failure(revision.program)
            if finding and manner(finding) == self._manner:
                self.program = revision.program
                return True
        return False

    def _is_new(self, program: Program) -> bool:
        code = tuple(line for step in program.steps for line in step.lines())
        data = pickle.dumps([program.buffers, program.cotangents, program.directions])
        key = hash((code, program.inputs, program.tracked, program.outputs, data))
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new


def manner(finding: Finding) -> Hashable:
    """Equal for findings that are failures of the same kind."""
    return finding.verdict, symptoms.manner(finding)


def _cost(program: Program) -> tuple[int, ...]:
    steps, buffers = program.body + program.after, program.buffers.values()
    arrays = [*buffers, *program.cotangents.values(), *program.directions.values()]
    small = [each for each in arrays if each.size < 1000]
    return (
        len(steps),
        len(program.setup),
        len(program.outputs),
        len(program.inputs),
        len(program.tracked),
        sum(each.size + each.ndim for each in buffers),
        sum(len(line) for step in steps for line in step.renamed(lambda name: "xx").lines()),
        sum(len(str(number)) for each in small for number in each.flat),
        sum(int(np.count_nonzero(each != (each.dtype.kind not in "bi"))) for each in small),
    )


def _with_short_names(program: Program) -> Program:
    # The name of an invariant, such as `rebuilt`, says what is wrong.
    kept = {name for step in program.body if step.is_inseparable for name in step.results}
    kept &= set(program.outputs)
    kept |= {BYSTANDERS_COPY}

    def letters(first: str) -> Iterator[str]:
        numbered = (f"{first[0]}{number}" for number in itertools.count(1))
        return (each for each in itertools.chain(first, numbered) if each not in kept)

    given = dict.fromkeys([*program.buffers, *program.inputs])
    made = [name for step in program.body for name in step.results if name not in kept]
    names = dict(zip(given, letters("xyzuvw"), strict=False))
    names.pop(BYSTANDER, None)
    names |= dict(zip(made, letters(string.ascii_lowercase[:6]), strict=False))
    ordered = tuple(name for name in given if name in program.inputs)
    return renamed(replace(program, inputs=ordered), names)
