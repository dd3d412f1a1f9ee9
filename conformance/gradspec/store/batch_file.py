"""The stored cases of one batch: for each its program, its answer, and what triage made of it."""

from __future__ import annotations

import hashlib
from functools import partial

from gradreport.results import Backend
from gradspec.cases.case import Built, Candidate
from gradspec.model.answer import Answer
from gradspec.model.program import Program
from gradspec.store.folder import folder
from gradspec.store.format import decode_answer, decode_program, encode_answer, encode_program
from gradspec.store.records import Records

# In place of the program, for a candidate that is no case.
_NO_CASE = b""


class BatchFile:
    """Without a `batch`, or with the store switched off, it keeps nothing. `close` writes it."""

    def __init__(self, batch: str | None) -> None:
        self.records: Records | None = None
        if batch and (root := folder()):
            digest = hashlib.sha256(batch.encode()).hexdigest()[:24]
            self.records = Records(root / f"{digest}.records", f"{root.name} {batch}")
        # The cases whose answer came from here, and not from the reference.
        self.answers_read: set[str] = set()

    def close(self) -> None:
        if self.records:
            self.records.close()

    def stored(self, candidate: Candidate) -> Candidate:
        """The same candidate, but it builds from the store, and fills it."""
        if not self.records or candidate.is_large:
            return candidate
        return candidate._replace(build=partial(self._build, self.records, candidate))

    def __contains__(self, case_id: object) -> bool:
        """Whether the case has its answer here."""
        return bool(self.records and f"answer {case_id}" in self.records)

    def precedent(self, case_id: str, backend: Backend) -> bytes | None:
        return self.records.get(f"precedent {case_id} {backend}") if self.records else None

    def keep_precedent(self, case_id: str, backend: Backend, precedent: bytes) -> None:
        if self.records:
            self.records.put(f"precedent {case_id} {backend}", precedent)

    def _build(self, records: Records, candidate: Candidate) -> Built | None:
        key, answer = f"program {candidate.id}", partial(self._answer, records, candidate)
        if (stored := records.get(key)) is not None:
            return Built(decode_program(stored), answer) if stored != _NO_CASE else None
        if not (built := candidate.build()):
            records.put(key, _NO_CASE)
            return None
        assert isinstance(built.subject, Program)
        records.put(key, encode_program(built.subject))
        return built._replace(answer=partial(answer, built))

    def _answer(
        self, records: Records, candidate: Candidate, built: Built | None = None
    ) -> Answer | None:
        key = f"answer {candidate.id}"
        if stored := records.get(key):
            self.answers_read.add(candidate.id)
            return decode_answer(stored)
        built = built or candidate.build()
        if answer := built and built.answer():
            records.put(key, encode_answer(answer))
        return answer or None
