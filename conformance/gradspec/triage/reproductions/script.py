"""The reproduction for anything with PyTorch's API: the code that ran, and one check."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gradreport.results import Backend, Verdict
from gradspec.backends.asking import asked_of
from gradspec.backends.pytorch.transforms import source_of
from gradspec.model.arrays import Array, is_floating
from gradspec.model.derivatives import FORWARD_AD, Derivative, tuple_of
from gradspec.model.facts import DERIVATIVES, SHOWN_BY, Aspect, Fact
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.program import Step, literal
from gradspec.oracle.answers import Oracle

_TELLING_WORDS = 40
_AFTER_THE_BODY = (Aspect.VALUE, Aspect.REQUIRES_GRAD, Aspect.SHARES_MEMORY)


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _function(signature: str, body: Sequence[str]) -> list[str]:
    return ["", f"def {signature}:", *indented(body), ""]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) > 1 else tuple_of(list(names))


def _shares_memory(fact: Fact, expected: bool) -> list[str]:
    return [
        "def addresses(t):",
        "    steps = [range(0, n * step or 1, step or 1) for n, step in zip(t.shape, t.stride())]",
        "    return {t.data_ptr() + sum(at) * t.element_size() for at in product(*steps)}",
        f"shared = addresses({fact.subject}) & addresses({fact.other})",
        f"assert {'' if expected else 'not '}shared",
    ]


class Script:
    """A program as `inputs`, `program`, `after`, `cotangents` and `order`, then the one check."""

    def __init__(self, oracle: Oracle, finding: Finding, backend: Backend) -> None:
        self.answer, self.finding, self.device = oracle.answer, finding, backend.device
        self.transform, self.program = source_of(backend.name), asked_of(backend, oracle.program)
        self.fact = finding.mismatch.fact if finding.mismatch else None
        self.passes = self.program.derivatives[: self._passes_needed()]
        # A transform is given what it was given in the run: a function that returns a tuple.
        returned = self.program.returned
        self.outputs = tuple_of(returned) if self.transform else ", ".join(returned) or "()"

    def _passes_needed(self) -> int:
        """How many of the derivatives are taken before the fault shows."""
        phases = [each.phase for each in self.program.derivatives]
        if self.fact:
            showing = [self.fact.aspect in SHOWN_BY[each] for each in phases]
        elif self.finding.stage:
            showing = [self.finding.stage.phase is each for each in phases]
        else:
            return len(phases)
        return showing.index(True) + 1 if any(showing) else 0

    def lines(self) -> list[str]:
        program = self.program
        inputs, start = ", ".join(program.inputs), len(program.setup)
        lines = _function("inputs(device)", [*self._setup(), f"return {_listed(program.inputs)}"])
        body = self._steps(program.body, start)
        lines += _function(f"program({inputs})", [*body, f"return {self.outputs}"])
        if self._runs_after():
            unpack = [
                f"{_listed(program.inputs)} = inputs",
                f"{_listed(program.returned)} = outputs",
            ]
            after = self._steps(program.after, start + len(program.body))
            lines += _function("after(inputs, outputs)", [*unpack, *after])
        if self.passes and self.passes[0].variable == "cotangents":  # `gradspec check` reads these.
            lines += ["", self._vectors(self.passes[0]), *["order = 2"] * (len(self.passes) > 1)]
        return [*lines, "", 'if __name__ == "__main__":', *indented(self._main())]

    def _runs_after(self) -> bool:
        early = self.fact and self.fact.aspect in _AFTER_THE_BODY
        return bool(self.program.after) and not early

    def _setup(self) -> list[str]:
        program, lines = self.program, []
        viewed = {name for step in program.setup for name in step.results + step.operands}
        for name, values in program.buffers.items():
            at_once = ["requires_grad=True"] if name in set(program.tracked) - viewed else []
            lines.append(f"{name} = {literal(values, 'device=device', *at_once)}")
        lines += self._steps(program.setup, 0)
        return lines + [f"{name}.requires_grad_()" for name in program.tracked if name in viewed]

    def _steps(self, steps: Sequence[Step], first_stage: int) -> list[str]:
        lines, mismatch = [], self.finding.mismatch
        for stage, step in enumerate(steps, first_stage):
            if mismatch and mismatch.fact.step == stage:
                lines += self._checked_write(step, mismatch)
            else:
                lines += step.lines()
        return lines

    def _checked_write(self, step: Step, mismatch: Mismatch) -> list[str]:
        fact, rises = mismatch.fact, mismatch.expected
        name = fact.subject
        if fact.aspect is Aspect.VERSION_ROSE:
            relation = ">" if rises else "=="
            check = f"assert {name}._version {relation} version"
            return [f"version = {name}._version", *step.lines(), check]
        if step.is_statement:
            return [f"original = {name}", *step.lines(), f"assert {name} is original"]
        part = f"[{step.targets.index(name)}]" if len(step.targets) > 1 else ""
        return step.lines(f"assert {step.code}{part} is {name}")

    def _vectors(self, derivative: Derivative) -> str:
        def spelt(name: str, values: Array) -> str:
            code = literal(values, *self._on_device())
            shape = np.shape(self.answer.facts[Fact(Aspect.VALUE, name)])
            is_expanded = derivative.variable == "cotangents" and not values.ndim
            return f"{code}.expand({shape})" if is_expanded else code

        vectors = [spelt(name, values) for name, values in derivative.vectors.items()]
        return f"{derivative.variable} = {tuple_of(vectors)}"

    def _on_device(self) -> list[str]:
        return [] if self.device == "cpu" else [f"device={self.device!r}"]

    def _main(self) -> list[str]:
        program = self.program
        lines = [f"{_listed(program.inputs)} = inputs({self.device!r})"]
        if self.transform and "device" in self.transform:
            lines.append(f"device = {self.device!r}")
        run = self._verdict(self._run())
        for each in program.derivatives:
            if duals := each.lines_before_forward():
                run = [
                    self._vectors(each),
                    f"with {FORWARD_AD}.dual_level():",
                    *indented(duals + run),
                ]
        return lines + run

    def _run(self) -> list[str]:
        program = self.program
        call = f"{'transformed' if self.transform else 'program'}({', '.join(program.inputs)})"
        results = self.outputs
        if self.transform:
            results = tuple_of(
                ["_" if each in program.inputs else each for each in program.returned]
            )
        run = [f"{results} = {call}" if program.returned else call]
        if self.transform:
            run[:0] = self.transform.splitlines()
        if self._runs_after():
            run.append(f"after({tuple_of(program.inputs)}, {tuple_of(program.returned)})")
        for each in self.passes:
            run += [self._vectors(each)] * each.of_gradients + each.lines(program.tracked)
        if self.device != "cpu" and not self.finding.mismatch:
            late = [*program.returned, *program.inputs, *["*grads"] * bool(self.passes)]
            run += [
                f"for each in {tuple_of(late)}:",
                "    each is None or each.tolist()  # Runs it.",
            ]
        return run

    def _verdict(self, run: list[str]) -> list[str]:
        """The lines that run the program, and fail if the fault is there."""
        refusal, mismatch = self.answer.refusal, self.finding.mismatch
        if refusal and self.finding.symptom is Symptom.MISSING_ERROR:
            complaint = "raise AssertionError('the last step must raise')"
            return [
                "try:",
                *indented(run),
                "except Exception:",
                "    pass",
                "else:",
                f"    {complaint}",
            ]
        may_raise = refusal or self.answer.allowed_refusals
        if may_raise and self.finding.stage is not None and self.finding.verdict is Verdict.FAIL:
            kind, _, message = str(self.finding.actual).partition(": ")
            words = message.partition("\n")[0][:_TELLING_WORDS]
            differs = (
                f"{words!r} not in str(error)" if words else f"type(error).__name__ != {kind!r}"
            )
            return [
                "try:",
                *indented(run),
                "except Exception as error:  # A refusal is right, but this error is none.",
                f"    assert {differs}, error",
            ]
        check = self._check(mismatch) if mismatch and mismatch.fact.step is None else []
        if refusal:
            return [f"with suppress({refusal.types[0]}):", *indented(run), *check]
        if may_raise and self.finding.symptom is not Symptom.UNEXPECTED_ERROR:
            allowed = (
                "with suppress(IndexError, RuntimeError):  # Refusing this program is right too."
            )
            return [allowed, *indented(run + check)]
        return run + check

    def _check(self, mismatch: Mismatch) -> list[str]:
        fact, expected, program = mismatch.fact, mismatch.expected, self.program
        if fact.aspect is Aspect.SHARES_MEMORY:
            return _shares_memory(fact, bool(expected))
        if isinstance(expected, bool):
            return [f"assert {fact.subject}.requires_grad is {expected}"]
        lines, actual = [f"expected = {literal(expected)}"], fact.subject
        if fact.aspect is Aspect.COTANGENT_KEPT:
            actual = f"cotangents[{list(program.cotangents).index(fact.subject)}]"
        if fact.aspect in DERIVATIVES:
            grad = f"grads[{self.passes[-1].facts(program.tracked).index(fact)}]"
            actual = f"(torch.zeros_like(expected) if {grad} is None else {grad})"
        lines += [
            f"actual = {actual}.detach().cpu()",
            "assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), actual",
        ]
        if (exempt := np.asarray(mismatch.exempt)).any():
            lines.append(f"actual = torch.where({literal(exempt)}, expected, actual)")
        tolerance = f"rtol=0, atol={mismatch.tolerance:.3g}, equal_nan=True"
        close = f"torch.allclose(actual, expected, {tolerance})"
        holds = close if is_floating(expected) else "torch.equal(actual, expected)"
        return [*lines, f"assert {holds}, (actual.clone().tolist(), expected.tolist())"]
