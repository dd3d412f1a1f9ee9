"""The live tensors of a program that is being drawn, and the steps that may join it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradspec.cases.builder import Builder, Inapplicable, Refused, require
from gradspec.cases.operators.description import Call, Operand
from gradspec.cases.programs.parts import VIEWS
from gradspec.cases.search.fitting import small_calls
from gradspec.cases.search.rng import Rng
from gradspec.cases.search.strides import open_results, reads_strides
from gradspec.cases.values.layouts import LAYOUTS, LAZY_LAYOUTS, lay_out
from gradspec.cases.values.operands import values_of
from gradspec.model.arrays import Array
from gradspec.model.program import Ref, Step

_LARGEST_VALUE = 100
_MOST_ELEMENTS = 400


class Choices(NamedTuple):
    """What steps are drawn from."""

    views: Collection[str] = VIEWS
    layouts: Sequence[str] = LAYOUTS
    # An operator's calls, for a first operand of that rank or for inputs of their own.
    calls: Callable[[str, int | None], list[Call]] = small_calls


ALL_CHOICES = Choices()


class Pool:
    def __init__(
        self,
        builder: Builder,
        rng: Rng,
        dtype: str,
        choices: Choices = ALL_CHOICES,
        *,
        may_be_refused: bool,
    ) -> None:
        self.builder, self.rng, self.dtype, self.choices = builder, rng, dtype, choices
        self.is_complex = "complex" in dtype
        # Whether the program may be one that a backend is allowed to refuse.
        self.may_be_refused = may_be_refused
        # What later steps may use, the oldest first.
        self.live: list[str] = []
        # What no step may use, and the program returns.
        self.finished: list[str] = []
        self.open_strides: set[str] = set()
        self._numbers = itertools.count()

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def attempt(self, add: Callable[[], object], tries: int = 1) -> bool:
        for _ in range(tries):
            before = list(self.live), list(self.finished)
            try:
                with self.builder.tentatively():
                    add()
                return True
            except (Inapplicable, Refused):
                self.live, self.finished = before
        return False

    def floating(self) -> list[str]:
        return [name for name in self.live if self.builder[name].dtype.can_require_grad]

    def aliases(self, name: str) -> list[str]:
        memory = self.builder[name].storage
        return [each for each in self.live if each != name and self.builder[each].storage is memory]

    def writable(self, *, recorded: bool = True) -> list[str]:
        saved = (
            set() if self.may_be_refused else {counter for counter, _ in self.builder.audit.saved}
        )

        def may_write(name: str) -> bool:
            tensor = self.builder[name]
            base = tensor.origin.base if tensor.origin else tensor
            is_protected = recorded and base.requires_grad and base.is_leaf
            return not (is_protected or tensor.counter in saved or tensor.geometry.is_expanded)

        return [name for name in self.floating() if may_write(name)]

    def recent(self, names: Sequence[str]) -> str:
        """Favours the newest, so that steps build on each other."""
        require(names)
        return names[-1 - min(self.rng.below(len(names)), self.rng.below(len(names)))]

    def values(self, operand: Operand, name: str) -> Array:
        indices = self.rng.pick(["plain", "negative", "duplicates"]) if operand.indices else ""
        choices = {"dtype": self.dtype, "indices": indices}
        return values_of([operand], f"{self.builder.seed}/{name}", choices, [])[0]

    def input(self, operand: Operand, *, tracked: bool, may_be_strided: bool = True) -> Ref:
        name, structure = self.name("x"), operand.structure
        layouts = (*self.choices.layouts, *LAZY_LAYOUTS * self.is_complex)
        layout = self.rng.pick(layouts) if may_be_strided and self.rng.chance(25) else None
        laid_out = lay_out(self.values(operand, name), layout, structure.dims if structure else 0)
        if structure and structure.project:
            self.builder.projections[name] = structure.project
        view = laid_out.view(name, name)
        return self.builder.input(name, laid_out.buffer, tracked=tracked, view=view)

    def compute(self, step: Step, stem: str = "y") -> list[str]:
        """Adds a step that writes nothing, and names its results."""
        result = self.builder.peek(step)
        require(result is not None)
        several = isinstance(result, tuple)
        names = [self.name(stem) for _ in (result if several else [result])]
        require(names)
        self.add(replace(step, result=tuple(names) if several else names[0]))
        for name in names:
            dtype = self.builder[name].dtype
            is_final = dtype.name == "int64" or (dtype.is_complex and not self.is_complex)
            (self.finished if is_final else self.live).append(name)
        return names

    def add(self, step: Step) -> None:
        builder = self.builder
        require(not (reads_strides(step) and step.operands[0] in self.open_strides))
        builder.do(step)
        self.open_strides |= open_results(step, builder.scope.tensors, self.open_strides)
        for name in step.results + step.targets:
            tensor = builder[name]
            require(0 < tensor.numel() <= _MOST_ELEMENTS)
            if tensor.dtype.can_require_grad:
                require(
                    self.dtype in (tensor.dtype.name, tensor.dtype.to_real().name)
                    or (self.is_complex and tensor.dtype.to_complex().name == self.dtype)
                )
                require(step.is_inseparable or (np.abs(tensor.array) < _LARGEST_VALUE).all())
        self.require_sound()

    def require_sound(self) -> None:
        audit = self.builder.audit
        require(not audit.is_ambiguous)
        require(self.may_be_refused or not (audit.waived or audit.has_stale_tensor))
