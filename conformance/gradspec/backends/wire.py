"""Sends a message to or from the backend's process. `pickle.load` receives it.

The arrays and facts of a case are many and small, and their own ways to be pickled are slow.
"""

from __future__ import annotations

import copyreg
import pickle
from collections.abc import Callable
from functools import cache, lru_cache
from typing import IO, Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import Aspect, Fact


def _from_array(array: Array) -> Any:
    if not (name := _name_of(array.dtype)):
        return array.__reduce__()
    return np.ndarray, (array.shape, name, bytearray(array.tobytes()))


@lru_cache(maxsize=64)
def _name_of(dtype: np.dtype[Any]) -> str | None:
    """Only some kinds are sure to be named by their `str`."""
    return dtype.str if dtype.kind in "bifc" else None


@lru_cache(maxsize=1024)
def _from_fact(fact: Fact) -> Any:
    return _to_fact, (fact.aspect._name_, fact.subject, fact.step, fact.other)


@lru_cache(maxsize=1024)
def _to_fact(aspect: str, subject: str, step: int | None, other: str | None) -> Fact:
    return Fact(Aspect[aspect], subject, step, other)


@cache
def _from_aspect(aspect: Aspect) -> Any:
    return _to_aspect, (aspect.name,)


@cache
def _to_aspect(name: str) -> Aspect:
    return Aspect[name]


_WAYS: dict[type, Callable[[Any], Any]] = {
    np.ndarray: _from_array,
    Fact: _from_fact,
    Aspect: _from_aspect,
}


class _Pickler(pickle.Pickler):
    dispatch_table = copyreg.dispatch_table | _WAYS


def send(message: object, pipe: IO[bytes]) -> None:
    _Pickler(pipe, pickle.HIGHEST_PROTOCOL).dump(message)
    pipe.flush()
