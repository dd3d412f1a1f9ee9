"""Runs steps on the reference."""

from __future__ import annotations

from typing import Any

import refgrad
from gradspec.eager.scope import Scope
from gradspec.model.arrays import Array
from gradspec.model.program import Step
from refgrad.devices import Device
from refgrad.geometry import Geometry, Shape
from refgrad.tensors import Tensor


class ReferenceScope(Scope):
    def __init__(self, device: str = "cpu") -> None:
        super().__init__(refgrad, device)
        self._label = Device(device)

    def tensor(self, values: Array) -> Tensor:
        return Tensor.holding(values, None, self._label)

    def read(self, tensor: Tensor) -> Array:
        return tensor.array.copy()

    def assign(self, step: Step, value: Any) -> None:
        super().assign(step, value)
        for name, strides in zip(step.results, step.strides, strict=False):
            _lay_out(self.tensors[name], strides)


def _lay_out(fresh: Tensor, strides: Shape) -> None:
    layout = Geometry(fresh.geometry.shape, strides)
    if len(strides) == fresh.ndim and layout.is_dense and not fresh.origin:
        fresh.storage.data = Tensor.holding(fresh.array, layout).storage.data
        fresh.geometry = layout
