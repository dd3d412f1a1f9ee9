"""The reproduction for anything with PyTorch's API: the code that ran, and one check."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gradreport.results import Backend
from gradspec.backends.asking import asked_of
from gradspec.backends.pytorch.surroundings import surroundings_of
from gradspec.backends.pytorch.transforms import source_of
from gradspec.model import calls
from gradspec.model.arrays import Array
from gradspec.model.derivatives import tuple_of
from gradspec.model.facts import DERIVATIVES, OF_SECOND_ORDER, SHOWN_BY, Aspect, Fact, Phase, Stage
from gradspec.model.finding import Finding, Symptom
from gradspec.model.functional import WRITERS
from gradspec.model.modes import Mode
from gradspec.model.passes import facts_of, lines_of
from gradspec.model.program import Step, indented, literal
from gradspec.model.vectors import Role, Vectors, vectors_for
from gradspec.oracle.answers import Oracle
from gradspec.triage.reproductions.guarding import guarded, may_refuse
from gradspec.triage.reproductions.reading import Reading

_AFTER_THE_BODY = (Aspect.VALUE, Aspect.REQUIRES_GRAD, Aspect.SHARES_MEMORY)


def _function(signature: str, body: Sequence[str]) -> list[str]:
    return ["", f"def {signature}:", *indented(body), ""]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) > 1 else tuple_of(list(names))


class Script:
    """A program as `inputs`, `program`, `after`, `cotangents` and `order`, then the one check."""

    def __init__(self, oracle: Oracle, finding: Finding, backend: Backend) -> None:
        self.answer, self.finding, self.device = oracle.answer, finding, backend.device
        self.program, self.mode = asked_of(backend, oracle.program), oracle.program.way.mode
        self.transform = source_of(backend.name, self.program.way)
        self.around = surroundings_of(backend, oracle.program)
        self.reading = Reading(self.answer, backend, self.around)
        # A context may raise on the way out, for anything that has happened inside.
        is_placed = finding.stage and finding.stage[:2] != (Phase.SETUP, None)
        self.stage: Stage | None = finding.stage if is_placed else None
        # The fact that is wrong, or that could not be read.
        self.fact = finding.mismatch.fact if finding.mismatch else self.stage and self.stage.read
        # A crash may come from reading any tensor, and a device may raise only then.
        self.reads_all = not self.fact and (not self.stage or self.device != "cpu")
        self.passes = self.program.derivatives[: self._passes_needed()]
        # A transform is given what it was given in the run: a function that returns a tuple.
        returned = self.program.returned
        self.is_whole = bool(self.transform) or self.mode is not Mode.VJP
        self.outputs = tuple_of(returned) if self.is_whole else ", ".join(returned) or "()"

    def _passes_needed(self) -> int:
        """How many of the derivatives are taken before the fault shows."""
        phases = [each.phase for each in self.program.derivatives]
        if self.fact:
            showing = [self.fact.aspect in SHOWN_BY[each] for each in phases]
        elif self.stage:
            showing = [self.stage.phase is each for each in phases]
        else:
            return len(phases)
        return showing.index(True) + 1 if any(showing) else 0

    def lines(self) -> list[str]:
        program = self.program
        inputs, start = ", ".join(program.inputs), len(program.setup)
        lines = _function("inputs(device)", [*self._setup(), f"return {_listed(program.inputs)}"])
        is_checkpointed = self.mode is Mode.CHECKPOINT
        body = calls.body_of(program) if is_checkpointed else self._steps(program.body, start)
        lines = [*program.definitions, *lines]
        lines += _function(f"program({inputs})", [*body, f"return {self.outputs}"])
        if self._runs_after():
            unpack = [
                f"{_listed(program.inputs)} = inputs",
                f"{_listed(program.returned)} = outputs",
            ]
            after = self._steps(program.after, start + len(program.body))
            lines += _function("after(inputs, outputs)", [*unpack, *after])
        if self.mode is Mode.SECOND_CALL:
            lines += ["", *calls.earlier_inputs(program)]
        # `gradspec check` reads these.
        lines += ["", f"mode = {self.mode.value!r}"] * (self.mode is not Mode.VJP)
        if self._has_plain_cotangents:
            cotangents = self._vectors("cotangents", self._given()[0]["cotangents"], is_plain=True)
            is_twice = any(each.phase in OF_SECOND_ORDER for each in self.passes)
            lines += ["", cotangents, *["order = 2"] * is_twice]
        main = self.around.within(self._main())
        return [*lines, "", 'if __name__ == "__main__":', *indented(main)]

    @property
    def _has_plain_cotangents(self) -> bool:
        return bool(self.passes) and self.passes[0].phase not in WRITERS

    def _given(self) -> list[dict[str, Vectors]]:
        """For each pass, the vectors that no earlier one has."""
        found: list[dict[str, Vectors]] = []
        for each in self.passes:
            vectors = vectors_for(self.program, each.phase).items()
            found.append({name: v for name, v in vectors if all(name not in e for e in found)})
        return found

    def _runs_after(self) -> bool:
        early = self.fact and self.fact.aspect in _AFTER_THE_BODY
        return bool(self.program.after) and not early

    def _setup(self) -> list[str]:
        program, lines = self.program, []
        viewed = {name for step in program.setup for name in step.results + step.operands}
        for name, values in program.buffers.items():
            at_once = ".requires_grad_()" * (name in set(program.tracked) - viewed)
            made = self.around.made(name, literal(values, "device=device"))
            lines.append(f"{name} = {made}{at_once}")
        lines += self._steps(program.setup, 0)
        return lines + [f"{name}.requires_grad_()" for name in program.tracked if name in viewed]

    def _steps(self, steps: Sequence[Step], first_stage: int) -> list[str]:
        lines = []
        for stage, step in enumerate(steps, first_stage):
            if self.fact and self.fact.step == stage:
                lines += self._checked_write(step, self.fact)
            else:
                lines += step.lines()
        return lines

    def _checked_write(self, step: Step, fact: Fact) -> list[str]:
        name, mismatch = fact.subject, self.finding.mismatch
        if fact.aspect is Aspect.VERSION_ROSE:
            relation = ">=" if not mismatch else ">" if mismatch.expected else "=="
            check = f"assert {name}._version {relation} version"
            return [f"version = {name}._version", *step.lines(), check]
        if step.is_statement:
            return [f"original = {name}", *step.lines(), f"assert {name} is original"]
        if len(step.targets) == 1:
            return step.lines(f"assert {step.code} is {name}")
        return step.lines(f"assert [*map(id, {step.code})] == [*map(id, {tuple_of(step.targets)})]")

    def _vectors(self, variable: str, vectors: Vectors, *, is_plain: bool = False) -> str:
        def spelt(name: str, values: Array) -> str:
            code = literal(values, *self._on_device())
            if vectors.role is Role.BUFFER:
                return self.around.made(name, code)
            code = code if is_plain else self.around.like(name, code)
            shape = np.shape(self.answer.facts[Fact(Aspect.VALUE, name)])
            is_expanded = vectors.role is Role.COTANGENT and not values.ndim
            return f"{code}.expand({shape})" if is_expanded else code

        return f"{variable} = {tuple_of([spelt(*each) for each in vectors.arrays.items()])}"

    def _on_device(self) -> list[str]:
        return [] if self.device == "cpu" else [f"device={self.device!r}"]

    def _main(self) -> list[str]:
        program = self.program
        lines = [f"{_listed(program.inputs)} = inputs({self.device!r})"]
        run, check = self._run(), self._check()
        if any("(device)" in each for each in run):
            lines.append(f"device = {self.device!r}")
        # A transform may refuse at a time of its own.
        is_whole = self.transform or self.mode.calls_the_body
        phases = list(Phase) if is_whole else [each.phase for each in self.passes]
        is_guarded = self.finding.follows_an_error or may_refuse(self.answer, phases)
        run = guarded(run, check, self.answer, self.finding) if is_guarded else run + check
        if self.finding.symptom is Symptom.CRASH and self.device != "cpu":
            run.append(f"torch.ones(1, device={self.device!r}).tolist()  # Is the device lost?")
        return lines + run

    def _run(self) -> list[str]:
        program = self.program
        function = "transformed" if self.transform else "program"
        call = f"{function}({', '.join(program.inputs)})"
        results = self.outputs
        if self.is_whole:
            results = tuple_of(
                ["_" if each in program.inputs else each for each in program.returned]
            )
        run = [f"{results} = {call}" if program.returned else call]
        if self.mode is Mode.SECOND_CALL:
            run[:0] = calls.earlier_call(program, function)
        if self.transform:
            run[:0] = self.transform.splitlines()
        run += self._read_all(*program.returned, *program.inputs)
        if self._runs_after():
            run.append(f"after({tuple_of(program.inputs)}, {tuple_of(program.returned)})")
            run += self._read_all(*program.returned, *program.inputs)
        for each, given in zip(self.passes, self._given(), strict=True):
            if self._has_plain_cotangents and not self.around:
                given.pop("cotangents", None)
            run += [self._vectors(*vectors) for vectors in given.items()] + lines_of(program, each)
            run += self._read_all("grads")
        return run

    def _read_all(self, *tensors: str) -> list[str]:
        if self.finding.symptom is Symptom.MISSING_ERROR and self.around.subclass:
            # `held` has a check of its own, which is no refusal.
            return self.reading.all_of([f"copies({each})" for each in tensors])
        return self.reading.all_of(tensors) if self.reads_all else []

    def _check(self) -> list[str]:
        fact, program = self.fact, self.program
        if self.finding.symptom is Symptom.MISSING_FACT:
            return self.reading.all_of(program.inputs)
        if not fact or fact.step is not None:
            return []
        tensor = fact.subject
        if fact.aspect is Aspect.COTANGENT_KEPT:
            tensor = f"cotangents[{list(program.cotangents).index(fact.subject)}]"
        if fact.aspect in (*DERIVATIVES, Aspect.PRIMAL, Aspect.UNREACHED):
            is_claim = fact.aspect is Aspect.UNREACHED
            shown = fact._replace(aspect=Aspect.PARTIAL_GRADIENT) if is_claim else fact
            tensor = f"grads[{facts_of(program, self.passes[-1].phase).index(shown)}]"
            if is_claim:
                return [f"assert {tensor} is None, {tensor}"]
        mismatch = self.finding.mismatch
        return self.reading.check(mismatch, tensor) if mismatch else self.reading.of(fact, tensor)
