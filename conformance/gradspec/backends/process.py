"""The parent's side of the backend's process. A crash or a hang there costs one case."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from gradreport.results import Backend
from gradspec.backends import FinalOutcome, Inquiry, Outcome, probe, registration, wire
from gradspec.backends.asking import asked_of
from gradspec.backends.guarded import guarded
from gradspec.backends.lost_device import with_lost_device
from gradspec.backends.pytorch.transforms import COMPILE
from gradspec.model.errors import UsageError
from gradspec.model.example import Example
from gradspec.model.modes import Mode, Way
from gradspec.model.observation import Crash, Translation, Unsupported
from gradspec.model.program import Program

# Importing a framework, waking its device and a compiler's first graph can outlast any case.
LEAST_SECONDS_TO_START = 30
_SECONDS_FOR_A_FIRST_GRAPH = 600
_SECONDS_TO_EXIT = 10
_SECONDS_TO_GATHER = 0.2
# For a framework that hoards. tinygrad keeps several megabytes for each case.
_CASES_OF_A_PROCESS = 300
_CLOSED = object()


class Recordable(Protocol):
    """A user's file, which is run in the backend's process."""

    @property
    def path(self) -> Path: ...

    def recorded(self) -> object: ...


def _wake_without_preempting() -> None:
    """On a shared core, a switch for every reply would keep both processes' caches cold."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # It holds for the calling thread alone.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class _Child:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._resources = resources = contextlib.ExitStack()
        self.log = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (see `stop`)
        command = [sys.executable, "-m", "gradspec.backends.child", *arguments]
        pipe = subprocess.PIPE
        self.process = resources.enter_context(
            guarded(command, stdin=pipe, stdout=pipe, stderr=self.log)
        )
        self.replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._gathered: deque[Any] = deque()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        _wake_without_preempting()
        with self.process.stdout as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.replies.put(pickle.load(pipe))
        self.replies.put(_CLOSED)

    def send(self, message: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` then reports the death.
            wire.send(message, self.process.stdin)

    def gather(self, count: int) -> None:
        """On a shared core, to judge each reply as it comes would keep both sides' caches cold."""
        gathered, deadline = self._gathered, time.monotonic() + _SECONDS_TO_GATHER
        if gathered:
            return
        with contextlib.suppress(queue.Empty):
            while len(gathered) < count and not (gathered and gathered[-1] is _CLOSED):
                gathered.append(self.replies.get(timeout=max(deadline - time.monotonic(), 0)))

    def receive(self, seconds: float) -> Any:
        reply = self._next(seconds)
        if not isinstance(reply, Translation):
            return reply
        outcome = self._next(seconds)
        return replace(outcome, translation=reply) if isinstance(outcome, Crash) else outcome

    def _next(self, seconds: float) -> Any:
        try:
            reply = self._gathered.popleft() if self._gathered else self.replies.get(True, seconds)
        except queue.Empty:
            return Crash(f"the backend gave no answer in {seconds:g} seconds", hung=True)
        return Crash(self._cause_of_death()) if reply is _CLOSED else reply

    def _cause_of_death(self) -> str:
        try:
            status = self.process.wait(_SECONDS_TO_EXIT)
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        except subprocess.TimeoutExpired:
            status, how = 0, "it hung on its way out"
        if status == -signal.SIGTERM:
            time.sleep(1)  # If a scheduler is ending the whole job, our turn comes next.
        self.log.seek(0)
        last_words = self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"the backend's process ended ({how})" + (f": {last_words}" if last_words else "")

    def stop(self) -> None:
        assert self.process.stdin
        self._resources.close()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()


_head_starts: dict[tuple[str, ...], _Child] = {}


@contextlib.contextmanager
def head_start(*arguments: str) -> Iterator[None]:
    """Lets a backend import while we select cases. The next `BackendProcess` takes it over."""
    _head_starts[arguments] = _Child(arguments)
    try:
        yield
    finally:
        if unused := _head_starts.pop(arguments, None):
            unused.stop()


def _outcome(subject: Program | Example, answer: Outcome | FinalOutcome) -> Outcome:
    return with_lost_device(subject, answer.outcome) if isinstance(answer, FinalOutcome) else answer


def _up_to(order: int, backend: Backend) -> Backend:
    if not backend.abilities or backend.abilities.order <= order:
        return backend
    return replace(backend, abilities=replace(backend.abilities, order=order))


class BackendProcess:
    def __init__(
        self,
        name: str,
        device: str,
        imports: Sequence[str],
        timeout: float,
        start_timeout: float | None = None,
        order: int = 2,
    ) -> None:
        """Is asked for derivatives up to `order`. Raises `UsageError` if it cannot start."""
        self._arguments, self._timeout = (name, device, *imports), timeout
        self._start_timeout = start_timeout or max(timeout, LEAST_SECONDS_TO_START)
        self._child: _Child | None = None
        # Set once a start has hung, as each further try would take as long.
        self._given_up: str | None = None
        # Whether the process has run nothing that could have damaged it.
        self._is_fresh = True
        # The latest crash that its case did not repeat in a fresh process.
        self.stray_crash: Crash | None = None
        self._order, self._cases_served = order, 0
        self.declared = self._start()
        # The backend as it is judged.
        self.backend = _up_to(order, self.declared)

    def _start(self) -> Backend:
        if self._given_up:
            raise UsageError(self._given_up)
        self._child = _head_starts.pop(self._arguments, None) or _Child(self._arguments)
        self._is_fresh, self._cases_served = True, 0
        try:
            return self._greet(self._child)
        except BaseException:
            self.close()
            raise

    def _greet(self, child: _Child) -> Backend:
        greeting = child.receive(self._start_timeout)
        if isinstance(greeting, Crash) and greeting.hung:
            self._given_up = (
                f"the backend cannot start: it was given up after {self._start_timeout:g} seconds "
                "of importing and setting up; --start-timeout gives it longer"
            )
            raise UsageError(self._given_up)
        if isinstance(greeting, Crash):
            raise UsageError(f"the backend cannot start: {greeting.reason}")
        if not isinstance(greeting, Backend):
            raise greeting
        assert greeting.abilities
        way = Way(registration(greeting.name).mode or Mode.VJP)
        doubling = probe.doubling(greeting.abilities.dtypes).in_way(way)
        child.send([self._asked(doubling, greeting)])
        to_compile = _SECONDS_FOR_A_FIRST_GRAPH if greeting.name.startswith(COMPILE) else 0
        answer = child.receive(max(self._timeout, self._start_timeout, to_compile))
        if complaint := probe.complaint(_outcome(doubling, answer)):
            message = f"{greeting.name} on {greeting.device} {complaint}"
            self._given_up = message if isinstance(answer, Crash) and answer.hung else None
            raise UsageError(message)
        return greeting

    def _asked(self, subject: Program | Example, declared: Backend) -> Program | Example:
        judged = _up_to(self._order, declared)
        if judged is declared or isinstance(subject, Example):
            return subject
        return asked_of(judged, subject)

    def observe(
        self,
        subjects: Sequence[Program | Example],
        is_known: Callable[[Program | Example, Crash], object] = lambda subject, crash: False,
    ) -> Generator[Outcome, None, None]:
        """One outcome for each subject. After a crash, the rest go to a new process.

        So does the subject itself if others ran before it, as one of those may have done the harm,
        unless `is_known` says that the crash is its own.
        """
        pending, suspected = list(subjects), None
        if self._cases_served >= _CASES_OF_A_PROCESS and registration(self.backend.name).hoards:
            self.close()
        try:
            while pending:
                self._running().send([self._asked(each, self.declared) for each in pending])
                while pending and self._child:
                    self._child.gather(len(pending))
                    answer = self._child.receive(self._timeout)
                    was_fresh, self._is_fresh = self._is_fresh, False
                    if isinstance(answer, Crash | FinalOutcome):
                        self.close()
                    outcome = _outcome(pending[0], answer)
                    if isinstance(outcome, Crash) and not (
                        was_fresh or is_known(pending[0], outcome)
                    ):
                        suspected = outcome
                        continue
                    if suspected and not isinstance(outcome, Crash):
                        self.stray_crash = suspected
                    suspected = None
                    del pending[0]
                    self._cases_served += 1
                    yield outcome
        finally:
            if pending:  # Abandoned: the answers still to come belong to no later batch.
                self.close()

    def record(self, file: Recordable) -> object:
        assert self._child
        self._child.send([file])
        reply = self._child.receive(self._timeout)
        if isinstance(reply, Crash):
            raise UsageError(f"while running {file.path}, {reply.reason}")
        if isinstance(reply, Exception):
            raise reply
        return reply

    def can_run(self, subject: Program | Example) -> bool:
        """If asking ends the process, running the subject will show why."""
        child = self._running()
        child.send([Inquiry(self._asked(subject, self.declared))])
        if isinstance(answer := child.receive(self._timeout), Crash):
            self.close()
        return not isinstance(answer, Unsupported)

    def _running(self) -> _Child:
        if self._child is None:
            self._start()
        assert self._child
        return self._child

    def observe_one(self, subject: Program | Example) -> Outcome:
        """Not while the outcomes of a batch are still coming."""
        (outcome,) = self.observe([subject])
        return outcome

    def close(self) -> None:
        if self._child:
            self._child.stop()
        self._child = None
