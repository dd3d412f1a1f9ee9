"""Devices. The reference computes everything in one place, so a device is a label (GRAPH-16)."""

from __future__ import annotations

import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

from .errors import invalid_call, violation

if TYPE_CHECKING:
    from .tensors import Tensor


class Device(str):
    """Any name will do. As a context, it is the default device."""

    def __new__(cls, type: object, index: int | None = None) -> Device:
        if not isinstance(type, str):
            raise invalid_call(f"expected a device or a dtype, not {type!r}", TypeError)
        name = type if index is None else f"{type}:{index}"
        return super().__new__(cls, name.removesuffix(":0"))

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    def __enter__(self) -> Device:
        _defaults.stack.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _defaults.stack.pop()


CPU = Device("cpu")
# As in PyTorch, nothing can be copied from here to another device.
META = Device("meta")


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack = [CPU]


_defaults = _Defaults()


def get_default_device() -> Device:
    return _defaults.stack[-1]


def set_default_device(device: str | None) -> None:
    _defaults.stack[0] = Device(device or CPU)


def common_device(tensors: Collection[Tensor]) -> Device | None:
    """A 0-d tensor on the CPU goes with any device, and so do the reference's own constants."""
    found = of_numbers = None
    for tensor in tensors:
        device = tensor.storage.device
        if device is found or device is None:
            continue
        if not tensor.geometry.shape and device == CPU:
            of_numbers = device
        elif found is None:
            found = device
        elif device != found:
            message = f"a tensor on {device} is not on the expected device {found}"
            raise violation("GRAPH-16", message)
    return found or of_numbers


def transferred(source: Tensor, destination: str | None) -> Device | None:
    """The device of a copy."""
    if destination and source.device == META != destination:
        raise violation("GRAPH-16", "Cannot copy out of meta tensor; no data", NotImplementedError)
    return Device(destination) if destination else source.storage.device
