"""Reads `results.json`, and says what is wrong with one that cannot be read."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from .files import FileError, read_text
from .results import SCHEMA, Results
from .schema import JSON_TYPES, SIZES, required_fields

Reader = Callable[[Any], Any]


class _Malformed(Exception):
    where = ""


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
        results: Results = _reader(Results)(document)
    except _Malformed as error:
        where = error.where.lstrip(".") or "the file"
        raise FileError(path, f"it is not a results file of gradspec: {where} {error}") from None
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


@cache
def _reader(kind: Any) -> Reader:
    """Built once for each type, since a full run has a million values."""
    if isinstance(kind, UnionType):
        present = _reader(get_args(kind)[0])
        return lambda value: None if value is None else present(value)
    if get_origin(kind) is list:
        return _list_reader(_reader(get_args(kind)[0]))
    if kind == SIZES:
        return _sizes
    if is_dataclass(kind):
        return _record_reader(kind)
    if get_origin(kind) is None and issubclass(kind, Enum):
        return _enum_reader({each.value: each for each in kind})
    plain = get_origin(kind) or kind
    return lambda value: _checked(value, plain)


def _checked(value: Any, kind: Any) -> Any:
    if type(value) is not kind:
        raise _Malformed(f"must be of type {JSON_TYPES[kind]}")
    return value


def _sizes(value: Any) -> Any:
    if not all(type(each) in (int, float) and each >= 0 for each in _checked(value, dict).values()):
        raise _Malformed("must hold numbers, from 0 up")
    return value


def _enum_reader(members: dict[str, Enum]) -> Reader:
    def read(value: Any) -> Enum:
        if _checked(value, str) not in members:
            raise _Malformed(f"is {value!r}, and not one of {', '.join(members)}")
        return members[value]

    return read


def _list_reader(read_item: Reader) -> Reader:
    def read(value: Any) -> list[Any]:
        items: list[Any] = []
        for each in _checked(value, list):
            try:
                items.append(read_item(each))
            except _Malformed as error:
                error.where = f"[{len(items)}]{error.where}"
                raise
        return items

    return read


def _record_reader(kind: Any) -> Reader:
    """Fields that it does not know are a later release's, and are passed over."""
    readers = {name: _reader(each) for name, each in get_type_hints(kind).items()}
    required = set(required_fields(kind))

    def read(value: Any) -> Any:
        if not required <= _checked(value, dict).keys():
            raise _Malformed(f"has no `{min(required - value.keys())}`")
        given = {}
        for name, each in value.items():
            try:
                if name in readers:
                    given[name] = readers[name](each)
            except _Malformed as error:
                error.where = f".{name}{error.where}"
                raise
        return kind(**given)

    return read
