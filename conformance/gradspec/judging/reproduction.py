"""Writes a failure as a script that needs only the backend, and exits 1 while the fault lasts."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from importlib.machinery import PathFinder

import numpy as np

from gradreport.folder import MARK
from gradreport.results import Backend, Verdict
from refgrad.dtypes import is_floating

from .. import __version__, spec
from ..backends import registration
from ..backends.transforms import source_of
from ..cases.case import Case
from ..observation import FIRST_ORDER, SECOND_ORDER, Aspect, Fact, Translation
from ..program import Program, Step, literal, tuple_of
from .expectation import Expectation
from .finding import Finding, Mismatch, Symptom
from .translated_script import TranslatedScript, needed_of

_LONGEST_COMMENT = 300
_TELLING_WORDS = 40
_AFTER_THE_BODY = (Aspect.VALUE, Aspect.REQUIRES_GRAD, Aspect.SHARES_MEMORY)
_AFTER_ONE_PASS = (Aspect.GRADIENT, Aspect.KEPT, Aspect.COTANGENT_KEPT)


def reproduction(
    case: Case,
    finding: Finding,
    expectation: Expectation | None,
    backend: Backend,
    timeout: float,
    translation: Translation | None = None,
) -> str:
    if isinstance(case.subject, spec.Example):
        body = _example(case.subject, backend.device)
    elif expectation and translation:
        body = TranslatedScript(expectation, finding, translation).lines()
    else:
        assert expectation is not None
        body = _Script(expectation, finding, backend).lines()
    if finding.symptom is Symptom.HANG:
        body = [f"faulthandler.dump_traceback_later({timeout}, exit=True)", "", *body]
    if finding.symptom is Symptom.CHANGED_STATE:
        check = [f"assert {finding.expected}"]
        body += _indented(check) if expectation else check
    source = "\n".join(body)
    details = {
        "Expected": finding.expected,
        "Actual": finding.actual,
        "Finite differences": finding.second_opinion,
    }
    facts = [
        f"{finding.rule or 'Crash'}: {finding.message}",
        *(f"{label}: {text[:_LONGEST_COMMENT]}" for label, text in details.items() if text),
        f"Seen on {backend.name} {backend.version}, device {backend.device}, "
        f"by gradspec {__version__} in {case.id}",
    ]
    standard = {
        "import faulthandler": r"faulthandler\.",
        "import pkgutil": r"pkgutil\.",
        "from contextlib import contextmanager": "@contextmanager",
        "from contextlib import suppress": r"with suppress\(",
        "from itertools import product": r"in product\(",
        "from math import inf, nan": r"\b(inf|nan)\b",
    }
    imports = [line for line, use in standard.items() if re.search(use, source)]
    imports = [line for line in imports if line not in backend.preamble]
    imports += [f"import {name}" for name in backend.imports]
    if module := registration(backend.name).module:
        imports.append("import torch" if module == "torch" else f"import {module} as torch")
    imports += needed_of(backend.preamble, source) if translation else backend.preamble
    if _needs_the_current_folder("\n".join([*imports, source])):
        imports = ["import sys", 'sys.path.insert(0, "")  # As in the run.', *imports]
    # `ascii` keeps a backend's words on their comment line.
    comments = [f"# {ascii(fact)[1:-1]}" for fact in facts]
    return "\n".join([MARK, *comments, *imports, "", source]).rstrip() + "\n"


def _needs_the_current_folder(source: str) -> bool:
    """The backend's process looks for modules there, and a script does not."""
    names = re.findall(r"(?:^\s*(?:import|from) |resolve_name\(')(\w+)", source, re.MULTILINE)
    return any(PathFinder.find_spec(name, [os.curdir]) for name in names)


def _example(example: spec.Example, device: str) -> list[str]:
    lines = [f"\n{code}\n" for name, code in spec.helpers().items() if f"{name}(" in example.code]
    if device != "cpu":
        lines += [f"torch.set_default_device({device!r})", ""]
    return [*lines, example.code]


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _function(signature: str, body: Sequence[str]) -> list[str]:
    return ["", f"def {signature}:", *_indented(body), ""]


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


class _Script:
    """A program as `inputs`, `program`, `after`, `cotangents` and `order`, then the one check."""

    def __init__(self, expectation: Expectation, finding: Finding, backend: Backend) -> None:
        self.expectation, self.finding, self.device = expectation, finding, backend.device
        self.transform, self.order = (
            source_of(backend.name),
            backend.abilities.order if backend.abilities else 2,
        )
        self.is_forward_mode = backend.name == "forward"
        self.program: Program = expectation.program
        self.fact = finding.mismatch.fact if finding.mismatch else None
        self.passes = 0 if self.is_forward_mode else self._passes_needed()
        # A transform is given what it was given in the run: a function that returns a tuple.
        returned = self.program.returned
        self.outputs = tuple_of(returned) if self.transform else ", ".join(returned) or "()"

    def _passes_needed(self) -> int:
        """How many of the three backward passes run before the fault shows."""
        if self.fact:
            passes = {Aspect.RECORDED_GRADIENT: 2} | dict.fromkeys(_AFTER_ONE_PASS, 1)
            return 3 if self.fact.aspect in SECOND_ORDER else passes.get(self.fact.aspect, 0)
        if self.finding.stage is not None:
            return max(self.finding.stage - len(self.program.steps) + 1, 0)
        most = 1 if self.order == 1 else 3 if self.program.directions else 2
        return most if self.program.cotangents else 0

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
        if self.passes:
            cotangents = [self._cotangent(name) for name in program.cotangents]
            lines += ["", f"cotangents = {tuple_of(cotangents)}"]
            lines += ["order = 2"] if self.passes > 1 else []
        return [*lines, "", 'if __name__ == "__main__":', *_indented(self._main())]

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

    def _cotangent(self, name: str) -> str:
        values = self.program.cotangents[name]
        shape = np.shape(self.expectation.facts[Fact(Aspect.VALUE, name)])
        code = literal(values, *self._on_device())
        return code if values.shape == shape else f"{code}.expand{shape}"

    def _on_device(self) -> list[str]:
        return [] if self.device == "cpu" else [f"device={self.device!r}"]

    def _main(self) -> list[str]:
        program = self.program
        lines = [f"{_listed(program.inputs)} = inputs({self.device!r})"]
        if self.transform and "device" in self.transform:
            lines.append(f"device = {self.device!r}")
        if self.is_forward_mode:
            return [*lines, *self._duals(), *_indented(self._verdict(self._run()))]
        return lines + self._verdict(self._run())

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
        run += self._backward()
        if self.device != "cpu" and not self.finding.mismatch:
            late = [*program.returned, *program.inputs, *["*grads"] * bool(self.passes)]
            run += [
                f"for each in {tuple_of(late)}:",
                "    each is None or each.tolist()  # Runs it.",
            ]
        return run

    def _verdict(self, run: list[str]) -> list[str]:
        """The lines that run the program, and fail if the fault is there."""
        refusal, mismatch = self.expectation.raised, self.finding.mismatch
        if refusal and self.finding.symptom is Symptom.MISSING_ERROR:
            complaint = "raise AssertionError('the last step must raise')"
            return [
                "try:",
                *_indented(run),
                "except Exception:",
                "    pass",
                "else:",
                f"    {complaint}",
            ]
        may_raise = refusal or self.expectation.audit.waived
        if may_raise and self.finding.stage is not None and self.finding.verdict is Verdict.FAIL:
            kind, _, message = str(self.finding.actual).partition(": ")
            words = message.partition("\n")[0][:_TELLING_WORDS]
            differs = (
                f"{words!r} not in str(error)" if words else f"type(error).__name__ != {kind!r}"
            )
            return [
                "try:",
                *_indented(run),
                "except Exception as error:  # A refusal is right, but this error is none.",
                f"    assert {differs}, error",
            ]
        check = self._check(mismatch) if mismatch and mismatch.fact.step is None else []
        if refusal:
            return [f"with suppress({refusal.types[0]}):", *_indented(run), *check]
        if may_raise and self.finding.symptom is not Symptom.UNEXPECTED_ERROR:
            allowed = (
                "with suppress(IndexError, RuntimeError):  # Refusing this program is right too."
            )
            return [allowed, *_indented(run + check)]
        return run + check

    def _duals(self) -> list[str]:
        duals = [
            f"{name} = forward_ad.make_dual({name}, {literal(each, *self._on_device())})"
            for name, each in self.program.directions.items()
        ]
        return [
            "from torch.autograd import forward_ad",
            "with forward_ad.dual_level():",
            *_indented(duals),
        ]

    def _backward(self) -> list[str]:
        program = self.program
        outputs, tracked = tuple_of(list(program.cotangents)), tuple_of(program.tracked)
        first = f"torch.autograd.grad({outputs}, {tracked}, cotangents, allow_unused=True"
        if self.passes < 2:
            return [f"grads = {first})"] * self.passes
        lines = [
            f"{first}, retain_graph=True)",
            "cotangents = tuple(each.requires_grad_() for each in cotangents)",
            f"grads = {first}, create_graph=True)",
        ]
        if self.passes == 2:
            return lines
        directions = [literal(each, *self._on_device()) for each in program.directions.values()]
        return [
            *lines,
            f"directions = {tuple_of(directions)}",
            "slope = sum((g * d).sum() for g, d in zip(grads, directions) if g is not None)",
            f"by = {tracked} + cotangents",
            "grads = [None] * len(by)",
            "if getattr(slope, 'requires_grad', False):",
            "    grads = torch.autograd.grad(slope, by, allow_unused=True)",
        ]

    def _check(self, mismatch: Mismatch) -> list[str]:
        fact, expected, program = mismatch.fact, mismatch.expected, self.program
        if fact.aspect is Aspect.SHARES_MEMORY:
            return _shares_memory(fact, bool(expected))
        if isinstance(expected, bool):
            return [f"assert {fact.subject}.requires_grad is {expected}"]
        lines, actual = [f"expected = {literal(expected)}"], fact.subject
        if fact.aspect is Aspect.COTANGENT_KEPT:
            actual = f"cotangents[{list(program.cotangents).index(fact.subject)}]"
        if fact.aspect in FIRST_ORDER + SECOND_ORDER:
            if fact.aspect is Aspect.COTANGENT_GRADIENT:
                position = len(program.tracked) + list(program.cotangents).index(fact.subject)
            else:
                position = program.tracked.index(fact.subject)
            grad = f"grads[{position}]"
            actual = f"(torch.zeros_like(expected) if {grad} is None else {grad})"
        if fact.aspect is Aspect.TANGENT:
            lines.append(f"tangent = forward_ad.unpack_dual({fact.subject}).tangent")
            actual = "(torch.zeros_like(expected) if tangent is None else tangent)"
        lines += [
            f"actual = {actual}.detach().cpu()",
            "assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), actual",
        ]
        if (exempt := np.asarray(mismatch.exempt)).any():
            lines.append(f"actual = torch.where({literal(exempt)}, expected, actual)")
        tolerance = f"rtol=0, atol={mismatch.allowance:.3g}, equal_nan=True"
        close = f"torch.allclose(actual, expected, {tolerance})"
        holds = close if is_floating(expected) else "torch.equal(actual, expected)"
        return [*lines, f"assert {holds}, (actual.clone().tolist(), expected.tolist())"]
