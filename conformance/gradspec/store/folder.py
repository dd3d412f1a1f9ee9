"""Where the store is, and the key that keeps it from serving what other code has built."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

import platformdirs

import refgrad

VARIABLE = "GRADSPEC_CACHE"
_FOLDER = re.compile(r"store-[0-9a-f]{24}")
# Two releases may share a cache, and must not keep emptying each other's folder.
_FOLDERS_KEPT = 3
_LIBRARIES = ("numpy", "scipy", "ml_dtypes", "msgspec")


@cache
def key() -> str:
    digest = hashlib.sha256(
        repr([sys.byteorder, *map(importlib.metadata.version, _LIBRARIES)]).encode()
    )
    for package in (Path(__file__).parents[1], Path(refgrad.__file__).parent):
        for path in sorted([*package.rglob("*.py"), *package.rglob("*.json")]):
            digest.update(
                b"\0".join([path.relative_to(package).as_posix().encode(), path.read_bytes()])
            )
    return digest.hexdigest()[:24]


def folder() -> Path | None:
    """`None` if the store is switched off."""
    given = os.environ.get(VARIABLE)
    if given and given.lower() == "off":
        return None
    root = Path(given).expanduser() if given else platformdirs.user_cache_path("gradspec")
    return root / f"store-{key()}"


def remove_old_folders() -> None:
    """Keeps those that were used last. Nothing else in the cache is touched."""
    if not (current := folder()):
        return
    with contextlib.suppress(OSError):
        current.mkdir(parents=True, exist_ok=True)
        os.utime(current)
        ours = [each for each in current.parent.iterdir() if _FOLDER.fullmatch(each.name)]
        others = sorted(set(ours) - {current}, key=lambda each: -each.stat().st_mtime)
        for old in others[_FOLDERS_KEPT - 1 :]:
            shutil.rmtree(old, ignore_errors=True)
