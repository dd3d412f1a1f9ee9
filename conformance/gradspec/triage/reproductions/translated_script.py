"""The reproduction for a framework with an API of its own: the source that ran, and one check."""

from __future__ import annotations

import ast
import re

import numpy as np

from gradspec.backends.adapters.sources import numpy_literal
from gradspec.model.arrays import is_complex, wide
from gradspec.model.facts import DERIVATIVES, SHOWN_BY, Aspect, Phase
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.observation import PythonSource
from gradspec.model.program import nested
from gradspec.oracle.answers import Oracle
from gradspec.triage.reproductions.guarding import guarded, may_refuse
from gradspec.triage.reproductions.reading import some_elements


def needed_of(preamble: list[str], source: str) -> list[str]:
    """The preamble without the imports and functions that nothing uses."""
    text, kept = "\n".join(preamble), list[str]()
    for statement in reversed(ast.parse(text).body):
        names = _defined_by(statement)
        if not names or re.search(rf"\b({'|'.join(names)})\b", "\n".join([*kept, source])):
            code = str(ast.get_source_segment(text, statement))
            kept.insert(0, f"\n{code}" if isinstance(statement, ast.FunctionDef) else code)
    return kept


def _defined_by(statement: ast.stmt) -> list[str]:
    """Nothing for a plain `import`, which may be there for its effects."""
    if isinstance(statement, ast.FunctionDef):
        return [statement.name]
    if isinstance(statement, ast.ImportFrom):
        return [each.asname or each.name for each in statement.names]
    aliases = statement.names if isinstance(statement, ast.Import) else []
    return [each.asname for each in aliases if each.asname]


class TranslatedScript:
    def __init__(self, oracle: Oracle, finding: Finding, translation: PythonSource) -> None:
        self.program, self.answer = oracle.program, oracle.answer
        self.finding, self.translation = finding, translation

    def lines(self) -> list[str]:
        translation, mismatch = self.translation, self.finding.mismatch
        inputs = [*translation.buffers, *translation.steps[: len(self.program.setup)]]
        inputs += translation.tracking
        if mismatch:
            return [*inputs, *self._wrong(mismatch)]
        # A crash may be in any of the passes.
        phases = [None, *(each.phase for each in translation.passes)]
        if stage := self.finding.stage:
            phases = [None if stage.is_forward else stage.phase]
        elif self.finding.symptom is Symptom.MISSING_ERROR and self.answer.refusal:
            stage = self.answer.refusal.stage
            phases = [stage.phase if stage.phase in phases else None]
        return [line for each in phases for line in (*inputs, *self._raising(each))]

    def _guarded(self, run: list[str], check: list[str], phase: Phase | None) -> list[str]:
        if not may_refuse(self.answer, [phase] if phase else []):
            return run + check
        return guarded(run, check, self.answer, self.finding)

    def _body_and_after(self) -> tuple[list[str], list[str]]:
        start, steps = len(self.program.setup), self.translation.steps
        end = len(steps) - len(self.program.after)
        return steps[start:end] + self.translation.compiled, steps[end:]

    def _wrong(self, mismatch: Mismatch) -> list[str]:
        aspect, check = mismatch.fact.aspect, self._check(mismatch)
        if aspect in DERIVATIVES:
            shown = next(e for e in self.translation.passes if aspect in SHOWN_BY[e.phase])
            return self._guarded(shown.lines, check, shown.phase)
        body, after = self._body_and_after()
        return self._guarded(body + after * (aspect is Aspect.READBACK), check, None)

    def _raising(self, phase: Phase | None) -> list[str]:
        """A lazy framework raises only when a result is read, even where it refuses."""
        if phase:
            backward = next(each.lines for each in self.translation.passes if each.phase is phase)
            shown = f"print([({self._shown('grad')}) for grad in grads if grad is not None])"
            return self._guarded([*backward, shown], [], phase)
        program, (body, after) = self.program, self._body_and_after()
        names = dict.fromkeys(program.outputs + program.inputs)
        reading = [f"print({self._shown(name)})" for name in names]
        for name in () if program.outputs else program.returned:  # Any number of results.
            parts = f"{name} if isinstance({name}, (tuple, list)) else [{name}]"
            reading.insert(0, f"print([({self._shown('part')}) for part in ({parts})])")
        return self._guarded(body + reading + (after + reading if after else []), [], None)

    def _shown(self, tensor: str) -> str:
        dtype = self.translation.dtype_name
        return self._read(tensor) + (f", {dtype.format(tensor=tensor)}" if dtype else "")

    def _read(self, tensor: str) -> str:
        return self.translation.to_numpy.format(tensor=tensor)

    def _check(self, mismatch: Mismatch) -> list[str]:
        fact, passes = mismatch.fact, self.translation.passes
        expected, actual = np.asarray(mismatch.expected), np.asarray(mismatch.actual)
        in_grads = (f"grads[{each.facts.index(fact)}]" for each in passes if fact in each.facts)
        tensor = next(in_grads, fact.subject)
        read = self._read(tensor)
        if expected.shape != actual.shape:
            return [f"shape = {read}.shape", f"assert shape == {expected.shape}, shape"]
        if expected.dtype != actual.dtype:
            spelt = self.translation.dtype_name
            name = spelt.format(tensor=tensor) if spelt else f"{read}.dtype.name"
            return [f"dtype = {name}", f"assert dtype == {expected.dtype.name!r}, dtype"]
        if fact.aspect in DERIVATIVES and not actual.any():
            read = f"np.zeros({expected.shape}) if {tensor} is None else {read}"
        if elements := some_elements(mismatch):
            check = "np.testing.assert_allclose({}({}), {}, rtol=0, atol={!r})"
            number = "complex" if is_complex(expected) else "float"
            checks = (
                check.format(number, code, nested(np.array(value)), atol)
                for code, value, atol in elements
            )
            return [f"actual = {read}", *checks]
        # A shortest literal stands for its number only in its own dtype.
        lines = [f"expected = {numpy_literal(wide(expected))}", f"actual = {read}"]
        if (unjudged := np.asarray(mismatch.exempt)).any():
            lines.append(f"actual = np.where({numpy_literal(unjudged)}, expected, actual)")
        tolerance = f"rtol=0, atol={mismatch.tolerance:.3g}"
        widened = f"np.{wide(expected).dtype}(actual)"
        return [*lines, f"np.testing.assert_allclose({widened}, expected, {tolerance})"]
