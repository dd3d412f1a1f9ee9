"""The backend's process: takes batches on standard input, and streams outcomes back.

Usage: python -m gradspec.backends.child BACKEND DEVICE [MODULE ...]
"""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import signal
import sys
import warnings
from dataclasses import replace

from gradspec.backends import Adapter, Announcing, FinalOutcome, Inquiry, start_adapter
from gradspec.backends.garbage import collecting_seldom
from gradspec.backends.wire import send
from gradspec.model.errors import UsageError
from gradspec.model.example import Example
from gradspec.model.program import Program


def _start(backend: str, device: str, modules: list[str]) -> Adapter:
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise UsageError(f"cannot import {module!r}: {type(error).__name__}: {error}") from None
    return start_adapter(backend, device)


@collecting_seldom()
def serve(backend: str, device: str, *modules: str) -> None:
    # The pipes become private, so that a backend which prints or reads cannot disturb them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent ends this process.

    # oneDNN would keep a thousand compiled kernels, though few cases share one.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")

    def reply(message: object) -> None:
        send(message, replies)

    gc.disable()  # Importing makes little garbage, and what it leaves stays for good.
    try:
        adapter = _start(backend, device, list(modules))
    except UsageError as error:
        reply(error)
        return
    gc.freeze()
    gc.enable()
    if isinstance(adapter, Announcing):
        adapter.announce = reply
    reply(replace(adapter.backend, imports=list(modules)))
    warnings.simplefilter("ignore")
    while requests.peek(1):
        for subject in pickle.load(requests):
            if isinstance(subject, Inquiry):
                reply(adapter.lack(subject.subject))
                continue
            if not isinstance(subject, Program | Example):  # A user's file.
                reply(subject.recorded())
                continue
            outcome = adapter.observe(subject)
            if not adapter.is_usable():
                reply(FinalOutcome(outcome))
                return
            reply(outcome)


if __name__ == "__main__":
    serve(*sys.argv[1:])
