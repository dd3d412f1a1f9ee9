"""PyTorch's eager mode, on a tensor subclass or inside a context where either is asked for."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from gradspec.backends import Outcome
from gradspec.backends.pytorch import loading
from gradspec.backends.pytorch.declining import is_declined
from gradspec.backends.pytorch.dtypes import refuses_dtype
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.backends.pytorch.subclass_scope import SubclassScope
from gradspec.backends.pytorch.surroundings import named_by, surroundings_of
from gradspec.eager.examples import run_on_device
from gradspec.eager.raising import describe
from gradspec.eager.scope import Scope
from gradspec.eager.whole_body import observe
from gradspec.model.example import Example
from gradspec.model.facts import Phase, Stage
from gradspec.model.observation import ErrorKind, ExampleOutcome, Observation, Unsupported
from gradspec.model.program import Program


class Surrounded(PyTorch):
    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device)
        self.named, self._context = named_by(name), contextlib.nullcontext
        self._unwrappable: set[str] = set()
        with self._state.kept():
            if self.named.context:
                self._context = loading.context_from(self.named.context, self.torch)
            if self.named.subclass:
                loading.require_working_subclass(self.named.subclass, self.torch, device)
                self._leave_out_dtypes(loading.functions_of(self.named.subclass, self.torch))

    def _leave_out_dtypes(self, functions: dict[str, Any]) -> None:
        """Those that `wrap` refuses."""
        assert self.backend.abilities
        dtypes = self.backend.abilities.dtypes
        for dtype in list(dtypes):
            ones = self.torch.ones(2, dtype=getattr(self.torch, dtype), device=self.device)
            try:
                functions["wrap"](ones)
            except Exception as error:
                if refuses_dtype(error):
                    self._unwrappable.add(dtype)
                    dtypes.remove(dtype)

    def lack(self, subject: Program | Example) -> Unsupported | None:
        if lacked := self._unwrappable and self._unwrappable & subject.dtypes:
            return Unsupported(f"`wrap` refuses {min(lacked)}")
        return super().lack(subject)

    def _classify_around(self, error: BaseException) -> ErrorKind:
        return ErrorKind.UNSUPPORTED if is_declined(error) else self.classify(error)

    def _observe(self, subject: Program | Example) -> Outcome:
        outcome: Outcome = Observation() if isinstance(subject, Program) else ExampleOutcome()
        if not self.named.context:
            return self._observe_inside(subject)
        try:
            with self._context():
                outcome = self._observe_inside(subject)
        except Exception as error:
            if isinstance(outcome, Observation | ExampleOutcome):
                stage = Stage(Phase.SETUP, code="with context():")
                return replace(outcome, raised=describe(error, stage, self._classify_around))
        return outcome

    def _observe_inside(self, subject: Program | Example) -> Outcome:
        if isinstance(subject, Program) or not self.named:
            return super()._observe(subject)
        subclass = self.named.subclass
        functions = loading.functions_of(subclass, self.torch) if subclass else None
        return run_on_device(
            subject, self.torch, self.device, self._classify_around, functions, is_declined
        )

    def observe_program(self, program: Program) -> Outcome:
        if not (around := surroundings_of(self.backend, program)):
            return super().observe_program(program)
        scope = (
            SubclassScope(self.torch, self.device, around.subclass)
            if around.subclass
            else Scope(self.torch, self.device)
        )
        return observe(program, scope, self._classify_around)
