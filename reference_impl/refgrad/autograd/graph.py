"""`torch.autograd.graph`: the ways to take over what is saved (SAVE-7)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..flags import Switch
from ..tensors import Tensor

__all__ = ["allow_mutation_on_saved_tensors", "saved_tensors_hooks"]


def saved_tensors_hooks(
    pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
) -> Switch:
    return Switch(saved_tensor_hooks=(pack_hook, unpack_hook))


def allow_mutation_on_saved_tensors() -> Switch:
    return saved_tensors_hooks(lambda tensor: tensor.clone(), lambda copy: copy)
