"""Runs steps on a tensor subclass, and sees its values and its memory through `unwrap`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gradspec.backends.pytorch.declining import is_declined
from gradspec.backends.pytorch.loading import functions_of
from gradspec.backends.pytorch.surroundings import Subclass
from gradspec.eager.scope import Scope
from gradspec.eager.storage import Footprint, footprint
from gradspec.model.arrays import Array
from gradspec.model.program import Form, Ref, Step

_AS_A_METHOD = {Form.OPERATOR: Form.METHOD, Form.AUGMENTED: Form.INPLACE}


class SubclassScope(Scope):
    def __init__(self, torch: Any, device: str, subclass: Subclass) -> None:
        super().__init__(torch, device)
        self.subclass, self._functions = subclass, functions_of(subclass, torch)
        # What `unwrap` gave is kept, so that no address is used twice.
        self._held: list[Any] = []

    def buffer(self, name: str, values: Array) -> Any:
        made = self.tensor(values)
        return self._functions["wrap"](made) if self.subclass.wraps(name) else made

    def vector(self, name: str, values: Array) -> Any:
        return self._functions["like"](self.tensors[name], self.tensor(values))

    def read(self, tensor: Any) -> Array:
        return self.read_copies(tensor)[0]

    def read_copies(self, tensor: Any) -> list[Array]:
        return [Scope.read(self, each) for each in self._functions["held"](tensor)]

    def force(self, tensor: Any) -> None:
        for each in self._functions["copies"](tensor):
            super().force(each)

    def footprints(self, tensor: Any) -> list[Footprint]:
        """An `unwrap` that computes the values anew says nothing of the memory."""
        first, again = (self._functions["copies"](tensor) for _ in range(2))
        self._held += [first, again]
        found = [footprint(each) for each in first]
        is_memory = all(found) and found == [footprint(each) for each in again]
        return [each for each in found if each and is_memory]

    def evaluate(self, step: Step) -> Any:
        try:
            return super().evaluate(step)
        except TypeError as error:
            if step.form in _AS_A_METHOD and "unsupported operand type" in str(error):
                self._raise_what_is_declined(step)
            raise

    def _raise_what_is_declined(self, step: Step) -> None:
        """Python's operators put their own words in place of any `TypeError`. A method does not."""
        args = step.args if isinstance(step.args[0], Ref) else step.args[::-1]
        try:
            super().evaluate(replace(step, form=_AS_A_METHOD[step.form], args=args))
        except Exception as error:
            if is_declined(error):
                raise
