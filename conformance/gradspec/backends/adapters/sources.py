"""The source code that the fields of an adapter give."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gradspec.backends.adapters.declaration import Framework, Spelling
from gradspec.backends.adapters.spelling import filled
from gradspec.model.arrays import Array, is_complex
from gradspec.model.program import nested


class NoEquivalent(Exception):
    """The program needs something that the adapter does not declare."""


class EntryFailed(Exception):
    """An entry of the adapter raised, or gave what is not source code."""


def numpy_literal(values: Array) -> str:
    """In the widest dtype of its kind, which NumPy has without any extension."""
    if values.size == 0:
        return f"np.zeros({values.shape}{', complex' * is_complex(values)})"
    return f"np.array({nested(values)}{', float' if values.dtype.kind not in 'bifc' else ''})"


def source(field: str, spelling: Spelling, **arguments: Any) -> str:
    try:
        code = filled(spelling, **arguments)
    except Exception as error:
        raise EntryFailed(f"{field}: {type(error).__name__}: {error}") from None
    if not isinstance(code, str):
        raise EntryFailed(f"{field}: it gave {code!r}, which is not source code")
    return code


def tensor_of(framework: Framework, values: Array) -> str:
    dtype = framework.dtypes[values.dtype.name]
    return source("tensor", framework.tensor, array=numpy_literal(values), dtype=dtype)


def tracking(framework: Framework, names: Iterable[str]) -> list[str]:
    track = framework.track
    return [source("track", track, tensor=name) for name in names] if track else []
