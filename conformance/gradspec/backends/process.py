"""The parent's side of the backend's process. A crash or a hang there costs one case."""

from __future__ import annotations

import contextlib
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gradreport.results import Backend

from ..errors import UsageError
from ..observation import Crash, Translation
from ..program import Program
from ..spec import Example
from . import LastWords, Outcome, probe
from .transforms import COMPILE

if TYPE_CHECKING:
    from ..checking.user_file import UserFile

# Importing a framework, waking its device and a compiler's first graph can outlast any case.
_SECONDS_TO_START = 600
_CLOSED = object()


class _Child:
    def __init__(self, arguments: Sequence[str]) -> None:
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (see `stop`)
        command = [sys.executable, "-m", "gradspec.backends.child", *arguments]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.log)
        self.replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.replies.put(pickle.load(pipe))
        self.replies.put(_CLOSED)

    def send(self, message: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` then reports the death.
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()

    def receive(self, seconds: float) -> Any:
        reply = self._next(seconds)
        if not isinstance(reply, Translation):
            return reply
        outcome = self._next(seconds)
        return replace(outcome, translation=reply) if isinstance(outcome, Crash) else outcome

    def _next(self, seconds: float) -> Any:
        try:
            reply = self.replies.get(timeout=seconds)
        except queue.Empty:
            return Crash(f"the backend gave no answer in {seconds:g} seconds", hung=True)
        return Crash(self._cause_of_death()) if reply is _CLOSED else reply

    def _cause_of_death(self) -> str:
        status = self.process.wait()
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self.log.seek(0)
        last_words = self.log.read().strip().rpartition("\n")[2]
        return f"the backend's process ended ({how})" + (f": {last_words}" if last_words else "")

    def stop(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        self.log.close()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()


class BackendProcess:
    def __init__(self, name: str, device: str, imports: Sequence[str], timeout: float) -> None:
        """Raises `UsageError` if the backend cannot start."""
        self._arguments, self._timeout = [name, device, *imports], timeout
        self._child: _Child | None = None
        self.backend = self._start()

    def _start(self) -> Backend:
        self._child = _Child(self._arguments)
        try:
            return self._greet(self._child)
        except BaseException:
            self.close()
            raise

    def _greet(self, child: _Child) -> Backend:
        greeting = child.receive(_SECONDS_TO_START)
        if isinstance(greeting, Crash):
            raise UsageError(f"the backend cannot start: {greeting.reason}")
        if not isinstance(greeting, Backend):
            raise greeting
        assert greeting.abilities
        child.send([probe.doubling(greeting.abilities.dtypes)])
        is_compiler = greeting.name.startswith(COMPILE)
        answer = child.receive(max(self._timeout, _SECONDS_TO_START if is_compiler else 30))
        if complaint := probe.complaint(getattr(answer, "outcome", answer)):
            raise UsageError(f"{greeting.name} on {greeting.device} {complaint}")
        return greeting

    def observe(self, subjects: Sequence[Program | Example]) -> Generator[Outcome, None, None]:
        """One outcome for each subject. After a crash, the rest go to a new process."""
        pending = list(subjects)
        try:
            while pending:
                if self._child is None:
                    self._start()
                assert self._child
                self._child.send(pending)
                while pending and self._child:
                    outcome = self._child.receive(self._timeout)
                    del pending[0]
                    if isinstance(outcome, Crash | LastWords):
                        self.close()
                    yield outcome.outcome if isinstance(outcome, LastWords) else outcome
        finally:
            if pending:  # Abandoned: the answers still to come belong to no later batch.
                self.close()

    def record(self, file: UserFile) -> Program:
        assert self._child
        self._child.send([file])
        reply = self._child.receive(self._timeout)
        if isinstance(reply, Crash):
            raise UsageError(f"while running {file.path}, {reply.reason}")
        if not isinstance(reply, Program):
            raise reply
        return reply

    def observe_one(self, subject: Program | Example) -> Outcome:
        """Not while the outcomes of a batch are still coming."""
        (outcome,) = self.observe([subject])
        return outcome

    def close(self) -> None:
        if self._child:
            self._child.stop()
        self._child = None
