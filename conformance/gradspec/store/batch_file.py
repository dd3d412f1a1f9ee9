"""The stored cases of one batch. Whatever goes wrong with the file costs only time."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import itertools
import uuid
import zlib
from collections.abc import Iterator
from functools import partial

import msgspec

from gradreport.results import Backend
from gradspec.cases.case import Built, Candidate
from gradspec.model.answer import Answer
from gradspec.model.program import Program
from gradspec.store.folder import folder
from gradspec.store.format import decode_answer, decode_program, encode_answer, encode_program


class _Entry(msgspec.Struct, array_like=True):
    """Each part stays compressed until its case is run."""

    program: bytes
    # Missing if the case has only been looked at.
    answer: bytes | None = None
    # By backend, for a case that needed triage: what came of it the last time.
    precedents: dict[str, bytes] | None = None


# By case id. `None` for a candidate that is no case.
Entries = dict[str, _Entry | None]
# A file is a gzip stream of pages, each after its length. One message would double the memory.
_ENTRIES_ON_A_PAGE = 100
# A damaged length must not ask for gigabytes.
_LONGEST_PAGE = 1 << 27


class _Page(msgspec.Struct):
    # The key and the batch, so that a file from another folder is not believed.
    name: str
    entries: Entries


class BatchFile:
    """Without a `batch`, or with the store switched off, it keeps nothing."""

    def __init__(self, batch: str | None) -> None:
        root, digest = batch and folder(), hashlib.sha256(str(batch).encode()).hexdigest()[:24]
        self.path = root / f"{digest}.msgpack.gz" if root else None
        self.name, self.has_news = f"{root and root.name} {batch}", False
        self.entries: Entries = {}
        # The cases whose answer came from here, and not from the reference.
        self.answers_read: set[str] = set()
        self._add_from_disk()

    def _pages(self) -> Iterator[Entries]:
        assert self.path
        with gzip.open(self.path) as file:
            while length := int.from_bytes(file.read(4), "little"):
                page = msgspec.msgpack.decode(file.read(min(length, _LONGEST_PAGE)), type=_Page)
                yield page.entries if page.name == self.name else {}

    def _add_from_disk(self) -> None:
        with contextlib.suppress(OSError, EOFError, ValueError, zlib.error, msgspec.DecodeError):
            pages = self._pages() if self.path else ()
            self.entries |= {
                k: e for page in pages for k, e in page.items() if k not in self.entries
            }

    def write(self) -> None:
        """Another run may have written since. Of two that write at once, one's news is lost."""
        if not (self.path and self.has_news):
            return
        self._add_from_disk()
        unfinished, rest = self.path.with_suffix(f".{uuid.uuid4().hex}"), iter(self.entries.items())
        with contextlib.suppress(OSError):
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with gzip.open(unfinished, "wb", compresslevel=0) as file:
                    while entries := dict(itertools.islice(rest, _ENTRIES_ON_A_PAGE)):
                        page = msgspec.msgpack.encode(_Page(self.name, entries))
                        file.write(len(page).to_bytes(4, "little") + page)
                unfinished.replace(self.path)
            finally:
                unfinished.unlink(missing_ok=True)

    def stored(self, candidate: Candidate) -> Candidate:
        """The same candidate, but it builds from the store, and fills it."""
        return candidate._replace(build=partial(self._build, candidate)) if self.path else candidate

    def keep(self, case_id: str, answer: Answer) -> None:
        if entry := self.entries.get(case_id):
            entry.answer, self.has_news = zlib.compress(encode_answer(answer), 1), True

    def precedent(self, case_id: str, backend: Backend) -> bytes | None:
        entry = self.entries.get(case_id)
        return entry.precedents.get(str(backend)) if entry and entry.precedents else None

    def keep_precedent(self, case_id: str, backend: Backend, precedent: bytes) -> None:
        if entry := self.entries.get(case_id):
            entry.precedents = (entry.precedents or {}) | {str(backend): precedent}
            self.has_news = True

    def has_answer(self, case_id: str) -> bool:
        entry = self.entries.get(case_id)
        return bool(entry and entry.answer)

    def _build(self, candidate: Candidate) -> Built | None:
        if candidate.id in self.entries:
            entry = self.entries[candidate.id]
            answer = partial(self._answer, candidate)
            return Built(decode_program(zlib.decompress(entry.program)), answer) if entry else None
        built, self.has_news = candidate.build(), True
        if built is None:
            self.entries[candidate.id] = None
            return None
        assert isinstance(built.subject, Program)
        self.entries[candidate.id] = _Entry(zlib.compress(encode_program(built.subject), 1))
        return Built(built.subject, partial(self._answer, candidate, built))

    def _answer(self, candidate: Candidate, built: Built | None = None) -> Answer | None:
        entry = self.entries[candidate.id]
        assert entry
        if entry.answer:
            self.answers_read.add(candidate.id)
            return decode_answer(zlib.decompress(entry.answer))
        built = built or candidate.build()
        if answer := built and built.answer():
            self.keep(candidate.id, answer)
        return answer or None
