"""The reproduction for a framework with an API of its own: the source that ran, and one check."""

from __future__ import annotations

import ast
import re
import textwrap

import numpy as np

from gradspec.backends.adapters.translator import numpy_literal
from gradspec.model.facts import DERIVATIVES, SHOWN_BY, Aspect, Phase
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.observation import Translation
from gradspec.model.program import Program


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
    def __init__(self, program: Program, finding: Finding, translation: Translation) -> None:
        self.program, self.finding, self.translation = program, finding, translation

    def lines(self) -> list[str]:
        translation, mismatch = self.translation, self.finding.mismatch
        inputs = [*translation.buffers, *translation.steps[: len(self.program.setup)]]
        inputs += translation.tracking
        if self.finding.symptom is Symptom.MISSING_ERROR:
            complaint = "    raise AssertionError('the last step must raise')"
            run = _indented(self._forward() + self._reading(self.program.returned))
            return [*inputs, "try:", run, "except Exception:", "    pass", "else:", complaint]
        if mismatch:
            return [*inputs, *self._up_to(mismatch.fact.aspect), *self._check(mismatch)]
        if stage := self.finding.stage:
            return [*inputs, *self._raising(None if stage.is_forward else stage.phase)]
        # A crash may be in any of the passes.
        phases = [None, *(each.phase for each in translation.passes)]
        return [line for each in phases for line in (*inputs, *self._raising(each))]

    def _forward(self, *, with_after: bool = True) -> list[str]:
        steps = self.translation.steps
        return steps[
            len(self.program.setup) : len(steps) - len(self.program.after) * (not with_after)
        ]

    def _up_to(self, aspect: Aspect) -> list[str]:
        if aspect in DERIVATIVES:
            passes = self.translation.passes
            return next(each.lines for each in passes if aspect in SHOWN_BY[each.phase])
        return self._forward(with_after=aspect is Aspect.READBACK)

    def _raising(self, phase: Phase | None) -> list[str]:
        if phase is None:
            return self._forward() + self._reading(self.program.returned)
        backward = next(each.lines for each in self.translation.passes if each.phase is phase)
        return [*backward, f"print([{self._read('grad')} for grad in grads if grad is not None])"]

    def _reading(self, names: tuple[str, ...]) -> list[str]:
        return [f"print({self._read(name)})" for name in names]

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
        # A shortest literal stands for its number only in its own dtype.
        lines = [f"expected = {numpy_literal(expected.astype(float))}", f"actual = {read}"]
        if (unjudged := np.asarray(mismatch.exempt)).any():
            lines.append(f"actual = np.where({numpy_literal(unjudged)}, expected, actual)")
        tolerance = f"rtol=0, atol={mismatch.tolerance:.3g}"
        return [*lines, f"np.testing.assert_allclose(np.float64(actual), expected, {tolerance})"]


def _indented(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
