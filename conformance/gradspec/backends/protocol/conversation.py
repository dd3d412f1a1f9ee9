"""The lines that pass to and from a backend's program. `BackendProcess` keeps the time."""

from __future__ import annotations

import codecs
import contextlib
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from gradspec.backends.protocol.messages import Malformed
from gradspec.model.errors import UsageError

MOST_BYTES = 64 * 2**20
_BUFFER = 2**16
_SECONDS_TO_EXIT = 5
_LAST_WORDS = 400

Expected = TypeVar("Expected")


class Ended(Exception):
    pass


class Conversation:
    def __init__(self, command: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (see `close`)
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._log, bufsize=_BUFFER
            )
        except OSError as error:
            self._log.close()
            raise UsageError(f"cannot start {command[0]!r}: {error.strerror}") from None

    def ask(self, line: bytes, expected: type[Expected]) -> Expected:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):  # Reading then tells how it ended.
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()
        answer = self._process.stdout.readline(MOST_BYTES + 1)
        if len(answer) > MOST_BYTES:
            raise Malformed(f"the line is longer than {MOST_BYTES // 2**20} MiB")
        if not answer:
            raise Ended(self._cause_of_death())
        try:
            return msgspec.json.decode(answer.removeprefix(codecs.BOM_UTF8), type=expected)
        except msgspec.ValidationError as error:
            hint = '; NaN travels as "NaN"' * (
                "got `null`" in str(error) and "values[" in str(error)
            )
            raise Malformed(f"{error}{hint}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            start = answer[:60].decode(errors="replace").strip()
            raise Malformed(f"{error}, in the line {start!r}; logs belong on stderr") from None

    def _cause_of_death(self) -> str:
        try:
            status = self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            return "the program closed its stdout without a reply"
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(max(self._log.seek(0, 2) - _LAST_WORDS, 0))
        last_words = " ".join(self._log.read().decode(errors="replace").split())
        return f"the program ended without a reply ({how})" + f": {last_words}" * bool(last_words)

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._log, self._process:
            pass
