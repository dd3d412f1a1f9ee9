"""PyTorch's tensors among a user's values, and as arrays."""

from __future__ import annotations

import dataclasses
import itertools
import keyword
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gradspec.backends.pytorch.eager import import_torch
from gradspec.blackbox.pairs import as_pairs, from_pairs
from gradspec.model.arrays import Array

torch = import_torch()
_REALS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
_FLOATING = (*_REALS, torch.complex128, torch.complex64)


def tensors_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor, after the expression that reaches it."""
    if torch.is_tensor(value):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors_in(each, f"{path}[{key!r}]")
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from tensors_in(getattr(value, field.name, None), f"{path}.{field.name}")


def nodes_behind(tensors: Iterable[Any]) -> set[Any]:
    """Of the autograd graph."""
    seen = {each.grad_fn for each in tensors if each is not None and each.grad_fn}
    waiting = list(seen)
    while waiting:
        earlier = {each for each, _ in waiting.pop().next_functions if each} - seen
        seen |= earlier
        waiting += earlier
    return seen


def fresh_name(label: str, taken: Container[str]) -> str:
    stem = re.sub(r"\W|^(?=\d)", "_", label, flags=re.ASCII)
    names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
    return next(each for each in names if not (each in taken or keyword.iskeyword(each)))


def is_floating(tensor: Any) -> bool:
    """Complex numbers are, too."""
    return tensor.dtype in _FLOATING


def shape_as_read(tensor: Any) -> tuple[int, ...]:
    return (*tensor.shape, 2) if tensor.is_complex() else tuple(tensor.shape)


def bits_of(tensor: Any) -> list[str]:
    """The methods that flip the lazy bits that it has (CPLX-7)."""
    return ["conj"] * tensor.is_conj() + ["_neg_view"] * tensor.is_neg()


def flipped(tensor: Any, bits: Iterable[str]) -> Any:
    for each in bits:
        tensor = getattr(tensor, each)()
    return tensor


def eps_of(tensors: Any) -> float:
    """Of the coarsest."""
    dtypes = {each.dtype for each in tensors if is_floating(each)} or {torch.float64}
    return float(max(torch.finfo(each).eps for each in dtypes))


def values_of(tensor: Any) -> Array:
    """A copy in float64 or complex128."""
    plain = tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense()
    if plain._is_zerotensor():
        return np.zeros(plain.shape, complex if plain.is_complex() else float)
    dtype = torch.complex128 if plain.is_complex() else torch.float64
    return np.array(plain.cpu().to(dtype).numpy(force=True))


def read(tensor: Any) -> Array:
    """A copy in float64, with each complex number as a pair."""
    return as_pairs(values_of(tensor))


def is_unchanged(new: Any, old: Any) -> bool:
    """A NaN that stays one has not changed."""
    return bool(new.shape == old.shape and ((new == old) | (new != new) & (old != old)).all())


def like(example: Any, values: Array) -> Any:
    """Undoes `read`, with the example's dtype and device, and its strides if it has its shape."""
    values = from_pairs(values) if example.is_complex() else values
    made = torch.from_numpy(np.array(values, order="C")).to(example.dtype).to(example.device)
    return torch.empty_like(example).copy_(made) if made.shape == example.shape else made


def widened(tensor: Any, dtype: Any) -> Any:
    dtype = dtype.to_complex() if tensor.is_complex() else dtype
    return tensor.to(dtype) if is_floating(tensor) and tensor.itemsize < dtype.itemsize else tensor


def storage_in(tensor: Any) -> Any:
    """Before 2.0, PyTorch has only typed storages."""
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()


def storage_of(tensor: Any) -> int:
    # The address of the storage object, since all empty storages have the same data pointer.
    return int(storage_in(tensor)._cdata)


def base_of(tensor: Any) -> Any:
    return tensor if tensor._base is None else tensor._base
