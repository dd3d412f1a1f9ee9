"""The JSON Schema of `results.json`, from the types that write and read it.

Regenerate it with `python -m gradreport.schema > reports/gradreport/results.schema.json`.
"""

from __future__ import annotations

import json
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from .results import SCHEMA, Results, Verdict

JSON_TYPES = {str: "string", int: "integer", bool: "boolean", dict: "object", list: "array"}
SIZES = dict[str, float]


def required_fields(kind: Any) -> list[str]:
    return [each.name for each in fields(kind) if each.default is each.default_factory is MISSING]


def _schema_of(kind: Any) -> dict[str, Any]:
    if isinstance(kind, UnionType):
        return {"anyOf": [_schema_of(get_args(kind)[0]), {"type": "null"}]}
    if get_origin(kind) is list:
        return {"type": "array", "items": _schema_of(get_args(kind)[0])}
    if kind == SIZES:
        return {"type": "object", "additionalProperties": {"type": "number", "minimum": 0}}
    if is_dataclass(kind):
        properties = {name: _schema_of(each) for name, each in get_type_hints(kind).items()}
        return {"type": "object", "required": required_fields(kind), "properties": properties}
    if get_origin(kind) is None and issubclass(kind, Enum):
        return {"enum": [each.value for each in kind]}
    return {"type": JSON_TYPES[get_origin(kind) or kind]}


def schema() -> dict[str, Any]:
    results, verdicts = _schema_of(Results), [each.value for each in Verdict]
    counts = {name: {"type": "integer", "minimum": 0} for name in verdicts}
    required = [name for name in verdicts if name != Verdict.UNJUDGED]  # Not every release has it.
    summary = {"type": "object", "required": required, "properties": counts}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "gradspec's results.json",
        "type": "object",
        "required": ["schema", "summary", *results["required"]],
        "properties": {"schema": {"const": SCHEMA}, "summary": summary, **results["properties"]},
    }


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
