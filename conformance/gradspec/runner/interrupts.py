"""Ctrl-C, and the signals by which CI cancels a job. All of them raise `KeyboardInterrupt`."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# `timeout` and other wrappers pass on a signal that the whole group has had already.
_SECONDS_OF_ECHO = 1


@dataclass
class _State:
    # `None` outside every `interrupts`.
    allowed: bool | None = None
    received_at: float | None = None


_state = _State()


def _on_signal(*_: object) -> None:
    last, now = _state.received_at, time.monotonic()
    if last is None or now - last > _SECONDS_OF_ECHO:
        _state.received_at = now
        if _state.allowed:
            raise KeyboardInterrupt


@contextmanager
def interrupts(*, allowed: bool) -> Iterator[None]:
    """A signal that comes where none is allowed takes effect on entering a part where one is."""
    with ExitStack() as restore:
        if _state.allowed is None:
            _state.received_at = None
            for number in _SIGNALS:
                if signal.getsignal(number) is not signal.SIG_IGN:  # As `nohup` asks.
                    restore.callback(signal.signal, number, signal.signal(number, _on_signal))
        restore.callback(setattr, _state, "allowed", _state.allowed)
        _state.allowed = allowed
        if allowed and _state.received_at is not None:
            raise KeyboardInterrupt
        yield
