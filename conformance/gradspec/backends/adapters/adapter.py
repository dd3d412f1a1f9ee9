"""Runs the source code of a translated program, and notes its facts."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradreport.results import Abilities, Backend
from gradspec.backends import Outcome
from gradspec.backends.adapters.declaration import Framework
from gradspec.backends.adapters.sources import EntryFailed, NoEquivalent
from gradspec.backends.adapters.spelling import filled
from gradspec.backends.adapters.translator import Translator
from gradspec.backends.adapters.validation import mistakes
from gradspec.backends.asking import asked_of
from gradspec.eager.raising import describe
from gradspec.model.arrays import Array, is_complex, is_floating
from gradspec.model.errors import UsageError, first_line
from gradspec.model.example import Example
from gradspec.model.facts import OF_OUTPUTS, Aspect, Fact, Phase, Stage
from gradspec.model.observation import (
    ErrorKind,
    Observation,
    Pass,
    PythonSource,
    Raised,
    Translation,
    Unsupported,
)
from gradspec.model.program import DTYPES, Program, leaves_of

_SOURCE = "<translated>"
_ALWAYS_IMPORTED = ["from math import inf, nan", "import numpy as np"]
# How Python, pybind11 and nanobind say that a call does not fit the function's signature.
_WRONG_CALL = re.compile(
    r"unexpected keyword argument|required (positional|keyword-only) argument|multiple values for"
    r"|takes (from )?\d+ .*positional|positional-only arguments|incompatible function arguments"
    r"|is not (callable|subscriptable)|values to unpack|cannot unpack"
)


class _NotATensor(Exception):
    pass


class Translating:
    def __init__(self, name: str, device: str, framework: Framework) -> None:
        if found := list(mistakes(framework)):
            raise UsageError(f"the adapter {name} has a mistake: {'; '.join(found[:3])}")
        framework = framework.on(device)
        self.framework, self.translator = framework, Translator(framework)
        # Is told each program's source before it runs, which is all that a crash leaves of it.
        self.announce: Callable[[Translation], None] = lambda translation: None
        self.names: dict[str, Any] = {}
        preamble = [*_ALWAYS_IMPORTED, *self._on(name, device), *framework.setup.splitlines()]
        try:
            exec(compile("\n".join(preamble), _SOURCE, "exec"), self.names)
            version = str(eval(framework.version, self.names))
            hardware = eval(framework.hardware, self.names)
        except Exception as error:
            reason = f"{type(error).__name__}: {first_line(error)}"
            raise UsageError(f"the setup of the adapter {name} raised {reason}") from None
        reasons = [each.reason for each in framework.differences]
        if framework.complex_gradients == "conjugate":
            reasons.append("complex gradients and cotangents are the conjugates of PyTorch's")
        abilities = Abilities(
            dtypes=[each for each in DTYPES if each in framework.dtypes],
            order=framework.order,
            rules=False,
            operators=framework.mapped,
            once_differentiable=sorted(framework.once_differentiable.split()),
            mutable_views=bool(framework.mutable_views),
            version_checks=bool(framework.version_check),
            by_design=list(dict.fromkeys(reasons)),
            writes=self.translator.writes,
        )
        self.backend = Backend(
            name, version, device, [], abilities, preamble, hardware and str(hardware)
        )

    def _on(self, name: str, device: str) -> list[str]:
        without = "" if device == "cpu" else None
        spelling = self.framework.device
        try:
            source = filled(spelling, device=device) if spelling else without
        except Exception as error:
            reason = f"{type(error).__name__}: {first_line(error)}"
            raise UsageError(f"`device` of the adapter {name} raised {reason}") from None
        if source is None:
            raise UsageError(f"the adapter {name} has no device {device!r}")
        return source.splitlines()

    def lack(self, subject: Program | Example) -> Unsupported | None:
        translated = self._translated(subject)
        return translated if isinstance(translated, Unsupported) else None

    def observe(self, subject: Program | Example) -> Outcome:
        translated = self._translated(subject)
        if not isinstance(translated, _Run):
            return translated
        self.announce(translated.translation)
        return translated.observe()

    def _translated(self, subject: Program | Example) -> _Run | Unsupported | Observation:
        if isinstance(subject, Example):
            return Unsupported("the spec's examples need PyTorch's API")
        device = self.backend.device.partition(":")[0]
        if subject.is_large and device in self.framework.too_slow_on.split():
            return Unsupported(f"device {device} is too slow for a large case")
        program = asked_of(self.backend, subject)
        try:
            return _Run(self, program, self.translator.translate(program))
        except NoEquivalent as lack:
            return Unsupported(str(lack))
        except EntryFailed as error:
            raised = Raised(Stage(Phase.SETUP), ("its entry",), str(error), ErrorKind.MISTAKE)
            return Observation(raised=raised)

    def is_usable(self) -> bool:
        return True


class _Run:
    """Each order starts from new inputs, since the program may write to them."""

    def __init__(self, adapter: Translating, program: Program, translation: PythonSource) -> None:
        self.adapter, self.program, self.translation = adapter, program, translation
        self.observation = Observation(translation=translation)
        self.stage, self.is_located = Stage(Phase.SETUP), True

    def observe(self) -> Observation:
        try:
            self._forward()
            if self.translation.passes and self._fit_cotangents():
                for each in self.translation.passes:
                    self._differentiate(each)
        except Exception as error:
            raised = describe(error, self.stage, self._classify)
            self.observation.raised = replace(raised, is_located=self.is_located)
        return self.observation

    def _forward(self) -> None:
        program = self.program
        self._make_inputs()
        self._steps(Phase.BODY)
        self.is_located = False  # A lazy framework raises only when a result is read.
        self._run(self.translation.compiled)
        for name in () if program.outputs else program.returned:
            parts = [self._read(each) for each in leaves_of([self.names.get(name)])]
            if len(parts) == 1:  # A declared difference may say what an invalid call gives.
                self.observation.facts[Fact(Aspect.VALUE, name)] = parts[0]
        self._note(Aspect.VALUE, program.outputs + program.inputs)
        if program.after:
            self.is_located = True
            self._steps(Phase.AFTER)
            self.is_located = False
            self._note(Aspect.READBACK, program.outputs + program.inputs)

    def _fit_cotangents(self) -> bool:
        """Gives them the results' dtypes and declared shapes. Any other result is simply wrong."""
        aspect = Aspect.READBACK if self.program.after else Aspect.VALUE
        may_reshape = any(each.gives for each in self.translation.by_design)
        results = {}
        for name, (shape, dtype) in self.translation.results.items():
            found = np.asarray(self.observation.facts[Fact(aspect, name)])
            if not is_floating(found) or (found.shape != shape and not may_reshape):
                return False
            if is_complex(found) != dtype.startswith("complex"):
                return False
            has_dtype = found.dtype.name in self.adapter.framework.dtypes
            results[name] = found.shape, found.dtype.name if has_dtype else dtype
        if results != self.translation.results:
            self.translation = self.adapter.translator.translate(self.program, results)
            self.observation.translation = self.translation
        return True

    def _differentiate(self, backward: Pass) -> None:
        phase, lines, facts = backward
        self.is_located = True
        self._make_inputs()
        self.stage = Stage(phase)
        self._run(lines)
        self.is_located = False
        grads, noted = list(self.names["grads"]), self.observation.facts
        if len(grads) != len(facts):
            raise _NotATensor(f"`vjp` gave {len(grads)} gradients for {len(facts)} inputs")
        for fact, grad in zip(facts, grads, strict=True):
            like = self.observation.value_like(fact)
            noted[fact] = np.zeros_like(like) if grad is None else self._read(grad)
            if fact.aspect in OF_OUTPUTS:
                noted[fact] = self._in_programs_dtype(fact.subject, np.asarray(noted[fact]))

    def _in_programs_dtype(self, name: str, grad: Array) -> Array:
        """Undoes our own conversion of the cotangent."""
        is_as_given = grad.dtype.name == self.translation.results[name][1]
        with np.errstate(over="ignore"):
            return grad.astype(self.program.cotangents[name].dtype) if is_as_given else grad

    def _make_inputs(self) -> None:
        self.names = dict(self.adapter.names)
        self._run(self.translation.buffers)
        self._steps(Phase.SETUP)
        self._run(self.translation.tracking)

    def _steps(self, phase: Phase) -> None:
        for stage, _ in self.program.staged(phase):
            assert stage.step is not None
            self.stage = stage
            self._run([self.translation.steps[stage.step]])

    def _run(self, lines: Iterable[str]) -> None:
        exec(compile("\n".join(lines), _SOURCE, "exec"), self.names)

    def _note(self, aspect: Aspect, names: Iterable[str]) -> None:
        for name in names:
            self.observation.facts[Fact(aspect, name)] = self._read(self.names[name])

    def _read(self, tensor: Any) -> Array:
        if tensor is None or isinstance(tensor, tuple | list):
            raise _NotATensor(f"a {type(tensor).__name__} stands where a tensor must")

        def evaluate(spelling: str) -> Any:
            source = compile(spelling.format(tensor="tensor"), _SOURCE, "eval")
            return eval(source, self.adapter.names, {"tensor": tensor})

        values, dtype_name = evaluate(self.translation.to_numpy), self.translation.dtype_name
        return np.array(values, evaluate(dtype_name) if dtype_name else None)

    def _classify(self, error: BaseException) -> ErrorKind:
        framework, text = self.adapter.framework, f"{type(error).__name__}: {error}"
        if _is_mistake(error):
            return ErrorKind.UNSUPPORTED if self.translation.is_refused else ErrorKind.MISTAKE
        if isinstance(error, AttributeError | NameError):
            return ErrorKind.ORDINARY  # A slip in the framework's own code, whatever its words.
        if framework.version_check and re.search(framework.version_check, text):
            return ErrorKind.STALE
        is_forward = self.stage.is_forward and not self.translation.is_refused
        patterns = filter(None, [framework.lacks, framework.refuses if is_forward else None])
        said = any(re.search(each, text) for each in patterns)
        return ErrorKind.UNSUPPORTED if said else ErrorKind.ORDINARY


def _is_mistake(error: BaseException) -> bool:
    """Whether the source code was wrong, so that the framework never got to do its work."""
    frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    while frames[-1].co_name == "__getattr__":
        frames.pop()
    if isinstance(error, _NotATensor) or frames[-1].co_filename == __file__:
        return True
    is_ours = frames[-1].co_filename == _SOURCE
    # Compiled code and `__getattr__` leave no frame here, and can miss names of their own.
    is_misnamed = (
        isinstance(error, AttributeError | NameError) and error.name in frames[-1].co_names
    )
    is_miscalled = isinstance(error, TypeError | ValueError) and _WRONG_CALL.search(str(error))
    # A decorator's frame can stand between a call and the signature that it does not fit.
    return bool((is_ours and is_misnamed) or (is_miscalled and (is_ours or _is_wrapper(frames))))


def _is_wrapper(frames: Sequence[Any]) -> bool:
    """Whether every frame below ours only passes `*args` and `**kwargs` on."""
    ours = [position for position, each in enumerate(frames) if each.co_filename == _SOURCE]
    passes_on = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    return bool(ours) and all(
        each.co_flags & passes_on == passes_on for each in frames[ours[-1] + 1 :]
    )
