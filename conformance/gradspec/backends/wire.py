"""Sends a message to or from the backend's process. `pickle.load` receives it.

The arrays and facts of a case are many and small, and their own ways to be pickled are slow.
"""

from __future__ import annotations

import copyreg
import pickle
from functools import lru_cache
from typing import IO, Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import Aspect, Fact


def _from_array(array: Array) -> Any:
    if array.dtype.kind not in "bifc":  # Only these are sure to be named by their `str`.
        return array.__reduce__()
    return np.ndarray, (array.shape, array.dtype.str, bytearray(array.tobytes()))


def _from_fact(fact: Fact) -> Any:
    return _to_fact, (fact.aspect._name_, fact.subject, fact.step, fact.other)


@lru_cache(maxsize=1024)
def _to_fact(aspect: str, subject: str, step: int | None, other: str | None) -> Fact:
    return Fact(Aspect[aspect], subject, step, other)


class _Pickler(pickle.Pickler):
    dispatch_table = copyreg.dispatch_table | {np.ndarray: _from_array, Fact: _from_fact}


def send(message: object, pipe: IO[bytes]) -> None:
    _Pickler(pipe, pickle.HIGHEST_PROTOCOL).dump(message)
    pipe.flush()
