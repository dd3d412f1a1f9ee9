"""The JSON Schema of `results.json`, from the types that write and read it."""

from __future__ import annotations

from typing import Any

import msgspec

from .results import SCHEMA, Results, Verdict


def schema() -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([Results])
    results, verdicts = definitions.pop("Results"), [each.value for each in Verdict]
    counts = {name: {"type": "integer", "minimum": 0} for name in verdicts}
    required = [name for name in verdicts if name != Verdict.UNJUDGED]  # Not every release has it.
    summary = {"type": "object", "required": required, "properties": counts}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "gradspec's results.json",
        "type": "object",
        "required": ["schema", "summary", *results["required"]],
        "properties": {"schema": {"const": SCHEMA}, "summary": summary, **results["properties"]},
        "$defs": definitions,
    }
