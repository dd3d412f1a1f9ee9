"""Finds out which dtypes a device has, in anything with PyTorch's API."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

# One operator that lacks a kernel is for its own cases to show.
_ARITHMETIC: tuple[Callable[[Any], Any], ...] = (lambda x: x * 2, lambda x: x + x)


def dtypes_of(torch: Any, device: str, candidates: Iterable[str]) -> list[str]:
    """A device may hold numbers that it cannot compute with. Indices and masks need no more."""
    place = {} if device == "cpu" else {"device": device}

    def refuses(name: str, use: Callable[[Any], Any]) -> bool:
        dtype = getattr(torch, name)
        try:
            tensor = torch.tensor([1], dtype=dtype, **place)
            use(tensor).tolist()
            return bool(tensor.dtype != dtype)  # Some give float32 to whoever asks for float64.
        except Exception as error:
            return refuses_dtype(error)

    named = [each for each in candidates if hasattr(torch, each)]
    held = [each for each in named if not refuses(each, lambda x: x)]
    floats = [each for each in held if "float" in each or "complex" in each]
    idle = [each for each in floats if all(refuses(each, use) for use in _ARITHMETIC)]
    # If it computes in none, the fault is not with a dtype.
    return held if idle == floats else [each for each in held if each not in idle]


def refuses_dtype(error: BaseException) -> bool:
    """A slip in the backend's code is for the cases to show."""
    is_deliberate = isinstance(error, TypeError | ValueError | RuntimeError)
    return is_deliberate and "INTERNAL ASSERT" not in str(error)
