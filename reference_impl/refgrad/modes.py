"""Grad mode: whether the current thread records operations (FLAG-6)."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class _Mode(threading.local):
    recording = True


_mode = _Mode()


def is_grad_enabled() -> bool:
    return _mode.recording


@contextmanager
def recording(enabled: bool) -> Iterator[None]:
    previous, _mode.recording = _mode.recording, enabled
    try:
        yield
    finally:
        _mode.recording = previous


def no_grad() -> AbstractContextManager[None]:
    return recording(False)


def enable_grad() -> AbstractContextManager[None]:
    return recording(True)
