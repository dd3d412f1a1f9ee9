"""Reads `results.json`, and says what is wrong with one that cannot be read."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

import msgspec

from .files import FileError, read_text
from .results import SCHEMA, Results


def read_results(path: Path) -> Results:
    """`path` is the file, or the folder of a run."""
    path = path / "results.json" if path.is_dir() else path
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        is_cut = text.lstrip().startswith("{") or not text.strip()
        raise FileError(path, f"it is {'cut off or ' * is_cut}not JSON: {error}") from None
    version = document.get("schema") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise FileError(path, "it is not a results file of gradspec: it has no `schema` number")
    if version > SCHEMA:
        raise FileError(path, f"it has the newer schema {version}, not {SCHEMA}; upgrade gradspec")
    try:
        results = msgspec.convert(document, Results)  # It passes over a later release's fields.
    except msgspec.ValidationError as error:
        raise FileError(path, f"it is not a results file of gradspec: {error}") from None
    if contradiction := _contradiction(results):
        raise FileError(path, contradiction)
    return results


def _contradiction(results: Results) -> str | None:
    shard = results.shard
    if shard and not (shard.numbers and all(1 <= each <= shard.of for each in shard.numbers)):
        return f"there is no shard {shard.numbers} of {shard.of}"
    for case in results.cases:
        if case.failure is not None and not 0 <= case.failure < len(results.failures):
            return f"the case {case.id} names a failure that is not there"
    for case_id, count in Counter(case.id for case in results.cases).most_common(1):
        if count > 1:
            return f"it has the case {case_id} more than once"
    return None
