"""Declares faults, plants them, and lets them change one thing about an operator.

A fault that showed through its planting would flatter the suite. So faults run the real
kernel and then edit its values behind the version counter, or its gradients in a hook on
its own node. Node names, aliasing and saved-tensor checks stay as they were.
"""

from __future__ import annotations

import difflib
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import wraps
from typing import Any
from unittest import mock

import torch
from torch import Tensor

Witness = Callable[[], Any]
Behaviour = Callable[..., Any]
Site = Callable[[Behaviour, ExitStack], None]

# The place of each one's source. They do not promote, so a tensor can stand for a number there.
_CASTS = {"copy_": 1, "_to_copy": 0}


@dataclass(frozen=True)
class Fault:
    name: str
    area: str
    # The operators aimed at. As with a real bug, others that call their kernels may suffer too.
    ops: tuple[str, ...]
    # A small program whose result, or exception, changes once the fault is planted.
    witness: Witness
    summary: str
    site: Site
    behaviour: Behaviour
    # The way of differentiating that it takes to see the fault.
    mode: str = "vjp"


FAULTS: dict[str, Fault] = {}


def fault(
    area: str, ops: str, site: Site, witness: Witness, mode: str = "vjp"
) -> Callable[[Behaviour], Behaviour]:
    """Declares the decorated function as a fault. Spaces separate the names in `ops`."""

    def declare(behaviour: Behaviour) -> Behaviour:
        name, summary = behaviour.__name__, inspect.getdoc(behaviour) or ""
        if name in FAULTS:
            raise ValueError(f"two faults are named {name!r}")
        FAULTS[name] = Fault(
            name,
            area,
            tuple(ops.split()),
            lambda: _plain(witness()),
            summary,
            site,
            behaviour,
            mode,
        )
        return behaviour

    return declare


def plant(name: str) -> ExitStack:
    """Plants a fault until the returned stack is closed. Keep a reference to the stack."""
    if name not in FAULTS:
        nearest = ", ".join(difflib.get_close_matches(name, FAULTS, cutoff=0))
        raise ValueError(f"no fault is named {name!r}; the nearest names are {nearest}")
    with ExitStack() as undo:
        FAULTS[name].site(FAULTS[name].behaviour, undo)
        return undo.pop_all()


class Call:
    """One call of an ATen operator, with its arguments as attributes named by the schema."""

    def __init__(self, kernel: Any, keys: Any, schema: Any, args: Any, kwargs: Any) -> None:
        self._kernel, self._keys, self._schema = kernel, keys, schema
        # The dispatcher leaves out arguments that have their default value.
        self._arguments = {each.name: each.default_value for each in schema.arguments}
        self._arguments.update(zip(list(self._arguments), args, strict=False), **kwargs)
        self._given = args, kwargs

    def __getattr__(self, name: str) -> Any:
        try:
            return self._arguments[name]
        except KeyError:
            raise AttributeError(f"{self._schema.name} has no argument {name!r}") from None

    def real(self, /, **replaced: Any) -> Any:
        """Runs PyTorch's own kernel, with the named arguments replaced."""
        args, kwargs = self._given
        if replaced:
            kwargs = self._arguments | replaced
            args = [kwargs.pop(each.name) for each in self._schema.arguments if not each.kwarg_only]
        return self._kernel.call_boxed(self._keys, *args, **kwargs)


def kernels(*overloads: str) -> Site:
    """The site of a fault in ATen operators. Its function receives a `Call`."""

    def install(behaviour: Behaviour, undo: ExitStack) -> None:
        library = torch.library.Library("aten", "IMPL")
        undo.callback(library._destroy)
        for overload in overloads:
            with warnings.catch_warnings():
                # PyTorch warns of every overridden kernel.
                warnings.simplefilter("ignore")
                library.impl(overload, _wrap(overload, behaviour), "AutogradCPU", with_keyset=True)

    return install


def attribute(owner: Any, name: str) -> Site:
    """The site of a fault in the Python API. Its function receives the original first."""

    def install(behaviour: Behaviour, undo: ExitStack) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return behaviour(original, *args, **kwargs)

        undo.enter_context(mock.patch.object(owner, name, replacement))

    return install


def function_and_methods(name: str, *methods: str) -> Site:
    """The site of a fault in `torch.name`, `Tensor.name` and the other methods given.

    A replaced kernel will not do for these: it cannot pass on a number in a tensor's place.
    """

    def install(behaviour: Behaviour, undo: ExitStack) -> None:
        attribute(torch, name)(behaviour, undo)
        for method in (name, *methods):
            attribute(Tensor, method)(behaviour, undo)

    return install


def _wrap(overload: str, behaviour: Behaviour) -> Behaviour:
    kernel = torch.library.get_kernel(f"aten::{overload}", "AutogradCPU")
    name, _, variant = overload.partition(".")
    schema = getattr(getattr(torch.ops.aten, name), variant or "default")._schema
    # The kernel would raise for such a number, and the suite would catch that and not the fault.
    if torch._C._should_allow_numbers_as_tensors(name) and name not in _CASTS:
        raise ValueError(f"{name} takes a number in a tensor's place; use function_and_methods")

    def wrapper(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (at := _CASTS.get(name)) is not None and not isinstance(args[at], Tensor):
            args = (*args[:at], torch.tensor(args[at], dtype=type(args[at])), *args[at + 1 :])
        call = Call(kernel, keys, schema, args, kwargs)
        # Sparse tensors arrive under the same key, and the faults assume strides.
        if any(isinstance(each, Tensor) and each.layout != torch.strided for each in args):
            return call.real()
        return behaviour(call)

    return wrapper


def _plain(outcome: Any) -> Any:
    if isinstance(outcome, Tensor):
        outcome = outcome.tolist()
    if isinstance(outcome, list | tuple):
        return [_plain(each) for each in outcome]
    if isinstance(outcome, float):
        # Neither NaN's inequality to itself nor a rounding error may pass for a change.
        return "nan" if math.isnan(outcome) else round(outcome, 8)
    return outcome


def overwrite(tensor: Tensor, values: Tensor) -> None:
    """Changes a tensor's values, but not its history or version."""
    tensor.data.copy_(values.detach())


def set_version(tensor: Tensor, version: int) -> None:
    torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))


def amend_gradient(result: Tensor, edge: int, change: Callable[[Tensor, Tensor], Tensor]) -> None:
    """Has the node of `result` send `change(right_gradient, cotangent)` along one edge.

    Edges count the operator's differentiable arguments, constant or not, from zero.
    """

    def hook(gradients: Sequence[Any], cotangents: Sequence[Any]) -> tuple[Any, ...] | None:
        right = gradients[edge]
        if right is None or cotangents[0] is None:
            return None
        wrong = change(right, cotangents[0]).sum_to_size(right.shape).to(right.dtype)
        if right.requires_grad:
            # Whatever a second pass could reach before, it still can.
            wrong = torch.where(torch.tensor(True), wrong, right)
        return (*gradients[:edge], wrong, *gradients[edge + 1 :])

    if result.grad_fn is not None and torch.is_grad_enabled():
        result.grad_fn.register_hook(hook)


def with_derivatives_of(model: Tensor, values: Tensor) -> Tensor:
    """A tensor equal to `values` that has the history of `model`, which must be finite."""
    return values.detach() + (model - model.detach()).to(values.dtype)


def is_permuted(tensor: Tensor) -> bool:
    """Whether a tensor is dense but not row-major, as after a transpose."""
    return not tensor.is_contiguous() and bool(_by_stride(tensor).is_contiguous())


def as_row_major(tensor: Tensor) -> Tensor:
    """What a kernel that ignores strides reads from a permuted tensor."""
    return _by_stride(tensor).reshape(tensor.shape)


def _by_stride(tensor: Tensor) -> Tensor:
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
