"""Runs steps by executing the very code that they print as."""

from __future__ import annotations

import contextlib
import copy
import math
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from gradspec.eager.storage import Footprint, footprint
from gradspec.model.arrays import Array, dtype_named, name_of
from gradspec.model.extensions import FUNCTIONS
from gradspec.model.program import Step

MOST_IN_A_LIST = 16


def travels_as_array(dtype: np.dtype[Any], size: int) -> bool:
    """Where the library is bridged to NumPy."""
    return size > MOST_IN_A_LIST and dtype.kind == "f"


@lru_cache(maxsize=1024)
def compiled(code: str, mode: str = "exec") -> CodeType:
    result: CodeType = compile(code, "<step>", mode)
    return result


class Scope:
    """The tensors of a running program, by name.

    Values travel as lists, which every library and device takes. Large ones travel as arrays
    where the library `is_bridged` to NumPy.
    """

    def __init__(self, torch: Any, device: str = "cpu", *, is_bridged: bool = False) -> None:
        self.torch, self.device, self.is_bridged = torch, device, is_bridged
        self.tensors: dict[str, Any] = {}
        self.globals = {"torch": torch, "inf": math.inf, "nan": math.nan}

    def emptied(self) -> Scope:
        """Another of the same kind."""
        other = copy.copy(self)
        other.tensors = {}
        return other

    def tensor(self, values: Array) -> Any:
        dtype = getattr(self.torch, name_of(values.dtype))
        if values.size == 0:
            return self.torch.zeros(values.shape, dtype=dtype, device=self.device)
        is_bridged = self.is_bridged and travels_as_array(values.dtype, values.size)
        data = np.array(values, order="C") if is_bridged else values.tolist()
        return self.torch.tensor(data, dtype=dtype, device=self.device)

    def buffer(self, name: str, values: Array) -> Any:
        return self.tensor(values)

    def vector(self, name: str, values: Array) -> Any:
        """The cotangent or the direction for a tensor."""
        return self.tensor(values)

    def force(self, tensor: Any) -> None:
        """A lazy device raises only now."""
        self._listed(tensor)

    def _listed(self, tensor: Any) -> Any:
        if self.device == "cpu":
            return tensor.tolist()
        # Recorded, the copy to the CPU would be a use of the tensor, which autograd may refuse.
        with getattr(self.torch, "no_grad", contextlib.nullcontext)():
            return tensor.tolist()

    def footprints(self, tensor: Any) -> list[Footprint]:
        """One for each copy of its values, or none if that cannot be seen."""
        return [found] if (found := footprint(tensor)) else []

    def read(self, tensor: Any) -> Array:
        dtype = dtype_named(str(tensor.dtype))
        if getattr(tensor, "_is_zerotensor", bool)():  # PyTorch's zeros that have no memory.
            return np.zeros(tensor.shape, dtype)
        if self.is_bridged and travels_as_array(dtype, tensor.numel()):
            return np.array(tensor.numpy(force=True), order="C")
        values = np.array(self._listed(tensor), dtype)
        return values if values.size else values.reshape(tensor.shape)

    def read_copies(self, tensor: Any) -> list[Array]:
        """A tensor subclass may hold its values more than once."""
        return [self.read(tensor)]

    def evaluate(self, step: Step) -> Any:
        """What the step's call gives. A statement gives whatever its target then names."""
        if not step.no_grad:
            return self._call(step)
        with self.torch.no_grad():
            return self._call(step)

    def _call(self, step: Step) -> Any:
        if step.op in FUNCTIONS and step.op not in self.globals:
            exec(compiled(FUNCTIONS[step.op]), self.globals)
        if not step.is_statement:
            return eval(compiled(step.code, "eval"), self.globals, self.tensors)
        exec(compiled(step.code), self.globals, self.tensors)
        return self.tensors[step.args[0].name]

    def run(self, step: Step) -> Any:
        value = self.evaluate(step)
        self.assign(step, value)
        return value

    def assign(self, step: Step, value: Any) -> None:
        if isinstance(step.result, str):
            self.tensors[step.result] = value
        elif step.result is not None:
            self.tensors.update(zip(step.result, value, strict=True))
