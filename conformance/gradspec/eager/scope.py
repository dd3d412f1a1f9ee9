"""Runs steps by executing the very code that they print as."""

from __future__ import annotations

import math
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from gradspec.model.arrays import Array, dtype_named, name_of
from gradspec.model.program import Step


@lru_cache(maxsize=1024)
def compiled(code: str, mode: str = "exec") -> CodeType:
    result: CodeType = compile(code, "<step>", mode)
    return result


class Scope:
    """The tensors of a running program, by name."""

    def __init__(self, torch: Any, device: str = "cpu") -> None:
        self.torch, self.device = torch, device
        self.tensors: dict[str, Any] = {}
        self.globals = {"torch": torch, "inf": math.inf, "nan": math.nan}

    def tensor(self, values: Array) -> Any:
        dtype = getattr(self.torch, name_of(values.dtype))
        if values.size == 0:
            return self.torch.zeros(values.shape, dtype=dtype, device=self.device)
        return self.torch.tensor(values.tolist(), dtype=dtype, device=self.device)

    @staticmethod
    def read(tensor: Any) -> Array:
        dtype = dtype_named(str(tensor.dtype))
        if getattr(tensor, "_is_zerotensor", bool)():  # PyTorch's zeros that have no memory.
            return np.zeros(tensor.shape, dtype)
        return np.array(tensor.tolist(), dtype).reshape(tensor.shape)

    def evaluate(self, step: Step) -> Any:
        """What the step's call gives. A statement gives whatever its target then names."""
        if not step.no_grad:
            return self._call(step)
        with self.torch.no_grad():
            return self._call(step)

    def _call(self, step: Step) -> Any:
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
