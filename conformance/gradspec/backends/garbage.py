"""Freeing memory, in a process that imports much and then makes many small objects."""

from __future__ import annotations

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# By default it runs every 700 objects, and that takes a fifth of the time of importing PyTorch.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


@contextmanager
def collecting_seldom(every: int = _OBJECTS_BETWEEN_COLLECTIONS) -> Iterator[None]:
    """With 0, never."""
    before = gc.get_threshold()
    gc.set_threshold(every)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def release_free_memory() -> None:
    """glibc keeps the pages that large tensors have left free."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
