"""Reading and writing whole files."""

from __future__ import annotations

import io
import json
import lzma
import os
from pathlib import Path

_MOST_DECOMPRESSED = 2**30


class FileError(Exception):
    """A file cannot be used. The message names it, and the cause."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")


def read_text(path: Path) -> str:
    try:
        data = _decompressed(path) if path.suffix == ".xz" else path.read_bytes()
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except OSError as error:
        raise FileError(path, f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise FileError(path, f"it is not UTF-8 or UTF-16 text, at byte {error.start}") from None


def _decompressed(path: Path) -> bytes:
    try:
        with lzma.open(path) as file:
            data = file.read(_MOST_DECOMPRESSED + 1)
    except (lzma.LZMAError, EOFError) as error:
        raise FileError(path, f"it is cut off, or not compressed by xz: {error}") from None
    if len(data) > _MOST_DECOMPRESSED:
        raise FileError(path, "it holds more than a gigabyte; unpack it first")
    return data


def write_text(path: Path, text: str) -> None:
    """An interrupted write leaves the old file as it was."""
    target = path.resolve()  # Replacing a link would cut it off from its file.
    partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(path, f"cannot write it: {error.strerror}") from None
