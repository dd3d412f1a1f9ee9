"""The stored cases of one batch. Whatever goes wrong with the file costs only time."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import uuid
import zlib
from functools import partial

import msgspec

from gradspec.cases.case import Built, Candidate
from gradspec.model.answer import Answer
from gradspec.model.program import Program
from gradspec.store.folder import folder, key
from gradspec.store.format import decode_answer, decode_program, encode_answer, encode_program


class _Entry(msgspec.Struct, array_like=True):
    """Each part is decoded only if its case is selected."""

    program: bytes
    # Missing if the case has only been looked at.
    answer: bytes | None = None


class _Contents(msgspec.Struct):
    # The key and the batch, so that a file from another folder is not believed.
    name: str
    # `None` for a candidate that is no case.
    entries: dict[str, _Entry | None]


class BatchFile:
    """Without a `batch`, or with the store switched off, it keeps nothing."""

    def __init__(self, batch: str | None) -> None:
        root, digest = folder(), hashlib.sha256(str(batch).encode()).hexdigest()[:24]
        self.path = root / f"{digest}.msgpack.gz" if root and batch else None
        self.name, self.has_news = f"{key()} {batch}", False
        self.entries = self._read()

    def _read(self) -> dict[str, _Entry | None]:
        if not self.path:
            return {}
        try:  # gzip's checksum shows any damage.
            found = msgspec.msgpack.decode(gzip.decompress(self.path.read_bytes()), type=_Contents)
        except (OSError, EOFError, zlib.error, msgspec.DecodeError):
            return {}
        return found.entries if found.name == self.name else {}

    def write(self) -> None:
        """Another run may have written since. Of two that write at once, one's news is lost."""
        if not (self.path and self.has_news):
            return
        data = msgspec.msgpack.encode(_Contents(self.name, self._read() | self.entries))
        unfinished = self.path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                unfinished.write_bytes(gzip.compress(data, compresslevel=1))
                unfinished.replace(self.path)
            finally:
                unfinished.unlink(missing_ok=True)

    def stored(self, candidate: Candidate) -> Candidate:
        """The same candidate, but it builds from the store, and fills it."""
        return candidate._replace(build=partial(self._build, candidate)) if self.path else candidate

    def keep(self, case_id: str, answer: Answer) -> None:
        if entry := self.entries.get(case_id):
            entry.answer, self.has_news = encode_answer(answer), True

    def _build(self, candidate: Candidate) -> Built | None:
        if candidate.id in self.entries:
            entry = self.entries[candidate.id]
            answer = partial(self._answer, candidate)
            return Built(decode_program(entry.program), answer) if entry else None
        built, self.has_news = candidate.build(), True
        if built is None:
            self.entries[candidate.id] = None
            return None
        assert isinstance(built.subject, Program)
        self.entries[candidate.id] = _Entry(encode_program(built.subject))
        return Built(built.subject, partial(self._answer, candidate, built))

    def _answer(self, candidate: Candidate, built: Built | None = None) -> Answer | None:
        entry = self.entries[candidate.id]
        assert entry
        if entry.answer:
            return decode_answer(entry.answer)
        built = built or candidate.build()
        if answer := built and built.answer():
            self.keep(candidate.id, answer)
        return answer or None
