"""A file of byte strings by key. Whatever goes wrong with the file only loses records.

The records come first, then their index in MessagePack, then the length of that in four bytes.
Only the index is held in memory, since a batch of convolutions has tens of megabytes.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import uuid
import zlib
from pathlib import Path
from typing import IO

import msgspec

# A record's offset, its length, and the checksum of its key and its bytes.
_Place = tuple[int, int, int]


class _Index(msgspec.Struct):
    # So that a file from another folder is not believed.
    name: str
    places: dict[str, _Place]


class _Part:
    """The records in one open file."""

    def __init__(self, file: IO[bytes], places: dict[str, _Place], end: int) -> None:
        self.file, self.places, self.end = file, places, end

    def get(self, key: str) -> bytes | None:
        if key not in self.places:
            return None
        offset, length, checksum = self.places[key]
        if not 0 <= offset <= offset + length <= self.end:
            return None
        try:
            self.file.seek(offset)
            data = self.file.read(length)
        except OSError:
            return None
        return data if _checksum(key, data) == checksum else None

    def append(self, key: str, data: bytes) -> None:
        if self.file.tell() != self.end:
            self.file.seek(self.end)
        self.file.write(data)
        self.places[key] = self.end, len(data), _checksum(key, data)
        self.end += len(data)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()


def _checksum(key: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key.encode()))


def _opened(path: Path, name: str) -> _Part | None:
    with (
        contextlib.suppress(OSError, ValueError, msgspec.DecodeError),
        contextlib.ExitStack() as unless_sound,
    ):
        file = unless_sound.enter_context(path.open("rb"))
        last = file.seek(-4, os.SEEK_END)
        end = file.seek(last - int.from_bytes(file.read(4), "little"))
        index = msgspec.msgpack.decode(file.read(last - end), type=_Index)
        if index.name == name:
            unless_sound.pop_all()
            return _Part(file, index.places, end)
    return None


class Records:
    """New records wait in a temporary file, and `close` replaces the old file in one step."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self._old = _opened(path, name)
        self._new: _Part | None = None

    def __contains__(self, key: str) -> bool:
        return any(key in part.places for part in (self._new, self._old) if part)

    def get(self, key: str) -> bytes | None:
        part = self._new if self._new and key in self._new.places else self._old
        return part.get(key) if part else None

    def put(self, key: str, data: bytes) -> None:
        with contextlib.suppress(OSError):
            if not self._new:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._new = _Part(tempfile.TemporaryFile(dir=self._path.parent), {}, 0)  # noqa: SIM115
            self._new.append(key, data)

    def close(self) -> None:
        old, new, self._old, self._new = self._old, self._new, None, None
        if old:
            old.close()
        if new:
            with contextlib.closing(new), contextlib.suppress(OSError):
                self._write(new)

    def _write(self, new: _Part) -> None:
        """Another run may have written since. Of two that write at once, one's news is lost."""
        unfinished = self._path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            with unfinished.open("wb") as file:
                new.file.seek(0)
                shutil.copyfileobj(new.file, file)
                whole = _Part(file, new.places, new.end)
                if latest := _opened(self._path, self._name):
                    with contextlib.closing(latest):
                        _copy(latest, whole)
                index = msgspec.msgpack.encode(_Index(self._name, whole.places))
                file.write(index + len(index).to_bytes(4, "little"))
            unfinished.replace(self._path)
        finally:
            unfinished.unlink(missing_ok=True)


def _copy(source: _Part, whole: _Part) -> None:
    """The sound records that `whole` does not have yet."""
    for key in source.places:
        if key not in whole.places and (data := source.get(key)) is not None:
            whole.append(key, data)
